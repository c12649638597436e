package board

import (
	"cmp"
	"encoding/json"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/zset"
)

// History returns an item's score and chart rank in consecutive periods. Where
// the item is on a chart its score is the chart's, so that the two agree after late events.
func (b *Board) History(read *Read, id string, q api.HistoryQuery) (api.History, error) {
	r := b.beginAttempt(read)
	w, err := b.getCharted(q.Window)
	if err != nil {
		return api.History{}, err
	}
	newest, err := w.getPeriodAt(q.At, w.scale.BucketOf(r.Now))
	s, value, dimensionErr := b.parseDimension(q.Dimension)
	if err := cmp.Or(err, dimensionErr, checkLimit(q.Limit), checkParameter("item", id)); err != nil {
		return api.History{}, err
	}
	periods := []counter.Range{newest}
	for oldest := newest; len(periods) < cmp.Or(q.Limit, defaultLimit) && oldest.From > 0 && !w.isSeason(); {
		oldest = w.charts.PeriodOf(oldest.From - 1)
		periods = append(periods, oldest)
	}
	var charts []chart.Dated
	if s.dimension == nil && !r.isConcealed(id) {
		charts, err = r.listCharts(w, counter.Range{From: periods[len(periods)-1].From, To: newest.To})
	}
	if err != nil {
		return api.History{}, err
	}
	itemRow, isKnown := r.findVisibleItem(id)
	row, hasRow := itemRow, isKnown
	if isKnown && s.dimension != nil {
		row, hasRow = s.dimension.FindPair(itemRow, value)
	}
	if !hasRow {
		row = zset.None
	}
	history := api.History{Item: id, Hidden: isKnown && b.items.IsHidden(itemRow), Window: w.Name, Periods: make([]api.Period, len(periods))}
	ids := map[string]int{id: 0}
	for i, period := range periods {
		p := &history.Periods[i]
		p.From = b.Calendar.Localize(w.scale.StartOf(period.From))
		if last := len(charts) - 1; last >= 0 && charts[last].From == period.From {
			c := charts[last].Chart
			r.budget.BeginAttempt() // each attempt repeats the earlier periods, which must not use up a locator's share
			err := r.findRanks(c, ids, func(rank, _ int) { p.Rank, p.Score = api.Rank(rank), c.Entries(rank-1, 1)[0].Score })
			if err != nil {
				return api.History{}, err
			}
			charts = charts[:last]
		}
		if p.Rank != 0 {
			isKnown = true // an item may have left memory and still be on a final chart
		} else if period.From >= b.firstCompleteBucket(w) && (w.isViewOfDays || r.checkReadable(w, period) == nil) {
			p.Score = b.foldScore(s.timelineOf(w), row, period)
		}
	}
	if !isKnown {
		return api.History{}, api.NewUnknownItemError(b.name, id)
	}
	return history, nil
}

// foldScore returns one row's score in a range of buckets, or "" if it needs a value and has none.
func (l *layout) foldScore(timeline *aggregate.Timeline, row uint32, buckets counter.Range) json.Number {
	if l.HasValues {
		cell := timeline.FoldValue(row, buckets)
		if cell.IsEmpty() && l.Operator.IsSelection() {
			return ""
		}
		return event.FormatDecimal(cell.Value())
	}
	var score int64
	counts := timeline.FoldCounts(row, buckets)
	for slot, weight := range l.weights {
		score += weight * counts[slot]
	}
	return event.FormatDecimal(score)
}
