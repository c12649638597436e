package board

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/cache"
)

// newChargedBoard returns a board of itemCount items with descending scores, and its budget.
func newChargedBoard(t *testing.T, itemCount int) (*harness, *cache.Budget) {
	h, budget := newDefinedBoard(t, noon, `{"timezone":"UTC","dimensions":["country"]}`), cache.NewBudget()
	h.caches.account = budget.NewAccount("b")
	h.recordAll(itemCount, func(i int) api.Event {
		return api.Event{Item: strconv.Itoa(i), Count: int64(itemCount - i), Tags: []string{fmt.Sprint("a:", i%7)}, Dimensions: map[string]string{"country": "KR"}}
	})
	return h, budget
}

func TestEveryCacheIsChargedAndReleased(t *testing.T) {
	h, budget := newChargedBoard(t, 6000)
	for name, release := range map[string]func(){
		"eviction":   func() { budget.Evict(0, func(_ any, f func()) { f() }) },
		"DropCaches": h.DropCaches,
	} {
		for _, q := range []api.Query{{}, {Offset: 5000}, {Tag: "a:1"}, {GroupBy: "a"}, {Dimension: "country:KR"}, {At: "2025-07-01"}} {
			before := budget.Size()
			must(h.top(q))
			expectEqual(t, fmt.Sprint(q, budget.Size() > before), fmt.Sprint(q, true))
		}
		h.getChart(api.ChartQuery{At: "2025-07-10"}, false)
		release()
		expectEqual(t, fmt.Sprint(name, budget.Size(), len(h.caches.lists), len(h.caches.sums)), fmt.Sprint(name, 0, 0, 0))
	}
}

func TestIdleCachesExpireAndPastSumsAreFew(t *testing.T) {
	h, budget := newChargedBoard(t, 10)
	for day := range int32(50) {
		must(h.top(api.Query{At: calendar.FormatDay(10_000 + day)}))
	}
	expectEqual(t, len(h.caches.sums), maxPastSums)
	for h.CompactCaches(h.now.Add(time.Hour).UnixMilli()) {
	}
	expectEqual(t, budget.Size(), 0)
}

func TestARankNeedsNoIndexWhenTheCacheIsFull(t *testing.T) {
	h, budget := newChargedBoard(t, 6000)
	budget.SetLimit(1)
	described := must(read(h, nil, func(r *Read) (api.Item, error) { return h.Item(r, "5000", api.ItemQuery{}) }))
	for _, standing := range described.Windows {
		expectEqual(t, fmt.Sprint(standing.Rank, standing.Total), "5001 6000")
	}
	_, err := h.top(api.Query{Offset: 5000})
	expectEqual(t, errors.Is(err, api.ErrUnavailable), true)
}

func TestOnlySmallPagesAreShared(t *testing.T) {
	h, _ := newChargedBoard(t, 100)
	for i := range 100 {
		must(h.apply(EncodePatches(nil, []api.Patch{{Item: strconv.Itoa(i), Meta: fmt.Appendf(nil, `{"a":"%08000d"}`, i)}})))
	}
	isShared := func(limit int) bool {
		first := must(h.top(api.Query{Limit: limit}))
		return must(h.top(api.Query{Limit: limit})) == first
	}
	expectEqual(t, fmt.Sprint(isShared(10), isShared(100)), "true false")
}

// A routed list must see writes however far the router or the list falls behind.
func TestRoutedListsMissNoWrite(t *testing.T) {
	h, _ := newChargedBoard(t, 40_000)
	score := 40_000 - 1
	for _, writeCount := range []int{1, 300, 20_000, 1} {
		must(h.top(api.Query{Tag: "a:1"}))
		h.recordAll(writeCount, func(int) api.Event { return api.Event{Item: "1"} })
		must(h.top(api.Query{Tag: "a:2"}))
		score += writeCount
		expectEqual(t, h.formatTop(api.Query{Tag: "a:1", Limit: 1}), fmt.Sprint("1=", score))
	}
}
