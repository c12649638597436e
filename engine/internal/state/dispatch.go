package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/dchest/siphash"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

// Effects is what an entry asks of the state's owner.
type Effects struct {
	Audit   bool // the state is to be hashed before the next entry
	Reports []Report
	Wrote   bool // the entry held more than maintenance
}

// Dispatch queues the writes of the entry at index. The caller must then call
// [Results.Start] or [Results.Run], and must not modify data until every result
// is complete. After an error the state must not be read or saved.
func (s *State) Dispatch(index uint64, data []byte) (*Results, Effects, error) {
	e := &s.entry
	defer func() {
		clear(e.ops)
		s.reader.reset(nil)
	}()
	if err := e.decode(&s.reader, data); err != nil {
		return nil, Effects{}, err
	}
	results, effects := newResults(s, len(e.ops)), Effects{}
	if original, isDuplicate := s.sessions.find(e.ID); isDuplicate {
		results.repeat(original)
	} else if err := s.dispatchOps(index, e, results, &effects); err != nil {
		s.fail(err)
		return nil, Effects{}, err
	}
	s.applied.Store(index)
	return results, effects, nil
}

func (s *State) dispatchOps(index uint64, e *entry, results *Results, effects *Effects) error {
	if bootstrap := s.Bootstrap(); bootstrap != nil && !bootstrap.TestClock && e.time > s.Now() {
		s.now.Store(e.time)
	}
	isReplicated := e.ID.Session != 0
	for i := range e.ops {
		op, w := &e.ops[i], &results.writes[i]
		if op.kind != KindStart && op.kind != KindUpgrade && s.Bootstrap() == nil {
			return newCorruptError("the log lacks its first entry")
		}
		hasKey := op.retry != Retry{}
		if hasKey || isReplicated {
			w.encoded = new(encodedResult)
		}
		if hasKey && s.idempotency.replay(op.retry, s.Now(), w) {
			continue
		}
		if op.kind != KindUpgrade && getRequiredVersion(op.kind, op.body) > s.Version() {
			w.complete(Result{Err: ErrUpgradePending})
			continue
		}
		w.task = task{kind: op.kind, version: s.Version(), body: op.body, index: index, now: s.Now(), write: w, isSync: isReplicated}
		if err := s.dispatchOp(op, w, effects); err != nil {
			return err
		}
		if hasKey {
			s.idempotency.remember(op.retry, w.encoded, s.Now())
		}
		effects.Wrote = effects.Wrote || !op.kind.isMaintenance()
	}
	if isReplicated {
		s.sessions.remember(e.ID, index, results)
	}
	return nil
}

// dispatchOp queues w, or completes it. An op whose result is always empty
// completes at once, although it may leave tasks queued.
func (s *State) dispatchOp(op *loggedOp, w *write, effects *Effects) (fatal error) {
	var err error
	switch results := w.results; op.kind {
	case KindBoard, KindDrop:
		err = s.dispatchToBoard(op, w)
		if err == nil {
			return nil
		}
	case KindKeys:
		w.task.seed, w.task.isSync = s.deriveSeed(w.task.index, w.position), true
		results.addForeground(s.enqueueWrite(&s.keysPartition, &w.task))
		return nil
	case KindAllBoards:
		s.dispatchToAllBoards(w)
		return nil
	case KindStart:
		err = s.start(op.body)
	case KindUpgrade:
		err = s.upgrade(op.body, w)
	case KindClock:
		err = s.moveClock(op.body)
	case KindMetadata:
		err = s.metadata.apply(op.body)
	case KindAdvance:
		for name := range bytes.SplitSeq(op.body, []byte(separator)) {
			s.enqueueBackground(s.getBoard(string(name)), w)
		}
	case KindExpire:
		s.idempotency.expire(s.Now())
		s.enqueueBackground(&s.keysPartition, w)
	case KindAudit:
		effects.Audit = true
	case KindReport:
		var report Report
		report, err = decodeReport(op.body)
		effects.Reports = append(effects.Reports, report)
	}
	if errors.Is(err, api.ErrCorrupt) {
		return err
	}
	w.complete(Result{Err: err})
	return nil
}

// enqueueWrite queues a task that changes p. It returns p, or nil if p is nil or has been removed.
func (s *State) enqueueWrite(p *partition, t *task) *partition {
	if p == nil || !s.enqueue(p, t) {
		return nil
	}
	if !p.isDirty {
		p.isDirty = true
		s.dirty = append(s.dirty, p)
	}
	return p
}

// enqueueBackground queues the part of w's op that concerns p, which may be nil. It has no result.
func (s *State) enqueueBackground(p *partition, w *write) {
	t := &task{kind: w.task.kind, index: w.task.index, now: s.Now(), isSync: true}
	w.results.addBackground(s.enqueueWrite(p, t))
}

// dispatchToBoard returns the refusal if it queued nothing.
func (s *State) dispatchToBoard(op *loggedOp, w *write) error {
	s.boardsMu.RLock()
	p := s.boards[string(op.board)] // unlike getBoard, this does not allocate the name
	s.boardsMu.RUnlock()
	if s.enqueueWrite(p, &w.task) == nil {
		name := string(op.board)
		if op.kind != KindBoard || !board.Creates(op.body) {
			return newBoardNotFoundError(name)
		}
		if err := api.CheckName(name); err != nil {
			return err
		}
		p = s.addPartition(name)
		s.enqueueWrite(p, &w.task)
	}
	w.results.addForeground(p)
	return nil
}

func (s *State) addPartition(name string) *partition {
	p := &partition{name: name}
	p.account = s.budget.NewAccount(p)
	s.boardsMu.Lock()
	defer s.boardsMu.Unlock()
	s.boards[name] = p
	return p
}

// dispatchToAllBoards completes w with the sum of the outcomes, or with the
// refusal of the first board by name. The other boards apply the change regardless.
func (s *State) dispatchToAllBoards(w *write) {
	var (
		mu           sync.Mutex
		total        Result
		refusedBy    string
		pendingCount = 1 // includes this function, so that w cannot complete during the loop
	)
	add := func(name string, result Result) {
		mu.Lock()
		defer mu.Unlock()
		total.Outcome.Add(result.Outcome)
		if result.Err != nil && (total.Err == nil || name < refusedBy) {
			total.Err, refusedBy = result.Err, name
		}
		pendingCount--
		if pendingCount == 0 {
			w.complete(total)
		}
	}
	change := slices.Clone(w.task.body) // each task's own body would count towards the backlog
	template := task{kind: KindBoard, index: w.task.index, now: w.task.now, body: change}
	for _, p := range s.listPartitions() {
		t := &task{isSync: true, run: func(p *partition) {
			own := template
			if p.hasBoard() {
				s.execute(p, &own)
			}
			add(p.name, own.result)
		}}
		mu.Lock()
		if s.enqueueWrite(p, t) != nil {
			pendingCount++
			w.results.addBackground(p)
		}
		mu.Unlock()
	}
	add("", Result{})
}

// deriveSeed returns randomness that every member agrees on and no client can predict.
func (s *State) deriveSeed(index uint64, position int) uint64 {
	var message [8]byte
	binary.LittleEndian.PutUint64(message[:], uint64(position))
	return siphash.Hash(binary.LittleEndian.Uint64(s.Bootstrap().Key[:]), index, message[:])
}
