package rank

import (
	"errors"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
)

// ErrYield asks the caller to release the board's lock, so that writers can
// proceed, and then to repeat the read.
var ErrYield = errors.New("board: the read yielded")

// Work is measured in estimated nanoseconds, since a board has no clock.
const (
	// maxAttemptCost is how much work one attempt may do.
	maxAttemptCost = 1_000_000

	costPerCell     = 6
	costPerLookup   = 25
	costPerLoad     = 120
	costPerTreeEdit = 600
	costPerPage     = 500
	costPerLeaf     = 8000
)

// Budget limits the work of each attempt of one read.
type Budget struct {
	// ReadID tells one read of a board from another.
	ReadID uint64

	spent        int
	restartCount int
}

// NewUnlimitedBudget returns a budget that is never exhausted.
func NewUnlimitedBudget() *Budget { return &Budget{restartCount: 63} }

// BeginAttempt renews the budget.
func (b *Budget) BeginAttempt() { b.spent = 0 }

// Charge records work.
func (b *Budget) Charge(cost int) { b.spent += cost }

// IsExhausted reports whether the attempt should yield.
func (b *Budget) IsExhausted() bool { return b.spent>>b.restartCount >= maxAttemptCost }

// RecordRestart records that concurrent changes invalidated this read's work. It doubles the work
// of later attempts, so that the read must finish.
func (b *Budget) RecordRestart() { b.restartCount++ }

// Fill brings sum to its range for pageCount pages, or returns [ErrYield].
func (b *Budget) Fill(timeline *aggregate.Timeline, sum *aggregate.RangeSum, pageCount int) error {
	for !sum.IsFilled(pageCount) {
		if b.IsExhausted() {
			return ErrYield
		}
		b.Charge(costPerPage + costPerCell*timeline.FillPage(sum))
	}
	return nil
}
