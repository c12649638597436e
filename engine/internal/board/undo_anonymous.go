package board

import (
	"slices"

	"github.com/rankd/rankd/engine/internal/board/filter"
)

// If every event of a type has had an actor, an undo without one reverses an
// event that has a record, which must then not be subtracted again. Records cannot
// be found by time, so the undo is itself recorded among them, with its time in
// place of an actor. A record is matched with the undos that followed it when it
// is about to be undone. On any other type the undo is of an anonymous event.

func newUndoKey(at int64, row uint32) filter.Key { return filter.Key{Actor: uint64(at), Row: row} }

// rememberAnonymousUndo follows the current event, an undo with an at and no
// actor that has been applied. Under max, min and last, valueRecords serves instead.
func (r *recorder) rememberAnonymousUndo(t *eventType) {
	c := &r.current
	if t.records == nil || r.anonymousSlots>>t.slot&1 != 0 || r.Operator.IsSelection() || c.StatedAt < r.rememberedSince || r.items.References.Get(c.Row) == 0 {
		return
	}
	key := newUndoKey(c.StatedAt, c.Row)
	t.records.Append(&filter.Record{Actor: key.Actor, Row: key.Row, At: c.StatedAt, Arrival: r.now, Generation: r.generation, Count: c.Count, Value: c.Value})
}

// isPartOf reports whether part has the count and value of whole, or less than its count and no more than its value.
func isPartOf(part, whole *filter.Record) bool {
	return part.Count == whole.Count && part.Value == whole.Value ||
		part.Count < whole.Count && min(0, whole.Value) <= part.Value && part.Value <= max(0, whole.Value)
}

// applyAnonymousUndos deducts from the record at position the later undos of
// its time, oldest first, and reports whether that changed the record.
func (r *recorder) applyAnonymousUndos(t *eventType, position filter.Position) (isChanged bool) {
	record := t.records.Get(position)
	key := newUndoKey(record.At, record.Row)
	var undoPositions []filter.Position
	for undoPosition := range eachRecord(t.records, key) {
		if undoPosition < position {
			break
		}
		undoPositions = append(undoPositions, undoPosition)
	}
	for _, undoPosition := range slices.Backward(undoPositions) {
		switch undo := t.records.Get(undoPosition); {
		case record.Undone:
			return isChanged
		case isPartOf(&undo, &record):
			eraseRecord(t.records, key, undoPosition)
			record.Count, record.Value, record.Undone = record.Count-undo.Count, record.Value-undo.Value, record.Count == undo.Count
		case isPartOf(&record, &undo):
			undo.Count, undo.Value, record.Undone = undo.Count-record.Count, undo.Value-record.Value, true
			t.records.Update(undoPosition, &undo)
		default:
			continue
		}
		t.records.Update(position, &record)
		isChanged = true
	}
	return isChanged
}
