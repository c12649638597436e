package client_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/httpd"
	"github.com/rankd/rankd/httpd/client"
)

func TestWatchResumesOnAnotherNode(t *testing.T) {
	db, first := newNodeWithBoard(t)
	second := newNode(t, db, httpd.Options{})
	record := func() {
		if _, err := db.Board("b").Record(t.Context(), engine.Event{Item: "a"}); err != nil {
			t.Error(err)
		}
	}
	record()
	var scores []string
	var last error
	for page, err := range connect(t, client.Options{RetryFor: testTimeout}, first, second).Board("b").Watch(t.Context(), engine.Query{}) {
		last = err
		if err != nil {
			continue
		}
		scores = append(scores, string(page.Entries[0].Score))
		switch len(scores) {
		case 1:
			record()
		case 2:
			second.setFaults(func(w http.ResponseWriter, r *http.Request, handler http.Handler) {
				if r.Header.Get("Last-Event-ID") == "" {
					t.Error("the client reconnected without Last-Event-ID")
				}
				record()
				handler.ServeHTTP(w, r)
			})
			first.setFaults(sendNoLeader)
			first.CloseClientConnections()
		default:
			must(t, db.Board("b").Drop(t.Context()))
		}
	}
	assertKind(t, last, engine.ErrNotFound)
	if fmt.Sprint(scores) != "[1 2 3]" {
		t.Errorf("got %v", scores)
	}
}

func TestWatchEndsQuietlyWithItsContext(t *testing.T) {
	_, n := newNodeWithBoard(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pageCount := 0
	for _, err := range connect(t, client.Options{}, n).Board("b").Watch(ctx, engine.Query{}) {
		must(t, err)
		pageCount++
		cancel()
	}
	if pageCount != 1 {
		t.Errorf("got %d pages", pageCount)
	}
}
