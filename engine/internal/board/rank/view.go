package rank

import (
	"iter"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/item"
)

// View is an index less the rows that one request omits, so that a request
// with its own exclusions needs no index of its own. An offset counts the rows
// that remain, from 0.
//
// The index may hold too few rows to answer. The view then returns invalid results and
// sets RequiredRanks, and the caller repeats the request on a deeper index.
type View struct {
	// RequiredRanks is 0 while every answer has been valid.
	RequiredRanks int

	index    *Index
	total    int
	end      int   // positions from here on are out of reach
	excluded []int // positions, ascending

	// With admit, rows are classified in order from the top.
	admit      func(row uint32) bool
	classified int   // positions so far
	dropped    []int // positions that are excluded or were refused, ascending
}

// NewView returns a view of a current index without the distinct excludedRows.
// admit, unless nil, is asked about each other row, best first and once, down
// to [api.MaxLimitPerDepth].
func NewView(index *Index, excludedRows []uint32, admit func(row uint32) bool) View {
	v := View{index: index, total: index.total, end: index.total, admit: admit}
	for _, row := range excludedRows {
		if !index.IsListed(row) {
			continue
		}
		v.total--
		if position, isHeld := index.findPosition(row); isHeld {
			v.excluded = append(v.excluded, position)
		}
	}
	slices.Sort(v.excluded)
	if admit == nil {
		v.dropped, v.classified = v.excluded, index.tree.Len()
	} else {
		v.end = min(v.end, api.MaxLimitPerDepth+len(v.excluded))
	}
	return v
}

// Total counts the rows that admit may refuse, and not the excluded ones.
func (v *View) Total() int { return v.total }

// classify continues until position rows are classified and keptCount are kept, or the list ends.
func (v *View) classify(position, keptCount int) {
	isDone := func() bool {
		return v.classified >= v.end || v.classified >= position && v.classified-len(v.dropped) >= keptCount
	}
	if isDone() {
		return
	}
	for _, row := range v.index.Rows(v.classified) {
		if _, isExcluded := slices.BinarySearch(v.excluded, v.classified); isExcluded || !v.admit(row) {
			v.dropped = append(v.dropped, v.classified)
		}
		v.classified++
		if isDone() {
			return
		}
	}
	v.RequiredRanks = max(v.RequiredRanks, position, keptCount+len(v.dropped), v.classified+1)
}

// countKept returns the number of rows that remain ahead of a position.
func (v *View) countKept(position int) int {
	position = min(position, v.end)
	v.classify(position, 0)
	droppedCount, _ := slices.BinarySearch(v.dropped, position)
	return position - droppedCount
}

// Clamp returns the lesser of rowCount and the number of rows that remain.
func (v *View) Clamp(rowCount int) int {
	if v.admit == nil {
		return min(rowCount, v.total)
	}
	v.classify(0, rowCount)
	return min(rowCount, v.classified-len(v.dropped))
}

// FindOffset returns a row's offset, or false if the row is not in the view.
func (v *View) FindOffset(row uint32) (int, bool) {
	if !v.index.IsListed(row) {
		return 0, false
	}
	position, isHeld := v.index.findPosition(row)
	if !isHeld {
		v.RequiredRanks = AllRanks
		return 0, false
	}
	offset := v.countKept(position)
	return offset, v.countKept(position+1) > offset
}

// CountHigher returns the number of rows whose score ranks strictly ahead of a held key.
func (v *View) CountHigher(key uint64) int {
	tree := v.index.tree
	return v.countKept(tree.Len() - tree.Below(v.index.list.orient(key)+1))
}

// Rows yields the key and the row of up to limit offsets from offset on.
func (v *View) Rows(offset, limit int) iter.Seq2[uint64, uint32] {
	return func(yield func(uint64, uint32) bool) {
		remaining := v.Clamp(offset+limit) - offset
		if remaining <= 0 {
			return
		}
		v.classify(0, offset+remaining)
		position, dropped := offset, v.dropped
		for ; len(dropped) > 0 && dropped[0] <= position; dropped = dropped[1:] {
			position++
		}
		for key, row := range v.index.Rows(position) {
			position++
			if len(dropped) > 0 && dropped[0] == position-1 {
				dropped = dropped[1:]
				continue
			}
			remaining--
			if !yield(key, row) || remaining == 0 {
				return
			}
		}
	}
}

// Bookmark is a point in the order of a list, which stays valid after its row moves.
type Bookmark struct {
	Epoch int64 // of a [Decaying] scorer, and otherwise 0
	Key   uint64
	Name  []byte // what breaks ties
}

// NewBookmark returns the bookmark of a held row.
func (v *View) NewBookmark(key uint64, row uint32, now int64) Bookmark {
	mark := Bookmark{Key: key, Name: slices.Clone(v.index.getHeldName(row))}
	if _, isDecaying := v.index.list.Scorer.(Decaying); isDecaying {
		mark.Epoch = v.index.list.Scorer.SetTime(now)
	}
	return mark
}

// FindOffsetAfter returns the offset of the first row that ranks behind mark.
func (v *View) FindOffsetAfter(mark Bookmark) int {
	x := v.index
	if decaying, ok := x.list.Scorer.(Decaying); ok {
		mark.Key = decaying.Rebase(mark.Key, mark.Epoch)
	}
	behindCount := x.tree.RankName(x.list.orient(mark.Key), mark.Name)
	if behindCount == 0 && x.tree.Len() < x.total {
		v.RequiredRanks = max(v.RequiredRanks, x.tree.Len()+1)
	}
	return v.countKept(x.tree.Len() - behindCount)
}

// Index returns the index that the view reads.
func (v *View) Index() *Index { return v.index }

// NewGroupLimiter returns a function for [NewView] that admits a row unless
// limit admitted rows share one of its tags that begin with prefix.
func NewGroupLimiter(prefix string, limit int, tagsOf func(row uint32) []byte) func(row uint32) bool {
	admittedCounts := map[string]int{}
	return func(row uint32) bool {
		groups := make([][]byte, 0, api.MaxTags)
		for tag := range item.EachTag(tagsOf(row)) {
			if len(tag) > len(prefix) && string(tag[:len(prefix)]) == prefix {
				groups = append(groups, tag)
			}
		}
		if slices.ContainsFunc(groups, func(tag []byte) bool { return admittedCounts[string(tag)] >= limit }) {
			return false
		}
		for _, tag := range groups {
			admittedCounts[string(tag)]++
		}
		return true
	}
}
