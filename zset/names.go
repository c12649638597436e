package zset

import (
	"iter"
	"math"
	"math/bits"
	"slices"
)

const (
	// None is the id that [Names.FindAll] gives an absent name.
	None = math.MaxUint32

	// maxNameLength is the longest name in bytes. A longer one panics.
	maxNameLength = 32 << 20

	pageIDs = 64 // one bit each of a uint64
)

// Names is a two-way table between byte strings and dense ids. A name costs its
// own bytes and 10 to 15 more. The zero value is empty and ready. A name
// over 32 MiB panics.
//
// Invariants: a page is nil exactly when none of its ids is in use, the last
// page is not nil, and the index holds exactly the ids in use.
type Names struct {
	pages            []*page
	full             []uint64 // bit p is set when page p has no free id
	shared           []uint64 // bit p is set when a Snapshot may be reading page p
	firstNonFullWord int      // no word of full before this one has a clear bit
	count            int
	nameBytes        int
	index            index
}

// Len returns the number of names.
func (n *Names) Len() int { return n.count }

// MemorySize estimates the table's heap bytes, in constant time. It may
// overestimate a table whose ids are sparse, or whose names are of one length.
func (n *Names) MemorySize() int {
	const pageSize, indexBytesPerName = 312, 9
	return n.nameBytes + n.nameBytes/16 + min(len(n.pages), n.count)*pageSize + n.count*indexBytesPerName
}

// Cap returns one more than the highest id in use, or 0.
func (n *Names) Cap() int {
	last := len(n.pages) - 1
	if last < 0 {
		return 0
	}
	return last*pageIDs + bits.Len64(n.pages[last].used)
}

// Has reports whether id is in use.
func (n *Names) Has(id uint32) bool { return n.used(int(id/pageIDs))>>(id%pageIDs)&1 != 0 }

// Name returns the name of id, which must be in use. The bytes are read-only and
// valid until the next change to n.
func (n *Names) Name(id uint32) []byte {
	return n.pages[id/pageIDs].name(id % pageIDs)
}

// IDs yields the ids in use in [from, to), in ascending order.
func (n *Names) IDs(from, to int) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for p := from / pageIDs; p < len(n.pages) && p*pageIDs < to; p++ {
			for used := n.used(p); used != 0; used &= used - 1 {
				id := p*pageIDs + bits.TrailingZeros64(used)
				if id >= from && id < to && !yield(uint32(id)) {
					return
				}
			}
		}
	}
}

// Add returns the id of name. A new name is copied and takes the lowest free id.
func (n *Names) Add(name []byte) (id uint32, added bool) {
	n.index.start()
	hash := n.index.hash(name)
	id = n.lookup(hash, name)
	if id != None {
		return id, false
	}
	if len(n.index.shards) == 1 && n.index.shards[0].isOverloaded() {
		n.Grow(n.count)
	}
	id = n.findLowestFreeID()
	n.store(id, hash, name)
	return id, true
}

// AddAt gives name the chosen id, to restore a saved table; ascending ids are
// quickest. It reports false, and changes nothing, if either is taken.
func (n *Names) AddAt(id uint32, name []byte) bool {
	n.index.start()
	hash := n.index.hash(name)
	if id == None || n.Has(id) || n.lookup(hash, name) != None {
		return false
	}
	n.doubleIfFull()
	n.store(id, hash, name)
	return true
}

// Remove frees id and its name. An unused id is left alone.
func (n *Names) Remove(id uint32) {
	if !n.Has(id) {
		return
	}
	n.deleteFromIndex(id)
	n.count--
	n.nameBytes -= len(n.Name(id))
	p := int(id / pageIDs)
	n.full[p/64] &^= 1 << (p % 64)
	n.firstNonFullWord = min(n.firstNonFullWord, p/64)
	n.getWritablePage(p).remove(id % pageIDs)
	if n.pages[p].used == 0 {
		n.pages[p] = nil
		n.pages = trimNil(n.pages)
	}
	if n.count == 0 {
		*n = Names{}
	}
}

func (n *Names) used(page int) uint64 {
	if page >= len(n.pages) || n.pages[page] == nil {
		return 0
	}
	return n.pages[page].used
}

func (n *Names) findLowestFreeID() uint32 {
	for n.firstNonFullWord < len(n.full) && n.full[n.firstNonFullWord] == math.MaxUint64 {
		n.firstNonFullWord++
	}
	p := n.firstNonFullWord * 64
	if n.firstNonFullWord < len(n.full) {
		p += bits.TrailingZeros64(^n.full[n.firstNonFullWord])
	}
	return uint32(p*pageIDs + bits.TrailingZeros64(^n.used(p)))
}

func (n *Names) store(id uint32, hash uint64, name []byte) {
	if len(name) > maxNameLength {
		panic("zset: name is longer than MaxName")
	}
	n.insertIntoIndex(hash, id)
	n.count++
	n.nameBytes += len(name)
	p := int(id / pageIDs)
	if n.used(p) == 0 {
		n.pages = extend(n.pages, p+1)
		n.full = extend(n.full, p/64+1)
		n.pages[p] = &page{}
		if p > 0 && n.pages[p-1] != nil { // names tend to be as long as their neighbours
			n.pages[p].text = slices.Grow([]byte(nil), min(len(n.pages[p-1].text), 4096))
		}
	}
	n.getWritablePage(p).insert(id%pageIDs, name)
	if n.pages[p].used == math.MaxUint64 {
		n.full[p/64] |= 1 << (p % 64)
	}
}

// shrink frees the memory of a slice that has fallen below half its capacity.
func shrink[T any](s []T) []T {
	if len(s) >= cap(s)/2 {
		return s
	}
	return append([]T(nil), s...)
}

// extend pads s with zero values to at least length n.
func extend[T any](s []T, n int) []T {
	return append(s, make([]T, max(n-len(s), 0))...)
}

func trimNil[T any](s []*T) []*T {
	for len(s) > 0 && s[len(s)-1] == nil {
		s = s[:len(s)-1]
	}
	if len(s) < cap(s)/4 { // not at half: extend doubles, and the two would alternate
		return shrink(s)
	}
	return s
}
