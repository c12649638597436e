// Package server runs a node: it opens the listeners and the database, serves
// until a signal arrives, and then drains and closes them in order.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd"
)

// Version is the version of the binary, which the parser passes to each command's Run.
type Version string

// ServeCmd is `rankd serve`.
type ServeCmd struct {
	Data        string        `default:"rankd-data" placeholder:"DIR" help:"The data directory, made if it is missing (default: ${default})."`
	HTTP        string        `name:"http" default:"127.0.0.1:7379" placeholder:"ADDR" help:"Where to serve HTTP. Beyond loopback it needs a token (default: ${default})."`
	Redis       string        `placeholder:"ADDR" help:"Where to serve the Redis protocol, such as 127.0.0.1:6379. Closed unless given; beyond loopback it needs a token."`
	MaxMemory   byteSize      `placeholder:"SIZE" help:"Refuse growing writes above this, such as 4GiB (default: 70% of what the process may use)."`
	MaxConns    int           `name:"max-connections" default:"10000" placeholder:"N" help:"Open connections on each port; fewer if memory or file descriptors are short (default: ${default})."`
	IdleTimeout time.Duration `default:"2m" placeholder:"TIME" help:"Close an HTTP connection that is idle for this long. Set it above your proxy's (default: ${default})."`
	TestClock   time.Time     `placeholder:"TIME" help:"For tests: freeze the clock at this RFC 3339 time until PUT /v1/clock moves it."`
	AcceptClock bool          `help:"Follow a system clock that has stepped far ahead."`

	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	LogFormat string     `default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json, on standard error (default: ${default})."`

	Access  accessFlags  `embed:"" group:"Access"`
	Cluster clusterFlags `embed:"" group:"Cluster"`
}

func (*ServeCmd) Help() string {
	return `Examples:

  rankd serve
  RANKD_TOKEN=... rankd serve --data /var/lib/rankd --http :7379
  rankd serve --data /tmp/try --test-clock 2025-03-16T00:00:00Z`
}

func (c *ServeCmd) Run(ctx context.Context, version Version) error {
	if c.MaxConns < 1 {
		return newFlagError("--max-connections is %d: give at least 1", c.MaxConns)
	}
	if c.IdleTimeout < time.Second {
		return newFlagError("--idle-timeout is %v: give at least 1s", c.IdleTimeout)
	}
	if c.Cluster.Replica && (c.Cluster.Raft == "" || len(c.Cluster.Peers) == 0) {
		return newFlagError("--replica needs --raft, and the cluster's members in --peers")
	}
	log := c.newLogger()
	access, err := c.Access.load()
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(c.Data)
	if err != nil {
		return err
	}
	maxMemory := limitMemory(int64(c.MaxMemory))
	n := &node{
		version: version, access: access, log: log, metrics: httpd.NewMetrics(), idleTimeout: c.IdleTimeout,
		maxMemory: maxMemory, maxConns: limitConnections(c.MaxConns, maxMemory),
	}

	// Listening comes first, so that a bad address touches no data, and early clients wait instead of failing.
	n.http, err = access.listen("--http", c.HTTP)
	if err != nil {
		return err
	}
	defer n.http.Close()
	if c.Redis != "" {
		n.redis, err = access.listen("--redis", c.Redis)
		if err != nil {
			return err
		}
		defer n.redis.Close()
	}
	n.startHTTP()
	defer n.reloadOnSIGHUP(&c.Access)()
	n.db, err = c.Cluster.open(dir, &engine.Options{
		TestClock: c.TestClock, AcceptClock: c.AcceptClock, MaxMemory: maxMemory,
		Logger: log, Observe: n.metrics.Observer(),
	})
	if err != nil {
		now, cancel := context.WithCancel(ctx)
		cancel()
		_ = n.httpServer.Shutdown(now) // no request has begun its work, so there is none to wait for
		return err
	}

	log.Info("serving", "version", version, "data", dir, "http", n.http.Addr().String(),
		"max_memory", humanize.IBytes(uint64(maxMemory)), "max_connections", n.maxConns)
	c.printBanner(ctx, n, dir)
	failure := n.serve(ctx)
	if err := n.db.Close(); failure == nil {
		failure = err
	}
	if failure == nil {
		log.Info("stopped")
	}
	return failure
}

func (c *ServeCmd) newLogger() *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, opts))
}

// printBanner prints where the node is, and requests to paste. They define a board only on a node that has none.
func (c *ServeCmd) printBanner(ctx context.Context, n *node, dir string) {
	url, curl := n.getURL(), "curl"+c.Access.formatCurlFlags()
	fmt.Printf("rankd %s\n  data  %s\n  url   %s\n\nTry:\n", n.version, dir, url)
	if boards, err := n.db.Boards(engine.Local(ctx)); err != nil || len(boards) > 0 || n.db.Ready() != nil {
		fmt.Printf("  %s %s/v1/boards\n\n", curl, url)
		return
	}
	fmt.Printf(`  %[1]s -X PUT %[2]s -d '{"timezone":"UTC"}'
  %[1]s %[2]s/events -d '{"item":"hello"}'
  %[1]s %[2]s/top

`, curl, url+"/v1/boards/posts")
}

func newFlagError(format string, args ...any) error {
	return api.ErrInvalid.New("bad_flag", format, args...)
}
