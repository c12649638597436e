package state

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// A writer appends msgpack values to a slice. The zero value is ready, and
// reusing one allocates nothing.
type writer struct {
	out appendBuffer
	enc *msgpack.Encoder
}

// An appendBuffer never fails, so neither does an encoder that writes to it.
type appendBuffer []byte

func (s *appendBuffer) Write(p []byte) (int, error) { *s = append(*s, p...); return len(p), nil }
func (s *appendBuffer) WriteByte(c byte) error      { *s = append(*s, c); return nil }

func newWriter(dst []byte) *writer {
	w := new(writer)
	w.reset(dst)
	return w
}

func (w *writer) reset(dst []byte) {
	if w.enc == nil {
		w.enc = msgpack.NewEncoder(&w.out)
	}
	w.out = dst
}

func (w *writer) array(n int)      { _ = w.enc.EncodeArrayLen(n) }
func (w *writer) uint(n uint64)    { _ = w.enc.EncodeUint(n) }
func (w *writer) int(n int64)      { _ = w.enc.EncodeInt(n) }
func (w *writer) fixedInt(n int64) { _ = w.enc.EncodeInt64(n) }
func (w *writer) bool(b bool)      { _ = w.enc.EncodeBool(b) }
func (w *writer) string(s string)  { _ = w.enc.EncodeString(s) }

func (w *writer) bytes(b []byte) {
	_ = w.enc.EncodeBytesLen(len(b))
	w.out = append(w.out, b...)
}

// A reader takes msgpack values from a slice. It checks each length against
// what is left, which msgpack does not. After its first error it returns zeros.
type reader struct {
	data []byte
	src  bytes.Reader
	dec  *msgpack.Decoder
	err  error
}

func newReader(data []byte) *reader {
	r := new(reader)
	r.reset(data)
	return r
}

func (r *reader) reset(data []byte) {
	r.data, r.err = data, nil
	r.src.Reset(data)
	if r.dec == nil {
		r.dec = msgpack.NewDecoder(&r.src)
	}
}

func (r *reader) decodeValue[T any](decode func(*msgpack.Decoder) (T, error)) (v T) {
	if r.err == nil {
		v, r.err = decode(r.dec)
	}
	return v
}

func (r *reader) uint() uint64 { return r.decodeValue((*msgpack.Decoder).DecodeUint64) }
func (r *reader) int() int64   { return r.decodeValue((*msgpack.Decoder).DecodeInt64) }
func (r *reader) bool() bool   { return r.decodeValue((*msgpack.Decoder).DecodeBool) }
func (r *reader) array() int   { return r.checkLength(r.decodeValue((*msgpack.Decoder).DecodeArrayLen)) }

func (r *reader) checkLength(n int) int {
	if n < 0 || n > r.src.Len() {
		r.fail(fmt.Errorf("a length of %d with %d bytes left", n, r.src.Len()))
		return 0
	}
	return n
}

// tuple reads the head of an array that must have n fields.
func (r *reader) tuple(n int) {
	if got := r.array(); got != n {
		r.fail(fmt.Errorf("%d fields instead of %d", got, n))
	}
}

// bytes returns a binary or string value as a part of the data.
func (r *reader) bytes() []byte {
	n := r.checkLength(r.decodeValue((*msgpack.Decoder).DecodeBytesLen))
	rest := r.data[r.offset():]
	r.src.Reset(rest[n:])
	return rest[:n:n]
}

// fill reads a binary value of exactly len(dst) bytes.
func (r *reader) fill(dst []byte) {
	b := r.bytes()
	if len(b) != len(dst) {
		r.fail(fmt.Errorf("%d bytes instead of %d", len(b), len(dst)))
	}
	copy(dst, b)
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// offset returns the number of bytes read.
func (r *reader) offset() int { return len(r.data) - r.src.Len() }

func (r *reader) hasMore() bool { return r.err == nil && r.src.Len() > 0 }

// end reports the first error, or bytes left over, as an api.ErrCorrupt that names subject.
func (r *reader) end(subject string) error {
	if r.hasMore() {
		r.err = errors.New("bytes left over")
	}
	if r.err != nil {
		return newCorruptError("%s is malformed: %v", subject, r.err)
	}
	return nil
}
