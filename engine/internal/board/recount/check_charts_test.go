package recount

import (
	"cmp"
	"errors"
	"slices"

	"github.com/rankd/rankd/engine/api"
)

// pickChartPeriod returns an at parameter for w, and the period that it selects.
func (s *simulation) pickChartPeriod(w window) (at string, period interval) {
	if w.kind != seasonWindow {
		at = s.pickAt(w.kind)
	}
	return at, s.model.getPeriod(w, s.model.parseAt(at))
}

func (s *simulation) checkChart() {
	m := s.model
	w, exists := s.pickChartedWindow()
	if !exists {
		return
	}
	at, period := s.pickChartPeriod(w)
	query, isAdmin := api.ChartQuery{Window: w.name, At: at}, !s.isOneIn(3)
	switch s.IntN(4) {
	case 0:
		query.Offset, query.Limit = s.IntN(4), 1+s.IntN(4)
	case 1:
		query.Items = []string{s.pickItem(), "unknown", s.pickItem()}
	}
	chart, err := s.primary.readChart(query, isAdmin)
	charts, subject := m.getCurrentCharts(m.charts[w.name]), "chart "+formatQuery(query)
	expected := m.getChart(charts, period, isAdmin)
	if errors.Is(err, api.ErrInvalid) && !m.isReadable(w, period) && len(expected) == 0 {
		return
	}
	s.checkNoError(subject, err)
	total := len(expected)
	if query.Items != nil {
		expected = slices.DeleteFunc(expected, func(e api.ChartEntry) bool { return !slices.Contains(query.Items, e.Item) })
	}
	expected = append([]api.ChartEntry{}, slicePage(expected, query.Offset, cmp.Or(query.Limit, api.MaxLimit))...)
	s.checkEqual(subject, []any{chart.From, chart.To, chart.Total, chart.Entries}, []any{m.toLocalTime(period.from), m.toLocalTime(period.to), total, expected})
	s.checkEqual("final of "+subject, chart.Final, charts.isFinal(period))
}

func (s *simulation) checkHistory() {
	m, name := s.model, s.pickItem()
	w, exists := s.pickChartedWindow()
	if !exists || w.kind == seasonWindow {
		return
	}
	at, period := s.pickChartPeriod(w)
	query := api.HistoryQuery{Window: w.name, At: at, Limit: 4, Dimension: s.pickDimension()}
	history, err := s.primary.readHistory(name, query)
	charts, subject := m.getCurrentCharts(m.charts[w.name]), "history of "+name+" "+formatQuery(query)
	isUnknown := errors.Is(err, api.ErrNotFound)
	if !isUnknown {
		s.checkNoError(subject, err)
		s.checkEqual("the number of periods in "+subject, len(history.Periods), query.Limit)
	}
	for i := range query.Limit {
		summary := cmp.Or(m.summarize(w, period, query.Dimension)[name], newSummary())
		r, isListed := m.describeItem(name, summary, w, "")
		expected := api.Period{From: m.toLocalTime(period.from), Score: r.Score}
		entries := m.getChartEntries(charts, period)
		if rank := findRank(entries, name); rank > 0 && query.Dimension == allEvents && !m.getItem(name).isDeleted {
			expected.Score, expected.Rank = entries[rank-1].Score, api.Rank(rank)
		}
		switch {
		case isUnknown:
			s.checkEqual(subject+" is not found, but has data", expected.Rank != 0 || isListed && m.isReadable(w, period), false)
		case expected.Rank == 0 && history.Periods[i].Score == "" && (!m.isReadable(w, period) || !isListed && m.definition.Aggregate != "count"):
			expected.Score = ""
			fallthrough
		default:
			s.checkEqual(subject, history.Periods[i], expected)
		}
		period = m.getPeriod(w, period.from-1)
	}
}
