package board

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/imports"
	"github.com/rankd/rankd/engine/internal/board/schema"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Key is a database's secret for hashing actors and event ids.
type Key = event.Key

// The first byte of a change is its kind and two flags. Never reuse a number.
const (
	changeDefine      = 1
	changeEvents      = 2
	changePatches     = 3
	changeDeleteItem  = 4
	changeDeleteActor = 5
	changeReopen      = 6
	changeBanActor    = 7
	changeDeleteValue = 8

	changeKindMask = 0x3f
	flagVersion2   = 0x40
	flagGrows      = 0x80
)

// Creates reports whether a change may be applied to a board that does not exist yet.
func Creates(change []byte) bool { return len(change) > 0 && change[0]&changeKindMask == changeDefine }

// Grows reports whether a change is meant to add data. [Board.AddsData] is exact.
func Grows(change []byte) bool { return len(change) > 0 && change[0]&flagGrows != 0 }

// RequiredVersion returns the lowest format version that can apply change.
func RequiredVersion(change []byte) uint8 {
	if len(change) > 0 && change[0]&flagVersion2 != 0 {
		return 2
	}
	return 1
}

// flagIf returns flag if condition holds, and otherwise 0.
func flagIf(condition bool, flag byte) byte {
	if condition {
		return flag
	}
	return 0
}

// The flags in the second byte of a definition.
const (
	defineDiscards        = 1
	defineHasPrecondition = 2
)

// EncodeDefine appends the change that creates a board or gives it a new
// definition. Unless discard is set, a change that would lose data is refused.
func EncodeDefine(dst []byte, def api.Definition, discard bool, precondition api.Precondition) ([]byte, error) {
	spec, err := schema.NewSpec(def)
	if err != nil {
		return dst, err
	}
	if _, err := schema.Compile(spec); err != nil {
		return dst, err
	}
	hasPrecondition := precondition != api.Precondition{}
	dst = append(dst, changeDefine|flagIf(!discard, flagGrows)|flagIf(hasPrecondition || spec.NeedsVersion2(), flagVersion2),
		flagIf(discard, defineDiscards)|flagIf(hasPrecondition, defineHasPrecondition))
	return append(EncodePrecondition(dst, precondition), mustMarshal(spec)...), nil
}

// EncodePrecondition appends what [Board.CheckPrecondition] reads, or nothing for the zero value.
func EncodePrecondition(dst []byte, precondition api.Precondition) []byte {
	if precondition == (api.Precondition{}) {
		return dst
	}
	return codec.AppendBytes(codec.AppendBytes(dst, precondition.IfMatch), precondition.IfNoneMatch)
}

// mustMarshal is msgpack for this package's own structs, which cannot fail.
func mustMarshal(v any) []byte {
	data, err := msgpack.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("board: marshal %T: %v", v, err))
	}
	return data
}

// The flags in the second byte of a batch of events.
const (
	batchSkipsInvalid   = 1
	batchHasImportBatch = 2
)

// batchHeader precedes the events of a batch:
//
//	flags   bytes(import name)   [varint from   varint to]   [import batch]
type batchHeader struct {
	skipsInvalid bool
	mark         api.Import
	importBatch  *api.ImportBatch
}

func readBatchHeader(r *codec.Reader) (header batchHeader) {
	flags := r.Byte()
	header.skipsInvalid = flags&batchSkipsInvalid != 0
	if name := r.Bytes(); len(name) > 0 {
		header.mark = api.Import{Name: string(name), From: r.Int(), To: r.Int()}
	}
	if flags&batchHasImportBatch != 0 {
		header.importBatch = new(imports.ReadBatch(r))
	}
	return header
}

// EncodeEvents appends the change that records a batch of events.
func EncodeEvents(dst []byte, key Key, options api.RecordOptions, events []api.Event) ([]byte, error) {
	enc, err := beginBatch(dst, key, &options)
	if err == nil {
		err = enc.AddEvents(events)
	}
	return endBatch(dst, &enc, err)
}

// EncodeEventsJSON is [EncodeEvents] for one JSON event, an array of them, or JSON Lines.
func EncodeEventsJSON(dst []byte, key Key, options api.RecordOptions, text []byte) ([]byte, error) {
	enc, err := beginBatch(dst, key, &options)
	if err == nil {
		err = enc.AddJSON(text)
	}
	return endBatch(dst, &enc, err)
}

func beginBatch(dst []byte, key Key, options *api.RecordOptions) (enc event.Encoder, err error) {
	hasImportBatch := options.ImportBatch != nil
	enc = event.Encoder{Key: key, SkipInvalid: options.SkipInvalid, Grows: hasImportBatch, NeedsVersion2: hasImportBatch}
	enc.Buffer = append(dst, changeEvents, flagIf(options.SkipInvalid, batchSkipsInvalid)|flagIf(hasImportBatch, batchHasImportBatch))
	enc.Buffer = codec.AppendBytes(enc.Buffer, options.Import.Name)
	if options.Import != (api.Import{}) {
		enc.Buffer, enc.Grows = chunk.AppendInts(enc.Buffer, options.Import.From, options.Import.To), true
		err = checkParameter("import", options.Import.Name)
	}
	if hasImportBatch && err == nil {
		enc.Buffer, err = imports.AppendBatch(enc.Buffer, options.ImportBatch)
	}
	return enc, err
}

func endBatch(dst []byte, enc *event.Encoder, err error) ([]byte, error) {
	if err != nil {
		return dst, err
	}
	enc.Buffer[len(dst)] |= flagIf(enc.Grows, flagGrows) | flagIf(enc.NeedsVersion2, flagVersion2)
	return enc.Buffer, nil
}

// ListItems returns the first [api.MaxReturnedItems] distinct items of an encoded batch of events.
func ListItems(change []byte) (items []string) {
	r := codec.NewReader(change[1:])
	readBatchHeader(&r)
	for r.More() && len(items) < api.MaxReturnedItems {
		var e event.Event
		e.Decode(&r, api.MinTime)
		if !e.Fields.Has(event.IsInvalid) && !slices.Contains(items, string(e.Item)) {
			items = append(items, string(e.Item))
		}
	}
	return items
}

// EncodeDeleteItem appends the change that erases an item and blocks its id.
func EncodeDeleteItem(dst []byte, id string) ([]byte, error) {
	if err := checkParameter("item", id); err != nil {
		return dst, err
	}
	return append(append(dst, changeDeleteItem), id...), nil
}

// EncodeDeleteActor appends the change that undoes an actor's recorded events,
// forgets the actor, and bans it or lifts its ban. Its outcome counts the events as Undone.
func EncodeDeleteActor(dst []byte, key Key, actor string, ban bool) ([]byte, error) {
	if err := checkParameter("actor", actor); err != nil {
		return dst, err
	}
	kind := byte(changeDeleteActor)
	if ban {
		kind = changeBanActor | flagVersion2
	}
	return binary.LittleEndian.AppendUint64(append(dst, kind), key.HashActor([]byte(actor))), nil
}

// EncodeDeleteDimensionValue appends the change that erases one value of a dimension.
func EncodeDeleteDimensionValue(dst []byte, dimension, value string) ([]byte, error) {
	if err := cmp.Or(api.CheckNameOf("dimension", dimension), checkParameter("value", value)); err != nil {
		return dst, err
	}
	return append(codec.AppendBytes(append(dst, changeDeleteValue|flagVersion2), dimension), value...), nil
}

// EncodeReopen appends the change that reopens the final charts of those of a
// window's periods that have a day from from up to, but not including, to.
func EncodeReopen(dst []byte, window, from, to string) ([]byte, error) {
	if window == "" || from == "" || to == "" {
		return dst, newParameterError("reopening charts needs window, from and to")
	}
	days, err := calendar.ParseDays(from, to)
	if err != nil {
		return dst, err
	}
	return append(chunk.AppendInts(append(dst, changeReopen), int64(days.From), int64(days.To)), window...), nil
}
