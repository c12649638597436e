package board

import (
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/codec"
)

// chartSet is one window's final charts, and a cache of the provisional charts
// of its other periods.
type chartSet struct {
	chart.Schedule

	provisional     map[int32]*chart.Chart // a write to the period deletes one
	provisionalSize int64
	builder         *chartBuilder
	charge
	usedAt int64
}

// chartBuilder computes one period's chart at a time, in resumable steps.
type chartBuilder struct {
	timeline *aggregate.Timeline
	sum      *aggregate.RangeSum
	list     *rank.List
	index    *rank.Index
	copy     rank.Copy
	isBusy   bool // the last step yielded
}

// findPeriod returns the period of a charted window that holds t, if one does.
func (w *boardWindow) findPeriod(t int64) (counter.Range, bool) {
	bucket := w.scale.BucketOf(t)
	period := w.charts.PeriodOf(bucket)
	return period, period.Has(bucket)
}

func (s *chartSet) invalidate(period counter.Range) {
	if c, ok := s.provisional[period.From]; ok {
		s.provisionalSize -= c.Size()
		delete(s.provisional, period.From)
	}
}

func (s *chartSet) invalidateAll() { s.provisional, s.provisionalSize = nil, 0 }

// invalidateCharts precedes a change to the counts at t.
func (b *Board) invalidateCharts(t int64) {
	for _, w := range b.charted {
		if period, isCharted := w.findPeriod(t); isCharted {
			w.charts.invalidate(period)
		}
	}
}

func (s *chartSet) dropBuilder() {
	if s.builder != nil {
		s.builder.timeline.Detach(s.builder.sum)
		s.builder = nil
		s.resize(s.provisionalSize)
	}
}

func (s *chartSet) dropCache() {
	s.invalidateAll()
	s.dropBuilder()
	if s.entry != nil {
		s.entry.Remove()
		s.charge = charge{}
	}
}

// firstCompleteBucket returns the first of a charted window's buckets from which none has lost counts.
func (b *Board) firstCompleteBucket(w *boardWindow) int32 {
	if w.isViewOfDays {
		return b.droppedBeforeDay
	}
	return counter.All().From // its buckets are its periods, and expire whole
}

// keepsUntilClose reports whether a period's counts are all stored, and will be at the window's next close.
func (b *Board) keepsUntilClose(w *boardWindow, period counter.Range) bool {
	if w.isViewOfDays {
		return period.From >= max(b.firstCompleteDay(), b.firstRetainedDay(b.today))
	}
	return b.itemScope().findStore(w.Name).buckets.Keeps(period.From, w.charts.CloseTime())
}

// computeChart returns the chart that a period's counts give, or ErrYield.
func (b *Board) computeChart(budget *rank.Budget, w *boardWindow, period counter.Range, now int64) (*chart.Chart, error) {
	s := w.charts
	s.usedAt = now
	if c, ok := s.provisional[period.From]; ok {
		return c, nil
	}
	if s.entry == nil {
		s.charge = b.caches.newCharge(s.dropCache)
	}
	if s.builder == nil {
		timeline := b.itemScope().timelineOf(w)
		s.builder = &chartBuilder{timeline: timeline, sum: timeline.Attach(len(b.weights))}
	}
	builder := s.builder
	if builder.sum.SetRange(period) {
		if builder.isBusy {
			budget.RecordRestart()
		}
		builder.list = b.newChartList(builder, period)
		builder.index, builder.copy = rank.NewIndex(builder.list), rank.Copy{}
	}
	c, err := b.buildChart(budget, builder, min(b.Spec.ChartSize, s.Window.MaxChartSize()), now)
	builder.isBusy = err != nil
	if err == nil {
		putEntry(&s.provisional, period.From, c)
		s.provisionalSize += c.Size()
	}
	s.resize(s.provisionalSize + builder.sum.Size() + builder.index.Size() + builder.copy.Size())
	return c, err
}

// periodRows is the [rank.Selective] filter of a period with few counts. It
// keeps every row, and makes the chart cost what the period holds and not what the board does.
type periodRows struct {
	rank.Visible
	timeline *aggregate.Timeline
	period   counter.Range
}

func (f periodRows) Candidates() (rows []uint32) {
	for page := range f.Items.PageCount() {
		rows = slices.AppendSeq(rows, f.timeline.Rows(page, f.period))
	}
	return rows
}

func (b *Board) newChartList(builder *chartBuilder, period counter.Range) *rank.List {
	termCount := 0
	for page := range b.items.PageCount() {
		termCount += builder.timeline.Counts().CountTerms(page, period)
	}
	filters := []rank.RowFilter{rank.Visible{Items: &b.items}}
	const rowsPerTerm = 48 // that a scan with no other filter covers for the cost of one candidate
	if termCount <= b.items.RowCount()/rowsPerTerm {
		filters[0] = periodRows{rank.Visible{Items: &b.items}, builder.timeline, period}
	}
	scorer := b.newScorer(&builder.sum.Sum, b.weights, nil)
	if !b.HasValues && slices.Min(b.weights) < 0 { // only positive counts are charted
		filters = append(filters, rank.Func(func(row uint32) bool {
			key, _ := scorer.Key(row)
			return key > rank.ZeroKey
		}))
	}
	list := b.newItemList(b.itemScope(), &builder.sum.Sum, filters)
	list.Scorer = scorer
	return list
}

func (b *Board) buildChart(budget *rank.Budget, builder *chartBuilder, chartSize int, now int64) (*chart.Chart, error) {
	if err := budget.Fill(builder.timeline, builder.sum, b.items.PageCount()); err != nil {
		return nil, err
	}
	rankCount := chartSize
	if chartSize > rank.MaxHeadRanks {
		rankCount = rank.AllRanks
	}
	builder.list.SetTime(now)
	if err := builder.index.Refresh(budget, rankCount); err != nil {
		return nil, err
	}
	encode := func(dst []byte, key uint64, row uint32) []byte { return b.appendRecord(dst, builder.list, key, row) }
	if err := builder.copy.Refresh(budget, builder.index, encode); err != nil {
		return nil, err
	}
	records, typeNames := builder.copy.Freeze(builder.index.Rows(0), min(chartSize, builder.index.Total())), b.listTypeNames()
	return chart.New(typeNames, records.Len(), records.Size(), func(from, to int) []chart.Row {
		rows, counts := make([]chart.Row, 0, to-from), make([]int64, (to-from)*len(typeNames))
		for r := range records.Read(from, to) {
			rowCounts := counts[len(rows)*len(typeNames):][:len(typeNames)]
			key, item := readRecord(r, rowCounts)
			rows = append(rows, chart.Row{Item: item, Score: int64(key - rank.ZeroKey), Counts: rowCounts})
		}
		return rows
	}), nil
}

// closeCharts makes final all that is due at now. It computes whatever
// prepareCharts and readers have not, in caches on which no result depends.
func (b *Board) closeCharts(w *boardWindow, now int64) {
	w.charts.Close(now, b.firstCompleteBucket(w), func(period counter.Range) *chart.Chart {
		c, _ := b.computeChart(rank.NewUnlimitedBudget(), w, period, now) // it cannot yield
		return c
	})
	w.charts.dropCache()
}

// prepareCharts computes the charts that will close next, once their periods
// have ended or are about to, so that the write that closes them has little to
// do. It reports whether more is waiting.
func (b *Board) prepareCharts(now int64) (hasMore bool) {
	for _, w := range b.charted {
		if now < w.charts.CloseTime()-max(b.CloseAfter, calendar.Minute) {
			continue
		}
		budget := b.caches.newBudget()
		for period := range w.charts.OpenPeriods(w.charts.DueBy(now).Intersect(counter.Since(b.firstCompleteBucket(w)))) {
			if _, err := b.computeChart(&budget, w, period, now); err != nil {
				return true
			}
		}
	}
	return false
}

func (b *Board) reopen(r *codec.Reader, now int64) error {
	buckets, name := counter.Range{From: readDay(r), To: readDay(r)}, r.Rest()
	if !r.OK() || buckets.From < 0 || buckets.From >= buckets.To {
		return b.newUnreadableError()
	}
	w, err := b.getCharted(string(name))
	if err != nil {
		return err
	}
	if !w.isViewOfDays {
		buckets = counter.Range{From: w.scale.BucketOf(b.Calendar.StartOf(buckets.From)), To: w.scale.BucketOf(b.Calendar.StartOf(buckets.To)-1) + 1}
	}
	periods := w.charts.FindFinal(buckets)
	// The chart is all that is left of a period whose counts were dropped.
	switch {
	case periods.From >= periods.To:
		return nil
	case periods.From < b.firstCompleteBucket(w):
		return b.newBeyondRetainError(periods.From, b.droppedBeforeDay)
	case !w.isViewOfDays && !b.keepsUntilClose(w, periods):
		return api.ErrInvalid.New("beyond_retain", "the counts of %s in window %q have expired, or will before its next close", calendar.FormatTime(w.scale.StartOf(periods.From)), w.Name)
	}
	w.charts.Reopen(periods, now)
	if w.isSeason() {
		b.firstStoredDay = min(b.firstStoredDay, periods.From)
	}
	return nil
}
