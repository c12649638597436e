package filter

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/counter"
)

// recordsModel is the naive counterpart of Records.
type recordsModel struct {
	first, end Position
	records    map[Position]Record
	chains     map[Key][]Position // oldest first
}

func newRecordsModel() *recordsModel {
	return &recordsModel{records: map[Position]Record{}, chains: map[Key][]Position{}}
}

func (m *recordsModel) appendRecord(record Record) {
	key := Key{record.Actor, record.Row}
	m.records[m.end], m.chains[key] = record, append(m.chains[key], m.end)
	m.end++
}

func (m *recordsModel) eraseWhere(key Key, shouldErase func(Position) bool) {
	for _, position := range m.chains[key] {
		if shouldErase(position) {
			delete(m.records, position)
		}
	}
	m.chains[key] = slices.DeleteFunc(m.chains[key], shouldErase)
}

func listChain(table *Records, key Key) (chain []Position) {
	for position, exists := table.Newest(key); exists; position, exists = table.Older(position) {
		chain = append(chain, position)
	}
	slices.Reverse(chain)
	return chain
}

func (m *recordsModel) check(t *testing.T, table *Records) {
	t.Helper()
	if table.First() != m.first || table.End() != m.end || table.Len() != len(m.records) {
		t.Fatalf("%d records in [%d, %d), expected %d in [%d, %d)", table.Len(), table.First(), table.End(), len(m.records), m.first, m.end)
	}
	references, from := make([]uint32, 5000), Position(0)
	for _, position := range slices.Sorted(maps.Keys(m.records)) {
		expected := m.records[position]
		if next, exists := table.Next(from); !exists || next != position {
			t.Fatalf("Next(%d) = %d, %v, expected %d", from, next, exists, position)
		}
		if at, inOrder := table.TimeOf(position); table.Get(position) != expected || at != expected.At || inOrder != expected.InOrder {
			t.Fatalf("position %d holds %+v with time %d, %v, expected %+v", position, table.Get(position), at, inOrder, expected)
		}
		references[expected.Row]++
		from = position + 1
	}
	if next, exists := table.Next(from); exists {
		t.Fatalf("Next(%d) = %d, expected none", from, next)
	}
	var keysOfActor [3][]Key
	for key, expected := range m.chains {
		if actual := listChain(table, key); !slices.Equal(actual, expected) {
			t.Fatalf("the chain of %v is %v, expected %v", key, actual, expected)
		}
		if key.Actor < 3 && len(expected) > 0 {
			keysOfActor[key.Actor] = append(keysOfActor[key.Actor], key)
		}
	}
	for actor := 1; actor < len(keysOfActor); actor++ {
		expected := keysOfActor[actor]
		slices.SortFunc(expected, func(a, b Key) int { return cmp.Compare(a.Row, b.Row) })
		if actual := table.KeysOf(uint64(actor)); !slices.Equal(actual, expected) {
			t.Fatalf("KeysOf(%d) has %d keys, expected %d", actor, len(actual), len(expected))
		}
	}
	checkReferences(t, table.references, references)
	checkIndex(t, &table.heads.byHash, func(address uint32) uint32 { return table.getKeyAt(address).hash() })
}

// generateRecord returns a record of key whose other fields have up to bitCount random bits.
func generateRecord(random *rand.Rand, key Key, bitCount int) Record {
	generateNumber := func() int64 { return int64(random.Uint64()) >> (64 - bitCount) * random.Int64N(2) }
	return Record{
		Actor: key.Actor, Row: key.Row, At: api.MinTime + generateNumber(), Arrival: api.MinTime + generateNumber(),
		Generation: uint32(generateNumber()), Count: generateNumber(), Value: generateNumber(), Sequence: uint64(generateNumber()),
		Dimensions: [4]int64{generateNumber(), 0, 7, generateNumber()}, Undone: generateNumber()&1 != 0, InOrder: generateNumber()&1 != 0,
	}
}

// TestRecordsMatchModel applies the same calls to a model, a table that restarts and a table that does not.
func TestRecordsMatchModel(t *testing.T) {
	for seed := range uint64(4) {
		random, model := rand.New(rand.NewPCG(seed, 1)), newRecordsModel()
		tables := [2]*Records{NewRecords(newReferences()), NewRecords(newReferences())}
		stores := [2]chunkStore{{}, {}}
		for range 30 {
			finishSaves := [2]func(){stores[0].beginSave(tables[0]), stores[1].beginSave(tables[1])}
			mutateRecords(t, random, model, tables[:])
			finishSaves[0]()
			finishSaves[1]()
			if !maps.Equal(stores[0], stores[1]) {
				t.Fatalf("seed %d: the saved chunks differ", seed)
			}
			if random.IntN(3) == 0 {
				stores[0].save(tables[0])
				tables[0] = NewRecords(newReferences())
				if !stores[0].load(tables[0]) {
					t.Fatalf("seed %d: Load refused saved chunks", seed)
				}
				model.check(t, tables[1])
			}
			model.check(t, tables[0])
		}
		tables[0].Clear()
		newRecordsModel().check(t, tables[0])
		stores[0].save(tables[0])
		if len(stores[0]) > 0 {
			t.Fatalf("seed %d: %d chunks remain after Clear", seed, len(stores[0]))
		}
	}
}

func mutateRecords(t *testing.T, random *rand.Rand, model *recordsModel, tables []*Records) {
	t.Helper()
	bitCount := random.IntN(65)
	switch operation := random.IntN(20); {
	case operation < 10:
		actorCount, rowCount := []uint64{2, 3, 1 << 63}[random.IntN(3)], []uint32{2, 5000, 5000}[random.IntN(3)]
		for range random.IntN(1 << (3 + 3*random.IntN(4))) {
			record := generateRecord(random, Key{random.Uint64N(actorCount), random.Uint32N(rowCount)}, bitCount)
			for _, table := range tables {
				table.Prefetch([]Key{{record.Actor, record.Row}})
				if position := table.Append(&record); position != model.end {
					t.Fatalf("Append returned %d, expected %d", position, model.end)
				}
			}
			model.appendRecord(record)
		}
	case operation < 13:
		for range 200 {
			position := Position(random.Uint64N(uint64(model.end) + 1))
			if old, exists := model.records[position]; exists {
				model.records[position] = generateRecord(random, Key{old.Actor, old.Row}, bitCount)
				for _, table := range tables {
					table.Update(position, new(model.records[position]))
				}
			}
		}
	case operation < 17:
		from, length, keptEvery := Position(random.Uint64N(uint64(model.end)+1)), Position(random.IntN(4000)), Position(2)<<random.IntN(14)
		shouldErase := func(position Position) bool { return position-from < length && position%keptEvery != 0 }
		for key := range model.chains {
			for _, table := range tables {
				table.EraseWhere(key, func(position Position) bool {
					if actual := table.Get(position); actual != model.records[position] {
						t.Fatalf("EraseWhere visited %+v, expected %+v", actual, model.records[position])
					}
					return shouldErase(position)
				})
			}
			model.eraseWhere(key, shouldErase)
		}
	default:
		limit := model.first + Position(random.IntN(3000))
		tables[0].DropBefore(limit)
		for position := range limit + 1 {
			tables[1].DropBefore(position)
		}
		model.first = min(limit, model.end)
		for key := range model.chains {
			model.eraseWhere(key, func(position Position) bool { return position < limit })
		}
	}
}

func TestRecordsSnapshotIgnoresLaterChanges(t *testing.T) {
	table, expected, actual := NewRecords(newReferences()), chunkStore{}, chunkStore{}
	for i := range 100 {
		table.Append(&Record{Actor: uint64(i), Count: int64(i)})
	}
	table.Save(func(key string, encode func() []byte) {
		expected[key] = string(encode())
		if key != headerKey {
			table.Update(5, &Record{Actor: 5, Count: 6})
			table.Append(&Record{Actor: 1})
			table.DropBefore(2)
		}
		actual[key] = string(encode())
	})
	if len(actual) != 2 || !maps.Equal(actual, expected) {
		t.Fatalf("encoded %q, expected %q", actual, expected)
	}
}

func TestRecordsSpanMoreThanFourBillionPositions(t *testing.T) {
	table, store, key := NewRecords(newReferences()), chunkStore{}, Key{Actor: 1}
	table.Append(&Record{Actor: 1})
	table.end = 1 << 32 // as if every later record were erased
	table.Append(&Record{Actor: 1})
	store.save(table)
	loaded := NewRecords(newReferences())
	if !store.load(loaded) || !slices.Equal(listChain(loaded, key), []Position{0, 1 << 32}) {
		t.Fatalf("the chain is %v", listChain(loaded, key))
	}
}

// fillOnceRecords appends count records such as a once type stores for 1,000 events a second.
func fillOnceRecords(table *Records, count int) {
	random := rand.New(rand.NewPCG(1, 2))
	var keys [counter.BlockSize]Key
	for i := 0; i < count; i += len(keys) {
		for j := range keys {
			keys[j] = Key{random.Uint64(), random.Uint32N(testRowCount)}
		}
		table.Prefetch(keys[:])
		for j, key := range keys {
			if _, exists := table.Newest(key); !exists {
				at := api.MinTime + int64(i+j)
				table.Append(&Record{Actor: key.Actor, Row: key.Row, At: at, Arrival: at, Generation: 1, Count: 1})
			}
		}
	}
}

func TestRecordsMemoryFollowsRecordCount(t *testing.T) {
	table := NewRecords(newReferences())
	for row := range uint32(testRowCount) {
		table.references.Edit(row)
	}
	baseline := measureHeap()
	checkSize := func(maxBytesPerRecord float64) {
		t.Helper()
		size := (measureHeap() - baseline) / float64(table.Len())
		t.Logf("%d records take %.1f bytes each", table.Len(), size)
		if size > maxBytesPerRecord {
			t.Errorf("expected at most %.0f bytes", maxBytesPerRecord)
		}
	}
	fillOnceRecords(table, 200_000)
	checkSize(28)
	for position := range table.End() {
		if record := table.Get(position); record.Row%10 != 0 {
			table.EraseWhere(Key{record.Actor, record.Row}, func(Position) bool { return true })
		}
	}
	checkSize(48)
	table.DropBefore(table.End())
	if remaining := measureHeap() - baseline; remaining > 32<<10 {
		t.Errorf("an empty table takes %.0f bytes", remaining)
	}
	runtime.KeepAlive(table)
}

func TestIndexShrinksAfterOneActorIsErased(t *testing.T) {
	table := NewRecords(newReferences())
	table.Append(&Record{Actor: 2})
	for row := range uint32(20_000) {
		table.Append(&Record{Actor: 1, Row: row})
	}
	keys := table.KeysOf(1)
	if len(keys) != 20_000 || table.heads.byHash.depth <= actorBits {
		t.Fatalf("%d keys at depth %d, expected 20000 at over %d", len(keys), table.heads.byHash.depth, actorBits)
	}
	for _, key := range keys {
		table.EraseWhere(key, func(Position) bool { return true })
	}
	checkIndex(t, &table.heads.byHash, func(address uint32) uint32 { return table.getKeyAt(address).hash() })
	if table.Len() != 1 || len(table.heads.byHash.directory) != 1 {
		t.Fatalf("%d records and %d directory entries remain, expected 1 of each", table.Len(), len(table.heads.byHash.directory))
	}
}

const firstPageKey = "\x00\x00\x00\x00\x00\x00\x00\x00"

func FuzzRecordsLoad(f *testing.F) {
	random, table, store := rand.New(rand.NewPCG(1, 3)), NewRecords(newReferences()), chunkStore{}
	for i := range 12 {
		table.Append(new(generateRecord(random, Key{uint64(i % 3), uint32(i % 2)}, i)))
		table.DropBefore(Position(i / 4))
		store.save(table)
		f.Add(store[headerKey], firstPageKey, store[firstPageKey])
	}
	f.Fuzz(func(t *testing.T, header, pageKey, page string) {
		table, store := NewRecords(newReferences()), chunkStore{headerKey: header, pageKey: page}
		if !store.load(table) || table.End() == maxPosition {
			return
		}
		table.Append(&Record{Actor: 1, Row: 1})
		store.save(table)
		reloaded := NewRecords(newReferences())
		if !store.load(reloaded) || reloaded.Len() != table.Len() {
			t.Fatal("the chunks of a loaded table do not load")
		}
		for position, exists := table.Next(0); exists; position, exists = table.Next(position + 1) {
			record := table.Get(position)
			if reloaded.Get(position) != record || !slices.Contains(listChain(table, Key{record.Actor, record.Row}), position) {
				t.Fatalf("position %d is changed or not in its chain", position)
			}
		}
		table.DropBefore(table.End())
		if table.Len() != 0 || table.heads.getCount() != 0 {
			t.Fatalf("%d records and %d keys remain", table.Len(), table.heads.getCount())
		}
	})
}

func BenchmarkRecordsAppend(b *testing.B) { fillOnceRecords(NewRecords(newReferences()), b.N) }

func BenchmarkRecordsLoad(b *testing.B) {
	table, store := NewRecords(newReferences()), chunkStore{}
	fillOnceRecords(table, b.N)
	store.save(table)
	b.ResetTimer()
	store.load(NewRecords(newReferences()))
}

func BenchmarkRecordsKeysOf(b *testing.B) {
	table := NewRecords(newReferences())
	fillOnceRecords(table, 10_000_000)
	for i := Position(0); b.Loop(); i++ {
		table.KeysOf(table.Get(i).Actor)
	}
}
