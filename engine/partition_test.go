package engine

import (
	"testing"

	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/internal/board"
)

// lockBoard holds a board's lock, as a long write does, until the result is called.
func (r *testEnv) lockBoard(name string) (unlock func()) {
	locked, released := make(chan struct{}), make(chan struct{})
	done := r.runAsync(func() error {
		return r.machine.State().Read(r.ctx, name, 0, func(*board.Board, *board.Read) error {
			close(locked)
			<-released
			return nil
		})
	})
	<-locked
	return func() {
		close(released)
		r.must(<-done)
	}
}

func TestBusyBoardDelaysNoOther(t *testing.T) {
	for mode, open := range map[string]func() *testEnv{
		"memory":     func() *testEnv { return newTestEnv(t, "", Options{}) },
		"standalone": func() *testEnv { return newTestEnv(t, t.TempDir(), Options{}) },
		"forwarded": func() *testEnv {
			r, _ := new(fakeCluster).join(t, t.TempDir())
			r.define()
			return r
		},
	} {
		r := open()
		other := r.Board("other")
		r.must(other.Define(r.ctx, Definition{Timezone: "UTC"}))
		unlock := r.lockBoard("posts")
		var blocked []<-chan error
		for _, key := range []string{"", "a", "a", "b", ""} { // more than there are commit workers
			before := r.machine.Applied()
			blocked = append(blocked, r.runAsync(func() error { return r.tryRecord(WithKey(r.ctx, key), "item") }))
			poll.Until(t, "the write is logged", func() bool { return r.machine.Applied() > before })
		}

		outcome, err := other.Record(WithKey(r.ctx, "c"), Event{Item: "x"})
		r.must(err)
		page, err := other.Top(r.ctx, Query{})
		r.must(err)
		if count := r.command("INCR", "n"); outcome.Counted != 1 || page.Total != 1 || count != "1" {
			t.Errorf("%s: outcome %+v, page %+v, counter %s", mode, outcome, page, count)
		}
		if stats := r.Stats(); stats.Boards != 2 || stats.Items != 1 {
			t.Errorf("%s: stats %+v", mode, stats)
		}
		// On a cluster a listing must wait for the blocked writes, which another member may have acknowledged.
		if mode != "forwarded" && len(must(r.Boards(r.ctx))) != 2 {
			t.Errorf("%s: a listing lacks a board", mode)
		}
		unlock()
		for _, result := range blocked {
			r.must(<-result)
		}
		r.expectRanking("item=4")
	}
}
