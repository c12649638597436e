package recount

import (
	"slices"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

// TestCapKeepsEventsSinceRememberedSince checks a board that is over
// max_remembered_events against a model that has no such limit. Which events it
// evicts is not specified, but from remembered_since on each undo must be exact.
func TestCapKeepsEventsSinceRememberedSince(t *testing.T) {
	const maxRememberedEvents = 40
	for _, aggregate := range []string{"count", "sum", "max", "last"} {
		t.Run(aggregate, func(t *testing.T) {
			s := newSimulation(t, 0)
			m, definition := s.model, api.Definition{
				Timezone: "Asia/Seoul", Retain: "forever", DayStart: "00:00", Aggregate: aggregate, Order: "desc", Ties: "id",
				RememberEvents: "2d", MaxRememberedEvents: maxRememberedEvents, Windows: []string{"3d", "all"},
				Events: map[string]api.EventType{"view": {}},
			}
			s.mustApplyChange(board.EncodeDefine(nil, definition, false, api.Precondition{}))
			if aggregate == "count" {
				definition.Events["view"] = api.EventType{Weight: new(1.0)}
			}
			m.define(definition)
			var counted []api.Event
			undoneCount := 0
			for range 600 {
				m.now += s.Int64N(10 * minute)
				since := s.primary.Info(m.now).RememberedSince
				counted = slices.DeleteFunc(counted, func(e api.Event) bool { return e.At.Before(since) })
				e := api.Event{Item: s.pickItem(), Type: "view", Actor: s.pickActor(), At: time.UnixMilli(m.now - s.Int64N(20*minute))}
				if aggregate != "count" {
					e.Value = formatDecimal(s.Int64N(1000) * million)
				}
				if len(counted) > 0 && s.isOneIn(3) {
					e = s.pick(counted...)
					e.Undo = true
				} else {
					counted = append(counted, e)
				}
				outcome := s.mustApplyChange(board.EncodeEvents(nil, board.Key{}, api.RecordOptions{}, []api.Event{e}))
				s.checkEqual("the outcome of "+formatJSON(e), outcome, m.recordEvents([]api.Event{e}))
				undoneCount += outcome.Undone
				if s.isOneIn(50) {
					s.checkNoError("restart", s.primary.restart())
				}
				query := api.Query{Window: s.pick(definition.Windows...)}
				expected, _ := m.listEntries(m.resolveSource(query), query)
				s.checkEqual("top "+query.Window, must(s.primary.readAll(query)), expected)
			}
			if count := s.primary.Summarize().Cooldowns; count > maxRememberedEvents || undoneCount < 100 {
				t.Errorf("%d events are remembered and %d were undone, expected at most %d and at least 100", count, undoneCount, maxRememberedEvents)
			}
			s.compareChunks()
		})
	}
}
