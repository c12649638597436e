package aggregate

import (
	"iter"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Timeline is events by bucket and row. The zero value is empty, and counts only.
//
// Invariant: a row has a cell in a bucket only if it has a count there, and
// every [RangeSum] equals the fold of the buckets that it holds.
type Timeline struct {
	counts  counts
	repeats *repeats // nil until the first repeat
	values  *Values  // nil without an operator
	sums    []*RangeSum
}

// The keys of the other aggregators have a prefix, and so are longer than those of counts.
const (
	repeatsPrefix = "r"
	valuesPrefix  = "v"
	countKeySize  = 8
)

// aggregators yields each aggregator in use, with the prefix of its chunks.
func (t *Timeline) aggregators(yield func(string, Aggregator) bool) {
	_ = yield("", &t.counts) &&
		(t.repeats == nil || yield(repeatsPrefix, t.repeats)) &&
		(t.values == nil || yield(valuesPrefix, t.values))
}

// SetOperator chooses how values are folded. It may change only while the timeline is empty.
func (t *Timeline) SetOperator(operator Operator) {
	if t.values == nil && operator != None {
		t.values = new(Values)
	}
	if t.values != nil {
		t.values.Operator = operator // the table stays, since it may have deletions to save
	}
}

func (t *Timeline) operator() Operator {
	if t.values == nil {
		return None
	}
	return t.values.Operator
}

// Counts returns the counts for reading. With distinct actors they are visits.
func (t *Timeline) Counts() *counter.Series { return &t.counts.Series }

// LoadedTotal is the sum of the counts that [Timeline.Load] has read.
func (t *Timeline) LoadedTotal() float64 { return t.counts.loadedTotal }

// Add folds an event into a bucket.
func (t *Timeline) Add(bucket int32, e *Event) {
	t.AddCount(bucket, e.Row, e.Slot, e.Count)
	if t.operator() != None {
		t.mergeValue(bucket, e.Row, NewCell(e.Value, e.StatedAt, e.Sequence))
	}
}

// AddCount adds n, which may be negative but not 0, to one count.
func (t *Timeline) AddCount(bucket int32, row uint32, slot int, n int64) {
	t.counts.Add(bucket, row, slot, n)
	for _, sum := range t.sums {
		if sum.holds(bucket, row) {
			sum.Counts.Add(row, slot, n)
		}
	}
}

func (t *Timeline) mergeValue(bucket int32, row uint32, cell Cell) {
	t.values.Merge(bucket, row, cell)
	for _, sum := range t.sums {
		if sum.holds(bucket, row) {
			t.values.Operator.Merge(&sum.Values.Edit(row)[0], &cell)
		}
	}
}

func (t *Timeline) addRepeat(earlierDay, laterDay int32, row uint32, slot int, n int64) {
	if t.repeats == nil {
		t.repeats = new(repeats)
	}
	t.repeats.add(earlierDay, laterDay, row, slot, n)
	for _, sum := range t.sums {
		if sum.holds(earlierDay, row) && sum.holds(laterDay, row) {
			sum.Counts.Add(row, slot, -n)
		}
	}
}

// CanSubtract reports whether a bucket has an event's whole count, and would
// not be left with a sum of values and no count.
func (t *Timeline) CanSubtract(bucket int32, e *Event) bool {
	count := t.counts.Get(bucket, e.Row, e.Slot)
	if count != e.Count || t.operator() != Add {
		return count >= e.Count
	}
	cell := t.FoldValue(e.Row, counter.Only(bucket))
	return cell.Value() == e.Value
}

// Subtract removes an event from a bucket that has its whole count. Under an
// operator that selects, the caller must follow with [Timeline.SetValue].
func (t *Timeline) Subtract(bucket int32, e *Event) {
	t.AddCount(bucket, e.Row, e.Slot, -e.Count)
	switch {
	case t.operator() == None:
	case t.counts.SumRow(e.Row, counter.Only(bucket)) == counter.Counts{}:
		t.SetValue(bucket, e.Row, Cell{})
	case t.operator() == Add && e.Value != 0:
		cell := t.FoldValue(e.Row, counter.Only(bucket))
		t.mergeValue(bucket, e.Row, NewCell(-e.Value, cell.At(), cell.sequence()))
	}
}

// SetValue replaces a row's cell in one bucket.
func (t *Timeline) SetValue(bucket int32, row uint32, cell Cell) {
	t.values.Erase(row, counter.Only(bucket))
	if !cell.IsEmpty() {
		t.values.Merge(bucket, row, cell)
	}
	t.refoldValues(row)
}

func (t *Timeline) refoldValues(row uint32) {
	for _, sum := range t.sums {
		if page := counter.PageOf(row); page < len(sum.held) {
			setCell(&sum.Sum, row, t.values.FoldRow(row, sum.held[page]))
		}
	}
}

func setCell(sum *Sum, row uint32, cell Cell) {
	if cell != sum.Values.Get(row) {
		sum.Values.Edit(row)[0] = cell
	}
}

// FoldValue returns a row's cell over a range of buckets.
func (t *Timeline) FoldValue(row uint32, buckets counter.Range) Cell {
	if t.values == nil {
		return Cell{}
	}
	return t.values.FoldRow(row, buckets)
}

// FoldCounts returns a row's counts over a range of buckets.
func (t *Timeline) FoldCounts(row uint32, buckets counter.Range) counter.Counts {
	counts := t.counts.SumRow(row, buckets)
	if t.repeats != nil && counts != (counter.Counts{}) {
		t.repeats.visit(counter.PageOf(row), buckets, buckets, func(_, _ int32, repeatRow uint32, slot int, n int64) {
			if repeatRow == row {
				counts[slot] -= n
			}
		})
	}
	return counts
}

// Erase deletes a row from a range of buckets. With distinct actors the range must be all of them.
func (t *Timeline) Erase(row uint32, buckets counter.Range) {
	if t.repeats != nil {
		t.repeats.removeWhere(counter.PageOf(row), func(repeatRow uint32, _ int) bool { return repeatRow == row }, t.addRepeat)
	}
	for bucket := range t.counts.Buckets(buckets) {
		if t.counts.Find(bucket, counter.PageOf(row)) == nil {
			continue
		}
		for slot, n := range t.counts.SumRow(row, counter.Only(bucket)) {
			if n != 0 {
				t.AddCount(bucket, row, slot, -n)
			}
		}
	}
	if t.values != nil {
		t.values.Erase(row, buckets)
		t.refoldValues(row)
	}
}

// EraseRows deletes some rows of one page from every bucket. It reads all of the
// page's counts once, so for a few rows Erase costs less.
func (t *Timeline) EraseRows(page int, rows *counter.RowSet) {
	if t.repeats != nil {
		t.repeats.removeWhere(page, func(row uint32, _ int) bool { return rows.Has(row) }, t.addRepeat)
	}
	for bucket := range t.counts.Buckets(counter.All()) {
		t.counts.VisitCounts(bucket, page, func(row uint32, slot int, n int64) {
			if rows.Has(row) {
				t.AddCount(bucket, row, slot, -n)
			}
		})
	}
	if t.values == nil {
		return
	}
	t.values.EraseRows(page, rows)
	for _, sum := range t.sums {
		for offset := range rows.Offsets {
			setCell(&sum.Sum, counter.FirstRow(page)+offset, Cell{})
		}
	}
}

// DropSlot deletes one type's counts. The timeline must have no RangeSum.
func (t *Timeline) DropSlot(slot int) {
	t.dropRepeats(slot)
	t.counts.DropSlot(slot)
	if t.values == nil {
		return
	}
	for bucket, pageCount := range t.values.Buckets(counter.All()) {
		for page := range pageCount {
			t.dropUncountedValues(bucket, page)
		}
	}
}

func (t *Timeline) dropUncountedValues(bucket int32, page int) {
	if t.values.Find(bucket, page) == nil {
		return
	}
	var countedRows counter.RowSet
	t.counts.VisitCounts(bucket, page, func(row uint32, _ int, _ int64) { countedRows.Add(row) })
	t.values.deleteWhere(bucket, page, func(offset uint32) bool { return !countedRows.Has(offset) })
}

func (t *Timeline) dropRepeats(slot int) {
	if t.repeats == nil {
		return
	}
	for page := range t.countPages(counter.All()) {
		t.repeats.removeWhere(page, func(_ uint32, repeatSlot int) bool { return repeatSlot == slot }, t.addRepeat)
	}
}

func (t *Timeline) countPages(buckets counter.Range) (maxPageCount int) {
	for _, pageCount := range t.counts.Buckets(buckets) {
		maxPageCount = max(maxPageCount, pageCount)
	}
	return maxPageCount
}

// DropBefore deletes the buckets below firstKept.
func (t *Timeline) DropBefore(firstKept int32) {
	for page := range t.countPages(counter.Before(firstKept)) {
		t.dropPageBefore(page, firstKept)
	}
}

func (t *Timeline) dropPageBefore(page int, firstKept int32) {
	for _, sum := range t.sums {
		// The buckets are subtracted while they still exist.
		if page < len(sum.held) && sum.held[page].From < firstKept {
			t.movePage(sum, page, counter.Range{From: firstKept, To: max(firstKept, sum.held[page].To)})
			sum.nextPage = min(sum.nextPage, page)
		}
	}
	for _, aggregator := range t.aggregators {
		aggregator.DropRange(page, counter.Before(firstKept))
	}
}

// Rows yields, with duplicates, the rows of a page that may have events in a range of buckets.
func (t *Timeline) Rows(page int, buckets counter.Range) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		isOpen := true
		t.counts.VisitTerms(page, buckets, func(row uint32, _ int, _ int64) { isOpen = isOpen && yield(row) })
	}
}

// Prefetch loads into the processor's cache what adding events for these rows will touch.
func (t *Timeline) Prefetch(rows []uint32) {
	for _, sum := range t.sums {
		sum.Prefetch(rows)
	}
}

// Compact is [counter.Table.Compact].
func (t *Timeline) Compact(costLimit int) (hasMore bool) {
	for _, aggregator := range t.aggregators {
		if aggregator.Compact(costLimit) {
			return true
		}
	}
	return false
}

// Save reports the pages that changed.
func (t *Timeline) Save(put chunk.Put) {
	for prefix, aggregator := range t.aggregators {
		aggregator.Save(chunk.WithPrefix(prefix, put))
	}
}

// Load restores one chunk. SetOperator must precede it.
func (t *Timeline) Load(key string, r *codec.Reader, shape counter.Shape) {
	prefixSize := max(0, len(key)-countKeySize)
	if key[:prefixSize] == repeatsPrefix && t.repeats == nil {
		t.repeats = new(repeats)
	}
	for prefix, aggregator := range t.aggregators {
		if prefix == key[:prefixSize] {
			aggregator.Load(key[prefixSize:], r, shape)
			return
		}
	}
	r.Require(false)
}

// CompactValues makes FoldValue fast for every row of one page of one bucket.
func (t *Timeline) CompactValues(bucket int32, page int) {
	if t.values == nil {
		return
	}
	if p := t.values.Find(bucket, page); p != nil {
		p.Compact()
	}
}
