package state

import (
	"errors"
	"fmt"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

// execute runs t under the lock of p, and stores its result in t.
func (s *State) execute(p *partition, t *task) {
	switch {
	case t.run != nil:
		t.run(p)
		return
	case s.Err() != nil:
	case p == &s.keysPartition:
		p.advanceTime(t.now)
		t.result = s.applyToKeyspace(t)
	default:
		t.result.Outcome, t.result.Err = s.applyToBoard(p, t)
	}
	if t.result.Err != nil && errors.Is(t.result.Err, api.ErrCorrupt) {
		s.fail(fmt.Errorf("apply log entry %d: %w", t.index, t.result.Err))
	}
	if err := s.Err(); err != nil {
		t.result = Result{Err: NewOutcomeUnknownError(err)} // it is committed, so a restart may apply it
	}
}

func (s *State) applyToKeyspace(t *task) (result Result) {
	if t.kind == KindExpire {
		s.keys.Advance(t.now)
	} else {
		result.Replies, result.Err = s.keys.Apply(t.body, t.now, t.seed)
	}
	s.publishKeyspaceStats()
	return result
}

func (s *State) applyToBoard(p *partition, t *task) (outcome api.Outcome, err error) {
	b := p.openBoard()
	switch {
	case b == nil && t.kind == KindBoard && board.Creates(t.body):
		outcome, err = s.createBoard(p, t)
	case b == nil:
		return outcome, newBoardNotFoundError(p.name)
	case t.kind == KindBoard:
		outcome, err = b.Apply(t.body, t.now)
		s.countEvents(p, &outcome)
	case t.kind == KindAdvance:
		b.Advance(t.now)
	case t.kind == KindUpgrade:
		b.Upgrade(t.now, s.Bootstrap().Key)
	case t.kind == KindDrop:
		err = s.dropBoard(p, t.body)
	}
	p.advanceTime(t.now)
	s.schedule.markActive(p)
	return outcome, err
}

func (s *State) createBoard(p *partition, t *task) (api.Outcome, error) {
	b := board.New(p.name, p.account)
	if t.version > FirstVersion {
		b.Upgrade(t.now, s.Bootstrap().Key)
	}
	outcome, err := b.Apply(t.body, t.now)
	if err != nil {
		p.account.Clear()
		return outcome, err
	}
	p.setSmallBoard(b, []byte{})
	p.latestTime = t.now // a test clock may have moved back since an earlier board of this name
	s.boardCount.Add(1)
	return outcome, nil
}

func (s *State) dropBoard(p *partition, precondition []byte) error {
	if len(precondition) > 0 {
		if err := p.board.Load().CheckPrecondition(precondition); err != nil {
			return err
		}
	}
	p.board.Store(nil)
	p.account.Clear()
	p.encodedBoard = encodedBoard{}
	p.queueMu.Lock()
	p.events = api.Outcome{}
	p.queueMu.Unlock()
	p.wasDropped = p.isSaved
	s.boardCount.Add(-1)
	return nil
}

func (s *State) countEvents(p *partition, outcome *api.Outcome) {
	p.queueMu.Lock()
	p.events.Add(*outcome)
	p.queueMu.Unlock()
	for i, count := range listCounts(outcome) {
		if *count != 0 {
			s.eventCounts[i].Add(int64(*count))
		}
	}
}
