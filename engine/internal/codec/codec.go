// Package codec reads and writes the runs of varints and length-prefixed
// strings that event batches and checkpoint chunks are made of.
//
// A [Reader] never panics and never allocates. After the first error it returns
// zeros, so a decoder reads all of its fields and then checks [Reader.OK] once.
package codec

import "encoding/binary"

// AppendBytes appends s, prefixed by its length as a uvarint.
func AppendBytes[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// Reader consumes a byte slice. The slices that it returns alias the input.
type Reader struct {
	data   []byte
	pos    int
	failed bool
}

// NewReader returns a Reader at the start of data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// More reports whether any bytes are left.
func (r *Reader) More() bool { return r.pos < len(r.data) }

// Offset is the number of bytes that have been read.
func (r *Reader) Offset() int { return r.pos }

// OK reports whether every read so far succeeded.
func (r *Reader) OK() bool { return !r.failed }

// Done reports whether every read succeeded and nothing is left over.
func (r *Reader) Done() bool { return !r.failed && !r.More() }

// Require marks the data as invalid unless ok.
func (r *Reader) Require(ok bool) {
	if !ok {
		r.failed, r.pos = true, len(r.data)
	}
}

// Take returns the next n bytes, or nil if there are fewer.
func (r *Reader) Take(n int) []byte {
	if uint(n) > uint(len(r.data)-r.pos) {
		r.Require(false)
		return nil
	}
	r.pos += n
	return r.data[r.pos-n : r.pos : r.pos]
}

// Rest returns all that is left.
func (r *Reader) Rest() []byte { return r.Take(len(r.data) - r.pos) }

// Byte returns the next byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Fixed32 returns a little-endian integer of four bytes.
func (r *Reader) Fixed32() uint32 {
	if b := r.Take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// Fixed64 returns a little-endian integer of eight bytes.
func (r *Reader) Fixed64() uint64 {
	if b := r.Take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Uint returns an unsigned varint, which must not be above limit.
func (r *Reader) Uint(limit uint64) uint64 {
	v, n := binary.Uvarint(r.data[r.pos:])
	if n <= 0 || v > limit {
		r.Require(false)
		return 0
	}
	r.pos += n
	return v
}

// Int returns a zigzag varint.
func (r *Reader) Int() int64 {
	v := r.Uint(1<<64 - 1)
	return int64(v>>1) ^ -int64(v&1)
}

// Bytes returns a string written by [AppendBytes].
func (r *Reader) Bytes() []byte {
	if p := r.pos; p < len(r.data) && r.data[p] < 0x80 {
		r.pos++
		return r.Take(int(r.data[p]))
	}
	return r.Take(int(r.Uint(uint64(len(r.data)))))
}
