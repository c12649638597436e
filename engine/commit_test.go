package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/internal/commit"
	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/engine/internal/state"
	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

func newSimulatedEnv(t *testing.T, opt Options) (*testEnv, *simfs.FS) {
	fs := simfs.New()
	opt.disk.WAL = wal.Options{FS: fs}
	return newTestEnv(t, t.TempDir(), opt), fs
}

// blockInSync starts a write of the item "first" and holds it in its sync. finish
// lets the sync end with an error or none, and returns the write's error.
func (r *testEnv) blockInSync(ctx context.Context, fs *simfs.FS) (finish func(error) error) {
	var held atomic.Bool
	syncResult, result := make(chan error), make(chan error, 1)
	var written atomic.Value
	fs.SetHook(func(kind simfs.Kind, path string) error {
		if kind == simfs.Write && strings.HasSuffix(path, ".wal") {
			written.Store(path)
		}
		if kind == simfs.Sync && written.Load() == path && held.CompareAndSwap(false, true) {
			return <-syncResult
		}
		return nil
	})
	go func() { result <- r.tryRecord(ctx, "first") }()
	poll.Until(r.t, "the sync", held.Load)
	return func(err error) error {
		if ctx.Err() != nil { // the writer must not have the sync's end to choose instead
			defer func() { syncResult <- err }()
		} else {
			syncResult <- err
		}
		return <-result
	}
}

func (r *testEnv) waitForQueue(n int) {
	r.t.Helper()
	poll.Until(r.t, "writes to queue", func() bool { return r.committer.(*commit.Group).QueueLength() == n })
}

func (r *testEnv) runAsync(write func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- write() }()
	return result
}

func TestWaitingWritersShareAnEntryAndKeepTheirOwnResults(t *testing.T) {
	r, fs := newSimulatedEnv(t, Options{})
	before := r.machine.Applied()
	finish := r.blockInSync(r.ctx, fs)
	var writers sync.WaitGroup
	for n := 1; n <= 20; n++ {
		writers.Go(func() {
			events := make([]Event, n)
			for i := range events {
				events[i].Item = "a"
			}
			if outcome, err := r.posts.Record(r.ctx, events...); err != nil || outcome.Counted != n {
				t.Errorf("%d events: %+v, %v", n, outcome, err)
			}
		})
	}
	missingBoardDrop := r.runAsync(func() error { return r.Board("none").Drop(r.ctx) })
	r.waitForQueue(21)
	r.expectRanking("") // nothing shows before its sync
	r.must(finish(nil))
	writers.Wait()
	r.expectError(<-missingBoardDrop, ErrNotFound, "board_not_found")
	r.expectRanking("a=210 first=1")
	if entries := r.machine.Applied() - before; entries != 2 {
		t.Errorf("22 writes took %d entries, expected 2", entries)
	}
}

func TestCancelledWriteSaysWhetherItMayBeApplied(t *testing.T) {
	r, fs := newSimulatedEnv(t, Options{})
	ctx, cancel := context.WithCancel(r.ctx)
	finish := r.blockInSync(ctx, fs)
	queued := r.runAsync(func() error { return r.tryRecord(ctx, "queued") })
	r.waitForQueue(1)
	cancel()

	err := <-queued
	r.expectError(err, ErrUnavailable, "cancelled")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("%v does not match context.Canceled", err)
	}
	r.expectError(r.tryRecord(ctx, "late"), ErrUnavailable, "cancelled")
	r.expectError(finish(nil), ErrUnknown, "outcome_unknown")
	r.record("next")
	r.expectRanking("next=1 first=1")
}

func TestFailedSyncStopsTheNode(t *testing.T) {
	r, fs := newSimulatedEnv(t, Options{})
	r.record("kept")
	finish := r.blockInSync(r.ctx, fs)
	queued := r.runAsync(func() error { return r.tryRecord(r.ctx, "queued") })
	r.waitForQueue(1)

	broken := errors.New("input/output error")
	r.expectError(finish(broken), ErrUnknown, "outcome_unknown")
	r.expectError(<-queued, ErrUnavailable, "stopped")
	<-r.Done()
	_, err := r.posts.Top(Local(r.ctx), Query{})
	r.expectError(err, ErrUnavailable, "stopped")
	r.expectError(r.Ready(), ErrUnavailable, "stopped")
	if !errors.Is(r.Err(), broken) || !errors.Is(r.Close(), broken) {
		t.Fatalf("Err is %v and Close gave %v, expected the cause", r.Err(), r.Close())
	}
}

func TestCloseFinishesTheWritesInFlight(t *testing.T) {
	r, fs := newSimulatedEnv(t, Options{})
	finish := r.blockInSync(r.ctx, fs)
	queued := r.runAsync(func() error { return r.tryRecord(r.ctx, "queued") })
	r.waitForQueue(1)
	closed := r.runAsync(r.Close)
	cancelled := func() error { // returns at once whether or not it is queued
		ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
		defer cancel()
		return r.tryRecord(ctx, "late")
	}
	poll.Until(t, "Close to refuse writes", func() bool { return errors.Is(cancelled(), commit.ErrClosed) })
	r.must(errors.Join(finish(nil), <-queued, <-closed, r.Err()))
	_, err := r.Boards(r.ctx)
	r.expectError(err, ErrUnavailable, "closed")
	r.open()
	r.expectRanking("queued=1 first=1")
}

func TestFullQueueRefusesAtOnce(t *testing.T) {
	r, fs := newSimulatedEnv(t, Options{})
	finish := r.blockInSync(r.ctx, fs)
	ctx, cancel := context.WithCancel(r.ctx)
	huge := r.runAsync(func() error {
		return r.logControlOp(ctx, state.Op{Kind: state.KindExpire, Body: make([]byte, 64<<20)})
	})
	r.waitForQueue(1)
	r.expectError(r.tryRecord(r.ctx, "late"), ErrUnavailable, "overloaded")
	cancel()
	r.expectError(<-huge, ErrUnavailable, "cancelled")
	r.must(finish(nil))
	r.record("next")
	r.expectRanking("next=1 first=1")
}

// Small limits put checkpoints, trims and new segments among the writes and reads.
func TestConcurrentUseLosesNothing(t *testing.T) {
	for name, dir := range map[string]string{"memory": "", "directory": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			r := newTestEnv(t, dir, Options{disk: machine.DiskConfig{CheckpointLogBytes: 32 << 10, WAL: wal.Options{SegmentSize: 128 << 10}}})
			const writers, rounds = 8, 60
			var all sync.WaitGroup
			for w := range writers {
				all.Go(func() {
					item, sent := fmt.Sprint("w", w), 0
					for round := range rounds {
						events := make([]Event, 1+round%2*999) // both sides of the size that is applied inline
						for i := range events {
							events[i].Item = item
						}
						_, err := r.posts.Record(r.ctx, events...)
						sent += len(events)
						actual, readErr := r.posts.Item(r.ctx, item, ItemQuery{})
						if score := actual.Windows["7d"].Score; err != nil || readErr != nil || string(score) != fmt.Sprint(sent) {
							t.Errorf("%s has %s after %d events: %v, %v", item, score, sent, err, readErr)
							return
						}
					}
				})
			}
			all.Wait()
			if dir != "" {
				r.crash()
			}
			r.expectRanking("w7=30030 w6=30030 w5=30030 w4=30030 w3=30030 w2=30030 w1=30030 w0=30030")
		})
	}
}
