package cluster

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rankd/rankd/cluster/meshtest"
	"github.com/rankd/rankd/engine"
)

// A longOperation prepares a database, and returns the operation.
type longOperation func(b *testing.B, db *engine.DB) func(context.Context) error

// BenchmarkIsolation reports the longest wait of a write or a read on one board,
// or of the statistics, while a long operation runs elsewhere. On three nodes they go through a follower,
// and all three share this process's cores. Run it with -benchtime 1x.
func BenchmarkIsolation(b *testing.B) {
	for _, c := range []struct {
		name    string
		prepare longOperation
	}{
		{"hide", prepareHide}, {"first-chart", prepareFirstChart}, {"first-close", prepareFirstClose}, {"drop-type", prepareDropType},
		{"remove-once", prepareRemoveOnce}, {"large-total", prepareLargeTotal}, {"union", prepareUnion},
	} {
		start := time.Date(2025, time.March, 10, 12, 0, 0, 0, time.UTC)
		b.Run(c.name+"/nodes=1", func(b *testing.B) {
			db, err := engine.Open(b.TempDir(), &engine.Options{TestClock: start})
			mustSucceedIn(b, err)
			defer db.Close()
			measureLongestWait(b, db, c.prepare)
		})
		b.Run(c.name+"/nodes=3", func(b *testing.B) {
			// Each node gets as many threads as a process of its own would.
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3 * runtime.GOMAXPROCS(0)))
			cluster := newTestCluster(b, meshtest.New(b, 3))
			for _, node := range cluster.nodes {
				node.testClock = start
			}
			cluster.startVoters()
			measureLongestWait(b, cluster.nodes[1].db, c.prepare)
		})
	}
}

func mustSucceedIn(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func measureLongestWait(b *testing.B, db *engine.DB, prepare longOperation) {
	ctx, other := b.Context(), db.Board("other")
	mustSucceedIn(b, other.Define(ctx, engine.Definition{Timezone: "UTC"}))
	var longestWait time.Duration
	for b.Loop() {
		b.StopTimer()
		operation := prepare(b, db)
		b.StartTimer()
		running, stop := context.WithCancel(ctx)
		var client sync.WaitGroup
		client.Go(func() {
			for i := 0; running.Err() == nil; i++ {
				start := time.Now()
				var err error
				switch i % 3 {
				case 0:
					_, err = other.Record(ctx, engine.Event{Item: "a"})
				case 1:
					_, err = other.Top(ctx, engine.Query{})
				default:
					db.Stats()
				}
				longestWait = max(longestWait, time.Since(start))
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
		err := operation(ctx)
		stop()
		client.Wait()
		mustSucceedIn(b, err)
	}
	b.ReportMetric(longestWait.Seconds()*1000, "longest-wait-ms")
}

// loadBusyBoard defines the board "busy" anew, and records count events.
func loadBusyBoard(b *testing.B, db *engine.DB, definition engine.Definition, count int, newEvent func(i int) engine.Event) *engine.Board {
	busy := db.Board("busy")
	_ = busy.Drop(b.Context()) // it exists only after the first iteration
	mustSucceedIn(b, busy.Define(b.Context(), definition))
	events := make([]engine.Event, 10_000)
	for start := 0; start < count; start += len(events) {
		for i := range events {
			events[i] = newEvent(start + i)
		}
		_, err := busy.Record(b.Context(), events...)
		mustSucceedIn(b, err)
	}
	return busy
}

func loadTenYears(b *testing.B, db *engine.DB, windows ...string) *engine.Board {
	now := db.Now()
	return loadBusyBoard(b, db, engine.Definition{Timezone: "UTC", Windows: windows}, 3650*600, func(i int) engine.Event {
		return engine.Event{Item: strconv.Itoa(i * 7919 % 20_000), At: now.AddDate(0, 0, -2-i/600)}
	})
}

func prepareHide(b *testing.B, db *engine.DB) func(context.Context) error {
	busy := loadTenYears(b, db, "day", "week", "all")
	patches := make([]engine.Patch, 10_000)
	for i := range patches {
		patches[i] = engine.Patch{Item: strconv.Itoa(i), Hidden: new(true)}
	}
	return func(ctx context.Context) error { return busy.Patch(ctx, patches...) }
}

func prepareFirstChart(b *testing.B, db *engine.DB) func(context.Context) error {
	busy := loadTenYears(b, db, "day", "week", "all")
	return func(ctx context.Context) error {
		_, err := busy.Chart(ctx, engine.ChartQuery{Window: "day", At: db.Now().AddDate(0, 0, -2).Format(time.DateOnly)})
		return err
	}
}

func prepareFirstClose(b *testing.B, db *engine.DB) func(context.Context) error {
	busy := loadTenYears(b, db, "day", "week", "all")
	return func(ctx context.Context) error {
		if err := db.SetClock(ctx, db.Now().AddDate(0, 0, 8)); err != nil {
			return err
		}
		_, err := busy.Record(ctx, engine.Event{Item: "a"})
		return err
	}
}

func prepareDropType(b *testing.B, db *engine.DB) func(context.Context) error {
	definition, now := engine.Definition{Timezone: "UTC", Events: map[string]engine.EventType{"view": {}, "like": {}}}, db.Now()
	busy := loadBusyBoard(b, db, definition, 3650*600, func(i int) engine.Event {
		return engine.Event{Item: strconv.Itoa(i * 7919 % 20_000), Type: []string{"view", "like"}[i%2], At: now.AddDate(0, 0, -i/600)}
	})
	delete(definition.Events, "like")
	return func(ctx context.Context) error { return busy.Redefine(ctx, definition) }
}

// prepareLargeTotal fills every bucket of the longest rolling windows, with a total that makes each batch check its items' limits.
func prepareLargeTotal(b *testing.B, db *engine.DB) func(context.Context) error {
	definition, now := engine.Definition{Timezone: "UTC", Windows: []string{"744h", "1440m"}}, db.Now()
	busy := loadBusyBoard(b, db, definition, 500_000, func(i int) engine.Event {
		age := []time.Duration{time.Duration(i/2%744) * time.Hour, time.Duration(i/2%1440) * time.Minute}[i%2]
		return engine.Event{Item: strconv.Itoa(i % 10_007), Count: 10_000_000, At: now.Add(-age)}
	})
	events := make([]engine.Event, 10_000)
	for i := range events {
		events[i].Item = strconv.Itoa(i)
	}
	return func(ctx context.Context) error {
		_, err := busy.Record(ctx, events...)
		return err
	}
}

func prepareRemoveOnce(b *testing.B, db *engine.DB) func(context.Context) error {
	definition := engine.Definition{Timezone: "UTC", Events: map[string]engine.EventType{"like": {Once: true}}}
	busy := loadBusyBoard(b, db, definition, 10_000_000, func(i int) engine.Event {
		return engine.Event{Item: strconv.Itoa(i % 1000), Actor: strconv.Itoa(i)}
	})
	definition.Events = map[string]engine.EventType{"like": {}}
	return func(ctx context.Context) error { return busy.Redefine(ctx, definition) }
}

func prepareUnion(b *testing.B, db *engine.DB) func(context.Context) error {
	members := make([]engine.Scored, 10_000)
	for start := 0; start < 1_000_000; start += len(members) {
		for i := range members {
			members[i] = engine.Scored{Name: strconv.Itoa(start + i), Score: float64(i)}
		}
		_, err := db.Set("source").Add(b.Context(), members...)
		mustSucceedIn(b, err)
	}
	return func(ctx context.Context) error {
		_, err := db.Do(ctx, "ZUNIONSTORE", "union", 1, "source")
		return err
	}
}
