package zset

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	bucketSlots = 6
	bucketLoad  = 5 // a shard grows when its buckets average this many ids

	// A table has one shard up to shardingThreshold names and shardCount from then on. Each
	// shard resizes by itself, so growth pauses for a thousandth of the table.
	shardingThreshold = 1 << 14
	shardCount        = 1 << 10

	// lanes is how many look-ups advance together, a step at a time, so that the
	// processor waits for their cache misses in parallel.
	lanes = 64
)

// An index finds ids by the hash of their name. The seed is random, so that
// clients cannot choose colliding names. From the top of a hash, 32 bits pick the
// bucket; from the bottom, 8 make the tag and 10 pick the shard.
type index struct {
	seed          maphash.Seed
	shards        []shard // 0, 1 or shardCount
	reservedCount int     // the number of names that Grow last reserved capacity for
}

// A shard is an open-addressed table with linear probing and no tombstones.
type shard struct {
	buckets []bucket
	count   int
}

// A bucket is half a cache line. Its head is a tag for each slot (0 when free)
// and then a 16-bit count of the ids that overflowed from it.
type bucket struct {
	head [8]byte
	ids  [bucketSlots]uint32
}

// Find returns the id of name, or None and false.
func (n *Names) Find(name []byte) (uint32, bool) {
	if n.count == 0 {
		return None, false
	}
	id := n.lookup(n.index.hash(name), name)
	return id, id != None
}

// FindAll sets ids[i] to the id of names[i], or to None. On a table too large
// for the cache it is several times quicker than calling Find for each.
func (n *Names) FindAll(names [][]byte, ids []uint32) {
	if n.count == 0 {
		for i := range names {
			ids[i] = None
		}
		return
	}
	if len(names) == 1 {
		ids[0], _ = n.Find(names[0])
		return
	}
	for at := 0; at < len(names); at += lanes {
		end := min(at+lanes, len(names))
		n.findLanes(names[at:end], ids[at:end])
	}
}

// findLanes has a loop for each load that is likely to miss the cache, with as
// little as possible in it that depends on the loaded value.
func (n *Names) findLanes(names [][]byte, ids []uint32) {
	var (
		hashes [lanes]uint64
		texts  [lanes][]byte
	)
	for i, name := range names {
		hashes[i] = n.index.hash(name)
	}
	n.index.prefetchBuckets(hashes[:len(names)])
	for i, hash := range hashes[:len(names)] {
		ids[i] = n.index.probe(hash, func(uint32) bool { return true })
	}
	n.prefetchNames(ids[:len(names)], &texts)
	for i, name := range names {
		if ids[i] != None && !bytes.Equal(texts[i], name) { // another name has the same tag
			ids[i] = n.lookup(hashes[i], name)
		}
	}
}

// prefetchNames fetches the names of up to lanes ids, None aside, and starts loading
// their bytes. Go has no prefetch: the result only keeps those loads alive.
//
//go:noinline
func (n *Names) prefetchNames(ids []uint32, texts *[lanes][]byte) (checksum byte) {
	var pages [lanes]*page
	var indexes [lanes]uint8 // of the ids that are not None
	count := 0
	for i, id := range ids {
		indexes[count%lanes] = uint8(i)
		count += int(min(^id, 1))
	}
	for _, i := range indexes[:count] {
		pages[i%lanes] = n.pages[ids[i]/pageIDs]
		checksum += byte(pages[i%lanes].width)
	}
	for _, i := range indexes[:count] {
		texts[i%lanes] = pages[i%lanes].name(ids[i] % pageIDs)
	}
	for _, i := range indexes[:count] {
		if text := texts[i%lanes]; len(text) > 0 {
			checksum += text[0] + text[len(text)-1]
		}
	}
	return checksum
}

// Grow reserves capacity for extra more names in one pass over the table. It is never
// needed, and saves time before a bulk load.
func (n *Names) Grow(extra int) {
	n.index.start()
	total := n.count + extra
	shards := make([]shard, 1)
	if total >= shardingThreshold {
		shards = make([]shard, shardCount)
	}
	for i := range shards {
		// Sizes are spread over a doubling, or all the shards would fill at once.
		spread := math.Exp2(float64(i) / float64(len(shards)))
		shards[i].buckets = make([]bucket, int(spread*float64(total/len(shards))/bucketLoad*1.05)+1)
	}
	n.index.shards, n.index.reservedCount = shards, total
	var ids [lanes]uint32
	batch := ids[:0]
	for id := range n.IDs(0, n.Cap()) {
		batch = append(batch, id)
		if len(batch) == lanes {
			n.reindex(batch)
			batch = batch[:0]
		}
	}
	n.reindex(batch)
}

// doubleIfFull doubles a full table in one pass. That costs less in all than growing
// shard by shard, so it suits bulk loads, where the pause does not matter.
func (n *Names) doubleIfFull() {
	if n.count >= n.index.reservedCount {
		n.Grow(n.count)
	}
}

func (n *Names) lookup(hash uint64, name []byte) uint32 {
	return n.index.probe(hash, func(id uint32) bool { return bytes.Equal(n.Name(id), name) })
}

// probe returns the first id that has the tag of hash and satisfies matches, or None.
func (x *index) probe(hash uint64, matches func(id uint32) bool) uint32 {
	s, tag := x.shard(hash), getTag(hash)
	at := s.homeIndex(hash)
	for range s.buckets {
		b := &s.buckets[at]
		for m := match(b.word(), tag); m != 0; m &= m - 1 {
			if id := b.ids[firstSlot(m)]; matches(id) {
				return id
			}
		}
		if getOverflowCount(b.word()) == 0 {
			break
		}
		at = s.next(at)
	}
	return None
}

// insertIntoIndex enters id, whose name need not be stored yet, under hash.
func (n *Names) insertIntoIndex(hash uint64, id uint32) {
	s := n.index.shard(hash)
	if s.isOverloaded() {
		n.resize(s, 2*len(s.buckets))
	}
	s.put(hash, id)
}

func (n *Names) deleteFromIndex(id uint32) {
	hash := n.index.hash(n.Name(id))
	s := n.index.shard(hash)
	s.drop(hash, id)
	if s.count < len(s.buckets) && len(s.buckets) > 1 {
		n.resize(s, len(s.buckets)/2)
	}
}

func (n *Names) resize(s *shard, buckets int) {
	old := s.buckets
	*s = shard{buckets: make([]bucket, buckets)}
	var ids [lanes]uint32
	batch := ids[:0]
	for i := range old {
		for slot, id := range old[i].ids {
			if old[i].head[slot] != 0 {
				batch = append(batch, id)
			}
		}
		if len(batch) > lanes-bucketSlots || i == len(old)-1 {
			n.reindex(batch)
			batch = batch[:0]
		}
	}
}

// reindex enters up to lanes stored names into shards that were sized for them.
func (n *Names) reindex(ids []uint32) {
	var (
		texts  [lanes][]byte
		hashes [lanes]uint64
	)
	n.prefetchNames(ids, &texts)
	for i := range ids {
		hashes[i] = n.index.hash(texts[i])
	}
	n.index.prefetchBuckets(hashes[:len(ids)])
	for i, id := range ids {
		n.insertIntoIndex(hashes[i], id)
	}
}

func (x *index) start() {
	if x.shards == nil {
		*x = index{maphash.MakeSeed(), []shard{{buckets: make([]bucket, 1)}}, bucketLoad}
	}
}

func (x *index) hash(name []byte) uint64 { return maphash.Bytes(x.seed, name) }

func (x *index) shard(hash uint64) *shard { return &x.shards[int(hash>>8)&(len(x.shards)-1)] }

// prefetchBuckets starts loading the first two cache lines of up to lanes probes, as prefetchNames does for names.
//
//go:noinline
func (x *index) prefetchBuckets(hashes []uint64) (checksum byte) {
	var buckets [lanes][2]*bucket
	for i, hash := range hashes {
		s := x.shard(hash)
		home := s.homeIndex(hash)
		buckets[i] = [2]*bucket{&s.buckets[home], &s.buckets[s.next(s.next(home))]}
	}
	for _, pair := range buckets[:len(hashes)] {
		checksum += pair[0].head[0] + pair[1].head[0]
	}
	return checksum
}

func (s *shard) isOverloaded() bool { return s.count >= bucketLoad*len(s.buckets) }

func (s *shard) homeIndex(hash uint64) int { return int(hash >> 32 * uint64(len(s.buckets)) >> 32) }

func (s *shard) next(at int) int {
	if at+1 == len(s.buckets) {
		return 0
	}
	return at + 1
}

func (s *shard) put(hash uint64, id uint32) {
	s.count++
	for at := s.homeIndex(hash); ; at = s.next(at) {
		b := &s.buckets[at]
		if m := match(b.word(), 0); m != 0 {
			b.head[firstSlot(m)], b.ids[firstSlot(m)] = getTag(hash), id
			return
		}
		b.addOverflowCount(1)
	}
}

func (s *shard) drop(hash uint64, id uint32) {
	s.count--
	for at := s.homeIndex(hash); ; at = s.next(at) {
		b := &s.buckets[at]
		for m := match(b.word(), getTag(hash)); m != 0; m &= m - 1 {
			if b.ids[firstSlot(m)] == id {
				b.head[firstSlot(m)] = 0
				return
			}
		}
		b.addOverflowCount(-1)
	}
}

func (b *bucket) word() uint64 { return binary.LittleEndian.Uint64(b.head[:]) }

func (b *bucket) addOverflowCount(delta int) {
	binary.LittleEndian.PutUint16(b.head[bucketSlots:], uint16(int(getOverflowCount(b.word()))+delta))
}

func getOverflowCount(head uint64) uint64 { return head >> (8 * bucketSlots) }

func getTag(hash uint64) byte { return max(byte(hash), 1) }

// match sets the top bit of each tag byte of head that equals tag.
func match(head uint64, tag byte) uint64 {
	const ones, low7 = 0x0101_0101_0101, 0x7f7f_7f7f_7f7f
	x := head ^ ones*uint64(tag)
	return ^(x&low7 + low7 | x) & (ones << 7)
}

func firstSlot(matches uint64) int { return bits.TrailingZeros64(matches) / 8 }
