package board

import (
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
)

// What one Advance may do, so that no write waits long behind it.
const (
	sweepCostPerAdvance = 100_000
	idPagesPerAdvance   = 8
	recordsPerAdvance   = 8192
)

// Due is the time from which Advance has work: closing a chart, dropping old
// days, or forgetting ids and events. No result depends on its being done promptly.
func (b *Board) Due() int64 {
	if b.sweepPage != notSweeping || b.recordSweep.isActive {
		return 0
	}
	due := min(calendar.AddSaturating(b.ids.Oldest(), b.RememberIDs), b.getRecordsDue())
	if b.sweepsRowsDaily() || b.sweepsRecordsDaily() {
		due = min(due, b.Calendar.StartOf(b.today+1))
	}
	for _, t := range b.types {
		due = min(due, t.getVersion1Due())
	}
	for _, s := range b.scopes {
		for _, store := range s.stores {
			if store.timed != nil {
				due = min(due, store.timed.Due())
			}
		}
	}
	for _, w := range b.charted {
		due = min(due, w.charts.CloseTime())
	}
	return due
}

// Advance closes the charts that are due, and does a bounded share of the other
// work that is due. It changes persistent state, so only a logged
// entry may call it. Apply begins with it.
func (b *Board) Advance(now int64) {
	hasClosed := false
	for _, w := range b.charted {
		if now >= w.charts.CloseTime() {
			b.closeCharts(w, now)
			hasClosed = true
		}
	}
	if hasClosed || b.Calendar.BucketOf(now) != b.today {
		b.updateDay(now)
	}
	for _, s := range b.scopes {
		s.advance(now)
	}
	b.ids.Expire(now-b.RememberIDs, idPagesPerAdvance)
	for _, t := range b.types {
		t.expireVersion1Actors(now)
	}
	if b.expireRecords(now, recordsPerAdvance) {
		return // the sweeps wait, since those records keep rows that they would free
	}
	if b.recordSweep.isActive {
		b.sweepRecords(now)
	}
	for cost := 0; cost < sweepCostPerAdvance && b.sweepPage != notSweeping; {
		cost += b.sweepNextPage(now)
	}
}

// sweepsRowsDaily reports whether time alone can leave the board with rows to free.
func (b *Board) sweepsRowsDaily() bool {
	return b.items.Len() > 0 && (b.RetainDays != 0 || len(b.itemScope().stores) > 0)
}

// firstRetainedDay returns the first day that retain covers on the given day.
func (l *layout) firstRetainedDay(today int32) int32 {
	if l.RetainDays == 0 {
		return calendar.MinDay
	}
	return today + 1 - l.RetainDays
}

// updateDay moves to the day of now, and raises firstStoredDay as far as every part allows.
func (b *Board) updateDay(now int64) {
	today := b.Calendar.BucketOf(now)
	if today != b.today && b.sweepsRowsDaily() {
		b.sweepPage = 0
	}
	if today != b.today && b.sweepsRecordsDaily() && !b.recordSweep.isActive {
		b.startRecordSweep()
	}
	b.today = today
	if b.RetainDays == 0 {
		return
	}
	firstNeeded := b.findFirstNeededDay(now)
	if firstNeeded <= b.firstStoredDay {
		return
	}
	b.firstStoredDay = firstNeeded
	for day := range b.itemScope().history.Days.Counts().Buckets(counter.Before(firstNeeded)) {
		b.droppedBeforeDay, b.sweepPage = max(b.droppedBeforeDay, day+1), 0
	}
}

func (b *Board) findFirstNeededDay(now int64) int32 {
	firstRetained := b.firstRetainedDay(b.today)
	first := firstRetained
	for _, store := range b.itemScope().stores {
		// An undo is checked against its day, which must therefore outlive the shorter buckets.
		first = min(first, b.today+1-store.owner.DayCount())
		if store.buckets != nil && (store.owner.KeepsPrevious || store.owner.charts != nil) {
			first = min(first, b.Calendar.BucketOf(now-store.buckets.Lifetime()))
		}
	}
	if b.Operator.IsSelection() {
		first = min(first, b.firstRememberedDay(now))
	}
	for _, w := range b.charted {
		if w.isViewOfDays {
			first = min(first, w.charts.FirstNeeded(firstRetained, b.droppedBeforeDay))
		}
	}
	return first
}

// firstReadableDay returns the first day from which the board has all of its counts, and may show them.
func (b *Board) firstReadableDay(now int64) int32 {
	return max(b.firstRetainedDay(b.Calendar.BucketOf(now)), b.firstCompleteDay())
}

func (b *Board) newBeyondRetainError(day, firstReadable int32) error {
	if day >= b.firstRetainedDay(b.today) && day < b.droppedBeforeDay {
		return api.ErrInvalid.New("beyond_retain", "%s is before %s, and counts from before then were dropped while retain was shorter: to backfill them, make a new board",
			calendar.FormatDay(day), calendar.FormatDay(firstReadable))
	}
	return api.ErrInvalid.New("beyond_retain", "%s is beyond retain (%q): this board has counts by day from %s",
		calendar.FormatDay(day), b.Spec.Retain, calendar.FormatDay(firstReadable))
}
