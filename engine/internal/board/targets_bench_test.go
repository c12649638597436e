package board

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

const benchItemCount = 1_000_000

// recordAll applies eventCount events in batches.
func (h *harness) recordAll(eventCount int, newEvent func(i int) api.Event) {
	events := make([]api.Event, 0, min(eventCount, 1000))
	for i := range eventCount {
		events = append(events, newEvent(i))
		if len(events) == cap(events) || i == eventCount-1 {
			must(h.apply(EncodeEvents(nil, Key{}, api.RecordOptions{}, events)))
			events = events[:0]
		}
	}
}

// compactAll makes two passes, since the first only notes which pages are no longer written.
func (h *harness) compactAll() {
	for range 2 {
		for h.CompactCaches(h.now.UnixMilli()) {
		}
	}
}

func measureHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// newFeedBoard has a million items, of which one in twenty is under a day old, with one tag on all, 1,000 others and 50,000 authors.
func newFeedBoard(b *testing.B) (*harness, *rand.Rand) {
	h := newDefinedBoard(b, noon, `{"timezone":"UTC","windows":["all"],"dimensions":["country"],
		"formulas":{"front":{"window":"all","score":"score / pow(age_hours + 2, 1.8)"}}}`)
	random := rand.New(rand.NewPCG(1, 2))
	h.recordAll(benchItemCount, func(i int) api.Event {
		return api.Event{
			Item: strconv.Itoa(i), Count: 1 + random.Int64N(1000), At: h.now.Add(-time.Duration(benchItemCount-i) * (20 * 24 * time.Hour / benchItemCount)),
			Tags: []string{"any", fmt.Sprint("t", i%1000), fmt.Sprint("author:", random.IntN(50_000))}, Dimensions: map[string]string{"country": strconv.Itoa(i % 50)},
		}
	})
	return h, random
}

// BenchmarkFeeds reads after every write of one event.
func BenchmarkFeeds(b *testing.B) {
	h, random := newFeedBoard(b)
	write := func() {
		h.recordAll(1, func(int) api.Event { return api.Event{Item: strconv.Itoa(random.IntN(benchItemCount))} })
	}
	var excluded []string
	for _, e := range must(h.top(api.Query{Limit: 400})).Entries {
		if e.Rank%2 == 0 {
			excluded = append(excluded, e.Item)
		}
	}
	deepPage := must(h.top(api.Query{Offset: 10_000}))
	for _, c := range []struct {
		name  string
		query api.Query
	}{
		{"plain", api.Query{}}, {"formula", api.Query{Window: "front"}}, {"dimension", api.Query{Dimension: "country:7"}},
		{"group", api.Query{GroupBy: "author"}}, {"filter", api.Query{AnyTags: []string{"t1", "t2"}, ExcludeTags: []string{"t3"}}},
		{"limit_per", api.Query{LimitPer: "author:2"}}, {"exclude 200", api.Query{ExcludeItems: excluded}},
		{"page 2", api.Query{Cursor: must(h.top(api.Query{})).Next}}, {"page 1000", api.Query{Cursor: deepPage.Next}},
	} {
		b.Run(c.name, func(b *testing.B) {
			must(h.top(c.query))
			for b.Loop() {
				write()
				must(h.top(c.query))
			}
		})
	}
	for _, maxAge := range []string{"", "1d"} {
		b.Run("next minute, max_age="+maxAge, func(b *testing.B) {
			for b.Loop() {
				h.now = h.now.Add(time.Minute)
				must(h.top(api.Query{Window: "front", MaxAge: maxAge}))
			}
		})
	}
	for _, c := range []struct {
		name string
		// The items that are read are spread over this many of the 1,000 tags, and ranked within tag, or else within that one.
		tagCount int
		tag      string
	}{{"one tag of all items", 1000, "any"}, {"1000 tags", 1000, ""}, {"one of 1000 tags", 1, ""}} {
		b.Run("rank within "+c.name, func(b *testing.B) {
			readRank := func(i int) {
				id := random.IntN(1000)*1000 + i%c.tagCount
				q := api.ItemQuery{Window: "all", Tag: cmp.Or(c.tag, "t"+strconv.Itoa(id%1000))}
				must(read(h, nil, func(r *Read) (api.Item, error) { return h.Item(r, strconv.Itoa(id), q) }))
			}
			for i := range 2000 {
				readRank(i)
			}
			for i := 0; b.Loop(); i++ {
				write()
				readRank(i)
			}
		})
	}
	b.Run("snapshot", func(b *testing.B) {
		must(h.top(api.Query{Offset: 10_000}))
		var longest time.Duration
		for b.Loop() {
			snapshot := new(Snapshot)
			must(read(h, write, func(r *Read) (struct{}, error) {
				defer func(start time.Time) { longest = max(longest, time.Since(start)) }(time.Now())
				return struct{}{}, h.FillSnapshot(r, api.Query{}, snapshot)
			}))
			snapshot.JSONLines(func([]byte) bool { return true })
			snapshot.Unpin()
			h.Release(snapshot)
		}
		b.ReportMetric(longest.Seconds()*1000, "ms-locked")
	})
}

// BenchmarkBackfill has ten years of daily charts over a million items.
func BenchmarkBackfill(b *testing.B) {
	h, random := newDefinedBoard(b, noon, `{"timezone":"UTC","windows":["day"]}`), rand.New(rand.NewPCG(1, 2))
	const eventsPerDay = 1000
	h.recordAll(3650*eventsPerDay, func(i int) api.Event {
		return api.Event{Item: strconv.Itoa(random.IntN(benchItemCount)), At: h.now.AddDate(0, 0, i/eventsPerDay-3650)}
	})
	b.Run("first chart", func(b *testing.B) {
		for b.Loop() {
			h.DropCaches()
			must(read(h, nil, func(r *Read) (api.Chart, error) { return h.Chart(r, api.ChartQuery{}) }))
		}
	})
	b.Run("hide 10000", func(b *testing.B) {
		patches := make([]api.Patch, 10_000)
		for b.Loop() {
			for i := range patches {
				patches[i] = api.Patch{Item: strconv.Itoa(random.IntN(benchItemCount)), Hidden: new(true)}
			}
			must(h.apply(EncodePatches(nil, patches)))
		}
	})
}

// BenchmarkScan ranks 100,000 items with no cache, with counts that fit each size of cell, and that fit none.
func BenchmarkScan(b *testing.B) {
	for _, count := range []int64{1, 1e4, 1e9, 5e9} {
		b.Run(fmt.Sprint("count=", count), func(b *testing.B) {
			const itemCount = 100_000
			h := newDefinedBoard(b, noon, `{"timezone":"UTC"}`)
			h.recordAll(itemCount*int(max(1, count/1e9)), func(i int) api.Event { return api.Event{Item: strconv.Itoa(i % itemCount), Count: min(count, 1e9)} })
			for b.Loop() {
				h.DropCaches()
				must(h.top(api.Query{Window: "all"}))
			}
		})
	}
}

// BenchmarkMidnight times the first 7- and 30-day lists of a new day, after 30 days of 100,000 events.
func BenchmarkMidnight(b *testing.B) {
	for name, fields := range map[string]string{"count": ``, "unique": `,"events":{"view":{"unique":true}}`, "max": `,"aggregate":"max"`} {
		b.Run(name, func(b *testing.B) {
			h, random := newDefinedBoard(b, noon, `{"timezone":"UTC"`+fields+`}`), rand.New(rand.NewPCG(1, 2))
			recordDay := func() {
				h.recordAll(100_000, func(i int) api.Event {
					if name == "max" {
						return api.Event{Item: strconv.Itoa(i), Value: decimal(random.Int64N(1e12))}
					}
					actor := random.IntN(200_000)
					return api.Event{Item: strconv.Itoa((actor*7919 + random.IntN(50)) % benchItemCount), Actor: strconv.Itoa(actor)}
				})
				readEveryWindow(h)
				h.now = h.now.AddDate(0, 0, 1)
			}
			for range 30 {
				recordDay()
			}
			for b.Loop() {
				must(h.top(api.Query{Window: "7d"}))
				must(h.top(api.Query{Window: "30d"}))
				b.StopTimer()
				recordDay()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkPlayers has a million players with one score each.
func BenchmarkPlayers(b *testing.B) {
	for _, ties := range []string{"id", "first"} {
		before, random := measureHeap(), rand.New(rand.NewPCG(1, 2))
		h := newDefinedBoard(b, noon, `{"timezone":"UTC","aggregate":"max","chart_size":1000000,"ties":"`+ties+`","seasons":{"s":{"from":"2025-07-01","to":"2025-07-11"}}}`)
		h.recordAll(benchItemCount, func(i int) api.Event {
			return api.Event{Item: strconv.Itoa(benchItemCount + i), Value: decimal(random.Int64N(10_000) * 1e6)}
		})
		for _, name := range h.Spec.Windows {
			must(h.top(api.Query{Window: name}))
		}
		h.compactAll()
		bytesPerPlayer := float64(measureHeap()-before) / benchItemCount
		b.Run("rank, ties="+ties, func(b *testing.B) {
			readRank := func() {
				id := strconv.Itoa(benchItemCount + random.IntN(benchItemCount))
				must(read(h, nil, func(r *Read) (api.Item, error) { return h.Item(r, id, api.ItemQuery{Window: "all"}) }))
			}
			readRank()
			for b.Loop() {
				readRank()
			}
			b.ReportMetric(bytesPerPlayer, "B/player")
		})
		closeSeason := sync.OnceValue(func() time.Duration { // a season closes once, whatever b.N is
			h.now = time.UnixMilli(h.charted[len(h.charted)-1].charts.CloseTime() - 1)
			var longest time.Duration
			for hasMore := true; hasMore; {
				start := time.Now()
				hasMore = h.CompactCaches(h.now.UnixMilli())
				longest = max(longest, time.Since(start))
			}
			h.recordAll(100, func(i int) api.Event { // late writes
				return api.Event{Item: strconv.Itoa(benchItemCount + i*997), Value: "20000", At: h.now.AddDate(0, 0, -1)}
			})
			h.now = h.now.Add(time.Millisecond)
			start := time.Now()
			h.tick()
			return max(longest, time.Since(start))
		})
		b.Run("close season, ties="+ties, func(b *testing.B) { b.ReportMetric(closeSeason().Seconds()*1000, "ms-locked") })
	}
}

// BenchmarkDeleteActor deletes one actor among ten million records.
func BenchmarkDeleteActor(b *testing.B) {
	before, random := measureHeap(), rand.New(rand.NewPCG(1, 2))
	h := newDefinedBoard(b, noon, `{"timezone":"UTC","events":{"like":{"once":true}}}`)
	const recordCount, actorCount = 10_000_000, 1_000_000
	h.recordAll(recordCount, func(int) api.Event {
		return api.Event{Item: strconv.Itoa(random.IntN(100_000)), Actor: strconv.Itoa(random.IntN(actorCount))}
	})
	bytesPerRecord := float64(measureHeap()-before) / recordCount
	for b.Loop() {
		must(h.apply(EncodeDeleteActor(nil, Key{}, strconv.Itoa(random.IntN(actorCount)), false)))
	}
	b.ReportMetric(bytesPerRecord, "B/record")
}

// BenchmarkDimensionPairs reports the memory of a pair of an item and one of 100,000 values.
func BenchmarkDimensionPairs(b *testing.B) {
	h := newDefinedBoard(b, noon, `{"timezone":"UTC","dimensions":["user"]}`)
	before := measureHeap()
	const pairCount = 2_000_000
	h.recordAll(pairCount, func(i int) api.Event {
		return api.Event{Item: strconv.Itoa(i % 10_007), Dimensions: map[string]string{"user": strconv.Itoa(i / 20)}}
	})
	must(h.top(api.Query{Window: "30d", Dimension: "user:1"}))
	b.ReportMetric(float64(measureHeap()-before)/pairCount, "B/pair")
	runtime.KeepAlive(h)
}

// BenchmarkFirstDeepRead reports the longest attempt, and so the longest wait of a write, while ten million items are first ordered.
func BenchmarkFirstDeepRead(b *testing.B) {
	const itemCount = 10_000_000
	h, random := newDefinedBoard(b, noon, `{"timezone":"UTC"}`), rand.New(rand.NewPCG(1, 2))
	h.recordAll(itemCount, func(i int) api.Event { return api.Event{Item: strconv.Itoa(i), Count: 1 + random.Int64N(100)} })
	write := func() {
		h.recordAll(1, func(int) api.Event { return api.Event{Item: strconv.Itoa(random.IntN(itemCount))} })
	}
	var longest time.Duration
	for b.Loop() {
		h.DropCaches()
		must(read(h, write, func(r *Read) (*api.Page, error) {
			defer func(start time.Time) { longest = max(longest, time.Since(start)) }(time.Now())
			return h.Top(r, api.Query{Window: "7d", Offset: itemCount / 2})
		}))
	}
	b.ReportMetric(longest.Seconds()*1000, "ms-locked")
}
