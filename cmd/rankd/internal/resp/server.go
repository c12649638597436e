// Package resp serves a database's keyspace to Redis clients, in RESP2 and RESP3.
//
// A connection is one goroutine. It parses every command that has arrived,
// passes them to the engine as one request, which is one log entry and one sync,
// and writes the replies. retry.go explains the reply to each kind of failure.
//
// Each connection has small buffers of its own. Whatever it needs beyond them
// is reserved from one budget for the server, under a deadline, so that large or
// slow clients neither exhaust memory nor affect ordinary ones.
package resp

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/cmd/rankd/internal/accept"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/httpd/budget"
)

const (
	// DefaultMaxBuffered is the default of [Options.MaxBuffered].
	DefaultMaxBuffered = 512 << 20
	// MinBuffered is the smallest budget that lets the largest command have the largest reply.
	MinBuffered = 2*maxInput + command.MaxReply
)

// Options configure a [Server]. Zero values mean the defaults.
type Options struct {
	// Authenticate returns the token that has this secret, or nil if there is none.
	// It is called for AUTH and again for every request, so that revocation applies to
	// open connections. If Authenticate is nil, clients need no password.
	Authenticate func(ctx context.Context, secret string) (*api.Token, error)
	// Version is rankd's own, for INFO.
	Version string
	Logger  *slog.Logger
	// MaxConnections defaults to 10,000.
	MaxConnections int
	// MaxBuffered bounds the bytes held for all clients' large commands,
	// transactions and unsent replies. See [DefaultMaxBuffered].
	MaxBuffered int64
	// Timeout is the time allowed to authenticate, to finish a command once it
	// is begun, and to accept each part of a reply. It defaults to 30 seconds.
	// An idle connection stays open.
	Timeout time.Duration
}

// Server is the Redis port.
type Server struct {
	db      *engine.DB
	opt     Options
	started time.Time

	ctx, localCtx context.Context // cancelled when Shutdown stops waiting
	cancel        context.CancelFunc
	closing       atomic.Bool
	budget        *budget.Budget
	workspaces    sync.Pool
	conns         accept.Group[*conn]
	lastID        int64 // guarded by the mutex of conns
}

// New returns a server that is not yet listening.
func New(db *engine.DB, opt Options) *Server {
	opt.Logger = cmp.Or(opt.Logger, slog.New(slog.DiscardHandler))
	opt.MaxConnections = cmp.Or(opt.MaxConnections, 10_000)
	opt.MaxBuffered = cmp.Or(opt.MaxBuffered, DefaultMaxBuffered)
	opt.Timeout = cmp.Or(opt.Timeout, 30*time.Second)
	s := &Server{db: db, opt: opt, started: time.Now(), budget: budget.New(opt.MaxBuffered)}
	s.conns = accept.Group[*conn]{Admit: s.admit, Handle: s.handle, Logger: opt.Logger}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.workspaces.New = func() any { return new(workspace) }
	s.localCtx = engine.Local(s.ctx)
	return s
}

// Serve accepts connections until Shutdown, when it returns nil. It closes listener,
// which may be a TLS listener.
func (s *Server) Serve(listener net.Listener) error { return s.conns.Serve(listener) }

// maxRejecting is how many connections beyond MaxConnections get an error reply
// at a time. The rest are closed with no reply.
const maxRejecting = 64

func (s *Server) admit(socket net.Conn, open map[*conn]struct{}) (*conn, bool) {
	excess := len(open) - s.opt.MaxConnections
	if s.closing.Load() || excess >= maxRejecting {
		return nil, false
	}
	s.lastID++
	c := newConn(s, socket, s.lastID)
	c.overLimit = excess >= 0
	return c, true
}

func (s *Server) handle(c *conn) {
	defer c.close()
	if c.overLimit {
		_ = c.socket.SetReadDeadline(time.Now().Add(s.opt.Timeout)) // under TLS, a write first reads the handshake
		c.out.addError("ERR max number of clients reached")
		return
	}
	c.serve()
}

// Shutdown answers the pipelines that are in flight, and closes
// every connection. If ctx ends first it closes them at once, and returns
// ctx's error. Either way the server's goroutines have ended.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.cancel()
	s.closing.Store(true)
	s.conns.CloseListeners()
	s.conns.ForEach((*conn).interruptRead)
	return s.conns.Wait(ctx, func() {
		s.cancel()
		s.conns.ForEach(func(c *conn) { _ = c.socket.Close() })
	})
}
