package counter

import "unsafe"

// BlockSize is how many lookups are made together, so that their cache misses overlap.
const BlockSize = 64

// Prefetcher loads up to [BlockSize] slices into the processor's cache. A cache
// miss that stands alone costs over ten times as much as one in a loop that does
// nothing else, so addresses are collected first and loaded afterwards. Keep a
// Prefetcher on the stack. The zero value is empty.
type Prefetcher struct {
	ends  [BlockSize][2]*byte
	count int
}

// Add queues the first and the last byte of values, if there are any.
func (p *Prefetcher) Add[T any](values []T) {
	if size := len(values) * int(unsafe.Sizeof(*new(T))); size > 0 {
		first := unsafe.Pointer(unsafe.SliceData(values))
		p.ends[p.count] = [2]*byte{(*byte)(first), (*byte)(unsafe.Add(first, size-1))}
		p.count++
	}
}

// Load loads what is queued, and empties the queue. Go has no prefetch
// instruction: the result only keeps the compiler from dropping the loads.
//
//go:noinline
func (p *Prefetcher) Load() (checksum byte) {
	for _, ends := range p.ends[:p.count] {
		checksum += *ends[0] + *ends[1]
	}
	p.count = 0
	return checksum
}
