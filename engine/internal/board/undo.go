package board

import (
	"math"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/filter"
)

// pastEvent is a counted event that is about to be undone.
type pastEvent struct {
	aggregate.Event
	dimensions dimensionValues
	// generation is that in which it was counted, or unknownGeneration if it has no record.
	generation uint32
}

const unknownGeneration = math.MaxUint32

func newPastEvent(record *filter.Record, slot int) pastEvent {
	return pastEvent{toEvent(record, slot), record.Dimensions, record.Generation}
}

// undo applies the current event as an undo, to every window or to none, and reports which.
func (r *recorder) undo(e *checkedEvent) bool {
	t, key := e.eventType, filter.Key{Actor: e.Actor, Row: r.current.Row}
	switch {
	case r.version < 2:
		return r.undoVersion1(e)
	case t.Unique:
		return r.undoVisit(e, key)
	case !e.Fields.Has(event.HasActor):
		isUndone := r.undoUnrecorded(e)
		if isUndone && e.Fields.Has(event.HasAt) {
			r.rememberAnonymousUndo(t)
		}
		return isUndone
	}
	position, record, isFound := r.findUndoable(e, key)
	for isFound && r.applyAnonymousUndos(t, position) {
		position, record, isFound = r.findUndoable(e, key)
	}
	switch {
	case !isFound:
		mayBeForgotten := !t.Once && e.Fields.Has(event.HasAt) && e.At < max(r.rememberedSince, r.partialBefore)
		return mayBeForgotten && (!r.HasValues || e.Fields.Has(event.HasValue)) && r.undoUnrecorded(e)
	case t.Once: // if its event still counts, the actor must not count again
		record.Undone = r.undoRecord(t, &record)
		t.records.Update(position, &record)
		return record.Undone
	case !r.matchesWholeRecord(e, &record):
		return r.undoPart(e, position, record)
	case t.needsActor(): // the cooldown goes on using the record
		record.Undone = true
		t.records.Update(position, &record)
	default:
		eraseRecord(t.records, key, position)
	}
	return r.undoRecord(t, &record)
}

// undoPart undoes the count and value of e, and leaves the rest of the record at position remembered.
func (r *recorder) undoPart(e *checkedEvent, position filter.Position, record filter.Record) bool {
	part := record
	part.Count, part.Value = e.Count, e.Value
	if !r.undoRecord(e.eventType, &part) {
		return false
	}
	record.Count -= e.Count
	record.Value -= e.Value
	e.eventType.records.Update(position, &record)
	return true
}

// matchesWholeRecord reports whether the value and the count of an undo, where it gives them, are those of record.
func (r *recorder) matchesWholeRecord(e *checkedEvent, record *filter.Record) bool {
	return (!e.Fields.Has(event.HasValue) || e.Value == record.Value) &&
		(!e.Fields.Has(event.HasCount) || e.Count == record.Count || r.Operator.IsSelection())
}

// matchesPartOfRecord reports whether an undo has less than the count of record and, on a sum board, no more than its value.
func (r *recorder) matchesPartOfRecord(e *checkedEvent, record *filter.Record) bool {
	hasPartOfValue := e.Fields.Has(event.HasValue) && min(0, record.Value) <= e.Value && e.Value <= max(0, record.Value)
	return e.Count < record.Count && (!r.HasValues || r.sumsValues() && hasPartOfValue)
}

// findUndoable returns the actor's remembered event that an undo names: one with
// its at, or without an at the latest. Of those with one time, it prefers an
// event that the undo names whole, and then the last to arrive.
func (r *recorder) findUndoable(e *checkedEvent, key filter.Key) (position filter.Position, found filter.Record, isFound bool) {
	t, isFoundWhole := e.eventType, false
	for candidate := range eachRecord(t.records, key) {
		at, _ := t.records.TimeOf(candidate)
		if !t.Once && e.Fields.Has(event.HasAt) && at != e.At || isFound && (at < found.At || at == found.At && isFoundWhole) {
			continue
		}
		record := t.records.Get(candidate)
		isWhole := t.Once || r.matchesWholeRecord(e, &record)
		isBetter := isWhole || r.matchesPartOfRecord(e, &record) && (!isFound || at > found.At)
		if isBetter && !record.Undone && t.remembers(&record, r.rememberedSince, r.now) {
			position, found, isFound, isFoundWhole = candidate, record, true, isWhole
		}
	}
	return position, found, isFound
}

// undoRecord undoes the event of an actor's record, unless something else already has.
func (r *recorder) undoRecord(t *eventType, record *filter.Record) bool {
	parts := []pastEvent{newPastEvent(record, t.slot)}
	if r.Operator.IsSelection() {
		return r.undoSelection(t, parts[0])
	}
	return r.subtractParts(t, parts)
}

// undoUnrecorded undoes an event that is known only by what the undo says of it.
func (r *recorder) undoUnrecorded(e *checkedEvent) bool {
	whole := pastEvent{Event: r.current, generation: unknownGeneration}
	whole.At, whole.Sequence = whole.StatedAt, 0
	hasUnknownValue := false
	for _, s := range r.dimensionScopes() {
		value := e.getDimensionValue(s.slot)
		if len(value) == 0 {
			continue
		}
		whole.dimensions[s.slot] = s.dimension.FindValue(value)
		hasUnknownValue = hasUnknownValue || whole.dimensions[s.slot] == 0 && r.isCompleteAt(s, whole.At)
	}
	parts, ok := r.splitByArrival(e.eventType, whole)
	if r.Operator.IsSelection() {
		return ok && r.undoSelection(e.eventType, parts[0])
	}
	return ok && !hasUnknownValue && r.subtractParts(e.eventType, parts)
}

// isCompleteAt reports whether a dimension has every event at t that had a value of it.
func (r *recorder) isCompleteAt(s *scope, t int64) bool {
	return t > s.completeAfter && r.Calendar.BucketOf(t) >= r.firstCompleteDay()
}

// subtractParts removes all of parts, which differ only in At and Count, or none.
func (r *recorder) subtractParts(t *eventType, parts []pastEvent) bool {
	for i := range parts {
		if !r.canSubtract(parts, &parts[i]) {
			return false
		}
	}
	for i := range parts {
		r.subtract(&parts[i])
		r.consumeArrival(t, &parts[i].Event)
	}
	return true
}

// locate returns where an event's count is: its day, Archived or notStored.
func (r *recorder) locate(p *pastEvent) int32 {
	day := r.Calendar.BucketOf(p.At)
	r.expirePageOf(p.Row)
	switch {
	case day >= r.firstCompleteDay() || r.itemScope().history.Days.Counts().Get(day, p.Row, p.Slot) >= p.Count:
		return day
	case r.hasArchived(day, p.generation):
		return aggregate.Archived
	}
	return notStored
}

// hasArchived reports whether the archive received a dropped day's events of that generation.
func (b *Board) hasArchived(day int32, generation uint32) bool {
	return day < b.droppedBeforeDay && b.HasAllTime && (day >= b.archiveStartDay || generation >= findWindow(b.windows, "all").generation)
}

// canSubtract reports whether every bucket that must hold p has it, together with the other parts that share the bucket.
func (r *recorder) canSubtract(parts []pastEvent, p *pastEvent) bool {
	has := func(timeline *aggregate.Timeline, bucket int32, row uint32, scale calendar.Scale) bool {
		required := p.Event
		required.Row, required.Count = row, 0
		for i := range parts {
			if scale.BucketOf(parts[i].At) == scale.BucketOf(p.At) || timeline == &r.itemScope().history.Archive && r.locate(&parts[i]) == aggregate.Archived {
				required.Count += parts[i].Count
			}
		}
		return timeline.CanSubtract(bucket, &required)
	}
	items, day, isRecorded := r.itemScope(), r.locate(p), p.generation != unknownGeneration
	if day == notStored {
		return isRecorded // only a hot or lastN window can still hold it
	}
	timeline, bucket := items.history.Locate(day)
	if !has(timeline, bucket, p.Row, &r.Calendar) || r.sumsValues() && r.getMagnitudeDelta(day, p) > event.MaxValue-r.magnitudes.Get(p.Row) {
		return false
	}
	if r.Operator.IsSelection() {
		return true // p has a record, though erasing an adjacent day may have erased the hour that they share
	}
	for _, store := range items.stores {
		if store.buckets == nil || store.owner.generation > p.generation || p.At <= store.owner.completeAfter {
			continue
		}
		if bucket := store.buckets.BucketOf(p.At); store.buckets.Keeps(bucket, r.now) && !has(&store.buckets.Timeline, bucket, p.Row, store.owner.scale) {
			return false
		}
	}
	for _, s := range r.dimensionScopes() {
		if isRecorded || p.dimensions[s.slot] == 0 || !r.isCompleteAt(s, p.At) {
			continue
		}
		if pair, ok := s.findPair(p); !ok || !has(&s.history.Days, day, pair, &r.Calendar) {
			return false
		}
	}
	return true
}

// getMagnitudeDelta returns how undoing p changes the absolute value of its day's sum.
func (r *recorder) getMagnitudeDelta(day int32, p *pastEvent) int64 {
	timeline, bucket := r.itemScope().history.Locate(day)
	cell := timeline.FoldValue(p.Row, counter.Only(bucket))
	if sum := cell.Value(); sum != 0 && sum < 0 == (p.Value < 0) {
		return abs(sum-p.Value) - abs(sum)
	}
	return abs(p.Value)
}

// findPair returns the row in a dimension's scope of an event that was counted there.
func (s *scope) findPair(p *pastEvent) (uint32, bool) {
	if s.generation > p.generation {
		return 0, false
	}
	return s.dimension.FindPair(p.Row, p.dimensions[s.slot])
}

// subtract removes an event that canSubtract has accepted.
func (r *recorder) subtract(p *pastEvent) {
	storedDay, day := r.locate(p), r.Calendar.BucketOf(p.At)
	if r.sumsValues() && storedDay != notStored {
		r.addMagnitude(p.Row, r.getMagnitudeDelta(storedDay, p))
	}
	r.invalidateCharts(p.At)
	r.itemScope().subtract(storedDay, p.Event, p.generation)
	for _, s := range r.dimensionScopes() {
		pair, ok := s.findPair(p)
		if !ok {
			continue
		}
		e := p.Event
		e.Row = pair
		if day < r.firstStoredDay {
			s.subtract(notStored, e, p.generation)
		} else if s.history.Days.CanSubtract(day, &e) {
			s.subtract(day, e, p.generation)
		}
	}
}
