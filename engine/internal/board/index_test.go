package board

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/rank"
)

// A long read must let writers in, and must finish however much they write.
func TestDeepReadsYieldAndFinish(t *testing.T) {
	const itemCount = 30_000
	h := newDefinedBoard(t, noon, `{"timezone":"UTC"}`)
	events := make([]api.Event, itemCount)
	for i := range events {
		events[i].Item = strconv.Itoa(itemCount + i)
	}
	batch := must(EncodeEvents(nil, Key{}, api.RecordOptions{}, events))
	must(h.Apply(batch, h.now.UnixMilli()))
	yieldCount := 0
	write := func() {
		yieldCount++
		if yieldCount > 100 {
			t.Fatal("the read is not catching up with the writer")
		}
		must(h.Apply(batch, h.now.UnixMilli()))
	}
	item := must(read(h, write, func(r *Read) (api.Item, error) { return h.Item(r, events[0].Item, api.ItemQuery{}) }))
	expectEqual(t, yieldCount > 0, true)
	for _, standing := range item.Windows {
		expectEqual(t, fmt.Sprint(standing.Rank, " ", standing.Score), fmt.Sprint(itemCount, " ", yieldCount+1))
	}
}

// Rows rise, fall, join the list and are hidden at every stage of a whole index's first scan.
func TestADeepOrderMissesNoWriteDuringItsLoad(t *testing.T) {
	const itemCount = 60_000
	for _, window := range []string{"all", "hot24h"} {
		h, r := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["all","hot24h"]}`), rand.New(rand.NewPCG(1, 1))
		scores, hides, yieldCount := map[string]int{}, []api.Patch{}, 0
		write := func(n int) {
			events := make([]api.Event, n)
			for i := range events {
				item := strconv.Itoa(r.IntN(itemCount))
				events[i] = api.Event{Item: item, At: h.now, Undo: scores[item] > 0 && r.IntN(2) == 0}
				scores[item] += 1 - 2*int(flagIf(events[i].Undo, 1))
				if scores[item] == 0 {
					delete(scores, item)
				}
			}
			must(h.apply(EncodeEvents(nil, Key{}, api.RecordOptions{}, events)))
			for range 200 {
				hides = append(hides, api.Patch{Item: strconv.Itoa(r.IntN(itemCount)), Hidden: new(true)})
			}
			must(h.apply(EncodePatches(nil, hides[len(hides)-200:])))
		}
		write(itemCount)
		must(read(h, func() { yieldCount++; write(500) }, func(r *Read) (*api.Page, error) {
			return h.Top(r, api.Query{Window: window, Offset: 2 * rank.MaxHeadRanks})
		}))
		expectEqual(t, yieldCount > 5, true)
		for _, hide := range hides {
			delete(scores, hide.Item)
		}

		var actual []string
		for offset := 0; offset < itemCount; offset += api.MaxLimit {
			page := must(h.top(api.Query{Window: window, Offset: offset, Limit: api.MaxLimit}))
			expectEqual(t, page.Total, len(scores))
			for _, e := range page.Entries {
				expectEqual(t, e.Score.String(), strconv.Itoa(scores[e.Item]))
				actual = append(actual, e.Item)
			}
		}
		expectEqual(t, slices.Equal(actual, slices.SortedFunc(maps.Keys(scores), func(a, b string) int {
			return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(b, a))
		})), true)
	}
}
