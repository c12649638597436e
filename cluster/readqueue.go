package cluster

import (
	"context"
	"sync"
	"time"
)

// A round trip costs several times the CPU of a read. So when at least minConcurrency
// reads were in flight, the next batch waits for as many, for up to maxBatchDelay.
// The delay affects only cost: correctness depends on no clock.
const (
	minConcurrency = 4
	maxBatchDelay  = time.Millisecond
)

// readQueue groups reads into batches, each of which costs one round trip and no
// disk write. A read never joins a batch that has started: that batch's index may
// predate a write which the reader has seen acknowledged.
type readQueue struct {
	wake chan struct{} // signaled when next gets its first read, and when it reaches targetSize

	mu         sync.Mutex
	next       *readBatch
	targetSize int
}

type readBatch struct {
	size int
	done chan struct{}
	err  error // set before done is closed
}

func newReadQueue() *readQueue {
	return &readQueue{wake: make(chan struct{}, 1), next: &readBatch{done: make(chan struct{})}}
}

// enqueue adds one read to the next batch.
func (q *readQueue) enqueue() *readBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.next.size++
	if q.next.size == 1 || q.next.size == q.targetSize {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
	return q.next
}

// run calls confirm once for each batch, until ctx ends. Every later read fails with errStopping.
func (q *readQueue) run(ctx context.Context, confirm func() error) {
	defer func() { // only this goroutine replaces q.next
		q.next.err = errStopping
		close(q.next.done)
	}()
	delay := time.NewTimer(maxBatchDelay)
	defer delay.Stop()
	for ctx.Err() == nil {
		batch := q.takeBatch()
		if batch == nil {
			select {
			case <-q.wake:
			case <-delay.C:
				q.setTargetSize(0)
			case <-ctx.Done():
			}
			continue
		}
		delay.Stop()
		batch.err = confirm()
		if q.setTargetSize(batch.size) {
			delay.Reset(maxBatchDelay)
		}
		close(batch.done)
	}
}

// takeBatch returns nil while the next batch is empty or below targetSize.
func (q *readQueue) takeBatch() *readBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.next
	if batch.size < max(q.targetSize, 1) {
		return nil
	}
	q.next = &readBatch{done: make(chan struct{})}
	return batch
}

// setTargetSize expects returningCount reads beyond those that are queued, and
// reports whether the next batch will wait for them.
func (q *readQueue) setTargetSize(returningCount int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.targetSize = q.next.size + returningCount
	if q.targetSize < minConcurrency {
		q.targetSize = 0
	}
	return q.targetSize > q.next.size
}
