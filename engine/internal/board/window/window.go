// Package window decides which events count at a given time.
//
// Most windows are [Ranged]: a range of buckets of a timeline, which is the
// board's days unless the window has a [Store] of its own. The others have a
// Store that scores rows itself.
//
// To add a kind of window, implement [Window] in a new file and add its name to
// patterns. Indexes, pages, dimensions, checkpoints and redefinition then work
// for it, and so do charts if it is [Charted].
package window

import (
	"regexp"
	"strconv"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/codec"
)

// A Window is immutable. Its state, if it has any, is in its Store.
type Window interface {
	// DayCount is how many days, today included, its counts can span. It is 0 if the days do not bound it.
	DayCount() int32
	// NewStore returns an empty store, or nil if the window is a view of the days.
	NewStore() Store
}

// Ranged is a [Window] that holds a range of buckets.
type Ranged interface {
	Window
	// Scale numbers the buckets.
	Scale(c *calendar.Calendar) calendar.Scale
	// RangeAt returns the buckets that the window holds while bucket is the current one.
	RangeAt(c *calendar.Calendar, bucket int32) counter.Range
}

// Recurring is a [Ranged] window in which the range before each range is meaningful.
type Recurring interface {
	Ranged
	// Previous returns the range that ends where buckets begins.
	Previous(c *calendar.Calendar, buckets counter.Range) counter.Range
}

// Charted is a [Ranged] window whose ranges are disjoint periods, each with a chart.
type Charted interface {
	Ranged
	// Extent is the buckets that its periods cover.
	Extent() counter.Range
	// MaxChartSize is the most ranks that one of its charts may have.
	MaxChartSize() int
}

// Settings is what a [Store] takes from the board's definition.
type Settings struct {
	Calendar *calendar.Calendar
	Weights  []int64 // by slot, in millionths
	Operator aggregate.Operator
	// KeepsPrevious asks a rolling window to keep the range before its own too.
	KeepsPrevious bool
	// RetainDays is the board's retain, or 0 for ever.
	RetainDays int32
	// CloseAfter is the time from the end of a period until its chart is final.
	CloseAfter int64
	// Changed receives each row that the store changes without an event for it.
	Changed *counter.DirtyRing
	// ToleratesSkew is false under the rules of format version 1. See [Timed.NeedsArrival].
	ToleratesSkew bool
}

// A Store is the persistent state of a window that the days cannot supply. It starts empty.
type Store interface {
	// Configure follows each definition, and precedes Load.
	Configure(settings Settings)

	// Prefetch loads into the processor's cache what Add will touch for these rows.
	Prefetch(rows []uint32)
	Add(e *aggregate.Event, now int64)
	// Subtract removes up to e.Count from one bucket or entry that holds such an event, and returns how much.
	Subtract(e *aggregate.Event) int64

	EraseRow(row uint32)
	// EraseRows is EraseRow for many rows of one page, in one pass over what the page holds.
	EraseRows(page int, rows *counter.RowSet)
	DropSlot(slot int)
	// Clear empties the store, so that the next Save reports every chunk.
	Clear()
	// Sweep adds to rows those of a page for which the store holds anything. It may first discard what is negligible.
	Sweep(page int, now int64, rows *counter.RowSet)

	Save(put chunk.Put)
	Load(key string, r *codec.Reader, shape counter.Shape)
}

// Timed is a [Store] in which an event's effect depends on the time at which it counted.
type Timed interface {
	// Advance discards what has expired by now.
	Advance(now int64)
	// Due is the time from which Advance frees memory.
	Due() int64
	// NeedsArrival reports whether undoing an event that was stamped ahead
	// needs the time of its arrival, because the stated time would give another result.
	NeedsArrival(statedAt, arrival, now int64) bool
}

// Scoring is the [Store] of a window that is not [Ranged].
type Scoring interface {
	// NewScorer returns a scorer over the store, with weights by slot in millionths.
	NewScorer(weights []int64) rank.Numeric
}

var fixedNames = map[string]Window{"hour": hour{}, "day": day, "week": week, "month": month, "year": year, "all": AllTime{}}

// patterns has the windows whose name holds a number.
var patterns = map[string]struct {
	minimum, maximum int
	newWindow        func(n int) Window
}{
	"Nd":    {1, api.MaxDays, func(n int) Window { return rollingDays(n) }},
	"Nh":    {2, api.MaxHours, func(n int) Window { return rolling{calendar.Hour, int32(n)} }},
	"Nm":    {2, api.MaxMinutes, func(n int) Window { return rolling{calendar.Minute, int32(n)} }},
	"lastN": {1, api.MaxLast, func(n int) Window { return lastN(n) }},
	"hotNd": {1, api.MaxDays, func(n int) Window { return halfLife(n * calendar.Day) }},
	"hotNh": {1, api.MaxHours, func(n int) Window { return halfLife(n * calendar.Hour) }},
	"hotNm": {1, api.MaxMinutes, func(n int) Window { return halfLife(n * calendar.Minute) }},
}

var namePattern = regexp.MustCompile(`^(last|hot|)([0-9]+)([dhm]|)$`)

// LooksLikeName reports whether name is, or could be mistaken for, the name of a window.
func LooksLikeName(name string) bool {
	parts := namePattern.FindStringSubmatch(name)
	return fixedNames[name] != nil || parts != nil && parts[1]+parts[3] != ""
}

// Parse returns the window of the given name.
func Parse(name string) (Window, error) {
	if w := fixedNames[name]; w != nil {
		return w, nil
	}
	if name == "1h" {
		return nil, api.ErrInvalid.New("invalid_definition", `window "1h" would be nearly empty at the start of each hour: use "60m", or "hour" for hourly charts`)
	}
	if parts := namePattern.FindStringSubmatch(name); parts != nil && parts[2][0] != '0' {
		form := parts[1] + "N" + parts[3]
		n, _ := strconv.Atoi(parts[2]) // too many digits give the largest int
		if pattern, ok := patterns[form]; ok && n >= pattern.minimum && n <= pattern.maximum {
			return pattern.newWindow(n), nil
		} else if ok {
			return nil, api.ErrInvalid.New("invalid_definition", "window %s is out of range: the N of %s is from %d to %d", api.Quote(name), form, pattern.minimum, pattern.maximum)
		}
	}
	return nil, api.ErrInvalid.New("invalid_definition", "window %s must be hour, day, week, month, year or all, or look like 7d, 24h, 60m, last200 or hot6h", api.Quote(name))
}
