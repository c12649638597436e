package board

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/schema"
	"github.com/rankd/rankd/engine/internal/codec"
)

type defineRequest struct {
	schema       *schema.Schema
	discards     bool
	precondition api.Precondition
}

func readPrecondition(r *codec.Reader) api.Precondition {
	return api.Precondition{IfMatch: string(r.Bytes()), IfNoneMatch: string(r.Bytes())}
}

func readDefineRequest(r *codec.Reader) (request defineRequest, ok bool) {
	flags := r.Byte()
	request.discards = flags&defineDiscards != 0
	if flags&defineHasPrecondition != 0 {
		request.precondition = readPrecondition(r)
	}
	var spec schema.Spec
	err := msgpack.Unmarshal(r.Rest(), &spec)
	if err == nil {
		request.schema, err = schema.Compile(spec)
	}
	return request, err == nil
}

// CheckPrecondition returns the refusal, if any, of a drop under a precondition from [EncodePrecondition].
func (b *Board) CheckPrecondition(encoded []byte) error {
	r := codec.NewReader(encoded)
	precondition := readPrecondition(&r)
	if !r.Done() {
		return b.newUnreadableError()
	}
	return b.checkPrecondition(precondition)
}

func (b *Board) checkPrecondition(precondition api.Precondition) error {
	matches := func(list string) bool {
		return b.generation > 0 && (list == "*" || strings.Contains(list, api.Info{Definition: b.Spec.Definition()}.ETag()))
	}
	const code = "precondition_failed"
	switch {
	case precondition.IfMatch != "" && b.generation == 0:
		return api.ErrConflict.New(code, "board %q does not exist, so If-Match fails: it may have been dropped", b.name)
	case precondition.IfMatch != "" && !matches(precondition.IfMatch):
		return api.ErrConflict.New(code, "the definition of board %q has changed, so If-Match fails: read it again", b.name)
	case precondition.IfNoneMatch != "" && matches(precondition.IfNoneMatch):
		return api.ErrConflict.New(code, "board %q already exists, so If-None-Match fails", b.name)
	}
	return nil
}

// define gives the board its first definition, or moves its state to a new one.
func (b *Board) define(r *codec.Reader, now int64) error {
	request, ok := readDefineRequest(r)
	if !ok || b.version < 2 && request.schema.Spec.NeedsVersion2() {
		return b.newUnreadableError()
	}
	if err := b.checkPrecondition(request.precondition); err != nil {
		return err
	}
	if b.generation == 0 {
		b.redefine(newLayout(request.schema), now)
		return nil
	}
	nextCalendar := &request.schema.Calendar
	if request.schema.Spec.Timezone == b.Spec.Timezone {
		// Newer rules for the zone apply from noon tomorrow, so that no day with counts moves.
		nextCalendar.Zone = b.Calendar.Zone.Splice(nextCalendar.Zone, b.Calendar.StartOf(b.today+1)+12*calendar.Hour)
	}
	next := newLayout(request.schema)
	if nextCalendar.Zone == b.Calendar.Zone && next.encodedSpec == b.encodedSpec {
		return nil
	}
	if err := b.checkSuccessor(&next, request.discards); err != nil {
		return err
	}
	b.finishSweeps(&next, now)
	b.DropCaches()
	if !b.HasAllTime {
		b.archiveStartDay = b.droppedBeforeDay
	}
	b.discardUnused(&next)
	b.redefine(next, now)
	return nil
}

// checkSuccessor refuses a definition that is incompatible with the board's data.
func (b *Board) checkSuccessor(next *layout, discards bool) error {
	if b.hasCounts() {
		current, requested := b.Spec.Definition(), next.Spec.Definition()
		for _, field := range [...]struct{ code, name, current, requested string }{
			{"timezone_fixed", "timezone", current.Timezone, requested.Timezone},
			{"field_fixed", "day_start", current.DayStart, requested.DayStart},
			{"field_fixed", "aggregate", current.Aggregate, requested.Aggregate},
			{"field_fixed", "ties", current.Ties, requested.Ties},
		} {
			if field.current != field.requested {
				return api.ErrConflict.New(field.code, "%s cannot change from %q to %q, because the board has counts: make a new board", field.name, field.current, field.requested)
			}
		}
	}
	if losses := b.listLosses(next); len(losses) > 0 && !discards {
		return api.ErrConflict.New("would_discard", "this definition would lose %s: if that is meant, send it with discard=true", strings.Join(losses, "; "))
	}
	weights := make([]int64, len(b.weights))
	for _, t := range b.types {
		if successor := next.findType([]byte(t.Name)); successor != nil {
			weights[t.slot] = successor.Weight
		}
	}
	return b.checkWeights(weights)
}

func (b *Board) hasCounts() bool {
	return !b.itemScope().history.Days.Counts().IsEmpty() || b.droppedBeforeDay != calendar.MinDay ||
		slices.ContainsFunc(b.charted, func(w *boardWindow) bool { return w.charts.Len() > 0 })
}

// listLosses names the data that the board has and next does not keep.
func (b *Board) listLosses(next *layout) (losses []string) {
	addLoss := func(format string, args ...any) { losses = append(losses, fmt.Sprintf(format, args...)) }
	if next.RetainDays != 0 && (b.RetainDays == 0 || next.RetainDays < b.RetainDays) {
		addLoss("the days between retain %q and %q", next.Spec.Retain, b.Spec.Retain)
	}
	for _, t := range b.types {
		successor := next.findType([]byte(t.Name))
		switch {
		case successor == nil && b.mayHaveCountsOf(t.slot):
			addLoss("the counts of type %q", t.Name)
		case t.Once && (successor == nil || !successor.Once):
			addLoss("the record of who has done %q once", t.Name)
		case t.Unique && (successor == nil || !successor.Unique):
			addLoss("the distinct actors of type %q", t.Name)
		}
	}
	for _, w := range b.windows {
		successor := findWindow(next.windows, w.Name)
		switch {
		case successor == nil && (!w.isViewOfDays || w.isAllTime() && (b.RetainDays != 0 || !b.itemScope().history.Archive.Counts().IsEmpty())):
			addLoss("window %q, which history cannot refill", w.Name)
		case w.charts == nil || successor != nil && b.hasSamePeriods(w, successor, next):
		case w.isSeason() && w.charts.IsFinal(w.charts.Window.Extent().From):
			addLoss("the final chart of season %q", w.Name)
		case w.charts.Len() > 0 && successor == nil:
			addLoss("the final charts of window %q", w.Name)
		case w.charts.Len() > 0:
			addLoss("the final charts of window %q, whose week_start is %q", w.Name, b.Spec.WeekStart)
		}
	}
	for _, s := range b.dimensionScopes() {
		if !slices.Contains(next.Spec.Dimensions, s.name) {
			addLoss("the counts by dimension %q", s.name)
		}
	}
	return losses
}

// mayHaveCountsOf errs towards true once days have been dropped, when only a window's store might know.
func (b *Board) mayHaveCountsOf(slot int) bool {
	items := b.itemScope()
	for row := range uint32(b.items.RowCount()) {
		if items.history.Totals.Counts.Get(row, slot) != 0 {
			return true
		}
	}
	return b.droppedBeforeDay != calendar.MinDay && !b.HasAllTime && len(items.stores) > 0
}

// hasSamePeriods reports whether a charted window's successor divides time as it does.
func (b *Board) hasSamePeriods(w, successor *boardWindow, next *layout) bool {
	bucket := w.scale.BucketOf(b.Calendar.StartOf(b.today))
	return next.Spec.Timezone == b.Spec.Timezone && next.Calendar.DayStart == b.Calendar.DayStart &&
		w.charts.PeriodOf(bucket) == successor.charts.PeriodOf(bucket)
}
