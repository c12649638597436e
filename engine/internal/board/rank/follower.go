package rank

import (
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// A follower keeps something that is derived from a list current. It visits
// every row once, by pages or by candidates, and then each row that the feeds report.
type follower struct {
	list  *List
	epoch int64

	positions [2]uint64 // in each feed
	feedIndex int       // of the rows that catchUp is visiting
	// Rows that writers added while a read had yielded are not charged to it,
	// or it might never catch up. yieldHeads is where those rows begin.
	yieldHeads [2]uint64

	isStarted      bool
	isUnfinished   bool   // the last refresh yielded
	lastReadID     uint64 // of the last refresh
	usesCandidates bool
	candidateCount int

	pageCount      int      // at the start
	unscannedCount int      // of those pages
	pending        []uint32 // rows to visit after the scan; read from the end
}

const blockSize = counter.BlockSize

// isStale reports whether starting again is necessary, or cheaper than catching up.
func (f *follower) isStale() bool {
	if !f.isStarted || f.epoch != f.list.epoch {
		return true
	}
	for i, feed := range f.list.Feeds {
		if !feed.Ring.Reaches(f.positions[i]) || f.usesCandidates && feed.Ring.Head()-f.positions[i] > 256+4*uint64(f.candidateCount) {
			return true
		}
	}
	return false
}

// rewind skips the changes so far, and leaves no row to visit.
func (f *follower) rewind(budget *Budget) {
	if f.isStarted && (f.isUnfinished || f.lastReadID == budget.ReadID) {
		budget.RecordRestart()
	}
	f.isStarted, f.isUnfinished, f.epoch = true, false, f.list.epoch
	for i, feed := range f.list.Feeds {
		f.positions[i] = feed.Ring.Head()
	}
	f.pending, f.unscannedCount = nil, 0
}

// restart leaves every row to visit.
func (f *follower) restart(budget *Budget) {
	f.rewind(budget)
	f.pending, f.usesCandidates = f.list.findCandidates()
	f.pending, f.candidateCount, f.pageCount = slices.Clip(f.pending), len(f.pending), f.list.pageCount()
	if !f.usesCandidates {
		f.unscannedCount = f.pageCount
	}
}

// catchUp passes the changed rows to visit, a block at a time, and reports whether it reached the end.
func (f *follower) catchUp(budget *Budget, visit func(rows []uint32)) bool {
	for i, feed := range f.list.Feeds {
		head := feed.Ring.Head()
		unchargedUntil := f.positions[i]
		if f.isUnfinished {
			unchargedUntil += head - f.yieldHeads[i]
		}
		f.yieldHeads[i], f.feedIndex = head, i
		var repeats *repeatFilter
		if head-f.positions[i] >= minFilteredRows {
			repeats = repeatFilters.Get().(*repeatFilter)
			defer repeats.release()
		}
		for f.positions[i] < head {
			spent, isUncharged := budget.spent, f.positions[i] < unchargedUntil
			if !isUncharged && budget.IsExhausted() {
				return false
			}
			rows := feed.Ring.Read(f.positions[i], blockSize)
			f.positions[i] += uint64(len(rows))
			budget.Charge(costPerLookup * len(rows))
			if repeats != nil {
				rows = repeats.apply(rows)
			}
			if feed.Translate != nil {
				rows = translateRows(rows, feed.Translate)
			}
			visit(rows)
			if isUncharged {
				budget.spent = spent
			}
		}
	}
	return true
}

func translateRows(rows []uint32, translate func(uint32) (uint32, bool)) (translated []uint32) {
	for _, row := range rows {
		if target, ok := translate(row); ok {
			translated = append(translated, target)
		}
	}
	return translated
}

// scanPages calls scan for each page until it returns true for it, and reports whether all are done.
func (f *follower) scanPages(budget *Budget, scan func(page int) (isDone bool)) bool {
	for ; f.unscannedCount > 0; f.unscannedCount-- {
		// Scores often rise or fall with the row. Permuting the pages keeps that from churning a head.
		const prime = 2654435761
		if budget.IsExhausted() || !scan(int(uint64(f.unscannedCount)*prime%uint64(f.pageCount))) {
			return false
		}
	}
	return true
}

// visitPending passes the pending rows to visit, a block at a time, and reports whether none is left.
func (f *follower) visitPending(budget *Budget, visit func(rows []uint32)) bool {
	for len(f.pending) > 0 {
		if budget.IsExhausted() {
			return false
		}
		split := max(0, len(f.pending)-blockSize)
		budget.Charge(costPerLookup * blockSize)
		visit(f.pending[split:])
		f.pending = f.pending[:split]
	}
	f.pending = nil
	return true
}

// endRefresh records how a refresh ended, and returns its error.
func (f *follower) endRefresh(budget *Budget, isFinished bool) error {
	f.isUnfinished, f.lastReadID = !isFinished, budget.ReadID
	if isFinished {
		return nil
	}
	return ErrYield
}
