package httpd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/budget"
	"github.com/rankd/rankd/httpd/internal/ui"
)

func newHandler(t testing.TB, opts Options) *Handler {
	db, err := engine.OpenMemory(&engine.Options{TestClock: time.Date(2025, 3, 12, 12, 0, 0, 0, time.UTC)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	b := db.Board("b")
	if err := b.Define(t.Context(), engine.Definition{Timezone: "UTC"}); err != nil {
		t.Fatal(err)
	}
	for i := range 20 {
		if _, err := b.Record(t.Context(), engine.Event{Item: fmt.Sprint("p/", i)}); err != nil {
			t.Fatal(err)
		}
	}
	return New(db, opts)
}

func sendGet(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+target, nil))
	return w
}

func TestMountedBeneathAPrefix(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/rankd/", http.StripPrefix("/rankd", newHandler(t, Options{})))
	if w := sendGet(mux, "/rankd/v1/boards/b/items/p%2F1?window=all"); !strings.Contains(w.Body.String(), `"item":"p/1"`) {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
}

func TestEveryDashboardFileLoadsWithoutAToken(t *testing.T) {
	h := newHandler(t, Options{Token: "t"})
	err := fs.WalkDir(ui.FS, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			w := sendGet(h, "/"+name)
			if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || w.Header().Get("Content-Security-Policy") == "" {
				t.Errorf("%s: %d %v", name, w.Code, w.Header())
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAReadTokenAloneRequiresAuthentication(t *testing.T) {
	if w := sendGet(newHandler(t, Options{ReadToken: "r"}), "/v1/status"); w.Code != http.StatusUnauthorized {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
}

func TestFailuresBecomeProblems(t *testing.T) {
	var log bytes.Buffer
	h := newHandler(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, test := range []struct {
		err            error
		mayHaveWritten bool
		status         int
	}{
		{api.ErrUnavailable.New("x", "x"), true, 503},
		{fmt.Errorf("wrapped: %w", api.ErrUnknown.New("x", "x")), true, 504},
		{api.ErrFull.New("x", "x"), true, 507},
		{context.Canceled, false, 503},
		{context.Canceled, true, 504},
		{api.ErrCorrupt.New("x", "private"), false, 500},
		{errors.New("private"), false, 500},
		{nil, false, 500},
	} {
		h.routes[0].serve = func(c *call) error {
			c.mayHaveWritten = test.mayHaveWritten
			if test.err == nil {
				panic("private")
			}
			return test.err
		}
		log.Reset()
		w := sendGet(h, "/v1/boards/b/top")
		if w.Code != test.status || strings.Contains(w.Body.String(), "private") ||
			strings.Contains(log.String(), "private") != (w.Code == 500) || (w.Header().Get("Retry-After") != "") != (w.Code == 503) {
			t.Errorf("%v: got %d %v %s, and logged %q", test.err, w.Code, w.Header(), w.Body, &log)
		}
	}
}

func TestReadinessEndsWithTheDatabase(t *testing.T) {
	h := newHandler(t, Options{})
	h.db.Close()
	for _, target := range []string{"/readyz", "/v1/boards/b/top", "/v1/backup"} {
		if w := sendGet(h, target); w.Code != http.StatusServiceUnavailable {
			t.Errorf("%s: got %d %s", target, w.Code, w.Body)
		}
	}
}

func TestProbesRespondAndOthersWaitWhileLoading(t *testing.T) {
	h := NewLoading(Options{})
	early := make(chan *httptest.ResponseRecorder, 1)
	go func() { early <- sendGet(h, "/v1/boards/b/top") }()
	if w := sendGet(h, "/healthz"); w.Code != http.StatusOK {
		t.Errorf("/healthz: got %d %s", w.Code, w.Body)
	}
	if w := sendGet(h, "/readyz"); w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), `"starting"`) {
		t.Errorf("/readyz: got %d %s", w.Code, w.Body)
	}
	for _, r := range h.routes {
		if r.scope == scopeNone { // these do not wait, so they must do without the database
			if w := sendGet(h, r.path); w.Code == http.StatusInternalServerError {
				t.Errorf("%s: got %s", r.path, w.Body)
			}
		}
	}
	h.Attach(newHandler(t, Options{}).db)
	for _, w := range []*httptest.ResponseRecorder{<-early, sendGet(h, "/readyz")} {
		if w.Code != http.StatusOK {
			t.Errorf("once loaded: got %d %s", w.Code, w.Body)
		}
	}
}

func TestALargePageIsRefusedBeforeItIsRendered(t *testing.T) {
	const items, size = 200, 16000
	h := newHandler(t, Options{MaxBuffered: items * size})
	b, meta := h.db.Board("charted"), json.RawMessage(`{"x":"`+strings.Repeat("y", size)+`"}`)
	err := b.Define(t.Context(), engine.Definition{Timezone: "UTC", Windows: []string{"day"}, ChartSize: items})
	for i := range items {
		_, recorded := b.Record(t.Context(), engine.Event{Item: fmt.Sprint(i)})
		err = errors.Join(err, recorded, b.Patch(t.Context(), engine.Patch{Item: fmt.Sprint(i), Meta: meta}))
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, route := range []string{"top", "chart"} {
		request := newRepeatableRequest(h, "GET", "/v1/boards/charted/"+route+"?at=2025-03-12&limit=1000", "")
		var other budget.Reservation
		h.budget = budget.New(items * size)
		h.budget.Resize(&other, items*size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		status := request().Status
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; status != http.StatusServiceUnavailable || allocated > 3*items*size/2 {
			t.Errorf("%s with a full budget: got %d after allocating %d bytes", route, status, allocated)
		}
		h.budget.Release(&other)
		res := request()
		if res.Status != http.StatusOK || h.budget.Used() != int64(len(res.Body)) {
			t.Errorf("%s with an empty budget: got %d, with %d bytes held for %d", route, res.Status, h.budget.Used(), len(res.Body))
		}
	}
}

type fixedHeader map[string][]byte

func (h fixedHeader) Peek(name string) []byte { return h[name] }

// newRepeatableRequest returns a function that makes one request, as a server does on a kept connection.
func newRepeatableRequest(h *Handler, method, target, body string) func() *Response {
	reader := strings.NewReader(body)
	header := fixedHeader{"Host": []byte("127.0.0.1:7379"), "Authorization": []byte("Bearer t")}
	x := &Exchange{Request: Request{Method: method, Target: target, Header: header, Length: int64(len(body)), Body: reader}}
	return func() *Response {
		x.Release()
		reader.Reset(body)
		h.Serve(context.Background(), x)
		return &x.Response
	}
}

func TestRoutingAccessAndMetricsDoNotAllocate(t *testing.T) {
	for _, token := range []string{"", "t"} {
		h := newHandler(t, Options{Token: token})
		page, err := h.db.Board("b").Top(t.Context(), engine.Query{})
		if err != nil {
			t.Fatal(err)
		}
		h.routes[0].serve = func(c *call) error { c.sendWithETag(page.JSON()); return nil }
		request := newRepeatableRequest(h, "GET", "/v1/boards/b/top?window=7d&limit=10", "")
		if allocs := testing.AllocsPerRun(100, func() { request() }); allocs != 0 || request().Status != http.StatusOK {
			t.Errorf("token %q: %v allocations for a %d", token, allocs, request().Status)
		}
	}
}

func BenchmarkServe(b *testing.B) {
	for _, test := range [][4]string{
		{"top", "GET", "/v1/boards/b/top?window=7d&limit=10"},
		{"item", "GET", "/v1/boards/b/items/p%2F7?window=7d"},
		{"event", "POST", "/v1/boards/b/events", `{"item":"p/7"}`},
		{"command", "POST", "/v1/commands", `["ZINCRBY","k",1,"a"]`},
	} {
		b.Run(test[0], func(b *testing.B) {
			request := newRepeatableRequest(newHandler(b, Options{}), test[1], test[2], test[3])
			b.ReportAllocs()
			for b.Loop() {
				if res := request(); res.Status != http.StatusOK {
					b.Fatalf("%s", res.Body)
				}
			}
		})
	}
}

func BenchmarkWholeList(b *testing.B) {
	const itemCount = 1_000_000
	h := newHandler(b, Options{})
	events := make([]engine.Event, api.MaxEvents)
	for first := 0; first < itemCount; first += len(events) {
		for i := range events {
			events[i] = engine.Event{Item: fmt.Sprint("item-", first+i), Count: int64(1 + i%997)}
		}
		_, err := h.db.Board("b").Record(b.Context(), events...)
		must(b, err)
	}
	request := newRepeatableRequest(h, "GET", "/v1/boards/b/top?window=all&limit=all", "")
	b.ReportAllocs()
	for b.Loop() {
		must(b, request().Stream(io.Discard))
	}
	b.ReportMetric(float64(itemCount*b.N)/b.Elapsed().Seconds(), "entries/s")
}

// FuzzRequest checks that no target or body gets a 500 or a response that is not JSON.
func FuzzRequest(f *testing.F) {
	f.Add(uint8(0), "boards/b/top?window=7d&limit=3&item=a&item=b+c", "")
	f.Add(uint8(0), "boards/b/items/p%2F1/history?at=2025-03-01&limit=2", "")
	f.Add(uint8(1), "boards/b/events?on_error=skip&import=x&import_from=0&import_to=1", `[{"item":1}]`)
	f.Add(uint8(1), "commands", `[["SET","\ud83d\ude00",1e3],["GET","\\ufffd"]]`)
	f.Add(uint8(2), "clock", `{"now":"2025-03-13T00:00:00Z"}`)
	f.Add(uint8(3), "boards/b/items/a", `{"meta":{"a":[]}}`)
	f.Add(uint8(4), "boards/b/chart?window=day&from=2025-01-01&to=2025-02-01", "")
	f.Fuzz(func(t *testing.T, method uint8, target, body string) {
		h := newHandler(t, Options{})
		res := newRepeatableRequest(h, []string{"GET", "POST", "PUT", "PATCH", "DELETE"}[method%5], "/v1/"+target, body)()
		if res.Status >= 500 || res.Stream == nil && !json.Valid(res.Body) {
			t.Fatalf("got %d %s", res.Status, res.Body)
		}
	})
}
