// Package cache accounts for the memory of every cache on a node, under one
// byte budget. It stores no values: each board has an [Account], and registers
// an [Entry] for each rank index, range sum or rendered page that it builds.
//
// An account and its entries are guarded by the lock of their board. Nothing is
// evicted inside a call on an account. The state machine calls [Budget.Evict]
// while it holds no lock, and locks the board of each victim in turn.
//
// The policy is GreedyDual-Size (Cao and Irani, 1997). An entry's priority is
// its rebuild cost per byte plus the priority of the last victim at the time of
// its last use, so an expensive entry outlives cheap ones, but not indefinitely.
package cache

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// Budget is the node-wide limit on cached bytes. It is safe for concurrent use.
type Budget struct {
	// basePriority is read by every Touch and written only by Evict. The padding
	// keeps it off the cache line of the counters.
	basePriority atomic.Int64
	_            [56]byte

	limit, size, pinnedSize atomic.Int64
	evictionCount           atomic.Int64

	evictMu sync.Mutex // serializes Evict; taken before any board's lock

	mu      sync.Mutex // taken after a board's lock
	entries []*Entry
}

// NewBudget returns a budget with no limit.
func NewBudget() *Budget {
	b := new(Budget)
	b.limit.Store(math.MaxInt64)
	return b
}

// SetLimit changes the limit in bytes. It evicts nothing.
func (b *Budget) SetLimit(limit int64) { b.limit.Store(limit) }

// Limit returns the limit in bytes.
func (b *Budget) Limit() int64 { return b.limit.Load() }

// Size returns the total size of all entries in bytes.
func (b *Budget) Size() int64 { return b.size.Load() }

// EvictionCount returns the number of entries that Evict has removed.
func (b *Budget) EvictionCount() int64 { return b.evictionCount.Load() }

// Fits reports whether extraBytes more would stay within the limit.
func (b *Budget) Fits(extraBytes int64) bool { return extraBytes <= b.Limit()-b.Size() }

// A LockFunc runs f under the lock that guards the account of owner. It may
// return without calling f, if that lock will not be free soon.
type LockFunc func(owner any, f func())

// Trim evicts entries unless extraBytes more already fit, and reports whether
// they fit afterwards. It frees somewhat more than is needed, which amortizes
// the cost of sorting the entries.
func (b *Budget) Trim(extraBytes int64, withLock LockFunc) bool {
	if b.Fits(extraBytes) {
		return true
	}
	limit := b.Limit()
	const maxSurplus = 4 << 20 // a thousand small boards, which other requests wait about 10 ms for
	b.Evict(limit-min(limit/8, maxSurplus)-extraBytes, withLock)
	return b.Fits(extraBytes)
}

// Evict removes unpinned entries, lowest priority first, until at most
// targetSize bytes remain. The caller must hold no board's lock.
func (b *Budget) Evict(targetSize int64, withLock LockFunc) {
	b.evictMu.Lock()
	defer b.evictMu.Unlock()
	if b.Size() <= targetSize {
		return
	}
	candidates := b.listByPriority()
	isBusy := map[*Account]bool{}
	for len(candidates) > 0 && b.Size() > targetSize {
		// Victims are grouped by account, because each acquisition of a lock may wait for a writer.
		victims := map[*Account][]candidate{}
		for excess := b.Size() - targetSize; excess > 0 && len(candidates) > 0; candidates = candidates[1:] {
			if entry := candidates[0].entry; !isBusy[entry.account] {
				victims[entry.account] = append(victims[entry.account], candidates[0])
				excess -= entry.size.Load()
			}
		}
		for account, group := range victims {
			isBusy[account] = true
			withLock(account.owner, func() {
				isBusy[account] = false
				for _, victim := range group {
					b.evictEntry(victim)
				}
			})
		}
	}
}

func (b *Budget) evictEntry(victim candidate) {
	entry := victim.entry
	if entry.isRemoved || entry.pinCount.Load() > 0 {
		return
	}
	entry.Remove()
	entry.evict()
	b.evictionCount.Add(1)
	b.basePriority.Store(max(b.basePriority.Load(), victim.priority))
}

type candidate struct {
	entry    *Entry
	priority int64
}

func (b *Budget) listByPriority() []candidate {
	b.mu.Lock()
	entries := slices.Clone(b.entries)
	b.mu.Unlock()
	candidates := make([]candidate, len(entries))
	for i, entry := range entries {
		candidates[i] = candidate{entry, entry.priority.Load()}
	}
	slices.SortStableFunc(candidates, func(x, y candidate) int { return cmp.Compare(x.priority, y.priority) })
	return candidates
}

func (b *Budget) register(entry *Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry.index = len(b.entries)
	b.entries = append(b.entries, entry)
}

func (b *Budget) unregister(entry *Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lastIndex := len(b.entries) - 1
	last := b.entries[lastIndex]
	b.entries[entry.index], last.index = last, entry.index
	b.entries = slices.Delete(b.entries, lastIndex, lastIndex+1)
}
