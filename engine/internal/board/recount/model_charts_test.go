package recount

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/api"
)

// A chartStore holds the final charts of one window or season. A period is named by its start.
type chartStore struct {
	window      window
	addedAt     int64
	closesAt    int64 // the end of the period whose close comes next
	hasClosed   bool
	firstFinal  int64 // the start of the earliest period that can be final
	reopened    []interval
	finalCharts map[int64][]api.Entry // those that are not empty
}

func (m *model) newChartStore(w window) *chartStore {
	period := m.getPeriod(w, m.now)
	return &chartStore{window: w, addedAt: m.now, firstFinal: period.from, closesAt: max(m.now, period.to), finalCharts: map[int64][]api.Entry{}}
}

func (s *chartStore) isFinal(period interval) bool {
	return s.hasClosed && period.from >= s.firstFinal && (period.to < s.closesAt || s.window.kind == seasonWindow) &&
		!slices.ContainsFunc(s.reopened, func(reopened interval) bool { return reopened.from < period.to && period.from < reopened.to })
}

// aliasPrefix begins the name that stands for a deleted item on final charts.
const aliasPrefix = "deleted:"

func (s *chartStore) anonymizeItem(name string, now int64) {
	for start, entries := range s.finalCharts {
		if rank := findRank(entries, name); rank > 0 {
			s.finalCharts[start] = slices.Clone(entries)
			s.finalCharts[start][rank-1].Item = fmt.Sprint(aliasPrefix, name, "@", now)
		}
	}
}

// listPeriods returns the periods of s that have a final chart or an event.
func (m *model) listPeriods(s *chartStore) map[interval]bool {
	if s.window.kind == seasonWindow {
		return map[interval]bool{m.getPeriod(s.window, 0): true}
	}
	starts := map[int64]bool{}
	for start := range s.finalCharts {
		starts[start] = true
	}
	for _, c := range m.getStore(s.window).lists[allEvents] {
		if c.at != archivedTime {
			starts[c.bucket] = true
		}
	}
	periods := map[interval]bool{}
	for start := range starts {
		periods[m.getPeriod(s.window, start)] = true
	}
	return periods
}

// getCurrentCharts returns s as it stands once every chart that is due has closed, without changing s.
func (m *model) getCurrentCharts(s *chartStore) *chartStore {
	closeTime := m.now - parseDuration(m.definition.CloseAfter)
	if closeTime < s.closesAt {
		return s
	}
	closed := &chartStore{
		window: s.window, addedAt: s.addedAt, firstFinal: s.firstFinal, closesAt: m.getPeriod(s.window, closeTime).to,
		hasClosed: true, finalCharts: maps.Clone(s.finalCharts),
	}
	if s.window.kind == seasonWindow {
		closed.closesAt = allTime.to
	}
	for period := range m.listPeriods(s) {
		if period.from < closed.firstFinal && m.hasCounts(s.window, period) {
			closed.firstFinal = period.from
		}
		if !closed.isFinal(period) || s.isFinal(period) {
			continue
		}
		if entries := m.getChartEntries(s, period); len(entries) > 0 {
			closed.finalCharts[period.from] = entries
		}
	}
	return closed
}

func (m *model) hasCounts(w window, period interval) bool {
	var total int64
	for _, c := range m.getStore(w).lists[allEvents] {
		if period.contains(c.at) {
			total += c.count
		}
	}
	return total > 0
}

func (m *model) closeDueCharts() {
	for name, s := range m.charts {
		m.charts[name] = m.getCurrentCharts(s)
	}
}

// reopenCharts reopens the periods of s that overlap times.
func (m *model) reopenCharts(s *chartStore, times interval) {
	for period := range m.listPeriods(s) {
		if period.from < times.to && times.from < period.to {
			delete(s.finalCharts, period.from)
		}
	}
	s.reopened = append(s.reopened, times)
	if period := m.getPeriod(s.window, m.now); s.window.kind == seasonWindow && s.hasClosed && !s.isFinal(period) {
		s.hasClosed, s.closesAt = false, m.now
	}
}

// reopenForBackfill reopens what an event counted at t reopens, and reports whether a chart that holds t stays final.
func (m *model) reopenForBackfill(t int64) (staysFinal bool) {
	for _, s := range m.charts {
		period := m.getPeriod(s.window, t)
		if !period.contains(t) || !s.isFinal(period) {
			continue
		}
		isStored := period.from >= m.getRetainedSince() && t >= m.getStoredSince(s.window)
		if isStored && !m.isVersion1 && (len(s.finalCharts[period.from]) == 0 || period.to <= s.addedAt) {
			m.reopenCharts(s, period)
		} else {
			staysFinal = true
		}
	}
	return staysFinal
}

func (m *model) getChartEntries(s *chartStore, period interval) []api.Entry {
	if s.isFinal(period) {
		return s.finalCharts[period.from]
	}
	var entries []api.Entry
	for _, r := range m.listRows(source{window: s.window, period: period}, api.Query{}) {
		if len(entries) < m.definition.ChartSize && (r.score > 0 || m.definition.Aggregate != "count") {
			r.Rank = len(entries) + 1
			entries = append(entries, r.Entry)
		}
	}
	return entries
}

// getChart returns the whole chart of period, with each item's record up to it.
func (m *model) getChart(s *chartStore, period interval, isAdmin bool) (chart []api.ChartEntry) {
	charts := map[int64][]api.Entry{} // by the end of the period
	for other := range m.listPeriods(s) {
		if other.from <= period.from {
			charts[other.to] = m.getChartEntries(s, other)
		}
	}
	for _, entry := range charts[period.to] {
		charted := &item{isHidden: true, isDeleted: true}
		if !strings.HasPrefix(entry.Item, aliasPrefix) {
			charted = m.getItem(entry.Item)
		}
		result := api.ChartEntry{Entry: entry, Hidden: charted.isHidden}
		result.Meta = nil
		if !result.Hidden && charted.meta != "" {
			result.Meta = []byte(charted.meta)
		}
		if charted.isDeleted || charted.isHidden && !isAdmin {
			result.Item = ""
		}
		result.Previous, result.Peak = api.Rank(findRank(charts[period.from], entry.Item)), entry.Rank
		for _, entries := range charts {
			if rank := findRank(entries, entry.Item); rank > 0 {
				result.Periods++
				result.Peak = min(result.Peak, rank)
			}
			if findRank(entries, entry.Item) == 1 {
				result.PeriodsAt1++
			}
		}
		for end := period.to; findRank(charts[end], entry.Item) == 1; end = m.getPeriod(s.window, end-1).from {
			result.Streak++
		}
		chart = append(chart, result)
	}
	return chart
}
