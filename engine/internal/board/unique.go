package board

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/filter"
)

// A unique type has a record for each actor, item and day: a visit. The days
// count visits, and consecutive visits are linked as repeats, from which any
// range of days derives its distinct actors. A visit whose day has expired is
// folded: it says only that the actor has visited, and the archive counts the
// actor while it has no other kind.

// noDay means that there is no such visit.
const noDay = calendar.MinDay

// visitNeighbours is what one actor's visits to one item say about one day.
type visitNeighbours struct {
	previousDay, nextDay int32 // the nearest visits that are not folded
	hasSameDay           bool
	hasFolded            bool // exact only if previousDay is noDay
	isInOrder            bool // no visit is later than the day
}

// firstCompleteDay is the first day from which no counts have been dropped, and so no visits folded.
func (b *Board) firstCompleteDay() int32 { return max(b.firstStoredDay, b.droppedBeforeDay) }

func (b *Board) getCountedDay(record *filter.Record) int32 {
	return b.Calendar.BucketOf(min(record.At, record.Arrival))
}

func (r *recorder) findNeighbours(t *eventType, key filter.Key, day int32) visitNeighbours {
	found := visitNeighbours{previousDay: noDay, nextDay: noDay, isInOrder: true}
	for position := range eachRecord(t.records, key) {
		record := t.records.Get(position)
		visitDay := r.getCountedDay(&record)
		found.isInOrder = found.isInOrder && visitDay <= day
		switch {
		case visitDay < r.firstCompleteDay():
			found.hasFolded = r.HasAllTime
		case visitDay == day:
			found.hasSameDay = true
		case visitDay < day:
			found.previousDay = max(found.previousDay, visitDay)
		case found.nextDay == noDay || visitDay < found.nextDay:
			found.nextDay = visitDay
		}
		if found.hasSameDay || record.InOrder && visitDay < day {
			break
		}
	}
	return found
}

func (n *visitNeighbours) isAlone() bool { return n.previousDay == noDay && n.nextDay == noDay }

// applyUnique counts the current event if it is its actor's first on the item that day.
func (r *recorder) applyUnique(e *checkedEvent, key filter.Key) bool {
	t, day := e.eventType, r.Calendar.BucketOf(r.current.At)
	neighbours, isFolded := r.findNeighbours(t, key, day), day < r.firstCompleteDay()
	if neighbours.hasSameDay || isFolded && neighbours.hasFolded {
		r.outcome.Ignored.Unique++
		return false
	}
	r.enterInterval(r.current.At)
	r.expirePageOf(key.Row)
	switch {
	case !isFolded:
		r.countOn(day, e)
		r.linkVisit(&r.current, day, neighbours, 1)
	case neighbours.isAlone():
		r.countOn(r.getExpiredLocation(), e)
	default:
		r.countOn(notStored, e)
	}
	if !isFolded || r.HasAllTime {
		record := r.newRecord(e.Actor)
		record.InOrder = neighbours.isInOrder
		r.editRecords(&t.records).Append(&record)
	}
	return true
}

// linkVisit links a visit to its neighbours if sign is 1, and unlinks it if sign is -1.
func (r *recorder) linkVisit(visit *aggregate.Event, day int32, neighbours visitNeighbours, sign int64) {
	history := &r.itemScope().history
	addRepeat := func(earlierDay, laterDay int32, n int64) {
		if earlierDay != noDay && laterDay != noDay {
			history.AddRepeat(earlierDay, laterDay, visit.Row, visit.Slot, n)
		}
	}
	addRepeat(neighbours.previousDay, neighbours.nextDay, -sign)
	addRepeat(neighbours.previousDay, day, sign)
	addRepeat(day, neighbours.nextDay, sign)
	if neighbours.isAlone() && neighbours.hasFolded && sign > 0 {
		r.unarchiveActor(*visit)
	} else if neighbours.isAlone() && neighbours.hasFolded {
		history.Add(aggregate.Archived, visit)
	}
}

func (r *recorder) unarchiveActor(visit aggregate.Event) {
	items := r.itemScope()
	if items.history.Archive.CanSubtract(0, &visit) {
		items.history.Subtract(aggregate.Archived, &visit)
		items.changed.Add(visit.Row)
	}
}

// undoVisit undoes the visit on the day of the undo's at, or the one that stated exactly that time.
func (r *recorder) undoVisit(e *checkedEvent, key filter.Key) bool {
	t, undoDay := e.eventType, r.Calendar.BucketOf(e.At)
	var visit filter.Record
	var visitPosition filter.Position
	for position := range eachRecord(t.records, key) {
		record := t.records.Get(position)
		if day := r.getCountedDay(&record); day >= r.firstCompleteDay() && (record.At == e.At || day == undoDay && visit.At != e.At) {
			visit, visitPosition = record, position
		}
	}
	if visit.Count == 0 {
		return false
	}
	eraseRecord(t.records, key, visitPosition)
	r.subtractVisit(t, &visit, r.findNeighbours(t, key, r.getCountedDay(&visit)))
	return true
}

func (r *recorder) subtractVisit(t *eventType, record *filter.Record, neighbours visitNeighbours) {
	visit, day := toEvent(record, t.slot), r.getCountedDay(record)
	r.expirePageOf(visit.Row)
	r.invalidateCharts(visit.At)
	r.linkVisit(&visit, day, neighbours, -1)
	r.itemScope().subtract(day, visit, record.Generation)
}

// undoVisits undoes all of one actor's visits to one item, and returns how
// many there were. Folded ones count as one.
func (r *recorder) undoVisits(t *eventType, records []filter.Record) (undoneCount int) {
	slices.SortFunc(records, func(a, b filter.Record) int { return cmp.Compare(r.getCountedDay(&a), r.getCountedDay(&b)) })
	firstUnfolded := slices.IndexFunc(records, func(record filter.Record) bool { return r.getCountedDay(&record) >= r.firstCompleteDay() })
	if firstUnfolded < 0 && r.HasAllTime {
		r.expirePageOf(records[0].Row)
		r.unarchiveActor(toEvent(&records[0], t.slot))
	}
	if firstUnfolded != 0 && r.HasAllTime {
		undoneCount++
	}
	for i := firstUnfolded; i >= 0 && i < len(records); i++ {
		neighbours := visitNeighbours{previousDay: noDay, nextDay: noDay}
		if i+1 < len(records) {
			neighbours.nextDay = r.getCountedDay(&records[i+1])
		}
		r.subtractVisit(t, &records[i], neighbours)
		undoneCount++
	}
	return undoneCount
}
