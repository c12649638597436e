package rank

import (
	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/zset"
)

// Rows is the set of rows that a list draws from.
type Rows interface {
	zset.NameSource
	RowCount() int
}

// Feed is a source of changed rows.
type Feed struct {
	Ring *counter.DirtyRing
	// Translate, unless nil, maps a row of the ring to a row of the list.
	Translate func(row uint32) (uint32, bool)

	router *Router // that fills Ring, or nil
}

// List describes a ranking. Equal keys rank by descending name.
type List struct {
	Rows    Rows
	Feeds   []Feed
	Scorer  Scorer
	Filters []RowFilter

	IsAscending bool
	// Stamps, unless nil, makes equal keys rank by earliest stamp instead.
	Stamps *counter.Grid[aggregate.Cell]

	epoch int64
}

// SetTime must precede each attempt to read the list.
func (l *List) SetTime(now int64) {
	l.epoch = l.Scorer.SetTime(now) + setFiltersTime(l.Filters, now)
	for _, feed := range l.Feeds {
		if feed.router != nil {
			feed.router.flush(l.Rows.RowCount())
		} else {
			feed.Ring.Reserve(l.Rows.RowCount())
		}
	}
}

func setFiltersTime(filters []RowFilter, now int64) (epoch int64) {
	for _, filter := range filters {
		if timed, ok := filter.(Timed); ok {
			epoch += timed.SetTime(now)
		}
	}
	return epoch
}

func (l *List) pageCount() int { return (l.Rows.RowCount() + counter.PageRows - 1) / counter.PageRows }

// orient converts between a scorer's key and the key by which an index sorts.
func (l *List) orient(key uint64) uint64 {
	if l.IsAscending {
		return ^key
	}
	return key
}

func keepsRow(filters []RowFilter, row uint32) bool {
	for _, filter := range filters {
		if !filter.Keep(row) {
			return false
		}
	}
	return true
}

// evaluate returns the scorer's key for a row, and whether the row is on the list.
func (l *List) evaluate(row uint32) (key uint64, isListed bool) {
	if !keepsRow(l.Filters, row) {
		return 0, false
	}
	return l.Scorer.Key(row)
}

// evaluatePage is evaluate for a page. Filtering comes first, since a formula costs more.
func (l *List) evaluatePage(page int, keys *Keys, rows *counter.RowSet) (cost int) {
	rows.Fill()
	for _, filter := range l.Filters {
		cost += filter.KeepPage(page, rows)
	}
	return costPerPage + cost + l.Scorer.Keys(page, keys, rows)
}

// rowsPerCandidate is how many rows a scan covers for the cost of visiting one candidate.
const rowsPerCandidate = 8

// findCandidates returns a superset of the list's rows, if reading that is cheaper than a scan.
func (l *List) findCandidates() (candidates []uint32, ok bool) {
	limit := l.Rows.RowCount() / rowsPerCandidate
	for _, filter := range l.Filters {
		if selective, isSelective := filter.(Selective); isSelective {
			if rows := selective.Candidates(); len(rows) <= limit {
				candidates, ok, limit = rows, true, len(rows)
			}
		}
	}
	return candidates, ok
}
