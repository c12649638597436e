package event

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unsafe"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Encoder appends the events of one request to Buffer.
type Encoder struct {
	Buffer      []byte
	Key         Key
	SkipInvalid bool // log an invalid event's problem instead of returning it

	// Grows reports that some event adds data, and NeedsVersion2 that some event has an extension.
	Grows, NeedsVersion2 bool

	eventCount int
	tags       item.TagList // of the current event
	dimensions []byte       // likewise
}

// input is an event as a user gave it, from Go or from JSON.
type input struct {
	fields                    Fields
	item, typeName, actor, id []byte
	count, at, value          int64
	dimensionCount            int
	isASCII                   bool   // all of its text is known to be
	problem                   string // the first reason that it is invalid
}

func (in *input) reject(problem string) {
	if in.problem == "" {
		in.problem = problem
	}
}

// checkText is [api.CheckText], without reading text that the scanner has already found to be ASCII.
func (in *input) checkText(field string, text []byte) (problem string) {
	if in.isASCII && uint(len(text)-1) < api.MaxText {
		return ""
	}
	return api.CheckText(field, text)
}

// validate finds the problems that depend on neither the board nor the time.
func (in *input) validate() {
	in.reject(in.checkText("item", in.item))
	if len(in.typeName) > api.MaxName {
		in.reject("type " + api.Quote(in.typeName) + " is longer than any type's name")
	}
	if in.fields&^IsUndo == 0 {
		return
	}
	if in.fields.Has(HasCount) && (in.count < 1 || in.count > api.MaxCount) {
		in.rejectCount(strconv.FormatInt(in.count, 10))
	}
	if in.fields.Has(HasAt) && in.at < api.MinTime {
		in.reject("at " + calendar.FormatTime(in.at) + " is before 1980: give an RFC 3339 time, or Unix seconds or milliseconds")
	}
	if in.fields.Has(HasActor) {
		in.reject(in.checkText("actor", in.actor))
	}
	if in.fields.Has(HasID) {
		in.reject(in.checkText("id", in.id))
	}
}

func (in *input) rejectCount(text string) {
	in.reject(fmt.Sprintf("count %s must be a whole number from 1 to %d", text, api.MaxCount))
}

func (in *input) setValue(text []byte) {
	value, ok := ParseDecimal(text)
	if !ok {
		in.reject("value " + api.Quote(text) + " must be a number with at most 6 decimals, within 9e12 of 0")
	}
	in.fields, in.value = in.fields|HasValue|HasExtension, value
}

func (enc *Encoder) addDimension(in *input, name, value []byte) {
	if in.dimensionCount == 0 {
		enc.dimensions = enc.dimensions[:0]
	}
	in.dimensionCount++
	if in.dimensionCount > api.MaxDimensions {
		in.reject(fmt.Sprintf("dimensions has more than %d names, the most that a board can have", api.MaxDimensions))
	} else if len(name) > api.MaxName {
		in.reject("dimension " + api.Quote(name) + " is longer than any dimension's name")
	} else if problem := in.checkText("its value", value); problem != "" {
		in.reject("dimension " + api.Quote(name) + ": " + problem)
	}
	if in.problem == "" {
		in.fields |= HasExtension
		enc.dimensions = codec.AppendBytes(codec.AppendBytes(enc.dimensions, name), value)
	}
}

func (enc *Encoder) add(in *input) error {
	enc.eventCount++
	if enc.eventCount > api.MaxEvents {
		return api.ErrTooLarge.New("too_many_events", "a request may hold up to %d events: split it", api.MaxEvents)
	}
	in.validate()
	if in.problem != "" {
		if !enc.SkipInvalid {
			return NewInvalidError(enc.eventCount-1, in.problem)
		}
		enc.Buffer = codec.AppendBytes(append(enc.Buffer, byte(IsInvalid)), in.problem)
		return nil
	}
	enc.Grows = enc.Grows || !in.fields.Has(IsUndo) || in.fields.Has(HasID)
	dst := codec.AppendBytes(codec.AppendBytes(append(enc.Buffer, byte(in.fields)), in.item), in.typeName)
	if in.fields.Has(HasCount) {
		dst = binary.AppendUvarint(dst, uint64(in.count))
	}
	if in.fields.Has(HasAt) {
		dst = binary.AppendUvarint(dst, uint64(in.at))
	}
	if in.fields.Has(HasActor) {
		dst = binary.LittleEndian.AppendUint64(dst, enc.Key.HashActor(in.actor))
	}
	if in.fields.Has(HasID) {
		low, high := enc.Key.Hash128(in.id)
		dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(dst, low), uint32(high))
	}
	if in.fields.Has(HasTags) {
		dst = codec.AppendBytes(dst, enc.tags.Encoded)
	}
	if in.fields.Has(HasExtension) {
		dst = enc.appendExtension(dst, in)
	}
	enc.Buffer = dst
	return nil
}

func (enc *Encoder) appendExtension(dst []byte, in *input) []byte {
	enc.NeedsVersion2 = true
	if in.dimensionCount == 0 {
		enc.dimensions = enc.dimensions[:0]
	}
	dst = codec.AppendBytes(dst, enc.dimensions)
	if in.fields.Has(HasValue) {
		return binary.AppendVarint(append(dst, 1), in.value)
	}
	return append(dst, 0)
}

// AddEvents encodes events that a Go program gave.
func (enc *Encoder) AddEvents(events []api.Event) error {
	enc.Buffer = slices.Grow(enc.Buffer, 16*min(len(events), api.MaxEvents))
	for i := range events {
		e := &events[i]
		in := input{count: e.Count, item: AsBytes(e.Item), typeName: AsBytes(e.Type), actor: AsBytes(e.Actor), id: AsBytes(e.ID)}
		in.fields = HasCount.onlyIf(e.Count != 0) | HasActor.onlyIf(e.Actor != "") | HasID.onlyIf(e.ID != "") | IsUndo.onlyIf(e.Undo)
		if e.Tags != nil {
			in.fields, in.problem = in.fields|HasTags, enc.tags.Set(e.Tags)
		}
		if !e.At.IsZero() {
			in.fields, in.at = in.fields|HasAt, e.At.UnixMilli()
		}
		if e.Value != "" {
			in.setValue(AsBytes(string(e.Value)))
		}
		if len(e.Dimensions) > 0 {
			// Sorted, so that a retry has the same bytes and matches its idempotency key.
			for _, name := range slices.Sorted(maps.Keys(e.Dimensions)) {
				enc.addDimension(&in, AsBytes(name), AsBytes(e.Dimensions[name]))
			}
		}
		if err := enc.add(&in); err != nil {
			return err
		}
	}
	return nil
}

// AsBytes returns a string's bytes, which must not be changed, without copying them.
func AsBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func (f Fields) onlyIf(condition bool) Fields {
	if condition {
		return f
	}
	return 0
}
