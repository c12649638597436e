package state

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/keyspace"
)

// findBoard returns a board's partition once it has every acknowledged write.
// The board itself may not exist.
func (s *State) findBoard(ctx context.Context, name string) (*partition, error) {
	p := s.getBoard(name)
	if p == nil {
		return nil, newBoardNotFoundError(name)
	}
	return p, s.syncForRead(ctx, p)
}

// Read runs attempt under a board's lock, and again for as long as it returns
// [board.ErrYield] or [board.ErrNeedsPermit]. Writes and cache eviction happen between
// attempts. It reads at now, or at the logged time if that is later.
func (s *State) Read(ctx context.Context, name string, now int64, attempt func(*board.Board, *board.Read) error) error {
	p, err := s.findBoard(ctx, name)
	if err != nil {
		return err
	}
	s.schedule.markActive(p)
	read := board.Read{IsRestricted: api.IsWithoutAdmin(ctx)}
	var first *board.Board
	var historyPermits chan struct{}
	var pins cache.Pins
	defer func() {
		pins.Release()
		read.Close()
		if read.HasPermit {
			<-historyPermits
		}
	}()
	for isCacheAvailable := true; ctx.Err() == nil; {
		var demand int64
		exists := false
		p.withBoard(func(b *board.Board) {
			first = cmp.Or(first, b)
			exists = b == first // or else it was dropped, and defined again
			if !exists {
				return
			}
			if !isCacheAvailable {
				p.account.Deny()
			}
			read.Now = p.advanceTime(max(now, s.Now()))
			err = attempt(b, &read)
			demand = p.account.TakeDemand()
			if err != nil && p.charge != nil {
				pins.Add(p.charge) // so that the next attempt finds the same decoded board
			}
			if err != nil && p.historyPermits == nil && errors.Is(err, board.ErrNeedsPermit) {
				p.historyPermits = make(chan struct{}, board.PermitCount)
			}
			historyPermits = p.historyPermits
		})
		isCacheAvailable = s.TrimCaches(demand)
		switch {
		case s.Err() != nil:
			return api.ErrUnavailable.New("stopped", "this node has stopped: %v", s.Err())
		case !exists:
			return newBoardNotFoundError(name)
		case errors.Is(err, board.ErrNeedsPermit):
			select {
			case historyPermits <- struct{}{}:
				read.HasPermit = true
			case <-ctx.Done():
			}
		case errors.Is(err, board.ErrYield):
			p.yieldToWriter()
		default:
			return err
		}
	}
	return NewCancelledError(ctx)
}

// Due returns the time from which a board has work for [AdvanceOp].
func (s *State) Due(name string) int64 {
	due := int64(math.MaxInt64)
	if p, err := s.findBoard(context.Background(), name); err == nil {
		p.withBoard(func(b *board.Board) { due = b.Due() })
	}
	return due
}

// ReadKeys runs read under the keyspace's lock, at now or at the logged time if
// that is later. It reports whether read may have seen a key expire at a time
// that the log has not reached.
func (s *State) ReadKeys(now int64, read func(keys *keyspace.Keyspace, now int64)) (isAheadOfLog bool) {
	p := &s.keysPartition
	logged := s.Now()                          // first, so that every write stamped earlier is already queued
	_ = s.syncForRead(context.Background(), p) // fails only with its context
	p.mu.Lock()
	defer p.mu.Unlock()
	read(s.keys, max(now, logged, p.latestTime))
	return now > max(logged, p.latestTime) && s.keys.SawExpiredKey()
}

// EstimateGrowth returns an upper estimate of the memory that a change to a board allocates. It locks the board only to decode it.
func (s *State) EstimateGrowth(name string, change []byte) int64 {
	var b *board.Board
	if p := s.getBoard(name); p != nil {
		b = p.board.Load()
		if b == nil {
			p.withBoard(func(decoded *board.Board) { b = decoded })
		}
	}
	return b.EstimateGrowth(change)
}

// AddsData reports whether a change to a board is to be refused while memory or disk is short.
func (s *State) AddsData(ctx context.Context, name string, change []byte) bool {
	addsData := board.Creates(change) // if there is no such board
	if p, err := s.findBoard(ctx, name); err == nil {
		p.withBoard(func(b *board.Board) { addsData = b.AddsData(change) })
	} else if ctx.Err() != nil {
		return true
	}
	return addsData
}

// TrimCaches evicts cache entries unless extraBytes more fit in the budget, and
// reports whether they fit afterwards. The caller must hold no board's lock.
func (s *State) TrimCaches(extraBytes int64) bool { return s.budget.Trim(extraBytes, tryWithLock) }

// EvictCaches evicts every cache entry that is not in use.
func (s *State) EvictCaches() { s.budget.Evict(0, tryWithLock) }

// tryWithLock is the [cache.LockFunc] of every state. owner is a partition and not
// a board's name, because a state shares its budget with the one that it replaces.
func tryWithLock(owner any, f func()) {
	if p := owner.(*partition); p.tryLock() {
		defer p.mu.Unlock()
		f()
	}
}
