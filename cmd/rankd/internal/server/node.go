package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/cmd/rankd/internal/fastserve"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/httpd"
)

// drainTimeout is how long requests in flight may delay a shutdown. It leaves
// time for the checkpoint within the 30 seconds that Kubernetes allows by default.
const drainTimeout = 15 * time.Second

// node is an open database and its ports. Only db, http and log are required.
type node struct {
	version     Version
	db          *engine.DB
	http        net.Listener
	redis       net.Listener
	log         *slog.Logger
	access      access // as loaded at the start
	metrics     *httpd.Metrics
	maxMemory   int64
	maxConns    int
	idleTimeout time.Duration

	certificate atomic.Pointer[tls.Certificate] // replaced on SIGHUP
	handler     *httpd.Handler
	httpServer  *fastserve.Server
}

// startHTTP needs no database yet, so that probes are answered while a large one loads.
func (n *node) startHTTP() {
	n.certificate.Store(n.access.certificate)
	n.handler = httpd.NewLoading(httpd.Options{
		Token: n.access.token, ReadToken: n.access.readToken,
		MaxBuffered: min(n.maxMemory/8, httpd.DefaultMaxBuffered), Metrics: n.metrics, Logger: n.log,
	})
	n.httpServer = fastserve.Start(n.http, n.handler, fastserve.Options{TLS: n.newTLSConfig(), MaxConns: n.maxConns, IdleTimeout: n.idleTimeout, Logger: n.log})
}

// getURL returns the URL at which a client on this machine reaches the node.
func (n *node) getURL() string {
	addr := *n.http.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if n.access.certificate != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// serve follows startHTTP. It answers until ctx ends or the database stops itself,
// which is an error, and then drains. It closes the listeners and leaves the database open.
func (n *node) serve(ctx context.Context) error {
	n.handler.Attach(n.db)
	shutdowns := []func(context.Context) error{n.httpServer.Shutdown}

	var tasks sync.WaitGroup
	if n.redis != nil {
		shutdowns = append(shutdowns, n.serveRedis(&tasks))
	}
	running, stop := context.WithCancel(ctx)
	tasks.Go(func() { releaseIdleMemory(running) })
	var failure error
	select {
	case <-ctx.Done():
		n.log.Info("draining")
	case <-n.db.Done():
		failure = errors.New("the node stopped itself: " + n.db.Err().Error()) // not wrapped: its kind is no exit code
	}
	stop()

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	for _, shutdown := range shutdowns {
		tasks.Go(func() {
			if err := shutdown(drain); err != nil {
				n.log.Warn("requests were aborted", "error", err)
			}
		})
	}
	tasks.Wait()
	return failure
}
