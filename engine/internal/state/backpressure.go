package state

import "context"

const (
	// maxSubmittedBytes bounds the unfinished writes that one node submits to one
	// partition, so that a busy partition cannot fill the node-wide backlog.
	maxSubmittedBytes = 8 << 20
	// maxBacklogBytes bounds the queues of all partitions. It is reached by a
	// member that receives entries faster than it applies them.
	maxBacklogBytes = 64 << 20
)

// A Permit is a write's share of its partition's limit. The zero value holds nothing.
type Permit struct {
	partition *partition
	size      int
}

// Throttle waits until the partition of op has capacity for another write.
// Release the permit when the write has its result.
func (s *State) Throttle(ctx context.Context, op *Op) (Permit, error) {
	p := &s.keysPartition
	if op.Kind != KindKeys {
		p = s.getBoard(op.Board)
	}
	if p == nil {
		return Permit{}, nil
	}
	for {
		freed := p.trySubmit(len(op.Body))
		if freed == nil {
			return Permit{p, len(op.Body)}, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return Permit{}, NewCancelledError(ctx)
		}
	}
}

// trySubmit returns nil on success, and otherwise a channel to wait on.
func (p *partition) trySubmit(size int) <-chan struct{} {
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	if p.submittedBytes < maxSubmittedBytes {
		p.submittedBytes += size
		return nil
	}
	if p.capacityFreed == nil {
		p.capacityFreed = make(chan struct{})
	}
	return p.capacityFreed
}

// Release must be called once.
func (permit Permit) Release() {
	p := permit.partition
	if p == nil {
		return
	}
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	p.submittedBytes -= permit.size
	if p.capacityFreed != nil && p.submittedBytes < maxSubmittedBytes {
		close(p.capacityFreed)
		p.capacityFreed = nil
	}
}

// WaitForBacklog blocks while the queues are at their limit. Only the goroutine
// that calls Dispatch may call it.
func (s *State) WaitForBacklog() {
	for s.backlogBytes.Load() >= maxBacklogBytes {
		<-s.backlogFreed
	}
}

func (s *State) releaseBacklog(size int64) {
	remaining := s.backlogBytes.Add(-size)
	if remaining+size < maxBacklogBytes {
		return
	}
	select {
	case s.backlogFreed <- struct{}{}:
	default:
	}
}
