package filter

import "slices"

// A slot is one entry of the hash index: a key's hash, which is never 0, and
// then its record's address. The zero slot is empty.
type slot uint64

func newSlot(hash, address uint32) slot { return slot(hash)<<32 | slot(address) }

func (s slot) hash() uint32    { return uint32(s >> 32) }
func (s slot) address() uint32 { return uint32(s) }

// A shard is a hash table with linear probing and no tombstones. Slots hold the
// whole hash, so resizing, splitting and deletion never read a record.
// At least one slot is empty.
type shard struct {
	slots []slot
	count int32
	depth uint8 // the number of leading hash bits that all of its keys share
}

// newShard returns a shard that capacity entries fill to 5/9.
func newShard(depth uint8, capacity int) *shard {
	slots := slices.Grow([]slot(nil), capacity*9/5+2)
	return &shard{slots: slots[:cap(slots)], depth: depth} // the whole of the allocator's size class
}

func (s *shard) isFull() bool { return int(s.count+1)*9 > len(s.slots)*7 }

func (s *shard) shouldSplit() bool { return s.count >= maxShardEntries && s.depth < maxDepth }

func (s *shard) isSparse() bool { return len(s.slots) > 16 && int(s.count) < len(s.slots)/3 }

// getHome returns where a probe starts. The multiplier spreads the trailing bits, in which a shard's keys differ.
func (s *shard) getHome(hash uint32) int {
	return int(uint64(hash*0x9E3779B1) * uint64(len(s.slots)) >> 32)
}

func (s *shard) getNext(i int) int {
	if i+1 == len(s.slots) {
		return 0
	}
	return i + 1
}

// find returns the index of the entry with hash whose address satisfies matches,
// or else that of the empty slot in which to store one.
func (s *shard) find(hash uint32, matches func(address uint32) bool) (i int, found bool) {
	for i = s.getHome(hash); s.slots[i] != 0; i = s.getNext(i) {
		if s.slots[i].hash() == hash && matches(s.slots[i].address()) {
			return i, true
		}
	}
	return i, false
}

// insert stores an entry whose key is not in the shard.
func (s *shard) insert(entry slot) {
	i := s.getHome(entry.hash())
	for s.slots[i] != 0 {
		i = s.getNext(i)
	}
	s.slots[i] = entry
	s.count++
}

// removeAt deletes the entry at index gap, and moves back those that probed past it (Knuth's Algorithm R).
func (s *shard) removeAt(gap int) {
	for i := s.getNext(gap); s.slots[i] != 0; i = s.getNext(i) {
		// An unsigned difference orders the indexes cyclically, backwards from i.
		if home := s.getHome(s.slots[i].hash()); uint(i-home) >= uint(i-gap) {
			s.slots[gap], gap = s.slots[i], i
		}
	}
	s.slots[gap] = 0
	s.count--
}

// takeEntries returns the entries, and leaves the slots unusable. It has no branch on
// whether a slot is empty, which the processor cannot predict.
func (s *shard) takeEntries() []slot {
	count := 0
	for _, entry := range s.slots {
		s.slots[count] = entry
		count += int((entry | -entry) >> 63)
	}
	return s.slots[:count]
}
