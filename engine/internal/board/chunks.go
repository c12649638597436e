package board

import (
	"bytes"
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/schema"
)

// The first byte of a chunk's key identifies the part that owns it. Chunks load in this order,
// and each may rely on those before. Never reuse a letter.
const (
	chunkLayout         = "a"
	chunkProgress       = "b"
	chunkItems          = "c"
	chunkDays           = "d"
	chunkArchive        = "e"
	chunkVersion1Actors = "f" // this and others marked * continue as in newPartPrefix
	chunkCreationTimes  = "g"
	chunkMagnitudes     = "h"
	chunkIDs            = "i"
	chunkImportLog      = "j"
	chunkArrivals       = "k" // *
	chunkMeta           = "m"
	chunkDimension      = "n" // *
	chunkForgotten      = "o"
	chunkImportMarks    = "p"
	chunkActorRecords   = "r" // *
	chunkTags           = "t"
	chunkChartedStore   = "u" // *
	chunkValueRecords   = "v"
	chunkWindow         = "w" // *
	chunkBans           = "x"
)

// newPartPrefix includes the generation that added a part, so that it never
// takes over the keys of a discarded part of the same name.
func newPartPrefix(kind string, generation uint32, name string) string {
	return kind + string(binary.BigEndian.AppendUint32(nil, generation)) + name + "/"
}

func (t *eventType) prefix(kind string) string { return newPartPrefix(kind, t.generation, t.Name) }
func (w *boardWindow) prefix() string          { return newPartPrefix(chunkWindow, w.generation, w.Name) }

// storedLayout is the value of chunkLayout, after a byte of the format version.
// From version 2 the offsets of its Spec are compressed, and each struct is an
// array of its fields, so adding a field to any of them needs a new version.
type storedLayout struct {
	Spec              schema.Spec `msgpack:"spec"`
	Generation        uint32      `msgpack:"generation"`
	SlotCount         int         `msgpack:"slots"`
	TypeSlots         []int       `msgpack:"type_slots"`
	TypeGenerations   []uint32    `msgpack:"type_since"`
	WindowGenerations []uint32    `msgpack:"window_since"`

	// Version2 is varints: the tombstone key; each type's arrivalFloor; each
	// window's completeAfter; each dimension's slot, generation and completeAfter.
	Version2 []byte `msgpack:"2,omitempty"`
}

// savedState is what the last Save or Load saw, of the parts that have no dirty marks of their own.
type savedState struct {
	generation  uint32
	progress    progress
	deletedKeys []string // of the parts that were discarded since
}

// deleteChunks has the next Save delete a part that has just been cleared.
func (b *Board) deleteChunks(prefix string, save func(chunk.Put)) {
	b.saved.deletedKeys = append(b.saved.deletedKeys, prefix)
	save(func(key string, _ func() []byte) {
		if key != "" {
			b.saved.deletedKeys = append(b.saved.deletedKeys, prefix+key)
		}
	})
}

// Save reports the chunks that changed since the last Save or Load. The set of
// chunks depends only on the changes applied and their times.
func (b *Board) Save(put chunk.Put) {
	for _, key := range b.saved.deletedKeys {
		put(key, nil)
	}
	if b.saved.generation != b.generation {
		put(chunkLayout, chunk.Encoded(b.encodeLayout()))
	}
	if b.saved.progress != b.progress {
		put(chunkProgress, chunk.Encoded(b.encodeProgress()))
	}
	b.saved = savedState{generation: b.generation, progress: b.progress}

	b.items.Save(chunk.WithPrefix(chunkItems, put))
	b.items.CreationTimes.Save(chunk.WithPrefix(chunkCreationTimes, put))
	b.items.Meta.Save(chunk.WithPrefix(chunkMeta, put))
	b.items.Tags.Save(chunk.WithPrefix(chunkTags, put))
	b.magnitudes.Save(chunk.WithPrefix(chunkMagnitudes, put))
	b.ids.Save(chunk.WithPrefix(chunkIDs, put))
	b.importLog.Save(chunk.WithPrefix(chunkImportLog, put))
	b.importMarks.Save(chunk.WithPrefix(chunkImportMarks, put))
	b.bans.save(chunk.WithPrefix(chunkBans, put))
	for _, table := range b.listRecordTables() {
		if *table.records != nil {
			(*table.records).Save(chunk.WithPrefix(table.prefix(), put))
		}
	}
	for _, t := range b.types {
		if t.version1Actors != nil {
			t.version1Actors.Save(chunk.WithPrefix(t.prefix(chunkVersion1Actors), put))
		}
	}
	for _, s := range b.scopes {
		s.save(chunk.WithPrefix(s.prefix(), put))
	}
	for _, w := range b.charted {
		w.charts.Save(chunk.WithPrefix(w.prefix(), put))
	}
}

func (b *Board) encodeLayout() []byte {
	stored := storedLayout{Spec: b.Spec, Generation: b.generation, SlotCount: len(b.weights)}
	stored.Spec.Offsets = b.Calendar.Zone.Bytes()
	version2 := chunk.AppendInts(nil, int64(b.tombstoneKey[0]), int64(b.tombstoneKey[1]))
	for _, t := range b.types {
		stored.TypeSlots, stored.TypeGenerations = append(stored.TypeSlots, t.slot), append(stored.TypeGenerations, t.generation)
		version2 = chunk.AppendInts(version2, t.arrivalFloor)
	}
	for _, w := range b.windows {
		stored.WindowGenerations = append(stored.WindowGenerations, w.generation)
		version2 = chunk.AppendInts(version2, w.completeAfter)
	}
	for _, s := range b.dimensionScopes() {
		version2 = chunk.AppendInts(version2, int64(s.slot), int64(s.generation), s.completeAfter)
	}
	data := bytes.NewBuffer([]byte{b.version})
	encoder := msgpack.NewEncoder(data)
	if b.version >= 2 {
		stored.Spec.Offsets, stored.Version2 = b.Calendar.Zone.Compress(), version2
		encoder.UseArrayEncodedStructs(true)
		encoder.UseCompactInts(true)
	}
	_ = encoder.Encode(stored) // neither these types nor a bytes.Buffer can fail
	return data.Bytes()
}

func (b *Board) encodeProgress() []byte {
	data := chunk.AppendInts(nil, int64(b.today), int64(b.firstStoredDay), int64(b.droppedBeforeDay), int64(b.archiveStartDay), int64(b.sweepPage))
	if b.version < 2 {
		return data
	}
	data = b.recordSweep.appendTo(chunk.AppendUints(data, int64(b.sequence), b.upgradedAt, b.expiredBefore, b.partialBefore))
	if b.anonymousSlots != 0 {
		data = chunk.AppendUints(data, int64(b.anonymousSlots))
	}
	return data
}
