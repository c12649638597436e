package filter

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

const (
	// actorBits is the number of leading hash bits that depend on the actor
	// alone. One actor's keys are therefore in 1/2048 of the index.
	actorBits = 11

	// maxShardEntries is the size from which a full shard splits rather than
	// grows. It bounds the pause of one rehash.
	maxShardEntries = 4096

	maxDepth = 24
)

// hashKey needs no seed, because an actor or id is already a keyed hash. It is never 0.
func hashKey(actor uint64, row uint32) uint32 {
	const keyMask = 1<<(32-actorBits) - 1
	actorHash := mixBits(actor)
	return max(1, uint32(actorHash)&^keyMask|uint32(mixBits(actorHash+uint64(row)))&keyMask)
}

func mixBits(x uint64) uint64 {
	high, low := bits.Mul64(x^0xA0761D6478BD642F, 0x9E3779B97F4A7C15)
	high, low = bits.Mul64(high^low, 0xD6E8FEB86659FD93)
	return high ^ low
}

// A hashIndex maps each key to a 32-bit address of a record. It stores hashes
// and no keys: callers pass a function that compares a record's key. It grows and
// shrinks by extendible hashing, one shard at a time. The zero value is empty.
type hashIndex struct {
	directory    []*shard // by the leading depth bits of a hash; a shallower shard repeats
	count        int
	deepestCount int32 // the number of shards whose depth is the directory's
	reserved     int32 // the least capacity to which a shard grows, until the first removal
	depth        uint8
}

func (x *hashIndex) getShard(hash uint32) *shard { return x.directory[uint64(hash)<<x.depth>>32] }

// getRange returns the part of the directory that covers the hashes which share
// their leading depth bits with hash.
func (x *hashIndex) getRange(hash uint32, depth uint8) []*shard {
	size := uint64(1) << (x.depth - depth)
	start := uint64(hash) << depth >> 32 * size
	return x.directory[start : start+size]
}

// setShard makes s the shard of hash, and of every hash with the same leading s.depth bits.
func (x *hashIndex) setShard(hash uint32, s *shard) {
	covered := x.getRange(hash, s.depth)
	for i := range covered {
		covered[i] = s
	}
}

// reserve prepares an empty index for about count keys, so that loading them resizes few shards.
func (x *hashIndex) reserve(count uint64) {
	count = min(count, 1<<26) // count is read from a chunk, and not yet verified
	x.depth = uint8(bits.Len64(count / maxShardEntries))
	x.directory, x.deepestCount = make([]*shard, 1<<x.depth), 1<<x.depth
	for i := range x.directory {
		x.directory[i] = newShard(x.depth, 0)
	}
	x.reserved = int32(count>>x.depth) * 3 / 4
}

// find returns the address stored under hash that satisfies matches.
func (x *hashIndex) find(hash uint32, matches func(address uint32) bool) (address uint32, found bool) {
	if x.count == 0 {
		return 0, false
	}
	s := x.getShard(hash)
	i, found := s.find(hash, matches)
	return s.slots[i].address(), found
}

// put stores address under hash, in place of the address that satisfies matches
// if there is one.
func (x *hashIndex) put(hash, address uint32, matches func(address uint32) bool) (previous uint32, replaced bool) {
	if x.directory == nil {
		x.reserve(0)
	}
	s := x.getShard(hash)
	i, replaced := s.find(hash, matches)
	previous = s.slots[i].address()
	s.slots[i] = newSlot(hash, address)
	if replaced {
		return previous, true
	}
	s.count++
	x.count++
	if s.isFull() {
		x.growShard(hash, s)
	}
	return 0, false
}

func (x *hashIndex) growShard(hash uint32, s *shard) {
	if !s.shouldSplit() {
		x.rebuildShard(hash, s.depth, s)
	}
	for ; s.shouldSplit(); s = x.getShard(hash) { // one actor's keys all stay together down to actorBits
		x.splitShard(hash, s)
	}
}

// remove deletes address, if it is stored under hash.
func (x *hashIndex) remove(hash, address uint32) {
	if x.count == 0 {
		return
	}
	s := x.getShard(hash)
	i, found := s.find(hash, func(stored uint32) bool { return stored == address })
	if !found {
		return
	}
	s.removeAt(i)
	x.count--
	x.reserved = 0
	if x.count == 0 {
		*x = hashIndex{}
		return
	}
	if s.isSparse() {
		x.rebuildShard(hash, s.depth, s)
	}
	for x.mergeSibling(hash) {
	}
}

// rebuildShard replaces sources with one shard of the given depth, which covers hash and is sized for their entries.
func (x *hashIndex) rebuildShard(hash uint32, depth uint8, sources ...*shard) {
	count := 0
	for _, s := range sources {
		count += int(s.count)
	}
	rebuilt := newShard(depth, max(count, int(x.reserved)))
	for _, s := range sources {
		for _, entry := range s.takeEntries() {
			rebuilt.insert(entry)
		}
	}
	x.setShard(hash, rebuilt)
}

// splitShard divides s, the shard of hash, by the next bit of its hashes.
func (x *hashIndex) splitShard(hash uint32, s *shard) {
	if s.depth == x.depth {
		x.doubleDirectory()
	}
	if s.depth+1 == x.depth {
		x.deepestCount += 2
	}
	entries, shift := s.takeEntries(), 31-s.depth
	var counts [2]int
	for _, entry := range entries {
		counts[entry.hash()>>shift&1]++
	}
	halves := [2]*shard{newShard(s.depth+1, counts[0]), newShard(s.depth+1, counts[1])}
	for _, entry := range entries {
		halves[entry.hash()>>shift&1].insert(entry)
	}
	x.setShard(hash&^(1<<shift), halves[0])
	x.setShard(hash|1<<shift, halves[1])
}

// mergeSibling joins the shard of hash with its sibling, and reports whether they were small enough.
func (x *hashIndex) mergeSibling(hash uint32) bool {
	const maxMergedEntries = maxShardEntries / 8
	s := x.getShard(hash)
	if s.depth == 0 || s.count > maxMergedEntries {
		return false
	}
	sibling := x.getShard(hash ^ 1<<(32-s.depth))
	if sibling.depth != s.depth || s.count+sibling.count > maxMergedEntries {
		return false
	}
	x.rebuildShard(hash, s.depth-1, s, sibling)
	if s.depth == x.depth {
		x.deepestCount -= 2
	}
	if x.deepestCount == 0 {
		x.halveDirectory()
	}
	return true
}

func (x *hashIndex) doubleDirectory() {
	directory := make([]*shard, 2*len(x.directory))
	for i := range directory {
		directory[i] = x.directory[i/2]
	}
	x.directory, x.depth, x.deepestCount = directory, x.depth+1, 0
}

func (x *hashIndex) halveDirectory() {
	directory := make([]*shard, len(x.directory)/2)
	x.depth--
	for i := range directory {
		directory[i] = x.directory[2*i]
		if directory[i].depth == x.depth {
			x.deepestCount++
		}
	}
	x.directory = directory
}

// scanActor yields, in no defined order, a superset of the addresses of actor's keys.
func (x *hashIndex) scanActor(actor uint64) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if x.count == 0 {
			return
		}
		hash := hashKey(actor, 0)
		for _, s := range slices.Compact(slices.Clone(x.getRange(hash, min(actorBits, x.depth)))) {
			for _, entry := range s.slots {
				if (entry.hash()^hash)>>(32-actorBits) == 0 && entry != 0 && !yield(entry.address()) {
					return
				}
			}
		}
	}
}

// prefetch loads the first two cache lines of the probe for each of up to [counter.BlockSize] hashes.
func (x *hashIndex) prefetch(hashes []uint32) {
	if x.count == 0 {
		return
	}
	const probeLength = 9
	var prefetcher counter.Prefetcher
	for _, hash := range hashes {
		s := x.getShard(hash)
		probe := s.slots[s.getHome(hash):]
		prefetcher.Add(probe[:min(len(probe), probeLength)])
	}
	prefetcher.Load()
}
