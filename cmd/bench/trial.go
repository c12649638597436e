package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/rankd/rankd/engine"
)

// The interfaces under test.
const (
	viaGo     = "Go"
	viaMemory = "Go, in memory"
	viaHTTP   = "HTTP"
	viaRedis  = "Redis port"
	viaCLI    = "command line"
	viaValkey = "Valkey"
	// viaVolatile is Valkey with no log. rankd still syncs every write.
	viaVolatile = "Valkey, persistence off"
)

type side struct {
	via   string
	nodes int
}

func (s side) isValkey() bool { return s.via == viaValkey || s.via == viaVolatile }

func (s side) String() string {
	if s.nodes > 1 {
		return fmt.Sprintf("%s x%d", s.via, s.nodes)
	}
	return s.via
}

// A trial is one scenario on one side at one size. Like a test it stops at the
// first failure, which check and expect signal with a panic.
type trial struct {
	*config
	side
	ctx      context.Context
	scenario scenario
	size     int
	seed     uint64

	dataDir      string
	rand         *rand.Rand
	now          time.Time  // what rankd's clock was last set to
	db           *engine.DB // on the Go sides
	servers      []*server  // on the others; the leader or primary is first
	measurements []measurement
}

func (t *trial) String() string {
	return fmt.Sprintf("%s, %v, %d items, seed %d", t.scenario.name, t.side, t.size, t.seed)
}

func (t *trial) run() error {
	defer debug.FreeOSMemory() // now, and not during the next trial
	return catchFailure(func() {
		t.dataDir = must(os.MkdirTemp(t.dir, "rankd-bench-"))
		defer os.RemoveAll(t.dataDir)
		t.rand, t.now = rand.New(rand.NewPCG(t.seed, 0)), firstDay
		defer t.stop()
		t.start()
		t.scenario.measure(t)
	})
}

func (t *trial) report(name string, u unit, value float64) {
	t.measurements = append(t.measurements, measurement{name: name, unit: u, size: t.size, side: t.side, value: value})
}

// reportLoad reports the rate of a finished load of single requests, and the servers' processor time for each.
func (t *trial) reportLoad(name string, u unit, l *load) {
	t.report(name, u, l.getRate())
	t.markHeadline()
	if t.db == nil {
		t.reportTime(name+", server processor time each", microseconds, l.processorTime/time.Duration(l.sent))
		t.markHeadline()
	}
}

// markHeadline marks the last measurement as a row of the -summary table.
func (t *trial) markHeadline() { t.measurements[len(t.measurements)-1].isHeadline = true }

func (t *trial) reportTime(name string, u unit, d time.Duration) {
	t.report(name, u, float64(d)/float64(u.per))
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		check(t.ctx.Err())
	}
}

// waitUntil retries f until it succeeds.
func (t *trial) waitUntil(description string, f func()) {
	for start := time.Now(); ; t.sleep(2 * time.Millisecond) {
		err := catchFailure(f)
		if err == nil {
			return
		}
		for _, s := range t.servers {
			s.checkRunning()
		}
		expect(time.Since(start) < stepTimeout, "timed out waiting for %s: %v", description, err)
	}
}

// stepTimeout is how long any one step may take.
const stepTimeout = 5 * time.Minute

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf(format, args...))
	}
}

// catchFailure turns any panic into an error, so that a bug too leaves no server running.
func catchFailure(f func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	f()
	return nil
}

// runConcurrently runs the functions at once, waits for all, and propagates a failure.
func runConcurrently(fs ...func()) {
	errs := make([]error, len(fs))
	var wg sync.WaitGroup
	for i, f := range fs {
		wg.Go(func() { errs[i] = catchFailure(f) })
	}
	wg.Wait()
	check(cmp.Or(errs...))
}
