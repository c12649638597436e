package board

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/codec"
)

const sampleEvents = `[{"item":1,"type":"like","actor":"u","id":7,"tags":["go","é\n"]},{"item":"a","type":"visit","actor":2,"count":3},
	{"item":"\ud83d\ude00","type":"view","at":"2025-07-01T04:05:00.5+09:00"},{"item":1,"type":"view","undo":true,"at":1752148800}]`

// FuzzEvents compares the scanner with encoding/json: they agree on what is JSON, and on what it says.
func FuzzEvents(f *testing.F) {
	f.Add([]byte(sampleEvents))
	f.Add([]byte("{\"item\":0,\"type\":\"\xe3\"}"))
	f.Add([]byte("{\"item\":-0,\"count\":1e1,\"x\":[{}]}\n{\"item\":\"b\",\"at\":null}"))
	for length := range 18 { // the scanner reads eight bytes at a time
		for _, last := range []string{"", "\xff", "é", `\"`, "\n", ":", "/"} {
			text := strings.Repeat("1", length) + last
			f.Add(fmt.Appendf(nil, `{"item":"%s","value":1.5,"actor":"a"}`, text))
			f.Add(fmt.Appendf(nil, `{"item":%s,"type":"padding"}`, text))
			f.Add(fmt.Appendf(nil, `{"item":1,"dimensions":{"d":"%s"}}`, text))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		values, isJSON := decodeJSONValues(api.TrimBOM(text))
		_, err := EncodeEventsJSON(nil, Key{}, api.RecordOptions{SkipInvalid: true}, text)
		if (err == nil) != isJSON {
			t.Fatalf("JSON: %v, but the scanner says %v", isJSON, err)
		}
		actual, err := EncodeEventsJSON(nil, Key{}, api.RecordOptions{}, text)
		if err != nil {
			return
		}
		var events []api.Event
		for _, value := range values {
			e := toAPIEvent(value.(map[string]any))
			// The board refuses a name that is not UTF-8 as unknown. A map loses the order and the repeats of dimensions.
			if strings.ContainsRune(e.Type+strings.Join(slices.Collect(maps.Keys(e.Dimensions)), ""), utf8.RuneError) || !hasOneDimensionAtMost(actual) {
				return
			}
			events = append(events, e)
		}
		if expected := must(EncodeEvents(nil, Key{}, api.RecordOptions{}, events)); !bytes.Equal(actual, expected) {
			t.Fatalf("encoded as %q, and from encoding/json as %q", actual, expected)
		}
	})
}

func decodeJSONValues(text []byte) (values []any, ok bool) {
	d := json.NewDecoder(bytes.NewReader(text))
	for d.UseNumber(); ; {
		var value any
		if err := d.Decode(&value); err != nil {
			if len(values) > 0 {
				if array, isArray := values[0].([]any); isArray {
					return array, len(values) == 1 && errors.Is(err, io.EOF)
				}
			}
			return values, len(values) > 0 && errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}

func hasOneDimensionAtMost(change []byte) bool {
	r := codec.NewReader(change[1:])
	readBatchHeader(&r)
	for r.More() {
		var e event.Event
		e.Decode(&r, api.MinTime)
		dimensions := codec.NewReader(e.Dimensions)
		_, _ = dimensions.Bytes(), dimensions.Bytes()
		if dimensions.More() {
			return false
		}
	}
	return true
}

func toAPIEvent(fields map[string]any) api.Event {
	text := func(name string) string {
		s, _ := fields[name].(string)
		n, _ := fields[name].(json.Number)
		return s + string(n)
	}
	e := api.Event{Item: text("item"), Type: text("type"), Actor: text("actor"), ID: text("id"), Undo: fields["undo"] == true}
	if n, ok := fields["count"].(json.Number); ok {
		e.Count = int64(must(n.Float64()))
	}
	if value, ok := fields["value"].(json.Number); ok {
		e.Value = value
	}
	dimensions, _ := fields["dimensions"].(map[string]any)
	for name, value := range dimensions {
		if value != nil {
			e.Dimensions = map[string]string{name: fmt.Sprint(value)}
		}
	}
	switch at := fields["at"].(type) {
	case string:
		e.At = must(time.Parse(time.RFC3339, at))
	case json.Number:
		if n := must(at.Float64()); n < 1e11 {
			e.At = time.UnixMicro(int64(n*1e6 + 0.5))
		} else {
			e.At = time.UnixMilli(int64(n))
		}
	}
	if tags, ok := fields["tags"].([]any); ok {
		e.Tags = []string{}
		for _, tag := range tags {
			e.Tags = append(e.Tags, tag.(string))
		}
	}
	return e
}

// newBusyBoard returns a checkpointed board with counts, records, meta, tags, charts and an import mark.
func newBusyBoard(t testing.TB) *harness {
	h := newDefinedBoard(t, noon, postsDefinition[:len(postsDefinition)-1]+`,"retain":"7d"}`)
	must(h.apply(EncodeEventsJSON(nil, Key{}, api.RecordOptions{Import: api.Import{Name: "f", To: 1}}, []byte(sampleEvents))))
	must(h.apply(EncodePatches(nil, []api.Patch{{Item: "a", Meta: []byte(`{"a":1}`)}, {Item: "h", Hidden: new(true)}})))
	h.now = h.now.Add(14 * time.Hour)
	must(h.post(sampleEvents))
	h.checkpoint()
	return h
}

// readWindowsAndCharts reads the top of each window and the last chart of each charted one. It panics on an error.
func (h *harness) readWindowsAndCharts() {
	for _, w := range h.windows {
		must(h.top(api.Query{Window: w.Name}))
	}
	for _, w := range h.charted {
		must(read(h, nil, func(r *Read) (api.Chart, error) { return h.Chart(r, api.ChartQuery{Window: w.Name}) }))
	}
}

// FuzzDefinition: whatever is accepted can be applied, read, stored, and sent back unchanged.
func FuzzDefinition(f *testing.F) {
	f.Add([]byte(postsDefinition))
	f.Add([]byte(`{"timezone":"UTC","week_start":"friday","windows":["year","9m"],"retain":"400d","chart_size":1,"close_after":"2d","remember_ids":"0s"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		h := newBusyBoard(t)
		if err := h.put(string(text), true); err != nil {
			expectEqual(t, errors.Is(err, api.ErrInvalid) || errors.Is(err, api.ErrConflict), true)
			return
		}
		h.restart()
		h.readWindowsAndCharts()
		generation := h.generation
		expectEqual(t, h.put(toJSON(h.Info(h.now.UnixMilli())), false), nil)
		expectEqual(t, h.generation, generation)
	})
}

// FuzzPatches: whatever is accepted can be stored and rendered.
func FuzzPatches(f *testing.F) {
	f.Add([]byte(`[{"item":1,"meta":{"a":[1,"<"]},"tags":["x"],"hidden":false},{"item":"a","meta":{}}]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		patches, err := api.ParsePatches(text, "")
		h := newBusyBoard(t)
		if err == nil {
			_, err = h.apply(EncodePatches(nil, patches))
		}
		expectEqual(t, errors.Is(err, api.ErrCorrupt), false)
		h.restart()
		body, _ := must(h.top(api.Query{Window: "all"})).JSON()
		expectEqual(t, json.Valid(body), true)
	})
}

// FuzzChange: a logged change is refused, or leaves a board that can be stored.
func FuzzChange(f *testing.F) {
	f.Add(must(EncodeEventsJSON(nil, Key{}, api.RecordOptions{SkipInvalid: true}, []byte(sampleEvents))))
	f.Add(must(EncodePatches(nil, []api.Patch{{Item: "a", Tags: []string{"x"}, Meta: []byte(`{"a":1}`)}})))
	f.Add(must(EncodeDeleteItem(nil, "1")))
	f.Add(must(EncodeDeleteActor(nil, Key{}, "u", false)))
	f.Add(must(EncodeReopen(nil, "day", "2025-07-10", "2025-07-11")))
	f.Add(must(EncodeDefine(nil, api.Definition{Timezone: "UTC"}, true, api.Precondition{})))
	f.Fuzz(func(t *testing.T, change []byte) {
		h := newBusyBoard(t)
		if _, err := h.Apply(change, h.now.UnixMilli()); !errors.Is(err, api.ErrCorrupt) {
			h.restart()
			h.readWindowsAndCharts()
		}
	})
}

// FuzzChunks: a damaged chunk is refused as such, or gives a board that can be read.
func FuzzChunks(f *testing.F) {
	sample := newBusyBoard(f)
	keys := slices.Sorted(maps.Keys(sample.chunks))
	for i, key := range keys {
		f.Add(uint8(i), sample.chunks[key])
	}
	f.Fuzz(func(t *testing.T, i uint8, value []byte) {
		h := newHarness(t, sample.now)
		h.chunks = maps.Clone(sample.chunks)
		h.chunks[keys[int(i)%len(keys)]] = value
		var err error
		h.Board, err = restore(h.chunks)
		if err != nil {
			expectEqual(t, errors.Is(err, api.ErrCorrupt), true)
			return
		}
		h.readWindowsAndCharts()
	})
}

// FuzzQuery: any parameters, a forged cursor included, give a page or a refusal.
func FuzzQuery(f *testing.F) {
	h := newDefinedBoard(f, noon, `{"timezone":"UTC","windows":["7d","hot1m","hour"],"ties":"first","dimensions":["c"]}`)
	must(h.post(`{"item":"a","tags":["g:x"],"dimensions":{"c":"KR"}}{"item":"b","tags":["g:y"]}`))
	for _, window := range h.Spec.Windows {
		f.Add(window, must(h.top(api.Query{Window: window, Limit: 1})).Next, "", "", "g:1", "", "")
	}
	f.Add("hour", "", noon, "c:KR", "", "1h", "previous + 1")
	f.Fuzz(func(t *testing.T, window, cursor, at, dimension, limitPer, maxAge, formula string) {
		h.DropCaches()
		_, err := h.top(api.Query{Window: window, Cursor: cursor, At: at, Dimension: dimension, LimitPer: limitPer, MaxAge: maxAge, Formula: formula})
		expectEqual(t, err == nil || errors.Is(err, api.ErrInvalid), true)
	})
}
