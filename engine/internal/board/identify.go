package board

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/zset"
)

// identifier is the first stage of applying a batch: it gives each event its
// item's row, or ignores it. It changes only the ids and the items' names, which
// the second stage never reads, and reads nothing that the second stage changes.
// So [runPipeline] may overlap them, and the result is that of running them in turn.
type identifier struct {
	*Board
	now     int64
	ignored api.Ignored
}

func (r *identifier) identifyBlock(block []checkedEvent, rows []uint32) {
	var names [blockSize][]byte
	var idKeys [blockSize]filter.DedupeKey
	idCount := 0
	for i := range block {
		names[i] = block[i].Item
		if block[i].Fields.Has(event.HasID) {
			idKeys[idCount] = newIDKey(&block[i], r.version)
			idCount++
		}
	}
	r.items.FindAll(names[:len(block)], rows)
	remainingKeys := idKeys[:idCount]
	r.ids.Prefetch(remainingKeys)
	for i := range block {
		e := &block[i]
		if e.Fields.Has(event.HasID) {
			key := remainingKeys[0]
			remainingKeys = remainingKeys[1:]
			if r.isDuplicate(e, key) {
				r.ignored.Duplicate++
				rows[i] = zset.None
				continue
			}
		}
		rows[i] = r.assignRow(e, rows[i])
	}
}

// assignRow returns the row of an event that is not a duplicate, or zset.None if it is
// ignored. row is zset.None if the item was unknown at the start of the event's block.
func (r *identifier) assignRow(e *checkedEvent, row uint32) uint32 {
	isUndo, isKnown := e.Fields.Has(event.IsUndo), row != zset.None
	isBanned := e.Fields.Has(event.HasActor) && r.bans.has(e.Actor)
	if !isKnown && (isUndo || isBanned || r.deletedCount > 0) {
		row, isKnown = r.findItem(e.Item)
	}
	switch {
	case isKnown && r.deletedCount > 0 && r.items.IsDeleted(row):
		r.ignored.Deleted++
	case isBanned:
		r.ignored.Banned++
	case isKnown:
		return row
	case isUndo:
		r.ignored.NothingToUndo++
	default:
		row, _ = r.items.Add(e.Item)
		return row
	}
	return zset.None
}

// newIDKey identifies an event by its id, type, direction and, from version 2, item.
func newIDKey(e *checkedEvent, version uint8) filter.DedupeKey {
	hash := e.IDLow ^ e.eventType.idSalt
	if version >= 2 {
		hash ^= bits.RotateLeft64(xxhash.Sum64(e.Item), 1) // rotated, or an item named as its type would cancel the salt
	}
	return filter.NewDedupeKey(hash, e.IDHigh^uint32(flagIf(e.Fields.Has(event.IsUndo), 1)))
}

// isDuplicate remembers an event's id, and reports whether it was already remembered.
func (r *identifier) isDuplicate(e *checkedEvent, key filter.DedupeKey) bool {
	if r.RememberIDs == 0 {
		return false
	}
	cutoff := r.now - r.RememberIDs
	if _, _, isFound := r.ids.FindSince(key, cutoff); isFound || r.upgradedAt > cutoff && r.hasVersion1ID(e, cutoff) {
		return true
	}
	r.ids.PutExpiring(key, r.now, r.now, cutoff)
	return false
}
