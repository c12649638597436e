package admission

import (
	"context"
	"time"

	"github.com/rankd/rankd/engine/ctxtime"
)

func (c *Controller) refresh(now time.Duration) {
	if now >= c.expiry {
		c.measure(now)
	}
}

func (c *Controller) measure(now time.Duration) {
	allocated, live, collectionCount := c.config.Heap.Read()
	cacheSize := c.config.Budget.Size()
	if collectionCount != c.collectionCount {
		c.collectionCount, c.live, c.data = collectionCount, live, max(live-cacheSize, 0)
		c.sinceCollection = c.sinceMeasurement // these may have finished after it
	}
	c.allocated, c.sinceMeasurement, c.expiry = max(allocated-cacheSize, 0), 0, now+measureInterval
	c.setCacheLimit()
	if c.isFull && c.data <= c.limit {
		c.isFull = false
		c.config.Logger.Info("memory is available again; accepting all writes")
	}
	if c.allocated > c.limit || c.data > c.limit {
		notify(c.collectionNeeded) // only a collection can tell how much of it is garbage
	}
}

func (c *Controller) checkDisk(now time.Duration) error {
	if int64(now) >= c.diskExpiry.Load() && c.diskMu.TryLock() {
		err := c.config.CheckDisk()
		previous := c.diskErr.Swap(&err)
		if wasShort := previous != nil && *previous != nil; err != nil && !wasShort {
			c.config.Logger.Warn("refusing writes that need disk space", "cause", err)
		} else if err == nil && wasShort {
			c.config.Logger.Info("disk space is available again; accepting all writes")
		}
		c.diskExpiry.Store(int64(now + measureInterval))
		c.diskMu.Unlock()
	}
	if err := c.diskErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Run forces a collection whenever a decision needs one, until ctx ends.
// After that Reserve refuses a write that would wait.
func (c *Controller) Run(ctx context.Context) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.isStopped = true
		c.wakeWaiters()
	}()
	var pause <-chan time.Time // non-nil after a collection, until one that is not awaited may run
	for {
		needed := c.collectionNeeded
		if pause != nil {
			needed = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-pause:
			pause = nil
			continue
		case <-needed:
		case <-c.collectionAwaited:
		}
		start := time.Now()
		c.collect()
		duration := time.Since(start)
		pause = time.After(max(collectionPause*duration, measureInterval))
		ctxtime.Sleep(ctx, duration) // collections take at most half of the time
	}
}

// collect measures the data. Before it lets a write be refused it evicts the
// caches, so that an error in their estimated size cannot cause the refusal.
func (c *Controller) collect() {
	c.mu.Lock()
	c.forcedStarted++
	largestEstimate := c.largestWaiter
	c.largestWaiter = 0
	c.mu.Unlock()

	isRefusing := c.collectAndMeasure(largestEstimate)
	if isRefusing && c.config.Budget.Size() > 0 {
		c.config.EvictCaches()
		c.collectAndMeasure(largestEstimate)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isFull && c.data > c.limit && c.largeInFlight == 0 {
		c.isFull = true
		c.config.Logger.Warn("refusing writes that need memory", "cause", c.newFullError(0))
	}
	c.forcedFinished++
	c.wakeWaiters()
}

// collectAndMeasure reports whether a write could be refused because of the caches.
func (c *Controller) collectAndMeasure(largestEstimate int64) bool {
	c.mu.Lock()
	c.measure(time.Since(c.origin))
	c.mu.Unlock()
	c.config.Heap.Collect()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.measure(time.Since(c.origin))
	if c.isFull {
		return c.data-c.config.Budget.Size() <= c.limit
	}
	return c.data > c.limit || !c.fits(c.data, largestEstimate)
}

func (c *Controller) wakeWaiters() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
