package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// A killWriter sends requests of size events, each to an item of its own, so
// that the item's score says whether the request was applied atomically and once.
type killWriter struct {
	name           string
	size           int
	hasKey         bool // repeats, under its Idempotency-Key, a request that got no response
	next           int
	unacknowledged map[int]bool // the requests that got none
}

func (w *killWriter) formatItem(n int) string { return fmt.Sprintf("%s-%d", w.name, n) }

func (w *killWriter) send(t *testing.T, node *nodetest.Node) bool {
	var headers []string
	if w.hasKey {
		headers = []string{"Idempotency-Key", w.formatItem(w.next)}
	}
	body := strings.Repeat(fmt.Sprintf("{\"item\":%q}\n", w.formatItem(w.next)), w.size)
	status, response, err := node.Call(http.MethodPost, "/v1/boards/posts/events", body, headers...)
	switch {
	case err == nil && status != http.StatusOK:
		t.Errorf("%s: %d %s", w.formatItem(w.next), status, response)
		return false
	case err != nil && w.hasKey:
		return false
	case err != nil:
		w.unacknowledged[w.next] = true
	}
	w.next++
	return err == nil
}

func TestKillUnderLoadKeepsEveryAcknowledgedEventOnce(t *testing.T) {
	t.Parallel()
	killCount := 5
	if os.Getenv("RANKD_SOAK") != "" {
		killCount = 100
	}
	node := nodetest.Start(t)
	node.OK(http.MethodPut, "/v1/boards/posts", `{"timezone":"UTC","windows":["all","7d"]}`)
	var writers []*killWriter
	for i := range 12 {
		writers = append(writers, &killWriter{name: fmt.Sprint("w", i), size: []int{1, 7, 2000}[i%3], hasKey: i%2 == 0, unacknowledged: map[int]bool{}})
	}

	for round := range killCount {
		var acknowledged atomic.Int64
		var load sync.WaitGroup
		for _, w := range writers {
			load.Go(func() {
				for w.send(t, node) {
					acknowledged.Add(1)
				}
			})
		}
		poll.Until(t, "the load", func() bool { return t.Failed() || acknowledged.Load() > int64(100+round%5*100) })
		node.Kill()
		load.Wait()
		node.Restart()
		if round%3 == 1 && node.Stop() == 0 { // so that the next kill has a checkpoint behind it
			node.Restart()
		}
	}
	for _, w := range writers {
		if !w.send(t, node) {
			t.Fatalf("%s could not write", w.name)
		}
	}

	scores := map[string]json.Number{}
	for total := 1; len(scores) < total; {
		var page engine.Page
		if err := json.Unmarshal(node.OK(http.MethodGet, fmt.Sprint("/v1/boards/posts/top?limit=1000&offset=", len(scores)), ""), &page); err != nil {
			t.Fatal(err)
		}
		total = page.Total
		for _, e := range page.Entries {
			scores[e.Item] = e.Score
		}
	}
	t.Logf("%d requests across %d kills", len(scores), killCount)
	for _, w := range writers {
		for n := range w.next {
			if score, exists := scores[w.formatItem(n)]; string(score) != fmt.Sprint(w.size) && (exists || !w.unacknowledged[n]) {
				t.Errorf("%s has %q of its %d events", w.formatItem(n), score, w.size)
			}
			delete(scores, w.formatItem(n))
		}
	}
	if len(scores) > 0 {
		t.Errorf("never sent: %v", scores)
	}
}
