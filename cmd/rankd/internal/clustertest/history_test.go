//go:build unix

package clustertest

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rankd/rankd/engine/enginetest/poll"
)

// A counterOperation is one request to a counter: a key of the keyspace, or an item's score.
type counterOperation struct {
	counter string
	add     bool
}

// unknownValue is the output of an event, whose answer does not give the new score.
const unknownValue = -1

// newCounterModel is what a single copy would do. Since each increment returns or
// changes an exact number, one that is lost or counted twice breaks the history.
func newCounterModel() porcupine.Model {
	return porcupine.Model{
		Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
			byCounter := map[string][]porcupine.Operation{}
			for _, op := range history {
				name := op.Input.(counterOperation).counter
				byCounter[name] = append(byCounter[name], op)
			}
			for _, part := range byCounter {
				parts = append(parts, part)
			}
			return parts
		},
		Init: func() any { return 0 },
		Step: func(state, input, output any) (bool, any) {
			value := state.(int)
			if input.(counterOperation).add {
				value++
			}
			return output == value || output == unknownValue, value
		},
	}
}

// A history records what clients saw of a cluster.
type history struct {
	*testCluster
	start        time.Time
	query        string // added to reads
	requests     atomic.Int64
	refusedCount atomic.Int64 // 503s, left out of the history: if one was applied, it breaks
	inDoubtCount atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
}

func newHistory(c *testCluster) *history {
	c.mustCall(0, http.MethodPut, "/v1/boards/posts", `{"timezone": "Asia/Seoul", "windows": ["all", "day", "hot6h", "last50"]}`)
	return &history{testCluster: c, start: time.Now()}
}

// listCounterNames returns keys and, after the slash, items.
func listCounterNames() []string { return []string{"a", "b", "c", "/x", "/y"} }

// runOperation runs s, starting at node. A write in doubt is repeated, on node after node
// and under one key, until it is answered: the way that the manual tells
// clients to. So every write in the history happened exactly once.
func (h *history) runOperation(node int, s counterOperation) bool {
	key, call := strconv.FormatInt(h.requests.Add(1), 10), time.Since(h.start)
	for inDoubt := false; ; node = (node + 1) % len(h.nodes) {
		status, value := h.sendRequest(node, s, key)
		switch {
		case status == http.StatusOK:
			h.mu.Lock()
			defer h.mu.Unlock()
			h.ops = append(h.ops, porcupine.Operation{Input: s, Output: value, Call: int64(call), Return: int64(time.Since(h.start))})
			return true
		case status != 0 && status != http.StatusServiceUnavailable && status != http.StatusGatewayTimeout:
			h.t.Errorf("%+v on node %d: status %d", s, node, status)
			return false
		case !s.add:
			return false
		case status == http.StatusServiceUnavailable && !inDoubt:
			h.refusedCount.Add(1)
			return false
		case !inDoubt:
			inDoubt = true
			h.inDoubtCount.Add(1)
		case time.Since(h.start)-call > poll.Timeout || h.t.Context().Err() != nil:
			h.t.Errorf("%+v was never answered", s)
			return false
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (h *history) sendRequest(node int, s counterOperation, key string) (status, value int) {
	var answer struct {
		Result  any           `json:"result"`
		Entries []scoredEntry `json:"entries"`
	}
	r := request{method: http.MethodPost, path: "/v1/commands"}
	item, onBoard := s.counter[1:], s.counter[0] == '/'
	switch {
	case onBoard && s.add:
		r.path, r.body = "/v1/boards/posts/events", fmt.Sprintf(`{"item": %q, "id": %q}`, item, key)
		status, _ = h.call(node, r)
		return status, unknownValue
	case onBoard:
		r.method, r.path = http.MethodGet, "/v1/boards/posts/top?item="+item+h.query
	case s.add:
		r.body, r.key = fmt.Sprintf(`["INCR", %q]`, s.counter), key
	default:
		r.body = fmt.Sprintf(`["GET", %q]`, s.counter)
	}
	status, body := h.call(node, r)
	if status == http.StatusOK && json.Unmarshal(body, &answer) != nil {
		h.t.Errorf("%+v: cannot read %s", s, body)
	}
	for _, entry := range answer.Entries {
		return status, entry.Score
	}
	value, _ = strconv.Atoi(fmt.Sprint(answer.Result)) // null is 0
	return status, value
}

// startClients runs two clients on each node until stop is called.
func (h *history) startClients(seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(h.t.Context())
	var all sync.WaitGroup
	for client := range 2 * len(h.nodes) {
		random := rand.New(rand.NewPCG(seed, uint64(client)))
		all.Go(func() {
			for names := listCounterNames(); ctx.Err() == nil && !h.t.Failed(); {
				if !h.runOperation(client%len(h.nodes), counterOperation{names[random.IntN(len(names))], random.IntN(2) == 0}) {
					time.Sleep(50 * time.Millisecond)
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			}
		})
	}
	stop = func() { cancel(); all.Wait() }
	h.t.Cleanup(stop)
	return stop
}

// startUnkeyedWrites has a client on each node send increments with no idempotency key,
// each once and to a key of its own. The history's ids and keys would hide a node
// that counted twice what it sent again by itself. verify stops the clients, and
// checks each key against the response to its write.
func (h *history) startUnkeyedWrites() (verify func()) {
	ctx, cancel := context.WithCancel(h.t.Context())
	var all sync.WaitGroup
	statuses := make([][]int, len(h.nodes))
	name := func(node, i int) string { return fmt.Sprintf("unkeyed-%d-%d", node, i) }
	for node := range statuses {
		all.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				status, _ := h.call(node, request{method: http.MethodPost, path: "/v1/commands", body: fmt.Sprintf(`["INCR", %q]`, name(node, i))})
				statuses[node] = append(statuses[node], status)
				if status != http.StatusOK {
					time.Sleep(50 * time.Millisecond)
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	stop := func() { cancel(); all.Wait() }
	h.t.Cleanup(stop)
	return func() {
		stop()
		allowed := map[int][]any{
			http.StatusOK: {"1"}, http.StatusServiceUnavailable: {nil}, http.StatusGatewayTimeout: {nil, "1"}, 0: {nil, "1"},
		}
		statusCounts := map[int]int{}
		for node := range statuses {
			for from := 0; from < len(statuses[node]); from += 1000 {
				batch := statuses[node][from:min(from+1000, len(statuses[node]))]
				gets := make([]string, len(batch))
				for i := range batch {
					gets[i] = fmt.Sprintf(`["GET", %q]`, name(node, from+i))
				}
				var answer struct {
					Results []map[string]any `json:"results"`
				}
				body := h.mustCall(node, http.MethodPost, "/v1/commands", "["+strings.Join(gets, ",")+"]")
				if err := json.Unmarshal(body, &answer); err != nil || len(answer.Results) != len(batch) {
					h.t.Fatalf("cannot read %.200s: %v", body, err)
				}
				for i, status := range batch {
					statusCounts[status]++
					if !slices.Contains(allowed[status], answer.Results[i]["result"]) {
						h.t.Errorf("%s is %v after one increment with status %d", name(node, from+i), answer.Results[i]["result"], status)
					}
				}
			}
		}
		h.t.Logf("writes with no key, by status: %v", statusCounts)
		if statusCounts[http.StatusOK] == 0 {
			h.t.Error("no write without a key was acknowledged")
		}
	}
}

func (h *history) countOperations() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.ops)
}

// waitForProgress waits for 20 more operations.
func (h *history) waitForProgress() {
	h.t.Helper()
	from := h.countOperations()
	h.waitUntil("clients make progress", func() bool { return h.countOperations() > from+20 })
}

func (h *history) checkLinearizable() porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(newCounterModel(), h.ops, 5*time.Minute)
}

// verify ends a run: every node gives every counter, the history is one that a
// single copy could have produced, and all nodes hold the same bytes.
func (h *history) verify() {
	h.t.Helper()
	for node := range h.nodes {
		for _, name := range listCounterNames() {
			h.waitUntil("a final read succeeds", func() bool { return h.runOperation(node, counterOperation{counter: name}) })
		}
	}
	if result := h.checkLinearizable(); result != porcupine.Ok {
		h.t.Errorf("the history of %d operations is %s", len(h.ops), result)
	}
	h.waitForEqualHashes()
	slowest := slices.MaxFunc(h.ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return-a.Call, b.Return-b.Call) })
	h.t.Logf("%d operations; %d writes refused, %d in doubt and repeated; the slowest began at %.1fs and ended at %.1fs",
		len(h.ops), h.refusedCount.Load(), h.inDoubtCount.Load(), time.Duration(slowest.Call).Seconds(), time.Duration(slowest.Return).Seconds())
}
