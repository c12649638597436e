package counter

import (
	"iter"
	"math/bits"
)

// DirtyPages is the pages that differ from their saved form, as a bit for each. The zero value is empty.
type DirtyPages []uint64

// Add marks a page as dirty.
func (d *DirtyPages) Add(page int) {
	*d = Extend(*d, page/64)
	(*d)[page/64] |= 1 << (page % 64)
}

// Drain empties the set, and yields its former contents in ascending order.
func (d *DirtyPages) Drain() iter.Seq[int] {
	words := *d
	*d = nil
	return func(yield func(int) bool) {
		for i, word := range words {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
