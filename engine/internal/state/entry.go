package state

import (
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// An entry is one msgpack array:
//
//	[version, time, grows, session, seq, floor, [op, ...]]
//	op = [kind, board, body, retry]
//
// From version 2 an estimate may follow floor.
//
// The first three fields have fixed widths, so that the leader can stamp and
// admit an entry without decoding it:
//
//	0     1        2     3..10             11
//	0x97  version  0xd3  time, big-endian  0xc2 or 0xc3
const (
	entryFields   = 7
	opFields      = 4
	versionOffset = 1
	timeOffset    = 3
	growsOffset   = 11
)

// Kind says what an [Op] does. The numbers are stored; never reuse one.
type Kind uint8

// The kinds of op.
const (
	KindStart   Kind = 1 // Body is a [Bootstrap] and the test clock's time
	KindClock   Kind = 2 // moves the test clock to the time in Body
	KindBoard   Kind = 3 // Body is an encoded change to Board
	KindDrop    Kind = 4 // drops Board; from version 2, Body may be a precondition
	KindAdvance Kind = 5 // does the due work of the boards that Body names, joined by "/"
	KindKeys    Kind = 6 // Body is an encoded batch of keyspace commands
	KindExpire  Kind = 7 // removes expired keys and idempotency keys
	KindAudit   Kind = 8 // asks every member for its state hash at this entry
	KindReport  Kind = 9 // Body is a [Report]

	// Format version 2.
	KindUpgrade   Kind = 10 // moves the state to format version 2; Body is empty, or that of KindStart
	KindAllBoards Kind = 11 // Body is an encoded change to every board
	KindMetadata  Kind = 12 // Body is [key, value]; an empty value deletes the key

	lastKind = KindMetadata
)

// isMaintenance reports whether the database logs this kind by itself.
func (k Kind) isMaintenance() bool {
	return k == KindAdvance || k == KindExpire || k == KindAudit || k == KindReport
}

// Op is one write.
type Op struct {
	Kind  Kind
	Board string
	Body  []byte
	Retry Retry // zero unless the write has an idempotency key
}

// ID names an entry so that it can be committed twice and applied once. The
// zero value is for logs that never repeat an entry.
type ID struct {
	Session uint64 // random for each run of the node that made the entry
	Seq     uint64 // from 1
	Floor   uint64 // the session will not send a lower Seq again
}

// Header is what the leader needs to admit an entry.
type Header struct {
	ID    ID
	Grows bool // some op is to be refused when memory or disk is short
	// Estimate, unless 0, is the memory that the entry's one large op needs.
	// It requires format version 2.
	Estimate int64
}

// An Encoder builds entries. The zero value is ready.
type Encoder struct{ w writer }

// Encode returns an entry of count ops, whose time is 0, in place of the contents of buffer.
func (e *Encoder) Encode(buffer []byte, header Header, count int, getOp func(position int) *Op) []byte {
	w := &e.w
	w.reset(buffer[:0])
	defer w.reset(nil)
	if header.Estimate == 0 {
		w.array(entryFields)
		w.uint(FirstVersion)
	} else {
		w.array(entryFields + 1)
		w.uint(2)
	}
	w.fixedInt(0)
	w.bool(header.Grows)
	w.uint(header.ID.Session)
	w.uint(header.ID.Seq)
	w.uint(header.ID.Floor)
	if header.Estimate != 0 {
		w.int(header.Estimate)
	}
	w.array(count)
	for position := range count {
		e.addOp(getOp(position))
	}
	return w.out
}

// addOp appends op, and raises the entry's version to the one that op needs.
func (e *Encoder) addOp(op *Op) {
	w := &e.w
	w.out[versionOffset] = max(w.out[versionOffset], op.RequiredVersion())
	w.array(opFields)
	w.uint(uint64(op.Kind))
	w.string(op.Board)
	w.bytes(op.Body)
	if op.Retry == (Retry{}) {
		w.bytes(nil)
	} else {
		w.bytes(op.Retry[:])
	}
}

// Stamp sets an entry's time. The header that it returns has an ID only if it has an Estimate.
func Stamp(data []byte, now int64) (Header, error) {
	if len(data) <= growsOffset || !hasEstimate(data) && data[0] != msgpcode.FixedArrayLow|entryFields ||
		!isKnownVersion(uint64(data[versionOffset])) || data[2] != msgpcode.Int64 {
		return Header{}, newCorruptError("not a log entry of version %d to %d", FirstVersion, LatestVersion)
	}
	binary.BigEndian.PutUint64(data[timeOffset:], uint64(now))
	header := ReadLargeWriteHeader(data)
	header.Grows = data[growsOffset] == msgpcode.True
	return header, nil
}

// ReadLargeWriteHeader returns the header of an entry that has an Estimate. For
// any other data it returns the zero Header, without decoding it.
func ReadLargeWriteHeader(data []byte) Header {
	if !hasEstimate(data) {
		return Header{}
	}
	var e entry
	if e.decode(new(reader), data) != nil {
		return Header{}
	}
	return e.Header
}

func hasEstimate(data []byte) bool {
	return len(data) > 0 && data[0] == msgpcode.FixedArrayLow|(entryFields+1)
}

// VersionOf returns the format version of an entry that [Stamp] has accepted.
func VersionOf(entry []byte) uint8 { return entry[versionOffset] }

// entry is a decoded entry, whose slices are parts of its bytes.
type entry struct {
	Header
	time int64
	ops  []loggedOp
}

type loggedOp struct {
	kind        Kind
	board, body []byte
	retry       Retry
}

// decode checks the whole envelope, so that no op of an entry that this build
// cannot read is applied.
func (e *entry) decode(r *reader, data []byte) error {
	r.reset(data)
	fields := r.array()
	version := r.uint()
	if r.err == nil && !isKnownVersion(version) {
		return newFormatError("a log entry of version %d", version)
	}
	hasEstimate := version > FirstVersion && fields == entryFields+1
	if r.err == nil && fields != entryFields && !hasEstimate {
		return newCorruptError("a log entry has %d fields instead of %d", fields, entryFields)
	}
	e.time = r.int()
	e.Header = Header{Grows: r.bool(), ID: ID{Session: r.uint(), Seq: r.uint(), Floor: r.uint()}}
	if hasEstimate {
		e.Estimate = r.int()
	}
	e.ops = e.ops[:0]
	for n := r.array(); n > 0 && r.err == nil; n-- {
		r.tuple(opFields)
		kind := r.uint()
		if r.err == nil && (kind == 0 || kind > uint64(lastKind) || version == FirstVersion && kind >= uint64(KindUpgrade)) {
			return newFormatError("a write of kind %d", kind)
		}
		op := loggedOp{kind: Kind(kind), board: r.bytes(), body: r.bytes()}
		if retry := r.bytes(); len(retry) == len(op.retry) {
			op.retry = Retry(retry)
		} else if len(retry) > 0 {
			return newCorruptError("a log entry has an idempotency hash of %d bytes", len(retry))
		}
		e.ops = append(e.ops, op)
	}
	if r.err == nil && e.time != 0 && !IsValidTime(e.time) {
		return newCorruptError("a log entry has the time %d, outside the calendar", e.time)
	}
	return r.end("a log entry")
}
