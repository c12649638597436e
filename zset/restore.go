package zset

import "iter"

// RestoreNames returns a table of about count names under their saved ids, which must
// ascend. It is faster than [Names.AddAt] for each, and reports false if two names are equal.
// The names must stay valid until it returns.
func RestoreNames(count int, names iter.Seq2[uint32, []byte]) (n Names, ok bool) {
	if count == 0 {
		return n, true
	}
	n.Grow(count)
	for _, s := range n.index.shards {
		clear(s.buckets) // new memory that is read before it is written takes two page faults
	}
	var (
		ids    [lanes]uint32
		texts  [lanes][]byte
		hashes [lanes]uint64
	)
	batchSize := 0
	storeBatch := func() bool {
		n.index.prefetchBuckets(hashes[:batchSize])
		for i, hash := range hashes[:batchSize] {
			if n.lookup(hash, texts[i]) != None {
				return false
			}
			n.store(ids[i], hash, texts[i])
		}
		batchSize = 0
		return true
	}
	for id, name := range names {
		ids[batchSize], texts[batchSize], hashes[batchSize] = id, name, n.index.hash(name)
		batchSize++
		if batchSize == lanes && !storeBatch() {
			return Names{}, false
		}
	}
	ok = storeBatch()
	return n, ok
}
