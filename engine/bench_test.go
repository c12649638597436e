package engine

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// newFourWindowEnv is a board of 100,000 items, and a batch of events for it.
func newFourWindowEnv(t testing.TB, dir string) (*testEnv, []Event) {
	r := newUnopenedEnv(t, dir, Options{})
	r.opt.Clock = nil
	r.open()
	r.must(r.posts.Define(r.ctx, Definition{Timezone: "UTC"}))
	const items = 100_000
	events := make([]Event, items)
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2 { // so that the events do not come in the order of their rows
		for i, n := range rng.Perm(items) {
			events[i].Item = strconv.Itoa(1_000_000 + n)
		}
		_, err := r.posts.Record(r.ctx, events...)
		r.must(err)
	}
	return r, events
}

func TestBatchInMemoryAllocatesNothingForEachEvent(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties pools")
	}
	r, events := newFourWindowEnv(t, "")
	// The count is the whole process's, and maintenance may disturb a round. An allocation in each batch would show in all.
	// A large batch starts a goroutine, which allocates.
	for eventCount, limit := range map[int]float64{50: 0, 1000: 8} {
		allocationCount := limit + 1
		for round := 0; round < 20 && allocationCount > limit; round++ {
			allocationCount = testing.AllocsPerRun(100, func() { _, _ = r.posts.Record(r.ctx, events[:eventCount]...) })
		}
		if allocationCount > limit {
			t.Errorf("a batch of %d events makes %v allocations, expected at most %v", eventCount, allocationCount, limit)
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	for _, c := range []struct {
		storage        string
		writers, batch int
	}{{"memory", 1, 1}, {"memory", 1, 1000}, {"disk", 1, 1}, {"disk", 50, 1}, {"disk", 4, 1000}} {
		b.Run(fmt.Sprintf("%s/writers=%d/batch=%d", c.storage, c.writers, c.batch), func(b *testing.B) {
			dir := ""
			if c.storage == "disk" {
				dir = b.TempDir()
			}
			r, events := newFourWindowEnv(b, dir)
			before := r.machine.Applied()
			b.ReportAllocs()
			b.ResetTimer()
			var sent atomic.Int64
			var writers sync.WaitGroup
			for range c.writers {
				writers.Go(func() {
					for n := int(sent.Add(1)); n <= b.N; n = int(sent.Add(1)) {
						if _, err := r.posts.Record(r.ctx, events[n*c.batch%len(events):][:c.batch]...); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			writers.Wait()
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.batch), "ns/event")
			b.ReportMetric(float64(b.N)/float64(r.machine.Applied()-before), "writes/entry")
		})
	}
}

func BenchmarkRepeatedTopTen(b *testing.B) {
	r, _ := newFourWindowEnv(b, "")
	b.ReportAllocs()
	for b.Loop() {
		if page, err := r.posts.Top(r.ctx, Query{Window: "7d"}); err != nil || len(page.Entries) != 10 {
			b.Fatal(page, err)
		}
	}
}

func BenchmarkOpenMemoryAndClose(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		db, err := OpenMemory(nil)
		if err != nil {
			b.Fatal(err)
		}
		if err := db.Close(); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkIdleBoards reports the memory of 100,000 boards, and the processor time of each second in which nothing happens.
func BenchmarkIdleBoards(b *testing.B) {
	r := newTestEnv(b, "", Options{})
	for i := range 100_000 {
		board := r.Board(strconv.Itoa(i))
		r.must(board.Define(r.ctx, Definition{Timezone: "UTC"}))
		must(board.Record(r.ctx, Event{Item: "a"}))
	}
	r.maintainPartitions(r.ctx, true)
	r.maintainPartitions(r.ctx, true)
	for b.Loop() {
		r.advanceClock(time.Millisecond)
		r.maintainPartitions(r.ctx, true)
	}
	runtime.GC()
	b.ReportMetric(float64(r.Stats().Memory)/100_000, "B/board")
}

// readBusySeconds returns the processor time that goroutines have used, without the collector's.
func readBusySeconds() float64 {
	runtime.GC() // updates the metric
	samples := []metrics.Sample{{Name: "/cpu/classes/user:cpu-seconds"}}
	metrics.Read(samples)
	return samples[0].Value.Float64()
}

// BenchmarkBoardsInParallel shows how many cores the writes to several boards use.
func BenchmarkBoardsInParallel(b *testing.B) {
	for _, boardCount := range []int{1, 2} {
		b.Run(fmt.Sprint("boards=", boardCount), func(b *testing.B) {
			r, events := newFourWindowEnv(b, b.TempDir())
			var sent atomic.Int64
			var writers sync.WaitGroup
			for i := range boardCount {
				board := r.Board(strconv.Itoa(i))
				r.must(board.Define(r.ctx, Definition{Timezone: "UTC", Windows: []string{"7d", "24h", "60m", "hot1h", "hot6h"}}))
				must(board.Record(r.ctx, events...))
			}
			busyBefore := readBusySeconds()
			b.ResetTimer()
			for i := range 8 {
				writers.Go(func() {
					board := r.Board(strconv.Itoa(i % boardCount))
					for n := int(sent.Add(1)); n <= b.N; n = int(sent.Add(1)) {
						must(board.Record(r.ctx, events[n%20*5000:][:5000]...))
					}
				})
			}
			writers.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*5000), "ns/event")
			b.ReportMetric((readBusySeconds()-busyBefore)/b.Elapsed().Seconds(), "cores")
		})
	}
}
