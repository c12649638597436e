package board

import (
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/filter"
)

// This file has the rules of format version 1, and the upgrade from them. A
// board follows them, and saves the bytes that version 1 saved, until the logged
// upgrade. A released log therefore replays as it was acknowledged, and members
// of both versions agree on every state hash during a rolling upgrade.

// Upgrade switches the board to the rules and chunks of format version 2. It is
// called once: at the logged upgrade, or before a new board's first Apply.
func (b *Board) Upgrade(now int64, key Key) {
	if b.generation > 0 {
		b.Advance(now)
	}
	b.version = 2
	b.tombstoneKey[0], b.tombstoneKey[1] = key.Hash128([]byte("\xfftombstone/" + b.name)) // no id begins so
	b.items.Meta.SeparateLarge()
	if b.generation == 0 {
		return
	}
	b.DropCaches()
	b.upgradedAt, b.partialBefore, b.saved.generation = now, now+1, 0
	for _, t := range b.types {
		b.migrateActors(t, now)
	}
	for _, w := range b.windows {
		if w.generation > 1 {
			w.completeAfter = now + maxAhead
		}
	}
	b.install(b.layout)
	b.migrateCreationTimes()
	b.migrateDeletedItems()
	if b.items.Len() > 0 {
		b.importLog.AddUntracked(now + maxAhead)
	}
}

func (b *Board) migrateActors(t *eventType, now int64) {
	if t.version1Actors == nil {
		return
	}
	expiredUntil := max(t.version1Actors.Floor(), now-t.cooldown)
	t.version1Actors.Each(func(key filter.DedupeKey, at, stamp int64) {
		record := filter.Record{Actor: key.Hash(), Row: key.Rest(), At: at, Arrival: at, Count: 1}
		if t.Once {
			record.Generation, record.Undone = uint32(stamp), stamp == notCounted
		} else {
			// Its count, and whether it was undone, are unknown. It can block a repeat, but not be undone by its actor.
			record.Arrival, record.Undone = stamp, true
		}
		if t.Once || stamp > expiredUntil {
			b.editRecords(&t.records).Append(&record)
		}
	})
	b.discardVersion1Actors(t)
}

// migrateCreationTimes gives each item the start of its first stored day.
func (b *Board) migrateCreationTimes() {
	history := &b.itemScope().history
	for day, pageCount := range history.Days.Counts().Buckets(counter.Since(b.firstStoredDay)) {
		start := b.Calendar.StartOf(day) / calendar.Second
		for page := range pageCount {
			history.Days.Counts().VisitCounts(day, page, func(row uint32, _ int, _ int64) { b.items.LowerCreatedAt(row, start) })
		}
	}
	for row := range b.items.AllRows() {
		if _, isKnown := b.items.CreatedAt(row); !isKnown && !history.Totals.Counts.IsRowEmpty(row) {
			b.items.LowerCreatedAt(row, b.Calendar.StartOf(max(b.firstCompleteDay(), 0))/calendar.Second)
		}
	}
}

func (b *Board) migrateDeletedItems() {
	for _, w := range b.charted {
		w.charts.Upgrade()
		if b.deletedCount > 0 {
			w.charts.EraseItems(func(id []byte) []byte {
				if row, isKnown := b.items.Find(id); isKnown && b.items.IsDeleted(row) {
					return b.newChartAlias(id, 0)
				}
				return nil
			})
		}
	}
	for row := range uint32(b.items.RowCount()) {
		if b.items.IsDeleted(row) {
			b.replaceWithTombstone(row)
		}
	}
}

// hasVersion1ID reports whether an event's id was stored before the upgrade, when ids did not include the item.
func (r *identifier) hasVersion1ID(e *checkedEvent, cutoff int64) bool {
	_, _, isFound := r.ids.FindSince(newIDKey(e, 1), cutoff)
	return isFound
}

// The stamp of a once record is the generation in which it last counted, or
// notCounted after an undo. That of a cooldown record is its time of arrival.
const notCounted = 0

// applyVersion1Filters compares the current event with its actor's last one only.
func (r *recorder) applyVersion1Filters(e *checkedEvent) bool {
	t, c, key := e.eventType, &r.current, filter.NewDedupeKey(e.Actor, r.current.Row)
	switch {
	case t.cooldown > 0:
		if lastAt, _, isFound := t.version1Actors.FindSince(key, r.now-t.cooldown); isFound && abs(c.At-lastAt) < t.cooldown {
			r.outcome.Ignored.Cooldown++
			return false
		}
		t.version1Actors.PutExpiring(key, c.At, r.now, r.now-t.cooldown)
	case t.Once:
		firstAt, stamp, isFound := t.version1Actors.Find(key)
		if isFound && stamp != notCounted {
			r.outcome.Ignored.Once++
			return false
		} else if isFound {
			t.version1Actors.SetStamp(key, int64(r.generation))
			c.At = firstAt
		} else {
			t.version1Actors.Put(key, c.At, int64(r.generation))
		}
		c.StatedAt = c.At
	}
	r.count(e)
	return true
}

func (r *recorder) undoVersion1(e *checkedEvent) bool {
	if !e.eventType.Once {
		return r.subtractVersion1(r.current, r.generation)
	}
	key := filter.NewDedupeKey(e.Actor, r.current.Row)
	at, stamp, isFound := e.eventType.version1Actors.Find(key)
	if !isFound || !r.undoVersion1Once(e.eventType, key, at, stamp) {
		return false
	}
	e.eventType.version1Actors.SetStamp(key, notCounted)
	return true
}

func (r *recorder) undoVersion1Once(t *eventType, key filter.DedupeKey, at, stamp int64) bool {
	if stamp != notCounted {
		r.subtractVersion1(aggregate.Event{Row: key.Rest(), Slot: t.slot, Count: 1, At: at, StatedAt: at}, uint32(stamp))
	}
	return stamp != notCounted
}

// subtractVersion1 takes as much of e as its day has, and up to as much from
// each window that existed in the given generation. It reports whether there was any.
func (r *recorder) subtractVersion1(e aggregate.Event, generation uint32) (isFound bool) {
	items, day := r.itemScope(), r.Calendar.BucketOf(e.At)
	r.invalidateCharts(e.At)
	var subtracted int64
	subtractFrom := func(location int32) {
		timeline, bucket := items.history.Locate(location)
		part := e
		part.Count = min(e.Count-subtracted, timeline.Counts().Get(bucket, e.Row, e.Slot))
		if part.Count > 0 {
			items.history.Subtract(location, &part)
			subtracted += part.Count
		}
	}
	subtractFrom(day)
	if r.hasArchived(day, generation) {
		subtractFrom(aggregate.Archived)
	}
	if day >= r.droppedBeforeDay || r.hasArchived(day, generation) {
		e.Count = subtracted
	}
	for _, store := range items.stores {
		if e.Count > 0 && store.owner.generation <= generation && store.Subtract(&e) > 0 {
			isFound = true
		}
	}
	items.changed.Add(e.Row)
	return isFound || subtracted > 0
}

func (r *recorder) deleteVersion1Actor(t *eventType, actor uint64) {
	t.version1Actors.EraseActor(actor, func(key filter.DedupeKey, at, stamp int64) {
		if t.Once && r.undoVersion1Once(t, key, at, stamp) {
			r.outcome.Undone++
		}
	})
}

func (b *Board) eraseVersion1Actors(row uint32) {
	for _, t := range b.types {
		if t.version1Actors != nil && b.items.References.Get(row) > 0 {
			t.version1Actors.EraseRow(row)
		}
	}
}

func (b *Board) discardVersion1Actors(t *eventType) {
	t.version1Actors.Clear()
	b.deleteChunks(t.prefix(chunkVersion1Actors), t.version1Actors.Save)
	t.version1Actors = nil
}

func (t *eventType) inheritVersion1Actors(old *eventType, now int64) {
	if old.version1Actors == nil {
		return
	}
	t.version1Actors, t.generation = old.version1Actors, old.generation
	if !t.Once {
		t.version1Actors.ForgetBefore(now - old.cooldown)
	}
}

func (t *eventType) expireVersion1Actors(now int64) {
	if t.version1Actors != nil && t.cooldown > 0 {
		t.version1Actors.Expire(now-t.cooldown, idPagesPerAdvance)
	}
}

func (t *eventType) getVersion1Due() int64 {
	if t.version1Actors == nil || t.cooldown == 0 {
		return calendar.Never
	}
	return calendar.AddSaturating(t.version1Actors.Oldest(), t.cooldown)
}
