package zset

import (
	"iter"
	"math/bits"
	"slices"
)

// Snapshot yields the ids in use in [from, to), with their names, as they are
// now. It copies no name, and may be read later on any goroutine while n goes on
// changing. Taking one counts as a write. from and to must be multiples of 64.
func (n *Names) Snapshot(from, to int) iter.Seq2[uint32, []byte] {
	first, end := min(from/pageIDs, len(n.pages)), min(to/pageIDs, len(n.pages))
	pages := slices.Clone(n.pages[first:end])
	n.shared = extend(n.shared, end/64+1)
	for p := first; p < end; p++ {
		n.shared[p/64] |= 1 << (p % 64)
	}
	return func(yield func(uint32, []byte) bool) {
		for i, p := range pages {
			if p == nil {
				continue
			}
			for used := p.used; used != 0; used &= used - 1 {
				if slot := uint32(bits.TrailingZeros64(used)); !yield(uint32(first+i)*pageIDs+slot, p.name(slot)) {
					return
				}
			}
		}
	}
}

// getWritablePage returns a page for writing, copying it first if a snapshot has it.
func (n *Names) getWritablePage(p int) *page {
	if p/64 < len(n.shared) && n.shared[p/64]>>(p%64)&1 != 0 {
		n.shared[p/64] &^= 1 << (p % 64)
		n.pages[p] = n.pages[p].clone()
	}
	return n.pages[p]
}
