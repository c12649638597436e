package keyspace

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/rankd/rankd/engine/internal/codec"
)

// The keyspace is saved as chunks of a few kilobytes. Small values share a
// page with adjacent key ids; a large one has pages of its own.
// docs/formats.md draws the bytes.
const (
	chunkVersion = 1

	keysPerPage    = 32
	itemsPerPage   = 128
	membersPerPage = 512

	// maxPart is the size at which a chunk is split, if it holds very long names or values.
	maxPart = 4 << 20

	// markWork is the work of marking a page, in the steps of maxWork.
	markWork = 8
)

// These are the sizes at which Valkey's sorted sets, too, change form.
const maxSmallLen, maxSmallName = 128, 64

// isSmall reports whether a set or list of n, whose newest element is name,
// may stay beside its key.
func isSmall(n int, name []byte) bool { return n <= maxSmallLen && len(name) <= maxSmallName }

// chunk names a chunk. Its fields are in the order in which chunks sort, so a
// key is loaded before its pages, and a page of members before its scores.
type chunk struct {
	owner uint32 // 0 for a page of keys, otherwise the key's id plus 1
	slot  uint32 // page<<2 | content
}

type chunkKind uint32

// What a chunk holds. The numbers are stored; never reuse one.
const (
	kindValue   chunkKind = 0 // keys if there is no owner, otherwise a long string
	kindItems   chunkKind = 1
	kindMembers chunkKind = 2
	kindScores  chunkKind = 3
)

func getPageChunk(e *entry, page uint32, kind chunkKind) chunk {
	return chunk{e.id + 1, page<<2 | uint32(kind)}
}

func (c chunk) page() uint32    { return c.slot >> 2 }
func (c chunk) kind() chunkKind { return chunkKind(c.slot & 3) }

const chunkKeySize = 10

func (c chunk) key(part int) string {
	var b [chunkKeySize]byte
	binary.BigEndian.PutUint32(b[0:], c.owner)
	binary.BigEndian.PutUint32(b[4:], c.slot)
	binary.BigEndian.PutUint16(b[8:], uint16(part))
	return string(b[:])
}

func (ks *Keyspace) markChunk(c chunk) { ks.dirty[c] = struct{}{} }

func getKeyChunk(id uint32) chunk { return chunk{0, id / keysPerPage << 2} }

// markKey records that e has changed, for endCommand and for Save.
func (ks *Keyspace) markKey(e *entry) {
	ks.setModified(e)
	ks.markChunk(getKeyChunk(e.id))
}

// markEveryKey marks every chunk.
func (ks *Keyspace) markEveryKey() {
	for id := range ks.keys.IDs(0, ks.keys.Cap()) {
		ks.markChunk(getKeyChunk(id))
		if e := ks.entries.getBox(id); e != nil {
			ks.markAll(e)
		}
	}
	ks.endCommand()
}

func (ks *Keyspace) markItem(e *entry, position uint32) {
	ks.markKey(e)
	if e.form == formPagedList {
		ks.markChunk(getPageChunk(e, position/itemsPerPage, kindItems))
	}
}

// markScore is the most frequent mark, so it avoids the map when the page is already marked.
func (ks *Keyspace) markScore(e *entry, id uint32) {
	p, page := e.paged(), id/membersPerPage
	if short := int(page) + 1 - len(p.markedAtSave); short > 0 {
		p.markedAtSave = append(p.markedAtSave, make([]uint64, short)...)
	}
	if next := ks.saveCount + 1; p.markedAtSave[page] != next {
		p.markedAtSave[page] = next
		ks.markChunk(getPageChunk(e, page, kindScores))
	}
}

// markMember is for a member that is added or removed.
func (ks *Keyspace) markMember(e *entry, id uint32) {
	ks.markKey(e)
	ks.markChunk(getPageChunk(e, id/membersPerPage, kindMembers))
	ks.markChunk(getPageChunk(e, id/membersPerPage, kindScores))
}

// markAll marks every chunk that e has now. Call it before dropping a value
// and after gaining one.
func (ks *Keyspace) markAll(e *entry) {
	ks.markKey(e)
	switch e.form {
	case formLongString:
		ks.markChunk(getPageChunk(e, 0, kindValue))
	case formPagedList:
		l := e.list()
		for page := range e.countPages() {
			ks.markItem(e, l.position(min(page*itemsPerPage, l.length-1)))
		}
	case formPagedSet:
		for id := 0; id < e.paged().Cap(); id += membersPerPage {
			ks.markMember(e, uint32(id))
		}
	}
}

// countPages is at least the number of pages that belong to e alone.
func (e *entry) countPages() int {
	switch e.form {
	case formPagedList:
		return e.list().length/itemsPerPage + 2
	case formPagedSet:
		return 2 * (e.paged().Cap()/membersPerPage + 1)
	}
	return 1
}

// Save reports the chunks that changed since the last Save or Load. Each
// encode may run later, without the lock; a nil one deletes its chunk, which
// may never have been saved. Keys are binary.
//
// Save copies the changed pages and nothing else. A set's scores are paged
// apart from its members, so that rescoring all of it costs 8 bytes a member.
func (ks *Keyspace) Save(put func(key string, encode func() []byte)) {
	changed := slices.SortedFunc(maps.Keys(ks.dirty), func(a, b chunk) int {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.slot, b.slot))
	})
	ks.dirty = map[chunk]struct{}{}
	ks.saveCount++
	var scratch []byte
	for _, c := range changed {
		scratch = ks.appendChunk(scratch[:0], c)
		parts := 0
		for part := range slices.Chunk(scratch, maxPart) {
			value := slices.Concat([]byte{chunkVersion}, part)
			put(c.key(parts), func() []byte { return value })
			parts++
		}
		for stale := parts; stale < max(ks.parts[c], 1); stale++ {
			put(c.key(stale), nil)
		}
		delete(ks.parts, c)
		if parts > 1 {
			ks.parts[c] = parts
		}
	}
}

// appendChunk appends nothing for a chunk that should not exist.
func (ks *Keyspace) appendChunk(dst []byte, c chunk) []byte {
	if c.owner == 0 {
		first := int(c.page()) * keysPerPage
		for id := range ks.keys.IDs(first, first+keysPerPage) {
			e := ks.entries.getCopy(id, ks.scratchData[:])
			dst = ks.appendKey(dst, &e)
		}
		return dst
	}
	if !ks.keys.Has(c.owner-1) || ks.entries.getBox(c.owner-1) == nil {
		return dst
	}
	switch e, kind := ks.entries.getBox(c.owner-1), c.kind(); {
	case e.form == formLongString && kind == kindValue:
		return append(dst, e.data...)
	case e.form == formPagedList && kind == kindItems:
		for item := range e.list().iteratePage(c.page()) {
			dst = codec.AppendBytes(dst, *item)
		}
	case e.form == formPagedSet && kind == kindMembers:
		set, next := e.paged(), c.page()*membersPerPage
		for m := range set.ByID(int(next), int(next)+membersPerPage) {
			dst = codec.AppendBytes(binary.AppendUvarint(dst, uint64(m.ID-next)), m.Name)
			next = m.ID + 1
		}
	case e.form == formPagedSet && kind == kindScores:
		set, first := e.paged(), c.page()*membersPerPage
		for id := first; id < first+membersPerPage; id++ {
			if set.Has(id) {
				dst = appendScore(dst, set.Score(id))
			}
		}
	}
	return dst
}

func (ks *Keyspace) appendKey(dst []byte, e *entry) []byte {
	dst = append(dst, byte(e.id%keysPerPage), byte(e.form))
	dst = codec.AppendBytes(dst, ks.keys.Name(e.id))
	dst = binary.AppendUvarint(dst, uint64(e.expiry))
	switch e.form {
	case formShortString, formPackedSet:
		dst = codec.AppendBytes(dst, e.data)
	case formShortList, formPagedList:
		l := e.list()
		dst = binary.AppendUvarint(dst, uint64(l.head))
		dst = binary.AppendUvarint(dst, uint64(l.length))
		for i := 0; i < l.length && e.form == formShortList; i++ {
			dst = codec.AppendBytes(dst, *l.at(i))
		}
	case formPagedSet:
		dst = binary.AppendUvarint(dst, uint64(e.size()))
	}
	return dst
}
