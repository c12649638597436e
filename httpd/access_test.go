package httpd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/replica"
)

func sendAs(h http.Handler, secret, method, target, body string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body))
	if secret != "" {
		r.Header.Set("Authorization", "Bearer "+secret)
	}
	for field := range slices.Chunk(header, 2) {
		r.Header.Set(field[0], field[1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustCreateToken(t *testing.T, h *Handler, name string, scope api.Scope, boards ...string) string {
	t.Helper()
	secret, err := h.db.CreateToken(t.Context(), api.Token{Name: name, Scopes: []api.Scope{scope}, Boards: boards})
	must(t, err)
	return secret
}

// The expected callers are written out here, apart from the route table, so that a new route fails until it is listed.
func TestEveryRouteAgainstEveryCaller(t *testing.T) {
	const (
		admins   = "admin admin-all"
		writers  = "write " + admins
		readers  = "read read-builtin " + admins
		anyToken = "write other keyspace metrics backup " + readers
		everyone = "anonymous wrong revoked " + anyToken
	)
	expectedCallers := map[string]string{ // besides root; ~ is /v1/boards/{board}
		"GET ~/top": readers, "GET ~/chart": readers, "GET ~/items/{item}": readers, "GET ~/items/{item}/history": readers,
		"GET ~": readers, "GET ~/items": readers, "GET ~/tags": readers, "GET /v1/boards": readers + " other",
		"POST ~/events": writers, "PATCH ~/items": writers, "PATCH ~/items/{item}": writers,
		"GET ~/imports": writers, "POST ~/imports": writers, "GET ~/imports/history": writers,
		"PUT ~": admins, "DELETE ~": admins, "DELETE ~/chart": admins, "DELETE ~/items/{item}": admins, "DELETE ~/actors/{actor}": admins, "GET ~/counts": admins,
		"GET ~/dimensions/{name}": admins, "DELETE ~/dimensions/{name}/{value}": admins, "DELETE /v1/actors/{actor}": "admin-all",
		"POST /v1/commands": "keyspace", "GET /v1/status": "metrics", "GET /metrics": "metrics", "GET /v1/backup": "backup", "GET /v1/whoami": anyToken,
		"GET /v1/tokens": "", "POST /v1/tokens": "", "DELETE /v1/tokens/{name}": "", "PUT /v1/clock": "", "GET /debug/pprof/{profile}": "",
		"PUT /v1/cluster/members/{address}": "", "DELETE /v1/cluster/members/{address}": "",
		"GET /healthz": everyone, "GET /readyz": everyone, "GET /openapi.json": everyone, "GET /": everyone, "GET /assets/{file}": everyone,
	}
	publicRoutes := []string{"GET ~/top", "GET ~/chart", "GET ~/items/{item}", "GET ~/items/{item}/history"}

	h := newHandler(t, Options{Token: "root", ReadToken: "reader"})
	secrets := map[string]string{
		"root": "root", "read-builtin": "reader", "anonymous": "", "wrong": "rankd_wrong",
		"admin-all": mustCreateToken(t, h, "admin-all", api.ScopeAdmin),
		"other":     mustCreateToken(t, h, "other", api.ScopeAdmin, "shop", "x*"),
		"revoked":   mustCreateToken(t, h, "revoked", api.ScopeAdmin),
	}
	must(t, h.db.RevokeToken(t.Context(), "revoked"))
	for _, scope := range api.ListScopes() {
		secrets[string(scope)] = mustCreateToken(t, h, string(scope), scope, "shop.*")
	}
	must(t, h.db.Board("shop.private").Define(t.Context(), api.Definition{Timezone: "UTC"}))
	must(t, h.db.Board("shop.public").Define(t.Context(), api.Definition{Timezone: "UTC", Public: true}))

	for i := range h.routes {
		r := &h.routes[i]
		r.serve = func(c *call) error { return c.sendEmpty(nil) }
		name := r.method + " " + strings.Replace(r.path, boardPath, "~", 1)
		callers, isListed := expectedCallers[name]
		if !isListed {
			t.Errorf("%s is missing from expectedCallers", name)
		}
		for _, board := range []string{"shop.private", "shop.public", "shop.missing"} {
			target := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.Replace(r.path, "{board}", board, 1), "v")
			for caller, secret := range secrets {
				isInvalid := caller == "wrong" || caller == "revoked"
				expected := http.StatusForbidden
				switch {
				case caller == "root", slices.Contains(strings.Fields(callers), caller), board == "shop.public" && slices.Contains(publicRoutes, name) && !isInvalid:
					expected = http.StatusOK
				case isInvalid || caller == "anonymous":
					expected = http.StatusUnauthorized
				}
				if w := sendAs(h, secret, r.method, target, ""); w.Code != expected {
					t.Errorf("%s %s as %s: got %d %s, expected %d", r.method, target, caller, w.Code, w.Body, expected)
				}
			}
		}
	}
}

func TestRevocationDuringAReadWithholdsTheResponse(t *testing.T) {
	h := newHandler(t, Options{Token: "root"})
	secret := mustCreateToken(t, h, "app", api.ScopeRead)
	h.routes[0].serve = func(c *call) error { // as when a follower applies the revocation at the read's barrier
		must(t, h.db.RevokeToken(t.Context(), "app"))
		return c.getTop()
	}
	if w := sendAs(h, secret, "GET", "/v1/boards/b/top", ""); w.Code != http.StatusUnauthorized {
		t.Fatalf("got %d %s", w.Code, w.Body)
	}
}

// hookReader calls beforeRead before each read.
type hookReader struct {
	io.Reader
	beforeRead func()
}

func (r hookReader) Read(p []byte) (int, error) {
	r.beforeRead()
	return r.Reader.Read(p)
}

func TestRevocationDuringAnUploadRefusesTheWrite(t *testing.T) {
	h := newHandler(t, Options{Token: "old"})
	for secret, revoke := range map[string]func(){
		mustCreateToken(t, h, "app", api.ScopeWrite): func() { must(t, h.db.RevokeToken(t.Context(), "app")) },
		"old": func() { h.SetTokens("new", "") },
	} {
		body := hookReader{strings.NewReader(`{"item":"late"}`), sync.OnceFunc(revoke)}
		r, w := httptest.NewRequest(http.MethodPost, "/v1/boards/b/events", body), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+secret)
		h.ServeHTTP(w, r)
		_, err := h.db.Board("b").Item(t.Context(), "late", api.ItemQuery{})
		if w.Code != http.StatusUnauthorized || !errors.Is(err, api.ErrNotFound) {
			t.Errorf("token %q: the write got %d and its item %v, expected 401 and ErrNotFound", secret, w.Code, err)
		}
	}
}

func TestReloadDuringAReadWithholdsAnAdminResponse(t *testing.T) {
	for expected, newTokens := range map[int][2]string{200: {"old", "reader"}, 401: {"new", ""}, 503: {"new", "old"}} {
		h := newHandler(t, Options{Token: "old"})
		h.routes[0].serve = func(c *call) error {
			h.SetTokens(newTokens[0], newTokens[1])
			return c.getTop()
		}
		if w := sendAs(h, "old", "GET", "/v1/boards/b/top", ""); w.Code != expected {
			t.Errorf("tokens %q: got %d %s, expected %d", newTokens, w.Code, w.Body, expected)
		}
	}
}

// laggingLog can commit an entry and, like a follower, apply it only before the next entry or barrier.
type laggingLog struct {
	mu        sync.Mutex
	machine   replica.StateMachine
	isLagging bool
	unapplied []byte
}

func (l *laggingLog) Start(machine replica.StateMachine) error { l.machine = machine; return nil }
func (l *laggingLog) Close() error                             { return nil }

func (l *laggingLog) Status() engine.LogStatus {
	return engine.LogStatus{Role: engine.Follower, SupportedVersion: replica.EntryVersion}
}

func (l *laggingLog) Barrier(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.applyUnapplied()
}

func (l *laggingLog) applyUnapplied() (err error) {
	if l.unapplied != nil {
		_, err = l.machine.Apply(l.machine.Applied()+1, l.unapplied)
	}
	l.unapplied = nil
	return err
}

func (l *laggingLog) Append(_ context.Context, entry []byte, _ func()) (*replica.Results, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.applyUnapplied(), l.machine.Stamp(entry)); err != nil {
		return nil, err
	}
	if l.isLagging {
		l.isLagging, l.unapplied = false, entry
		return nil, api.ErrUnknown.New("outcome_unknown", "the entry is committed but not applied")
	}
	return l.machine.Apply(l.machine.Applied()+1, entry)
}

func TestLocalConsistencyDoesNotLetARevokedTokenWrite(t *testing.T) {
	log := new(laggingLog)
	db, err := engine.Open(t.TempDir(), &engine.Options{ReplicatedLog: log})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	h := New(db, Options{Token: "root"})
	secret := mustCreateToken(t, h, "app", api.ScopeKeyspace)
	const target = "/v1/commands?consistency=local"
	for range 2 {
		if w := sendAs(h, secret, "POST", target, `["INCR","n"]`, "Idempotency-Key", "k"); w.Body.String() != `{"result":1}`+"\n" {
			t.Fatalf("got %d %s, expected the result 1", w.Code, w.Body)
		}
	}
	log.mu.Lock()
	log.isLagging = true
	log.mu.Unlock()
	if err := db.RevokeToken(t.Context(), "app"); !errors.Is(err, api.ErrUnknown) {
		t.Fatalf("got %v, expected ErrUnknown", err)
	}
	if w := sendAs(h, secret, "POST", target, `["INCR","n"]`); w.Code != http.StatusUnauthorized {
		t.Errorf("got %d %s, expected 401", w.Code, w.Body)
	}
}

func TestRevocationAbortsADownload(t *testing.T) {
	h := newHandler(t, Options{Token: "root"})
	header := fixedHeader{"Authorization": []byte("Bearer " + mustCreateToken(t, h, "app", api.ScopeRead))}
	x := &Exchange{Request: Request{Method: "GET", Target: "/v1/boards/b/top?limit=all", Header: header}}
	h.Serve(t.Context(), x)
	defer x.Release()
	must(t, h.db.RevokeToken(t.Context(), "app"))
	var body bytes.Buffer
	if err := x.Response.Stream(&body); err == nil || body.Len() > 0 {
		t.Errorf("got %v and %q", err, &body)
	}
}

func TestSetTokensReplacesTheBuiltinTokens(t *testing.T) {
	h := newHandler(t, Options{Token: "old"})
	stored := mustCreateToken(t, h, "app", api.ScopeRead)
	assertStatuses := func(expected map[string]int) {
		t.Helper()
		for secret, status := range expected {
			if w := sendAs(h, secret, "GET", "/v1/boards/b/top", ""); w.Code != status {
				t.Errorf("token %q: got %d, expected %d", secret, w.Code, status)
			}
		}
	}
	h.SetTokens("new", "")
	assertStatuses(map[string]int{"old": 401, "": 401, "new": 200, stored: 200})
	h.SetTokens("", "reader")
	assertStatuses(map[string]int{"new": 401, "": 401, "reader": 200, stored: 401})
}

func TestAnonymousReadersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, Options{Token: "root"})
		must(t, h.db.Board("b").Define(t.Context(), api.Definition{Timezone: "UTC", Public: true}))
		const cheap, expensive = "/v1/boards/b/top", "/v1/boards/b/top?from=2025-01-01&to=2025-03-13"
		for range cap(h.anonymous.expensiveReads.slots) {
			must(t, h.anonymous.expensiveReads.acquire(t.Context()))
		}
		statuses := []int{sendAs(h, "", "GET", expensive, "").Code, sendAs(h, "", "GET", cheap, "").Code, sendAs(h, "root", "GET", expensive, "").Code}
		if !slices.Equal(statuses, []int{503, 200, 200}) {
			t.Errorf("an expensive anonymous read, a cheap one and root's got %v", statuses)
		}
		if w := sendAs(h, "", "GET", cheap+"?cursor=x", ""); w.Code != http.StatusServiceUnavailable {
			t.Errorf("an anonymous read with a cursor, which can name any range of days, got %d, expected 503", w.Code)
		}

		var open []*Exchange
		openStream := func(secret string, offset int) int {
			x := &Exchange{Request: Request{Method: "GET", Target: fmt.Sprint(cheap, "?offset=", offset), Header: fixedHeader{
				"Accept": []byte(eventStreamType), "Authorization": []byte("Bearer " + secret),
			}}}
			h.Serve(context.Background(), x)
			open = append(open, x)
			return x.Response.Status
		}
		for offset := range maxAnonymousQueries {
			openStream("", offset)
		}
		statuses = []int{openStream("", maxAnonymousQueries), openStream("", 0), openStream("root", maxAnonymousQueries)}
		for range maxAnonymousStreams - maxAnonymousQueries - 1 {
			openStream("", 0)
		}
		statuses = append(statuses, openStream("", 0))
		for _, x := range open {
			x.Release()
		}
		if !slices.Equal(statuses, []int{503, 200, 200, 503}) || h.streams.count() != 0 || h.streams.anonymousCost != 0 {
			t.Errorf("a new query, a shared one, root's and one stream too many got %v; %d streams are left", statuses, h.streams.count())
		}
	})
}

func TestGzipBodiesHaveTheSameLimits(t *testing.T) {
	compress := func(text string) string {
		var out bytes.Buffer
		w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
		_, _ = w.Write([]byte(text))
		must(t, w.Close())
		return out.String()
	}
	const event = `{"item":"zipped"}`
	whole := compress(event + strings.Repeat(" ", api.MaxRequestSize-len(event)))
	h := newHandler(t, Options{})
	for _, test := range []struct{ body, expected string }{
		{whole[:len(whole)-1], "bad_body"}, {event, "bad_body"}, {"", "bad_body"},
		{whole + compress(" "), "request_too_large"},
		{whole, `"counted":1`},
	} {
		if w := sendAs(h, "", "POST", "/v1/boards/b/events", test.body, "Content-Encoding", "gzip"); !strings.Contains(w.Body.String(), test.expected) {
			t.Errorf("%d bytes: got %s, expected %s", len(test.body), w.Body, test.expected)
		}
	}
	if w := sendGet(h, "/v1/boards/b/items/zipped?window=all"); !strings.Contains(w.Body.String(), `"score":1,`) || h.budget.Used() != 0 {
		t.Errorf("got %s, with %d bytes reserved", w.Body, h.budget.Used())
	}
}
