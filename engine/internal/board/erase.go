package board

import (
	"slices"

	"github.com/dchest/siphash"

	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/codec"
)

func (b *Board) deleteItem(r *codec.Reader, now int64) error {
	id := r.Rest()
	if !isValidID(id) {
		return b.newUnreadableError()
	}
	row, isKnown := b.findItem(id)
	if !isKnown {
		row, _ = b.items.Add(id)
	}
	wasDeleted := b.items.IsDeleted(row)
	b.setFlags(row, item.Hidden|item.Deleted)
	for _, w := range b.charted {
		w.charts.invalidateAll() // it may have been hidden, and so have left them valid
	}
	b.items.ClearProperties(row)
	b.magnitudes.Set(row, 0)
	b.itemScope().eraseRow(row)
	if b.version < 2 {
		b.eraseVersion1Actors(row)
		return nil
	}
	for _, s := range b.dimensionScopes() {
		if b.items.References.Get(row) > 0 {
			b.removeRows(s, s.dimension.PairsOfItem(row))
		}
	}
	if !wasDeleted {
		b.replaceWithTombstone(row)
		b.recordSweep.deadCount += int64(b.items.References.Get(row))
		b.sweepRecordsIfDue()
	}
	for _, w := range b.charted {
		w.charts.EraseItem(id, b.newChartAlias(id, now))
	}
	return nil
}

// newChartAlias depends on now, so that an id which returns and is deleted again has a separate record.
func (b *Board) newChartAlias(id []byte, now int64) []byte {
	return chart.NewAlias(siphash.Hash(b.tombstoneKey[0], b.tombstoneKey[1]^uint64(now), id))
}

func (b *Board) replaceWithTombstone(row uint32) {
	tombstone := item.NewTombstoneName(b.tombstoneKey, b.items.Name(row))
	b.forgetRows(b.itemScope(), []uint32{row})
	b.items.Rename(row, tombstone[:])
}

// unblockItem gives a deleted id a new row, with the properties set since its
// deletion. The old row stays deleted until the last record that names it is gone.
func (b *Board) unblockItem(tombstoneRow uint32, id []byte) uint32 {
	meta, tags, creationTime := b.items.Meta.Get(tombstoneRow), b.items.Tags.Get(tombstoneRow), b.items.CreationTimes.Get(tombstoneRow)
	b.items.ClearProperties(tombstoneRow)
	b.items.Rename(tombstoneRow, item.NewOrphanName(tombstoneRow))
	if !b.items.IsNeeded(tombstoneRow) {
		b.removeRows(b.itemScope(), []uint32{tombstoneRow})
	}
	row, _ := b.items.Add(id)
	b.items.SetMeta(row, meta)
	b.items.SetTags(row, tags)
	b.items.CreationTimes.Set(row, creationTime)
	return row
}

func (b *Board) deleteDimensionValue(r *codec.Reader) error {
	name, value := r.Bytes(), r.Rest()
	if !r.OK() {
		return b.newUnreadableError()
	}
	s, err := b.getDimension(name)
	if err != nil {
		return err
	}
	ref := s.dimension.FindValue(value)
	pairs := slices.DeleteFunc(slices.Clone(s.dimension.PairsOf(ref)), func(pair uint32) bool { return !s.dimension.HasValue(pair, ref) })
	slices.Sort(pairs)
	b.removeRows(s, slices.Compact(pairs))
	return nil
}
