package importer

import (
	"context"
	"encoding/binary"

	"github.com/rankd/rankd/engine/api"
)

// Every batch moves historyMark from the random position that the previous batch
// left, so it applies only to the history that its importer planned against. It
// stores an [api.ImportBatch] of little-endian structs:
//
//	summary       batchHeader   segment...
//	fingerprints  for each row: 4 each of at - segment.First, subject, identity, hash
const (
	markFamily  = "rankd-import/"
	historyMark = markFamily + "2/head"

	segmentBytes     = 40
	fingerprintBytes = 16
	// maxFingerprints is how many of an import's last rows get fingerprints. A board retains at least as many.
	maxFingerprints = 1_000_000
	maxSegments     = 1000 // of a batch, within api.MaxImportSummary
)

// fileID identifies the rows of a file, in any order.
type fileID struct {
	RowCount int64
	Digest   digest
}

type batchHeader struct {
	File   fileID
	IsLast bool // with this batch, every row of the file is on the board
}

// segment summarizes the rows of one batch in one of the board's days.
type segment struct {
	First, Last int64 // the times of its first and last row
	End         int64 // of the latest row's period
	RowCount    int64
	HashSum     uint64
}

func (s *segment) getSpan() span { return span{s.First, s.End} }

// storedSegment is a segment in a board's history.
type storedSegment struct {
	segment
	file         fileID
	batchIndex   int
	fingerprints []byte // nil if none were stored, or they were evicted
}

func appendFingerprint(dst []byte, f fingerprint, s *segment) []byte {
	for _, word := range [...]uint32{uint32(f.at - s.First), f.subject, f.identity, f.hash} {
		dst = binary.LittleEndian.AppendUint32(dst, word)
	}
	return dst
}

func (s *storedSegment) yieldFingerprints(yield func(fingerprint) bool) {
	word := binary.LittleEndian.Uint32
	for data := s.fingerprints; len(data) > 0; data = data[fingerprintBytes:] {
		if !yield(fingerprint{s.First + int64(word(data)), word(data[4:]), word(data[8:]), word(data[12:])}) {
			return
		}
	}
}

// importedFile is an earlier import that a file may contain whole.
type importedFile struct {
	fileID
	firstBatch int // its index in the history
	isComplete bool
	legacy     *legacyRun // nil in the current format
}

// history is what a board records about the origin of its events.
type history struct {
	markPosition int64
	files        []*importedFile          // oldest first
	filesByID    map[fileID]*importedFile // without legacy runs
	segments     []storedSegment          // those that overlap the queried span
	live         []api.LiveSpan           // likewise
}

// loadHistory reads the mark first, so a batch that is added meanwhile makes the position stale.
func loadHistory(ctx context.Context, board Board, period span) (*history, error) {
	marks, err := board.Imports(ctx)
	if err != nil {
		return nil, err
	}
	h := &history{markPosition: marks[historyMark], filesByID: map[fileID]*importedFile{}}
	if err := h.addLegacyRuns(marks); err != nil {
		return nil, err
	}
	query := api.ImportHistoryQuery{From: period.start, To: period.end}
	for {
		page, err := board.ImportHistory(ctx, query)
		if err != nil {
			return nil, err
		}
		h.live = append(h.live, page.Live...)
		for i, batch := range page.Batches {
			h.addBatch(query.Offset+i, batch, period)
		}
		if page.Next == 0 {
			return h, nil
		}
		query.Offset = page.Next
	}
}

// addBatch treats a batch in any other format as live events, of which only the span is known.
func (h *history) addBatch(index int, batch api.ImportBatch, period span) {
	var header batchHeader
	headerBytes, err := binary.Decode(batch.Summary, binary.LittleEndian, &header)
	segments := make([]segment, (len(batch.Summary)-headerBytes)/segmentBytes)
	if err == nil {
		_, err = binary.Decode(batch.Summary[headerBytes:], binary.LittleEndian, segments)
	}
	if err != nil || len(segments) == 0 || segments[0].First != batch.From || header.File.RowCount < 1 {
		h.live = append(h.live, api.LiveSpan{From: batch.From, To: batch.To, BatchCount: index + 1})
		return
	}
	file := h.filesByID[header.File]
	if file == nil {
		file = &importedFile{fileID: header.File, firstBatch: index}
		h.filesByID[header.File], h.files = file, append(h.files, file)
	}
	file.isComplete = header.IsLast
	for _, s := range segments {
		stored := storedSegment{segment: s, file: header.File, batchIndex: index}
		if 0 < s.RowCount && s.RowCount <= int64(len(batch.Fingerprints)/fingerprintBytes) {
			size := s.RowCount * fingerprintBytes
			stored.fingerprints, batch.Fingerprints = batch.Fingerprints[:size], batch.Fingerprints[size:]
		}
		if s.getSpan().overlaps(period) {
			h.segments = append(h.segments, stored)
		}
	}
}
