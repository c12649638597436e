package admission

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/cache"
)

const (
	mib   = 1 << 20
	limit = 256 * mib
)

// A fakeHeap holds data and caches, and no garbage.
type fakeHeap struct {
	data, caches, live atomic.Int64
	collectionCount    atomic.Uint64
}

func (h *fakeHeap) Read() (int64, int64, uint64) {
	return h.data.Load() + h.caches.Load(), h.live.Load(), h.collectionCount.Load()
}

func (h *fakeHeap) Collect() {
	h.live.Store(h.data.Load() + h.caches.Load())
	h.collectionCount.Add(1)
}

func runWithController(t *testing.T, test func(*testing.T, *Controller, *fakeHeap)) {
	synctest.Test(t, func(t *testing.T) {
		heap, budget := new(fakeHeap), cache.NewBudget()
		c := New(Config{
			MaxMemory: limit, Heap: heap, Budget: budget, Logger: slog.New(slog.DiscardHandler),
			TrimCaches:  func() {},
			EvictCaches: func() { budget.Evict(0, func(_ any, f func()) { f() }) },
			CheckDisk:   func() error { return nil },
		})
		go c.Run(t.Context())
		test(t, c, heap)
	})
}

func TestConcurrentWritesStayWithinTheLimit(t *testing.T) {
	for _, size := range []int64{70 * mib, 900 << 10} {
		runWithController(t, func(t *testing.T, c *Controller, heap *fakeHeap) {
			var writers sync.WaitGroup
			for range 400 {
				writers.Go(func() {
					reservation, err := c.Reserve(t.Context(), size)
					if err != nil {
						if !errors.Is(err, api.ErrFull) {
							t.Error(err)
						}
						return
					}
					time.Sleep(time.Second)
					heap.data.Add(size)
					reservation.Release()
				})
			}
			writers.Wait()
			if used := heap.data.Load(); used > limit+limit/8 || used < limit-size {
				t.Errorf("writes of %d bytes used %d MiB", size, used/mib)
			}
		})
	}
}

func TestOverestimatesDelayWritesButRefuseNone(t *testing.T) {
	runWithController(t, func(t *testing.T, c *Controller, heap *fakeHeap) {
		heap.data.Store(100 * mib)
		heap.Collect()
		var writers sync.WaitGroup
		for range 20 {
			writers.Go(func() {
				reservation, err := c.Reserve(t.Context(), 150*mib)
				if err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second)
				reservation.Release()
			})
		}
		synctest.Wait()
		start := time.Now()
		if _, err := c.Reserve(t.Context(), 1000); err != nil || time.Since(start) > 0 {
			t.Errorf("a small write waited %v behind large ones: %v", time.Since(start), err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := c.Reserve(ctx, 150*mib); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a cancelled wait gave %v", err)
		}
		writers.Wait()
	})
}

func TestCachesAreEvictedBeforeAWriteIsRefused(t *testing.T) {
	runWithController(t, func(t *testing.T, c *Controller, heap *fakeHeap) {
		heap.data.Store(200 * mib)
		heap.caches.Store(100 * mib)
		c.config.Budget.NewAccount("b").Add(mib, 1, func() { heap.caches.Store(0) }) // far below its real size
		heap.Collect()
		time.Sleep(measureInterval)
		if _, err := c.Reserve(t.Context(), 1000); err != nil || heap.caches.Load() != 0 {
			t.Errorf("error %v with %d bytes cached", err, heap.caches.Load())
		}
	})
}

func TestFullNodeRecoversAfterDeletes(t *testing.T) {
	runWithController(t, func(t *testing.T, c *Controller, heap *fakeHeap) {
		heap.data.Store(limit + mib)
		heap.Collect()
		time.Sleep(measureInterval)
		if _, err := c.Reserve(t.Context(), 1000); !errors.Is(err, api.ErrFull) || c.Check() == nil {
			t.Fatalf("a full node gave %v", err)
		}
		heap.data.Store(limit / 2)
		for range 5 {
			time.Sleep(time.Second)
			_ = c.Check()
		}
		if _, err := c.Reserve(t.Context(), 1000); err != nil {
			t.Error(err)
		}
	})
}

func TestStopEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Config{MaxMemory: limit, Heap: new(fakeHeap), Budget: cache.NewBudget(), CheckDisk: func() error { return nil }})
		ctx, stop := context.WithCancel(t.Context())
		go c.Run(ctx)
		c.ForceReserve(limit)
		time.AfterFunc(time.Second, stop)
		if _, err := c.Reserve(context.Background(), limit); !errors.Is(err, api.ErrUnavailable) {
			t.Errorf("the waiting write gave %v", err)
		}
	})
}
