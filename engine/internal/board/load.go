package board

import (
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/board/schema"
	"github.com/rankd/rankd/engine/internal/codec"
)

// newestVersion is the newest format that this build reads.
const newestVersion = 2

// Load restores one chunk, and keeps no reference to value. Chunks must come in
// ascending order of key, and Loaded must follow the last.
func (b *Board) Load(key string, value []byte) error {
	r := codec.NewReader(value)
	switch {
	case key == chunkLayout && len(value) > 0 && value[0] > newestVersion:
		return api.ErrCorrupt.New("newer_format", "board %q has format %d, and this rankd reads up to %d: run a newer rankd", b.name, value[0], newestVersion)
	case key == chunkLayout:
		r.Require(b.generation == 0 && b.loadLayout(r.Byte(), r.Rest()))
	case key == "" || b.generation == 0:
		r.Require(false)
	default:
		if key[:1] > chunkItems {
			b.items.StartIndexing()
		}
		b.loadPart(key, &r)
	}
	if !r.Done() {
		return b.newDamageError("its chunk " + api.Quote(key) + " cannot be read")
	}
	return nil
}

func (b *Board) newDamageError(problem string) error {
	return api.ErrCorrupt.New("damaged_board", "board %q is damaged: %s", b.name, problem)
}

func (b *Board) loadLayout(version uint8, data []byte) bool {
	var stored storedLayout
	if version == 0 || msgpack.Unmarshal(data, &stored) != nil {
		return false
	}
	if version >= 2 {
		stored.Spec.Offsets = calendar.Decompress(stored.Spec.Offsets)
	}
	compiled, err := schema.Compile(stored.Spec)
	if err != nil || version < 2 && stored.Spec.NeedsVersion2() {
		return false
	}
	l := newLayout(compiled)
	if stored.Generation == 0 || stored.SlotCount < 1 || stored.SlotCount > api.MaxTypes ||
		len(stored.TypeSlots) != len(l.types) || len(stored.TypeGenerations) != len(l.types) || len(stored.WindowGenerations) != len(l.windows) {
		return false
	}
	l.generation, l.weights, l.scopes = stored.Generation, make([]int64, stored.SlotCount), []*scope{{rows: &b.items.Names}}
	version2 := codec.NewReader(stored.Version2) // all zeros in version 1
	b.tombstoneKey = [2]uint64{uint64(version2.Int()), uint64(version2.Int())}
	for i, t := range l.types {
		t.slot, t.generation, t.arrivalFloor = stored.TypeSlots[i], stored.TypeGenerations[i], version2.Int()
		if t.slot < 0 || t.slot >= stored.SlotCount {
			return false
		}
	}
	for i, w := range l.windows {
		w.generation, w.completeAfter = stored.WindowGenerations[i], version2.Int()
		if w.charts != nil {
			w.charts.Store = new(chart.Store)
		}
	}
	for _, name := range l.Spec.Dimensions {
		s := newDimensionScope(name, &b.items)
		s.slot, s.generation, s.completeAfter = int(version2.Int()), uint32(version2.Int()), version2.Int()
		version2.Require(s.slot >= 0 && s.slot < api.MaxDimensions)
		l.scopes = append(l.scopes, s)
	}
	if version >= 2 && !version2.Done() {
		return false
	}
	b.version = version
	if version >= 2 {
		b.items.Meta.SeparateLarge()
	}
	b.install(l)
	return true
}

func readDay(r *codec.Reader) int32 {
	day := r.Int()
	r.Require(day == calendar.MinDay || -calendar.MaxDay <= day && day <= calendar.MaxDay)
	return int32(day)
}

func (b *Board) loadProgress(r *codec.Reader) {
	b.progress = progress{today: readDay(r), firstStoredDay: readDay(r), droppedBeforeDay: readDay(r), archiveStartDay: readDay(r), sweepPage: int(r.Int())}
	r.Require(b.today != calendar.MinDay && b.sweepPage >= notSweeping && b.sweepPage <= counter.MaxPages)
	if b.version >= 2 {
		readTime := func() int64 { return int64(r.Uint(api.MaxTime + calendar.Day)) }
		b.sequence, b.upgradedAt, b.expiredBefore, b.partialBefore = r.Uint(1<<52), readTime(), readTime(), readTime()
		b.recordSweep.read(r)
		if r.More() {
			b.anonymousSlots = uint32(r.Uint(1<<api.MaxTypes - 1))
		}
	}
	b.saved.progress = b.progress
}

func (b *Board) loadPart(key string, r *codec.Reader) {
	switch kind, rest := key[:1], key[1:]; kind {
	case chunkProgress:
		b.loadProgress(r)
	case chunkItems:
		b.items.Load(rest, r)
	case chunkCreationTimes:
		b.items.CreationTimes.Load(rest, r, b.items.PageCount())
	case chunkMagnitudes:
		b.magnitudes.Load(rest, r, b.items.PageCount())
	case chunkIDs:
		b.ids.Load(rest, r, nil)
	case chunkImportLog:
		b.importLog.Load(rest, r)
	case chunkMeta:
		b.items.LoadMeta(rest, r)
	case chunkImportMarks:
		b.importMarks.Load(rest, r)
	case chunkTags:
		b.items.LoadTags(rest, r)
	case chunkBans:
		b.bans.load(rest, r)
	case chunkVersion1Actors, chunkArrivals, chunkActorRecords, chunkValueRecords:
		r.Require(b.loadRecords(key, r))
	default:
		r.Require(b.loadCounts(key, r))
	}
}

func (b *Board) loadRecords(key string, r *codec.Reader) bool {
	for _, t := range b.types {
		if rest, ok := strings.CutPrefix(key, t.prefix(chunkVersion1Actors)); ok && t.version1Actors != nil {
			t.version1Actors.Load(rest, r, b.items.Has)
			return true
		}
	}
	for _, table := range b.listRecordTables() {
		if rest, ok := strings.CutPrefix(key, table.prefix()); ok && b.version >= 2 {
			b.editRecords(table.records).Load(rest, r, b.items.Has)
			return true
		}
	}
	return false
}

func (b *Board) loadCounts(key string, r *codec.Reader) bool {
	shape := counter.Shape{Buckets: counter.Range{To: b.today + 1}, SlotCount: len(b.weights)}
	for _, s := range b.scopes {
		if rest, ok := strings.CutPrefix(key, s.prefix()); ok && s.load(rest, r, shape) {
			return true
		}
	}
	for _, w := range b.charted {
		if rest, ok := strings.CutPrefix(key, w.prefix()); ok {
			w.charts.Load(rest, r, w.scale.BucketOf(calendar.MaxDay*calendar.Day))
			return true
		}
	}
	return false
}

// Loaded must follow the last Load.
func (b *Board) Loaded() error {
	if b.generation == 0 || b.saved.progress == (progress{}) {
		return b.newDamageError("its definition is missing")
	}
	b.saved.generation = b.generation
	b.itemScope().history.Recount(b.items.PageCount())
	if !b.items.FinishLoad() {
		return b.newDamageError("two of its items have one name")
	}
	for _, s := range b.dimensionScopes() {
		if !s.dimension.FinishLoad() {
			return b.newDamageError("the values of dimension " + api.Quote(s.name) + " are inconsistent")
		}
		s.history.Recount(s.rows.PageCount())
	}
	for page := range b.items.PageCount() {
		for _, flags := range b.items.FlagsOfPage(page) {
			if flags&item.Deleted != 0 {
				b.deletedCount++
			}
		}
	}
	b.restoreBounds()
	b.growth.itemCount.Store(int64(b.items.Len()))
	return nil
}
