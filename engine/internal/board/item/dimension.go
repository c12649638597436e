package item

import (
	"encoding/binary"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

// Dimension gives a row to each (item, value) pair of one dimension, so that
// pairs are counted and ranked by the same code as items. A value exists
// exactly while it has a pair.
type Dimension struct {
	Values Names
	Pairs  Names // each name is the item's row and then the value's, four bytes each

	items         *Table                // each pair counts as a reference to its item
	removalCounts counter.Column        // by value row
	postings      counter.Grid[posting] // by value row; derived
}

// ValueRef identifies a value, and never a later one that reuses its row. 0 is
// no value. It is the row's removal count << 32, plus the row, plus 1.
type ValueRef = int64

// NewDimension returns a dimension with no values.
func NewDimension(items *Table) *Dimension {
	return &Dimension{items: items, Values: newNames(), Pairs: newNames(), postings: counter.NewGrid[posting](1)}
}

func (d *Dimension) refOf(valueRow uint32) ValueRef {
	return d.removalCounts.Get(valueRow)<<32 + int64(valueRow) + 1
}

func (d *Dimension) resolve(ref ValueRef) (valueRow uint32, exists bool) {
	valueRow = uint32(ref - 1)
	return valueRow, ref != 0 && d.Values.Has(valueRow) && d.refOf(valueRow) == ref
}

func newPairName(itemRow, valueRow uint32) (name [8]byte) {
	binary.LittleEndian.PutUint64(name[:], uint64(valueRow)<<32|uint64(itemRow))
	return name
}

// ItemOf returns the item row of a pair in use.
func (d *Dimension) ItemOf(pair uint32) uint32 { return binary.LittleEndian.Uint32(d.Pairs.Name(pair)) }

func (d *Dimension) valueRowOf(pair uint32) uint32 {
	return binary.LittleEndian.Uint32(d.Pairs.Name(pair)[4:])
}

// ValueOf returns the value of a pair in use.
func (d *Dimension) ValueOf(pair uint32) []byte { return d.Values.Name(d.valueRowOf(pair)) }

// FindValue returns 0 if the value does not exist.
func (d *Dimension) FindValue(value []byte) ValueRef {
	if valueRow, ok := d.Values.Find(value); ok {
		return d.refOf(valueRow)
	}
	return 0
}

// FindPair returns the row of a pair.
func (d *Dimension) FindPair(itemRow uint32, ref ValueRef) (uint32, bool) {
	valueRow, exists := d.resolve(ref)
	if !exists {
		return 0, false
	}
	name := newPairName(itemRow, valueRow)
	return d.Pairs.Find(name[:])
}

// Name returns the id of a pair's item, by which equal scores rank.
func (d *Dimension) Name(pair uint32) []byte { return d.items.Name(d.ItemOf(pair)) }

// RowCount is one past the highest pair in use.
func (d *Dimension) RowCount() int { return d.Pairs.RowCount() }

// HasValue reports whether a row is in use and is a pair of that value.
func (d *Dimension) HasValue(pair uint32, ref ValueRef) bool {
	return d.Pairs.Has(pair) && d.refOf(d.valueRowOf(pair)) == ref
}

// PairsOf returns a superset of a value's pairs, with duplicates. It is read-only.
func (d *Dimension) PairsOf(ref ValueRef) []uint32 {
	if valueRow, exists := d.resolve(ref); exists {
		return d.postings.Get(valueRow).rows
	}
	return nil
}

// PairsOfItem returns an item's pairs. It reads every value or every pair, whichever costs less.
func (d *Dimension) PairsOfItem(itemRow uint32) (pairs []uint32) {
	const lookupsPerScan = 8
	if d.Values.Len()*lookupsPerScan < d.Pairs.Len() {
		for valueRow := range d.Values.AllRows() {
			if pair, ok := d.FindPair(itemRow, d.refOf(valueRow)); ok {
				pairs = append(pairs, pair)
			}
		}
		return pairs
	}
	for pair := range d.Pairs.AllRows() {
		if d.ItemOf(pair) == itemRow {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// PairBlock is a block of lookups of pairs.
type PairBlock struct {
	// Rows is zset.None where the pair does not exist, and Refs is 0 where the value does not.
	Rows [counter.BlockSize]uint32
	Refs [counter.BlockSize]ValueRef

	names [counter.BlockSize][8]byte
}

// FindPairs looks up the pair of each item row, which may be zset.None, and value, which may be empty.
func (d *Dimension) FindPairs(block *PairBlock, itemRows []uint32, values [][]byte) {
	var names [counter.BlockSize][]byte
	rows := block.Rows[:len(itemRows)]
	d.Values.FindAll(values, rows)
	for i, valueRow := range rows {
		block.names[i], block.Refs[i] = newPairName(itemRows[i], valueRow), 0
		names[i] = block.names[i][:]
		if valueRow != zset.None {
			block.Refs[i] = d.refOf(valueRow)
		}
	}
	d.Pairs.FindAll(names[:len(rows)], rows)
	d.items.References.Prefetch(itemRows)
}

// AddPair returns the row of a pair, and assigns one if it has none. ref is that of value, or 0 if unknown.
func (d *Dimension) AddPair(itemRow uint32, ref ValueRef, value []byte) (pair uint32, _ ValueRef) {
	valueRow := uint32(ref - 1)
	if ref == 0 {
		valueRow, _ = d.Values.Add(value)
		ref = d.refOf(valueRow)
	}
	name := newPairName(itemRow, valueRow)
	pair, isNew := d.Pairs.Add(name[:])
	if isNew {
		d.items.References.Edit(itemRow)[0]++
		d.postings.Edit(valueRow)[0].add(pair)
	}
	return pair, ref
}

// RemovePair frees a pair that has no counts, and its value with its last pair.
func (d *Dimension) RemovePair(pair uint32) {
	valueRow := d.valueRowOf(pair)
	ref, p := d.refOf(valueRow), &d.postings.Edit(valueRow)[0]
	d.items.References.Edit(d.ItemOf(pair))[0]--
	d.Pairs.remove(pair)
	p.remove(func(pair uint32) bool { return d.HasValue(pair, ref) })
	if p.memberCount == 0 {
		*p = posting{}
		d.Values.remove(valueRow)
		d.removalCounts.Set(valueRow, d.removalCounts.Get(valueRow)+1)
	}
}

// Clear removes everything, so that the next Save deletes every chunk.
func (d *Dimension) Clear() {
	for pair := range d.Pairs.AllRows() {
		d.items.References.Edit(d.ItemOf(pair))[0]--
	}
	d.Values.clear()
	d.Pairs.clear()
	d.removalCounts.Clear()
}

// The first byte of a chunk's key.
const (
	chunkValues        = "a"
	chunkRemovalCounts = "b"
	chunkPairs         = "c"
)

// Save reports the chunks that changed. Their keys begin with a, b or c.
func (d *Dimension) Save(put chunk.Put) {
	d.Values.Save(chunk.WithPrefix(chunkValues, put))
	d.removalCounts.Save(chunk.WithPrefix(chunkRemovalCounts, put))
	d.Pairs.Save(chunk.WithPrefix(chunkPairs, put))
}

// Load restores one chunk, and reports false if key is not one that Save writes.
func (d *Dimension) Load(key string, r *codec.Reader) bool {
	switch key[:1] {
	case chunkValues:
		d.Values.Load(key[1:], r)
	case chunkRemovalCounts:
		d.removalCounts.Load(key[1:], r, counter.MaxPages)
	case chunkPairs:
		d.Pairs.Load(key[1:], r)
	default:
		return false
	}
	return true
}

// FinishLoad follows the last Load, and reports whether the pairs are distinct and name rows that exist.
func (d *Dimension) FinishLoad() bool {
	if !d.Values.FinishLoad() || !d.Pairs.FinishLoad() {
		return false
	}
	for pair := range d.Pairs.AllRows() {
		if len(d.Pairs.Name(pair)) != 8 || !d.items.Has(d.ItemOf(pair)) || !d.Values.Has(d.valueRowOf(pair)) {
			return false
		}
		d.items.References.Edit(d.ItemOf(pair))[0]++
		d.postings.Edit(d.valueRowOf(pair))[0].add(pair)
	}
	return true
}
