package board

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

const shopDefinition = `{"timezone":"UTC","events":{"view":{},"like":{"weight":3},"join":{"weight":5}}}`

// generateBodies returns bodyCount requests of 1,000 events, spread evenly over itemCount items.
func generateBodies(bodyCount, itemCount int, seed uint64) (bodies [][]byte) {
	r := rand.New(rand.NewPCG(seed, 0))
	for range bodyCount {
		var body []byte
		for range 1000 {
			body = fmt.Appendf(body, `{"item":"%d","type":%q}`, 1e6+r.IntN(itemCount), [...]string{"view", "view", "view", "view", "like", "join"}[r.IntN(6)])
		}
		bodies = append(bodies, body)
	}
	return bodies
}

func readEveryWindow(h *harness) {
	for _, w := range h.windows {
		must(h.top(api.Query{Window: w.Name}))
	}
}

func TestRecordingAllocatesNothingForEachEvent(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties pools")
	}
	h := newDefinedBoard(t, noon, shopDefinition)
	body, events := generateBodies(1, 100, 1)[0], make([]api.Event, 1000)
	for i := range events {
		events[i] = api.Event{Item: strconv.Itoa(i % 100), Type: "view"}
	}
	readEveryWindow(h)
	var change []byte
	allocations := testing.AllocsPerRun(200, func() {
		change = must(EncodeEventsJSON(change[:0], Key{}, api.RecordOptions{}, body))
		must(h.Apply(change, h.now.UnixMilli()))
		change = must(EncodeEvents(change[:0], Key{}, api.RecordOptions{}, events))
		must(h.Apply(change, h.now.UnixMilli()))
	})
	if allocations > 20 { // compacting the day's page, now and then
		t.Errorf("2,000 events took %v allocations", allocations)
	}
}

func newMonthBoard(b *testing.B) *harness {
	h := newDefinedBoard(b, noon, shopDefinition)
	for d := range 30 {
		h.now = h.now.AddDate(0, 0, 1)
		recordDay(h, uint64(d))
	}
	return h
}

func recordDay(h *harness, seed uint64) {
	for _, body := range generateBodies(100, 1e6, seed) {
		must(h.post(string(body)))
	}
	h.compactAll()
	readEveryWindow(h)
}

func BenchmarkMonth(b *testing.B) {
	h := newMonthBoard(b)
	b.Run("top", func(b *testing.B) {
		for b.Loop() {
			must(h.Top(&Read{Now: h.now.UnixMilli()}, api.Query{Window: "7d"}))
		}
	})
	b.Run("rank", func(b *testing.B) {
		rank := func(i int) {
			item := string(h.items.Name(uint32(i * 7919 % h.items.Len())))
			must(read(h, nil, func(r *Read) (api.Item, error) { return h.Item(r, item, api.ItemQuery{Window: "30d"}) }))
		}
		rank(1)
		for i := 0; b.Loop(); i++ {
			rank(i)
		}
	})
	b.Run("reorder", func(b *testing.B) {
		for b.Loop() {
			h.caches.dropListsWhere(func(*cachedList) bool { return true })
			must(h.top(api.Query{Window: "30d"}))
		}
	})
	b.Run("reorder all", func(b *testing.B) {
		for b.Loop() {
			h.caches.dropListsWhere(func(*cachedList) bool { return true })
			must(h.top(api.Query{Window: "30d", Offset: 1e5}))
		}
	})
	b.Run("resum", func(b *testing.B) {
		for b.Loop() {
			h.DropCaches()
			must(h.top(api.Query{Window: "30d"}))
		}
	})
	b.Run("midnight", func(b *testing.B) {
		for day := uint64(30); b.Loop(); day++ {
			b.StopTimer()
			h.now = h.now.AddDate(0, 0, 1)
			b.StartTimer()
			h.tick()
			must(h.top(api.Query{Window: "7d"}))
			must(h.top(api.Query{Window: "30d"}))
			b.StopTimer()
			recordDay(h, day)
			b.StartTimer()
		}
	})
	b.Run("load", func(b *testing.B) {
		h.checkpoint()
		for b.Loop() {
			must(restore(h.chunks))
		}
	})
}

// BenchmarkIngest sends batches of 1,000 events over a million items, half of
// which exist, and two million actors. It reads the top ten after every 16.
// Each batch is generated beforehand, so give a count, as in -benchtime 2000x.
func BenchmarkIngest(b *testing.B) {
	const typed, withActor = `{"item":"%[1]d","type":%[2]q`, `,"actor":%[3]d`
	for _, c := range []struct {
		name, definition, eventFormat string
		isSkewed                      bool
	}{
		{"plain", `"events":{"view":{},"like":{"weight":3}}`, typed + `}`, true},
		{"uniform", `"events":{"view":{},"like":{"weight":3}}`, typed + `}`, false},
		{"filtered", `"events":{"view":{"cooldown":"10m"},"like":{"once":true}}`, typed + withActor + `,"id":%[4]d}`, true},
		{"unique", `"events":{"view":{"unique":true},"like":{"unique":true}}`, typed + withActor + `}`, true},
		{"best", `"aggregate":"max"`, `{"item":"%[1]d","value":%[4]d}`, false},
		{"dimensions", `"events":{"view":{},"like":{"weight":3}},"dimensions":["country","device"]`, typed + `,"dimensions":{"country":"c%[5]d","device":"d%[6]d"}}`, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			const warmUpCount = 500
			h, random := newDefinedBoard(b, noon, `{"timezone":"UTC",`+c.definition+`}`), rand.New(rand.NewPCG(1, 2))
			zipf := rand.NewZipf(random, 1.01, 1, 1e6-1)
			bodies := make([][]byte, b.N+min(b.N, warmUpCount))
			for i := range 1000 * len(bodies) {
				item, typeName, actor := random.Uint64N(1e6), "view", random.IntN(2e6)
				if c.isSkewed && i/1000 >= len(bodies)-b.N {
					item = zipf.Uint64() * 7919 % 1e6
				}
				if random.IntN(8) == 0 {
					typeName = "like"
				}
				bodies[i/1000] = fmt.Appendf(bodies[i/1000], c.eventFormat, 1e6+item, typeName, actor, random.Int64N(1<<40), actor%50, actor%3)
			}
			var change []byte
			var parsing, applying, reading time.Duration
			for i, body := range bodies {
				if i == len(bodies)-b.N {
					parsing, applying, reading = 0, 0, 0
					b.ResetTimer()
				}
				h.now = h.now.Add(time.Millisecond)
				parsing += measureTime(func() { change = must(EncodeEventsJSON(change[:0], Key{}, api.RecordOptions{}, body)) })
				applying += measureTime(func() { must(h.Apply(change, h.now.UnixMilli())) })
				if i%16 == 0 {
					reading += measureTime(func() { must(h.top(api.Query{Window: "7d"})) })
				}
			}
			for unit, duration := range map[string]time.Duration{"parse": parsing, "apply": applying, "read": reading} {
				b.ReportMetric(float64(duration)/float64(1000*b.N), unit+"-ns/event")
			}
		})
	}
}

func measureTime(run func()) time.Duration {
	start := time.Now()
	run()
	return time.Since(start)
}
