package filter

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/counter"
)

type dedupeEntry struct {
	key       DedupeKey
	at, stamp int64
}

// dedupeModel is the naive counterpart of Dedupe, for stamps that never decrease.
type dedupeModel struct {
	entries []dedupeEntry // in order of arrival
	cutoff  int64         // entries with stamps up to here may have been dropped
}

func (m *dedupeModel) check(t *testing.T, table *Dedupe) {
	t.Helper()
	var stored []dedupeEntry
	references, keys := make([]uint32, 10), map[DedupeKey]bool{}
	table.Each(func(key DedupeKey, at, stamp int64) {
		stored = append(stored, dedupeEntry{key, at, stamp})
		references[key.Rest()]++
		keys[key] = true
	})
	droppedCount := len(m.entries) - len(stored)
	if droppedCount < 0 || !slices.Equal(stored, m.entries[droppedCount:]) || droppedCount > 0 && m.entries[droppedCount-1].stamp > m.cutoff {
		t.Fatalf("the %d stored records are not the unexpired suffix of %d", len(stored), len(m.entries))
	}
	if table.Len() != len(keys) {
		t.Fatalf("Len = %d, expected %d", table.Len(), len(keys))
	}
	newest := map[DedupeKey]dedupeEntry{}
	for _, entry := range m.entries {
		newest[entry.key] = entry
	}
	for key, expected := range newest {
		at, stamp, found := table.FindSince(key, m.cutoff)
		if found != (expected.stamp > m.cutoff) || found && (dedupeEntry{key, at, stamp}) != expected {
			t.Fatalf("FindSince(%v, %d) = %d, %d, %v, expected %v", key, m.cutoff, at, stamp, found, expected)
		}
	}
	checkReferences(t, table.references, references)
	checkIndex(t, &table.index, func(address uint32) uint32 { return table.getRecord(address).key.indexHash() })
}

func TestDedupeMatchesModel(t *testing.T) {
	random, model, now := rand.New(rand.NewPCG(1, 4)), dedupeModel{}, int64(api.MinTime)
	tables := [2]*Dedupe{NewDedupe(newReferences()), NewDedupe(newReferences())}
	stores := [2]chunkStore{{}, {}}
	for range 60 {
		finishSaves := [2]func(){stores[0].beginSave(tables[0]), stores[1].beginSave(tables[1])}
		actor, row := random.Uint64N(4), random.Uint32N(10)
		switch random.IntN(6) {
		case 0:
			var visited [2][]dedupeEntry
			for i, table := range tables {
				table.EraseActor(actor, func(key DedupeKey, at, stamp int64) { visited[i] = append(visited[i], dedupeEntry{key, at, stamp}) })
			}
			if !slices.Equal(visited[0], visited[1]) {
				t.Fatal("EraseActor visited different records after a restart")
			}
			model.entries = slices.DeleteFunc(model.entries, func(e dedupeEntry) bool { return e.key.Hash() == actor })
		case 1:
			tables[0].EraseRow(row)
			tables[1].EraseRow(row)
			model.entries = slices.DeleteFunc(model.entries, func(e dedupeEntry) bool { return e.key.Rest() == row })
		case 2:
			model.cutoff = max(model.cutoff, now-random.Int64N(8000))
			tables[0].Expire(model.cutoff, 3)
			tables[1].Expire(model.cutoff, 3)
		default:
			actorCount, rowCount := []uint64{1, 4, 1 << 63}[random.IntN(3)], 1+row
			for range random.IntN(3000) {
				now++
				entry := dedupeEntry{NewDedupeKey(random.Uint64N(actorCount), random.Uint32N(rowCount)), now + random.Int64N(99), now}
				for _, table := range tables {
					table.Prefetch([]DedupeKey{entry.key})
					table.PutExpiring(entry.key, entry.at, entry.stamp, model.cutoff)
				}
				model.entries = append(model.entries, entry)
			}
		}
		finishSaves[0]()
		finishSaves[1]()
		if !maps.Equal(stores[0], stores[1]) {
			t.Fatal("the saved chunks differ")
		}
		if random.IntN(3) == 0 {
			stores[0].save(tables[0])
			tables[0] = NewDedupe(newReferences())
			if !stores[0].load(tables[0]) {
				t.Fatal("Load refused saved chunks")
			}
		}
		model.check(t, tables[0])
	}
	tables[0].Clear()
	new(dedupeModel).check(t, tables[0])
	stores[0].save(tables[0])
	if len(stores[0]) > 0 {
		t.Fatalf("%d chunks remain after Clear", len(stores[0]))
	}
}

func TestDedupeWritesVersion1Chunks(t *testing.T) {
	var table Dedupe
	store, key := chunkStore{}, NewDedupeKey(0x0807060504030201, 0x0C0B0A09)
	table.Put(key, 0x0166_55443322, 1)
	table.Put(NewDedupeKey(5, 5), api.MinTime, 7)
	table.SetStamp(key, 0x02AA_99887766)
	table.EraseActor(5, func(key DedupeKey, _, _ int64) { table.SetStamp(key, 8) })
	table.ForgetBefore(3)
	store.save(&table)
	expected := chunkStore{
		headerKey: "\x00\x01\x03",
		firstPageKey: "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0A\x0B\x0C" + "\x22\x33\x44\x55\x66\x77\x88\x99\x66\x01\xAA\x02" +
			"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00",
	}
	if !maps.Equal(store, expected) {
		t.Fatalf("saved %q, expected %q", store, expected)
	}
}

func TestDedupeForgetsPermanently(t *testing.T) {
	var table Dedupe
	key := NewDedupeKey(1, 1)
	table.Put(key, api.MinTime, 100)
	if table.Oldest() != 100 {
		t.Fatalf("Oldest = %d, expected 100", table.Oldest())
	}
	table.ForgetBefore(100)
	if _, _, found := table.FindSince(key, 0); found || table.Floor() != 100 || table.Oldest() != 0 {
		t.Fatalf("found is %v, Floor %d and Oldest %d, expected false, 100 and 0", found, table.Floor(), table.Oldest())
	}
	table.Expire(0, 1)
	if table.Len() != 0 || table.Oldest() != math.MaxInt64 {
		t.Fatalf("Len = %d and Oldest = %d after Expire", table.Len(), table.Oldest())
	}
}

func FuzzDedupeLoad(f *testing.F) {
	table, store := NewDedupe(newReferences()), chunkStore{}
	for i := range 4 {
		table.Put(NewDedupeKey(uint64(i%2), 1), api.MinTime, api.MinTime)
		store.save(table)
		f.Add(store[headerKey], firstPageKey, store[firstPageKey])
	}
	f.Fuzz(func(t *testing.T, header, pageKey, page string) {
		table := NewDedupe(newReferences())
		if !(chunkStore{headerKey: header, pageKey: page}).load(table) {
			return
		}
		table.Each(func(key DedupeKey, _, _ int64) {
			if _, _, found := table.Find(key); !found {
				t.Fatalf("key %v is not indexed", key)
			}
		})
		table.Expire(math.MaxInt64, 2)
		checkIndex(t, &table.index, func(address uint32) uint32 { return table.getRecord(address).key.indexHash() })
	})
}

func BenchmarkDedupePut(b *testing.B) {
	var table Dedupe
	var keys [counter.BlockSize]DedupeKey
	for i := 0; i < b.N; i += len(keys) {
		for j := range keys {
			keys[j] = NewDedupeKey(rand.Uint64(), rand.Uint32())
		}
		table.Prefetch(keys[:])
		for _, key := range keys {
			if _, _, found := table.FindSince(key, 0); !found {
				table.PutExpiring(key, api.MinTime, api.MinTime, 0)
			}
		}
	}
}
