// Package board turns events into rankings. It is the state machine behind
// engine.Board, has no locks, I/O or clock, and wires together the packages beneath it:
//
//	event -> filter -> aggregate -> window -> Scorer -> RowFilter -> rank index -> page
//
// Persistent state is what [Board.Apply] changes and [Board.Save] writes: the
// definition, the items, the counts, the filters' records and the final charts.
// It is a pure function of the changes applied and their times, down to the byte.
//
// Caches are built by reads, and no result depends on them. They are charged to
// the node's budget, which may evict any of them. A read with much to build
// does about a millisecond of it and returns [ErrYield].
//
// Each item has a row and each event type a slot. Times are Unix milliseconds,
// from [api.MinTime] up to [api.MaxTime].
package board

import (
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/board/imports"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Board is one board's persistent state and caches. Every method but
// [Board.EstimateGrowth] needs the owner's exclusive lock, reads too.
type Board struct {
	name    string
	version uint8 // of the format, and so of the rules
	layout
	progress

	items        item.Table
	tombstoneKey [2]uint64
	ids          filter.Dedupe
	bans         banList
	valueRecords *filter.Records // every recent event, under an operator that selects; or nil
	magnitudes   counter.Column  // on a sum board, each item's total of absolute values
	importMarks  imports.Marks
	importLog    imports.History

	// Derived from the persistent state, and rebuilt by loading.
	deletedCount   int     // rows with the Deleted flag
	countBound     float64 // at least any item's count in any window
	magnitudeBound int64   // at least any of magnitudes
	growth         growthModel

	saved  savedState
	caches caches
}

// progress is the persistent position of a board's clock, expiry and sweeps.
type progress struct {
	today            int32 // the day of the last Advance
	firstStoredDay   int32
	droppedBeforeDay int32 // one past the last day whose counts were dropped
	archiveStartDay  int32 // droppedBeforeDay when `all` was added; the archive lacks earlier days
	sweepPage        int   // the next page of rows to clear of what has expired, or notSweeping

	// These are stored from format version 2.
	sequence      uint64 // of the last event, on a board with an operator
	upgradedAt    int64  // 0 if the board began at version 2
	expiredBefore int64  // events before this were forgotten under a shorter remember_events
	partialBefore int64  // events before this may be missing, through the cap or the upgrade
	recordSweep   recordSweep
	// anonymousSlots has a bit for each type that has counted an event without an actor.
	anonymousSlots uint32
}

// New returns a board that awaits either Load, or an Apply of a change for which [Creates] is true.
func New(name string, account *cache.Account) *Board {
	b := &Board{name: name, version: 1, items: item.NewTable(), caches: caches{account: account}}
	b.progress = progress{firstStoredDay: calendar.MinDay, droppedBeforeDay: calendar.MinDay, archiveStartDay: calendar.MinDay, sweepPage: notSweeping}
	return b
}

// Apply makes a change that an Encode function produced, and keeps no
// reference to it. now must not decrease from call to call.
//
// An [api.ErrCorrupt] means that this version cannot read the change, and the
// node must stop. Any other error is a refusal, and is the change's result.
func (b *Board) Apply(change []byte, now int64) (api.Outcome, error) {
	r := codec.NewReader(change)
	kind := r.Byte() & changeKindMask
	if RequiredVersion(change) > b.version || b.generation == 0 && kind != changeDefine {
		return api.Outcome{}, b.newUnreadableError()
	}
	if b.generation > 0 {
		b.Advance(now)
	}
	switch kind {
	case changeDefine:
		return api.Outcome{}, b.define(&r, now)
	case changeEvents:
		return b.record(&r, now)
	case changePatches:
		return api.Outcome{}, b.patch(&r)
	case changeDeleteItem:
		return api.Outcome{}, b.deleteItem(&r, now)
	case changeDeleteActor, changeBanActor:
		return b.deleteActor(&r, now, kind == changeBanActor)
	case changeReopen:
		return api.Outcome{}, b.reopen(&r, now)
	case changeDeleteValue:
		return api.Outcome{}, b.deleteDimensionValue(&r)
	}
	return api.Outcome{}, b.newUnreadableError()
}

func (b *Board) newUnreadableError() error {
	return api.ErrCorrupt.New("unknown_change", "the log holds a change to board %q that this version of rankd cannot read", b.name)
}

// Name is the name that the board was made with.
func (b *Board) Name() string { return b.name }

// IsPublic is the Public field of the definition.
func (b *Board) IsPublic() bool { return b.Spec.Public }

// Imports returns the position of each import's progress mark.
func (b *Board) Imports() map[string]int64 { return b.importMarks.Positions() }

// ImportHistory says where the board's events came from.
func (b *Board) ImportHistory(q api.ImportHistoryQuery) (api.ImportHistory, error) {
	return b.importLog.Query(q, b.RememberIDs)
}

// findItem returns the row of an item, or of its tombstone.
func (b *Board) findItem(id []byte) (uint32, bool) {
	row, isKnown := b.items.Find(id)
	if isKnown || b.deletedCount == 0 {
		return row, isKnown
	}
	tombstone := item.NewTombstoneName(b.tombstoneKey, id)
	return b.items.Find(tombstone[:])
}
