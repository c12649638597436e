package board

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
)

// listCharts returns, oldest first, the charts of those of a window's periods
// that begin in buckets: the final ones, and provisional ones for the others.
func (r reader) listCharts(w *boardWindow, buckets counter.Range) ([]chart.Dated, error) {
	var charts []chart.Dated
	for period := range w.charts.OpenPeriods(buckets.Intersect(counter.Since(r.firstCompleteBucket(w)))) {
		c, isCached := w.charts.provisional[period.From]
		if !isCached {
			c, isCached = r.provisionalCharts[period.From]
		}
		if !isCached {
			var err error
			c, err = r.computeChart(&r.budget, w, period, r.Now)
			r.use(w.charts.entry)
			if err != nil {
				return nil, err
			}
		}
		putEntry(&r.provisionalCharts, period.From, c)
		charts = append(charts, chart.Dated{From: period.From, Chart: c})
	}
	charts = append(charts, w.charts.Within(buckets)...)
	slices.SortFunc(charts, func(a, b chart.Dated) int { return cmp.Compare(a.From, b.From) })
	return charts, nil
}

type cachedLocator struct {
	*chart.Locator
	charge
	usedAt int64
}

// findRanks calls visit, in no particular order, with the rank of each of ids
// that is on a chart, and that id's value. If it returns an error it has not called visit.
func (r reader) findRanks(c *chart.Chart, ids map[string]int, visit func(rank, value int)) error {
	const maxScannedPages, costPerEntry = 4, 25
	if c.PageCount() > maxScannedPages {
		locator, err := r.getLocator(c)
		if err != nil {
			return err
		}
		for id, value := range ids {
			if rank := locator.Find(id); rank > 0 {
				visit(rank, value)
			}
		}
		r.budget.Charge(costPerEntry * chart.PageSize / 8 * len(ids))
		return nil
	}
	for page := range c.PageCount() {
		for rank, id := range c.Items(page) {
			if value, ok := ids[string(id)]; ok {
				visit(rank, value)
			}
		}
	}
	r.budget.Charge(costPerEntry * c.Len())
	return nil
}

func (r reader) getLocator(c *chart.Chart) (*chart.Locator, error) {
	caches := &r.caches
	locator := caches.locators[c]
	if locator == nil {
		if err := r.reserve(chart.LocatorSize(c)); err != nil {
			return nil, err
		}
		locator = &cachedLocator{Locator: chart.NewLocator(c), charge: caches.newCharge(func() { delete(caches.locators, c) })}
		locator.resize(chart.LocatorSize(c))
		putEntry(&caches.locators, c, locator)
	}
	locator.usedAt = r.Now
	locator.entry.Touch()
	for !locator.IsComplete() {
		if r.budget.IsExhausted() {
			r.pins.Add(locator.entry)
			return nil, ErrYield
		}
		const costPerPage = 60 * chart.PageSize
		locator.IndexPage()
		r.budget.Charge(costPerPage)
	}
	return locator.Locator, nil
}

// chartJob computes the records of a page's items from the charts before it.
// Charts are immutable, so it can resume across attempts.
type chartJob struct {
	result  api.Chart
	period  counter.Range
	pending []chart.Dated
	indexes map[string]int // by item, into result.Entries

	leaderIndex int   // of the No. 1 of the last chart counted, or -1
	nextFrom    int32 // the start of the period after that chart
}

// Chart returns a page of one period's chart.
func (b *Board) Chart(read *Read, q api.ChartQuery) (api.Chart, error) {
	r := b.beginAttempt(read)
	w, err := b.getCharted(q.Window)
	if err == nil && r.chartJob == nil {
		r.chartJob, err = r.startChart(w, &q)
	}
	if err != nil {
		return api.Chart{}, err
	}
	job := r.chartJob
	for ; len(job.pending) > 0; job.pending = job.pending[1:] {
		if r.budget.IsExhausted() {
			return api.Chart{}, ErrYield
		}
		c := job.pending[0]
		period, leaderIndex := w.charts.PeriodOf(c.From), -1
		err := r.findRanks(c.Chart, job.indexes, func(rank, index int) {
			job.count(period, rank, index)
			if rank == 1 {
				leaderIndex = index
			}
		})
		if err != nil {
			return api.Chart{}, err
		}
		job.leaderIndex, job.nextFrom = leaderIndex, period.To
	}
	for i := range job.result.Entries {
		e := &job.result.Entries[i]
		job.count(job.period, e.Rank, i)
		if e.Rank != 1 {
			e.Streak = 0
		}
		r.describeChartEntry(e)
	}
	r.chartJob = nil
	return job.result, nil
}

// count adds an entry's rank in one period to its record.
func (job *chartJob) count(period counter.Range, rank, index int) {
	e := &job.result.Entries[index]
	e.Periods, e.Peak = e.Periods+1, min(e.Peak, rank)
	if period.To == job.period.From {
		e.Previous = api.Rank(rank)
	}
	if rank != 1 {
		return
	}
	if index != job.leaderIndex || period.From != job.nextFrom {
		e.Streak = 0
	}
	e.PeriodsAt1, e.Streak = e.PeriodsAt1+1, e.Streak+1
}

// describeChartEntry adds what the board knows of an entry's item now, and removes an id that may not be shown.
func (r reader) describeChartEntry(e *api.ChartEntry) {
	row, isKnown := r.findItem(event.AsBytes(e.Item))
	e.Hidden = chart.IsAlias(e.Item) || isKnown && r.items.IsHidden(row)
	if chart.IsAlias(e.Item) || isKnown && (r.items.IsDeleted(row) || e.Hidden && r.IsRestricted) {
		e.Item = ""
	} else if isKnown && !e.Hidden {
		e.Meta = r.items.Meta.Get(row)
	}
}

// getPeriodAt returns the period that the at parameter names, or that holds defaultBucket.
func (w *boardWindow) getPeriodAt(at string, defaultBucket int32) (counter.Range, error) {
	if at == "" {
		return w.charts.PeriodOf(defaultBucket), nil
	}
	bucket, err := w.parseAt(at)
	return w.charts.PeriodOf(bucket), err
}

func (r reader) startChart(w *boardWindow, q *api.ChartQuery) (*chartJob, error) {
	if len(q.Items) > 0 && (q.Offset != 0 || q.Limit != 0) {
		return nil, newParameterError("item lists all of the given items, so it cannot be used with offset or limit")
	}
	period, err := w.getPeriodAt(q.At, w.charts.PeriodOf(w.scale.BucketOf(r.Now)).From-1)
	if err := cmp.Or(err, checkLimit(q.Limit), checkOffset(q.Offset), checkRepeatedParameter("item", q.Items, api.MaxLimit)); err != nil {
		return nil, err
	}
	isFinal := w.charts.WillBeFinal(period.From, r.Now, r.firstCompleteBucket(w))
	if !isFinal && period.From < r.firstCompleteBucket(w) {
		return nil, r.newBeyondRetainError(period.From, r.droppedBeforeDay)
	} else if !isFinal && !w.isViewOfDays {
		if err := r.checkReadable(w, period); err != nil {
			return nil, err
		}
	}
	charts, err := r.listCharts(w, counter.Before(period.To))
	if err != nil {
		return nil, err
	}
	job := &chartJob{period: period, leaderIndex: -1, indexes: map[string]int{}, result: api.Chart{
		Window: w.Name, Final: isFinal, Entries: []api.ChartEntry{},
		From: r.Calendar.Localize(w.scale.StartOf(period.From)), To: r.Calendar.Localize(w.scale.StartOf(period.To)),
	}}
	last := len(charts) - 1
	if last < 0 || charts[last].From != period.From {
		return job, nil
	}
	entries, err := r.selectEntries(charts[last].Chart, q)
	if err != nil {
		return nil, err
	}
	for i, e := range entries {
		job.indexes[e.Item] = i
		job.result.Entries = append(job.result.Entries, api.ChartEntry{Entry: e, Peak: e.Rank})
	}
	delete(job.indexes, "")
	job.result.Total, job.pending = charts[last].Chart.Len(), charts[:last]
	return job, nil
}

func (r reader) selectEntries(c *chart.Chart, q *api.ChartQuery) (entries []api.Entry, err error) {
	if len(q.Items) == 0 {
		return c.Entries(q.Offset, cmp.Or(q.Limit, api.MaxLimit)), nil
	}
	ids := map[string]int{}
	for _, id := range q.Items {
		if !r.isConcealed(id) {
			ids[id] = 0
		}
	}
	err = r.findRanks(c, ids, func(rank, _ int) { entries = append(entries, c.Entries(rank-1, 1)...) })
	slices.SortFunc(entries, func(a, b api.Entry) int { return a.Rank - b.Rank })
	return entries, err
}

// isConcealed reports whether an id must match nothing on a chart.
func (r reader) isConcealed(id string) bool {
	row, isKnown := r.findItem(event.AsBytes(id))
	return isKnown && (r.items.IsDeleted(row) || r.IsRestricted && r.items.IsHidden(row))
}
