package recount

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/api"
)

// mayBeForgotten reports whether an event stated at t is from before remembered_since.
func (m *model) mayBeForgotten(t int64) bool {
	return m.isExpired(t) || t < m.partialSince
}

func (m *model) isExpired(t int64) bool {
	return parseDuration(m.definition.RememberEvents) == 0 || t < m.getRememberedSince()
}

// applyUndo reports whether undo found something to take back.
func (m *model) applyUndo(undo *event, input api.Event) bool {
	eventType, records := m.definition.Events[undo.eventType], m.records[undo.recordKey]
	switch {
	case eventType.Once:
		if len(records) == 0 || records[0].isUndone {
			return false
		}
		records[0].isUndone = m.undoEvent(records[0])
		return records[0].isUndone
	case m.isVersion1:
		return m.undoVersion1(undo)
	case eventType.Unique:
		sameTime := findLast(records, func(e *event) bool { return !e.isUndone && e.statedAt == undo.statedAt })
		return m.undoEvent(cmp.Or(sameTime, m.findVisit(undo.recordKey, undo.statedAt)))
	case undo.actor == "":
		isUndone := m.undoByTime(undo)
		if isUndone && !input.At.IsZero() && m.isSubtractable() && !m.isExpired(undo.statedAt) && !m.anonymousTypes[undo.eventType] {
			m.anonymousUndos = append(m.anonymousUndos, new(*undo))
		}
		return isUndone
	}
	target, isWhole := m.findRemembered(undo, input)
	for target != nil && m.applyAnonymousUndos(target) {
		target, isWhole = m.findRemembered(undo, input)
	}
	switch {
	case target == nil:
		return !input.At.IsZero() && m.mayBeForgotten(undo.statedAt) && m.undoByTime(undo)
	case isWhole:
		return m.undoEvent(target)
	}
	part := *target
	part.count, part.value = undo.count, undo.value
	if !m.undoEvent(&part) {
		return false
	}
	target.count, target.value = target.count-part.count, target.value-part.value
	return true
}

// isPartOf reports whether e could be all of whole, or what one of its parts is.
func (e *event) isPartOf(whole *event) bool {
	return e.count == whole.count && e.value == whole.value || e.count < whole.count && min(0, whole.value) <= e.value && e.value <= max(0, whole.value)
}

// applyAnonymousUndos deducts from a remembered event the later undos without an actor that describe it, and reports whether there were any.
func (m *model) applyAnonymousUndos(e *event) (isChanged bool) {
	for _, undo := range m.anonymousUndos {
		if e.isUndone || undo.isUndone || undo.sequence < e.sequence || undo.item != e.item || undo.eventType != e.eventType || undo.statedAt != e.statedAt {
			continue
		}
		part, whole := undo, e
		if !part.isPartOf(whole) {
			part, whole = whole, part
		}
		if part.isPartOf(whole) {
			whole.count, whole.value = whole.count-part.count, whole.value-part.value
			part.isUndone, whole.isUndone, isChanged = true, whole.count == 0, true
		}
	}
	return isChanged
}

// findRemembered returns the latest remembered event that undo describes, or nil.
// Of those with one time, it prefers one that undo takes whole.
func (m *model) findRemembered(undo *event, input api.Event) (latest *event, isLatestWhole bool) {
	for _, e := range m.listRecords(undo.recordKey) {
		isWhole := e.value == undo.value && (input.Count == 0 || input.Count == e.count || !m.isSubtractable())
		isPart := m.isSubtractable() && undo.count < e.count && min(0, e.value) <= undo.value && undo.value <= max(0, e.value)
		if e.isUndone || !input.At.IsZero() && e.statedAt != undo.statedAt || !isWhole && !isPart {
			continue
		}
		if latest == nil || e.statedAt > latest.statedAt || e.statedAt == latest.statedAt && (isWhole || !isLatestWhole) {
			latest, isLatestWhole = e, isWhole
		}
	}
	return latest, isLatestWhole
}

// undoEvent takes back one known event, which may be nil.
func (m *model) undoEvent(e *event) bool {
	if e == nil || e.isUndone {
		return false
	}
	e.isUndone = true
	if eventType := m.definition.Events[e.eventType]; !eventType.Once && eventType.Cooldown == "" { // no filter needs it
		m.records[e.recordKey] = slices.DeleteFunc(slices.Clone(m.records[e.recordKey]), func(other *event) bool { return other == e })
	}
	if !m.isSubtractable() {
		return m.removeValue(e, func(other *event) bool { return other == e })
	}
	stores := slices.DeleteFunc(m.listStores(), func(s *store) bool { return !slices.Contains(e.stores, s) })
	return m.subtractEvent(e, stores)
}

// undoByTime applies an undo that names no actor's event.
func (m *model) undoByTime(undo *event) bool {
	ahead := m.findAheadEvent(undo)
	if ahead != nil {
		undo.at = ahead.at
	} else if m.crossesBucket(undo) {
		return false // no event has counted at a time that is still ahead
	}
	var isUndone bool
	if m.isSubtractable() {
		isUndone = m.hasDimensionCounts(undo) && m.subtractEvent(undo, m.listStores())
	} else {
		isUndone = m.removeValue(undo, undo.isSameAs)
	}
	if erasesDay := !m.isSubtractable() && m.isExpired(undo.statedAt); isUndone && !erasesDay {
		m.aheadEvents = slices.DeleteFunc(m.aheadEvents, func(e *event) bool { return e == ahead })
	}
	return isUndone
}

// crossesBucket reports whether some window tells the time at which e counts from its stated time.
func (m *model) crossesBucket(e *event) bool {
	return slices.ContainsFunc(m.listStores(), func(s *store) bool {
		if s.window.kind == hotWindow {
			return getDecayStart(s.window, e) != e.statedAt
		}
		return m.getBucket(s, e.at) != m.getBucket(s, e.statedAt)
	})
}

// isSameAs reports whether other is an event that e describes.
func (e *event) isSameAs(other *event) bool {
	return e.item == other.item && e.eventType == other.eventType && e.statedAt == other.statedAt && e.value == other.value
}

// findAheadEvent returns the event that was stamped ahead and that undo describes, or nil.
func (m *model) findAheadEvent(undo *event) *event {
	return findLast(m.aheadEvents, func(e *event) bool { return !e.isUndone && undo.isSameAs(e) })
}

// removeValue undoes the newest remembered event that matches on a max, min or
// last board. If undo is older than those, it erases the day's result.
func (m *model) removeValue(undo *event, matches func(*event) bool) bool {
	for _, target := range slices.Backward(m.days.lists[allEvents]) {
		if matches(target.event) && target.wasRemembered && !m.isExpired(target.statedAt) {
			for _, s := range m.listStores() {
				s.deleteWhere(func(c contribution) bool { return c.event == target.event })
			}
			return true
		}
	}
	period := m.getPeriod(m.days.window, undo.at)
	result := m.summarize(m.days.window, period, allEvents)[undo.item]
	if !m.mayBeForgotten(undo.statedAt) || result == nil || result.value != undo.value {
		return false
	}
	for _, s := range m.listStores() {
		for dimension := range s.lists {
			m.eraseBuckets(s, dimension, undo.item, period)
		}
	}
	return true
}

// eraseBuckets erases those of an item's buckets whose result is from period. A UTC hour may span two days.
func (m *model) eraseBuckets(s *store, dimension, name string, period interval) {
	results := map[int64]*event{}
	for _, c := range s.lists[dimension] {
		if c.item == name && (results[c.bucket] == nil || m.isBetterResult(c.event, results[c.bucket])) {
			results[c.bucket] = c.event
		}
	}
	s.lists[dimension] = slices.DeleteFunc(s.lists[dimension], func(c contribution) bool {
		return c.item == name && m.getBucket(s, period.from) <= c.bucket && c.bucket < period.to &&
			interval{period.from, period.to + maxAhead}.contains(results[c.bucket].statedAt)
	})
}

// sumBucket returns what one list of s has for the item and type of e, in the bucket of e.
func (m *model) sumBucket(s *store, dimension string, e *event) (count, value int64) {
	bucket := m.getBucket(s, e.at)
	for _, c := range s.lists[dimension] {
		if c.bucket == bucket && c.item == e.item && c.eventType == e.eventType && !c.isOfDroppedType {
			count, value = count+c.count, value+c.value
		}
	}
	return count, value
}

// canSubtract reports whether the bucket of e has its whole count, and would not be left with a value and no count.
func (m *model) canSubtract(s *store, dimension string, e *event) bool {
	count, value := m.sumBucket(s, dimension, e)
	return count > e.count || count == e.count && value == e.value
}

// hasDimensionCounts reports whether each value that undo names has its count, where the dimension was there to count it.
func (m *model) hasDimensionCounts(undo *event) bool {
	return !slices.ContainsFunc(undo.dimensions, func(dimension string) bool {
		name, _, _ := strings.Cut(dimension, ":")
		return undo.at > m.dimensionsCompleteAfter[name] && !m.canSubtract(m.days, dimension, undo)
	})
}

// subtractEvent takes e from each of stores, or from none if one that has kept its bucket lacks it.
func (m *model) subtractEvent(e *event, stores []*store) bool {
	for _, s := range stores {
		hasKeptBucket := s.window.kind != lastWindow && s.window.kind != hotWindow && e.at > s.completeAfter && e.at >= m.getStoredSince(s.window)
		if hasKeptBucket && !m.canSubtract(s, allEvents, e) {
			return false
		}
	}
	for _, dimension := range e.listDimensions() {
		if !m.canSubtract(m.days, dimension, e) {
			continue
		}
		for _, s := range stores {
			m.subtractFromList(s, dimension, e)
		}
	}
	return true
}

// subtractFromList takes as much of e as one list has.
func (m *model) subtractFromList(s *store, dimension string, e *event) {
	list, count := s.lists[dimension], e.count
	switch s.window.kind {
	case lastWindow:
		for i, c := range slices.Backward(list) {
			if e.isSameAs(c.event) && !c.isOfDroppedType {
				list[i].count -= min(count, c.count)
				count -= min(count, c.count)
				if m.isVersion1 && c.count > 0 { // it takes from one entry only
					break
				}
			}
		}
		return
	case hotWindow:
	default:
		storedCount, storedValue := m.sumBucket(s, dimension, e)
		if e.value == 0 {
			count = min(count, storedCount)
		}
		if count == 0 || storedCount < count || storedCount == count && storedValue != e.value {
			return
		}
	}
	s.lists[dimension] = append(list, contribution{event: e, bucket: m.getBucket(s, e.at), count: -count, value: -e.value})
}
