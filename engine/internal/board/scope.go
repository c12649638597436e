package board

import (
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/board/window"
	"github.com/rankd/rankd/engine/internal/codec"
)

// A scope is every count of one set of rows: the board's items, or the
// (item, value) pairs of one dimension. Both kinds are counted, expired, saved
// and ranked by the same code. A dimension has no archive, so that its values
// expire with retain.
type scope struct {
	rows    *item.Names
	history aggregate.History
	stores  []windowStore
	changed counter.DirtyRing
	router  *rank.Router // a cache, over changed
	// forgotten folds, by day, those values of remembered days that have no record.
	forgotten    aggregate.Values
	needsRecount bool // between the steps of a redefinition

	// The rest is zero for the items.
	dimension     *item.Dimension
	name          string
	slot          int    // in a record's Dimensions
	generation    uint32 // of the definition that added it
	completeAfter int64  // the time after which it has had every event
}

// windowStore is a window's own state in one scope.
type windowStore struct {
	window.Store
	owner   *boardWindow
	timed   window.Timed    // Store, or nil if it has another type
	buckets *window.Buckets // likewise
}

func newDimensionScope(name string, items *item.Table) *scope {
	dimension := item.NewDimension(items)
	return &scope{rows: &dimension.Pairs, dimension: dimension, name: name}
}

// configure gives the scope a store for each of l's windows that needs one,
// keeping those whose window remains.
func (s *scope) configure(l *layout, toleratesSkew bool) {
	s.history.Configure(len(l.weights), l.Operator, l.HasAllTime && (s.dimension == nil || l.RetainDays == 0))
	s.forgotten.Operator = l.Operator
	var stores []windowStore
	for _, w := range l.windows {
		if w.isViewOfDays {
			continue
		}
		store := windowStore{owner: w, Store: w.NewStore()}
		if old := s.findStore(w.Name); old != nil {
			store.Store = old.Store
		}
		store.Configure(window.Settings{
			Calendar: &l.Calendar, Weights: l.weights, Operator: l.Operator, KeepsPrevious: w.KeepsPrevious,
			RetainDays: l.RetainDays, CloseAfter: l.CloseAfter, Changed: &s.changed, ToleratesSkew: toleratesSkew,
		})
		store.timed, _ = store.Store.(window.Timed)
		store.buckets, _ = store.Store.(*window.Buckets)
		stores = append(stores, store)
	}
	s.stores = stores
}

func (s *scope) findStore(windowName string) *windowStore {
	for i := range s.stores {
		if s.stores[i].owner.Name == windowName {
			return &s.stores[i]
		}
	}
	return nil
}

// timelineOf returns the buckets of a ranged window, or the days if w is nil.
func (s *scope) timelineOf(w *boardWindow) *aggregate.Timeline {
	if w == nil || w.isViewOfDays {
		return &s.history.Days
	}
	return &s.findStore(w.Name).buckets.Timeline
}

// notStored stands for a day whose counts are neither kept nor archived.
const notStored = aggregate.Archived + 1

// add counts an event on a day, which may be Archived or notStored, and
// reports whether it may be the row's first.
func (s *scope) add(day int32, e *aggregate.Event, now int64) (mayBeFirst bool) {
	mayBeFirst = day == notStored || s.history.Add(day, e)
	for i := range s.stores {
		s.stores[i].Add(e, now)
	}
	s.changed.Add(e.Row)
	return mayBeFirst
}

// skip follows an event that has no value of this dimension, so that a lastN
// window covers the board's last N events and not the dimension's.
func (s *scope) skip(at, now int64) {
	for i := range s.stores {
		if ring, ok := s.stores[i].Store.(*window.Ring); ok {
			ring.Add(&aggregate.Event{At: at}, now)
		}
	}
}

// subtract removes an event from a day that has it, and as much of it as is
// found from each window that existed in the given generation.
func (s *scope) subtract(day int32, e aggregate.Event, generation uint32) {
	if day != notStored {
		s.history.Subtract(day, &e)
	}
	for _, store := range s.stores {
		for rest := e; rest.Count > 0 && store.owner.generation <= generation; {
			subtracted := store.Subtract(&rest)
			if subtracted == 0 {
				break
			}
			rest.Count -= subtracted
		}
	}
	s.changed.Add(e.Row)
}

func (s *scope) eraseRow(row uint32) {
	s.history.EraseRow(row)
	s.forgotten.Erase(row, counter.All())
	for _, store := range s.stores {
		store.EraseRow(row)
	}
	s.changed.Add(row)
}

// eraseRows is eraseRow for each of rows. It takes a run of rows on one page
// together, once that costs less than searching every bucket for each.
func (s *scope) eraseRows(rows []uint32) {
	const minRunLength = 16
	for len(rows) > 0 {
		page, runLength := counter.PageOf(rows[0]), 1
		for runLength < len(rows) && counter.PageOf(rows[runLength]) == page {
			runLength++
		}
		if runLength >= minRunLength {
			s.erasePageRows(page, rows[:runLength])
		} else {
			for _, row := range rows[:runLength] {
				s.eraseRow(row)
			}
		}
		rows = rows[runLength:]
	}
}

func (s *scope) erasePageRows(page int, rows []uint32) {
	var set counter.RowSet
	for _, row := range rows {
		set.Add(row)
		s.changed.Add(row)
	}
	s.history.EraseRows(page, &set)
	s.forgotten.EraseRows(page, &set)
	for _, store := range s.stores {
		store.EraseRows(page, &set)
	}
}

// prefetch loads into the processor's cache what counting these rows will touch.
func (s *scope) prefetch(rows []uint32) {
	s.history.Totals.Prefetch(rows)
	s.history.Days.Prefetch(rows)
	for i := range s.stores {
		s.stores[i].Prefetch(rows)
	}
}

func (s *scope) advance(now int64) {
	for i := range s.stores {
		if timed := s.stores[i].timed; timed != nil {
			timed.Advance(now)
		}
	}
}

// dropForgotten deletes the forgotten values of the days before firstKept.
func (s *scope) dropForgotten(firstKept int32) {
	for day, pageCount := range s.forgotten.Buckets(counter.Before(firstKept)) {
		for page := range pageCount {
			s.forgotten.Drop(day, page)
		}
	}
}

// compact frees the memory of changes that have not been merged, and reports whether more is waiting.
func (s *scope) compact(costLimit int) (hasMore bool) {
	return s.history.Archive.Compact(costLimit) || s.history.Days.Compact(costLimit) || s.forgotten.Compact(costLimit) ||
		slices.ContainsFunc(s.stores, func(store windowStore) bool { return store.buckets != nil && store.buckets.Compact(costLimit) })
}

// clear empties a dimension's scope, so that the next save reports every chunk.
func (s *scope) clear() {
	s.dimension.Clear()
	s.history.Days.DropBefore(counter.All().To)
	s.dropForgotten(counter.All().To)
	for _, store := range s.stores {
		store.Clear()
	}
}

// prefix is where a window's store is saved in its scope. A window that also has charts leaves chunkWindow to them.
func (store *windowStore) prefix() string {
	if store.owner.charts != nil {
		return newPartPrefix(chunkChartedStore, store.owner.generation, store.owner.Name)
	}
	return store.owner.prefix()
}

func (s *scope) prefix() string {
	if s.dimension == nil {
		return ""
	}
	return newPartPrefix(chunkDimension, s.generation, s.name)
}

func (s *scope) save(put chunk.Put) {
	if s.dimension != nil {
		s.dimension.Save(put)
	}
	s.history.Days.Save(chunk.WithPrefix(chunkDays, put))
	s.history.Archive.Save(chunk.WithPrefix(chunkArchive, put))
	s.forgotten.Save(chunk.WithPrefix(chunkForgotten, put))
	for _, store := range s.stores {
		store.Save(chunk.WithPrefix(store.prefix(), put))
	}
}

// load restores a chunk, and reports false if key is not one that save writes.
func (s *scope) load(key string, r *codec.Reader, shape counter.Shape) bool {
	if key == "" {
		return false
	}
	shape.Rows = s.rows.LoadedRows()
	switch key[:1] {
	case chunkDays:
		s.history.Days.Load(key[1:], r, shape)
		return true
	case chunkArchive:
		shape.Buckets = counter.Only(0)
		s.history.Archive.Load(key[1:], r, shape)
		return true
	case chunkForgotten:
		s.forgotten.Load(key[1:], r, shape)
		return true
	}
	for _, store := range s.stores {
		if rest, ok := strings.CutPrefix(key, store.prefix()); ok {
			store.Load(rest, r, shape)
			return true
		}
	}
	return s.dimension != nil && s.dimension.Load(key, r)
}

// itemOf returns the item of a row in use.
func (s *scope) itemOf(row uint32) uint32 {
	if s.dimension != nil {
		return s.dimension.ItemOf(row)
	}
	return row
}
