package fastserve_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/rankd/internal/fastserve"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

type eventReader struct {
	*rawConn
	events *bufio.Reader
}

// openStream asks for the live top of board b, with header, which is empty or ends in CRLF.
func (r *testEnv) openStream(header string) *eventReader {
	r.t.Helper()
	conn := r.dial(strings.Replace(getTop, "\r\n\r\n", "\r\nAccept: text/event-stream\r\n"+header+"\r\n", 1))
	res, err := http.ReadResponse(conn.reader, nil) //nolint:bodyclose // the connection is closed
	r.must(err)
	if res.StatusCode != http.StatusOK || res.Header.Get("Content-Type") != "text/event-stream" {
		r.t.Fatalf("got %d %v", res.StatusCode, res.Header)
	}
	return &eventReader{conn, bufio.NewReader(res.Body)}
}

// assertEvent returns the next event, which must hold text. It skips comments.
func (e *eventReader) assertEvent(text string) (event string) {
	e.testEnv.t.Helper()
	for !strings.HasSuffix(event, "\n\n") {
		line, err := e.events.ReadString('\n')
		e.testEnv.must(err)
		event = strings.TrimLeft(event+line, ":\n")
	}
	if !strings.Contains(event, text) {
		e.testEnv.t.Fatalf("got the event %q, expected one with %q", event, text)
	}
	return event
}

func (e *eventReader) assertEnd() {
	e.testEnv.t.Helper()
	if rest, err := io.ReadAll(e.events); err != nil || strings.Trim(string(rest), ":\n") != "" {
		e.testEnv.t.Fatalf("got %q and %v, expected the end of the stream", rest, err)
	}
}

func (r *testEnv) recordEvent() {
	_, err := r.db.Board("b").Record(r.t.Context(), engine.Event{Item: "a"})
	r.must(err)
}

func TestStreamSendsChangesAndResumes(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		stream := r.openStream("")
		stream.assertEvent("\ndata: " + r.mustFetch("GET", "~/b/top", ""))
		r.recordEvent()
		id, _, _ := strings.Cut(strings.TrimPrefix(stream.assertEvent(`"score":2`), "id: "), "\n")

		r.must(stream.Close())
		poll.Until(t, "the server notices the disconnection", func() bool { return r.getMetric("rankd_http_streams") == 0 })

		r.openStream("Last-Event-ID: stale\r\n").assertEvent(`"score":2`)
		resumed := r.openStream("Last-Event-ID: " + id + "\r\n")
		r.recordEvent()
		resumed.assertEvent(`"score":3`)

		r.mustFetch("DELETE", "~/b", "")
		resumed.assertEvent("event: problem\nretry: 1000\ndata: " + `{"type":"about:blank","title":"Not Found"`)
		resumed.assertEnd()

		r.must(r.db.Close())
		r.openStream("Last-Event-ID: " + id + "\r\n").assertEvent(`"status":503`) // EventSource would not retry a real 503
	})
}

func TestStreamEndsWithItsRights(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.options.Token = "root"
		r.start()
		board := r.db.Board("b")
		r.must(board.Define(t.Context(), engine.Definition{Timezone: "UTC", Public: true}))
		secret, err := r.db.CreateToken(t.Context(), api.Token{Name: "app", Scopes: []api.Scope{api.ScopeRead}})
		r.must(err)
		stored, anonymous, root := r.openStream("Authorization: Bearer "+secret+"\r\n"), r.openStream(""), r.openStream("Authorization: Bearer root\r\n")
		for _, stream := range []*eventReader{stored, anonymous, root} {
			stream.assertEvent(`"total":0`)
		}

		r.must(r.db.RevokeToken(t.Context(), "app"))
		stored.assertEvent(`"status":401`)
		stored.assertEnd()

		r.must(board.Define(t.Context(), engine.Definition{Timezone: "UTC"}))
		r.recordEvent()
		anonymous.assertEvent(`"status":401`)
		root.assertEvent(`"score":1`)
	})
}

func TestStreamDoesNotDelayShutdown(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		stream := r.openStream("")
		stream.assertEvent(`"score":1`)
		ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
		defer cancel()
		r.must(r.shutdown(ctx))
		stream.assertEnd()
	})
}

func TestStreamsCountAgainstTheConnectionLimit(t *testing.T) {
	t.Parallel()
	r := &testEnv{t: t, fast: true, limits: fastserve.Options{MaxConns: 2}}
	r.options.Token = "root"
	r.start()
	r.must(r.db.Board("b").Define(t.Context(), engine.Definition{Timezone: "UTC", Public: true}))
	const asRoot = "Authorization: Bearer root\r\n"
	first, anonymous := r.openStream(asRoot), r.openStream("")
	first.assertEvent(`"total":0`)
	second := r.openStream(asRoot)
	second.assertEvent(`"total":0`)
	anonymous.waitUntilClosed()
	r.dial("").waitUntilClosed()
	r.recordEvent()
	first.assertEvent(`"score":1`)
	second.assertEvent(`"score":1`)
}
