package board

import (
	"cmp"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/formula"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/board/window"
	"github.com/rankd/rankd/engine/internal/codec"
)

func checkQuery(q *api.Query) error {
	switch {
	case (q.From == "") != (q.To == ""):
		return newParameterError("from and to go together: give both dates")
	case q.From != "" && (q.Window != "" || q.At != ""):
		return newParameterError("from and to take the place of window and at: give one or the other")
	case q.Around != "" && (q.Offset != 0 || len(q.Items) > 0):
		return newParameterError("around chooses the page, so it cannot be used with offset or item")
	case len(q.Items) > 0 && (q.Offset != 0 || q.Limit != 0):
		return newParameterError("item lists all of the given items, so it cannot be used with offset or limit")
	case q.Cursor != "" && (q.Offset != 0 || q.Around != "" || len(q.Items) > 0):
		return newParameterError("cursor chooses the page, so it cannot be used with offset, around or item")
	case q.LimitPer != "" && q.GroupBy != "":
		return newParameterError("limit_per cannot be used with group_by: give one or the other")
	case strings.HasSuffix(q.GroupBy, ":"):
		return newParameterError("group_by %s must be the part of a tag before its colon, such as author", api.Quote(q.GroupBy))
	case q.LimitPer != "" && q.Offset >= api.MaxLimitPerDepth:
		return newParameterError("offset %d is past the %d entries that limit_per reaches", q.Offset, api.MaxLimitPerDepth)
	}
	tagCount := len(q.Tags) + int(flagIf(q.Tag != "", 1))
	if tagCount > api.MaxTags {
		return newParameterError("tag is given %d times, and the limit is %d", tagCount, api.MaxTags)
	}
	return cmp.Or(checkOffset(q.Offset), checkLimit(q.Limit),
		checkOptionalParameter("tag", q.Tag), checkOptionalParameter("around", q.Around), checkOptionalParameter("group_by", q.GroupBy),
		checkRepeatedParameter("item", q.Items, api.MaxLimit), checkRepeatedParameter("exclude_item", q.ExcludeItems, api.MaxLimit),
		checkRepeatedParameter("tag", q.Tags, api.MaxTags), checkRepeatedParameter("any_tag", q.AnyTags, api.MaxTags),
		checkRepeatedParameter("exclude_tag", q.ExcludeTags, api.MaxTags), checkRepeatedParameter("weight", q.Weights, api.MaxTypes))
}

// listKey names a list: everything in a query but the choice of a page.
type listKey struct {
	scope            *scope
	value            item.ValueRef // in a dimension's scope
	window           *boardWindow  // nil for a range of days
	sum, previousSum *cachedSum    // nil if the window needs none
	program          *formula.Program
	eventType        *eventType
	pinnedMinute     int64
	tag              string
	rest             string // the less common parameters
}

// A selection is a query resolved against the board.
type selection struct {
	listKey
	name    string // of the window, season or formula
	buckets counter.Range
	scale   calendar.Scale // nil unless buckets are an interval of time
	usesAge bool
}

// isPinnable reports whether a cursor should pin the list to its current days.
func (s *selection) isPinnable() bool {
	return s.scale != nil && s.window != nil && s.window.isViewOfDays
}

func encodeRareParameters(q *api.Query) string {
	if len(q.Tags)+len(q.AnyTags)+len(q.ExcludeTags)+len(q.Weights)+len(q.MaxAge)+len(q.GroupBy)+len(q.Formula) == 0 {
		return ""
	}
	parameters := [...][]string{q.Tags, q.AnyTags, q.ExcludeTags, q.Weights, {q.MaxAge, q.GroupBy, q.Formula}, nil}
	if q.GroupBy != "" {
		parameters[len(parameters)-1] = q.ExcludeItems
	}
	encoded := make([]byte, 0, 128)
	for _, texts := range parameters {
		encoded = append(encoded, byte(len(texts)), byte(len(texts)>>8))
		for _, text := range texts {
			encoded = codec.AppendBytes(encoded, text)
		}
	}
	return string(encoded)
}

// getRankingName returns the window, season or formula that a query reads, or "" for a range of days.
func (l *layout) getRankingName(q *api.Query) string {
	if q.From != "" {
		return ""
	}
	return cmp.Or(q.Window, l.windows[0].Name)
}

// resolveQuery checks a query against the board, and brings the sums that it reads up to date.
func (r reader) resolveQuery(q *api.Query, pin cursorPin) (s selection, err error) {
	s.name, s.tag, s.rest = r.getRankingName(q), q.Tag, encodeRareParameters(q)
	if q.Type != "" {
		s.eventType = r.findType(event.AsBytes(q.Type))
		if s.eventType == nil {
			return s, api.ErrInvalid.New("unknown_type", "%s", r.describeUnknownType([]byte(q.Type)))
		}
	}
	s.scope, s.value, err = r.parseDimension(q.Dimension)
	if err != nil {
		return s, err
	}
	if q.From == "" {
		s.window, s.program, err = r.getRanking(q.Window)
	}
	if err != nil {
		return s, err
	}
	program, err := r.getProgram(q, &s)
	if err != nil {
		return s, err
	}
	s.usesAge = q.MaxAge != "" || program != nil && program.Uses.AgeHours
	if s.usesAge && pin.minute != r.Now/calendar.Minute {
		s.pinnedMinute = pin.minute
	}
	return s, r.resolveSums(q, &s, pin, program != nil && program.Uses.Previous)
}

// getProgram returns the formula by which a query ranks, or nil.
func (r reader) getProgram(q *api.Query, s *selection) (*formula.Program, error) {
	if q.Formula == "" {
		return s.program, nil
	}
	if s.window == nil {
		return nil, newParameterError("formula needs a window, not from and to")
	}
	program, err := r.CompileFormula(q.Formula, s.window.Window)
	if err != nil {
		return nil, newParameterError("formula: %v", err)
	}
	return program, nil
}

// parseDimension reads "country:KR". The empty text is the scope of the items.
func (l *layout) parseDimension(text string) (*scope, item.ValueRef, error) {
	if text == "" {
		return l.itemScope(), 0, nil
	}
	name, value, _ := strings.Cut(text, ":")
	s, err := l.getDimension(event.AsBytes(name))
	if err != nil {
		return nil, 0, err
	}
	if api.CheckText("dimension", event.AsBytes(value)) != "" {
		return nil, 0, newParameterError("dimension %s must be a name and a value, such as %s:KR", api.Quote(text), name)
	}
	return s, s.dimension.FindValue(event.AsBytes(value)), nil
}

// parseAt returns the bucket that the at parameter names in a window.
func (w *boardWindow) parseAt(text string) (int32, error) {
	if _, isRecurring := w.Window.Window.(window.Recurring); !isRecurring || !w.isViewOfDays && w.charts == nil {
		return 0, newParameterError("at cannot be used with window %q: it needs hour, day, week, month, year or a window of days such as 7d", w.Name)
	}
	if w.isViewOfDays {
		return calendar.ParseDay("at", text)
	}
	t, ok := calendar.ParseTime([]byte(strings.ReplaceAll(text, " ", "+"))) // in a URL, an unescaped + arrives as a space
	if !ok || t < api.MinTime || t >= api.MaxTime {
		return 0, newParameterError("at %s must be an RFC 3339 time such as 2025-03-16T04:00:00+09:00, for window %q", api.Quote(text), w.Name)
	}
	return w.scale.BucketOf(t), nil
}

func (r reader) resolveSums(q *api.Query, s *selection, pin cursorPin, usesPrevious bool) (err error) {
	w, isLive := s.window, false
	switch {
	case w == nil:
		s.scale = &r.Calendar
		s.buckets, err = calendar.ParseDays(q.From, q.To)
	case q.At != "":
		var bucket int32
		bucket, err = w.parseAt(q.At)
		if err == nil {
			s.scale, s.buckets = w.scale, w.ranged.RangeAt(&r.Calendar, bucket)
		}
	case w.ranged == nil || w.isAllTime() && (s.scope.dimension == nil || r.RetainDays == 0):
		return nil
	case w.isAllTime(): // a dimension has no archive
		s.buckets, isLive = counter.Since(r.firstRetainedDay(r.Calendar.BucketOf(r.Now))), true
	default:
		s.scale, s.buckets = w.scale, w.ranged.RangeAt(&r.Calendar, w.scale.BucketOf(r.Now))
		isLive = true
	}
	if err != nil {
		return err
	}
	if s.isPinnable() && pin.days != (counter.Range{}) && pin.days != s.buckets {
		s.buckets, isLive = pin.days, false
	}
	isLive = isLive || w != nil && s.buckets == w.ranged.RangeAt(&r.Calendar, w.scale.BucketOf(r.Now))
	s.sum, err = r.getRangeSum(s, s.buckets, isLive, false)
	if err == nil && usesPrevious {
		s.previousSum, err = r.getRangeSum(s, w.ranged.(window.Recurring).Previous(&r.Calendar, s.buckets), isLive, true)
	}
	return err
}

func (r reader) getRangeSum(s *selection, buckets counter.Range, isLive, isPrevious bool) (*cachedSum, error) {
	key := sumKey{timeline: s.scope.timelineOf(s.window), buckets: buckets}
	if isLive {
		key = sumKey{timeline: key.timeline, liveWindow: s.window, isPrevious: isPrevious}
	}
	if !isLive || s.window.isSeason() || isPrevious && !s.window.isViewOfDays && !s.window.KeepsPrevious {
		if err := r.checkReadable(s.window, buckets); err != nil {
			return nil, err
		}
	}
	return r.getSum(s.scope, key, buckets)
}

// checkReadable refuses a range of a window's buckets, or of days if w is nil, that has expired.
func (r reader) checkReadable(w *boardWindow, buckets counter.Range) error {
	if w != nil && !w.isViewOfDays {
		store := r.itemScope().findStore(w.Name).buckets
		if store.Keeps(buckets.From, r.Now) {
			return nil
		}
		return api.ErrInvalid.New("beyond_retain", "%s is before %s, from which window %q has counts",
			calendar.FormatTime(w.scale.StartOf(buckets.From)), calendar.FormatTime(r.Now-store.Lifetime()), w.Name)
	}
	first := r.firstReadableDay(r.Now)
	if w != nil && w.isSeason() && !w.charts.WillBeFinal(buckets.From, r.Now, r.droppedBeforeDay) {
		first = r.firstCompleteDay() // retain keeps a season's days until its chart is final
	}
	if buckets.From < first {
		return r.newBeyondRetainError(buckets.From, first)
	}
	return nil
}
