package board

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

func (h *harness) getChart(q api.ChartQuery, isRestricted bool) api.Chart {
	return must(read(h, nil, func(r *Read) (api.Chart, error) {
		r.IsRestricted = isRestricted
		return h.Chart(r, q)
	}))
}

// formatChart returns a chart as "final a=2 b=1".
func formatChart(c api.Chart) string {
	parts := []string{map[bool]string{true: "final", false: "open"}[c.Final]}
	for _, e := range c.Entries {
		parts = append(parts, e.Item+"="+e.Score.String())
	}
	return strings.Join(parts, " ")
}

func (h *harness) expectEveryWindow(t *testing.T, expected string) {
	t.Helper()
	for _, name := range h.Spec.Windows {
		expectEqual(t, name+" "+h.formatTop(api.Query{Window: name}), name+" "+expected)
	}
}

func TestTheLinesOfAnOrderShareItsID(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
	const order = `[{"item":"A","id":"o1"},{"item":"B","id":"o1"}]`
	expectEqual(t, must(h.post(order)).Counted, 2)
	h.restart()
	expectEqual(t, must(h.post(order)).Ignored.Duplicate, 2)
}

func TestVersion1RecordsSurviveTheUpgrade(t *testing.T) {
	h := newVersion1Harness(t, must(time.Parse(time.RFC3339, noon)))
	expectEqual(t, h.put(postsDefinition, false), nil)
	const events = `{"item":"a","type":"view","id":"o1"}{"item":"a","type":"like","actor":"u"}{"item":"a","type":"visit","actor":"u"}`
	must(h.post(events))
	h.Upgrade(h.now.UnixMilli(), Key{})
	h.restart()
	expectEqual(t, must(h.post(events)).Ignored, api.Ignored{Duplicate: 1, Once: 1, Cooldown: 1})
	expectEqual(t, must(h.post(`{"item":"a","type":"like","actor":"u","undo":true}{"item":"a","type":"visit","actor":"u","undo":true,"at":"`+noon+`"}`)).Undone, 2)
	h.expectEveryWindow(t, "a=1")
	h.now = h.now.Add(time.Hour)
	expectEqual(t, must(h.post(events)).Counted, 3)
}

func TestUndoOfAnEventStampedAheadIsExact(t *testing.T) {
	h := newDefinedBoard(t, "2025-07-10T23:59:58Z", `{"timezone":"UTC","windows":["all","2d","24h","60m","last9","hot6h"]}`)
	must(h.post(`{"item":"a","at":"2025-07-11T00:00:01Z"}`))
	h.now = h.now.Add(time.Minute)
	h.restart()
	expectEqual(t, must(h.post(`{"item":"a","at":"2025-07-11T00:00:01Z","undo":true}`)).Undone, 1)
	h.expectEveryWindow(t, "")

	h = newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["hot1m"]}`)
	must(h.post(`{"item":"a","count":10}{"item":"a","at":"2025-07-10T12:04:00Z"}`))
	h.expectEveryWindow(t, "a=11")
	h.now = h.now.Add(4 * time.Minute)
	must(h.post(`{"item":"a","at":"2025-07-10T12:04:00Z","undo":true}`))
	h.expectEveryWindow(t, "a=0.625")
}

func TestUndoAppliesToEveryWindowOrNone(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["day","24h","last9"]}`)
	must(h.post(`{"item":"a"}{"item":"a"}`))
	outcome := must(h.post(`{"item":"a","undo":true,"count":50,"at":"` + noon + `"}{"item":"a","undo":true,"at":"2025-07-10T03:00:00Z"}`))
	expectEqual(t, outcome.Ignored.NothingToUndo, 2)
	h.expectEveryWindow(t, "a=2")
	expectEqual(t, must(h.post(`{"item":"a","undo":true,"count":2,"at":"`+noon+`"}`)).Undone, 1)
	h.expectEveryWindow(t, "")
}

func TestBackfillReopensOnlyChartsWithNoWinnerToProtect(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["day"]}`)
	must(h.post(`{"item":"old","at":"2024-01-01T00:00:00Z"}{"item":"winner"}`))
	h.now = h.now.AddDate(0, 0, 2)
	var batch string
	dates := []string{"2024-01-01", "2025-01-01", "2025-07-10", "2025-07-11"}
	for _, date := range dates {
		batch += `{"item":"late","count":5,"at":"` + date + `T06:00:00Z"}`
	}
	expectEqual(t, must(h.post(batch)).InFinalCharts, 1)
	h.restart()
	expectEqual(t, formatChart(h.getChart(api.ChartQuery{At: "2025-07-11"}, false)), "open late=5")
	h.now = h.now.AddDate(0, 0, 1)
	h.tick()
	for i, expected := range []string{"final late=5 old=1", "final late=5", "final winner=1", "final late=5"} {
		expectEqual(t, formatChart(h.getChart(api.ChartQuery{At: dates[i]}, false)), expected)
	}
}

func TestADeletedIDIsInNoChartAndNoChunk(t *testing.T) {
	const id = "ann@example.com"
	for _, isDeletedBeforeUpgrade := range []bool{false, true} {
		h := newVersion1Harness(t, must(time.Parse(time.RFC3339, noon)))
		upgrade := func() { h.Upgrade(h.now.UnixMilli(), Key{}) }
		expectEqual(t, h.put(postsDefinition, false), nil)
		must(h.post(`{"item":"` + id + `","type":"like","actor":"u"}{"item":"shy","type":"view"}`))
		h.now = h.now.AddDate(0, 0, 2)
		h.checkpoint()
		if !isDeletedBeforeUpgrade {
			upgrade()
		}
		must(h.apply(EncodeDeleteItem(nil, id)))
		must(h.apply(EncodePatches(nil, []api.Patch{{Item: "shy", Hidden: new(true)}})))
		if isDeletedBeforeUpgrade {
			upgrade()
		}
		h.restart()
		for key, value := range h.chunks {
			if bytes.Contains(value, []byte(id)) {
				t.Errorf("chunk %q holds the deleted id", key)
			}
		}
		q := api.ChartQuery{At: "2025-07-10"}
		expectEqual(t, formatChart(h.getChart(q, false)), "final =3 shy=1")
		expectEqual(t, formatChart(h.getChart(q, true)), "final =3 =1")
		expectEqual(t, formatChart(h.getChart(api.ChartQuery{At: q.At, Items: []string{id, "shy"}}, true)), "final")
		expectEqual(t, must(h.post(`{"item":"`+id+`","type":"view"}`)).Ignored.Deleted, 1)

		must(h.apply(EncodePatches(nil, []api.Patch{{Item: id, Hidden: new(false)}})))
		expectEqual(t, must(h.post(`{"item":"`+id+`","type":"like","actor":"u"}`)).Counted, 1)
		h.now = h.now.AddDate(0, 0, 1)
		expectEqual(t, h.getChart(api.ChartQuery{}, false).Entries[0].Periods, 1)
	}
}

func TestPreconditionsGuardADefinition(t *testing.T) {
	h := newHarness(t, must(time.Parse(time.RFC3339, noon)))
	define := func(chartSize int, precondition api.Precondition) error {
		_, err := h.apply(EncodeDefine(nil, api.Definition{Timezone: "UTC", ChartSize: chartSize}, false, precondition))
		return err
	}
	expectRefusal(t, "a dropped board", define(1, api.Precondition{IfMatch: "*"}), api.ErrConflict, "does not exist")
	expectEqual(t, define(1, api.Precondition{IfNoneMatch: "*"}), nil)
	expectRefusal(t, "an existing board", define(2, api.Precondition{IfNoneMatch: "*"}), api.ErrConflict, "already exists")
	unchanged := api.Precondition{IfMatch: h.Info(h.now.UnixMilli()).ETag()}
	must(h.post(`{"item":"a"}`))
	expectEqual(t, define(2, unchanged), nil)
	expectRefusal(t, "a second editor", define(3, unchanged), api.ErrConflict, "has changed")
	expectRefusal(t, "a drop", h.CheckPrecondition(EncodePrecondition(nil, unchanged)), api.ErrConflict, "has changed")
}

func TestALargeChartIsPagedAndSearched(t *testing.T) {
	const playerCount = 6500
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","aggregate":"min","chart_size":6400,"windows":["week","day"]}`)
	for week := range 2 {
		h.recordAll(playerCount, func(i int) api.Event {
			return api.Event{Item: fmt.Sprint("p", i), Value: decimal(int64((i+week)%playerCount-10) * 1e6)}
		})
		h.now = h.now.AddDate(0, 0, 7)
	}
	must(h.apply(EncodeDeleteItem(nil, "p998")))
	h.restart()
	page := h.getChart(api.ChartQuery{Offset: 998, Limit: 3}, false)
	expectEqual(t, fmt.Sprint(page.Total, " ", formatChart(page)), "6400 final p997=988 =989 p999=990")
	entry := h.getChart(api.ChartQuery{Items: []string{"p6000", "p6450"}}, false).Entries
	expectEqual(t, fmt.Sprint(len(entry), entry[0].Rank, entry[0].Previous, entry[0].Peak, entry[0].Periods), "1 6002 6001 6001 2")
	expectEqual(t, h.getChart(api.ChartQuery{Window: "day", At: "2025-07-10"}, false).Total, api.MaxLimit)
}

func TestChangingOneLargeMetaRewritesOnlyIt(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
	patch := func(i, version int) {
		must(h.apply(EncodePatches(nil, []api.Patch{{Item: fmt.Sprint(i), Meta: fmt.Appendf(nil, `{"a":"%016000d"}`, version)}})))
	}
	for i := range 100 {
		patch(i, 1)
	}
	h.restart()
	patch(7, 2)
	writtenBytes := 0
	h.Save(func(_ string, encode func() []byte) { writtenBytes += len(encode()) })
	expectEqual(t, writtenBytes > 16_000 && writtenBytes < 17_000, true)
}

func TestOnlyWhatAddsDataIsRefusedWhenFull(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["day","all"]}`)
	must(h.post(`{"item":"known"}`))
	hide := func(id string) []byte { return must(EncodePatches(nil, []api.Patch{{Item: id, Hidden: new(true)}})) }
	undo := func(id string) []byte {
		return must(EncodeEvents(nil, Key{}, api.RecordOptions{}, []api.Event{{Item: "known", Undo: true, ID: id}}))
	}
	redefine := func(windows ...string) []byte {
		return must(EncodeDefine(nil, api.Definition{Timezone: "UTC", Windows: windows}, true, api.Precondition{}))
	}
	for i, change := range [][]byte{hide("known"), undo(""), redefine("day", "all"), redefine("day"), must(EncodeDeleteItem(nil, "known"))} {
		expectEqual(t, fmt.Sprint(i, h.AddsData(change)), fmt.Sprint(i, false))
	}
	for i, change := range [][]byte{hide("unseen"), undo("id"), redefine("hot6h"), must(EncodeDeleteItem(nil, "unseen"))} {
		expectEqual(t, fmt.Sprint(i, h.AddsData(change)), fmt.Sprint(i, true))
	}
}

func TestAFormulaListsAnItemByAnUnweightedTypeThatItReads(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","events":{"view":{},"up":{"weight":0},"flag":{"weight":0}},
		"formulas":{"front":{"window":"all","score":"count.up + 1"}}}`)
	must(h.post(`{"item":"a","type":"up","count":4}{"item":"b","type":"view"}{"item":"c","type":"flag"}`))
	expectEqual(t, h.formatTop(api.Query{Window: "front"}), "a=5 b=1")
	must(h.post(`{"item":"d","type":"up"}`))
	expectEqual(t, h.formatTop(api.Query{Window: "front"}), "a=5 d=2 b=1")
}

func TestACursorBelongsToItsList(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all","hour"]}`)
	must(h.post(`{"item":"a","count":2}{"item":"b"}`))
	next := must(h.top(api.Query{Limit: 1})).Next
	expectEqual(t, h.formatTop(api.Query{Window: "all", Cursor: next}), "b=1")
	_, err := h.top(api.Query{Window: "hour", Cursor: next})
	expectRefusal(t, "another window", err, api.ErrInvalid, "cursor")
	expectEqual(t, h.formatTop(api.Query{Window: "hour", At: "2025-07-10T21:10:00 09:00"}), "a=2 b=1")
}

func TestUndoOfAnAnonymousEventLeavesAnActorsEventOfTheSameTime(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all","day","24h"]}`)
	must(h.post(`{"item":"a","actor":"u"} {"item":"a"} {"item":"b"}`))
	h.restart()
	must(h.post(`{"item":"a","undo":true,"at":"` + noon + `"}`))
	expectEqual(t, must(h.apply(EncodeDeleteActor(nil, Key{}, "u", false))).Undone, 1)
	h.expectEveryWindow(t, "b=1")
}

func TestEventUndoneWithoutItsActorIsNotSubtractedAgain(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all","day","24h"]}`)
	const first, second = `"item":"a","at":"2025-07-10T11:00:00Z"`, `"item":"a","at":"2025-07-10T11:00:01Z"`
	must(h.post(`{"item":"a","actor":"w","count":100,"at":"2025-07-10T11:30:00Z"} {` + first + `,"actor":"u","count":3} {` + second + `,"actor":"v"}
		{` + first + `,"undo":true,"count":2} {` + second + `,"undo":true} {` + second + `,"actor":"late"}`))
	h.restart()
	expectEqual(t, must(h.apply(EncodeDeleteActor(nil, Key{}, "late", false))).Undone, 1)
	expectEqual(t, must(h.post(`{"item":"a","actor":"v","undo":true}`)).Ignored.NothingToUndo, 1)
	h.expectEveryWindow(t, "a=101")
	expectEqual(t, must(h.apply(EncodeDeleteActor(nil, Key{}, "u", false))).Undone, 1)
	h.expectEveryWindow(t, "a=100")
}
