// Package aggregate folds events into buckets of time, and buckets into windows.
//
// A [Timeline] stores one bucket for each day, hour or minute. What a bucket
// holds is decided by its aggregators: counts always, and distinct actors or
// values on a board that asks for them. A [Sum] is the dense result of folding
// a range of buckets. A [RangeSum] is a Sum that writers keep current and that
// moves with time. A [History] is the timeline of days plus its all-time Sum.
package aggregate

import (
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Event is an event that has passed the filters.
type Event struct {
	Row      uint32
	Slot     int
	Count    int64
	Value    int64  // in millionths
	At       int64  // the time at which it counts: StatedAt, or its arrival if that was earlier
	StatedAt int64  // as its sender gave it, which is how an undo names it
	Sequence uint64 // its order of arrival on the board
}

// Sum is each row's counts and value in some range of buckets.
type Sum struct {
	Counts counter.Matrix
	Values counter.Grid[Cell] // empty unless the timeline has an [Operator]
	// Epoch increases when the range moves, which changes rows that no write touched.
	Epoch int64
}

// NewSum returns a Sum of no buckets.
func NewSum(slotCount int) Sum {
	return Sum{Counts: counter.NewMatrix(slotCount), Values: counter.NewGrid[Cell](1)}
}

// Size is the sum's memory in bytes.
func (s *Sum) Size() int64 { return s.Counts.Size() + s.Values.Size() }

// Prefetch is [counter.Grid.Prefetch].
func (s *Sum) Prefetch(rows []uint32) {
	s.Counts.Prefetch(rows)
	if s.Values.PageCount() > 0 {
		s.Values.Prefetch(rows)
	}
}

// An Aggregator stores one quantity by bucket and row. Its methods work on a
// page of rows at a time, and those that fold return how many records they read.
//
// To add one, implement this interface, give [Timeline] a field that feeds it
// events, and list that field in Timeline.aggregators.
type Aggregator interface {
	// Fold adds a range of buckets to sum.
	Fold(sum *Sum, page int, buckets counter.Range) (cost int)
	// Slide moves sum from one range to a later one that overlaps it. An
	// aggregator that can subtract reads only the buckets that differ. Any
	// other folds the new range again.
	Slide(sum *Sum, page int, from, to counter.Range) (cost int)

	// DropRange deletes a page from a range of buckets.
	DropRange(page int, buckets counter.Range)
	// Compact is [counter.Table.Compact].
	Compact(costLimit int) (hasMore bool)

	Save(put chunk.Put)
	Load(key string, r *codec.Reader, shape counter.Shape)
}
