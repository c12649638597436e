package board

import (
	"iter"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

// editRecords returns a table of records, and creates it on first use.
func (b *Board) editRecords(records **filter.Records) *filter.Records {
	if *records == nil {
		*records = filter.NewRecords(&b.items.References)
	}
	return *records
}

// eachRecord yields the positions of a key's records, newest first. records may be nil.
func eachRecord(records *filter.Records, key filter.Key) iter.Seq[filter.Position] {
	return func(yield func(filter.Position) bool) {
		if records == nil {
			return
		}
		position, ok := records.Newest(key)
		for ok && yield(position) {
			position, ok = records.Older(position)
		}
	}
}

func eraseRecord(records *filter.Records, key filter.Key, position filter.Position) {
	records.EraseWhere(key, func(candidate filter.Position) bool { return candidate == position })
}

func (r *recorder) prefetchRecords(block []checkedEvent, rows []uint32) {
	for _, t := range r.types {
		keys := r.actorKeys[:0]
		for i := 0; i < len(block) && t.records != nil; i++ {
			if e := &block[i]; e.eventType == t && e.Fields.Has(event.HasActor) && rows[i] != zset.None {
				keys = append(keys, filter.Key{Actor: e.Actor, Row: rows[i]})
			}
		}
		if len(keys) > 0 {
			t.records.Prefetch(keys)
		}
	}
	if r.valueRecords != nil {
		for i := range block {
			r.actorKeys[i] = filter.Key{Row: rows[i]}
		}
		r.valueRecords.Prefetch(r.actorKeys[:len(block)])
	}
}

// newRecord returns the record of the current event, which has just been counted.
func (r *recorder) newRecord(actor uint64) filter.Record {
	c := &r.current
	record := filter.Record{
		Actor: actor, Row: c.Row, At: c.StatedAt, Arrival: c.At, Generation: r.generation,
		Count: c.Count, Value: c.Value, Dimensions: r.dimensions,
	}
	if r.Operator.IsSelection() {
		record.Sequence = c.Sequence
	}
	return record
}

// toEvent returns the event that a record of a type remembers.
func toEvent(record *filter.Record, slot int) aggregate.Event {
	return aggregate.Event{
		Row: record.Row, Slot: slot, Count: record.Count, Value: record.Value,
		At: min(record.At, record.Arrival), StatedAt: record.At, Sequence: record.Sequence,
	}
}

// applyWithActor filters the current event by its actor, and reports whether it was counted.
func (r *recorder) applyWithActor(e *checkedEvent) bool {
	t, key := e.eventType, filter.Key{Actor: e.Actor, Row: r.current.Row}
	switch {
	case r.version < 2:
		return r.applyVersion1Filters(e)
	case t.Once:
		return r.applyOnce(e, key)
	case t.Unique:
		return r.applyUnique(e, key)
	}
	isCoolingDown, isInOrder := r.checkCooldown(t, key)
	if isCoolingDown {
		r.outcome.Ignored.Cooldown++
		return false
	}
	r.count(e)
	r.rememberArrival(t)
	if t.cooldown > 0 || e.At >= r.rememberedSince {
		record := r.newRecord(e.Actor)
		if t.cooldown > 0 {
			record.Arrival, record.InOrder = r.now, isInOrder
		}
		r.editRecords(&t.records).Append(&record)
	}
	return true
}

// checkCooldown reports whether a remembered event is within the cooldown of
// the current one, and if not, whether none has a later time. A record that is
// in order ends the search, so a live event reads one record however many there are.
func (r *recorder) checkCooldown(t *eventType, key filter.Key) (isCoolingDown, isInOrder bool) {
	if t.cooldown == 0 {
		return false, false
	}
	at, isInOrder := r.current.StatedAt, true
	for position := range eachRecord(t.records, key) {
		recordAt, isRecordInOrder := t.records.TimeOf(position)
		if abs(recordAt-at) < t.cooldown {
			if record := t.records.Get(position); t.remembers(&record, r.rememberedSince, r.now) {
				return true, false
			}
		}
		isInOrder = isInOrder && recordAt <= at
		if isRecordInOrder && recordAt <= at-t.cooldown {
			break
		}
	}
	return false, isInOrder
}

func (r *recorder) applyOnce(e *checkedEvent, key filter.Key) bool {
	records := r.editRecords(&e.eventType.records)
	position, isFound := records.Newest(key)
	if isFound {
		first := records.Get(position)
		if !first.Undone {
			r.outcome.Ignored.Once++
			return false
		}
		// It counts at its first time again, so that toggling cannot move it into this week.
		r.current.At, r.current.StatedAt = min(first.At, first.Arrival), first.At
	}
	r.count(e)
	record := r.newRecord(e.Actor)
	if isFound {
		records.Update(position, &record)
	} else {
		records.Append(&record)
	}
	return true
}

// deleteActor undoes an actor's recorded events and erases their records.
func (b *Board) deleteActor(reader *codec.Reader, now int64, bans bool) (api.Outcome, error) {
	actor := reader.Fixed64()
	if !reader.Done() {
		return api.Outcome{}, b.newUnreadableError()
	}
	r := b.newRecorder(now)
	defer r.release()
	b.bans.set(actor, bans)
	for _, t := range b.types {
		if t.version1Actors != nil {
			r.deleteVersion1Actor(t, actor)
		}
		if t.records == nil {
			continue
		}
		for _, key := range t.records.KeysOf(actor) {
			for position := range eachRecord(t.records, key) {
				r.applyAnonymousUndos(t, position)
			}
			var erased []filter.Record
			t.records.EraseWhere(key, func(position filter.Position) bool {
				erased = append(erased, t.records.Get(position))
				return true
			})
			if !b.items.IsDeleted(key.Row) {
				r.outcome.Undone += r.undoErased(t, erased)
			}
		}
	}
	return r.outcome, nil
}

// undoErased undoes the events of one actor and item, and returns how many there were.
func (r *recorder) undoErased(t *eventType, records []filter.Record) (undoneCount int) {
	if t.Unique {
		return r.undoVisits(t, records)
	}
	for i := range records {
		record := &records[i]
		if !record.Undone && t.remembers(record, r.rememberedSince, r.now) && r.undoRecord(t, record) {
			undoneCount++
		}
	}
	return undoneCount
}
