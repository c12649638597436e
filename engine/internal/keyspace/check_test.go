package keyspace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/command"
)

// testKeyspace is a keyspace with a clock and a chunk store. Its invariants are checked when the test ends.
type testKeyspace struct {
	*Keyspace
	t      testing.TB
	now    int64
	chunks map[string]string
}

func newTestKeyspace(t testing.TB) *testKeyspace {
	s := &testKeyspace{New(), t, 1_700_000_000_000, map[string]string{}}
	t.Cleanup(s.check)
	return s
}

func (s *testKeyspace) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *testKeyspace) newRequest(commands ...[]any) *command.Request {
	s.t.Helper()
	var b command.Request
	for _, argv := range commands {
		args, err := command.Args(argv...)
		s.must(err)
		s.must(b.Add(args))
	}
	return &b
}

func (s *testKeyspace) apply(b *command.Request) []command.Reply {
	s.t.Helper()
	replies, err := s.Apply(b.Bytes(), s.now, 7)
	s.must(err)
	return replies.Finish()
}

func (s *testKeyspace) do(argv ...any) command.Reply {
	s.t.Helper()
	return s.apply(s.newRequest(argv))[0]
}

func splitArgs(line string) (argv []any) {
	for word := range strings.FieldsSeq(line) {
		argv = append(argv, word)
	}
	return argv
}

// expect runs a command, its words split at spaces, and compares the printed reply.
func (s *testKeyspace) expect(line, reply string) {
	s.t.Helper()
	if got := fmt.Sprint(s.do(splitArgs(line)...).Value()); got != reply {
		s.t.Errorf("%.80s = %.200s, expected %s", line, got, reply)
	}
}

// fill adds members m0, m1... with those scores.
func (s *testKeyspace) fill(key string, n int) {
	argv := []any{"ZADD", key}
	for i := range n {
		argv = append(argv, i, fmt.Sprint("m", i))
	}
	s.do(argv...)
}

// save returns how many chunks and bytes were written or deleted.
func (s *testKeyspace) save() (chunks, size int) {
	s.Save(func(key string, encode func() []byte) {
		chunks++
		if encode == nil {
			delete(s.chunks, key)
		} else {
			s.chunks[key] = string(encode())
			size += len(s.chunks[key])
		}
	})
	return chunks, size
}

func load(chunks map[string]string) (*Keyspace, error) {
	ks := New()
	for _, key := range slices.Sorted(maps.Keys(chunks)) {
		value := []byte(chunks[key])
		if err := ks.Load(key, value); err != nil {
			return nil, err
		}
		clear(value)
	}
	return ks, ks.Loaded()
}

func (s *testKeyspace) restart() {
	s.t.Helper()
	s.save()
	ks, err := load(s.chunks)
	s.must(err)
	s.Keyspace = ks
}

// check verifies the invariants, and that incremental saves have left
// exactly the chunks that a full save would.
func (s *testKeyspace) check() {
	s.t.Helper()
	expiring := 0
	for id := range s.keys.IDs(0, s.keys.Cap()) {
		e := new(s.entries.getCopy(id, nil))
		if e.expiry != 0 {
			expiring++
		}
		_, queued := s.expiries.Get(deadline{e.expiry, id})
		ok := e.id == id && e.fitsRecord() == (s.entries.getBox(id) == nil) && queued == (e.expiry != 0)
		switch e.form {
		case formShortString, formLongString:
			ok = ok && (e.form == formLongString) == (len(e.data) > maxShortString)
		case formPackedSet:
			ok = ok && e.count > 0 && e.packed().check() == int(e.count)
		case formPagedSet:
			ok = ok && e.size() > 0
		default:
			ok = ok && e.list().length > 0 && len(e.list().ring) <= min(4*e.list().length+4, itemsPerPage) && len(e.list().pages) <= e.countPages()
		}
		if !ok {
			s.t.Fatalf("key %.40q violates an invariant: form %d, id %d", s.keys.Name(id), e.form, e.id)
		}
	}
	entryCount := 0
	for index, page := range s.entries {
		if page == nil {
			continue
		}
		before := entryCount
		entryCount += page.boxedCount
		for slot := range uint32(entriesPerPage) {
			if start, end := page.getBounds(slot); end > start {
				entryCount++
			}
		}
		if entryCount == before {
			s.t.Fatalf("page %d is empty", index)
		}
	}
	if expiring != s.expiries.Len() || entryCount != s.keys.Len() {
		s.t.Fatalf("%d deadlines for %d keys, and %d entries for %d ids", s.expiries.Len(), expiring, entryCount, s.keys.Len())
	}
	s.save()
	kept := s.chunks
	s.chunks = map[string]string{}
	s.markEveryKey()
	s.save()
	if !maps.Equal(kept, s.chunks) {
		s.t.Fatalf("the %d chunks saved incrementally differ from the %d of a full save", len(kept), len(s.chunks))
	}
}
