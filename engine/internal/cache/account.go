package cache

import "sync/atomic"

// Account is one board's share of a [Budget]. Every method needs that board's lock.
type Account struct {
	budget   *Budget
	owner    any
	first    *Entry // head of a doubly linked list
	demand   int64  // the largest Request that returned AfterEviction, until TakeDemand
	isDenied bool   // eviction failed to satisfy the demand
}

// NewAccount returns an empty account. owner is passed to the [LockFunc].
func (b *Budget) NewAccount(owner any) *Account { return &Account{budget: b, owner: owner} }

// Availability is the result of [Account.Request].
type Availability uint8

const (
	// Available means that the bytes fit now.
	Available Availability = iota
	// AfterEviction means that the read should yield. Entries are evicted before its next attempt.
	AfterEviction
	// Unavailable means that eviction cannot free enough. The read must do without the entry, or fail.
	Unavailable
)

// Request reports whether size more bytes can be cached. It reserves nothing:
// call [Account.Add] or [Entry.Resize] before releasing the lock.
func (a *Account) Request(size int64) Availability {
	switch b := a.budget; {
	case b.Fits(size):
		return Available
	case a.isDenied || size > b.Limit()-b.pinnedSize.Load():
		return Unavailable
	}
	a.demand = max(a.demand, size)
	return AfterEviction
}

// TakeDemand returns the size that the last read attempt yielded for, or 0, and
// reverses [Account.Deny].
func (a *Account) TakeDemand() int64 {
	demand := a.demand
	a.demand, a.isDenied = 0, false
	return demand
}

// Deny makes Request return Unavailable in place of AfterEviction, until [Account.TakeDemand].
func (a *Account) Deny() { a.isDenied = true }

// Add registers a cached value of size bytes that takes about cost nanoseconds
// to rebuild. It always succeeds, so the budget may be exceeded until the lock
// is released. evict is called at most once, under the board's lock and after
// the entry was removed. It must drop the value, and may remove other entries.
func (a *Account) Add(size, cost int64, evict func()) *Entry {
	entry := &Entry{account: a, next: a.first, evict: evict}
	if a.first != nil {
		a.first.previous = entry
	}
	a.first = entry
	a.budget.register(entry)
	entry.Resize(size, cost)
	return entry
}

// HoldsOnly reports whether entry is the account's only one, and is not pinned.
func (a *Account) HoldsOnly(entry *Entry) bool {
	return a.first == entry && entry.next == nil && entry.pinCount.Load() == 0
}

// Clear removes every entry, without calling its evict function.
func (a *Account) Clear() {
	for a.first != nil {
		a.first.Remove()
	}
}

// Entry is the charge for one cached value. Every method needs its board's
// lock, and does nothing once the entry has been removed or evicted.
type Entry struct {
	account        *Account
	previous, next *Entry
	index          int // in Budget.entries, under Budget.mu
	evict          func()
	size           atomic.Int64
	weight         int64 // rebuild cost per KiB
	isRemoved      bool
	priority       atomic.Int64
	pinCount       atomic.Int32
}

// entryOverhead is charged for the Entry itself and its evict closure.
const entryOverhead = 128

// Touch records a use. It takes no lock and writes no memory that boards share.
func (e *Entry) Touch() {
	if priority := e.account.budget.basePriority.Load() + e.weight; priority != e.priority.Load() {
		e.priority.Store(priority)
	}
}

// Resize replaces the size and cost that [Account.Add] was given, and records a use.
func (e *Entry) Resize(size, cost int64) {
	if e.isRemoved {
		return
	}
	size += entryOverhead
	e.account.budget.size.Add(size - e.size.Swap(size))
	e.weight = 1 + cost<<10/size
	e.Touch()
}

// Remove releases the entry's bytes, without calling its evict function.
func (e *Entry) Remove() {
	if e.isRemoved {
		return
	}
	if e.previous == nil {
		e.account.first = e.next
	} else {
		e.previous.next = e.next
	}
	if e.next != nil {
		e.next.previous = e.previous
	}
	e.previous, e.next, e.isRemoved = nil, nil, true
	e.account.budget.unregister(e)
	e.account.budget.size.Add(-e.size.Load())
}

// Pins is the set of entries that one read uses across its attempts. A pinned
// entry is not evicted. The zero value is empty.
type Pins struct{ pins []pin }

type pin struct {
	entry *Entry
	size  int64 // as counted in Budget.pinnedSize; 0 unless this pin was the entry's first
}

// Add pins entry, unless p already has. It needs the lock of the entry's board.
func (p *Pins) Add(entry *Entry) {
	for _, existing := range p.pins {
		if existing.entry == entry {
			return
		}
	}
	added := pin{entry: entry}
	pinCount := entry.pinCount.Add(1)
	if pinCount == 1 {
		added.size = entry.size.Load()
		entry.account.budget.pinnedSize.Add(added.size)
	}
	p.pins = append(p.pins, added)
}

// Release unpins every entry and empties p. It needs no lock.
func (p *Pins) Release() {
	for _, existing := range p.pins {
		existing.entry.pinCount.Add(-1)
		existing.entry.account.budget.pinnedSize.Add(-existing.size)
	}
	p.pins = nil
}
