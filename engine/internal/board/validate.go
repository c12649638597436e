package board

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/codec"
)

// maxAhead is how far in the future an event may be stamped and count as now.
const maxAhead = 5 * calendar.Minute

// checkedEvent is an event that is valid on this board at this time.
type checkedEvent struct {
	event.Event
	eventType *eventType
	// valueSpans locates in Dimensions the value of each dimension's slot. It is valid with HasExtension.
	valueSpans [api.MaxDimensions]struct{ start, end uint16 }
}

// getDimensionValue returns an empty slice if the event has no value in slot.
func (e *checkedEvent) getDimensionValue(slot int) []byte {
	if !e.Fields.Has(event.HasExtension) {
		return nil
	}
	return e.Dimensions[e.valueSpans[slot].start:e.valueSpans[slot].end]
}

// decodeBatch fills r.events with the events that are to be applied. It returns
// those that were skipped, or the reason to refuse them all.
func (r *recorder) decodeBatch(reader *codec.Reader, skipsInvalid bool) (rejected []api.Rejection, err error) {
	if skipsInvalid {
		rejected = []api.Rejection{}
	}
	var totalCount int64
	var totalMagnitude float64
	t := r.types[0]
	for index := 0; reader.More(); index++ {
		r.events = slices.Grow(r.events, 1)
		e := &r.events[:len(r.events)+1][len(r.events)]
		e.Decode(reader, r.now)
		reader.Require(!e.Fields.Has(event.HasTags) || item.IsTagList(e.Tags))
		if !reader.OK() {
			break
		}
		if t == nil || t.Name != string(e.Type) { // most events have the type of the one before
			t = r.findType(e.Type)
		}
		e.eventType = t
		switch problem := r.checkEvent(e); {
		case problem == "":
			r.events, totalCount = r.events[:len(r.events)+1], totalCount+e.Count
			totalMagnitude += float64(abs(e.Value))
		case skipsInvalid:
			rejected = append(rejected, api.Rejection{Index: index, Detail: problem})
		default:
			return nil, event.NewInvalidError(index, problem)
		}
	}
	if !reader.OK() {
		return nil, r.newUnreadableError()
	}
	if r.isNearLimit(totalCount, r.weights) || r.sumsValues() && float64(r.magnitudeBound)+totalMagnitude > event.MaxValue/2 {
		return rejected, r.checkItemTotals(r.events)
	}
	return rejected, nil
}

// checkEvent returns why an event is invalid on this board at this time, or "".
func (r *recorder) checkEvent(e *checkedEvent) (problem string) {
	t := e.eventType
	switch {
	case e.Fields.Has(event.IsInvalid):
		return cmp.Or(string(e.Item), "invalid event")
	case t == nil:
		return r.describeUnknownType(e.Type)
	case e.Fields == 0 && !r.HasValues && !t.needsActor():
		return ""
	case e.At > r.now+maxAhead:
		return "at " + calendar.FormatTime(e.At) + " is more than 5 minutes ahead of the server's time, " + calendar.FormatTime(r.now)
	case t.needsActor() && !e.Fields.Has(event.HasActor):
		return "actor is required, because type " + api.Quote(t.Name) + " has cooldown, once or unique"
	case t.isPermanent() && e.Count != 1:
		return "count " + strconv.FormatInt(e.Count, 10) + " must be 1, because type " + api.Quote(t.Name) + " counts each actor once"
	}
	// Only the record of an actor's event can supply what an undo omits.
	isUndoByActor := e.Fields.Has(event.IsUndo) && e.Fields.Has(event.HasActor) && (t.Once || r.version >= 2)
	switch {
	case e.Fields.Has(event.IsUndo) && !e.Fields.Has(event.HasAt) && (!isUndoByActor || t.Unique):
		return "at is required to undo a " + api.Quote(t.Name) + ": give the time of the event to take back"
	case r.HasValues && !e.Fields.Has(event.HasValue) && !isUndoByActor:
		return "value is required, because this board has aggregate " + api.Quote(r.Spec.Aggregate)
	case !r.HasValues && e.Fields.Has(event.HasValue):
		return "value needs a board whose aggregate is sum, max, min or last, and this one counts events"
	}
	return r.checkDimensions(e)
}

// checkDimensions is the part of checkEvent that sets valueSpans.
func (r *recorder) checkDimensions(e *checkedEvent) (problem string) {
	if !e.Fields.Has(event.HasExtension) {
		return ""
	}
	clear(e.valueSpans[:])
	for reader := codec.NewReader(e.Dimensions); reader.More(); {
		name, value := reader.Bytes(), reader.Bytes()
		s := r.findDimension(name)
		if s == nil {
			return r.describeUnknownDimension(name)
		}
		span := &e.valueSpans[s.slot]
		if span.end != 0 || len(value) == 0 || len(value) > api.MaxText {
			return "dimension " + api.Quote(name) + " must be given once, with a value"
		}
		span.start, span.end = uint16(reader.Offset()-len(value)), uint16(reader.Offset())
	}
	return ""
}
