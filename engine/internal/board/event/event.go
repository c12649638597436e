// Package event validates a batch of events and converts it to and from the
// form in which it is logged.
//
// A batch is a header and then its events. An event is a byte of [Fields], and
// then either bytes(why it is invalid) or
//
//	bytes(item)  bytes(type)  [uvarint count]  [uvarint at]  [8: actor]  [12: id]  [bytes(tags)]
//	[bytes(dimensions)  has value? 1  [varint value]]
//
// where dimensions is bytes(name) and bytes(value) for each. Invalid events are
// logged so that one place, apply, reports every rejection in order.
package event

import (
	"encoding/binary"

	"github.com/dchest/siphash"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Key is a database's secret for hashing actors and event ids before they are logged.
type Key [16]byte

// Hash128 is the keyed SipHash of text.
func (k *Key) Hash128(text []byte) (low, high uint64) {
	return siphash.Hash128(binary.LittleEndian.Uint64(k[:8]), binary.LittleEndian.Uint64(k[8:]), text)
}

// HashActor returns the form in which an actor is logged and stored.
func (k *Key) HashActor(actor []byte) uint64 {
	return siphash.Hash(binary.LittleEndian.Uint64(k[:8]), binary.LittleEndian.Uint64(k[8:]), actor)
}

// Fields says what an event has.
type Fields uint16

// The low byte is logged. HasValue is logged inside the extension.
const (
	HasCount Fields = 1 << iota
	HasAt
	HasActor
	HasID
	HasTags
	IsUndo
	IsInvalid
	HasExtension // a value or dimensions, which need format version 2
	HasValue
)

// Has reports whether f has any of fields.
func (f Fields) Has(fields Fields) bool { return f&fields != 0 }

// Event is a logged event. Its slices point into the log entry.
type Event struct {
	Item       []byte // or, if IsInvalid, why
	Type       []byte
	Tags       []byte
	Dimensions []byte
	Count      int64
	At         int64
	Value      int64 // in millionths
	Actor      uint64
	IDLow      uint64 // with IDHigh, 96 bits of the id's hash
	IDHigh     uint32
	Fields     Fields
}

// Decode reads the next event, and gives it the time now if it has none.
// Tags, Dimensions, Actor and the id are set only if Fields says so.
func (e *Event) Decode(r *codec.Reader, now int64) {
	e.Fields, e.Item = Fields(r.Byte()), r.Bytes()
	if e.Fields.Has(IsInvalid) {
		return
	}
	r.Require(len(e.Item) > 0)
	e.Type, e.Count, e.At, e.Value = r.Bytes(), 1, now, 0
	if e.Fields&^IsUndo == 0 {
		return
	}
	if e.Fields.Has(HasCount) {
		e.Count = int64(r.Uint(api.MaxCount))
	}
	if e.Fields.Has(HasAt) {
		e.At = int64(r.Uint(1<<63 - 1))
	}
	if e.Fields.Has(HasActor) {
		e.Actor = r.Fixed64()
	}
	if e.Fields.Has(HasID) {
		e.IDLow, e.IDHigh = r.Fixed64(), r.Fixed32()
	}
	if e.Fields.Has(HasTags) {
		e.Tags = r.Bytes()
	}
	if e.Fields.Has(HasExtension) {
		e.Dimensions = r.Bytes()
		if r.Byte() != 0 {
			e.Fields, e.Value = e.Fields|HasValue, r.Int()
		}
	}
	r.Require(e.Count > 0 && e.At >= api.MinTime && -MaxValue <= e.Value && e.Value <= MaxValue)
}

// NewInvalidError returns the refusal of a batch for the event at index.
func NewInvalidError(index int, problem string) error {
	return api.ErrInvalid.New("invalid_event", "event at index %d: %s", index, problem)
}
