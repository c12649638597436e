package board

import (
	"math"
	"math/bits"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/window"
)

// itemTotal is how much of [api.MaxItemTotal] an item has used. Keeping under
// it is what lets every score be an exact int64 of millionths.
type itemTotal struct {
	count     uint64
	weighted  uint64 // the sum of |weight| x count in millionths, saturating
	magnitude uint64 // on a sum board, the sum of |value| in millionths
}

func abs(n int64) int64 { return max(n, -n) }

func (t *itemTotal) addCount(count, weight int64) {
	high, low := bits.Mul64(uint64(count), uint64(abs(weight)))
	sum, carry := bits.Add64(t.weighted, low, 0)
	if high|carry != 0 {
		sum = math.MaxUint64
	}
	t.count, t.weighted = t.count+uint64(count), sum
}

func (t *itemTotal) exceedsLimit() bool {
	return t.count > api.MaxItemTotal || max(t.weighted, t.magnitude) > event.MaxValue
}

func (l *layout) sumsValues() bool { return l.HasValues && l.Operator == aggregate.Add }

// restoreBounds derives countBound and magnitudeBound after a load.
func (b *Board) restoreBounds() {
	items := b.itemScope()
	b.countBound = items.history.Days.LoadedTotal() + items.history.Archive.LoadedTotal()
	for _, store := range items.stores {
		if loaded, ok := store.Store.(interface{ LoadedTotal() float64 }); ok {
			b.countBound += loaded.LoadedTotal()
		}
	}
	for row := uint32(0); b.sumsValues() && int(row) < b.items.RowCount(); row++ {
		b.magnitudeBound = max(b.magnitudeBound, b.magnitudes.Get(row))
	}
}

// isNearLimit reports whether count more could take any item past the limit.
// It errs towards true, and lets nearly every request skip the exact check.
func (b *Board) isNearLimit(count int64, weights []int64) bool {
	maxWeight := int64(event.Unit)
	for _, weight := range weights {
		maxWeight = max(maxWeight, abs(weight))
	}
	return (b.countBound+float64(count))*float64(maxWeight) > event.MaxValue/2
}

// getItemTotal takes each count from wherever it is largest, since a lastN
// window may hold events whose days were dropped.
func (b *Board) getItemTotal(row uint32, weights []int64) (total itemTotal) {
	items := b.itemScope()
	for slot, weight := range weights {
		count := items.history.Totals.Counts.Get(row, slot)
		for _, store := range items.stores {
			if ring, ok := store.Store.(*window.Ring); ok {
				count = max(count, ring.Counts().Get(row, slot))
			} else if store.buckets != nil && b.version < 2 { // where an undo could take from the day alone
				count = max(count, store.buckets.Counts().SumRow(row, counter.All())[slot])
			}
		}
		total.addCount(count, weight)
	}
	total.magnitude = uint64(b.magnitudes.Get(row))
	return total
}

func newLimitError(cause string, id []byte) error {
	return api.ErrInvalid.New("item_total_limit", "%s would take item %s past the limit of 9e12 (%d) on its count, and on its sum of absolute weight x count or of absolute values",
		cause, api.Quote(id), int64(api.MaxItemTotal))
}

// checkWeights refuses weights under which an item would be past the limit.
func (b *Board) checkWeights(weights []int64) error {
	if !b.isNearLimit(0, weights) {
		return nil
	}
	for row := range b.items.AllRows() {
		if total := b.getItemTotal(row, weights); total.exceedsLimit() {
			return newLimitError("these weights", b.items.Name(row))
		}
	}
	return nil
}

// checkItemTotals refuses a batch that would take an item past the limit if all of it counted.
func (b *Board) checkItemTotals(events []checkedEvent) error {
	totals := make(map[string]*itemTotal, len(events))
	for i := range events {
		e := &events[i]
		if e.Fields.Has(event.IsUndo) {
			continue
		}
		total := totals[string(e.Item)]
		if total == nil {
			total = new(itemTotal)
			if row, isKnown := b.items.Find(e.Item); isKnown {
				*total = b.getItemTotal(row, b.weights)
			}
			totals[string(e.Item)] = total
		}
		total.addCount(e.Count, e.eventType.Weight)
		if b.sumsValues() {
			total.magnitude += uint64(abs(e.Value))
		}
		if total.exceedsLimit() {
			return newLimitError("this request", e.Item)
		}
	}
	return nil
}

// addMagnitude changes an item's total of absolute values.
func (b *Board) addMagnitude(row uint32, delta int64) {
	magnitude := max(0, b.magnitudes.Get(row)+delta)
	b.magnitudes.Set(row, magnitude)
	b.magnitudeBound = max(b.magnitudeBound, magnitude)
}
