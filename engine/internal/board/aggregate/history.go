package aggregate

import (
	"math"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// History is the timeline of local days, and the sum of all of them.
//
// When a day expires, its events move to Archive if the board has an all-time
// window, and otherwise leave Totals. An actor counted as distinct is in
// Archive only while none of its visits to that row is in Days.
type History struct {
	Days    Timeline
	Archive Timeline // has only bucket 0
	Totals  Sum      // of both; derived, and rebuilt by Recount

	hasAllTime bool // without it, Totals has no values
}

// Archived stands for the archive where a method takes a day.
const Archived = math.MinInt32

// Configure follows each definition. The caller must Recount if hasAllTime changes.
func (h *History) Configure(slotCount int, operator Operator, hasAllTime bool) {
	if h.Totals.Counts.SlotCount() == 0 {
		h.Totals = NewSum(slotCount)
	}
	h.Totals.Counts.Widen(slotCount)
	h.Days.SetOperator(operator)
	h.Archive.SetOperator(operator)
	h.hasAllTime = hasAllTime
}

// Locate returns the timeline and bucket of a day, or of [Archived].
func (h *History) Locate(day int32) (*Timeline, int32) {
	if day == Archived {
		return &h.Archive, 0
	}
	return &h.Days, day
}

func (h *History) hasTotalValues() bool { return h.hasAllTime && h.Days.operator() != None }

// Add folds an event into a day, and reports whether it may be the row's first.
func (h *History) Add(day int32, e *Event) (mayBeFirst bool) {
	timeline, bucket := h.Locate(day)
	timeline.Add(bucket, e)
	if h.hasTotalValues() {
		cell := NewCell(e.Value, e.StatedAt, e.Sequence)
		h.Days.operator().Merge(&h.Totals.Values.Edit(e.Row)[0], &cell)
	}
	wasZero := h.Totals.Counts.Add(e.Row, e.Slot, e.Count)
	return wasZero && h.Totals.Counts.HasOnly(e.Row, e.Slot)
}

// Subtract is [Timeline.Subtract].
func (h *History) Subtract(day int32, e *Event) {
	timeline, bucket := h.Locate(day)
	timeline.Subtract(bucket, e)
	h.Totals.Counts.Add(e.Row, e.Slot, -e.Count)
	h.refoldTotalValue(e.Row)
}

// SetValue is [Timeline.SetValue].
func (h *History) SetValue(day int32, row uint32, cell Cell) {
	timeline, bucket := h.Locate(day)
	timeline.SetValue(bucket, row, cell)
	h.refoldTotalValue(row)
}

func (h *History) refoldTotalValue(row uint32) {
	if !h.hasTotalValues() {
		return
	}
	total := h.Days.FoldValue(row, counter.All())
	if archived := h.Archive.FoldValue(row, counter.All()); !archived.IsEmpty() {
		h.Days.operator().Merge(&total, &archived)
	}
	setCell(&h.Totals, row, total)
}

// AddRepeat adds n, which is 1 or -1, to the actors whose consecutive visits to a row were on these two days.
func (h *History) AddRepeat(earlierDay, laterDay int32, row uint32, slot int, n int64) {
	h.Days.addRepeat(earlierDay, laterDay, row, slot, n)
	h.Totals.Counts.Add(row, slot, -n)
}

// Erase deletes a row from one day.
func (h *History) Erase(day int32, row uint32) {
	timeline, bucket := h.Locate(day)
	for slot, n := range timeline.counts.SumRow(row, counter.Only(bucket)) {
		if n != 0 {
			h.Totals.Counts.Add(row, slot, -n)
		}
	}
	timeline.Erase(row, counter.Only(bucket))
	h.refoldTotalValue(row)
}

// EraseRow deletes a row from every day and from the archive.
func (h *History) EraseRow(row uint32) {
	if h.Totals.Counts.IsRowEmpty(row) {
		return
	}
	h.Days.Erase(row, counter.All())
	h.Archive.Erase(row, counter.All())
	h.clearTotal(row)
}

// EraseRows is EraseRow for many rows of one page.
func (h *History) EraseRows(page int, rows *counter.RowSet) {
	h.Days.EraseRows(page, rows)
	h.Archive.EraseRows(page, rows)
	for offset := range rows.Offsets {
		if row := counter.FirstRow(page) + offset; !h.Totals.Counts.IsRowEmpty(row) {
			h.clearTotal(row)
		}
	}
}

func (h *History) clearTotal(row uint32) {
	for slot := range h.Totals.Counts.SlotCount() {
		h.Totals.Counts.Set(row, slot, 0)
	}
	setCell(&h.Totals, row, Cell{})
}

// ExpirePage drops one page's days below firstKept. It returns how many counts
// they had, which is the same on every replica.
func (h *History) ExpirePage(page int, firstKept int32) (cellCount int) {
	expired := counter.Before(firstKept)
	archive := func(row uint32, slot int, n int64) {
		if h.hasAllTime {
			h.Archive.AddCount(0, row, slot, n)
		} else {
			h.Totals.Counts.Add(row, slot, -n)
		}
	}
	for day := range h.Days.counts.Buckets(expired) {
		h.Days.counts.VisitCounts(day, page, func(row uint32, slot int, n int64) {
			archive(row, slot, n)
			cellCount++
		})
	}
	if repeats := h.Days.repeats; repeats != nil {
		for _, p := range repeats.Pages(page, expired) {
			p.Compact() // so that no term is negative
		}
		repeats.visit(page, expired, counter.All(), func(_, _ int32, row uint32, slot int, n int64) { archive(row, slot, -n) })
	}
	if h.hasTotalValues() {
		for _, p := range h.Days.values.Pages(page, expired) {
			for _, record := range p.records {
				row := counter.FirstRow(page) + record.offset
				if h.Days.repeats == nil || h.Archive.counts.SumRow(row, counter.All()) != (counter.Counts{}) {
					h.Archive.mergeValue(0, row, record.cell)
				}
			}
		}
	}
	h.Days.dropPageBefore(page, firstKept)
	return cellCount
}

// DropSlot deletes one type's counts. The caller must Recount.
func (h *History) DropSlot(slot int) {
	h.Days.DropSlot(slot)
	h.Archive.DropSlot(slot)
}

// DropRepeats makes one type count visits instead of distinct actors. The caller must Recount.
func (h *History) DropRepeats(slot int) { h.Days.dropRepeats(slot) }

// Recount rebuilds Totals for the first pageCount pages.
func (h *History) Recount(pageCount int) {
	h.Totals = NewSum(h.Totals.Counts.SlotCount())
	for page := range pageCount {
		h.Days.fold(&h.Totals, page, counter.All())
		h.Archive.fold(&h.Totals, page, counter.All())
		if !h.hasAllTime {
			h.Totals.Values.Free(page)
		}
	}
}
