package board

import (
	"slices"
	"sync"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/board/imports"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

const blockSize = counter.BlockSize

// recorder applies one change that counts or undoes events. It is pooled, so
// that a batch allocates nothing.
type recorder struct {
	*Board
	now             int64
	rememberedSince int64 // events with an earlier at have expired
	outcome         api.Outcome
	events          []checkedEvent
	rows            []uint32 // of events
	isLive          bool     // the batch is not an import
	live            imports.LiveRecorder

	current    aggregate.Event // the event that is being applied
	dimensions dimensionValues // its values, once it is counted

	// Cached for the interval, a day or an hour, that holds the last counted event.
	intervalFrom, intervalTo   int64
	day, storedDay             int32 // storedDay may be Archived or notStored
	isRetained, isInFinalChart bool

	// What prefetch found for each event of the current block.
	blockIndex int // of the current event
	pairs      [api.MaxDimensions]item.PairBlock
	actorKeys  [blockSize]filter.Key

	identifier identifier
}

// dimensionValues is an event's value in each dimension's slot.
type dimensionValues = [api.MaxDimensions]item.ValueRef

var recorders = sync.Pool{New: func() any { return new(recorder) }}

func (b *Board) newRecorder(now int64) *recorder {
	r := recorders.Get().(*recorder)
	r.Board, r.now, r.rememberedSince, r.outcome = b, now, b.getRememberedSince(now), api.Outcome{}
	r.intervalFrom, r.intervalTo = 0, 0
	return r
}

func (r *recorder) release() {
	r.Board, r.identifier.Board, r.live, r.events = nil, nil, imports.LiveRecorder{}, r.events[:0]
	recorders.Put(r)
}

// record validates a batch whole, and then applies it in order.
func (b *Board) record(reader *codec.Reader, now int64) (api.Outcome, error) {
	header := readBatchHeader(reader)
	r := b.newRecorder(now)
	defer r.release()
	rejected, err := r.decodeBatch(reader, header.skipsInvalid)
	if err == nil && header.importBatch != nil {
		err = b.importLog.CheckCapacity()
	}
	if err == nil {
		err = b.importMarks.Move(header.mark)
	}
	if err != nil {
		return api.Outcome{}, err
	}
	if header.importBatch != nil {
		b.importLog.AddBatch(*header.importBatch)
	}
	r.isLive, r.live = header.importBatch == nil && b.version >= 2, b.importLog.NewLiveRecorder(now, b.RememberIDs)
	r.rows = slices.Grow(r.rows[:0], len(r.events))[:len(r.events)]
	r.identifier = identifier{Board: b, now: now}
	if blockCount := (len(r.events) + blockSize - 1) / blockSize; blockCount >= minPipelinedBlocks {
		runPipeline(blockCount, r.identifyBlock, r.applyBlock)
	} else {
		for block := range blockCount {
			r.identifyBlock(block)
			r.applyBlock(block)
		}
	}
	first, ignored := &r.identifier.ignored, &r.outcome.Ignored
	ignored.Duplicate, ignored.Deleted, ignored.Banned = first.Duplicate, first.Deleted, first.Banned
	ignored.NothingToUndo += first.NothingToUndo
	r.live.Flush()
	b.expireRecords(now, 2*len(r.events))
	b.evictExcessRecords(now)
	b.growth.itemCount.Store(int64(b.items.Len()))
	r.outcome.Rejected = rejected
	return r.outcome, nil
}

func (r *recorder) getBlock(block int) ([]checkedEvent, []uint32) {
	start, end := block*blockSize, min((block+1)*blockSize, len(r.events))
	return r.events[start:end], r.rows[start:end]
}

func (r *recorder) identifyBlock(block int) { r.identifier.identifyBlock(r.getBlock(block)) }

// applyBlock is the second stage, after that of [identifier].
func (r *recorder) applyBlock(block int) {
	events, rows := r.getBlock(block)
	r.prefetch(events, rows)
	for i, row := range rows {
		r.blockIndex = i
		e := &events[i]
		if row != zset.None && r.apply(e, row) && r.isLive {
			r.live.Add(e.At, e.Fields.Has(event.HasID))
		}
	}
}

// prefetch loads into the processor's cache what applying a block will touch.
func (r *recorder) prefetch(block []checkedEvent, rows []uint32) {
	var present event.Fields
	for i := range block {
		present |= block[i].Fields
	}
	r.itemScope().prefetch(rows)
	if present.Has(event.HasTags) {
		r.items.Tags.Prefetch(rows)
	}
	if present.Has(event.HasAt) {
		r.items.CreationTimes.Prefetch(rows)
	}
	if present.Has(event.HasExtension) && len(r.scopes) > 1 {
		r.prefetchPairs(block, rows)
	}
	if present.Has(event.HasActor) || r.valueRecords != nil {
		r.prefetchRecords(block, rows)
	}
}

// apply filters one event by its actor, and reports whether it was counted or undone.
func (r *recorder) apply(e *checkedEvent, row uint32) bool {
	isUndo := e.Fields.Has(event.IsUndo)
	c := &r.current // field by field: a literal would be built and then copied
	c.Row, c.Slot, c.Count, c.Value, c.At, c.StatedAt = row, e.eventType.slot, e.Count, e.Value, min(e.At, r.now), e.At
	switch {
	case isUndo && r.undo(e):
		r.outcome.Undone++
		return true
	case isUndo:
		r.outcome.Ignored.NothingToUndo++
		return false
	case e.Fields.Has(event.HasActor):
		return r.applyWithActor(e)
	}
	if r.version >= 2 {
		r.anonymousSlots |= 1 << c.Slot
	}
	r.count(e)
	r.rememberArrival(e.eventType)
	return true
}

// count adds the current event to every window.
func (r *recorder) count(e *checkedEvent) {
	r.enterInterval(r.current.At)
	r.countOn(r.storedDay, e)
}

// countOn is count after enterInterval, for a caller that chooses where the day is stored.
func (r *recorder) countOn(storedDay int32, e *checkedEvent) {
	c := &r.current
	c.Sequence = 0
	if r.Operator != aggregate.None {
		r.sequence++
		c.Sequence = r.sequence
	}
	mayBeFirst := r.itemScope().add(storedDay, c, r.now)
	if (mayBeFirst || c.At < r.now) && r.version >= 2 {
		r.items.LowerCreatedAt(c.Row, c.At/calendar.Second)
	}
	r.dimensions = dimensionValues{}
	if len(r.scopes) > 1 {
		r.countDimensions(e)
	}
	if r.Operator.IsSelection() {
		r.rememberValue()
	} else if c.Value != 0 {
		r.addMagnitude(c.Row, abs(c.Value))
	}
	if e.Fields.Has(event.HasTags) {
		r.items.SetTags(c.Row, e.Tags)
	}
	r.countBound += float64(c.Count)
	r.outcome.Counted++
	if !r.isRetained {
		r.outcome.BeyondRetain++
	}
	if r.isInFinalChart {
		r.outcome.InFinalCharts++
	}
}

// enterInterval prepares for counting an event at t.
func (r *recorder) enterInterval(t int64) {
	if t < r.intervalFrom || t >= r.intervalTo {
		r.changeInterval(t)
	}
}

func (r *recorder) changeInterval(t int64) {
	r.day = r.Calendar.BucketOf(t)
	r.intervalFrom, r.intervalTo = r.Calendar.BoundsOf(t)
	r.storedDay, r.isRetained = r.day, r.day >= max(r.firstStoredDay, r.firstRetainedDay(r.today))
	if r.day < r.firstStoredDay {
		r.storedDay, r.droppedBeforeDay = r.getExpiredLocation(), max(r.droppedBeforeDay, r.day+1)
	}
	r.isInFinalChart = false
	for _, w := range r.charted {
		period, isCharted := w.findPeriod(t)
		if !isCharted {
			continue
		}
		if !w.isViewOfDays {
			r.intervalFrom, r.intervalTo = max(r.intervalFrom, w.scale.StartOf(period.From)), min(r.intervalTo, w.scale.StartOf(period.To))
		}
		w.charts.invalidate(period)
		if !w.charts.IsFinal(period.From) {
			continue
		}
		if r.version >= 2 && w.charts.AcceptsBackfill(period) && r.keepsUntilClose(w, period) {
			w.charts.Reopen(period, r.now)
		} else {
			r.isInFinalChart = true
		}
	}
}

// getExpiredLocation returns where the counts of a day that is no longer stored go.
func (l *layout) getExpiredLocation() int32 {
	if l.HasAllTime {
		return aggregate.Archived
	}
	return notStored
}
