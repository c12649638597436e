package filter

import "github.com/rankd/rankd/engine/internal/board/counter"

// chainHeads maps each [Key] to the address of its newest record. Keys without
// an actor are dense, so they take an array by row and no hashing.
type chainHeads struct {
	byHash     hashIndex
	byRow      counter.Grid[uint32] // the address plus 1, or 0
	byRowCount int
	getKeyAt   func(address uint32) Key
}

func (h *chainHeads) getCount() int { return h.byHash.count + h.byRowCount }

func (h *chainHeads) find(key Key) (address uint32, found bool) {
	if key.Actor == 0 {
		stored := h.byRow.Get(key.Row)
		return stored - 1, stored != 0
	}
	return h.byHash.find(key.hash(), func(address uint32) bool { return h.getKeyAt(address) == key })
}

// put makes address the head of key's chain, and returns the one that it replaces.
func (h *chainHeads) put(key Key, address uint32) (previous uint32, replaced bool) {
	if key.Actor != 0 {
		return h.byHash.put(key.hash(), address, func(address uint32) bool { return h.getKeyAt(address) == key })
	}
	if h.byRowCount == 0 {
		h.byRow = counter.NewGrid[uint32](1)
	}
	stored := &h.byRow.Edit(key.Row)[0]
	previous, replaced = *stored-1, *stored != 0
	*stored = address + 1
	if !replaced {
		h.byRowCount++
	}
	return previous, replaced
}

// remove deletes key, if address is the head of its chain.
func (h *chainHeads) remove(key Key, address uint32) {
	if key.Actor != 0 {
		h.byHash.remove(key.hash(), address)
		return
	}
	if h.byRow.Get(key.Row) != address+1 {
		return
	}
	h.byRow.Edit(key.Row)[0] = 0
	h.byRowCount--
	if h.byRowCount == 0 {
		h.byRow = counter.Grid[uint32]{}
	}
}

// prefetch loads the entries of up to [counter.BlockSize] keys, and returns the hashes of those with an actor.
func (h *chainHeads) prefetch(keys []Key, hashes []uint32) []uint32 {
	var prefetcher counter.Prefetcher
	for _, key := range keys {
		if key.Actor == 0 {
			prefetcher.Add(h.byRow.Row(key.Row))
		} else {
			hashes = append(hashes, key.hash())
		}
	}
	prefetcher.Load()
	h.byHash.prefetch(hashes)
	return hashes
}
