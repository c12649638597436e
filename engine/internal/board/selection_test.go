package board

import (
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

func TestUndoAfterErasingTheDayThatSharesItsHour(t *testing.T) {
	h := newDefinedBoard(t, "2025-03-02T02:40:00Z",
		`{"timezone":"UTC","day_start":"02:30","aggregate":"max","remember_events":"3h","windows":["day","hour"]}`)
	outcome := must(h.post(`
		{"item":"a","value":9,"at":"2025-03-01T12:00:00Z"} {"item":"a","value":9,"at":"2025-03-02T02:20:00Z"}
		{"item":"a","value":5,"at":"2025-03-02T02:35:00Z"}
		{"item":"a","value":9,"at":"2025-03-01T12:00:00Z","undo":true}
		{"item":"a","value":5,"at":"2025-03-02T02:35:00Z","undo":true}`))
	if entries := must(h.top(api.Query{})).Entries; outcome.Undone != 2 || len(entries) != 0 {
		t.Fatalf("%d events were undone and the day lists %v, expected 2 and nothing", outcome.Undone, entries)
	}
}

func TestUndoBeyondRetainErasesNoOtherDay(t *testing.T) {
	for aggregate, expected := range map[string]string{"max": "a=9", "min": "a=5", "last": "a=9"} {
		h := newDefinedBoard(t, noon, `{"timezone":"UTC","aggregate":"`+aggregate+`","retain":"3d","windows":["all"]}`)
		const events = `{"item":"a","value":5,"at":"2025-07-08T12:00:00Z"} {"item":"a","value":9,"at":"2025-07-09T12:00:00Z"}
			{"item":"b","value":7,"at":"2025-07-09T12:00:00Z"}`
		must(h.post(events))
		h.now = h.now.AddDate(0, 0, 10)
		outcome := must(h.post(`{"item":"b","value":7,"at":"2025-07-08T12:00:00Z","undo":true}`))
		expectEqual(t, outcome.Undone, 0)
		outcome = must(h.post(strings.ReplaceAll(events, "}", `,"undo":true}`)))
		expectEqual(t, outcome.Undone, 1)
		expectEqual(t, h.formatTop(api.Query{}), expected)
	}
}
