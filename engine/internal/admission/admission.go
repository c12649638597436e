// Package admission decides whether there is memory and disk space for a write
// that makes the database grow. It does so before the write is logged, so that
// applying a log entry never has to refuse one, and a replay always fits.
//
// The size of the data is known only at each garbage collection, as the live heap
// minus the caches. Between collections a write reserves an upper estimate of its
// growth. When the estimates do not fit, writers wait for writes in flight or for
// a collection, and are refused only if the measured size leaves too little.
package admission

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/commit"
	"github.com/rankd/rankd/engine/internal/state"
)

const (
	// LargeWrite is the estimate from which a write leaves headroom for smaller ones.
	LargeWrite = 1 << 20

	measureInterval = 10 * time.Millisecond
	// collectionPause is the pause after a forced collection that no writer waits
	// for, as a multiple of its duration.
	collectionPause = 10
)

// Config is what a [Controller] measures and controls.
type Config struct {
	MaxMemory   int64 // 0 means DefaultMaxMemory, and a negative value no limit
	Budget      *cache.Budget
	TrimCaches  func()       // evicts down to the budget's limit
	EvictCaches func()       // evicts everything
	CheckDisk   func() error // returns an api.ErrFull while disk space is short
	Logger      *slog.Logger
	Heap        Heap // nil means the process's
}

// Controller admits writes. Writers take the measurements, so an idle database
// spends nothing on them. It is safe for concurrent use.
type Controller struct {
	config Config
	limit  int64
	origin time.Time

	collectionNeeded  chan struct{} // has capacity 1
	collectionAwaited chan struct{} // likewise; a writer is blocked on it

	diskMu     sync.Mutex   // held during CheckDisk
	diskExpiry atomic.Int64 // since origin
	diskErr    atomic.Pointer[error]

	mu              sync.Mutex
	expiry          time.Duration // of the measurement, since origin
	collectionCount uint64
	live            int64
	data            int64 // live, minus the caches at that collection
	allocated       int64 // including garbage, minus the caches
	// Estimates: of the writes in flight, of those finished since the last
	// collection, and of those finished since the last measurement.
	inFlight, sinceCollection, sinceMeasurement int64
	largeInFlight                               int64 // the part of inFlight that is large writes

	isFull                        bool          // a collection without caches found data above the limit
	isStopped                     bool          // Run has returned
	largestWaiter                 int64         // the greatest estimate that waits for the next forced collection
	forcedStarted, forcedFinished uint64        // counts of forced collections
	changed                       chan struct{} // closed when a waiter should check again; nil while none waits
}

// New returns a controller, which needs [Controller.Run].
func New(config Config) *Controller {
	if config.Heap == nil {
		config.Heap = &runtimeHeap{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	}
	c := &Controller{
		config: config, limit: config.MaxMemory, origin: time.Now(),
		collectionNeeded: make(chan struct{}, 1), collectionAwaited: make(chan struct{}, 1),
	}
	if c.limit == 0 {
		c.limit = DefaultMaxMemory()
	} else if c.limit < 0 {
		c.limit = math.MaxInt64
	}
	c.measure(0)
	return c
}

// Limit returns the memory limit in bytes.
func (c *Controller) Limit() int64 { return c.limit }

// LiveHeap returns the process's live heap at its last collection.
func (c *Controller) LiveHeap() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.measure(time.Since(c.origin))
	return c.live
}

// A Reservation is the memory set aside for one write. The zero value holds nothing.
type Reservation struct {
	controller *Controller
	size       int64
}

// Release must be called once, when the write has been applied or refused.
func (r Reservation) Release() {
	c := r.controller
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addInFlight(r.size, -1)
	c.sinceCollection += r.size
	c.sinceMeasurement += r.size
	c.wakeWaiters()
}

// Check returns an [api.ErrFull] while growing writes are being refused. It does not wait.
func (c *Controller) Check() error {
	now := time.Since(c.origin)
	if err := c.checkDisk(now); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(now)
	if c.isFull {
		return c.newFullError(0)
	}
	return nil
}

// Reserve sets aside size bytes, or returns an [api.ErrFull]. It waits while it
// cannot tell whether they fit.
func (c *Controller) Reserve(ctx context.Context, size int64) (Reservation, error) {
	var awaitedCollection uint64 // the number of a forced collection that starts after this call
	for {
		now := time.Since(c.origin)
		if err := c.checkDisk(now); err != nil {
			return Reservation{}, err
		}
		changed, err := c.reserveOrWait(now, size, &awaitedCollection)
		if err != nil {
			return Reservation{}, err
		}
		if changed == nil {
			if size >= LargeWrite {
				c.config.TrimCaches()
			}
			return Reservation{c, size}, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Reservation{}, state.NewCancelledError(ctx)
		}
	}
}

// reserveOrWait returns a channel to wait on, if it neither reserves nor refuses.
func (c *Controller) reserveOrWait(now time.Duration, size int64, awaitedCollection *uint64) (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(now)
	isMeasured := *awaitedCollection != 0 && c.forcedFinished >= *awaitedCollection
	switch {
	case c.isFull:
		return nil, c.newFullError(0)
	case c.tryReserve(size):
		return nil, nil
	case c.isStopped:
		return nil, commit.ErrClosed
	case !c.fits(0, size):
		return nil, c.newFullError(size)
	case c.largeInFlight > 0 && (c.data > c.limit || !c.fits(c.data, size)):
		*awaitedCollection = 0 // a collection would count the temporary memory of those writes
	case c.data <= c.limit && c.fits(c.data, size) && !c.fits(c.data+c.inFlight, size) && (size >= LargeWrite || c.sinceCollection == 0):
		*awaitedCollection = 0 // only the end of a write in flight can help
	case isMeasured && !c.fits(c.data, size):
		return nil, c.newFullError(size)
	case *awaitedCollection == 0 || isMeasured:
		*awaitedCollection = c.forcedStarted + 1
		c.largestWaiter = max(c.largestWaiter, size)
		notify(c.collectionAwaited)
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed, nil
}

// TryReserve is Reserve for a caller that cannot wait. It returns an
// [api.ErrUnavailable] if a retry may succeed.
func (c *Controller) TryReserve(size int64) (Reservation, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(time.Since(c.origin))
	if c.isFull || !c.fits(0, size) {
		return Reservation{}, c.newFullError(size)
	}
	if c.tryReserve(size) {
		return Reservation{c, size}, nil
	}
	c.largestWaiter = max(c.largestWaiter, size)
	notify(c.collectionAwaited)
	return Reservation{}, api.ErrUnavailable.New("overloaded", "the leader lacks the %d MiB of memory that this write may need; retry shortly", size>>20)
}

// FitsBesideLargeWrites reports whether size bytes fit together with the large writes in flight.
func (c *Controller) FitsBesideLargeWrites(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refresh(time.Since(c.origin))
	return c.fits(c.data+c.largeInFlight, size)
}

// ForceReserve accounts for a write that another member has admitted.
func (c *Controller) ForceReserve(size int64) Reservation {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addInFlight(size, 1)
	return Reservation{c, size}
}

func (c *Controller) addInFlight(size, sign int64) {
	c.inFlight += sign * size
	if size >= LargeWrite {
		c.largeInFlight += sign * size
		c.setCacheLimit()
	}
}

func (c *Controller) tryReserve(size int64) bool {
	if c.sinceMeasurement > 0 && !c.fits(c.estimateUsage(), size) {
		c.measure(time.Since(c.origin)) // replaces the estimates of finished writes with what they allocated
	}
	// A collection during a large write counts its memory a second time. So that
	// this does not stall other partitions, small writes have a share of their own.
	hasOwnShare := size < LargeWrite && c.inFlight-c.largeInFlight+c.sinceCollection+size <= c.limit/32
	isAdmitted := c.data <= c.limit && (hasOwnShare || c.fits(c.estimateUsage(), size))
	if isAdmitted {
		c.addInFlight(size, 1)
	}
	return isAdmitted
}

// estimateUsage returns an upper bound on the heap without caches, once the writes in flight are applied.
func (c *Controller) estimateUsage() int64 {
	return min(c.data+c.sinceCollection, c.allocated+c.sinceMeasurement) + c.inFlight
}

// fits allows a large write to pass the limit by a sixteenth, and a small one by
// an eighth. With the caches' minimum that stays below a quarter.
func (c *Controller) fits(usage, size int64) bool {
	allowedExcess := c.limit / 8
	if size >= LargeWrite {
		allowedExcess /= 2
	}
	return usage+size-allowedExcess <= c.limit
}

func (c *Controller) setCacheLimit() {
	c.config.Budget.SetLimit(min(max(c.limit-c.data-c.inFlight, c.limit/16), c.limit/2))
}

func (c *Controller) newFullError(size int64) error {
	if size == 0 {
		return api.ErrFull.New("out_of_memory",
			"%d MiB of memory are in use and the limit is %d MiB; delete data, or raise --max-memory", c.data>>20, c.limit>>20)
	}
	return api.ErrFull.New("out_of_memory",
		"this write may need %d MiB of memory, %d MiB are in use and the limit is %d MiB; send less at a time, delete data, or raise --max-memory",
		size>>20, c.data>>20, c.limit>>20)
}
