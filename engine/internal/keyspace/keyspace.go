// Package keyspace is the Redis side of rankd: sorted sets, strings and lists
// under binary keys, with Valkey's replies, error texts and edge cases.
//
// [Keyspace.Apply] runs an encoded [command.Request], as the log stores it, and
// returns a reply for each command. Every front end shares this implementation.
//
// The package has no locks, I/O or clock. State, replies and chunks are a pure
// function of the requests applied, their times and their seeds.
package keyspace

import (
	"math"
	"weak"

	"github.com/tidwall/btree"

	"github.com/rankd/rankd/zset"
)

// Keyspace maps keys to values. Every method needs the owner's exclusive lock;
// a long read runs outside it: see longread.go.
//
// A key's id is the lowest that was free when it was created. It indexes
// entries, selects the key's chunk, and is SCAN's cursor.
type Keyspace struct {
	keys          zset.Names
	entries       entryTable              // exactly the ids of keys, between commands
	expiries      *btree.BTreeG[deadline] // exactly the entries with a non-zero expiry
	dirty         map[chunk]struct{}
	saveCount     uint64
	parts         map[chunk]int // stored chunks of more than one part
	loading       *loader
	deferredReads []weak.Pointer[deferredRead] // that may be unfinished, oldest first
	sawExpiredKey bool

	// The working set of the current command, which endCommand clears.
	modified      *entry // marked as changed, and not yet stored in entries
	scratch       entry  // its first unboxed entry, which saves allocations
	scratchData   [maxInlineData]byte
	isScratchUsed bool
}

// form is how a value is represented. The numbers are stored; never reuse one.
type form uint8

const (
	formShortString form = 1 // in data, and saved beside its key
	formLongString  form = 2 // in data, and saved in a chunk of its own
	formPackedSet   form = 3 // in data, and saved beside its key
	formPagedSet    form = 4 // in container, and saved in pages
	formShortList   form = 5 // in container, and saved beside its key
	formPagedList   form = 6 // in container, and saved in pages
)

// The names that TYPE gives.
const (
	typeString = "string"
	typeSet    = "zset"
	typeList   = "list"
)

func (f form) typeName() string {
	switch f {
	case formShortString, formLongString:
		return typeString
	case formPackedSet, formPagedSet:
		return typeSet
	default:
		return typeList
	}
}

// entry is one key's value, which is never an empty set or list between
// commands. A pointer to one is valid until the command ends. A command
// changes one entry at a time, and calls markKey on it, so that the change is stored.
type entry struct {
	data      []byte
	container any   // a *paged or a *list
	expiry    int64 // the last millisecond at which the key exists, or 0
	id        uint32
	form      form
	count     uint8 // members of a packed set
	shared    bool  // a view may hold the value: call copyIfShared before changing it in place
}

type deadline struct {
	at int64
	id uint32
}

// New returns an empty keyspace.
func New() *Keyspace {
	earlier := func(a, b deadline) bool { return a.at < b.at || a.at == b.at && a.id < b.id }
	return &Keyspace{
		expiries: btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true}),
		dirty:    map[chunk]struct{}{},
		parts:    map[chunk]int{},
	}
}

// Len is the number of keys in memory, including expired ones that Advance has not freed.
func (ks *Keyspace) Len() int { return ks.keys.Len() }

// Due is the time from which Advance has work, or [math.MaxInt64].
func (ks *Keyspace) Due() int64 {
	if d, ok := ks.expiries.Min(); ok && d.at < math.MaxInt64 {
		return d.at + 1
	}
	return math.MaxInt64
}

// expiriesPerAdvance keeps one Advance to a few milliseconds.
const expiriesPerAdvance = 10_000

// Advance frees a bounded number of expired keys, which commands have already
// stopped seeing. It changes persistent state, so only a logged tick may call it.
func (ks *Keyspace) Advance(now int64) {
	for range expiriesPerAdvance {
		d, ok := ks.expiries.Min()
		if !ok || d.at >= now {
			return
		}
		ks.remove(ks.getEntry(d.id))
		ks.endCommand()
	}
}

// SawExpiredKey reports whether the latest Read or Begin skipped an expired key. A write
// that is stamped earlier and not yet applied could still keep that key alive,
// so the result is valid only once the log's time has caught up.
func (ks *Keyspace) SawExpiredKey() bool { return ks.sawExpiredKey }

// getEntry returns the entry of an id that is in use.
func (ks *Keyspace) getEntry(id uint32) *entry {
	if ks.modified != nil && ks.modified.id == id {
		return ks.modified
	}
	if e := ks.entries.getBox(id); e != nil {
		return e
	}
	e := ks.allocateEntry(id)
	*e = decodeRecord(id, ks.entries.getRecord(id), e.data)
	return e
}

// allocateEntry returns an entry with no value, which is not in entries.
func (ks *Keyspace) allocateEntry(id uint32) *entry {
	if ks.isScratchUsed {
		return &entry{id: id}
	}
	ks.scratch, ks.isScratchUsed = entry{id: id, data: ks.scratchData[:0]}, true
	return &ks.scratch
}

// setModified stores the entry that was being changed, if that is not e. e may be nil.
func (ks *Keyspace) setModified(e *entry) {
	if ks.modified != nil && ks.modified != e {
		ks.entries.store(ks.modified)
	}
	ks.modified = e
}

// endCommand stores the command's change, and invalidates its pointers to entries.
func (ks *Keyspace) endCommand() {
	ks.setModified(nil)
	if ks.isScratchUsed {
		ks.scratch, ks.isScratchUsed = entry{}, false
	}
}

// create returns key's entry, with no value and no expiry, for the caller to fill.
func (ks *Keyspace) create(key []byte) *entry {
	id, added := ks.keys.Add(key)
	if added {
		e := ks.allocateEntry(id)
		ks.markKey(e)
		return e
	}
	e := ks.getEntry(id)
	ks.setExpiry(e, 0)
	ks.clear(e)
	return e
}

// clear drops e's value and keeps its expiry.
func (ks *Keyspace) clear(e *entry) {
	ks.markAll(e)
	*e = entry{id: e.id, expiry: e.expiry}
}

func (ks *Keyspace) remove(e *entry) {
	ks.setExpiry(e, 0)
	ks.clear(e)
	ks.keys.Remove(e.id)
	ks.entries.delete(e.id)
	ks.modified = nil
}

func (ks *Keyspace) setExpiry(e *entry, at int64) {
	if e.expiry == at {
		return
	}
	if e.expiry != 0 {
		ks.expiries.Delete(deadline{e.expiry, e.id})
	}
	if at != 0 {
		ks.expiries.Set(deadline{at, e.id})
	}
	e.expiry = at
	ks.markKey(e)
}
