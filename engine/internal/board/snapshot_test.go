package board

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

const changingItemCount = 20_000

// newChangingBoard returns a board with many equal scores, and a function that changes a few of its items.
func newChangingBoard(t *testing.T) (h *harness, change func()) {
	h = newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["week","hot1h"],"chart_size":1000000}`)
	h.recordAll(changingItemCount, func(i int) api.Event { return api.Event{Item: strconv.Itoa(i), Count: int64(1 + i%3)} })
	random := rand.New(rand.NewPCG(1, 2))
	pickItem := func() string { return strconv.Itoa(random.IntN(changingItemCount + 1000)) }
	return h, func() {
		h.recordAll(50, func(int) api.Event { return api.Event{Item: pickItem(), At: h.now, Undo: random.IntN(3) == 0} })
		must(h.apply(EncodePatches(nil, []api.Patch{
			{Item: pickItem(), Hidden: new(true)}, {Item: pickItem(), Meta: fmt.Appendf(nil, `{"n":%d}`, random.Int())},
		})))
		must(h.apply(EncodeDeleteItem(nil, pickItem())))
	}
}

func (h *harness) listByPages(window string) (entries []api.Entry) {
	for {
		page := must(h.top(api.Query{Window: window, Offset: len(entries), Limit: api.MaxLimit}))
		entries = append(entries, page.Entries...)
		if len(entries) == page.Total {
			return entries
		}
	}
}

func TestSnapshotIsOfItsLastAttempt(t *testing.T) {
	t.Parallel()
	h, change := newChangingBoard(t)
	for _, window := range h.Spec.Windows {
		h.listByPages(window) // builds the index, so that only copying yields
		snapshot, yieldCount := new(Snapshot), 0
		must(read(h, func() { change(); yieldCount++ }, func(r *Read) (struct{}, error) {
			return struct{}{}, h.FillSnapshot(r, api.Query{Window: window}, snapshot)
		}))
		expected := toJSON(h.listByPages(window))
		change()
		h.now = h.now.Add(1e9)
		must(h.top(api.Query{Window: window}))
		if toJSON(slices.Collect(snapshot.Entries)) != expected || yieldCount == 0 {
			t.Errorf("after %d yields the snapshot of %s differs from its pages", yieldCount, window)
		}
	}
}

func TestPreparedChartFollowsLateChanges(t *testing.T) {
	t.Parallel()
	h, change := newChangingBoard(t)
	for range 20 {
		must(read(h, change, func(r *Read) (api.Chart, error) { return h.Chart(r, api.ChartQuery{At: "2025-07-10", Limit: 1}) }))
		change()
	}
	expected := h.listByPages("week")
	h.now = h.now.AddDate(0, 0, 7)
	h.tick()
	change()
	h.restart()
	for offset := 0; offset < len(expected); offset += api.MaxLimit {
		for i, e := range h.getChart(api.ChartQuery{Offset: offset}, false).Entries {
			if listed := expected[offset+i]; e.Item != listed.Item && e.Item != "" || e.Score != listed.Score {
				t.Fatalf("rank %d of the chart is %+v, expected %+v", e.Rank, e.Entry, listed)
			}
		}
	}
	expectEqual(t, h.getChart(api.ChartQuery{Limit: 1}, false).Total, len(expected))
}
