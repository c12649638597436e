package filter

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

const testRowCount = 1 << 20

type table interface {
	Save(put func(key string, encode func() []byte))
	Load(key string, r *codec.Reader, hasRow func(uint32) bool)
}

// chunkStore holds saved chunks by key.
type chunkStore map[string]string

// beginSave calls source.Save, and returns a function that encodes and stores the chunks.
func (s chunkStore) beginSave(source table) (finish func()) {
	encoders := map[string]func() []byte{}
	source.Save(func(key string, encode func() []byte) { encoders[key] = encode })
	return func() {
		for key, encode := range encoders {
			delete(s, key)
			if encode == nil {
				continue
			}
			if data := encode(); len(data) > 0 {
				s[key] = string(data)
			}
		}
	}
}

func (s chunkStore) save(source table) { s.beginSave(source)() }

// load reports whether destination accepted every chunk.
func (s chunkStore) load(destination table) bool {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		r := codec.NewReader([]byte(s[key]))
		destination.Load(key, &r, func(row uint32) bool { return row < testRowCount })
		if !r.Done() {
			return false
		}
	}
	return true
}

func newReferences() *counter.Grid[uint32] { return new(counter.NewGrid[uint32](1)) }

// checkReferences compares the first len(expected) rows of references.
func checkReferences(t *testing.T, references *counter.Grid[uint32], expected []uint32) {
	t.Helper()
	for row, count := range expected {
		if actual := references.Edit(uint32(row))[0]; actual != count {
			t.Fatalf("row %d has %d references, expected %d", row, actual, count)
		}
	}
}

// checkIndex verifies the invariants of x and of its shards.
func checkIndex(t *testing.T, x *hashIndex, hashAt func(address uint32) uint32) {
	t.Helper()
	entryCount, deepestCount := 0, int32(0)
	for _, s := range slices.Compact(slices.Clone(x.directory)) {
		if s.depth == x.depth {
			deepestCount++
		}
		shardCount := 0
		for i, entry := range s.slots {
			if entry == 0 {
				continue
			}
			shardCount++
			hash := hashAt(entry.address())
			if found, _ := s.find(hash, func(address uint32) bool { return address == entry.address() }); x.getShard(hash) != s || found != i {
				t.Fatalf("slot %d with home %d is unreachable", i, s.getHome(hash))
			}
		}
		if shardCount != int(s.count) {
			t.Fatalf("a shard has %d entries and a count of %d", shardCount, s.count)
		}
		entryCount += shardCount
	}
	if entryCount != x.count || deepestCount != x.deepestCount {
		t.Fatalf("count is %d, expected %d; deepestCount is %d, expected %d", x.count, entryCount, x.deepestCount, deepestCount)
	}
}

func measureHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
