package state

import (
	"encoding/binary"
	"slices"
	"sync"
)

// maxSessions is how many sessions are kept, most recently used first. The bound
// is a count because a test clock can move any distance while an entry is being retried.
const maxSessions = 64

// A sessionTable stores the results of the entries that each member may send
// again. A member has few entries in flight, and [ID.Floor] releases the rest.
type sessionTable struct {
	mu         sync.Mutex
	byID       map[uint64]*session
	evictedIDs []uint64 // since the last save
}

type session struct {
	index   uint64 // of its last entry
	floor   uint64
	entries []sessionEntry
	isDirty bool
}

type sessionEntry struct {
	seq     uint64
	results []*encodedResult
}

// find reports whether an entry must not be applied, and returns its first
// results unless its sender has stopped waiting for them.
func (t *sessionTable) find(id ID) (results []*encodedResult, isDuplicate bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id.Session]
	if s == nil {
		return nil, false
	}
	for _, e := range s.entries {
		if e.seq == id.Seq {
			return e.results, true
		}
	}
	return nil, id.Seq < s.floor
}

func (t *sessionTable) remember(id ID, index uint64, results *Results) {
	added := sessionEntry{id.Seq, make([]*encodedResult, len(results.writes))}
	for i := range results.writes {
		added.results[i] = results.writes[i].encoded
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id.Session]
	if s == nil {
		if len(t.byID) >= maxSessions {
			t.evictOldest()
		}
		s = new(session)
		t.add(id.Session, s)
	}
	s.index, s.floor, s.isDirty = index, max(s.floor, id.Floor), true
	s.entries = slices.DeleteFunc(s.entries, func(e sessionEntry) bool { return e.seq < s.floor })
	s.entries = append(s.entries, added)
}

func (t *sessionTable) add(id uint64, s *session) {
	if t.byID == nil {
		t.byID = map[uint64]*session{}
	}
	t.byID[id] = s
}

func (t *sessionTable) evictOldest() {
	var oldestID uint64
	for id, s := range t.byID {
		if oldestID == 0 || s.index < t.byID[oldestID].index {
			oldestID = id
		}
	}
	delete(t.byID, oldestID)
	t.evictedIDs = append(t.evictedIDs, oldestID)
}

// save writes each session as [index, floor, [[seq, results], ...]].
func (t *sessionTable) save(put putFunc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.Sort(t.evictedIDs)
	for _, id := range slices.Compact(t.evictedIDs) {
		if t.byID[id] == nil {
			put(encodeNumberKey(id), nil)
		}
	}
	t.evictedIDs = nil
	for id, s := range t.byID {
		if s.isDirty {
			s.isDirty = false
			snapshot := session{index: s.index, floor: s.floor, entries: slices.Clone(s.entries)}
			put(encodeNumberKey(id), snapshot.encode)
		}
	}
}

// encode waits for any result that is pending.
func (s *session) encode() []byte {
	w := newWriter(nil)
	w.array(3)
	w.uint(s.index)
	w.uint(s.floor)
	w.array(len(s.entries))
	for _, e := range s.entries {
		results := newWriter(nil)
		results.array(len(e.results))
		for _, result := range e.results {
			results.out = append(results.out, result.wait()...)
		}
		w.array(2)
		w.uint(e.seq)
		w.bytes(results.out)
	}
	return w.out
}

func (t *sessionTable) load(key string, value []byte) error {
	if len(key) != 8 {
		return newCorruptError("a session has the key %q", key)
	}
	r := newReader(slices.Clone(value))
	r.tuple(3)
	s := &session{index: r.uint(), floor: r.uint()}
	for remaining := r.array(); remaining > 0 && r.err == nil; remaining-- {
		r.tuple(2)
		e := sessionEntry{seq: r.uint()}
		results := newReader(r.bytes())
		for count := results.array(); count > 0 && results.err == nil; count-- {
			start := results.offset()
			decodeResult(results)
			e.results = append(e.results, &encodedResult{value: results.data[start:results.offset()]})
		}
		r.fail(results.end("a stored result"))
		s.entries = append(s.entries, e)
	}
	t.add(binary.BigEndian.Uint64([]byte(key)), s)
	return r.end("a session")
}
