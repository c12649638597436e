package client_test

import (
	"sync"
	"testing"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/httpd/client"
)

func TestBatcherBatchesEvents(t *testing.T) {
	db, n := newNodeWithBoard(t)
	w, ctx := connect(t, client.Options{RetryFor: testTimeout}, n).Board("b").Batcher(&client.BatchOptions{Size: 100, Delay: time.Hour}), t.Context()
	n.setFaults(nil, nil, dropResponse, nil, sendNoLeader, truncateResponse)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 500 {
				if err := w.Add(ctx, engine.Event{Item: "a"}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if outcome, err := w.Close(ctx); err != nil || outcome.Counted != 4000 || countViews(t, db, "a") != 4000 || len(n.getRequests()) != 40+3 {
		t.Errorf("got %+v, %v and %d views in %d requests", outcome, err, countViews(t, db, "a"), len(n.getRequests()))
	}
	assertKind(t, w.Add(ctx, engine.Event{Item: "a"}), client.ErrClosed)
}

func TestBatcherSendsAfterItsDelay(t *testing.T) {
	db, n := newNodeWithBoard(t)
	w := connect(t, client.Options{}, n).Board("b").Batcher(nil)
	must(t, w.Add(t.Context(), engine.Event{Item: "a"}))
	poll.Until(t, "the event arrives", func() bool { return countViews(t, db, "a") > 0 })
	if outcome, err := w.Close(t.Context()); err != nil || outcome.Counted != 1 {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestBatcherKeepsEventsDuringAnOutage(t *testing.T) {
	db, n := newNodeWithBoard(t)
	w, ctx := connect(t, client.Options{RetryFor: -1}, n).Board("b").Batcher(&client.BatchOptions{Size: 10, Delay: time.Hour}), t.Context()
	n.setFaults(dropResponse)
	taken := 0
	for range 100 {
		if w.Add(ctx, engine.Event{Item: "a"}) == nil {
			taken++
		}
	}
	_, err := w.Close(ctx)
	assertKind(t, err, engine.ErrUnknown)

	n.setFaults(nil)
	if outcome, err := w.Flush(ctx); err != nil || taken != 20 || outcome.Counted != taken || countViews(t, db, "a") != 20 {
		t.Errorf("took %d events, and got %+v, %v and %d views", taken, outcome, err, countViews(t, db, "a"))
	}
}

func TestBatcherLosesOnlyBadEvents(t *testing.T) {
	db, n := newNodeWithBoard(t)
	must(t, db.Board("b").Drop(t.Context()))
	w, ctx := connect(t, client.Options{}, n).Board("b").Batcher(&client.BatchOptions{Delay: time.Hour}), t.Context()
	for _, event := range []engine.Event{{Item: "a"}, {Item: "a", Type: "none"}, {Item: "\xff"}, {Item: "a"}} {
		must(t, w.Add(ctx, event))
	}
	_, err := w.Flush(ctx)
	assertKind(t, err, engine.ErrNotFound)

	must(t, db.Board("b").Define(ctx, engine.Definition{Timezone: "UTC"}))
	outcome, err := w.Flush(ctx)
	assertKind(t, err, engine.ErrInvalid)
	if outcome.Counted != 2 {
		t.Errorf("got %+v", outcome)
	}
	_, err = w.Close(ctx)
	must(t, err)
}
