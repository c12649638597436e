package state

import (
	"fmt"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

func TestMaintenanceVisitsOnlyBoardsWithWork(t *testing.T) {
	r := newReplica()
	r.apply(encodeEntry(ID{}, t0, recordOp("posts", "a")))
	for _, now := range []int64{t0, t0, t0 + idleMillis} {
		for hasMore := true; hasMore; {
			_, hasMore = r.RunMaintenance(t.Context(), now, true)
		}
	}
	p, due := r.getBoard("posts"), r.Due("posts")
	if len(r.schedule.active)+len(r.schedule.recent) > 0 || p.wakeTime != due-prepareMillis {
		t.Errorf("an idle board is visited in the next round, or at %s", FormatTime(p.wakeTime))
	}
	if ticks, _ := r.RunMaintenance(t.Context(), due, true); len(ticks) != 1 || string(ticks[0].Body) != "posts" {
		t.Errorf("a board that is due gave the ticks %v", ticks)
	}
}

func TestSmallBoardIsEncodedWhileIdleAndLargeOneIsNot(t *testing.T) {
	r := newReplica()
	r.apply(encodeEntry(ID{}, t0, recordOp("posts", "a"), defineOp("large")))
	for i := range 20 {
		r.apply(encodeEntry(ID{}, t0, recordOp("large", fmt.Sprintf("%0500d", i))))
	}
	expectState := func(after string, isSmallDecoded bool) {
		t.Helper()
		small, large := r.getBoard("posts").board.Load(), r.getBoard("large").board.Load()
		if (small != nil) != isSmallDecoded || large == nil || (r.budget.Size() > 0) != isSmallDecoded {
			t.Errorf("after %s: the small board is %p, the large one %p, and the cache has %d bytes", after, small, large, r.budget.Size())
		}
		list := must(r.ListBoards(t.Context(), api.ListQuery{}, t0)).Boards
		if len(list) != 2 || list[0].Items != 20 || list[1].Items != 1 || list[1].Retain != "7d" {
			t.Errorf("after %s: the listing is %+v", after, list)
		}
	}
	readTop := func() {
		must(0, r.Read(t.Context(), "posts", t0, func(b *board.Board, read *board.Read) error {
			page, err := b.Top(read, api.Query{})
			if err == nil && page.Total != 1 {
				t.Errorf("the small board has the page %+v", page)
			}
			return err
		}))
	}
	runTwoRounds := func(now int64) {
		r.RunMaintenance(t.Context(), now, false)
		r.RunMaintenance(t.Context(), now, false)
	}
	runTwoRounds(t0)
	expectState("maintenance", false)
	readTop()
	runTwoRounds(t0)
	expectState("a read", true)
	r.EvictCaches()
	expectState("eviction", false)
	readTop()
	runTwoRounds(t0)
	runTwoRounds(t0 + idleMillis)
	expectState("the expiry of its caches", false)
	r.restart()
	expectState("a restart", false)
}

// A read may still be using a state that a snapshot has replaced, and both states share the budget.
func TestEvictionLocksThePartitionThatOwnsTheEntry(t *testing.T) {
	replaced := newReplica()
	current := &replica{State: New(replaced.budget, nil)}
	current.apply(encodeEntry(ID{}, t0, StartOp(Bootstrap{}, t0), defineOp("posts")))
	replaced.Close()

	p := current.getBoard("posts")
	unblock := current.blockPartition(p)
	replaced.EvictCaches()
	if p.board.Load() == nil {
		t.Error("eviction dropped a decoded board while a write held its lock")
	}
	unblock()
	current.flushAll()
	replaced.EvictCaches()
	if size := current.budget.Size(); size != 0 {
		t.Errorf("the cache has %d bytes after the write, expected 0", size)
	}
}
