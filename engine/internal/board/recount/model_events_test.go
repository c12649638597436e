package recount

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/api"
)

func (m *model) isSubtractable() bool {
	return m.definition.Aggregate == "count" || m.definition.Aggregate == "sum"
}

func (m *model) getRememberedSince() int64 {
	return max(m.forgottenSince, m.now-parseDuration(m.definition.RememberEvents))
}

// listRecords returns the events of key that the board still remembers, in order of arrival.
func (m *model) listRecords(key recordKey) []*event {
	eventType := m.definition.Events[key.eventType]
	if eventType.Once || eventType.Unique {
		return m.records[key]
	}
	if m.isVersion1 {
		return m.listVersion1Records(key)
	}
	cooldown := parseDuration(eventType.Cooldown)
	return slices.DeleteFunc(slices.Clone(m.records[key]), func(e *event) bool {
		return m.isExpired(e.statedAt) && m.now-e.arrival >= cooldown
	})
}

func (m *model) newEvent(input api.Event) *event {
	m.sequence++
	e := &event{
		recordKey: recordKey{input.Actor, input.Item, input.Type}, statedAt: m.now, arrival: m.now, sequence: m.sequence,
		count: cmp.Or(input.Count, 1), value: parseDecimal(input.Value),
		isUnique: m.definition.Events[input.Type].Unique,
	}
	if !input.At.IsZero() {
		e.statedAt = input.At.UnixMilli()
	}
	e.at = min(e.statedAt, m.now)
	for name, value := range input.Dimensions {
		e.dimensions = append(e.dimensions, name+":"+value)
	}
	return e
}

func (m *model) recordEvents(inputs []api.Event) (outcome api.Outcome) {
	for _, input := range inputs {
		e := m.newEvent(input)
		switch {
		case m.checkDuplicate(input):
			outcome.Ignored.Duplicate++
		case m.getItem(e.item).isDeleted:
			outcome.Ignored.Deleted++
		case m.bannedActors[e.actor]:
			outcome.Ignored.Banned++
		case !input.Undo:
			m.filterEvent(e, input.Tags, &outcome)
		case m.applyUndo(e, input):
			outcome.Undone++
		default:
			outcome.Ignored.NothingToUndo++
		}
	}
	return outcome
}

// checkDuplicate remembers the id of input, and reports whether it was already remembered.
func (m *model) checkDuplicate(input api.Event) bool {
	id := eventID{input.ID, input.Item, input.Type, input.Undo}
	version1ID := eventID{input.ID, "", input.Type, input.Undo}
	for _, candidate := range []eventID{id, version1ID} {
		if arrival, exists := m.ids[candidate]; exists && m.now-arrival < parseDuration(m.definition.RememberIDs) {
			return true
		}
	}
	if m.isVersion1 {
		id = version1ID
	}
	if input.ID != "" {
		m.ids[id] = m.now
	}
	return false
}

// filterEvent counts e unless its type's filter ignores it.
func (m *model) filterEvent(e *event, tags []string, outcome *api.Outcome) {
	eventType, records := m.definition.Events[e.eventType], m.listRecords(e.recordKey)
	isWithinCooldown := func(other *event) bool {
		return max(e.statedAt-other.statedAt, other.statedAt-e.statedAt) < parseDuration(eventType.Cooldown)
	}
	switch {
	case eventType.Once && len(records) > 0 && !records[0].isUndone:
		outcome.Ignored.Once++
		return
	case eventType.Once && len(records) > 0:
		e.at, e.statedAt, records = records[0].at, records[0].statedAt, nil
	case eventType.Unique && m.findVisit(e.recordKey, e.at) != nil:
		outcome.Ignored.Unique++
		return
	case slices.ContainsFunc(records, isWithinCooldown):
		outcome.Ignored.Cooldown++
		return
	}
	if e.actor != "" {
		if m.isVersion1 && !eventType.Once {
			records = m.records[e.recordKey] // the upgrade keeps the earlier ones too
		}
		m.records[e.recordKey] = append(records, e)
	}
	if tags != nil {
		m.getItem(e.item).tags = tags
	}
	m.countEvent(e, outcome)
}

// findVisit returns the counted event of a unique type on the day of t, or nil.
func (m *model) findVisit(key recordKey, t int64) *event {
	return findLast(m.records[key], func(e *event) bool { return !e.isUndone && m.getDay(e.at) == m.getDay(t) })
}

func findLast(events []*event, matches func(*event) bool) *event {
	for _, e := range slices.Backward(events) {
		if matches(e) {
			return e
		}
	}
	return nil
}

func (m *model) getBucket(s *store, t int64) int64 {
	if s.window.kind == clockWindow {
		return t - t%s.window.unit
	}
	return m.getPeriod(s.window, t).from
}

func (m *model) countEvent(e *event, outcome *api.Outcome) {
	if e.actor == "" && !m.isVersion1 {
		m.anonymousTypes[e.eventType] = true
	}
	e.stores, e.wasRemembered = m.listStores(), !m.isExpired(e.statedAt)
	for _, s := range e.stores {
		if e.at >= m.getStoredSince(s.window) && (s.window.kind != lastWindow || m.now-e.at <= day) {
			s.eventCount++
			for _, dimension := range e.listDimensions() {
				s.lists[dimension] = append(s.lists[dimension], contribution{
					event: e, bucket: m.getBucket(s, e.at), ordinal: s.eventCount, count: e.count, value: e.value,
				})
			}
		}
	}
	if e.statedAt > e.at && !e.isUnique && !m.definition.Events[e.eventType].Once {
		m.aheadEvents = append(m.aheadEvents, e)
	}
	if target := m.getItem(e.item); !target.isCreatedAtPatched && (target.createdAt == 0 || e.at < target.createdAt) {
		target.createdAt = e.at - e.at%second
	}
	outcome.Counted++
	if e.at < m.getRetainedSince() {
		outcome.BeyondRetain++
	}
	if m.reopenForBackfill(e.at) {
		outcome.InFinalCharts++
	}
}

// listDimensions returns the keys of the lists to which e contributes.
func (e *event) listDimensions() []string { return append([]string{allEvents}, e.dimensions...) }
