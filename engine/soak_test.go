package engine

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/wal"
)

// measureHeap lets maintenance finish and takes a checkpoint, then returns the process's live heap.
func (r *testEnv) measureHeap() (heap int64) {
	r.maintainPartitions(r.ctx, true)
	r.maintainPartitions(r.ctx, true) // compacts what the first round found unchanged
	r.must(r.getDurable().Checkpoint())
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func measureDir(dir string) (size int64) {
	mustSucceed(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil { // the log may have just renamed it
				size += info.Size()
			}
		}
		return err
	}))
	return size
}

// Every event has a new id and a new actor, every request a new idempotency
// key, and each item lives for two days. With RANKD_SOAK set it is 100 million
// events over a year.
func TestSoakLevelsOff(t *testing.T) {
	days, batchesADay, batch := 120, 2, 2000
	opt := Options{disk: machine.DiskConfig{WAL: wal.Options{SegmentSize: 256 << 10}}}
	switch {
	case os.Getenv("RANKD_SOAK") != "":
		days, batchesADay, batch, opt = 365, 274, 1000, Options{}
	case testing.Short():
		t.Skip("slow under the race detector")
	}
	itemsADay, step := batchesADay*batch/5, 24*time.Hour/time.Duration(batchesADay)

	r := newUnopenedEnv(t, t.TempDir(), opt)
	r.open()
	base := r.measureHeap()
	r.must(r.posts.Define(r.ctx, Definition{
		Timezone: "America/New_York", Retain: "7d", Windows: []string{"7d", "week", "24h", "last200", "hot1h"}, ChartSize: 10,
		Events: map[string]EventType{"view": {Cooldown: "10m"}},
	}))
	rng, events, sent := rand.New(rand.NewPCG(1, 2)), make([]Event, batch), 0
	var memory, disk, items []int64 // a sample each week, so that all fall on one weekday
	for day := range days {
		for range batchesADay {
			for i := range events {
				sent++
				n := strconv.Itoa(sent)
				events[i] = Event{Item: strconv.Itoa(day*itemsADay + rng.IntN(2*itemsADay)), ID: n, Actor: n}
			}
			outcome, err := r.posts.Record(WithKey(r.ctx, strconv.Itoa(sent)), events...)
			if err != nil || outcome.Counted != batch {
				t.Fatalf("day %d: %+v, %v", day, outcome, err)
			}
			r.advanceClock(step)
		}
		if page, err := r.posts.Top(r.ctx, Query{}); err != nil || len(page.Entries) != 10 {
			t.Fatalf("day %d: %+v, %v", day, page, err)
		}
		if day%7 == 6 {
			memory, disk, items = append(memory, r.measureHeap()-base), append(disk, measureDir(r.dir)), append(items, int64(r.Stats().Items))
		}
	}

	t.Logf("%d events over %d days", sent, days)
	for what, samples := range map[string][]int64{"items": items, "memory": memory, "disk": disk} {
		quarter := len(samples) / 4
		early, late := slices.Max(samples[quarter:2*quarter]), slices.Max(samples[len(samples)-quarter:])
		t.Logf("%s: at most %d in the second quarter and %d in the last", what, early, late)
		if late > early+early/4 { // what never levelled off would have doubled
			t.Errorf("%s keeps growing, week by week: %v", what, samples)
		}
	}
}

// BenchmarkSizing gives the figures of docs/sizing.md: what one more of each
// thing adds to the live heap and to a checkpoint's chunks. Run it with -benchtime 1x.
func BenchmarkSizing(b *testing.B) {
	const n = 1_000_000
	name := func(i int) string { return strconv.Itoa(10_000_000 + i) } // 8 bytes
	events := func(count int, event func(i int) Event) func(*testEnv) {
		return func(r *testEnv) {
			batch := make([]Event, 0, 10_000)
			for i := range count {
				batch = append(batch, event(i))
				if len(batch) == cap(batch) || i == count-1 {
					_, err := r.posts.Record(r.ctx, batch...)
					r.must(err)
					batch = batch[:0]
				}
			}
		}
	}
	views := func(count int) func(*testEnv) {
		return events(count, func(i int) Event { return Event{Item: name(i), Type: "view"} })
	}
	read := func(r *testEnv, offset int, windows ...string) {
		for _, window := range windows {
			_, err := r.posts.Top(r.ctx, Query{Window: window, Offset: offset})
			r.must(err)
		}
	}
	tops := func(r *testEnv) { read(r, 0, "day", "7d", "30d", "all") }
	define := func(definition Definition) func(*testEnv) {
		definition.Timezone = "UTC"
		return func(r *testEnv) { r.must(errors.Join(r.posts.Drop(r.ctx), r.posts.Define(r.ctx, definition))) }
	}
	redefine := func(change func(*Definition)) func(*testEnv) {
		return func(r *testEnv) {
			definition := must(r.posts.Info(r.ctx)).Definition
			change(&definition)
			r.must(r.posts.Define(r.ctx, definition))
			views(n)(r)
			tops(r)
		}
	}
	for _, c := range []struct {
		thing       string
		count       int
		before, add func(*testEnv)
	}{
		{"item", n, views(1), func(r *testEnv) { views(n)(r); tops(r) }},
		{"item-day", 10 * n, func(r *testEnv) { views(n)(r); tops(r) }, func(r *testEnv) {
			// 100 earlier days, on each of which one item in ten had a view.
			events(10*n, func(i int) Event {
				day := i / (n / 10)
				return Event{Item: name(i%(n/10)*10 + day%10), Type: "view", At: getStartTime().AddDate(0, 0, -1-day)}
			})(r)
		}},
		{"ranked-item", n, func(r *testEnv) { views(n)(r); tops(r) }, func(r *testEnv) { read(r, n-10, "7d") }},
		{"like", n, views(1000), events(n, func(i int) Event { return Event{Item: name(i % 1000), Type: "like", Actor: name(i / 7)} })},
		{"cooldown", n, views(1000), events(n, func(i int) Event { return Event{Item: name(i % 1000), Type: "visit", Actor: name(i)} })},
		{"id", n, views(1000), events(n, func(i int) Event { return Event{Item: name(i % 1000), Type: "view", ID: name(i)} })},
		{"remembered-event", n, views(1000), events(n, func(i int) Event { return Event{Item: name(i % 1000), Type: "view", Actor: name(i)} })},
		{"event-type", n, func(r *testEnv) { views(n)(r); tops(r) }, redefine(func(d *Definition) { d.Events["extra"] = EventType{} })},
		{"hot-window", n, func(r *testEnv) { views(n)(r); tops(r) }, redefine(func(d *Definition) { d.Windows = append(d.Windows, "hot1h") })},
		{"unique-visit", n / 4, define(Definition{Events: map[string]EventType{"view": {Unique: true}}}), events(n/4, func(i int) Event {
			return Event{Item: name(i % 1000), Actor: name(i / 7)}
		})},
		{"value-item", n / 4, define(Definition{Aggregate: "max"}), func(r *testEnv) {
			events(n/4, func(i int) Event { return Event{Item: name(i), Value: "12.5"} })(r)
			tops(r)
		}},
		{"dimension-pair", n / 4, define(Definition{Dimensions: []string{"country"}}), events(n/4, func(i int) Event {
			return Event{Item: name(i / 100), Dimensions: map[string]string{"country": name(i % 100)}}
		})},
		{"idempotency-key", n / 20, views(1), func(r *testEnv) {
			for i := range n / 20 {
				_, err := r.posts.Record(WithKey(r.ctx, name(i)), Event{Item: name(0), Type: "view"})
				r.must(err)
			}
		}},
		{"board", 10_000, views(1), func(r *testEnv) {
			for i := range 10_000 {
				board := r.Board(name(i))
				r.must(board.Define(r.ctx, Definition{Timezone: "America/New_York"}))
				_, err := board.Record(r.ctx, Event{Item: "a"})
				r.must(err)
			}
		}},
		{"set-member", n, views(1), func(r *testEnv) {
			for i := 0; i < n; i += 1000 {
				args := []any{"ZADD", "z"}
				for j := i; j < i+1000; j++ {
					args = append(args, j*7919%n, name(j))
				}
				r.command(args...)
			}
		}},
	} {
		b.Run(c.thing, func(b *testing.B) {
			for b.Loop() {
				r := newUnopenedEnv(b, b.TempDir(), Options{})
				r.open()
				r.must(r.posts.Define(r.ctx, Definition{
					Timezone: "UTC", Events: map[string]EventType{"view": {}, "like": {Once: true}, "visit": {Cooldown: "10m"}},
				}))
				c.before(r)
				memory, disk := r.measureHeap(), r.storage.Stats().Checkpoint.Bytes
				c.add(r)
				b.ReportMetric(float64(r.measureHeap()-memory)/float64(c.count), "memory-B")
				b.ReportMetric(float64(r.storage.Stats().Checkpoint.Bytes-disk)/float64(c.count), "disk-B")
				r.must(r.Close())
			}
		})
	}
}
