package state

import (
	"context"
	"errors"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/internal/board"
)

func TestStatsAndListingsDoNotWaitForABusyBoard(t *testing.T) {
	r := newReplica()
	r.apply(encodeEntry(ID{}, t0, recordOp("posts", "a")))
	r.getBoard("posts").withBoard(func(*board.Board) {
		stats, list := r.Stats(), must(r.ListBoards(t.Context(), api.ListQuery{}, t0))
		if len(stats.Boards) != 1 || stats.Boards[0].Events.Counted != 1 || len(list.Boards) != 1 || list.Boards[0].Items != 1 {
			t.Errorf("stats %+v, listing %+v", stats, list)
		}
	})
}

func TestListingWaitsForAWriteThatAnotherMemberMayHaveAcknowledged(t *testing.T) {
	r := newReplica()
	r.apply(encodeEntry(ID{}, t0, recordOp("posts", "a")))
	unblock := r.blockPartition(r.getBoard("posts"))
	r.dispatch(encodeEntry(ID{Session: 1, Seq: 1, Floor: 1}, t0, recordOp("posts", "b")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if list, err := r.ListBoards(ctx, api.ListQuery{}, t0); !errors.Is(err, context.Canceled) {
		t.Errorf("a listing before the write was applied gave %+v, %v", list, err)
	}
	unblock()
	if list := must(r.ListBoards(t.Context(), api.ListQuery{}, t0)); list.Boards[0].Items != 2 {
		t.Errorf("a listing after the write gave %+v", list)
	}
}

func TestWriterRunsBetweenTheAttemptsOfARead(t *testing.T) {
	r := newReplica()
	p, attempts, written := r.getBoard("posts"), 0, make(chan struct{})
	must(0, r.Read(t.Context(), "posts", t0, func(b *board.Board, _ *board.Read) error {
		attempts++
		if attempts == 1 {
			go func() {
				defer close(written)
				r.apply(encodeEntry(ID{}, t0, recordOp("posts", "a"), recordOp("posts", "b")))
			}()
			for p.gate.TryLock() { // until the writer is waiting
				p.gate.Unlock()
			}
			return board.ErrYield
		}
		if items := b.Info(t0).Items; items != 2 {
			t.Errorf("the second attempt saw %d items, expected 2", items)
		}
		return nil
	}))
	<-written
}

func TestReadWaitsForAPermitAndEndsWithItsContextOrBoard(t *testing.T) {
	r := newReplica()
	endless := func(_ *board.Board, read *board.Read) error {
		if !read.HasPermit {
			return board.ErrNeedsPermit
		}
		return board.ErrYield
	}
	ended := make(chan error)
	for range board.PermitCount {
		go func() { ended <- r.Read(t.Context(), "posts", t0, endless) }()
	}
	var permits chan struct{}
	poll.Until(t, "every permit is taken", func() bool {
		p := r.getBoard("posts")
		p.withBoard(func(*board.Board) { permits = p.historyPermits })
		return len(permits) == board.PermitCount
	})

	ctx, cancel := context.WithCancel(t.Context())
	err := r.Read(ctx, "posts", t0, func(*board.Board, *board.Read) error { cancel(); return board.ErrNeedsPermit })
	if !errors.Is(err, context.Canceled) || !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("the cancelled read gave %v", err)
	}

	r.apply(encodeEntry(ID{}, t0, Op{Kind: KindDrop, Board: "posts"}, defineOp("posts")))
	for range board.PermitCount {
		if err := <-ended; !errors.Is(err, api.ErrNotFound) {
			t.Errorf("a read of the dropped board gave %v", err)
		}
	}
	if len(permits) != 0 {
		t.Errorf("%d permits are still held", len(permits))
	}
}
