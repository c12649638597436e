package board

import (
	"encoding/binary"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/schema"
)

func TestNewZoneRulesChangeOnlyTheFuture(t *testing.T) {
	for since, starts := range map[string]string{
		"2025-06-01T00:00:00Z": "00Z 00Z 00+01:00 00+01:00",
		"2025-08-01T00:00:00Z": "00Z 00Z 00Z 00+01:00",
	} {
		h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
		s := must(schema.NewSpec(api.Definition{Timezone: "UTC"}))
		s.Offsets = binary.LittleEndian.AppendUint64(s.Offsets, uint64(must(time.Parse(time.RFC3339, since)).UnixMilli()))
		s.Offsets = binary.LittleEndian.AppendUint32(s.Offsets, calendar.Hour)
		for range 2 {
			must(h.apply(append([]byte{changeDefine, 0}, mustMarshal(s)...), nil))
		}
		h.restart()
		var actual []any
		for _, date := range []string{"2025-07-10", "2025-07-11", "2025-07-12", "2026-07-10"} {
			actual = append(actual, must(h.top(api.Query{At: date})).From.Format("15Z07:00"))
		}
		expectEqual(t, fmt.Sprintln(actual...), starts+"\n")
		expectEqual(t, h.generation, 2)
	}
}

func TestEverythingLeavesWithRetain(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","events":{"view":{"cooldown":"1h"}},"windows":["2d","48h","hot1h"],"retain":"2d"}`)
	h.checkpoint()
	empty := len(h.chunks)
	const perDay = 10_000
	for d := range 12 {
		events := make([]api.Event, perDay)
		for i := range events {
			name := fmt.Sprint(d, "-", i)
			events[i] = api.Event{Item: name, Actor: name, ID: name}
		}
		must(h.apply(EncodeEvents(nil, Key{}, api.RecordOptions{}, events)))
		expectEqual(t, must(h.top(api.Query{})).Total, min(d+1, 2)*perDay)
		h.now = h.now.AddDate(0, 0, 1)
		h.tick()
		h.checkpoint()
	}
	if rows := h.items.RowCount(); rows > 4*perDay {
		t.Errorf("%d rows are in use, so freed ones are not reused", rows)
	}
	h.now = h.now.AddDate(0, 0, 4)
	h.tick()
	h.DropCaches()
	h.restart()
	expectEqual(t, h.Summarize().Stats, Stats{})
	maps.DeleteFunc(h.chunks, func(key string, _ []byte) bool { return key[:1] == chunkImportLog })
	expectEqual(t, len(h.chunks), empty+2) // the heads of the ids and of the actor records
	expectEqual(t, h.Due(), calendar.Never)
}

func TestAllOutlivesRetain(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all"],"retain":"1d"}`)
	must(h.post(`{"item":"a","count":5}`))
	h.now = h.now.AddDate(0, 0, 1)
	must(h.post(`{"item":"a"}`))
	h.restart()
	expectEqual(t, must(h.post(`{"item":"a","count":9,"undo":true,"at":"`+noon+`"}`)).Undone, 0)
	expectEqual(t, must(h.post(`{"item":"a","count":5,"undo":true,"at":"`+noon+`"}`)).Undone, 1)
	expectEqual(t, h.formatTop(api.Query{}), "a=1")

	// A longer retain must not report the days already dropped as empty.
	expectEqual(t, h.put(`{"timezone":"UTC","windows":["all"]}`, false), nil)
	_, err := h.top(api.Query{From: "2025-07-10", To: "2025-07-12"})
	expectRefusal(t, "dropped days", err, api.ErrInvalid, "before 2025-07-11")
}

func TestDroppingAllLosesWhatOnlyItHolds(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all"],"retain":"1d"}`)
	must(h.post(`{"item":"a","at":"2020-01-01T00:00:00Z"}`))
	expectEqual(t, h.put(`{"timezone":"UTC","windows":["all"]}`, false), nil)
	expectRefusal(t, "dropping all", h.put(`{"timezone":"UTC","windows":["day"]}`, false), api.ErrConflict, `"all"`)
}

func TestFinalChartsOutliveTheirDaysAndItems(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["day"],"retain":"1d","close_after":"3d"}`)
	must(h.post(`{"item":"a","count":5}`))
	h.now = h.now.AddDate(0, 0, 2)
	expectEqual(t, must(h.post(`{"item":"b","at":"`+noon+`"}`)).BeyondRetain, 1)
	h.now = h.now.AddDate(0, 0, 9)
	h.tick()
	h.restart()
	expectEqual(t, h.Info(h.now.UnixMilli()).Items, 0)
	chart := must(h.Chart(&Read{Now: h.now.UnixMilli()}, api.ChartQuery{At: "2025-07-10"}))
	expectEqual(t, fmt.Sprint(chart.Final, chart.Total, chart.Entries[0].Score), "true 25")
	history := must(h.History(&Read{Now: h.now.UnixMilli()}, "b", api.HistoryQuery{At: "2025-07-10", Limit: 1}))
	expectEqual(t, toJSON(history.Periods), `[{"from":"2025-07-10T00:00:00Z","score":1,"rank":2}]`)
	_, err := h.apply(EncodeReopen(nil, "day", "2025-07-10", "2025-07-11"))
	expectRefusal(t, "reopening", err, api.ErrInvalid, "retain")
}

func TestHotNeitherOverflowsNorDrifts(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["hot1m"]}`)
	must(h.post(`{"item":"a","count":1e9}`))
	const halfLivesPerEra = 512
	for range 2 * halfLivesPerEra {
		h.now = h.now.Add(time.Minute)
		must(h.post(`{"item":"a","count":4}{"item":"b"}{"item":"b"}{"item":"b"}{"item":"c","count":3}`))
	}
	expectEqual(t, h.formatTop(api.Query{}), "a=8 c=6 b=6")
	h.now = h.now.Add(12*time.Minute + 30*time.Second)
	expectEqual(t, h.formatTop(api.Query{}), "a=0.001381067932 c=0.001035800949 b=0.001035800949")
	h.now = h.now.Add(4 * time.Second)
	expectEqual(t, must(h.top(api.Query{})).Total, 1)
	h.now = h.now.AddDate(100, 0, 0)
	expectEqual(t, h.formatTop(api.Query{}), "")
	must(h.post(`{"item":"d"}`))
	expectEqual(t, h.formatTop(api.Query{}), "d=1")
}

func TestAPeriodThatLostDaysHasNoChart(t *testing.T) {
	h := newDefinedBoard(t, "2025-03-03T12:00:00Z", `{"timezone":"UTC","windows":["2d"],"retain":"2d"}`)
	must(h.post(`{"item":"winner","count":100}`))
	h.now = h.now.AddDate(0, 0, 4)
	must(h.post(`{"item":"loser"}`))
	expectEqual(t, h.put(`{"timezone":"UTC","windows":["2d","week"],"retain":"30d"}`, false), nil)
	for range 3 {
		_, err := read(h, nil, func(r *Read) (api.Chart, error) { return h.Chart(r, api.ChartQuery{At: "2025-03-03"}) })
		expectRefusal(t, "the first week", err, api.ErrInvalid, "retain was shorter")
		h.now = h.now.AddDate(0, 0, 7)
		must(h.post(`{"item":"later"}`))
	}
	expectEqual(t, h.Summarize().Charts, 2)
}

func TestAPeriodOlderThanTheBoardHasAChart(t *testing.T) {
	h := newDefinedBoard(t, "2025-03-18T12:00:00Z", `{"timezone":"UTC","windows":["7d"],"retain":"31d"}`)
	must(h.post(`{"item":"a"}`))
	h.now = h.now.AddDate(0, 0, 18)
	expectEqual(t, h.put(`{"timezone":"UTC","windows":["7d","month"],"retain":"31d"}`, false), nil)
	h.now = h.now.AddDate(0, 2, 0)
	h.tick()
	chart := must(h.Chart(&Read{Now: h.now.UnixMilli()}, api.ChartQuery{At: "2025-03-18"}))
	expectEqual(t, fmt.Sprint(chart.Final, chart.Total), "true 1")
}

func TestAnUnlikeTakesNoOneElsesLikeFromAll(t *testing.T) {
	const rest = `"timezone":"UTC","events":{"like":{"once":true}},"retain":"1d"}`
	h := newDefinedBoard(t, noon, `{"windows":["1d"],`+rest)
	must(h.post(`{"item":"a","actor":"dropped"}`))
	h.now = h.now.AddDate(0, 0, 1)
	must(h.post(`{"item":"a","actor":"archived"}`))
	expectEqual(t, h.put(`{"windows":["all"],`+rest, false), nil)
	must(h.post(`{"item":"a","actor":"late","at":"` + noon + `"}`))
	h.now = h.now.AddDate(0, 0, 1)
	expectEqual(t, h.put(`{"windows":["all","1d"],`+rest, false), nil)
	h.restart()
	for _, step := range [][2]string{{"dropped", "a=2"}, {"late", "a=1"}, {"archived", ""}} {
		expectEqual(t, must(h.post(`{"item":"a","undo":true,"actor":"`+step[0]+`"}`)).Undone, 1)
		expectEqual(t, h.formatTop(api.Query{}), step[1])
	}
}
