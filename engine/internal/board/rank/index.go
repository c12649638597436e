package rank

import (
	"bytes"
	"container/heap"
	"math"
	"math/bits"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/zset"
)

// Index holds a list, or its head, in order. A position counts from 0 at the
// best row. After Refresh:
//
//   - total is the number of listed rows;
//   - tree is exactly the listed rows above the floor, under the keys in keys.
//
// The floor is a key and a name, because millions of rows can share a key. It
// only rises, so when too few rows are left above it the index starts again.
type Index struct {
	follower
	capacity int // the most rows that tree may hold

	tree      *zset.Tree
	keys      rowMap[uint64] // with candidates, belowFloor marks the other listed rows
	ties      *tieNames      // nil if equal keys rank by name
	listed    counter.Bitmap // unused with candidates, since it takes a bit for every row of the board
	total     int
	floorKey  uint64 // 0, which is below every key, until tree overflows
	floorName []byte

	scanOffset int // rows of the current page that have been scanned

	// loader replaces tree during the first scan of a whole list, which is twice
	// as fast as inserting. It cannot move a row, so changed rows wait in pending.
	loader      *zset.Loader
	pendingRows counter.Bitmap

	// With a Decaying scorer, expiring has the listed rows below watchKey, and is
	// complete until the lowest listed key reaches watchKey.
	watchKey uint64
	expiring expiryHeap

	version uint64
}

const (
	// MaxHeadRanks is the most ranks that should be read from a head rather than from a whole list.
	MaxHeadRanks = 2048
	// AllRanks asks [Index.Refresh] for the whole list.
	AllRanks = math.MaxInt / 2

	minCapacity = 128
	belowFloor  = math.MaxUint64
)

// NewIndex returns an index that the first Refresh will build.
func NewIndex(list *List) *Index { return &Index{follower: follower{list: list}} }

// Refresh makes the index current and hold at least its first rankCount ranks, or returns [ErrYield].
func (x *Index) Refresh(budget *Budget, rankCount int) error {
	x.capacity = max(x.capacity, 2*rankCount, minCapacity)
	minKey := uint64(0)
	if decaying, ok := x.list.Scorer.(Decaying); ok {
		minKey, _ = decaying.Thresholds()
	}
	if x.isStale() || minKey > x.watchKey || len(x.expiring) > 2*x.total+1024 {
		x.reset(budget)
	}
	for x.advance(budget, minKey) {
		if x.HasRanks(rankCount) {
			return x.endRefresh(budget, true)
		}
		x.reset(budget)
	}
	return x.endRefresh(budget, false)
}

func (x *Index) reset(budget *Budget) {
	x.restart(budget)
	isWholeScan := x.capacity >= AllRanks && !x.usesCandidates
	x.keys, x.tree = newRowMap[uint64](isWholeScan), zset.NewTree(x.list.Rows)
	if x.list.Stamps != nil {
		x.ties = &tieNames{rowMap: newRowMap[tieName](isWholeScan)}
		x.tree = zset.NewTree(x.ties)
	}
	x.loader, x.pendingRows = nil, nil
	if isWholeScan {
		x.loader = x.tree.Load()
	}
	x.listed.Clear()
	x.total, x.floorKey, x.scanOffset, x.expiring = 0, 0, 0, nil
	if decaying, ok := x.list.Scorer.(Decaying); ok {
		_, x.watchKey = decaying.Thresholds()
	}
	x.version++
}

// advance does the outstanding work, and reports whether it finished.
func (x *Index) advance(budget *Budget, minKey uint64) bool {
	reindex := func(rows []uint32) { x.reindexRows(budget, rows) }
	if !x.catchUp(budget, reindex) || !x.scanPages(budget, func(page int) bool { return x.scanPage(budget, page) }) {
		return false
	}
	for x.loader != nil {
		if budget.IsExhausted() {
			return false
		}
		budget.Charge(costPerLeaf)
		if x.loader.Merge() {
			x.loader, x.pendingRows = nil, nil
		}
	}
	if !x.visitPending(budget, reindex) {
		return false
	}
	for len(x.expiring) > 0 && x.expiring[0].key < minKey {
		if budget.IsExhausted() {
			return false
		}
		budget.Charge(costPerLoad)
		reindex([]uint32{heap.Pop(&x.expiring).(expiry).row})
	}
	return true
}

// reindexRows updates the positions of up to blockSize rows.
func (x *Index) reindexRows(budget *Budget, rows []uint32) {
	if x.loader != nil {
		for _, row := range rows {
			queued := x.pendingRows.EditPage(counter.PageOf(row))
			if !queued.Has(row) {
				queued.Add(row)
				x.pending = append(x.pending, row)
			}
		}
		return
	}
	if !x.usesCandidates {
		x.prefetch(rows)
	}
	var keys [blockSize]uint64
	var isListed [blockSize]bool
	for i, row := range rows {
		keys[i], isListed[i] = x.list.evaluate(row)
	}
	for i, row := range rows {
		budget.Charge(x.update(row, x.list.orient(keys[i]), isListed[i]))
	}
}

// prefetch loads into the processor's cache what reindexing these rows will read.
func (x *Index) prefetch(rows []uint32) {
	if values, ok := x.list.Scorer.(*value); ok {
		values.sum.Values.Prefetch(rows)
	} else if counts := x.list.Scorer.Counts(); counts != nil {
		counts.Prefetch(rows)
	}
	x.listed.Prefetch(rows)
}

// scanPage indexes the rest of a page's rows, and reports whether it finished.
// It may skip those below the floor: the feeds have been read, so none is held.
func (x *Index) scanPage(budget *Budget, page int) bool {
	keys := keyBuffers.Get().(*Keys)
	defer keyBuffers.Put(keys)
	listed := x.listed.EditPage(page)
	x.total -= listed.Len()
	budget.Charge(x.list.evaluatePage(page, keys, listed))
	x.total += listed.Len()
	firstRow, flip := counter.FirstRow(page), x.list.orient(0)
	// Last rows first: among equal scores, newer items tend to have the higher ids.
	for x.scanOffset < counter.PageRows {
		word := len(listed) - 1 - x.scanOffset/64
		rest := listed[word]
		if rest != 0 && x.watchKey == 0 {
			rest &^= findBelow((*[64]uint64)(keys[word*64:]), flip, x.floorKey)
		}
		for rest != 0 {
			offset := uint32(word*64 + bits.Len64(rest) - 1)
			rest &^= 1 << (offset % 64)
			if key := keys[offset%counter.PageRows] ^ flip; key >= x.floorKey || key^flip < x.watchKey {
				budget.Charge(x.update(firstRow+offset, key, true))
			}
		}
		x.scanOffset += 64
		// A load takes a page whole: evaluating it again could unlist rows that the loader holds.
		if x.loader == nil && x.scanOffset < counter.PageRows && budget.IsExhausted() {
			return false
		}
	}
	x.scanOffset = 0
	return true
}

// findBelow returns a bit for each key that is below floor once it is flipped. Nearly all are, so it has no branch.
func findBelow(keys *[64]uint64, flip, floor uint64) (isBelow uint64) {
	for i := len(keys) - 1; i >= 0; i-- {
		_, borrow := bits.Sub64(keys[i]^flip, floor, 0)
		isBelow, _ = bits.Add64(isBelow, isBelow, borrow)
	}
	return isBelow
}

// update records a row's key and whether it is listed, and returns the cost.
func (x *Index) update(row uint32, key uint64, isListed bool) (cost int) {
	wasListed := x.IsListed(row)
	var oldKey uint64
	if wasListed || x.watchKey != 0 { // a scan unlists a decayed row before it is released
		oldKey = x.getHeldKey(row)
	}
	if isListed != wasListed {
		x.setListed(row, isListed)
	}
	if scorerKey := x.list.orient(key); isListed && scorerKey < x.watchKey {
		heap.Push(&x.expiring, expiry{scorerKey, row})
	}
	shouldHold := isListed && x.isAboveFloor(key, row)
	if !shouldHold && oldKey == 0 {
		return 0
	}
	x.version++ // even at the same key, its counts or meta may have changed
	switch {
	case !shouldHold:
		x.release(oldKey, row)
	case oldKey == 0:
		return x.hold(key, row)
	case x.ties != nil && x.ties.get(row) != x.getTieName(row):
		x.release(oldKey, row)
		x.hold(key, row)
	case oldKey != key:
		x.tree.Move(oldKey, key, row)
		x.keys.set(row, key)
	default:
		return 0
	}
	return costPerTreeEdit
}

func (x *Index) hold(key uint64, row uint32) (cost int) {
	x.keys.set(row, key)
	if x.ties != nil {
		x.ties.set(row, x.getTieName(row))
	}
	if x.loader != nil {
		x.loader.Add(key, row)
		return costPerLoad
	}
	x.tree.Insert(key, row)
	if x.tree.Len() > x.capacity {
		lowestKey, lowestRow := x.tree.At(0)
		x.floorKey, x.floorName = lowestKey, append(x.floorName[:0], x.getHeldName(lowestRow)...)
		x.release(lowestKey, lowestRow)
	}
	return costPerTreeEdit
}

func (x *Index) release(key uint64, row uint32) {
	x.tree.Delete(key, row)
	if x.ties != nil {
		x.ties.set(row, tieName{})
	}
	if x.usesCandidates && x.IsListed(row) {
		x.keys.set(row, belowFloor)
	} else {
		x.keys.set(row, 0)
	}
}

func (x *Index) setListed(row uint32, isListed bool) {
	x.version++
	switch {
	case isListed && x.usesCandidates:
		x.keys.set(row, belowFloor)
	case x.usesCandidates:
		x.keys.set(row, 0)
	case isListed:
		x.listed.EditPage(counter.PageOf(row)).Add(row)
	default:
		x.listed.EditPage(counter.PageOf(row)).Remove(row)
	}
	if isListed {
		x.total++
	} else {
		x.total--
	}
}

func (x *Index) isAboveFloor(key uint64, row uint32) bool {
	if key != x.floorKey {
		return key > x.floorKey
	}
	if x.ties == nil {
		return bytes.Compare(x.list.Rows.Name(row), x.floorName) > 0
	}
	name := x.getTieName(row)
	return bytes.Compare(name[:], x.floorName) > 0
}

func (x *Index) getTieName(row uint32) tieName { return newTieName(x.list.Stamps.Get(row)) }

// getHeldKey returns 0 for a row that is not in the tree.
func (x *Index) getHeldKey(row uint32) uint64 {
	if key := x.keys.get(row); key != belowFloor {
		return key
	}
	return 0
}

func (x *Index) getHeldName(row uint32) []byte {
	if x.ties != nil {
		return x.ties.Name(row)
	}
	return x.list.Rows.Name(row)
}

// Forget must precede the removal or renaming of a row, since the tree compares names.
func (x *Index) Forget(row uint32) {
	if x.loader != nil {
		x.isStarted, x.loader = false, nil
	}
	if x.isStarted {
		x.update(row, 0, false)
	}
}
