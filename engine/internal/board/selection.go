package board

import (
	"iter"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/filter"
)

// Under max, min and last a bucket keeps one of its values, so undoing that one
// needs the others. valueRecords has every event of each day that has a
// remembered time, and a scope's forgotten values stand in for those that the
// cap evicted.

// firstRememberedDay is the first day whose events are all in valueRecords or
// forgotten. A remembered event may have counted up to maxAhead before its stated time.
func (b *Board) firstRememberedDay(now int64) int32 {
	return b.Calendar.BucketOf(max(now-b.RememberEvents, b.expiredBefore) - maxAhead)
}

// rememberValue follows the counting of the current event.
func (r *recorder) rememberValue() {
	if r.current.At < r.rememberedSince && r.day < r.firstRememberedDay(r.now) {
		return
	}
	record := r.newRecord(0)
	if r.RememberEvents == 0 {
		r.forgetValue(&record)
	} else {
		r.editRecords(&r.valueRecords).Append(&record)
	}
}

// eachScopeOf yields each scope in which an event was counted, and its row there.
func (b *Board) eachScopeOf(p *pastEvent) iter.Seq2[*scope, uint32] {
	return func(yield func(*scope, uint32) bool) {
		for _, s := range b.scopes {
			row, ok := p.Row, true
			if s.dimension != nil {
				row, ok = s.findPair(p)
			}
			if ok && !yield(s, row) {
				return
			}
		}
	}
}

func (b *Board) forgetValue(record *filter.Record) {
	p := newPastEvent(record, 0)
	for s, row := range b.eachScopeOf(&p) {
		s.forgotten.Merge(b.Calendar.BucketOf(p.At), row, aggregate.NewCell(p.Value, p.StatedAt, p.Sequence))
	}
}

// undoSelection undoes the remembered event with p's stated time and value, and
// its sequence if p has one. For an older event it erases the day's result.
func (r *recorder) undoSelection(t *eventType, p pastEvent) bool {
	key := filter.Key{Row: p.Row}
	for position := range eachRecord(r.valueRecords, key) {
		if at, _ := r.valueRecords.TimeOf(position); at != p.StatedAt || at < r.rememberedSince {
			continue
		}
		record := r.valueRecords.Get(position)
		if record.Value != p.Value || p.Sequence != 0 && record.Sequence != p.Sequence {
			continue
		}
		eraseRecord(r.valueRecords, key, position)
		parts := []pastEvent{newPastEvent(&record, p.Slot)}
		if !r.subtractParts(t, parts) {
			return false
		}
		r.reselect(&parts[0])
		return true
	}
	return p.StatedAt < max(r.rememberedSince, r.partialBefore) && r.eraseDayResult(&p)
}

// reselect recomputes each bucket that held p from the events that remain.
func (r *recorder) reselect(p *pastEvent) {
	var remaining []pastEvent
	dayFrom, dayTo := r.Calendar.BoundsOf(p.At)
	for position := range eachRecord(r.valueRecords, filter.Key{Row: p.Row}) {
		// A UTC hour may reach into the next or the previous local day.
		if at, _ := r.valueRecords.TimeOf(position); dayFrom-calendar.Hour <= at && at < dayTo+calendar.Hour+maxAhead {
			record := r.valueRecords.Get(position)
			remaining = append(remaining, newPastEvent(&record, p.Slot))
		}
	}
	day := r.Calendar.BucketOf(p.At)
	for s, row := range r.eachScopeOf(p) {
		fold := func(scale calendar.Scale, generation uint32) (cell aggregate.Cell) {
			bucket, forgotten := scale.BucketOf(p.At), s.forgotten.FoldRow(row, counter.Only(day))
			if !forgotten.IsEmpty() && (generation == 0 || scale.BucketOf(forgotten.At()) == bucket) {
				cell = forgotten
			}
			for _, other := range remaining {
				isInScope := s.dimension == nil || other.generation >= s.generation && other.dimensions[s.slot] == p.dimensions[s.slot]
				if isInScope && other.generation >= generation && scale.BucketOf(other.At) == bucket {
					r.Operator.Merge(&cell, new(aggregate.NewCell(other.Value, other.StatedAt, other.Sequence)))
				}
			}
			return cell
		}
		// Subtracting has removed the cell of a bucket that has no event left.
		if cell := s.history.Days.FoldValue(row, counter.Only(day)); !cell.IsEmpty() {
			s.setDayValue(day, row, fold(&r.Calendar, 0))
		}
		for _, store := range s.stores {
			bucket := store.buckets.BucketOf(p.At)
			if old := store.buckets.FoldValue(row, counter.Only(bucket)); old != aggregate.NewCell(p.Value, p.StatedAt, p.Sequence) {
				continue
			}
			if cell := fold(store.owner.scale, store.owner.generation); cell.IsEmpty() {
				store.buckets.Erase(row, counter.Only(bucket))
			} else {
				store.buckets.SetValue(bucket, row, cell)
			}
		}
	}
}

func (s *scope) setDayValue(day int32, row uint32, cell aggregate.Cell) {
	if cell.IsEmpty() {
		s.history.Erase(day, row)
	} else {
		s.history.SetValue(day, row, cell)
	}
}

// eraseDayResult erases the item's day of p from every window and every
// dimension, if the day's result is p's value. The archive has one result for
// all the days beyond retain, so it is erased only if p is its only event.
func (r *recorder) eraseDayResult(p *pastEvent) bool {
	count := p.Count
	p.Count = 1
	storedDay, day := r.locate(p), r.Calendar.BucketOf(p.At)
	timeline, bucket := r.itemScope().history.Locate(storedDay)
	cell := timeline.FoldValue(p.Row, counter.Only(bucket))
	if cell.IsEmpty() || cell.Value() != p.Value {
		return false
	}
	if storedDay == aggregate.Archived && (cell.At() != p.StatedAt || timeline.Counts().Get(bucket, p.Row, p.Slot) != count) {
		return false
	}
	r.eraseDay(r.itemScope(), p.Row, storedDay, p.At)
	for _, s := range r.dimensionScopes() {
		for _, pair := range s.dimension.PairsOfItem(p.Row) {
			r.eraseDay(s, pair, day, p.At)
		}
	}
	r.invalidateCharts(p.At)
	if r.valueRecords != nil {
		r.valueRecords.EraseWhere(filter.Key{Row: p.Row}, func(position filter.Position) bool {
			record := r.valueRecords.Get(position)
			return r.getCountedDay(&record) == day
		})
	}
	return true
}

// eraseDay erases a row from the day that holds t, and from each shorter bucket whose result is from that day.
func (r *recorder) eraseDay(s *scope, row uint32, storedDay int32, t int64) {
	dayFrom, dayTo := r.Calendar.BoundsOf(t)
	s.history.Erase(storedDay, row)
	s.forgotten.Erase(row, counter.Only(r.Calendar.BucketOf(t)))
	s.changed.Add(row)
	for _, store := range s.stores {
		buckets := store.buckets
		for bucket := range buckets.Counts().Buckets(counter.Range{From: buckets.BucketOf(dayFrom), To: buckets.BucketOf(dayTo-1) + 1}) {
			if cell := buckets.FoldValue(row, counter.Only(bucket)); dayFrom <= cell.At() && cell.At() < dayTo+maxAhead {
				buckets.Erase(row, counter.Only(bucket))
				r.invalidateCharts(store.owner.scale.StartOf(bucket))
			}
		}
	}
}
