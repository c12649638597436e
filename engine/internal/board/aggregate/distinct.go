package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// repeats is the [Aggregator] that turns counts of daily visits into counts of
// distinct actors, with no set of actors for any window.
//
// A repeat is a pair of consecutive visits by one actor to one row. Over any
// range of days, distinct actors = visits - repeats with both days in the
// range. A repeat is stored in the bucket of its earlier day, so that it leaves
// a moving window, and expires, together with that day.
type repeats struct {
	counter.Table[repeatPage, *repeatPage]
}

// repeatPage is sorted records with distinct keys, followed by changes. A record is
//
//	days to the later visit (17 bits) | row in the page (12) | slot (5) | signed count (30)
type repeatPage struct {
	records     []uint64
	sortedCount int
	total       int64
}

const (
	repeatCountBits = 30
	repeatCellCount = counter.PageRows * counter.MaxSlots
	maxRepeatGap    = 1<<17 - 1
)

func newRepeatRecord(key uint64, n int64) uint64 {
	return key<<repeatCountBits | uint64(n)&(1<<repeatCountBits-1)
}

func splitRepeatRecord(record uint64) (key uint64, n int64) {
	return record >> repeatCountBits, int64(record<<(64-repeatCountBits)) >> (64 - repeatCountBits)
}

func (p *repeatPage) Compact() (cost int) {
	if p.sortedCount == len(p.records) {
		return 0
	}
	sorted := slices.Clone(p.records)
	slices.Sort(sorted)
	merged := sorted[:0]
	for i := 0; i < len(sorted); {
		key, total := splitRepeatRecord(sorted[i])
		for i++; i < len(sorted) && sorted[i]>>repeatCountBits == key; i++ {
			_, n := splitRepeatRecord(sorted[i])
			total += n
		}
		if total != 0 {
			merged = append(merged, newRepeatRecord(key, total))
		}
	}
	p.records, p.sortedCount = slices.Clone(merged), len(merged)
	return len(sorted)
}

// Encode writes each record as uvarint(key - previous key) and uvarint(count).
func (p *repeatPage) Encode() (data []byte) {
	var previousKey uint64
	for _, record := range p.records {
		key, n := splitRepeatRecord(record)
		data = binary.AppendUvarint(binary.AppendUvarint(data, key-previousKey), uint64(n))
		previousKey = key
	}
	return data
}

func (r *repeats) Load(key string, reader *codec.Reader, shape counter.Shape) {
	p, firstRow := r.LoadPage(key, reader, shape.Buckets)
	const maxKey = (maxRepeatGap+1)*repeatCellCount - 1
	for recordKey := uint64(0); reader.More(); {
		delta, n := reader.Uint(maxKey-recordKey), int64(reader.Uint(1<<(repeatCountBits-1)-1))
		recordKey += delta
		row, slot := firstRow+uint32(recordKey%repeatCellCount/counter.MaxSlots), int(recordKey%counter.MaxSlots)
		reader.Require(delta > 0 && n > 0 && recordKey >= repeatCellCount && slot < shape.SlotCount && shape.HasRow(row))
		p.records = append(p.records, newRepeatRecord(recordKey, n))
		p.sortedCount, p.total = len(p.records), p.total+n
	}
}

func (r *repeats) add(earlierDay, laterDay int32, row uint32, slot int, n int64) {
	p := r.Edit(earlierDay, counter.PageOf(row))
	key := uint64(laterDay-earlierDay)*repeatCellCount + uint64(row%counter.PageRows)*counter.MaxSlots + uint64(slot)
	p.records = append(p.records, newRepeatRecord(key, n))
	p.total += n
	if p.total == 0 {
		r.Drop(earlierDay, counter.PageOf(row))
	} else if len(p.records) >= getMergeThreshold(p.sortedCount) {
		p.Compact()
	}
}

type repeatVisitor func(earlierDay, laterDay int32, row uint32, slot int, n int64)

// visit visits terms whose sums are the repeats of one page with their days in the two ranges.
func (r *repeats) visit(page int, earlierDays, laterDays counter.Range, visit repeatVisitor) (cost int) {
	for day, p := range r.Pages(page, earlierDays) {
		search := func(laterDay int32) int {
			gap := min(max(int64(laterDay)-int64(day), 0), maxRepeatGap)
			i, _ := slices.BinarySearch(p.records[:p.sortedCount], newRepeatRecord(uint64(gap)*repeatCellCount, 0))
			return i
		}
		for _, records := range [...][]uint64{p.records[search(laterDays.From):search(laterDays.To)], p.records[p.sortedCount:]} {
			cost += len(records)
			for _, record := range records {
				key, n := splitRepeatRecord(record)
				if laterDay := day + int32(key/repeatCellCount); laterDays.Has(laterDay) {
					visit(day, laterDay, counter.FirstRow(page)+uint32(key%repeatCellCount/counter.MaxSlots), int(key%counter.MaxSlots), n)
				}
			}
		}
	}
	return cost
}

func (r *repeats) addRange(sum *Sum, page int, earlierDays, laterDays counter.Range, sign int64) int {
	return r.visit(page, earlierDays, laterDays, func(_, _ int32, row uint32, slot int, n int64) { sum.Counts.Add(row, slot, sign*n) })
}

func (r *repeats) Fold(sum *Sum, page int, days counter.Range) int {
	return r.addRange(sum, page, days, days, -1)
}

func (r *repeats) Slide(sum *Sum, page int, from, to counter.Range) int {
	return r.addRange(sum, page, counter.Range{From: from.From, To: to.From}, from, 1) +
		r.addRange(sum, page, to, counter.Range{From: from.To, To: to.To}, -1)
}

// removeWhere calls remove with the negated terms of those repeats of a page that match.
func (r *repeats) removeWhere(page int, match func(row uint32, slot int) bool, remove repeatVisitor) {
	type term struct {
		earlierDay, laterDay int32
		row                  uint32
		slot                 int
		n                    int64
	}
	var terms []term
	for _, p := range r.Pages(page, counter.All()) {
		p.Compact() // so that no term is negative, and no page's total passes through 0
	}
	r.visit(page, counter.All(), counter.All(), func(earlierDay, laterDay int32, row uint32, slot int, n int64) {
		if match(row, slot) {
			terms = append(terms, term{earlierDay, laterDay, row, slot, n})
		}
	})
	for _, t := range terms {
		remove(t.earlierDay, t.laterDay, t.row, t.slot, -t.n)
	}
}
