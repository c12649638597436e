package board

import (
	"unique"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/schema"
)

// Summary is an immutable description of a board at one moment. It does not
// refer to the board, and so can be read without its lock.
type Summary struct {
	Stats

	spec            unique.Handle[string] // see layout.encodedSpec
	zone            calendar.Zone
	rememberEvents  int64
	rememberedFloor int64 // the lowest remembered_since; -1 before format version 2, which has none
}

// Stats is the size of a board's tables. Cooldowns counts every remembered
// event, and Onces the records of once and unique.
type Stats struct{ Items, IDs, Cooldowns, Onces, Tags, Charts, Orders int }

// Summarize allocates nothing, and its cost depends only on the definition.
func (b *Board) Summarize() Summary {
	summary := Summary{
		Stats: Stats{Items: b.items.Len(), IDs: b.ids.Len(), Tags: b.items.TagCount(), Orders: len(b.caches.lists)},
		spec:  b.encodedSpec, zone: b.Calendar.Zone, rememberEvents: b.RememberEvents, rememberedFloor: -1,
	}
	if b.version >= 2 {
		summary.rememberedFloor = max(b.expiredBefore, b.partialBefore)
	}
	for _, t := range b.types {
		if t.isPermanent() {
			summary.Onces += t.countRecords()
		} else {
			summary.Cooldowns += t.countRecords()
		}
	}
	for _, w := range b.charted {
		summary.Charts += w.charts.Len()
	}
	return summary
}

// Exists is false for the zero Summary.
func (s *Summary) Exists() bool { return s.spec != unique.Handle[string]{} }

// Info describes the board, which has the given name, as of now.
func (s *Summary) Info(name string, now int64) api.Info {
	var spec schema.Spec
	if err := msgpack.Unmarshal([]byte(s.spec.Value()), &spec); err != nil {
		panic("board: unmarshal the definition of " + name + ": " + err.Error())
	}
	info := api.Info{Name: name, Definition: spec.Definition(), Items: s.Items}
	if s.rememberedFloor >= 0 {
		info.RememberedSince = (&calendar.Calendar{Zone: s.zone}).Localize(max(now-s.rememberEvents, s.rememberedFloor))
	}
	return info
}

// Info describes the board as of now.
func (b *Board) Info(now int64) api.Info { return new(b.Summarize()).Info(b.name, now) }
