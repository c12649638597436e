package chart

import (
	"iter"
	"math"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/window"
)

// Schedule decides when the charts of one window close and reopen.
type Schedule struct {
	*Store
	Window     window.Charted
	Calendar   *calendar.Calendar
	Scale      calendar.Scale
	CloseAfter int64
	Counts     *counter.Series // the window's buckets

	closeTime int64 // cached; 0 until computed
}

// Start gives the schedule an empty store, for a window that is added now.
// Buckets below firstComplete have lost counts, and their periods get no chart.
func (s *Schedule) Start(now int64, firstComplete int32) {
	period := s.PeriodOf(s.Scale.BucketOf(now))
	first := period.From
	if first < firstComplete {
		first = period.To
	}
	s.Store = &Store{final: counter.Range{From: first, To: first}, isHeadDirty: true}
	s.postpone(now)
}

// isSeason reports whether the window has one period, so that no later period triggers a close.
func (s *Schedule) isSeason() bool { return s.Window.Extent() != counter.All() }

func (s *Schedule) postpone(now int64) {
	if s.isSeason() {
		s.notBefore = now + s.CloseAfter
	}
	s.closeTime = 0
}

// PeriodOf returns the period that holds a bucket. For a season that is the season, whatever the bucket.
func (s *Schedule) PeriodOf(bucket int32) counter.Range { return s.Window.RangeAt(s.Calendar, bucket) }

// CloseTime is when the next chart becomes final.
func (s *Schedule) CloseTime() int64 {
	switch {
	case s.closeTime != 0:
	case s.final.To >= s.Window.Extent().To && len(s.reopened) == 0:
		s.closeTime = calendar.Never
	default:
		s.closeTime = max(s.notBefore, s.Scale.StartOf(s.PeriodOf(s.final.To).To)+s.CloseAfter)
	}
	return s.closeTime
}

// DueBy returns the buckets whose periods a close at now, or at CloseTime if that is later, makes final.
func (s *Schedule) DueBy(now int64) counter.Range {
	if s.isSeason() {
		return s.Window.Extent()
	}
	return counter.Before(s.PeriodOf(s.Scale.BucketOf(max(now, s.CloseTime()) - s.CloseAfter)).From)
}

// OpenPeriods yields, oldest first, the periods that begin in buckets, are not final, and have counts.
func (s *Schedule) OpenPeriods(buckets counter.Range) iter.Seq[counter.Range] {
	return func(yield func(counter.Range) bool) {
		for rest := counter.Since(buckets.From).Intersect(s.Window.Extent()); ; {
			bucket, ok := s.Counts.FirstBucket(rest)
			if !ok {
				return
			}
			period := s.PeriodOf(bucket)
			if period.From >= buckets.To || period.From >= rest.From && !s.IsFinal(bucket) && !yield(period) {
				return
			}
			rest.From = period.To
			if s.final.Has(bucket) && len(s.reopened) == 0 {
				rest.From = max(rest.From, s.final.To)
			}
		}
	}
}

// WillBeFinal reports whether a period's chart is final, or the next write
// will make it so before it can change it.
func (s *Schedule) WillBeFinal(from int32, now int64, firstComplete int32) bool {
	if now < s.CloseTime() {
		return s.IsFinal(from)
	}
	first := s.final.From
	for period := range s.OpenPeriods(counter.Range{From: firstComplete, To: first}) {
		first = period.From
		break
	}
	return first <= from && from < s.DueBy(now).To
}

// FirstNeeded returns the first bucket that open charts need, given the first that retain covers.
func (s *Schedule) FirstNeeded(firstRetained, firstComplete int32) int32 {
	if s.isSeason() && s.CloseTime() == calendar.Never {
		return math.MaxInt32
	} else if s.isSeason() {
		return s.Window.Extent().From
	}
	first := s.final.To
	if !s.IsFinal(firstRetained) {
		first = min(first, s.PeriodOf(firstRetained).From) // backfill may still arrive for it
	}
	for period := range s.OpenPeriods(counter.Range{From: firstComplete, To: first}) {
		return period.From
	}
	return first
}

// Close makes final all that is due at now, which must not be before CloseTime.
// compute returns the chart that a period's counts give.
func (s *Schedule) Close(now int64, firstComplete int32, compute func(period counter.Range) *Chart) {
	due := s.DueBy(now)
	for _, period := range slices.Collect(s.OpenPeriods(due.Intersect(counter.Since(firstComplete)))) {
		s.final.From = min(s.final.From, period.From)
		if c := (Dated{period.From, compute(period)}); c.Chart.Len() > 0 {
			i, _ := s.search(period.From)
			s.charts = slices.Insert(s.charts, i, c)
			s.markDirty(c)
		}
	}
	s.final.To, s.reopened, s.isHeadDirty, s.closeTime = due.To, nil, true, 0
}

// FindFinal returns the closed periods that have a bucket in buckets. To is not above From if there are none.
func (s *Schedule) FindFinal(buckets counter.Range) counter.Range {
	buckets = buckets.Intersect(s.Window.Extent())
	if buckets.From >= buckets.To {
		return buckets
	}
	return counter.Range{From: s.PeriodOf(buckets.From).From, To: s.PeriodOf(buckets.To - 1).To}.Intersect(s.final)
}

// Reopen makes closed periods follow the counts again, until the next close.
func (s *Schedule) Reopen(periods counter.Range, now int64) {
	s.remove(periods)
	s.reopened = slices.DeleteFunc(s.reopened, func(r counter.Range) bool {
		isAdjacent := r.From <= periods.To && periods.From <= r.To
		if isAdjacent {
			periods = counter.Range{From: min(periods.From, r.From), To: max(periods.To, r.To)}
		}
		return isAdjacent
	})
	s.reopened, s.isHeadDirty = append(s.reopened, periods), true
	s.postpone(now)
}

// AcceptsBackfill reports whether a counted event reopens a final period: it
// has no winner to protect, or it ended before the window was added.
func (s *Schedule) AcceptsBackfill(period counter.Range) bool {
	_, hasChart := s.search(period.From)
	return !hasChart || period.To <= s.addedIn
}

// SetAddedAt records when the window was added.
func (s *Schedule) SetAddedAt(now int64) { s.addedIn = s.Scale.BucketOf(now) }
