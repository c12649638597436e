package board

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/board/window"
)

// finishSweeps removes what has expired under the current definition, before next changes the rules.
func (b *Board) finishSweeps(next *layout, now int64) {
	if next.HasAllTime && !b.HasAllTime && b.hasUniqueType() {
		// The archive will lack the days that were dropped, so their records must not be read as archived visits.
		b.startRecordSweep()
		for b.recordSweep.isActive {
			b.sweepRecords(now)
		}
	}
	for b.sweepPage != notSweeping {
		b.sweepNextPage(now)
	}
}

func (l *layout) hasUniqueType() bool {
	return slices.ContainsFunc(l.types, func(t *eventType) bool { return t.Unique })
}

// discardUnused erases the state that next does not keep.
func (b *Board) discardUnused(next *layout) {
	b.scopes = slices.DeleteFunc(b.scopes, func(s *scope) bool {
		isDropped := s.dimension != nil && !slices.Contains(next.Spec.Dimensions, s.name)
		if isDropped {
			s.clear()
			b.deleteChunks(s.prefix(), s.save)
		}
		return isDropped
	})
	for _, w := range b.windows {
		b.discardWindow(w, next)
	}
	needsRecount := next.Operator != aggregate.None && (next.HasAllTime != b.HasAllTime || next.RetainDays != b.RetainDays)
	for _, t := range b.types {
		needsRecount = b.discardType(t, next.findType([]byte(t.Name))) || needsRecount
	}
	if next.Operator != b.Operator {
		b.discardRecords(&b.valueRecords, chunkValueRecords)
		b.magnitudes.Clear()
		for _, s := range b.scopes {
			s.dropForgotten(counter.All().To)
		}
	}
	if archive := &b.itemScope().history.Archive; !next.HasAllTime && !archive.Counts().IsEmpty() {
		archive.DropBefore(1)
		needsRecount = true
	}
	for _, s := range b.scopes {
		s.needsRecount = needsRecount
	}
}

func (b *Board) discardWindow(w *boardWindow, next *layout) {
	successor := findWindow(next.windows, w.Name)
	if successor != nil && (w.charts == nil || b.hasSamePeriods(w, successor, next)) {
		return
	}
	for _, s := range b.scopes {
		if store := s.findStore(w.Name); store != nil {
			store.Clear()
			b.deleteChunks(s.prefix()+store.prefix(), store.Save)
			s.stores = slices.DeleteFunc(s.stores, func(other windowStore) bool { return other.owner == w })
		}
	}
	if w.charts != nil {
		w.charts.Clear()
		b.deleteChunks(w.prefix(), w.charts.Save)
	}
	w.generation = 0 // so that its successor inherits nothing
}

// discardType erases what a type has that its successor, which may be nil, does not keep.
func (b *Board) discardType(t, successor *eventType) (needsRecount bool) {
	keepsFilter := successor != nil && successor.Once == t.Once && successor.Unique == t.Unique
	if t.version1Actors != nil && (!keepsFilter || !successor.needsActor()) {
		b.discardVersion1Actors(t)
	}
	if !keepsFilter {
		b.discardRecords(&t.records, t.prefix(chunkActorRecords))
		b.discardRecords(&t.arrivals, t.prefix(chunkArrivals))
		t.generation = 0 // so that its successor inherits only the slot
	}
	if successor != nil {
		if t.Unique && !successor.Unique {
			b.itemScope().history.DropRepeats(t.slot)
		}
		return t.Unique && !successor.Unique
	}
	b.anonymousSlots &^= 1 << t.slot
	for _, s := range b.scopes {
		s.history.DropSlot(t.slot)
		for _, store := range s.stores {
			store.DropSlot(t.slot)
		}
		s.dropForgotten(counter.All().To)
	}
	// A board with either of these has one type.
	b.discardRecords(&b.valueRecords, chunkValueRecords)
	b.magnitudes.Clear()
	return true
}

func (b *Board) discardRecords(records **filter.Records, prefix string) {
	if *records != nil {
		(*records).Clear()
		b.deleteChunks(prefix, (*records).Save)
		*records = nil
	}
}

// redefine makes next the board's layout. It inherits the state of the parts that remain, and initializes the rest.
func (b *Board) redefine(next layout, now int64) {
	next.generation = b.generation + 1
	// A part that the first definition adds has had every event.
	var completeAfter int64
	if b.generation > 0 && b.version >= 2 {
		completeAfter = now + maxAhead // an earlier event may state a time up to then
		if b.RememberEvents == 0 && next.RememberEvents != 0 {
			b.partialBefore = completeAfter + 1
		}
		b.expiredBefore = max(b.expiredBefore, now-b.RememberEvents)
		b.recordSweep.restart()
	}
	if b.generation > 0 {
		b.ids.ForgetBefore(now - b.RememberIDs)
	}
	b.inheritTypes(&next, now)
	b.inheritWindows(&next, now, completeAfter)
	b.inheritScopes(&next, completeAfter)
	next.weights = make([]int64, len(b.weights)) // slots are never removed, only left free
	b.install(next)

	// A longer retain, or a season in the past, accepts older backfill.
	b.firstStoredDay = min(b.firstStoredDay, b.firstRetainedDay(b.Calendar.BucketOf(now)))
	for _, w := range b.charted {
		if season, ok := w.Window.Window.(window.Season); ok && w.charts.CloseTime() != calendar.Never {
			b.firstStoredDay = min(b.firstStoredDay, season.Days.From)
		}
	}
	b.updateDay(now)
	for _, s := range b.scopes {
		if s.needsRecount {
			s.history.Recount(s.rows.PageCount())
		}
		s.needsRecount = false
		s.advance(now)
	}
	b.evictExcessRecords(now)
}

func (b *Board) inheritTypes(next *layout, now int64) {
	var isSlotTaken [api.MaxTypes]bool
	var added []*eventType
	for _, t := range next.types {
		t.generation = next.generation
		old := b.findType([]byte(t.Name))
		if old == nil {
			added = append(added, t)
			continue
		}
		t.slot, isSlotTaken[old.slot] = old.slot, true
		switch {
		case b.version < 2:
			t.inheritVersion1Actors(old, now)
		case old.generation != 0:
			t.generation, t.records, t.arrivals = old.generation, old.records, old.arrivals
			t.arrivalFloor = max(old.arrivalFloor, now-cmp.Or(old.cooldown, b.RememberEvents+1))
		default: // it has gained or lost once or unique, and with that its records
			b.partialBefore = max(b.partialBefore, now+1)
		}
	}
	for _, t := range added {
		t.slot = slices.Index(isSlotTaken[:], false)
		isSlotTaken[t.slot] = true
	}
}

func (b *Board) inheritWindows(next *layout, now, completeAfter int64) {
	for _, w := range next.windows {
		old := findWindow(b.windows, w.Name)
		if old != nil && old.generation != 0 {
			w.generation, w.completeAfter = old.generation, old.completeAfter
			if store := b.itemScope().findStore(w.Name); store != nil && store.buckets != nil && b.version >= 2 {
				w.completeAfter = max(w.completeAfter, w.scale.StartOf(store.buckets.FirstKept(now))-1) // in case its lifetime grows
			}
			if w.charts != nil {
				w.charts.Store = old.charts.Store
			}
			continue
		}
		w.generation, w.completeAfter = next.generation, completeAfter
		if w.charts == nil {
			continue
		}
		w.charts.Start(now, b.firstCompleteBucket(w))
		if b.version >= 2 {
			w.charts.Upgrade()
			w.charts.SetAddedAt(now)
		}
	}
}

func (b *Board) inheritScopes(next *layout, completeAfter int64) {
	next.scopes = []*scope{{rows: &b.items.Names}}
	if b.generation > 0 {
		next.scopes[0] = b.itemScope()
	}
	var isSlotTaken [api.MaxDimensions]bool
	for _, s := range b.dimensionScopes() {
		isSlotTaken[s.slot] = true
	}
	for _, name := range next.Spec.Dimensions {
		s := b.findDimension([]byte(name))
		if s == nil {
			s = newDimensionScope(name, &b.items)
			s.slot, s.generation, s.completeAfter = slices.Index(isSlotTaken[:], false), next.generation, completeAfter
			isSlotTaken[s.slot] = true
		}
		next.scopes = append(next.scopes, s)
	}
}

// install makes next, whose parts have their slots and state, the board's layout.
func (b *Board) install(next layout) {
	for _, t := range next.types {
		next.weights = counter.Extend(next.weights, t.slot)
		next.weights[t.slot] = t.Weight
		if b.version < 2 && t.version1Actors == nil && t.needsActor() {
			t.version1Actors = filter.NewDedupe(&b.items.References)
		}
	}
	b.layout = next
	for _, s := range b.scopes {
		s.configure(&b.layout, b.version >= 2)
	}
	for _, w := range b.charted {
		w.charts.Counts = b.itemScope().timelineOf(w).Counts()
	}
	b.growth.bytesPerItem.Store(estimateBytesPerItem(b.Schema))
}
