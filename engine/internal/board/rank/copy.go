package rank

import (
	"iter"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

// Copy has a record of each row that an index holds, which its caller encodes.
// Like the index it is built in steps and follows changes, so that freezing a
// list as of one moment takes only a pass over the tree. The zero value is empty.
type Copy struct {
	follower
	tree *zset.Tree // the index's, which it replaces when it starts again

	blocks      [][]byte       // records are appended, and never overwritten
	addresses   rowMap[uint64] // block<<32 | offset
	isFrozen    bool           // addresses is shared with Records
	recordCount int            // including those that a later one has replaced
	blockBytes  int64
}

const copyBlockSize = 256 << 10

// A RecordEncoder appends the record of a row, whose scorer's key is given.
type RecordEncoder func(dst []byte, key uint64, row uint32) []byte

// Refresh makes the copy current, or returns [ErrYield]. x must be current.
func (c *Copy) Refresh(budget *Budget, x *Index, encode RecordEncoder) error {
	if c.tree != x.tree || c.isStale() || c.recordCount > 2*x.tree.Len()+1024 {
		c.reset(budget, x)
	}
	copyRow := func(row uint32) {
		if key := x.getHeldKey(row); key != 0 {
			c.add(row, x.list.orient(key), encode)
			budget.Charge(costPerLoad)
		}
	}
	copyRows := func(rows []uint32) {
		for _, row := range rows {
			copyRow(row)
		}
	}
	copyPage := func(page int) bool {
		for offset := range uint32(counter.PageRows) {
			copyRow(counter.FirstRow(page) + offset)
		}
		budget.Charge(costPerCell * counter.PageRows)
		return true
	}
	return c.endRefresh(budget, c.catchUp(budget, copyRows) && c.scanPages(budget, copyPage) && c.visitPending(budget, copyRows))
}

// reset visits a whole list by page, since reading rows in order of rank would miss the processor's cache.
func (c *Copy) reset(budget *Budget, x *Index) {
	isDense := x.keys.sparse == nil
	*c = Copy{follower: c.follower, tree: x.tree, addresses: newRowMap[uint64](isDense)}
	c.list = x.list
	c.rewind(budget)
	if isDense {
		c.pageCount, c.unscannedCount = x.list.pageCount(), x.list.pageCount()
		return
	}
	for _, row := range x.Rows(0) {
		c.pending = append(c.pending, row)
	}
}

func (c *Copy) add(row uint32, key uint64, encode RecordEncoder) {
	if c.isFrozen {
		c.addresses, c.isFrozen = c.addresses.clone(), false
	}
	if len(c.blocks) == 0 {
		c.blocks = [][]byte{nil}
	} else if len(c.blocks[len(c.blocks)-1]) >= copyBlockSize {
		c.blocks = append(c.blocks, make([]byte, 0, copyBlockSize+copyBlockSize/32))
	}
	last := len(c.blocks) - 1
	offset := len(c.blocks[last])
	c.blocks[last] = encode(c.blocks[last], key, row)
	c.addresses.set(row, uint64(last)<<32|uint64(offset))
	c.recordCount++
	c.blockBytes += int64(len(c.blocks[last]) - offset)
}

// Size estimates the copy's memory in bytes.
func (c *Copy) Size() int64 { return c.blockBytes + c.addresses.size() }

// Freeze returns the records of the first count of rows. The copy must be current.
func (c *Copy) Freeze(rows iter.Seq2[uint64, uint32], count int) Records {
	frozenRows := make([]uint32, 0, count)
	for _, row := range rows {
		if len(frozenRows) == count {
			break
		}
		frozenRows = append(frozenRows, row)
	}
	c.isFrozen = true
	return Records{frozenRows, c.addresses, slices.Clone(c.blocks), c.Size() + 4*int64(count)}
}

// Records is an immutable sequence of records, which needs no lock.
type Records struct {
	rows      []uint32
	addresses rowMap[uint64]
	blocks    [][]byte
	size      int64
}

// Len is the number of records.
func (r Records) Len() int { return len(r.rows) }

// Size is the memory in bytes that r retains.
func (r Records) Size() int64 { return r.size }

// Read yields a reader at the start of each record in [from, to). It reuses the reader.
func (r Records) Read(from, to int) iter.Seq[*codec.Reader] {
	return func(yield func(*codec.Reader) bool) {
		const typicalRecordSize = 24
		reader := new(codec.Reader)
		var buffer [counter.BlockSize]uint64
		for rows := range slices.Chunk(r.rows[from:to], counter.BlockSize) {
			addresses := buffer[:len(rows)]
			for i, row := range rows { // each loop has one load, so that the cache misses overlap
				addresses[i] = r.addresses.get(row)
			}
			var prefetcher counter.Prefetcher
			for _, address := range addresses {
				rest := r.blocks[address>>32][uint32(address):]
				prefetcher.Add(rest[:min(len(rest), typicalRecordSize)])
			}
			prefetcher.Load()
			for _, address := range addresses {
				*reader = codec.NewReader(r.blocks[address>>32][uint32(address):])
				if !yield(reader) {
					return
				}
			}
		}
	}
}
