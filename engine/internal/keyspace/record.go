package keyspace

import (
	"encoding/binary"
	"math"

	"github.com/rankd/rankd/engine/internal/codec"
)

// A record is the in-memory encoding of a short string or a small sorted set.
// It is never stored, so it can change freely.
//
//	record: form|hasExpiry  [uvarint(expiry)]  (string bytes | member...)
//	member: shared  length  suffix  score
//	score:  varint(8 * digits + decimal places) | varint(7)  IEEE 754
//
// A member's name is the first shared bytes of the name before it, and then suffix.
const (
	// maxInlineData is the largest entry.data that a record holds. It bounds
	// the bytes that a command decodes, and those that a write shifts in a page.
	maxInlineData = 256
	// maxRecordSize allows for the header, and for two more bytes in each packed member.
	maxRecordSize = 1 + binary.MaxVarintLen64 + maxInlineData + 2*maxInlineData/packedOverhead

	hasExpiry       = 0x80
	nonDecimalScore = len(powersOfTen)

	_ = uint16(entriesPerPage * maxRecordSize) // entryPage.ends cannot overflow
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6}

func (e *entry) fitsRecord() bool {
	return (e.form == formShortString || e.form == formPackedSet) && len(e.data) <= maxInlineData
}

func appendRecord(dst []byte, e *entry) []byte {
	if e.expiry == 0 {
		dst = append(dst, byte(e.form))
	} else {
		dst = binary.AppendUvarint(append(dst, byte(e.form)|hasExpiry), uint64(e.expiry))
	}
	if e.form == formShortString {
		return append(dst, e.data...)
	}
	var previous []byte
	for name, score := range e.packed().all() {
		shared := 0
		for shared < min(len(name), len(previous)) && name[shared] == previous[shared] {
			shared++
		}
		dst = appendRecordScore(codec.AppendBytes(append(dst, byte(shared)), name[shared:]), score)
		previous = name
	}
	return dst
}

// appendRecordScore encodes score in decimal if that decodes to the same bits. Valkey
// stores a small set's scores as text, in which one such as 4.5 is shorter than a float64.
func appendRecordScore(dst []byte, score float64) []byte {
	for places, scale := range powersOfTen {
		if math.Abs(score*scale) >= 1<<52 {
			break
		}
		if digits := int64(math.Round(score * scale)); math.Float64bits(float64(digits)/scale) == math.Float64bits(score) {
			return binary.AppendVarint(dst, digits<<3|int64(places))
		}
	}
	return appendScore(binary.AppendVarint(dst, int64(nonDecimalScore)), score)
}

func readRecordScore(input *codec.Reader) float64 {
	encoded := input.Int()
	if places := int(encoded & 7); places != nonDecimalScore {
		return float64(encoded>>3) / powersOfTen[places]
	}
	return readScore(input)
}

func decodeRecordHeader(record []byte) (valueForm form, expiry int64, value []byte) {
	valueForm, value = form(record[0]&^hasExpiry), record[1:]
	if record[0]&hasExpiry == 0 {
		return valueForm, 0, value
	}
	bits, size := binary.Uvarint(value)
	return valueForm, int64(bits), value[size:]
}

// decodeRecord returns an entry whose data is appended to buffer[:0].
func decodeRecord(id uint32, record, buffer []byte) entry {
	valueForm, expiry, value := decodeRecordHeader(record)
	e := entry{id: id, form: valueForm, expiry: expiry, data: buffer[:0]}
	if valueForm == formShortString {
		e.data = append(e.data, value...)
		return e
	}
	var previous []byte
	for input := codec.NewReader(value); input.More(); e.count++ {
		prefix, suffix := previous[:input.Byte()], input.Bytes()
		e.data = append(e.data, byte(len(prefix)+len(suffix)))
		start := len(e.data)
		e.data = append(append(e.data, prefix...), suffix...)
		previous = e.data[start:]
		e.data = appendScore(e.data, readRecordScore(&input))
	}
	return e
}
