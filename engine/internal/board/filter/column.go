package filter

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/rankd/rankd/engine/internal/codec"
)

// A column holds one field of a page's records, as bit-packed differences from
// base (frame-of-reference encoding). Arithmetic wraps, so any values fit. A
// column of equal values has width 0 and no data.
type column struct {
	data   []byte // little-endian cells, then padding so that each can be read as eight bytes
	base   uint64
	width  uint8 // bits in a cell: up to maxPackedWidth, or 64
	shared bool  // a checkpoint may be reading data, so it must be copied before a change
}

const (
	// maxPackedWidth is the widest cell that eight bytes cover at any bit offset.
	maxPackedWidth = 56

	// spareBits widen a column beyond a value that did not fit, so that repacking is rare.
	spareBits = 4
)

func roundWidth(width int) uint8 {
	if width > maxPackedWidth {
		return 64
	}
	return uint8(width)
}

func (c *column) mask() uint64 { return 1<<c.width - 1 }

// paddedSize is the length of data that holds cellCount cells, for a cellCount above 0.
func (c *column) paddedSize(cellCount int) int { return (cellCount-1)*int(c.width)/8 + 8 }

func (c *column) packedSize(cellCount int) int { return (cellCount*int(c.width) + 7) / 8 }

func (c *column) get(cell int) uint64 {
	if c.width == 0 {
		return c.base
	}
	bit := uint(cell) * uint(c.width)
	return c.base + binary.LittleEndian.Uint64(c.data[bit/8:])>>(bit%8)&c.mask()
}

// getBytes returns the memory that get reads.
func (c *column) getBytes(cell int) []byte {
	if c.width == 0 {
		return nil
	}
	return c.data[cell*int(c.width)/8:][:8]
}

// set stores value in one of the column's cellCount cells, or appends it if cell is cellCount.
func (c *column) set(cell int, value uint64, cellCount int) {
	if c.width != 0 || value != c.base {
		c.write(cell, value, cellCount)
	}
}

func (c *column) write(cell int, value uint64, cellCount int) {
	if value-c.base > c.mask() {
		c.widen(cell, value, cellCount)
		return
	}
	if c.shared {
		c.data, c.shared = slices.Clone(c.data), false
	}
	if size := c.paddedSize(cell + 1); size > len(c.data) {
		c.data = append(c.data, make([]byte, min(2*size, c.paddedSize(pageSize))-len(c.data))...)
	}
	bit := uint(cell) * uint(c.width)
	word := binary.LittleEndian.Uint64(c.data[bit/8:]) &^ (c.mask() << (bit % 8))
	binary.LittleEndian.PutUint64(c.data[bit/8:], word|(value-c.base)<<(bit%8))
}

// widen is set for a value outside the column's range.
//
//go:noinline
func (c *column) widen(cell int, value uint64, cellCount int) {
	var buffer [pageSize]uint64 // noinline keeps this out of the frame of write
	for i := range cellCount {
		buffer[i] = c.get(i)
	}
	buffer[cell] = value
	*c = packColumn(buffer[:max(cellCount, cell+1)], spareBits)
}

// packColumn returns a column of values, of which there is at least one. With
// extraBits of 0 it is the narrowest, and its base is the least value as an
// int64. Otherwise the extra range lies equally below and above the values.
func packColumn(values []uint64, extraBits int) column {
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for _, value := range values {
		least, greatest = min(least, int64(value)), max(greatest, int64(value))
	}
	c, spread := column{base: uint64(least)}, uint64(greatest-least)
	if spread == 0 {
		return c
	}
	c.width = roundWidth(bits.Len64(spread) + extraBits)
	if extraBits > 0 {
		c.base -= (c.mask() - spread) / 2
	}
	c.data = make([]byte, c.paddedSize(len(values)))
	var pending uint64 // the cells' bits from the last byte boundary
	var bit uint
	for _, value := range values {
		pending |= (value - c.base) << (bit % 8)
		binary.LittleEndian.PutUint64(c.data[bit/8:], pending)
		pending >>= (bit%8 + uint(c.width)) &^ 7
		bit += uint(c.width)
	}
	return c
}

// encode appends a column of cellCount cells to data:
//
//	byte width   varint base   the cells, from the low bit of the first byte
func (c *column) encode(data []byte, cellCount int) []byte {
	data = binary.AppendVarint(append(data, c.width), int64(c.base))
	return append(data, c.data[:c.packedSize(cellCount)]...)
}

func decodeColumn(r *codec.Reader, cellCount int) column {
	c := column{width: r.Byte(), base: uint64(r.Int())}
	r.Require(c.width == roundWidth(int(c.width)))
	cells := r.Take(c.packedSize(cellCount))
	if r.OK() && c.width > 0 {
		c.data = make([]byte, c.paddedSize(cellCount))
		copy(c.data, cells)
	}
	return c
}
