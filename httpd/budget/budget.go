// Package budget caps the bytes that a server buffers for all of its clients.
// The HTTP handler and the Redis port each have a [Budget]. The package is
// importable only because they share it, and its API may change in any release.
//
// Nothing blocks: bytes are reclaimed from stalled clients, or else refused.
// Callers reserve only large buffers, so that small requests share no lock.
package budget

import (
	"sync"
	"time"
)

// stallTimeout is how long a reservation may wait for its client before it can be evicted.
const stallTimeout = time.Second

// Budget is safe for concurrent use.
type Budget struct {
	limit int64

	mu           sync.Mutex
	used         int64 // the sum of the sizes of reservations
	reservations map[*Reservation]struct{}
}

// Reservation is one buffer's share of a [Budget]. The zero value is empty. It
// has one owner at a time, and must not be copied while it holds bytes.
type Reservation struct {
	// Abort makes the client's I/O fail, so that the owner frees the buffer. It
	// is called from another goroutine and must not block. If it is nil, the
	// reservation is never evicted.
	Abort func()

	size         int64     // written by the owner, under the budget's mutex
	waitingSince time.Time // zero while pinned
}

// Size returns the bytes last reserved.
func (r *Reservation) Size() int64 { return r.size }

// New returns a budget of limit bytes.
func New(limit int64) *Budget {
	return &Budget{limit: limit, reservations: map[*Reservation]struct{}{}}
}

// Resize sets r to size bytes, evicting stalled reservations if necessary, and
// reports whether they fit. Shrinking succeeds, as does the only reservation,
// so that no limit makes a valid request impossible.
func (b *Budget) Resize(r *Reservation, size int64) bool { return b.resize(r, size, false) }

// ForceResize is [Budget.Resize], but exceeds the limit rather than fail.
func (b *Budget) ForceResize(r *Reservation, size int64) { b.resize(r, size, true) }

// Release empties r.
func (b *Budget) Release(r *Reservation) { b.resize(r, 0, true) }

func (b *Budget) resize(r *Reservation, size int64, force bool) bool {
	if size == 0 && r.size == 0 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var charged int64 // 0 after an eviction
	if _, ok := b.reservations[r]; ok {
		charged = r.size
	}
	fits := func() bool { return size <= charged || b.used-charged+size <= b.limit || b.used == charged }
	now := time.Now()
	for other := range b.reservations {
		if fits() {
			break
		}
		if other != r && other.Abort != nil && !other.waitingSince.IsZero() && now.Sub(other.waitingSince) > stallTimeout {
			other.Abort()
			b.used -= other.size
			delete(b.reservations, other)
		}
	}
	if !fits() && !force {
		return false
	}
	if charged == 0 || r.waitingSince.IsZero() {
		r.waitingSince = now
	}
	b.used += size - charged
	r.size = size
	if size == 0 {
		delete(b.reservations, r)
	} else {
		b.reservations[r] = struct{}{}
	}
	return true
}

// Pin protects r from eviction until it is resized, because the server, not the client, is working on it.
func (b *Budget) Pin(r *Reservation) {
	if r.size > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		r.waitingSince = time.Time{}
	}
}

// Used returns the bytes reserved.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
