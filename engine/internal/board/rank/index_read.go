package rank

import (
	"iter"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// IsListed reports whether a row is on the list, in the head or not.
func (x *Index) IsListed(row uint32) bool {
	if x.usesCandidates {
		return x.keys.get(row) != 0
	}
	return x.listed.Has(row)
}

// HasRanks reports whether the index holds the first rankCount ranks, or all that there are.
func (x *Index) HasRanks(rankCount int) bool { return x.tree.Len() >= min(rankCount, x.total) }

// Total is the number of rows on the list.
func (x *Index) Total() int { return x.total }

// Version changes with the total, and with any row that the index holds.
func (x *Index) Version() uint64 { return x.version }

// Size estimates the index's memory in bytes, including what a load in progress will take.
func (x *Index) Size() int64 {
	if x.tree == nil {
		return 0
	}
	size := int64(x.tree.MemorySize()) + x.keys.size() + x.listed.Size() + 16*int64(len(x.expiring))
	if x.ties != nil {
		size += x.ties.size()
	}
	if x.loader != nil {
		size += 2 * treeBytesPerRow * int64(x.total)
	}
	return size
}

const treeBytesPerRow = 24

// EstimateWholeSize is about the peak memory of an index of all of this one's list.
func (x *Index) EstimateWholeSize() int64 {
	bytesPerRow := int64(8)
	if x.ties != nil {
		bytesPerRow += int64(len(tieName{}))
	}
	if x.usesCandidates {
		return (treeBytesPerRow + 4*bytesPerRow) * int64(x.total)
	}
	return 2*treeBytesPerRow*int64(x.total) + bytesPerRow*int64(x.list.Rows.RowCount())
}

// Rows yields the scorer's key and the row of each held position from position on.
func (x *Index) Rows(position int) iter.Seq2[uint64, uint32] {
	return func(yield func(uint64, uint32) bool) {
		if position >= x.tree.Len() {
			return
		}
		for key, row := range x.tree.Descend(x.tree.Len() - 1 - position) {
			if !yield(x.list.orient(key), row) {
				return
			}
		}
	}
}

// findPosition returns false for a row that the index does not hold.
func (x *Index) findPosition(row uint32) (int, bool) {
	key := x.getHeldKey(row)
	if key == 0 {
		return 0, false
	}
	return x.tree.Len() - 1 - x.tree.Rank(key, row), true
}

// ScanPosition returns the position of a listed row by counting the rows ahead
// of it. It needs no memory, but evaluates the whole list without yielding.
func (x *Index) ScanPosition(row uint32) (position int) {
	keys := keyBuffers.Get().(*Keys)
	defer keyBuffers.Put(keys)
	target, _ := x.list.evaluate(row)
	// A probe whose floor is the row tells which rows are ahead of it.
	probe := Index{follower: follower{list: x.list}, ties: x.ties, floorKey: x.list.orient(target), floorName: x.list.Rows.Name(row)}
	if x.ties != nil {
		name := x.getTieName(row)
		probe.floorName = name[:]
	}
	for page := range x.list.pageCount() {
		var rows counter.RowSet
		x.list.evaluatePage(page, keys, &rows)
		for offset := range rows.Offsets {
			if probe.isAboveFloor(x.list.orient(keys[offset]), counter.FirstRow(page)+offset) {
				position++
			}
		}
	}
	return position
}
