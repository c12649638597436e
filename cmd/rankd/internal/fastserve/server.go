package fastserve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/rankd/rankd/cmd/rankd/internal/accept"
	"github.com/rankd/rankd/httpd"
)

const (
	defaultMaxConns = 10_000
	sweepInterval   = 250 * time.Millisecond
	// parkAfter is how long a connection is idle before it releases its buffers.
	parkAfter = 500 * time.Millisecond
	// drainAfter is how long it is idle before a drain closes it. A busier one is told
	// to close in its next response, because closing it could race with a request.
	drainAfter = time.Second
	// A server is saturated while, for each processor, minBusyConns connections
	// send minBusyRequests each between two sweeps.
	minBusyConns, minBusyRequests = 8, 16
)

// Options configures a [Server]. Zero values mean the defaults.
type Options struct {
	TLS *tls.Config // nil means plain HTTP
	// MaxConns caps open connections. One more evicts an anonymous reader's, or else the one that has waited longest for its client.
	MaxConns int
	Logger   *slog.Logger

	IdleTimeout  time.Duration // between requests; 2 minutes
	HeadTimeout  time.Duration // from a request's first byte to the end of its headers and first 8 KiB; 15 seconds
	BodyTimeout  time.Duration // from its first byte to its last; 2 minutes
	WriteTimeout time.Duration // for the client to take each 256 KiB of a response; 30 seconds
}

// Server serves one listener.
type Server struct {
	handler  *httpd.Handler
	tls      *tls.Config
	maxConns int
	timeouts [waitKindCount]time.Duration
	http     *fasthttp.Server

	ctx         context.Context // of every request; ends when Shutdown gives up waiting
	cancel      context.CancelFunc
	liveCtx     context.Context // of event streams; ends when Shutdown begins
	cancelLive  context.CancelFunc
	now         atomic.Int64 // milliseconds from the start to the last sweep
	draining    atomic.Bool
	isSaturated atomic.Bool
	conns       accept.Group[*conn]
	background  sync.WaitGroup // the accept loop and the sweep
}

// Start serves handler on listener, which it owns, until [Server.Shutdown].
func Start(listener net.Listener, handler *httpd.Handler, opts Options) *Server {
	s := &Server{
		handler: handler, tls: opts.TLS,
		maxConns: cmp.Or(opts.MaxConns, defaultMaxConns),
		timeouts: [waitKindCount]time.Duration{
			waitRequest: cmp.Or(opts.IdleTimeout, 2*time.Minute),
			waitHead:    cmp.Or(opts.HeadTimeout, 15*time.Second),
			waitBody:    cmp.Or(opts.BodyTimeout, 2*time.Minute),
			waitWrite:   cmp.Or(opts.WriteTimeout, 30*time.Second),
		},
	}
	s.conns = accept.Group[*conn]{Admit: s.admit, Handle: s.serve, Logger: cmp.Or(opts.Logger, slog.Default())}
	s.http = s.newHTTPServer()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.liveCtx, s.cancelLive = context.WithCancel(s.ctx)
	s.background.Go(func() { _ = s.conns.Serve(listener) }) // it fails only if listener is closed
	s.background.Go(s.sweep)
	return s
}

// Shutdown stops accepting, ends event streams and waits for the requests in flight. If ctx ends
// first, it aborts them and returns ctx's error. Either way, no goroutine is left.
func (s *Server) Shutdown(ctx context.Context) error {
	s.conns.CloseListeners() // first, so that a client told to reconnect is refused and not reset
	s.draining.Store(true)
	s.cancelLive()
	err := s.conns.Wait(ctx, s.cancel)
	s.cancel()
	s.background.Wait()
	return err
}

func (s *Server) admit(socket net.Conn, open map[*conn]struct{}) (*conn, bool) {
	if s.ctx.Err() != nil || len(open) >= s.maxConns && !evictConnection(open) {
		return nil, false
	}
	c := &conn{Conn: socket, socket: socket, server: s, nextWait: waitRequest, since: s.now.Load()}
	c.isParked.Store(true)
	c.blocked.Store(c.since<<8 | int64(waitRequest)) // evictable even before its goroutine has run
	if s.tls != nil {
		c.Conn = tls.Server(socket, s.tls)
	}
	return c, true
}

// evictConnection closes an anonymous reader's connection, or else the one that
// has waited longest for its client, and reports whether there was one.
func evictConnection(open map[*conn]struct{}) bool {
	var victim *conn
	var oldest int64
	for c := range open {
		if c.isAnonymous.Load() {
			victim = c
			break
		}
		if kind, since := c.getWait(); kind != waitNone && (victim == nil || since < oldest) {
			victim, oldest = c, since
		}
	}
	if victim == nil {
		return false
	}
	victim.abort()
	delete(open, victim)
	return true
}

func (s *Server) serve(c *conn) {
	defer c.abort()
	for {
		if err := c.park(); err != nil {
			if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
				_, _ = io.WriteString(plain.Conn, "HTTP/1.0 400 Bad Request\r\nX-Content-Type-Options: nosniff\r\n\r\nThis port speaks TLS: use https://\n")
			}
			return
		}
		_ = s.http.ServeConn(c) // its errors are the client's, and have been answered where that is possible
		if c.exchange.Response.Live != nil {
			c.serveLive()
		}
		c.exchange.Release()
		if !c.isParking {
			c.linger()
			return
		}
	}
}

// sweep updates the server's coarse clock and isSaturated, enforces timeouts and parks idle connections.
func (s *Server) sweep() {
	start := time.Now()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for s.ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
		}
		// Times are published from the last sweep's reading, so this one's would overstate a wait.
		now := s.now.Swap(time.Since(start).Milliseconds())
		isAborted, draining := s.ctx.Err() != nil, s.draining.Load()
		busyCount := 0
		s.conns.ForEach(func(c *conn) {
			if c.requestCount.Swap(0) >= minBusyRequests {
				busyCount++
			}
			kind, since := c.getWait()
			waited := time.Duration(now-since) * time.Millisecond
			idle := kind == waitRequest && waited >= parkAfter
			switch {
			case isAborted, draining && kind == waitWrite && c.isLive.Load(), idle && draining && waited >= drainAfter, kind != waitNone && waited > s.timeouts[kind]:
				c.abort()
			case idle && !c.isParked.Swap(true):
				c.requestPark()
			}
		})
		s.isSaturated.Store(busyCount >= minBusyConns*runtime.GOMAXPROCS(0))
	}
}
