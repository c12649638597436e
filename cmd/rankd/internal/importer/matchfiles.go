package importer

import (
	"cmp"
	"slices"
)

// matchFiles removes earlier files from both ends of this one, which recognises a file that
// grew at its end or at its start, and concatenated files. It drops their segments, which are accounted for.
func (p *planner) matchFiles() error {
	// A file contains its earlier versions, so the longest is tried first. Legacy runs are disjoint, and stay in order.
	getPriority := func(f *importedFile) int64 {
		if f.legacy != nil {
			return 0
		}
		return f.RowCount
	}
	slices.SortStableFunc(p.files, func(a, b *importedFile) int { return cmp.Compare(getPriority(b), getPriority(a)) })
	rest, isMatched := indexRange{0, p.file.count}, map[*importedFile]bool{}
	var matchedRanges []indexRange
	for i := 0; i < len(p.files); i++ {
		earlier := p.files[i]
		if isMatched[earlier] {
			continue
		}
		hasContent := func(d digest) bool { return d.Content == earlier.Digest.Content }
		if earlier.legacy == nil {
			// An earlier version of a matched file, even an interrupted one, lies within that match.
			versions, err := p.findAtEnds(matchedRanges, earlier.RowCount, hasContent)
			if err != nil {
				return err
			}
			isMatched[earlier] = len(versions) > 0
			if isMatched[earlier] || !earlier.isComplete {
				continue
			}
		}
		found, err := p.findAtEnds([]indexRange{rest}, earlier.RowCount, hasContent)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			continue
		}
		if err := p.markFile(found[0], earlier); err != nil {
			return err
		}
		if found[0].from == rest.from {
			rest.from = found[0].to
		} else {
			rest.to = found[0].from
		}
		if earlier.legacy == nil {
			matchedRanges = append(matchedRanges, found...)
		}
		isMatched[earlier], i = true, -1 // rest has new ends
	}
	p.segments = slices.DeleteFunc(p.segments, func(s storedSegment) bool { return isMatched[p.filesByID[s.file]] })
	p.files = slices.DeleteFunc(p.files, func(f *importedFile) bool { return isMatched[f] })
	return p.findRespelled(rest)
}

func (p *planner) findRespelled(rest indexRange) error {
	for _, earlier := range p.files {
		// One row's item and time may recur by chance, and its fingerprint is better evidence.
		if earlier.RowCount == 1 && slices.ContainsFunc(p.segments, func(s storedSegment) bool { return s.file == earlier.fileID }) {
			continue
		}
		found, err := p.findAtEnds([]indexRange{rest}, earlier.RowCount, func(d digest) bool {
			return d.Spelling == earlier.Digest.Spelling && d.Content != earlier.Digest.Content
		})
		if err != nil {
			return err
		}
		p.respelled = append(p.respelled, found...)
	}
	return nil
}

// findAtEnds returns each prefix and suffix of any of ranges that has rowCount rows and a matching digest.
func (p *planner) findAtEnds(ranges []indexRange, rowCount int64, isMatch func(digest) bool) (found []indexRange, err error) {
	for _, within := range ranges {
		if rowCount > within.to-within.from {
			continue
		}
		for _, rows := range [...]indexRange{{within.from, within.from + rowCount}, {within.to - rowCount, within.to}} {
			sum, err := p.file.readDigest(rows)
			if err != nil {
				return nil, err
			}
			if isMatch(sum) {
				found = append(found, rows)
			}
		}
	}
	return found, nil
}

// markFile marks rows as imported. Only a legacy run may be incomplete.
func (p *planner) markFile(rows indexRange, earlier *importedFile) error {
	if !earlier.isComplete {
		return p.markInterruptedRun(rows, earlier.legacy)
	}
	for index := rows.from; index < rows.to; index++ {
		p.markImported(index)
	}
	return nil
}
