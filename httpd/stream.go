package httpd

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rankd/rankd/engine/api"
)

const (
	eventStreamType = "text/event-stream"
	// heartbeatInterval is within the idle timeouts of common proxies, which start at 30 seconds.
	heartbeatInterval = 15 * time.Second
)

// eventStream sends the pages of one query to one client, as server-sent events.
// An event's id is its page's ETag, so a client can resume on any node.
type eventStream struct {
	call        *call // the request's headers are no longer valid
	query       api.Query
	grant       grant
	target      string
	cost        int // against maxAnonymousQueries
	lastEventID string
	ctx         context.Context // its cause is the last event
	cancel      context.CancelCauseFunc

	mu     sync.Mutex
	writer io.Writer // nil after the stream has ended
}

func (c *call) acceptsEventStream() bool {
	return bytes.Contains(c.req.Header.Peek("Accept"), []byte(eventStreamType))
}

// startStream responds with an event stream of query, which must be valid.
func (c *call) startStream(query api.Query) error {
	s := &eventStream{
		call: c, query: query, target: c.req.Target, lastEventID: string(c.req.Header.Peek("Last-Event-Id")),
		grant: c.getGrant(), cost: 1,
	}
	if c.query.isExpensive() {
		s.cost = expensiveQueryCost
	}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx)
	if err := c.streams.add(s); err != nil {
		s.cancel(nil)
		return err
	}
	c.onRelease = func() { c.streams.remove(s) }
	c.res.ContentType, c.res.Live = eventStreamType, s.run
	c.res.addHeader("X-Accel-Buffering", "no") // for nginx
	return nil
}

// run implements [Response.Live].
func (s *eventStream) run(ctx context.Context, w io.Writer) {
	defer context.AfterFunc(ctx, func() { s.cancel(nil) })()
	s.writer = w
	var heartbeat *time.Timer
	s.mu.Lock()
	heartbeat = time.AfterFunc(heartbeatInterval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.writer != nil {
			s.writeLocked("", comment)
			heartbeat.Reset(heartbeatInterval)
		}
	})
	s.mu.Unlock()

	s.cancel(s.sendPages())

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.ctx); !errors.Is(err, context.Canceled) {
		s.writeLocked("", formatProblemEvent(s.call.toProblem(err)))
	}
	s.writer = nil
	heartbeat.Stop()
}

func (s *eventStream) sendPages() error {
	c := s.call
	for page, err := range c.getBoard().Watch(s.ctx, s.query) {
		// The page was read after a barrier, so this node has applied every earlier revocation.
		if err := c.checkGrant(s.grant); err != nil {
			return err
		}
		if err != nil {
			return err
		}
		body, etag := page.JSON()
		id := strings.Trim(etag, `"`)
		if err := c.reserve(len(body)); err != nil {
			return err
		}
		s.mu.Lock()
		if id == s.lastEventID {
			s.writeLocked("", comment) // some proxies hold the headers until the body starts
		} else {
			s.writeLocked(id, body)
		}
		s.mu.Unlock()
		s.lastEventID = id
		c.budget.Release(&c.reservation)
	}
	return nil
}

var eventWriterPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, unreservedSize) }}

var comment = []byte(":\n")

// writeLocked sends text and a blank line, in one write unless it is large. With an id,
// text is the data of that event. A failure ends the stream. It needs s.mu.
func (s *eventStream) writeLocked(id string, text []byte) {
	buffered := eventWriterPool.Get().(*bufio.Writer)
	buffered.Reset(s.writer)
	if id != "" {
		for _, part := range []string{"id: ", id, "\ndata: "} {
			_, _ = buffered.WriteString(part)
		}
	}
	_, _ = buffered.Write(text) // Flush reports the error
	_ = buffered.WriteByte('\n')
	if buffered.Flush() != nil {
		s.cancel(nil)
	}
	buffered.Reset(nil)
	eventWriterPool.Put(buffered)
}

// formatProblemEvent returns the last event of a stream that failed, without its blank line.
func formatProblemEvent(p *problem) []byte {
	data, _ := json.Marshal(p) // strings and a number cannot fail
	return append(append([]byte("event: problem\nretry: 1000\ndata: "), data...), '\n')
}

// keepEventSourceRetrying turns a 503 for a reconnecting stream into a 200 with
// a problem event, because EventSource stops permanently after any other status.
func (c *call) keepEventSourceRetrying(p *problem) {
	if p.Status == http.StatusServiceUnavailable && len(c.req.Header.Peek("Last-Event-Id")) > 0 && c.acceptsEventStream() {
		c.res.Status, c.res.ContentType, c.res.Body = http.StatusOK, eventStreamType, append(formatProblemEvent(p), '\n')
	}
}
