package engine

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/state"
)

// The types of [DB.Status]. Package api documents their fields.
type (
	Status    = api.Status
	LogStatus = api.LogStatus
	Member    = api.Member
	Role      = api.Role
)

// The values of [Role].
const (
	Standalone = api.Standalone
	Leader     = api.Leader
	Follower   = api.Follower
	Candidate  = api.Candidate
	Replica    = api.Replica
)

// Status does not wait for another member.
func (db *DB) Status() Status {
	m, log := db.machine, db.log.Status()
	_, clockErr := m.ReadClock()
	status := Status{
		LogStatus: log, Ready: db.checkReady(log) == nil, Applied: m.Applied(), FormatVersion: m.FormatVersion(),
		Now: db.Now(), TestClock: m.Clock.IsTest(), ClockSkew: m.Clock.Skew().Seconds(),
	}
	if last := db.storage.Stats().Checkpoint; last.Index > 0 {
		status.Hash, status.HashIndex = last.Hash(), last.Index
	}
	if err := cmp.Or(m.CheckServing(), clockErr, m.Admission.Check()); err != nil {
		status.Refusing = err.Error()
	}
	return status
}

// Ready returns nil if the node is serving, has caught up and votes, and otherwise the reason.
func (db *DB) Ready() error { return db.checkReady(db.log.Status()) }

func (db *DB) checkReady(log LogStatus) error {
	err := cmp.Or(db.machine.CheckServing(), log.NotReady)
	if err == nil && !db.isStarted.Load() {
		return ErrUnavailable.New("starting", "this node has not started yet")
	}
	return err
}

// Stats is the size of a node's tables, and what it has done since it started.
type Stats struct {
	Boards int
	// Summed over the boards: items, remembered event ids, running cooldowns,
	// once events, tags, final charts, and rank indexes.
	Items, IDs, Cooldowns, Onces, Tags, Charts, Orders int

	Keys    int          // in the keyspace
	Answers int          // results stored under idempotency keys
	Events  Outcome      // of every event applied here
	ByBoard []BoardStats // in name order

	Memory          int64 // the process's live heap at its last collection
	MaxMemory       int64
	CacheBytes      int64 // the part of Memory that is rank indexes, range sums and rendered pages
	CacheLimit      int64
	CacheEvictions  int64
	CheckpointBytes int64 // the size of the checkpoint's file
	LogBytes        int64 // logged since the last checkpoint began
	Full            bool  // growing writes are being refused
}

// BoardStats is one board's share of [Stats]. Events restarts when the board is dropped.
type BoardStats struct {
	Name   string
	Items  int
	Events Outcome
}

// Stats waits for no board. One that is busy is described as of its last finished write.
func (db *DB) Stats() Stats {
	m, storage := db.machine, db.storage.Stats()
	stats := sumStats(m.State().Stats())
	stats.Memory, stats.MaxMemory, stats.Full = m.Admission.LiveHeap(), m.Admission.Limit(), m.Admission.Check() != nil
	stats.CacheBytes, stats.CacheLimit, stats.CacheEvictions = m.Budget.Size(), m.Budget.Limit(), m.Budget.EvictionCount()
	stats.CheckpointBytes, stats.LogBytes = storage.FileSize, storage.LogBytes
	return stats
}

func sumStats(source state.Stats) Stats {
	stats := Stats{Boards: len(source.Boards), Keys: source.Keys, Answers: source.IdempotencyKeys, Events: source.Events}
	for _, b := range source.Boards {
		stats.ByBoard = append(stats.ByBoard, BoardStats{b.Name, b.Tables.Items, b.Events})
		stats.Items += b.Tables.Items
		stats.IDs += b.Tables.IDs
		stats.Cooldowns += b.Tables.Cooldowns
		stats.Onces += b.Tables.Onces
		stats.Tags += b.Tables.Tags
		stats.Charts += b.Tables.Charts
		stats.Orders += b.Tables.Orders
	}
	slices.SortFunc(stats.ByBoard, func(a, b BoardStats) int { return cmp.Compare(a.Name, b.Name) })
	return stats
}
