package filter

import "github.com/rankd/rankd/engine/internal/board/counter"

// Prefetch overlaps the cache misses of coming lookups and appends of up to [counter.BlockSize] keys.
func (t *Records) Prefetch(keys []Key) {
	var buffer [counter.BlockSize]uint32
	addresses := buffer[:0] // overwrites the hashes, as they are read
	for _, hash := range t.prefetchHeads(keys, buffer[:0]) {
		if address, found := t.heads.byHash.find(hash, func(uint32) bool { return true }); found {
			addresses = append(addresses, address)
		}
	}
	var prefetcher counter.Prefetcher
	for _, i := range [...]int{actorColumn, rowColumn, atColumn} {
		for _, address := range addresses {
			p, offset := t.locateAddress(address)
			prefetcher.Add(p.columns[i].getBytes(p.getCell(offset)))
		}
		prefetcher.Load()
	}
}

// prefetchHeads is [chainHeads.prefetch], and loads the keys' references too.
func (t *Records) prefetchHeads(keys []Key, hashes []uint32) []uint32 {
	var prefetcher counter.Prefetcher
	for _, key := range keys {
		prefetcher.Add(t.references.Row(key.Row))
	}
	prefetcher.Load()
	return t.heads.prefetch(keys, hashes)
}

// prefetchPage is prefetchHeads for the live records of p from offset, up to the
// next multiple of [counter.BlockSize].
func (t *Records) prefetchPage(p *recordPage, offset int) {
	var buffer [counter.BlockSize]Key
	var hashes [counter.BlockSize]uint32
	keys, end := buffer[:0], offset-offset%counter.BlockSize+counter.BlockSize
	for offset = p.live.findNext(offset); offset < end; offset = p.live.findNext(offset + 1) {
		keys = append(keys, p.getKey(offset))
	}
	t.prefetchHeads(keys, hashes[:0])
}
