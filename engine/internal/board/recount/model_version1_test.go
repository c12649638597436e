package recount

import (
	"maps"
	"slices"

	"github.com/rankd/rankd/engine/api"
)

// This file has the rules in which format version 1 differs, and the upgrade from them.

// restrictToVersion1 removes from definition what needs version 2.
func restrictToVersion1(definition api.Definition) api.Definition {
	definition.Aggregate, definition.Order, definition.Ties, definition.DayStart = "count", "desc", "id", "00:00"
	definition.RememberEvents, definition.Seasons, definition.Formulas, definition.Dimensions = "2d", nil, nil, nil
	definition.Windows = slices.DeleteFunc(definition.Windows, func(name string) bool { return name == "hour" })
	return definition
}

// listVersion1Records returns an actor's last event for as long as a cooldown remembers it.
func (m *model) listVersion1Records(key recordKey) []*event {
	records, cooldown := m.records[key], parseDuration(m.definition.Events[key.eventType].Cooldown)
	if len(records) == 0 || m.now-records[len(records)-1].arrival >= cooldown {
		return nil
	}
	return records[len(records)-1:]
}

// undoVersion1 takes as much as the day of undo has, and up to as much from each other store.
func (m *model) undoVersion1(undo *event) bool {
	dayCount, _ := m.sumBucket(m.days, allEvents, undo)
	undo.count = min(undo.count, dayCount)
	if undo.count == 0 {
		return false
	}
	for _, s := range m.listStores() {
		m.subtractFromList(s, allEvents, undo)
	}
	return true
}

func (m *model) upgrade() {
	m.closeDueCharts()
	maps.DeleteFunc(m.records, func(key recordKey, _ []*event) bool { return len(m.listRecords(key)) == 0 })
	for key, records := range m.records {
		if eventType := m.definition.Events[key.eventType]; !eventType.Once {
			m.records[key] = slices.DeleteFunc(records, func(e *event) bool { return m.now-e.arrival >= parseDuration(eventType.Cooldown) })
			for _, e := range m.records[key] {
				e.isUndone = true // it blocks a repeat, but its count is unknown
			}
		}
	}
	m.isVersion1, m.partialSince, m.forgottenSince = false, m.now+1, 0
	for _, s := range m.stores {
		if s.completeAfter != 0 {
			s.completeAfter = m.now + maxAhead
		}
	}
	for _, charts := range m.charts {
		charts.addedAt = charts.firstFinal // version 1 did not store it
	}
	for name, upgraded := range m.items {
		upgraded.createdAt = 0
		for _, charts := range m.charts {
			if upgraded.isDeleted {
				charts.anonymizeItem(name, 0)
			}
		}
	}
	for period := range m.listPeriods(&chartStore{window: m.days.window}) {
		for name, s := range m.summarize(m.days.window, period, allEvents) {
			if upgraded := m.getItem(name); s.reachedBy != nil && (upgraded.createdAt == 0 || period.from < upgraded.createdAt) {
				upgraded.createdAt = period.from
			}
		}
	}
}
