// Package state is the state machine: the boards, the keyspace, the idempotency
// cache and the metadata map, and the log entries that change them.
//
// The persistent state is a pure function of the entries applied, and so are the
// chunks that [State.Save] produces.
//
// Each board, and the keyspace, is a partition with its own lock and its own
// ordered queue of tasks. [State.Dispatch] takes entries in log order, decides
// everything that spans partitions (time, format version, duplicates), and queues
// each write on its partition without waiting for it. So a long write delays only
// its own partition, and partitions run in parallel. A read waits for its
// partition's queue, and a checkpoint is one more task on each changed partition.
//
// The owner calls Dispatch and Save one at a time. Every other method is safe for
// concurrent use. No package beneath this one locks, and no lock here spans I/O.
package state

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/keyspace"
)

// State is everything that the log has built.
type State struct {
	// As of the last entry dispatched.
	applied   atomic.Uint64
	now       atomic.Int64 // logged time; decreases only when a test clock moves back while there is no data
	version   atomic.Uint32
	bootstrap atomic.Pointer[Bootstrap]

	boardsMu   sync.RWMutex // taken before a partition's queueMu
	boards     map[string]*partition
	boardCount atomic.Int64 // partitions whose board exists

	keysPartition partition
	keys          *keyspace.Keyspace // under the lock of keysPartition
	keyCount      atomic.Int64
	keysDue       atomic.Int64

	idempotency idempotencyCache
	sessions    sessionTable
	metadata    metadataStore

	budget      *cache.Budget
	schedule    schedule
	eventCounts [outcomeCounts]atomic.Int64 // since this process loaded the state

	runners      goroutineGroup
	backlogBytes atomic.Int64  // of every queued task
	backlogFreed chan struct{} // has capacity 1
	failure      atomic.Pointer[error]
	onFailure    func(error)

	// Owned by the caller of Dispatch, Save and Load.
	dirty         []*partition // given a write since the last Save
	reader        reader
	entry         entry
	loading       *partition // has the board whose chunks Load is being given
	loadedBlockID uint64     // the idempotency cache's next block, from Load until Loaded
}

// New returns the state before any entry. Its boards charge their caches to
// budget. onFailure, unless nil, is called once if a queued write cannot be applied.
func New(budget *cache.Budget, onFailure func(error)) *State {
	s := &State{
		boards: map[string]*partition{}, keys: keyspace.New(), budget: budget,
		backlogFreed: make(chan struct{}, 1), onFailure: onFailure,
	}
	s.version.Store(FirstVersion)
	s.metadata.current.Store(&Metadata{map[string][]byte{}})
	s.publishKeyspaceStats()
	return s
}

// Applied returns the index of the last entry dispatched or loaded.
func (s *State) Applied() uint64 { return s.applied.Load() }

// Now returns the logged time, or 0 before the first entry.
func (s *State) Now() int64 { return s.now.Load() }

// Bootstrap returns nil before the first entry.
func (s *State) Bootstrap() *Bootstrap { return s.bootstrap.Load() }

// Err returns why a write could not be applied, or nil. After an error no write
// is applied, and the state must not be read or saved.
func (s *State) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *State) fail(err error) {
	isFirst := s.failure.CompareAndSwap(nil, &err)
	if isFirst && s.onFailure != nil {
		s.onFailure(err)
	}
}

// Empty reports whether there are no boards and no keys, once every dispatched write is applied.
func (s *State) Empty() bool {
	s.flushAll()
	return s.boardCount.Load() == 0 && s.keyCount.Load() == 0
}

func (s *State) flushAll() {
	for _, p := range append(s.listPartitions(), &s.keysPartition) {
		_ = s.flush(context.Background(), p) // fails only with its context
	}
}

// Close waits for every dispatched write and goroutine, and releases the caches. Reads remain possible.
func (s *State) Close() {
	s.flushAll()
	s.runners.wait()
	for _, p := range s.listPartitions() {
		p.mu.Lock()
		p.account.Clear()
		p.mu.Unlock()
	}
}

func (s *State) getBoard(name string) *partition {
	s.boardsMu.RLock()
	defer s.boardsMu.RUnlock()
	return s.boards[name]
}

func (s *State) listPartitions() []*partition {
	s.boardsMu.RLock()
	defer s.boardsMu.RUnlock()
	return slices.AppendSeq(make([]*partition, 0, len(s.boards)+1), maps.Values(s.boards))
}

func (s *State) publishKeyspaceStats() {
	s.keyCount.Store(int64(s.keys.Len()))
	s.keysDue.Store(s.keys.Due())
}
