package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/rankd/rankd/cmd/rankd/internal/demo"
	"github.com/rankd/rankd/engine"
)

// DemoCmd is `rankd demo`.
type DemoCmd struct {
	HTTP   string      `name:"http" default:"127.0.0.1:7379" placeholder:"ADDR" help:"Where to serve HTTP. Beyond loopback it needs a token (default: ${default})."`
	Access accessFlags `embed:"" group:"Access"`
}

func (*DemoCmd) Help() string {
	return `The node lives in memory and writes no files. Its six boards hold up to six months of
generated history, and generated traffic keeps arriving until Ctrl-C.

Examples:

  rankd demo
  rankd demo --http 127.0.0.1:8080`
}

func (c *DemoCmd) Run(ctx context.Context) (err error) {
	n := &node{log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})), maxMemory: limitMemory(0)}
	n.access, err = c.Access.load()
	if err != nil {
		return err
	}
	n.http, err = n.access.listen("--http", c.HTTP)
	if err != nil {
		return err
	}
	defer n.http.Close()
	generator := demo.New()
	n.db, err = engine.OpenMemory(&engine.Options{Clock: generator.Now, MaxMemory: n.maxMemory, Logger: n.log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.db.Close()) }()
	if err := generator.Seed(ctx, n.db); err != nil {
		return err
	}

	var traffic sync.WaitGroup
	defer traffic.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	traffic.Go(func() { generator.Run(running, n.db) })
	fmt.Printf(demoBanner, n.getURL(), "curl"+c.Access.formatCurlFlags())
	n.startHTTP()
	return n.serve(ctx)
}

const demoBanner = `rankd demo: six months of generated history, and generated traffic as you watch.
Nothing is saved. Ctrl-C stops it.

  Dashboard  %[1]s

Today's popular posts, then a like, which counts once however often you send it:
  %[2]s '%[1]s/v1/boards/posts/top?limit=3'
  %[2]s %[1]s/v1/boards/posts/events -d '{"item":1153,"type":"like","actor":"me"}'

Most viewed just now:
  %[2]s '%[1]s/v1/boards/products/top?window=last200&limit=3'

Last week's chart, with movement and streaks:
  %[2]s '%[1]s/v1/boards/songs/chart?window=week&limit=3'

Rising stories, best sellers in Korea, and a game's season:
  %[2]s '%[1]s/v1/boards/stories/top?window=rising&limit=3'
  %[2]s '%[1]s/v1/boards/shop/top?dimension=country:KR&limit=3'
  %[2]s '%[1]s/v1/boards/tournament/top?window=season-2&limit=3'

`
