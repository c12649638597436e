package board

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

const (
	noon            = "2025-07-10T12:00:00Z"
	postsDefinition = `{"timezone":"UTC","events":{"view":{},"like":{"weight":3,"once":true},"visit":{"cooldown":"10m"}},"windows":["day","week","all","last3","24h","hot1h"]}`
)

func expectRefusal(t *testing.T, caseName string, err error, kind api.Kind, substring string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), substring) {
		t.Errorf("%.200s: got %v, expected %q containing %q", caseName, err, kind, substring)
	}
}

func expectEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestBadDefinitions(t *testing.T) {
	for fields, substring := range map[string]string{
		`"timezone":""`:                                   "timezone is required",
		`"timezone":"Local"`:                              `timezone "Local"`,
		`"timezone":"localtime"`:                          `timezone "localtime"`,
		`"timezone":"Mars/Olympus"`:                       "Mars/Olympus",
		`"timezone":9`:                                    `"timezone" must be a string`,
		`"timezone":"\ud83d"`:                             "surrogate",
		"\"timezone\":\"\xff\"":                           "invalid UTF-8",
		`"windows":["day",7]`:                             `"windows.1" must be a string`,
		`"events":{"a\n":{"weight":"3"}}`:                 `"events.a\n.weight" must be a number`,
		`"week_start":"mon"`:                              `week_start "mon"`,
		`"window":["day"]`:                                `unknown field "window"`,
		`"windows":[]`:                                    "from 1 to 16",
		`"windows":["day","day"]`:                         "twice",
		`"windows":["1h"]`:                                "60m",
		`"windows":["1m"]`:                                "from 2 to 1440",
		`"windows":["07d"]`:                               `"07d"`,
		`"windows":["3661d"]`:                             "3660",
		`"windows":["745h"]`:                              "744",
		`"windows":["last100001"]`:                        "100000",
		`"windows":["hot99999999999999999999999d"]`:       "out of range",
		`"windows":["hot6"]`:                              "hot6h",
		`"retain":"29d"`:                                  `at least "30d"`,
		`"retain":"30d","windows":["month"]`:              `at least "31d"`,
		`"retain":"72h"`:                                  `retain "72h"`,
		`"chart_size":0`:                                  "chart_size 0",
		`"chart_size":10000001`:                           "chart_size 10000001",
		`"close_after":"-1h"`:                             "close_after",
		`"remember_ids":"soon"`:                           "remember_ids",
		`"events":{}`:                                     "from 1 to 32",
		`"events":{"a b":{}}`:                             `"a b"`,
		`"events":{"a":{"weight":0.0000001}}`:             "6 decimals",
		`"events":{"a":{"weight":1e10}}`:                  "weight",
		`"events":{"a":{"wieght":1}}`:                     "wieght",
		`"events":{"a":{"once":true,"cooldown":"1m"}}`:    "choose one",
		`"events":{"a":{"cooldown":"10"}}`:                "cooldown",
		`"events":{"` + strings.Repeat("a", 65) + `":{}}`: "1 to 64",
	} {
		err := newHarness(t, time.Date(2024, 2, 20, 13, 0, 0, 0, time.UTC)).put(`{"timezone":"UTC",`+fields+`}`, false)
		expectRefusal(t, fields, err, api.ErrInvalid, substring)
	}
}

func TestBadEventsChangeNothing(t *testing.T) {
	h := newDefinedBoard(t, noon, postsDefinition)
	h.checkpoint()
	before := toJSON(h.chunks)
	long := strings.Repeat("x", api.MaxText+1)
	for event, substring := range map[string]string{
		`{"type":"view"}`:                                                      "item is required",
		`{"item":""}`:                                                          "item must not be empty",
		`{"item":1.5}`:                                                         "item 1.5 must be",
		`{"item":1e3}`:                                                         "item 1e3 must be",
		`{"item":{"a":"b"}}`:                                                   `item {"a":"b"} must be`,
		`{"item":"` + long + `"}`:                                              "512 bytes",
		"{\"item\":\"\xff\"}":                                                  "UTF-8",
		`{"item":"\ud83d"}`:                                                    "surrogate",
		`{"item":"a"}`:                                                         "type is required, because this board has several: like, view, visit",
		`{"item":"a","type":"lkie"}`:                                           `"lkie" is not one of this board's types: like, view, visit`,
		`{"item":"a","type":3}`:                                                "type 3",
		`{"item":"a","item":"b"}`:                                              "twice",
		`{"item":"a","Type":"view"}`:                                           `unknown field "Type"`,
		`{"item":"a","type":"like"}`:                                           "actor is required",
		`{"item":"a","type":"visit"}`:                                          "actor is required",
		`{"item":"a","type":"like","actor":1,"count":2}`:                       "count 2 must be 1",
		`{"item":"a","type":"view","actor":""}`:                                "actor must not be empty",
		`{"item":"a","type":"view","id":true}`:                                 "id true",
		`{"item":"a","type":"view","count":0}`:                                 "count 0",
		`{"item":"a","type":"view","count":"2"}`:                               `count "2"`,
		`{"item":"a","type":"view","count":1.5}`:                               "count 1.5",
		`{"item":"a","type":"view","count":1000000001}`:                        "count 1000000001",
		`{"item":"a","type":"view","undo":1}`:                                  "undo 1",
		`{"item":"a","type":"view","undo":true}`:                               "at is required",
		`{"item":"a","type":"view","at":20250316}`:                             "at 20250316",
		`{"item":"a","type":"view","at":"2025-07-10"}`:                         "RFC 3339",
		`{"item":"a","type":"view","at":"1979-12-31T23:59:59Z"}`:               "before 1980",
		`{"item":"a","type":"view","at":"2025-07-10T12:05:01Z"}`:               "5 minutes ahead",
		`{"item":"a","type":"view","tags":"go"}`:                               "array of strings",
		`{"item":"a","type":"view","tags":[1]}`:                                "array of strings",
		`{"item":"a","type":"view","tags":[""]}`:                               "tag in tags must not be empty",
		`{"item":"a","tags":[` + strings.Repeat(`"a",`, api.MaxTags) + `"b"]}`: "more than 16",
		`[]`: "must be a JSON object",
	} {
		body := `[{"item":"ok","type":"view"},` + event + `]`
		_, err := h.post(body)
		expectRefusal(t, event, err, api.ErrInvalid, "index 1: ")
		expectRefusal(t, event, err, api.ErrInvalid, substring)

		out := must(newDefinedBoard(t, noon, postsDefinition).apply(EncodeEventsJSON(nil, Key{}, api.RecordOptions{SkipInvalid: true}, []byte(body))))
		if out.Counted != 1 || len(out.Rejected) != 1 || out.Rejected[0].Index != 1 || !strings.Contains(out.Rejected[0].Detail, substring) {
			t.Errorf("skipping %.200s gave %+v", event, out)
		}
	}
	for _, body := range []string{``, ` `, `[`, `{"item":"a"`, `[{"item":"a"},]`, `[{"item":"a"}]x`, `{"item":007}`, `{item:1}`, "{\"item\":\"a\nb\"}", `{"item":"a",}`} {
		_, err := h.post(body)
		expectRefusal(t, body, err, api.ErrInvalid, "JSON")
	}
	_, err := h.post(strings.Repeat(`{"item":1,"type":"view"}`, api.MaxEvents+1))
	expectRefusal(t, "too many", err, api.ErrTooLarge, "100000")
	h.checkpoint()
	expectEqual(t, toJSON(h.chunks), before)
}

func TestOddEventsAreKeptExactly(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
	out := must(h.post("\ufeff" + `{"item":18446744073709551615,"count":2.0,"actor":null,"tags":null}` + "\r\n" + `
		{"item":"18446744073709551615","at":1752148800.25,"undo":false}
		{"it\u0065m":"\ud83d\ude00\\ud83d","at":1752148800000,"count":2}
		{"item":-7,"at":"2025-07-10T21:04:59.999+09:00"}`))
	expectEqual(t, out.Counted, 4)
	expectEqual(t, h.formatTop(api.Query{}), `18446744073709551615=3 😀\ud83d=2 -7=1`)
	expectEqual(t, must(h.post(`[]`)).Counted, 0)
}

func TestUndoFindsAnEventFromAFastClock(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["last3"]}`)
	must(h.post(`{"item":"a","at":"2025-07-10T12:00:02Z"}`))
	h.now = h.now.Add(time.Minute)
	must(h.post(`{"item":"a","at":"2025-07-10T12:00:02Z","undo":true}`))
	expectEqual(t, h.formatTop(api.Query{}), "")
}

func TestRedefining(t *testing.T) {
	const events = `"events":{"view":{},"like":{"once":true},"unused":{}}`
	const windows = `"windows":["week","all","last3","7d"]`
	for definition, substring := range map[string]string{
		events + `,` + windows + `,"retain":"7d"`:                                                              "retain",
		events + `,` + windows + `,"week_start":"sunday"`:                                                      "week_start",
		events + `,"windows":["week","all"]`:                                                                   `"last3"`,
		events + `,"windows":["all","last3"]`:                                                                  `final charts of window "week"`,
		`"events":{"like":{"once":true}},` + windows:                                                           `counts of type "view"`,
		`"events":{"view":{},"like":{}},` + windows:                                                            `"like" once`,
		`"events":{"view":{"weight":2},"like":{"once":true}},"windows":["last3","week"],"week_start":"Monday"`: "",
	} {
		h := newDefinedBoard(t, noon, `{"timezone":"UTC",`+events+`,`+windows+`}`)
		must(h.post(`{"item":"a","type":"view"}`))
		h.now = h.now.AddDate(0, 0, 7)
		err := h.put(`{"timezone":"UTC",`+definition+`}`, false)
		if substring == "" {
			expectEqual(t, err, nil)
			continue
		}
		expectRefusal(t, definition, err, api.ErrConflict, substring)
		expectRefusal(t, definition, h.put(`{"timezone":"Asia/Seoul",`+definition+`}`, true), api.ErrConflict, "timezone")
		expectEqual(t, h.put(`{"timezone":"UTC",`+definition+`}`, true), nil)
	}
}

func TestTheSameDefinitionChangesNothing(t *testing.T) {
	h := newDefinedBoard(t, noon, postsDefinition)
	expectEqual(t, h.put(strings.Replace(postsDefinition, "UTC", "Asia/Seoul", 1), false), nil) // no counts yet
	h.checkpoint()
	before := maps.Clone(h.chunks)
	expectEqual(t, h.put(toJSON(h.Info(h.now.UnixMilli())), false), nil)
	h.checkpoint()
	expectEqual(t, toJSON(h.chunks), toJSON(before))
}

func TestItemTotalLimit(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","events":{"sale":{"weight":-1000},"tip":{"weight":0.000001}}}`)
	must(h.post(strings.Repeat(`{"item":"a","type":"sale","count":1e9}`, 8) + `{"item":"a","type":"sale","count":999999999}{"item":"a","type":"tip"}`))
	expectEqual(t, h.formatTop(api.Query{}), "a=-8999999998999.999999")
	h.restart()
	_, err := h.post(`{"item":"b","type":"sale"}{"item":"a","type":"sale"}`)
	expectRefusal(t, "one sale more", err, api.ErrInvalid, "9e12")
	expectRefusal(t, "heavier", h.put(`{"timezone":"UTC","events":{"sale":{"weight":1001},"tip":{}}}`, true), api.ErrInvalid, "9e12")
	expectEqual(t, h.formatTop(api.Query{}), "a=-8999999998999.999999")

	h = newDefinedBoard(t, noon, `{"timezone":"UTC","events":{"view":{"weight":0}}}`)
	must(h.post(strings.Repeat(`{"item":"a","count":1e9}`, 9000)))
	_, err = h.post(`{"item":"a"}`)
	expectRefusal(t, "one count more", err, api.ErrInvalid, "9e12")

	// In version 1, an undo in another minute empties the day and leaves the minute full.
	h = newVersion1Harness(t, h.now)
	expectEqual(t, h.put(`{"timezone":"UTC","windows":["60m"]}`, false), nil)
	must(h.post(strings.Repeat(`{"item":"a","count":1e9}`, 9000)))
	must(h.post(strings.Repeat(`{"item":"a","count":1e9,"undo":true,"at":"2025-07-10T01:00:00Z"}`, 9000)))
	h.restart()
	_, err = h.post(`{"item":"a"}`)
	expectRefusal(t, "one more in the minute", err, api.ErrInvalid, "9e12")
}

func TestBadQueries(t *testing.T) {
	h := newDefinedBoard(t, noon, postsDefinition)
	for substring, q := range map[string]api.Query{
		"day, week, all, last3": {Window: "8d"},
		"limit 1001":            {Limit: 1001},
		"offset -1":             {Offset: -1},
		"like, view, visit":     {Type: "lkie"},
		"keeps no counts":       {Window: "hot1h", Type: "like"},
		`window "all"`:          {Window: "all", At: "2025-07-01"},
		`at "2025-02-30"`:       {At: "2025-02-30"},
		"both dates":            {From: "2025-07-01"},
		"exclusive":             {From: "2025-07-01", To: "2025-07-01"},
		"place of window":       {Window: "day", From: "2025-07-01", To: "2025-07-02"},
		"around chooses":        {Around: "a", Offset: 1},
		"item lists all":        {Items: []string{"a"}, Limit: 1},
		"512 bytes":             {Tag: strings.Repeat("x", 513)},
	} {
		_, err := h.top(q)
		expectRefusal(t, fmt.Sprintf("%+v", q), err, api.ErrInvalid, substring)
	}
	_, err := h.Chart(&Read{Now: h.now.UnixMilli()}, api.ChartQuery{Window: "all"})
	expectRefusal(t, "a chart of all", err, api.ErrInvalid, "calendar windows: day, week")
}

func TestPatches(t *testing.T) {
	patch := func(h *harness, text, item string) error {
		patches, err := api.ParsePatches([]byte(text), item)
		if err == nil {
			_, err = h.apply(EncodePatches(nil, patches))
		}
		return err
	}
	h := newDefinedBoard(t, noon, postsDefinition)
	expectEqual(t, patch(h, `[{"item":9007199254740993,"meta":{"b": 1, "a":12345678901234567890},"tags":["x","x"]}]`, ""), nil)
	expectEqual(t, patch(h, `{"meta":null,"tags":null,"hidden":true}`, "9007199254740993"), nil)
	item := must(h.Item(&Read{Now: h.now.UnixMilli()}, "9007199254740993", api.ItemQuery{Window: "day"}))
	expectEqual(t, toJSON(item), `{"item":"9007199254740993","hidden":true,"tags":["x"],"meta":{"b":1,"a":12345678901234567890},`+
		`"windows":{"day":{"rank":null,"score":0,"counts":{"like":0,"view":0,"visit":0},"total":0}}}`)

	for text, substring := range map[string]string{
		`{"item":"a"}`:                 "array",
		`[{"item":"a"},{"meta":{}}]`:   "index 1: item must not be empty",
		`[{"item":"a","meta":[1]}]`:    "must be a JSON object",
		`[{"item":"a","hiden":true}]`:  "hiden",
		`[{"item":"a","hidden":"no"}]`: `"hidden" must be true or false`,
		`[{"item":1.5}]`:               "item 1.5",
	} {
		expectRefusal(t, text, patch(h, text, ""), api.ErrInvalid, substring)
	}
	expectRefusal(t, "another item", patch(h, `{"item":"b"}`, "a"), api.ErrInvalid, "in the path")
	meta := func(size int) string { return `{"meta":{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}}` }
	expectRefusal(t, "large meta", patch(h, meta(api.MaxMeta+1), "a"), api.ErrTooLarge, "16 KiB")
	expectEqual(t, h.Info(h.now.UnixMilli()).Items, 1)
	expectEqual(t, patch(h, meta(api.MaxMeta), "a"), nil)
}

func TestImportMarksMoveWithTheirBatch(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
	send := func(from, to int64, body string) error {
		_, err := h.apply(EncodeEventsJSON(nil, Key{}, api.RecordOptions{Import: api.Import{Name: "file", From: from, To: to}}, []byte(body)))
		return err
	}
	expectEqual(t, send(0, 1, `{"item":"a"}`), nil)
	h.restart()
	expectRefusal(t, "again", send(0, 1, `{"item":"a"}`), api.ErrConflict, "is at 1")
	expectRefusal(t, "bad batch", send(1, 2, `{"item":"a","type":"x"}`), api.ErrInvalid, "type")
	expectEqual(t, toJSON(h.Imports()), `{"file":1}`)
	expectEqual(t, h.formatTop(api.Query{}), "a=1")
}

func TestOnlyAdditionsGrow(t *testing.T) {
	for _, c := range []struct {
		change []byte
		grows  bool
	}{
		{must(EncodeEvents(nil, Key{}, api.RecordOptions{}, []api.Event{{Item: "a", Undo: true}, {Item: "a"}})), true},
		{must(EncodeEvents(nil, Key{}, api.RecordOptions{}, []api.Event{{Item: "a", Undo: true}})), false},
		{must(EncodePatches(nil, []api.Patch{{Item: "a", Tags: []string{"x"}}})), true},
		{must(EncodePatches(nil, []api.Patch{{Item: "a", Hidden: new(true), Meta: []byte("{}")}})), false},
		{must(EncodeDefine(nil, api.Definition{Timezone: "UTC"}, false, api.Precondition{})), true},
		{must(EncodeDefine(nil, api.Definition{Timezone: "UTC"}, true, api.Precondition{})), false},
		{must(EncodeDeleteItem(nil, "a")), false},
	} {
		expectEqual(t, Grows(c.change), c.grows)
	}
}

func TestActorsAndIDsAreNeverStored(t *testing.T) {
	events := []api.Event{{Item: "a", Type: "like", Actor: "secret-actor", ID: "secret-id"}}
	change := string(must(EncodeEvents(nil, Key{1}, api.RecordOptions{}, events)))
	expectEqual(t, strings.Contains(change, "secret"), false)
	expectEqual(t, change == string(must(EncodeEvents(nil, Key{2}, api.RecordOptions{}, events))), false)
}
