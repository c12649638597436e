package recount

import (
	"errors"
	"maps"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/cache"
)

// A replica drives a board as the engine does, and stores its chunks as a checkpoint does.
type replica struct {
	*board.Board
	now      *int64
	budget   *cache.Budget
	chunks   map[string]string
	encoders map[string]func() []byte // of the checkpoint in progress
}

func newReplica(now *int64, isVersion1 bool) *replica {
	r := &replica{now: now, chunks: map[string]string{}, encoders: map[string]func() []byte{}}
	r.resetBoard()
	if !isVersion1 {
		r.Upgrade(*now, board.Key{})
	}
	return r
}

func (r *replica) resetBoard() {
	r.budget = cache.NewBudget()
	r.Board = board.New("b", r.budget.NewAccount("b"))
}

// apply overwrites its copy of change afterwards, so that a board which kept a reference fails.
func (r *replica) apply(change []byte) (api.Outcome, error) {
	change = slices.Clone(change)
	defer clear(change)
	return r.Apply(change, *r.now)
}

func (r *replica) runMaintenance() {
	for r.Due() <= *r.now {
		r.Advance(*r.now)
	}
}

// evictCaches evicts about half of the cached bytes.
func (r *replica) evictCaches() {
	r.budget.Evict(r.budget.Size()/2, func(_ any, evict func()) { evict() })
}

// beginCheckpoint defers the encoding, so that the board changes before it runs.
func (r *replica) beginCheckpoint() {
	r.finishCheckpoint()
	r.Save(func(key string, encode func() []byte) { r.encoders[key] = encode })
}

func (r *replica) finishCheckpoint() {
	for key, encode := range r.encoders {
		delete(r.chunks, key)
		if encode == nil {
			continue
		}
		if value := encode(); len(value) > 0 {
			r.chunks[key] = string(value)
		}
	}
	clear(r.encoders)
}

func (r *replica) saveChunks() map[string]string {
	r.beginCheckpoint()
	r.finishCheckpoint()
	return r.chunks
}

func (r *replica) restart() error {
	r.saveChunks()
	r.resetBoard()
	for _, key := range slices.Sorted(maps.Keys(r.chunks)) {
		value := []byte(r.chunks[key])
		if err := r.Load(key, value); err != nil {
			return err
		}
		clear(value)
	}
	return r.Loaded()
}

// read calls attempt until it neither yields nor needs a permit. onYield, if not nil, runs between attempts.
func (r *replica) read[Query, Result any](attempt func(*board.Read, Query) (Result, error), query Query, onYield func()) (Result, error) {
	var read board.Read
	defer read.Close()
	for {
		read.Now = *r.now
		result, err := attempt(&read, query)
		if !errors.Is(err, board.ErrYield) && !errors.Is(err, board.ErrNeedsPermit) {
			return result, err
		}
		read.HasPermit = read.HasPermit || errors.Is(err, board.ErrNeedsPermit)
		if onYield != nil {
			onYield()
		}
	}
}

func (r *replica) readAll(query api.Query) ([]api.Entry, error) {
	snapshot := new(board.Snapshot)
	defer r.Release(snapshot)
	defer snapshot.Unpin()
	_, err := r.read(func(read *board.Read, query api.Query) (any, error) {
		return nil, r.FillSnapshot(read, query, snapshot)
	}, query, nil)
	return slices.Collect(snapshot.Entries), err
}

func (r *replica) readItem(name string, query api.ItemQuery, onYield func()) (api.Item, error) {
	return r.read(func(read *board.Read, query api.ItemQuery) (api.Item, error) { return r.Item(read, name, query) }, query, onYield)
}

func (r *replica) readChart(query api.ChartQuery, isAdmin bool) (api.Chart, error) {
	return r.read(func(read *board.Read, query api.ChartQuery) (api.Chart, error) {
		read.IsRestricted = !isAdmin
		return r.Chart(read, query)
	}, query, nil)
}

func (r *replica) readHistory(name string, query api.HistoryQuery) (api.History, error) {
	return r.read(func(read *board.Read, query api.HistoryQuery) (api.History, error) {
		return r.History(read, name, query)
	}, query, nil)
}
