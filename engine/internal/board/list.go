package board

import (
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/rank"
)

// cachedList is a list and what has been built to read it.
type cachedList struct {
	charge // of all but whole
	key    listKey
	usedAt int64

	list        *rank.List
	groups      *rank.Groups // nil unless the rows of list are groups
	head, whole *rank.Index  // whole is nil until a read needs it
	wholeCharge charge

	routeKey string // under which it is subscribed to its scope's router, or ""

	pages     []cachedPage
	pagesSize int64
}

// getList returns the list that a resolved query names, ready to be refreshed.
func (r reader) getList(q *api.Query, s *selection) (*cachedList, error) {
	c := &r.caches
	list := c.lists[s.listKey]
	if list == nil {
		added, err := r.newList(q, s)
		if err != nil {
			return nil, err
		}
		added.charge = c.newCharge(func() { c.dropList(added) })
		putEntry(&c.lists, added.key, added)
		list = added
	}
	r.use(list.entry)
	list.usedAt = r.Now
	if list.groups != nil {
		err := list.groups.Refresh(&r.budget, r.Now)
		list.updateCharge()
		if err != nil {
			return nil, err
		}
	}
	list.list.SetTime(r.Now)
	return list, nil
}

// findRow returns the row that stands for an item, or a group, in the list.
func (r reader) findRow(list *cachedList, name string) (uint32, bool) {
	if list.groups != nil {
		return list.groups.Find(event.AsBytes(name))
	}
	row, isKnown := r.items.Find(event.AsBytes(name))
	if dimension := list.key.scope.dimension; isKnown && dimension != nil {
		return dimension.FindPair(row, list.key.value)
	}
	return row, isKnown
}

// refreshIndex returns a current index that holds the list's first rankCount ranks.
func (r reader) refreshIndex(list *cachedList, rankCount int) (*rank.Index, error) {
	if rankCount <= rank.MaxHeadRanks || list.whole == nil {
		// Past the head's reach, it only tells whether the list is short, and how large its index would be.
		headRanks := rankCount
		if rankCount > rank.MaxHeadRanks {
			headRanks = 0
		}
		err := list.head.Refresh(&r.budget, headRanks)
		list.updateCharge()
		if err != nil || list.head.HasRanks(rankCount) {
			return list.head, err
		}
		if err := r.reserve(list.head.EstimateWholeSize()); err != nil {
			return nil, err
		}
		list.whole, list.wholeCharge = rank.NewIndex(list.list), r.caches.newCharge(list.dropWholeIndex)
		list.wholeCharge.resize(list.head.EstimateWholeSize())
	}
	r.use(list.wholeCharge.entry)
	err := list.whole.Refresh(&r.budget, rank.AllRanks)
	if size := list.whole.Size(); err == nil || size > list.wholeCharge.size {
		list.wholeCharge.resize(size)
	}
	return list.whole, err
}

func (list *cachedList) updateCharge() {
	const overhead = 2 << 10
	size := overhead + int64(2*len(list.key.rest)) + list.head.Size() + list.pagesSize
	if list.groups != nil {
		size += list.groups.Size()
	}
	list.resize(size)
}

func (list *cachedList) dropWholeIndex() {
	if list.whole != nil {
		list.wholeCharge.entry.Remove()
		list.whole, list.pages, list.pagesSize = nil, nil, 0
	}
}

func (list *cachedList) forgetRows(rows []uint32) {
	for _, row := range rows {
		list.head.Forget(row)
		if list.whole != nil {
			list.whole.Forget(row)
		}
	}
}
