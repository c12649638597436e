package board

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/formula"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/board/schema"
	"github.com/rankd/rankd/engine/internal/board/window"
	"github.com/rankd/rankd/engine/internal/codec"
)

func (r reader) newList(q *api.Query, s *selection) (*cachedList, error) {
	list, err := r.newRowList(q, s)
	if err != nil {
		return nil, err
	}
	cached := &cachedList{key: s.listKey, list: list}
	cached.key.tag = strings.Clone(s.tag)
	if q.GroupBy != "" {
		if _, isNumeric := list.Scorer.(rank.Numeric); !isNumeric || r.Operator.IsSelection() {
			return nil, newParameterError("group_by sums scores, so it needs a board with aggregate count or sum, and a window that is not a formula")
		}
		const bytesPerMember = 16
		if err := r.reserve(int64(s.scope.rows.RowCount())*bytesPerMember + s.scope.history.Totals.Size()); err != nil {
			return nil, err
		}
		cached.groups, cached.list = rank.NewGroups(list, q.GroupBy+":", r.newTagGetter(s.scope))
	}
	cached.head, cached.routeKey = rank.NewIndex(cached.list), r.findRouteKey(q, s)
	if cached.routeKey != "" {
		list.Feeds[0] = r.getRouter(s.scope).Subscribe(cached.routeKey)
	}
	return cached, nil
}

// findRouteKey returns the dimension value or the tag that every row of a list has, if few rows have it.
func (b *Board) findRouteKey(q *api.Query, s *selection) string {
	if dimension := s.scope.dimension; dimension != nil {
		if _, value, _ := strings.Cut(q.Dimension, ":"); len(dimension.PairsOf(s.value)) <= rank.MaxRoutedRows {
			return strings.Clone(value)
		}
		return ""
	}
	for _, tag := range append([]string{q.Tag}, q.Tags...) {
		if tag != "" && len(b.items.RowsWithTag(tag)) <= rank.MaxRoutedRows {
			return strings.Clone(tag)
		}
	}
	return ""
}

func (b *Board) getRouter(s *scope) *rank.Router {
	if s.router != nil {
		return s.router
	}
	items := &b.items
	s.router = rank.NewRouter(&s.changed, func(row uint32, visit func(key []byte)) {
		if s.dimension == nil {
			for tags := codec.NewReader(items.Tags.Get(row)); tags.More(); {
				visit(tags.Bytes())
			}
		} else if s.rows.Has(row) {
			visit(s.dimension.ValueOf(row))
		}
	})
	return s.router
}

// newRowList describes the ranking of a scope's rows.
func (r reader) newRowList(q *api.Query, s *selection) (*rank.List, error) {
	filters, err := r.newFilters(q, s.pinnedMinute)
	if err != nil {
		return nil, err
	}
	weights, err := r.parseWeights(q.Weights, s.eventType)
	if err != nil {
		return nil, err
	}
	sum := &s.scope.history.Totals
	if s.sum != nil {
		sum = &s.sum.Sum
	}
	list := r.newItemList(s.scope, sum, filters)
	input := r.newScorer(sum, weights, s.eventType)
	if s.window != nil && s.window.ranged == nil {
		input, list.Stamps = s.scope.findStore(s.window.Name).Store.(window.Scoring).NewScorer(weights), nil
	}
	if s.eventType != nil && input.Counts() == nil {
		return nil, newParameterError("type cannot be used with window %q, because it keeps no counts: choose another window", s.name)
	}
	if s.eventType != nil && r.HasValues {
		list.IsAscending = false
		if r.Operator.IsSelection() {
			list.Stamps = nil // they say when a value was reached, not a count
		}
	}
	list.Scorer = input
	if dimension := s.scope.dimension; dimension != nil {
		value := s.value
		list.Rows, list.Filters = dimension, []rank.RowFilter{&rank.DimensionValue{Dimension: dimension, Value: value, ItemFilters: filters}}
		list.Feeds[1].Translate = func(itemRow uint32) (uint32, bool) { return dimension.FindPair(itemRow, value) }
	}
	program, err := r.getProgram(q, s)
	if program != nil {
		list.Scorer, list.IsAscending, list.Stamps = r.newFormulaScorer(program, input, weights, s), false, nil
	}
	return list, err
}

// newItemList returns a list in the board's order, with no scorer yet.
func (b *Board) newItemList(s *scope, sum *aggregate.Sum, filters []rank.RowFilter) *rank.List {
	list := &rank.List{Rows: s.rows, Feeds: []rank.Feed{{Ring: &s.changed}, {Ring: &b.items.Changed}}, Filters: filters, IsAscending: b.IsAscending}
	if b.TiesFirst {
		list.Stamps = &sum.Values
	}
	return list
}

// newScorer returns the scorer of a sum: by one type's count if onlyType is not nil.
func (l *layout) newScorer(sum *aggregate.Sum, weights []int64, onlyType *eventType) rank.Numeric {
	if l.HasValues && onlyType == nil {
		return rank.NewValue(sum)
	}
	return rank.NewWeighted(sum, weights)
}

func (r reader) newFormulaScorer(program *formula.Program, input rank.Numeric, weights []int64, s *selection) rank.Scorer {
	scorer := &rank.Formula{Program: program, Input: input, Items: &r.items, Clock: rank.AgeClock{PinnedMinute: s.pinnedMinute}}
	for _, t := range r.types {
		scorer.Slots = append(scorer.Slots, t.slot)
	}
	for _, typeIndex := range program.Uses.Types {
		if slot := scorer.Slots[typeIndex]; weights[slot] == 0 && s.eventType == nil {
			scorer.UnweightedSlots = append(scorer.UnweightedSlots, slot)
		}
	}
	if s.previousSum != nil {
		scorer.Previous = r.newScorer(&s.previousSum.Sum, weights, s.eventType)
	}
	if s.scope.dimension != nil {
		scorer.ItemOf = s.scope.dimension.ItemOf
	}
	return scorer
}

// parseWeights returns the weights by slot, after overrides such as "like:5", or those that select one type.
func (b *Board) parseWeights(overrides []string, onlyType *eventType) ([]int64, error) {
	if onlyType != nil {
		weights := make([]int64, len(b.weights))
		weights[onlyType.slot] = event.Unit
		return weights, nil
	}
	if len(overrides) == 0 {
		return b.weights, nil
	}
	weights := slices.Clone(b.weights)
	for _, override := range overrides {
		name, number, _ := strings.CutLast(override, ":")
		t := b.findType([]byte(name))
		if t == nil || b.HasValues {
			return nil, newParameterError("weight %s must be a type and a number, such as like:5, on a board that counts events", api.Quote(override))
		}
		parsed, err := strconv.ParseFloat(number, 64)
		weight, ok := schema.ToMillionths(parsed)
		if err != nil || !ok {
			return nil, newParameterError("weight %s %s", api.Quote(override), schema.WeightRule)
		}
		weights[t.slot] = weight
	}
	return weights, b.checkWeights(weights)
}

func cloneStrings(texts []string) []string {
	clones := make([]string, len(texts))
	for i, text := range texts {
		clones[i] = strings.Clone(text)
	}
	return clones
}

// newFilters returns the filters on items that a query asks for, cheapest first.
func (b *Board) newFilters(q *api.Query, pinnedMinute int64) ([]rank.RowFilter, error) {
	items := &b.items
	filters := []rank.RowFilter{rank.Visible{Items: items}}
	if q.MaxAge != "" {
		limit, ok := calendar.ParseDuration(q.MaxAge)
		if !ok {
			return nil, newParameterError(`max_age %s must be a duration such as "6h" or "7d", up to %d days`, api.Quote(q.MaxAge), api.MaxDays)
		}
		filters = append(filters, &rank.MaxAge{Items: items, Limit: limit, Clock: rank.AgeClock{PinnedMinute: pinnedMinute}})
	}
	for _, tag := range append([]string{q.Tag}, q.Tags...) {
		if tag != "" {
			filters = append(filters, &rank.AnyTag{Items: items, Tags: []string{strings.Clone(tag)}})
		}
	}
	if len(q.AnyTags) > 0 {
		filters = append(filters, &rank.AnyTag{Items: items, Tags: cloneStrings(q.AnyTags)})
	}
	if len(q.ExcludeTags) > 0 {
		excluded := &rank.AnyTag{Items: items, Tags: cloneStrings(q.ExcludeTags)}
		filters = append(filters, rank.Func(func(row uint32) bool { return !excluded.Keep(row) }))
	}
	if len(q.ExcludeItems) > 0 && q.GroupBy != "" { // otherwise a view omits them, with no index of its own
		excluded := map[string]bool{}
		for _, id := range cloneStrings(q.ExcludeItems) {
			excluded[id] = true
		}
		filters = append(filters, rank.Func(func(row uint32) bool { return items.Has(row) && !excluded[string(items.Name(row))] }))
	}
	return filters, nil
}

func (b *Board) newTagGetter(s *scope) func(row uint32) []byte {
	return func(row uint32) []byte { return b.items.Tags.Get(s.itemOf(row)) }
}
