package aggregate

import (
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// RangeSum is a cached [Sum] of a range of a timeline's buckets. It moves to a
// new range a page at a time, so that a long move can be spread over many
// acquisitions of the board's lock while writers keep every page correct.
type RangeSum struct {
	Sum
	held     []counter.Range // by page: the buckets that Sum includes there
	target   counter.Range
	nextPage int // the pages before this one hold target
}

// SetRange starts a move, and reports whether buckets is a different range.
func (s *RangeSum) SetRange(buckets counter.Range) (isChange bool) {
	if s.target == buckets {
		return false
	}
	s.target, s.nextPage = buckets, 0
	s.Epoch++
	return true
}

// IsFilled reports whether the first pageCount pages hold the range.
func (s *RangeSum) IsFilled(pageCount int) bool { return s.nextPage >= pageCount }

func (s *RangeSum) holds(bucket int32, row uint32) bool {
	page := counter.PageOf(row)
	return page < len(s.held) && s.held[page].Has(bucket)
}

// Attach returns a sum of no buckets, which the timeline updates until [Timeline.Detach].
func (t *Timeline) Attach(slotCount int) *RangeSum {
	sum := &RangeSum{Sum: NewSum(slotCount)}
	t.sums = append(t.sums, sum)
	return sum
}

// Detach stops updating sum.
func (t *Timeline) Detach(sum *RangeSum) {
	t.sums = slices.DeleteFunc(t.sums, func(attached *RangeSum) bool { return attached == sum })
}

// FillPage brings the next page of sum to its range, and returns how many records that read.
func (t *Timeline) FillPage(sum *RangeSum) (cost int) {
	cost = t.movePage(sum, sum.nextPage, sum.target)
	sum.nextPage++
	return cost
}

func (t *Timeline) movePage(sum *RangeSum, page int, to counter.Range) (cost int) {
	sum.held = counter.Extend(sum.held, page)
	from := sum.held[page]
	sum.held[page] = to
	leavingCount, stayingCount := int64(to.From)-int64(from.From), int64(from.To)-int64(to.From)
	if 0 <= leavingCount && leavingCount < stayingCount && from.To <= to.To {
		for _, aggregator := range t.aggregators {
			cost += aggregator.Slide(&sum.Sum, page, from, to)
		}
		return cost
	}
	if sum.Counts.HasPage(page) {
		isRefilled := t.counts.CountTerms(page, to) > 0
		sum.Counts.ClearPage(page, isRefilled)
		if isRefilled {
			clear(sum.Values.Page(page))
		} else {
			sum.Values.Free(page)
		}
	}
	return t.fold(&sum.Sum, page, to)
}

func (t *Timeline) fold(sum *Sum, page int, buckets counter.Range) (cost int) {
	for _, aggregator := range t.aggregators {
		cost += aggregator.Fold(sum, page, buckets)
	}
	return cost
}
