package state

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/cache"
)

const (
	// maxBatchBytes ends a batch of tasks, which share one acquisition of the lock.
	// Results are delivered after each batch. A larger one would release all of a
	// board's clients at once, and leave it idle until their next writes are synced.
	maxBatchBytes = 8 << 10
	// lockTimeout is how long eviction and maintenance wait for one partition.
	lockTimeout = 5 * time.Millisecond
)

// A partition is one board, or the keyspace, with its queue of tasks.
//
// Queueing a task does not start it. Any goroutine may claim an idle partition
// and run its queue, and one that needs a task's effect always tries to. So a
// single goroutine can work through thousands of partitions, and none of them
// depends on its progress.
type partition struct {
	name string // empty for the keyspace

	queueMu        sync.Mutex
	head, tail     *task
	isClaimed      bool
	isRemoved      bool          // from State.boards; it accepts no task
	submittedBytes int           // see [State.Throttle]
	capacityFreed  chan struct{} // closed when submittedBytes falls; nil while nothing waits
	summary        board.Summary // see [partition.publishSummary]
	events         api.Outcome
	// syncTaskCount counts the unfinished tasks that a read must wait for.
	syncTaskCount atomic.Int32

	// A sync.Mutex lets the goroutine that unlocked it lock it again ahead of its
	// waiters. So a writer holds gate while it waits for mu, and a long read passes
	// through gate between its attempts.
	gate sync.Mutex
	mu   sync.Mutex

	// Written under mu.
	board          atomic.Pointer[board.Board] // nil unless it exists and is decoded
	account        *cache.Account
	latestTime     int64         // the greatest time that the board has been given
	historyPermits chan struct{} // a semaphore; nil until first needed
	isSaved        bool          // the checkpoint has chunks under this name
	wasDropped     bool          // those chunks belong to a board that has since been dropped
	encodedBoard

	isDirty bool // is in State.dirty
	scheduleEntry
}

// A task is one step in a partition's queue.
type task struct {
	next *task

	// A write to a board or the keyspace has no run function.
	kind    Kind
	version uint8
	body    []byte
	index   uint64
	now     int64
	seed    uint64
	write   *write // receives the result; may be nil
	result  Result

	// isSync is false only if the write is acknowledged by this process alone, and
	// after it is applied. No read that must see it can start before then.
	isSync bool

	run     func(*partition) // called under the lock
	reached chan struct{}    // makes the task a marker, which needs no lock
}

// enqueue appends t and returns true, unless p has been removed.
func (s *State) enqueue(p *partition, t *task) bool {
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	if p.isRemoved {
		return false
	}
	p.countTask(t, 1)
	s.backlogBytes.Add(t.size())
	if p.head == nil {
		p.head = t
	} else {
		p.tail.next = t
	}
	p.tail = t
	return true
}

func (p *partition) countTask(t *task, delta int32) {
	if t.isSync {
		p.syncTaskCount.Add(delta)
	}
}

// size returns the memory that a queued write retains.
func (t *task) size() int64 {
	const overhead = 512
	if t.body == nil {
		return 0
	}
	return overhead + int64(len(t.body))
}

// tryClaim reports whether the caller must now run p's queue.
func (p *partition) tryClaim() bool {
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	if p.isClaimed || p.head == nil {
		return false
	}
	p.isClaimed = true
	return true
}

func (p *partition) isIdle() bool {
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	return !p.isClaimed && p.head == nil
}

// startAsync makes sure that some goroutine runs p's queue.
func (s *State) startAsync(p *partition) {
	if p.tryClaim() {
		s.continueAsync(p)
	}
}

func (s *State) continueAsync(p *partition) {
	s.runners.start(func() {
		for s.runBatch(p) {
		}
	})
}

// runInline runs one batch of p's queue on this goroutine, unless another has
// claimed it, and leaves the rest to a new goroutine.
func (s *State) runInline(p *partition) {
	if p.tryClaim() && s.runBatch(p) {
		s.continueAsync(p)
	}
}

// runBatch runs the first tasks of a claimed partition. It returns true if more
// are queued, and otherwise releases the claim.
func (s *State) runBatch(p *partition) (hasMore bool) {
	first := p.takeBatch()
	var isUnused, isCharged bool
	if first.reached == nil {
		p.gate.Lock()
		p.mu.Lock()
		p.gate.Unlock()
		for t := first; t != nil; t = t.next {
			s.execute(p, t)
		}
		p.publishSummary()
		isUnused, isCharged = p.name != "" && !p.hasBoard() && !p.wasDropped, p.charge != nil
		p.mu.Unlock()
	}
	// Results are delivered outside the lock, because encoding a reply may be slow.
	for t := first; t != nil; {
		next := t.next // t may be reused once it is finished
		s.finish(p, t)
		t = next
	}
	if isUnused {
		s.removeIfIdle(p)
	}
	if isCharged {
		defer s.TrimCaches(0) // one entry can decode every board
	}
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	p.isClaimed = p.head != nil
	return p.isClaimed
}

// takeBatch removes either the markers or the other tasks at the head of the queue.
func (p *partition) takeBatch() (first *task) {
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	first = p.head
	last, size := first, first.size()
	for last.next != nil && size < maxBatchBytes && (last.next.reached == nil) == (first.reached == nil) {
		last = last.next
		size += last.size()
	}
	p.head, last.next = last.next, nil
	if p.head == nil {
		p.tail = nil
	}
	return first
}

func (s *State) finish(p *partition, t *task) {
	p.countTask(t, -1)
	if size := t.size(); size > 0 {
		s.releaseBacklog(size)
	}
	switch {
	case t.reached != nil:
		close(t.reached)
	case t.write != nil:
		t.body = nil
		t.write.complete(t.result)
	}
}

func (s *State) removeIfIdle(p *partition) {
	s.boardsMu.Lock()
	defer s.boardsMu.Unlock()
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	if p.head == nil {
		p.isRemoved = true
		delete(s.boards, p.name)
	}
}

// flush returns once every task that was queued on p before the call has run.
func (s *State) flush(ctx context.Context, p *partition) error {
	if p.isIdle() {
		return nil
	}
	marker := &task{reached: make(chan struct{})}
	if !s.enqueue(p, marker) {
		return nil
	}
	s.startAsync(p)
	select {
	case <-marker.reached:
		return nil
	case <-ctx.Done():
		return NewCancelledError(ctx)
	}
}

// syncForRead returns once p has every write that may have been acknowledged.
func (s *State) syncForRead(ctx context.Context, p *partition) error {
	if p.syncTaskCount.Load() == 0 {
		return nil
	}
	return s.flush(ctx, p)
}

// withBoard runs f under the lock, if the board exists.
func (p *partition) withBoard(f func(*board.Board)) (exists bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.openBoard()
	if b != nil {
		f(b)
	}
	return b != nil
}

// tryLock acquires mu within lockTimeout. TryLock alone would never succeed on
// a partition that is written continuously.
func (p *partition) tryLock() bool {
	if p.mu.TryLock() {
		return true
	}
	acquired, abandoned := make(chan struct{}), make(chan struct{})
	go func() {
		p.mu.Lock()
		select {
		case acquired <- struct{}{}:
		case <-abandoned:
			p.mu.Unlock()
		}
	}()
	select {
	case <-acquired:
		return true
	case <-time.After(lockTimeout):
		close(abandoned)
		return false
	}
}

// yieldToWriter returns once a writer that was waiting for the lock has it.
func (p *partition) yieldToWriter() {
	runtime.Gosched()
	p.gate.Lock()
	defer p.gate.Unlock()
}

// advanceTime returns now, or the later time that the board was given before. It needs mu.
func (p *partition) advanceTime(now int64) int64 {
	p.latestTime = max(p.latestTime, now)
	return p.latestTime
}
