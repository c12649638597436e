package board

import (
	"errors"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/cache"
)

// PermitCount is how many reads of a board may sum ranges of the past at once.
const PermitCount = 2

var (
	// ErrYield asks the caller to release the lock, so that writers can proceed,
	// and to call again with the same [Read].
	ErrYield = rank.ErrYield

	// ErrNeedsPermit asks the caller to release the lock, wait for one of the
	// board's [PermitCount] permits, set [Read.HasPermit] and call again.
	ErrNeedsPermit = errors.New("board: the read needs a permit")
)

// Read is one read's progress across its attempts. Any read method may return
// [ErrYield] or [ErrNeedsPermit]. Its last attempt gives a result that is current as a whole.
type Read struct {
	Now          int64 // set before each attempt; never below that of an earlier Apply or Read
	HasPermit    bool
	IsRestricted bool // see [api.WithoutAdmin]

	board        *Board
	generation   uint32
	attemptCount int
	budget       rank.Budget
	pins         cache.Pins

	provisionalCharts map[int32]*chart.Chart // each current at some moment during the read
	chartJob          *chartJob
	itemSearch        *itemSearch
}

// Close lets the caches that the read used be evicted. It needs no lock.
func (r *Read) Close() { r.pins.Release() }

// A reader is one attempt of a read.
type reader struct {
	*Board
	*Read
}

func (b *Board) beginAttempt(r *Read) reader {
	if r.board != b || r.generation != b.generation {
		r.Close()
		*r = Read{Now: r.Now, HasPermit: r.HasPermit, IsRestricted: r.IsRestricted, board: b, generation: b.generation, budget: b.caches.newBudget()}
	}
	r.attemptCount++
	r.budget.BeginAttempt()
	return reader{b, r}
}

// use records a use of a cache entry. A read that has yielded also pins it, or
// eviction could undo its work between any two attempts.
func (r reader) use(entry *cache.Entry) {
	entry.Touch()
	if r.attemptCount > 1 {
		r.pins.Add(entry)
	}
}

// errCacheFull refuses a read that needs more memory than the node's caches may have.
var errCacheFull = api.ErrUnavailable.New("cache_full", "this read needs more memory than is left for caches: retry, read nearer the top, or raise --max-memory")

// reserve returns nil if size more bytes may be cached now, or else ErrYield or errCacheFull.
func (r reader) reserve(size int64) error {
	switch r.caches.account.Request(size) {
	case cache.AfterEviction:
		return ErrYield
	case cache.Unavailable:
		return errCacheFull
	}
	return nil
}

// findVisibleItem is findItem for a caller that may not be shown hidden items.
func (r reader) findVisibleItem(id string) (uint32, bool) {
	row, isKnown := r.findItem(event.AsBytes(id))
	return row, isKnown && (!r.IsRestricted || !r.items.IsHidden(row))
}
