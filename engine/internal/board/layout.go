package board

import (
	"cmp"
	"strings"
	"unique"

	"github.com/cespare/xxhash/v2"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/board/formula"
	"github.com/rankd/rankd/engine/internal/board/schema"
	"github.com/rankd/rankd/engine/internal/board/window"
)

// layout is a definition together with the state that belongs to its parts.
type layout struct {
	*schema.Schema
	encodedSpec unique.Handle[string] // Spec in msgpack; boards with equal definitions share it
	generation  uint32                // how many definitions the board has had

	types   []*eventType // as in Spec
	weights []int64      // by slot; a free slot weighs 0
	windows []*boardWindow
	charted []*boardWindow
	scopes  []*scope // that of the items, and then one for each dimension
}

type eventType struct {
	schema.TypeSpec
	slot       int
	cooldown   int64
	idSalt     uint64 // tells this type's event ids from another's
	generation uint32 // of the definition that started its filter

	records  *filter.Records // its events by actor, or nil before the first
	arrivals *filter.Records // its events that were stamped ahead, or nil before the first
	// Records that arrived by arrivalFloor were no longer needed by a shorter cooldown.
	arrivalFloor int64
	// No record before firstNeeded is needed by the cooldown. It is derived, and only rises.
	firstNeeded filter.Position

	version1Actors *filter.Dedupe // in place of records, until the upgrade
}

// isPermanent reports whether the type's records outlive remember_events.
func (t *eventType) isPermanent() bool { return t.Once || t.Unique }

func (t *eventType) needsActor() bool { return t.isPermanent() || t.cooldown > 0 }

func (t *eventType) countRecords() int {
	switch {
	case t.records != nil:
		return t.records.Len()
	case t.version1Actors != nil:
		return t.version1Actors.Len()
	}
	return 0
}

// boardWindow is one of a board's windows or seasons.
type boardWindow struct {
	schema.Window
	ranged       window.Ranged // nil for a hot or lastN window
	scale        calendar.Scale
	isViewOfDays bool
	generation   uint32 // of the definition that added it
	// completeAfter is the time after which its buckets have had every event.
	completeAfter int64
	charts        *chartSet // nil unless it is charted
}

// newLayout returns the parts of s, with no slots assigned and no state.
func newLayout(s *schema.Schema) layout {
	l := layout{Schema: s, encodedSpec: unique.Make(string(mustMarshal(s.Spec)))}
	for i, spec := range s.Spec.Types {
		l.types = append(l.types, &eventType{TypeSpec: spec, cooldown: s.Cooldowns[i], idSalt: xxhash.Sum64String(spec.Name)})
	}
	for _, declared := range s.Windows {
		w := &boardWindow{Window: declared, isViewOfDays: declared.IsViewOfDays()}
		if ranged, ok := declared.Window.(window.Ranged); ok {
			w.ranged, w.scale = ranged, ranged.Scale(&s.Calendar)
		}
		if charted, ok := declared.Window.(window.Charted); ok {
			w.charts = &chartSet{Schedule: chart.Schedule{Window: charted, Calendar: &s.Calendar, Scale: w.scale, CloseAfter: s.CloseAfter}}
			l.charted = append(l.charted, w)
		}
		l.windows = append(l.windows, w)
	}
	return l
}

func (l *layout) itemScope() *scope { return l.scopes[0] }

func (l *layout) dimensionScopes() []*scope { return l.scopes[min(1, len(l.scopes)):] }

// findType returns the type of that name, or the only type if the name is empty, or nil.
func (l *layout) findType(name []byte) *eventType {
	for _, t := range l.types {
		if t.Name == string(name) {
			return t
		}
	}
	if len(name) == 0 && len(l.types) == 1 {
		return l.types[0]
	}
	return nil
}

func (l *layout) listTypeNames() []string {
	names := make([]string, len(l.types))
	for i, t := range l.types {
		names[i] = t.Name
	}
	return names
}

func (l *layout) describeUnknownType(name []byte) string {
	if len(name) == 0 {
		return "type is required, because this board has several: " + strings.Join(l.listTypeNames(), ", ")
	}
	return "type " + api.Quote(name) + " is not one of this board's types: " + strings.Join(l.listTypeNames(), ", ")
}

func (l *layout) findDimension(name []byte) *scope {
	for _, s := range l.dimensionScopes() {
		if s.name == string(name) {
			return s
		}
	}
	return nil
}

func (l *layout) describeUnknownDimension(name []byte) string {
	return "dimension " + api.Quote(name) + " is not one of this board's dimensions: " + cmp.Or(strings.Join(l.Spec.Dimensions, ", "), "it has none")
}

func (l *layout) getDimension(name []byte) (*scope, error) {
	if s := l.findDimension(name); s != nil {
		return s, nil
	}
	return nil, api.ErrInvalid.New("unknown_dimension", "%s", l.describeUnknownDimension(name))
}

func findWindow(windows []*boardWindow, name string) *boardWindow {
	for _, w := range windows {
		if w.Name == name {
			return w
		}
	}
	return nil
}

func listWindowNames(windows []*boardWindow) (names []string) {
	for _, w := range windows {
		names = append(names, w.Name)
	}
	return names
}

// getRanking returns the window, season or formula of that name, or the first window if the name is empty.
func (l *layout) getRanking(name string) (*boardWindow, *formula.Program, error) {
	if w := findWindow(l.windows, cmp.Or(name, l.windows[0].Name)); w != nil {
		return w, nil, nil
	}
	for _, f := range l.Formulas {
		if f.Name == name {
			return l.windows[f.WindowIndex], f.Program, nil
		}
	}
	names := listWindowNames(l.windows)
	for _, f := range l.Formulas {
		names = append(names, f.Name)
	}
	return nil, nil, api.ErrInvalid.New("unknown_window", "window %s is not one of this board's windows: %s", api.Quote(name), strings.Join(names, ", "))
}

// getCharted returns the charted window of that name, or the first if the name is empty.
func (l *layout) getCharted(name string) (*boardWindow, error) {
	if len(l.charted) == 0 {
		return nil, api.ErrInvalid.New("unknown_window", "this board has no calendar window: add hour, day, week, month or year to its windows, or a season")
	}
	if w := findWindow(l.charted, cmp.Or(name, l.charted[0].Name)); w != nil {
		return w, nil
	}
	return nil, api.ErrInvalid.New("unknown_window", "window %s is not one of this board's calendar windows: %s",
		api.Quote(name), strings.Join(listWindowNames(l.charted), ", "))
}

func (w *boardWindow) isAllTime() bool { return w.Window.Window == window.AllTime{} }

func (w *boardWindow) isSeason() bool {
	_, isSeason := w.Window.Window.(window.Season)
	return isSeason
}
