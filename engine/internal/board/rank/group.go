package rank

import (
	"bytes"
	"encoding/json"
	"math"
	"math/bits"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/formula"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/zset"
)

// Groups is the [Scorer] and the [Rows] of a list whose rows are groups. A
// group is the value of a tag with a given prefix, and sums the scores and
// counts of the members of another list that have that tag.
//
// It remembers what each member contributed, so a write costs one subtraction
// and one addition however large the group is.
type Groups struct {
	follower // of the members
	prefix   []byte
	tagsOf   func(member uint32) []byte
	input    Numeric
	isExact  bool // otherwise sums are floats, shown to ten digits

	names   zset.Names
	totals  []groupTotal
	counts  counter.Matrix
	changed counter.DirtyRing

	resetCount int64 // the epoch of the groups' list

	memberKeys   counter.Grid[uint64]
	memberCounts counter.Matrix
	firstGroups  counter.Grid[uint32] // plus 1
	otherGroups  map[uint32][]uint32

	overflowCount int // groups whose sum is out of range
}

type groupTotal struct {
	low         uint64 // with high, a 128-bit sum of millionths
	high        int64
	float       float64
	memberCount int
}

func (t *groupTotal) isOutOfRange() bool {
	return t.high != int64(t.low)>>63 || int64(t.low) > event.MaxValue || int64(t.low) < -event.MaxValue
}

// NewGroups groups members, whose scorer must be [Numeric], by their tags that
// begin with prefix. It returns the groups and their list.
func NewGroups(members *List, prefix string, tagsOf func(member uint32) []byte) (*Groups, *List) {
	g := &Groups{follower: follower{list: members}, prefix: []byte(prefix), tagsOf: tagsOf, input: members.Scorer.(Numeric)}
	_, g.isExact = g.input.(interface{ isExact() })
	return g, &List{Rows: g, Feeds: []Feed{{Ring: &g.changed}}, Scorer: g, IsAscending: members.IsAscending}
}

// Refresh makes the sums current, or returns [ErrYield]. It must precede each use of the groups' list.
func (g *Groups) Refresh(budget *Budget, now int64) error {
	t, timeEpoch := inputTime(g.input, now)
	g.list.SetTime(t)
	g.list.epoch += timeEpoch
	if g.isStale() {
		g.reset(budget)
	}
	regroup := func(members []uint32) {
		for _, member := range members {
			key, isListed := g.list.evaluate(member)
			g.regroup(member, key, isListed)
		}
		budget.Charge(costPerLoad * len(members))
	}
	// The second feed reports every change of an item's tags. The rows of a dimension can also change their item.
	update := func(members []uint32) {
		if g.feedIndex == 0 && g.list.Feeds[1].Translate == nil {
			g.rescore(budget, members)
		} else {
			regroup(members)
		}
	}
	isFinished := g.catchUp(budget, update) &&
		g.scanPages(budget, func(page int) bool { return g.scanPage(budget, page) }) &&
		g.visitPending(budget, regroup)
	if isFinished && g.overflowCount > 0 {
		return api.ErrInvalid.New("item_total_limit", "group_by %s has a group whose summed score is beyond the limit of 9e12", api.Quote(bytes.TrimSuffix(g.prefix, []byte(":"))))
	}
	return g.endRefresh(budget, isFinished)
}

func (g *Groups) reset(budget *Budget) {
	g.restart(budget)
	slotCount := 1
	if counts := g.input.Counts(); counts != nil {
		slotCount = counts.SlotCount()
	}
	g.names, g.totals, g.otherGroups, g.overflowCount = zset.Names{}, nil, map[uint32][]uint32{}, 0
	g.counts, g.memberCounts = counter.NewMatrix(slotCount), counter.NewMatrix(slotCount)
	g.memberKeys, g.firstGroups = counter.NewGrid[uint64](1), counter.NewGrid[uint32](1)
	g.resetCount++
}

func (g *Groups) scanPage(budget *Budget, page int) bool {
	keys := keyBuffers.Get().(*Keys)
	defer keyBuffers.Put(keys)
	var members counter.RowSet
	budget.Charge(g.list.evaluatePage(page, keys, &members) + costPerLoad*members.Len())
	for offset := range members.Offsets {
		g.regroup(counter.FirstRow(page)+offset, keys[offset], true)
	}
	return true
}

// regroup replaces a member's contribution.
func (g *Groups) regroup(member uint32, key uint64, isListed bool) {
	if g.firstGroups.Get(member) != 0 {
		g.contributeToAll(member, -1)
		g.firstGroups.Edit(member)[0] = 0
		delete(g.otherGroups, member)
	}
	if !isListed {
		return
	}
	for tag := range item.EachTag(g.tagsOf(member)) {
		name, hasPrefix := bytes.CutPrefix(tag, g.prefix)
		if !hasPrefix || len(name) == 0 {
			continue
		}
		group, _ := g.names.Add(name)
		g.totals = counter.Extend(g.totals, int(group))
		if g.firstGroups.Get(member) == 0 {
			g.firstGroups.Edit(member)[0] = group + 1
			g.snapshotMember(member, key)
		} else {
			g.otherGroups[member] = append(g.otherGroups[member], group)
		}
		g.contribute(group, member, 1)
	}
}

// rescore is regroup for members whose tags are unchanged. It reads no tags for one that is and stays in a group.
func (g *Groups) rescore(budget *Budget, members []uint32) {
	for _, member := range members {
		key, isListed := g.list.evaluate(member)
		if !isListed || g.firstGroups.Get(member) == 0 {
			g.regroup(member, key, isListed)
			continue
		}
		g.contributeToAll(member, -1)
		g.snapshotMember(member, key)
		g.contributeToAll(member, 1)
	}
	budget.Charge(costPerLoad * len(members))
}

func (g *Groups) contributeToAll(member uint32, sign int64) {
	g.contribute(g.firstGroups.Get(member)-1, member, sign)
	for _, group := range g.otherGroups[member] {
		g.contribute(group, member, sign)
	}
}

func (g *Groups) snapshotMember(member uint32, key uint64) {
	g.memberKeys.Edit(member)[0] = key
	if counts := g.input.Counts(); counts != nil {
		for slot := range counts.SlotCount() {
			g.memberCounts.Set(member, slot, counts.Get(member, slot))
		}
	}
}

func (g *Groups) contribute(group, member uint32, sign int64) {
	total, key := &g.totals[group], g.memberKeys.Get(member)
	total.memberCount += int(sign)
	g.changed.Add(group)
	if !g.isExact {
		total.float += float64(sign) * g.input.Float(key)
		total.float *= math.Min(1, float64(total.memberCount)) // an empty group keeps no rounding error
		return
	}
	if total.isOutOfRange() {
		g.overflowCount--
	}
	term := sign * int64(key-ZeroKey)
	low, carry := bits.Add64(total.low, uint64(term), 0)
	total.low, total.high = low, total.high+term>>63+int64(carry)
	if total.isOutOfRange() {
		g.overflowCount++
	}
	for slot := range g.counts.SlotCount() {
		g.counts.Add(group, slot, sign*g.memberCounts.Get(member, slot))
	}
}

// Find returns the row of the group with this name.
func (g *Groups) Find(name []byte) (uint32, bool) { return g.names.Find(name) }

// Name implements [Rows].
func (g *Groups) Name(group uint32) []byte { return g.names.Name(group) }

// RowCount implements [Rows].
func (g *Groups) RowCount() int { return len(g.totals) }

// SetTime implements [Scorer].
func (g *Groups) SetTime(int64) int64 { return g.resetCount }

// Key implements [Scorer].
func (g *Groups) Key(group uint32) (uint64, bool) {
	switch {
	case int(group) >= len(g.totals) || g.totals[group].memberCount == 0:
		return 0, false
	case g.isExact:
		return g.totals[group].low + ZeroKey, true
	}
	return formula.Key(g.totals[group].float)
}

// Keys implements [Scorer].
func (g *Groups) Keys(page int, keys *Keys, rows *counter.RowSet) int {
	return KeysByRow(g, page, keys, rows)
}

// Format implements [Scorer].
func (g *Groups) Format(key uint64) json.Number {
	if g.isExact {
		return g.input.Format(key)
	}
	return formula.Format(key)
}

// Counts implements [Scorer].
func (g *Groups) Counts() *counter.Matrix {
	if g.input.Counts() == nil {
		return nil
	}
	return &g.counts
}

// Size estimates the memory of the groups in bytes.
func (g *Groups) Size() int64 {
	return int64(g.names.MemorySize()+32*cap(g.totals)+64*len(g.otherGroups)) +
		g.counts.Size() + g.memberCounts.Size() + g.memberKeys.Size() + g.firstGroups.Size()
}
