package keyspace

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

// loader is the state between calls of Load.
type loader struct {
	chunk     chunk
	parts     int
	body      []byte         // the parts of chunk so far
	remaining map[uint32]int // by key id, the items, members or long string not yet loaded

	// A page of members waits here for the page of scores that follows it.
	members  []byte
	scoresAt chunk
}

func newCorruptError(format string, args ...any) error {
	return api.ErrCorrupt.New("bad_chunk", "keyspace checkpoint: "+format, args...)
}

// Load takes a new keyspace's chunks in ascending key order, and keeps no
// reference to value. Call Loaded after the last. After an error, drop the keyspace.
func (ks *Keyspace) Load(key string, value []byte) error {
	if len(key) != chunkKeySize || len(value) < 2 {
		return newCorruptError("chunk %x is malformed", key)
	}
	if value[0] != chunkVersion {
		return newCorruptError("chunk %x has format %d, and this release reads %d", key, value[0], chunkVersion)
	}
	if ks.loading == nil {
		ks.loading = &loader{remaining: map[uint32]int{}}
	}
	l, b := ks.loading, []byte(key)
	if c := (chunk{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])}); c != l.chunk {
		if err := ks.loadChunk(); err != nil {
			return err
		}
		l.chunk = c
	}
	if key != l.chunk.key(l.parts) {
		return newCorruptError("a part before chunk %x is missing", key)
	}
	l.parts++
	l.body = append(l.body, value[1:]...)
	return nil
}

// Loaded checks that every value is complete.
func (ks *Keyspace) Loaded() error {
	l := ks.loading
	if l == nil {
		return nil
	}
	if err := ks.loadChunk(); err != nil {
		return err
	}
	for id, n := range l.remaining {
		if n != 0 {
			return newCorruptError("the pages of key %q do not match its length", command.Excerpt(ks.keys.Name(id)))
		}
		if p := ks.entries.getBox(id).paged(); p != nil {
			p.BuildOrder()
		}
	}
	ks.loading, ks.dirty = nil, map[chunk]struct{}{}
	return nil
}

// loadChunk decodes the chunk whose parts have been gathered.
func (ks *Keyspace) loadChunk() error {
	l := ks.loading
	if l.parts == 0 {
		return nil
	}
	if l.parts > 1 {
		ks.parts[l.chunk] = l.parts
	}
	r := codec.NewReader(l.body)
	l.parts, l.body = 0, l.body[:0]
	switch {
	case l.chunk.owner == 0 && l.chunk.kind() == kindValue:
		for r.More() {
			ks.loadKey(&r, l.chunk.page())
		}
	case l.chunk.owner != 0 && ks.keys.Has(l.chunk.owner-1) && ks.entries.getBox(l.chunk.owner-1) != nil:
		l.loadPage(&r, ks.entries.getBox(l.chunk.owner-1))
	}
	if !r.Done() {
		return newCorruptError("chunk %x is malformed or belongs to no key", l.chunk.key(0))
	}
	return nil
}

func (ks *Keyspace) loadKey(r *codec.Reader, page uint32) {
	slot, f, name, expiry := r.Byte(), form(r.Byte()), r.Bytes(), r.Uint(math.MaxUint64)
	id := page*keysPerPage + uint32(slot)
	if !r.OK() || slot >= keysPerPage || expiry > math.MaxInt64 || int(id) < ks.keys.Cap() || !ks.keys.AddAt(id, name) {
		r.Require(false)
		return
	}
	e := ks.allocateEntry(id)
	e.form = f
	ks.loadValue(r, e)
	if r.OK() {
		ks.setExpiry(e, int64(expiry))
		ks.setModified(e)
	}
	ks.endCommand()
}

// loadValue reads the part of e's value that is stored beside its key.
func (ks *Keyspace) loadValue(r *codec.Reader, e *entry) {
	switch id, f := e.id, e.form; f {
	case formShortString:
		e.data = append(e.data, r.Bytes()...)
	case formLongString:
		ks.loading.remaining[id] = 1
	case formShortList, formPagedList:
		head, n := r.Uint(math.MaxUint64), r.Uint(math.MaxUint64)
		if n == 0 || n > math.MaxInt32 || f == formShortList && !isSmall(int(n), nil) {
			r.Require(false)
			return
		}
		l := newList(uint32(head), int(n))
		e.container = l
		if f == formPagedList {
			ks.loading.remaining[id] = l.length
			return
		}
		for i := range l.length {
			*l.at(i) = bytes.Clone(r.Bytes())
		}
	case formPackedSet:
		e.data = append(e.data, r.Bytes()...)
		e.count = uint8(e.packed().check())
		if e.count == 0 {
			r.Require(false)
		}
	case formPagedSet:
		n := r.Uint(math.MaxUint64)
		if n == 0 || n > math.MaxInt32 {
			r.Require(false)
		}
		e.container, ks.loading.remaining[id] = &paged{Set: new(zset.Set)}, int(n)
	default:
		r.Require(false)
	}
}

// loadPage reads one of e's own chunks, and leaves r unread if e should have no such chunk.
func (l *loader) loadPage(r *codec.Reader, e *entry) {
	switch kind := l.chunk.kind(); {
	case e.form == formLongString && kind == kindValue:
		e.data = bytes.Clone(r.Rest())
		l.remaining[e.id]--
	case e.form == formPagedList && kind == kindItems:
		for item := range e.list().iteratePage(l.chunk.page()) {
			*item = bytes.Clone(r.Bytes())
			l.remaining[e.id]--
		}
	case e.form == formPagedSet && kind == kindMembers:
		l.members = append(l.members[:0], r.Rest()...)
		l.scoresAt = getPageChunk(e, l.chunk.page(), kindScores)
	case e.form == formPagedSet && l.chunk == l.scoresAt:
		p, names := e.paged(), codec.NewReader(l.members)
		for slot := uint64(0); names.More(); slot++ {
			slot += names.Uint(math.MaxUint64)
			name, score := names.Bytes(), readScore(r)
			if !names.OK() || slot >= membersPerPage || !p.Restore(l.chunk.page()*membersPerPage+uint32(slot), name, score) {
				r.Require(false)
				return
			}
			l.remaining[e.id]--
		}
	}
}
