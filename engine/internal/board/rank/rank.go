// Package rank orders the rows of a board. Everything in it is a cache.
//
// A [List] says what to rank: a [Scorer] gives each row a sort key, and each
// [RowFilter] removes rows. An [Index] holds a list in order, either its head or
// all of it. A [View] is one request's reading of an index.
//
// Writers never sort. They add the rows that they change to a ring, and the next
// reader moves those rows in the index. A reader with much to do stops when its
// [Budget] is exhausted, so that its caller can let writers in, and resumes later.
package rank

import (
	"encoding/json"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// Keys is a sort key for each row of a page.
type Keys = [counter.PageRows]uint64

// A Scorer gives each row a sort key that increases with its score. A listed
// row's key is neither 0 nor the largest uint64.
//
// To add one, implement this interface and construct it in the board's newScorer.
type Scorer interface {
	// SetTime precedes each use. The epoch increases whenever keys may have
	// changed for rows that no writer reported.
	SetTime(now int64) (epoch int64)
	// Key returns a row's key, and whether the row is on the list.
	Key(row uint32) (key uint64, isListed bool)
	// Keys is Key for the given rows of a page. It removes the unlisted ones
	// from rows, and returns its cost in nanoseconds.
	Keys(page int, keys *Keys, rows *counter.RowSet) (cost int)
	// Format returns the score of a key as users see it.
	Format(key uint64) json.Number
	// Counts returns the counts behind the scores, or nil if there are none.
	Counts() *counter.Matrix
}

// Numeric is a [Scorer] whose scores can be the input of a formula or a group.
type Numeric interface {
	Scorer
	Float(key uint64) float64
}

// Decaying is a [Scorer] whose scores all fall as time passes, while their keys stay constant.
type Decaying interface {
	// Thresholds returns the lowest key that is listed now, and a somewhat
	// higher one, below which an index should expect rows to leave soon.
	Thresholds() (minKey, watchKey uint64)
	// Rebase converts a key from an earlier epoch to the current one.
	Rebase(key uint64, epoch int64) uint64
	// FreezeFormat returns Format as it is now, which needs no lock. Other scorers' Format never needs one.
	FreezeFormat() func(key uint64) json.Number
}

// A RowFilter decides which rows may be on a list.
//
// To add one, implement this interface and construct it in the board's newFilters.
type RowFilter interface {
	Keep(row uint32) bool
	// KeepPage removes from rows those of a page that Keep refuses, and returns its cost in nanoseconds.
	KeepPage(page int, rows *counter.RowSet) (cost int)
}

// Selective is a [RowFilter] that can enumerate a superset of its rows, which avoids a scan.
type Selective interface {
	// Candidates may hold duplicates. The index does not change the slice.
	Candidates() []uint32
}

// Timed is a [RowFilter] that depends on the time. SetTime is as in [Scorer].
type Timed interface {
	SetTime(now int64) (epoch int64)
}
