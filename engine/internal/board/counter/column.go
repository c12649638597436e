package counter

import (
	"encoding/binary"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Column is a number for each row that is saved in checkpoints. A number that
// fits 32 bits takes four bytes. The zero value is all zeros.
type Column struct {
	low, high Grid[uint32] // high has only the pages that need it
	dirty     DirtyPages
}

// Get returns a row's number.
func (c *Column) Get(row uint32) int64 {
	low, high := c.low.Page(PageOf(row)), c.high.Page(PageOf(row))
	var n int64
	if offset := int(row % PageRows); offset < len(high) {
		n = int64(high[offset]) << 32
	}
	if offset := int(row % PageRows); offset < len(low) {
		n |= int64(low[offset])
	}
	return n
}

// Set replaces a row's number.
func (c *Column) Set(row uint32, n int64) {
	if n == c.Get(row) {
		return
	}
	c.store(row, n)
	c.dirty.Add(PageOf(row))
}

func (c *Column) store(row uint32, n int64) {
	c.low.width, c.high.width = 1, 1
	c.low.Edit(row)[0] = uint32(n)
	if high := uint32(n >> 32); high != c.high.Get(row) {
		c.high.Edit(row)[0] = high
	}
}

// Clear zeroes every row.
func (c *Column) Clear() {
	for page := range c.low.PageCount() {
		c.dirty.Add(page)
	}
	c.low, c.high = Grid[uint32]{}, Grid[uint32]{}
}

// Save writes each changed page under its number: up to its last number that
// is not 0, a varint of each number's difference from the previous one.
func (c *Column) Save(put chunk.Put) {
	for page := range c.dirty.Drain() {
		low, high := slices.Clone(c.low.Page(page)), slices.Clone(c.high.Page(page))
		put(chunk.NumberKey(int64(page)), func() (data []byte) {
			previous, length := int64(0), 0
			for i := range low {
				n := int64(low[i])
				if i < len(high) {
					n |= int64(high[i]) << 32
				}
				data, previous = binary.AppendVarint(data, n-previous), n
				if n != 0 {
					length = len(data)
				}
			}
			return data[:length]
		})
	}
}

// Load restores a saved page of the first pageCount.
func (c *Column) Load(key string, r *codec.Reader, pageCount int) {
	page := int(chunk.ParseNumberKey(key, r, int64(pageCount)))
	var n int64
	for row := FirstRow(page); r.More() && PageOf(row) == page; row++ {
		n += r.Int()
		c.store(row, n)
	}
}

// KeepAtLeast removes from rows those of a page whose number is below threshold.
func (c *Column) KeepAtLeast(page int, threshold int64, rows *RowSet) {
	low, high := c.low.Page(page), c.high.Page(page)
	for word := range rows {
		var kept uint64
		for i := word * 64; i < min(len(low), word*64+64); i++ {
			n := int64(low[i])
			if i < len(high) {
				n |= int64(high[i]) << 32
			}
			kept |= uint64(threshold-1-n) >> 63 << (i % 64)
		}
		rows[word] &= kept
	}
}

// Prefetch is [Grid.Prefetch].
func (c *Column) Prefetch(rows []uint32) { c.low.Prefetch(rows) }
