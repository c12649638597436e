// Package httpd serves a database over HTTP.
//
// A [Handler] is one table of routes, each of which turns parameters and bytes
// into bytes and knows nothing of the server around it. It is an
// [net/http.Handler], so a Go program can mount it, beneath a prefix too:
//
//	mux.Handle("/rankd/", http.StripPrefix("/rankd", httpd.New(db, httpd.Options{Token: token})))
//
// Any other server fills in an [Exchange] and calls [Handler.Serve].
//
// The handler checks access and caps the bytes that it buffers. Capping
// connections and giving them deadlines is the server's job. Item ids in paths
// may hold "%2F" and "..", so nothing in front may decode or clean a path.
package httpd

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/budget"
)

// The limits of the HTTP interface.
const (
	MaxReply           = 64 << 20  // bytes in a response, except a stream
	DefaultMaxBuffered = 256 << 20 // see [Options.MaxBuffered]
)

// Options configures a [Handler]. The zero value suits a loopback listener.
type Options struct {
	// Token is the bearer token that may do anything, and enables stored tokens.
	// With no token of either kind, every request is accepted whose Host is localhost
	// or a loopback address, except for proxied ones and browsers' cross-origin writes.
	Token string
	// ReadToken has the read scope on every board.
	ReadToken string
	// MaxBuffered caps the bytes held for large bodies and responses, over all
	// clients. Zero means DefaultMaxBuffered.
	MaxBuffered int64
	// Metrics is what /metrics shows. Nil means a new one, which lacks the
	// database's latencies; see [Metrics.Observer].
	Metrics *Metrics
	// Logger receives failures that are not client errors. Nil means [slog.Default].
	Logger *slog.Logger
}

// Handler serves one database. It needs no closing.
type Handler struct {
	db               *engine.DB // set before loaded is closed
	loaded           chan struct{}
	secrets          atomic.Pointer[builtinSecrets]
	anonymous        *anonymousLimits
	streams          streamSet
	shutdownContexts sync.Map // by *http.Server; see getShutdownContext
	routes           []route
	budget           *budget.Budget
	metrics          *Metrics
	log              *slog.Logger
	startTime        time.Time // the base of latencies: time.Since reads only the monotonic clock
}

// New returns a handler for db.
func New(db *engine.DB, opts Options) *Handler {
	h := NewLoading(opts)
	h.Attach(db)
	return h
}

// NewLoading returns a handler for a database that is still being opened. Until
// [Handler.Attach], /healthz succeeds, /readyz fails, and requests that need the database wait.
func NewLoading(opts Options) *Handler {
	maxBuffered := cmp.Or(opts.MaxBuffered, DefaultMaxBuffered)
	h := &Handler{
		loaded:    make(chan struct{}),
		anonymous: newAnonymousLimits(maxBuffered),
		routes:    newRouteTable(),
		budget:    budget.New(maxBuffered),
		metrics:   opts.Metrics,
		log:       cmp.Or(opts.Logger, slog.Default()),
		startTime: time.Now(),
	}
	h.SetTokens(opts.Token, opts.ReadToken)
	h.streams.checkGrant = h.checkGrant
	if h.metrics == nil {
		h.metrics = NewMetrics()
	}
	for i := range h.routes {
		r := &h.routes[i]
		r.latency = h.metrics.newLatencyObserver(r.method + " " + r.path)
	}
	return h
}

// Serve fills in x.Response for x.Request. The caller sends it and then calls [Exchange.Release].
func (h *Handler) Serve(ctx context.Context, x *Exchange) {
	start := time.Since(h.startTime)
	x.call = call{} // cleared in place: a composite literal would be built on the stack and copied
	c := &x.call
	c.Handler, c.ctx, c.requestCtx, c.req, c.res = h, ctx, ctx, &x.Request, &x.Response
	c.budget, c.reservation.Abort = h.budget, x.Abort
	c.res.reset()
	err := c.run()
	if err == nil {
		err = c.reserveResponse()
	}
	if err != nil {
		c.sendProblem(err)
	}
	c.addCORSHeaders()
	if c.route != nil {
		if c.route.method == http.MethodGet && strings.HasPrefix(c.route.path, boardsPath) {
			c.res.addHeader("Cache-Control", "no-cache")
		}
		c.route.latency().Observe((time.Since(h.startTime) - start).Seconds())
	}
}

// call is the state of one request.
type call struct {
	*Handler
	ctx            context.Context
	requestCtx     context.Context // ctx without the options that the request adds
	req            *Request
	res            *Response
	route          *route
	name           string // the path's first variable: a board, or else an actor, a token, a member, a file or a profile
	id             string // its second: an item, an actor or a dimension
	value          string // its third: a dimension's value
	query          query
	body           []byte
	mayHaveWritten bool // something may have changed, so the response can no longer be a 503

	token              *api.Token      // nil if isAnonymous, or if the route needs none
	isAnonymous        bool            // the call reads a public board without the right to it from a token
	isAccessReplicated bool            // those two depend on a stored token or a board's definition
	checkedSecrets     *builtinSecrets // those in force when they were set

	in, out     *[]byte        // pooled buffers behind body and the response
	budget      *budget.Budget // the handler's, or that of anonymous readers
	reservation budget.Reservation
	onRelease   func() // frees what a stream holds
}

func (c *call) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if c.isPreflight() {
		_ = c.parseTarget(string(c.req.Header.Peek("Access-Control-Request-Method"))) // the request itself will report the error
		return c.servePreflight()
	}
	targetErr := c.parseTarget(c.req.Method)
	if err := cmp.Or(c.authorize(), targetErr); err != nil {
		return err
	}
	if c.route.scope != scopeNone {
		if err := c.waitForDB(c.ctx, nil); err != nil {
			return err
		}
	}
	if c.route.hasBoard && !c.isBoardAdmin() {
		c.ctx = api.WithoutAdmin(c.ctx)
	}
	if c.route.method == http.MethodGet {
		return c.serveRead()
	}
	return c.serveWrite()
}

func (c *call) parseTarget(method string) error {
	path, rawQuery, _ := strings.Cut(c.req.Target, "?")
	if err := c.findRoute(method, path); err != nil {
		return err
	}
	err := c.query.parse(rawQuery, c.route)
	if c.query.has(pConsistency) {
		c.ctx = api.Local(c.ctx)
	}
	return err
}

func (c *call) serveRead() error {
	if c.isAnonymous {
		limiter := c.anonymous.getLimiter(&c.query)
		if err := limiter.acquire(c.ctx); err != nil {
			return err
		}
		defer limiter.release()
		c.budget = c.anonymous.budget
	}
	err := c.route.serve(c)
	if stream := c.res.Stream; stream != nil {
		g := c.getGrant()
		c.res.Stream = func(w io.Writer) error { return stream(revocableWriter{w, c.Handler, g}) }
	}
	return cmp.Or(c.reauthorize(), err)
}

func (c *call) serveWrite() error {
	if key := c.req.Header.Peek("Idempotency-Key"); len(key) > 0 {
		c.ctx = api.WithKey(c.ctx, c.getKeyPrefix()+string(key))
	}
	defer c.releaseBody()
	if c.route.method != http.MethodDelete {
		if err := c.readBody(); err != nil {
			return err
		}
		if err := c.reauthorize(); err != nil { // the client controls how long the upload takes
			return err
		}
	}
	c.mayHaveWritten = true
	return c.route.serve(c)
}

// getKeyPrefix gives each stored token its own idempotency keys. It depends on the
// secret, since a revoked token's name can be reused. No header can hold the NUL.
func (c *call) getKeyPrefix() string {
	if c.token == rootToken {
		return ""
	}
	digest := sha256.Sum256(c.getSecret())
	return "\x00" + string(digest[:])
}
