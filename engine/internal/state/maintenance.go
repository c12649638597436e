package state

import (
	"container/heap"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// boardsPerTick is how many boards one [AdvanceOp] names.
	boardsPerTick = 64
	// tickTimeout is how long maintenance waits for the boards of a tick before it moves on.
	tickTimeout = 100 * time.Millisecond

	// A board is visited this long before its work is due, to prepare the charts that will close.
	prepareMillis = 60 * 1000
	// A board is visited this long after its last use, to free the caches that have expired.
	idleMillis = 11 * 60 * 1000
)

// A schedule knows which boards need maintenance, so that an idle board costs
// no processor time: those used since the last round, and a heap of the rest.
type schedule struct {
	mu     sync.Mutex
	active []*partition

	roundMu sync.Mutex // held for each round, and guards the rest
	// recent is the last round's active boards. A board compacts only the pages that
	// stayed unchanged between two visits.
	recent  []*partition
	waiting wakeHeap
}

// A scheduleEntry is the part of a partition that belongs to the schedule.
type scheduleEntry struct {
	isActive     atomic.Bool
	heapPosition int32 // index + 1, or 0 while not in the heap
	wakeTime     int64
}

func (c *schedule) markActive(p *partition) {
	if p.isActive.Load() || !p.isActive.CompareAndSwap(false, true) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active = append(c.active, p)
}

func (c *schedule) takeActive() []*partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	active := c.active
	c.active = nil
	return active
}

// setWakeTime moves p in the heap. math.MaxInt64 removes it.
func (c *schedule) setWakeTime(p *partition, wakeTime int64) {
	if p.heapPosition != 0 {
		heap.Remove(&c.waiting, int(p.heapPosition-1))
	}
	if wakeTime != math.MaxInt64 {
		p.wakeTime = wakeTime
		heap.Push(&c.waiting, p)
	}
}

// RunMaintenance does one round of time-based maintenance. It gives a
// share of cache compaction to each board that needs it, which any member does
// for itself. If isLeader, it also returns the ticks to log for the persistent
// state that is due to change. hasMore reports that another round has work.
func (s *State) RunMaintenance(ctx context.Context, now int64, isLeader bool) (ticks []Op, hasMore bool) {
	c := &s.schedule
	c.roundMu.Lock()
	defer c.roundMu.Unlock()
	now = max(now, s.Now())
	active := c.takeActive()
	boards := slices.Concat(active, slices.DeleteFunc(c.recent, func(p *partition) bool { return p.isActive.Load() }))
	c.recent = active
	usedCount := len(boards)
	for _, p := range boards {
		c.setWakeTime(p, math.MaxInt64)
	}
	for len(c.waiting) > 0 && c.waiting[0].wakeTime <= now {
		p := heap.Pop(&c.waiting).(*partition)
		if !p.isActive.Load() {
			boards = append(boards, p)
		}
	}
	var dueNames []string
	for i, p := range boards {
		if i < len(active) {
			p.isActive.Store(false)
		}
		isDue, needsCompaction := s.maintainBoard(ctx, p, now, i < len(active), i < usedCount)
		// A write advances its board anyway, and a tick that is still queued needs no second one.
		if isDue && isLeader && p.isIdle() {
			dueNames = append(dueNames, p.name)
		}
		hasMore = hasMore || needsCompaction
	}
	for names := range slices.Chunk(dueNames, boardsPerTick) {
		ticks = append(ticks, AdvanceOp(names...))
	}
	if isLeader && (s.idempotency.due() <= now || s.keysDue.Load() <= now && s.keysPartition.syncTaskCount.Load() == 0) {
		ticks = append(ticks, Op{Kind: KindExpire})
	}
	return ticks, hasMore || len(ticks) > 0
}

// maintainBoard does a share of p's compaction and schedules its next visit.
// wasActive means that p was used since the last round, and wasUsed since the one before.
func (s *State) maintainBoard(ctx context.Context, p *partition, now int64, wasActive, wasUsed bool) (isDue, needsCompaction bool) {
	if ctx.Err() != nil || !p.tryLock() {
		s.schedule.markActive(p)
		return false, false
	}
	due, isDecoded := int64(math.MaxInt64), false
	if b := p.board.Load(); b != nil {
		needsCompaction = b.CompactCaches(p.advanceTime(now))
		due = b.Due()
		if !wasActive && p.charge != nil && p.account.HoldsOnly(p.charge) {
			p.dropDecoded()
		}
		isDecoded = p.board.Load() != nil
	} else if p.hasBoard() {
		due = p.due
	}
	p.mu.Unlock()

	wakeTime := due
	if due != math.MaxInt64 && due-prepareMillis > now {
		wakeTime = due - prepareMillis
	}
	if wasUsed && isDecoded {
		wakeTime = min(wakeTime, now+idleMillis)
	}
	s.schedule.setWakeTime(p, wakeTime)
	if needsCompaction {
		s.schedule.markActive(p)
		p.yieldToWriter()
	}
	return due <= now, needsCompaction
}

// AdvanceOp does a share of the due work of each of these boards.
func AdvanceOp(names ...string) Op {
	return Op{Kind: KindAdvance, Body: []byte(strings.Join(names, separator))}
}

// WaitForTick paces maintenance. It returns once a logged tick has been applied, or after tickTimeout.
func (s *State) WaitForTick(ctx context.Context, tick Op) {
	ctx, cancel := context.WithTimeout(ctx, tickTimeout)
	defer cancel()
	if tick.Kind == KindExpire {
		_ = s.flush(ctx, &s.keysPartition) // a timeout is not a failure
		return
	}
	for name := range strings.SplitSeq(string(tick.Body), separator) {
		if p := s.getBoard(name); p != nil {
			_ = s.flush(ctx, p)
		}
	}
}

// A wakeHeap is a [heap.Interface] ordered by wakeTime.
type wakeHeap []*partition

func (h wakeHeap) Len() int           { return len(h) }
func (h wakeHeap) Less(i, j int) bool { return h[i].wakeTime < h[j].wakeTime }

func (h wakeHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapPosition, h[j].heapPosition = int32(i+1), int32(j+1)
}

func (h *wakeHeap) Push(value any) {
	p := value.(*partition)
	*h = append(*h, p)
	p.heapPosition = int32(len(*h))
}

func (h *wakeHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	p.heapPosition = 0
	return p
}
