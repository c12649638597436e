package recount

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// A model is a board that stores what was counted, and derives everything else on demand.
type model struct {
	definition api.Definition // with every default filled in
	zone       *time.Location
	dayStarts  map[int64]int64
	now        int64
	isVersion1 bool

	days   *store            // serves every window made of days
	stores map[string]*store // of the other windows, by name
	charts map[string]*chartStore
	items  map[string]*item

	dimensionsCompleteAfter map[string]int64 // by name, as in store

	sequence       int
	ids            map[eventID]int64 // the time of arrival
	records        map[recordKey][]*event
	aheadEvents    []*event        // those stamped ahead of their arrival
	anonymousUndos []*event        // what is left of the undos that had an at and no actor
	anonymousTypes map[string]bool // those that have counted an event without an actor
	bannedActors   map[string]bool
	forgottenSince int64 // an earlier remember_events has forgotten events before this time
	partialSince   int64 // events before this time may have no record
}

type item struct {
	isHidden, isDeleted bool
	tags                []string
	meta                string
	createdAt           int64 // 0 before the first event
	isCreatedAtPatched  bool
}

type eventID struct {
	id, item, eventType string
	isUndo              bool
}

// A recordKey groups the events that a board can find again.
type recordKey struct{ actor, item, eventType string }

type event struct {
	recordKey
	statedAt, arrival int64
	at                int64 // statedAt, or arrival if that is earlier
	sequence          int
	count, value      int64    // value is in millionths
	dimensions        []string // each is "name:value"
	isUnique          bool
	isUndone          bool
	wasRemembered     bool     // when it was counted
	stores            []*store // those that existed when it was counted
}

// A contribution is what an event adds to one list of a store. That of an undo is negative.
type contribution struct {
	*event
	bucket          int64 // the start of its day, hour or minute
	ordinal         int   // of its event among those that the store has counted, from 1; 0 for an undo
	count, value    int64
	isOfDroppedType bool // it then only dates the bucket
}

// A store holds the contributions to one or more windows, in order of arrival.
type store struct {
	window        window
	lists         map[string][]contribution // by "name:value" of a dimension, or allEvents
	eventCount    int
	completeAfter int64 // it has every event that is later than this
}

const allEvents = ""

func newStore(w window, completeAfter int64) *store {
	return &store{window: w, lists: map[string][]contribution{}, completeAfter: completeAfter}
}

func (s *store) deleteWhere(matches func(c contribution) bool) {
	for dimension, list := range s.lists {
		s.lists[dimension] = slices.DeleteFunc(list, matches)
	}
}

func newModel(now int64) *model {
	return &model{
		now: now, dayStarts: map[int64]int64{}, days: newStore(parseWindow("day"), 0), dimensionsCompleteAfter: map[string]int64{},
		stores: map[string]*store{},
		charts: map[string]*chartStore{}, items: map[string]*item{}, ids: map[eventID]int64{},
		records: map[recordKey][]*event{}, bannedActors: map[string]bool{}, anonymousTypes: map[string]bool{},
	}
}

func (m *model) listStores() []*store {
	return slices.AppendSeq([]*store{m.days}, maps.Values(m.stores))
}

func (m *model) getStore(w window) *store {
	if w.isMadeOfDays() {
		return m.days
	}
	return m.stores[w.name]
}

func (m *model) getItem(name string) *item {
	if m.items[name] == nil {
		m.items[name] = new(item)
	}
	return m.items[name]
}

func (m *model) hasAllTime() bool { return slices.Contains(m.definition.Windows, "all") }

// listWindows returns the names of the windows and seasons.
func listWindows(definition api.Definition) []string {
	return slices.Concat(definition.Windows, slices.Sorted(maps.Keys(definition.Seasons)))
}

// getStoredSince returns the start of the oldest bucket that w's own store keeps.
func (m *model) getStoredSince(w window) int64 {
	switch w.kind {
	case hourWindow:
		if m.definition.Retain == "forever" {
			return m.now - 31*day
		}
		return m.now - min(31*day, parseDuration(m.definition.Retain))
	case clockWindow:
		since := m.getPeriod(w, m.now).from
		for _, formula := range m.definition.Formulas {
			if formula.Window == w.name && strings.Contains(formula.Score, "previous") {
				return since - w.size*w.unit
			}
		}
		return since
	}
	return 0
}

// isInEffect reports whether c can still change a result of s.
func (m *model) isInEffect(s *store, c contribution) bool {
	switch s.window.kind {
	case lastWindow:
		return c.ordinal > s.eventCount-int(s.window.size)
	case hotWindow:
		return m.now-c.at < 30*s.window.size*s.window.unit
	}
	return c.at >= m.getStoredSince(s.window)-hour
}

func (m *model) define(definition api.Definition) {
	var completeAfter int64
	if m.definition.Timezone != "" {
		completeAfter = m.now + maxAhead
		if parseDuration(m.definition.RememberEvents) == 0 && parseDuration(definition.RememberEvents) != 0 {
			m.partialSince = completeAfter + 1
		}
		m.forgetExpired()
		m.discardDropped(definition)
	}
	for _, name := range definition.Dimensions {
		if !slices.Contains(m.definition.Dimensions, name) {
			m.dimensionsCompleteAfter[name] = completeAfter
		}
	}
	m.definition, m.zone = definition, must(time.LoadLocation(definition.Timezone))
	for _, name := range listWindows(definition) {
		w := parseWindow(name)
		if w.hasCharts() && m.charts[name] == nil {
			m.charts[name] = m.newChartStore(w)
		}
		if !w.isMadeOfDays() && m.stores[name] == nil {
			m.stores[name] = newStore(w, completeAfter)
		}
	}
}

// forgetExpired deletes what has expired, so that a longer duration does not bring it back.
func (m *model) forgetExpired() {
	maps.DeleteFunc(m.ids, func(_ eventID, arrival int64) bool { return m.now-arrival >= parseDuration(m.definition.RememberIDs) })
	for key := range m.records {
		if m.isVersion1 && !m.definition.Events[key.eventType].Once {
			cooldown := parseDuration(m.definition.Events[key.eventType].Cooldown)
			m.records[key] = slices.DeleteFunc(m.records[key], func(e *event) bool { return m.now-e.arrival >= cooldown })
		} else {
			m.records[key] = m.listRecords(key)
		}
	}
	m.forgottenSince = m.getRememberedSince()
	for _, s := range m.stores {
		if s.window.kind == clockWindow && !m.isVersion1 {
			since := m.getStoredSince(s.window)
			s.deleteWhere(func(c contribution) bool { return c.at < since })
			s.completeAfter = max(s.completeAfter, since-1)
		}
	}
}

// discardDropped deletes the data of whatever next no longer defines.
func (m *model) discardDropped(next api.Definition) {
	for name, previous := range m.definition.Events {
		successor, isKept := next.Events[name]
		if !isKept {
			m.dropType(name)
		}
		losesCooldown := m.isVersion1 && previous.Cooldown != "" && successor.Cooldown == ""
		if !isKept || successor.Once != previous.Once || successor.Unique != previous.Unique || losesCooldown {
			maps.DeleteFunc(m.records, func(key recordKey, _ []*event) bool { return key.eventType == name })
			m.aheadEvents = slices.DeleteFunc(m.aheadEvents, func(e *event) bool { return e.eventType == name })
			if isKept {
				m.partialSince = max(m.partialSince, m.now+1)
			}
		}
	}
	for _, name := range m.definition.Dimensions {
		if !slices.Contains(next.Dimensions, name) {
			m.eraseDimensions(func(dimension string) bool { return strings.HasPrefix(dimension, name+":") })
		}
	}
	maps.DeleteFunc(m.stores, func(name string, _ *store) bool { return !slices.Contains(next.Windows, name) })
	maps.DeleteFunc(m.charts, func(name string, _ *chartStore) bool {
		return !slices.Contains(listWindows(next), name) || next.Seasons[name] != m.definition.Seasons[name] ||
			name == "week" && next.WeekStart != m.definition.WeekStart
	})
}

// dropType erases a type's counts. Like an undo, that need not move the time at which a score was reached.
func (m *model) dropType(name string) {
	delete(m.anonymousTypes, name)
	for _, s := range m.listStores() {
		for dimension, list := range s.lists {
			var cancellations []contribution
			for i, c := range list {
				if c.eventType == name && !c.isOfDroppedType {
					list[i].isOfDroppedType = true
					cancellations = append(cancellations, contribution{event: c.event, bucket: c.bucket, count: -c.count, isOfDroppedType: true})
				}
			}
			// Descending, so that no bucket is empty before its last one.
			slices.SortStableFunc(cancellations, func(a, b contribution) int { return cmp.Compare(b.count, a.count) })
			s.lists[dimension] = append(list, cancellations...)
		}
	}
}

func (m *model) eraseDimensions(matches func(dimension string) bool) {
	for _, s := range m.listStores() {
		maps.DeleteFunc(s.lists, func(dimension string, _ []contribution) bool { return matches(dimension) })
		for _, c := range s.lists[allEvents] {
			c.dimensions = slices.DeleteFunc(c.dimensions, matches)
		}
	}
}

func (m *model) patchItem(patch api.Patch) {
	target := m.getItem(patch.Item)
	if patch.Meta != nil {
		target.meta = strings.TrimPrefix(string(patch.Meta), "{}")
	}
	if patch.Tags != nil {
		target.tags = patch.Tags
	}
	if patch.Hidden != nil {
		target.isHidden, target.isDeleted = *patch.Hidden, target.isDeleted && *patch.Hidden
	}
	if !patch.CreatedAt.IsZero() {
		target.createdAt, target.isCreatedAtPatched = patch.CreatedAt.Unix()*second, true
	}
}

func (m *model) deleteItem(name string) {
	m.items[name] = &item{isHidden: true, isDeleted: true}
	for _, s := range m.listStores() {
		s.deleteWhere(func(c contribution) bool { return c.item == name })
	}
	maps.DeleteFunc(m.records, func(key recordKey, _ []*event) bool { return key.item == name })
	m.aheadEvents = slices.DeleteFunc(m.aheadEvents, func(e *event) bool { return e.item == name })
	for _, charts := range m.charts {
		if !m.isVersion1 {
			charts.anonymizeItem(name, m.now)
		}
	}
}

func (m *model) deleteActor(actor string, ban bool) (outcome api.Outcome) {
	for key := range m.records {
		if key.actor != actor {
			continue
		}
		for _, e := range slices.Backward(m.listRecords(key)) {
			m.applyAnonymousUndos(e)
			if (!m.isVersion1 || m.definition.Events[key.eventType].Once) && m.undoEvent(e) {
				outcome.Undone++
			}
		}
		delete(m.records, key)
	}
	m.bannedActors[actor] = ban
	return outcome
}
