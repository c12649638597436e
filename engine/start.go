package engine

import (
	"context"
	"crypto/rand"

	"github.com/rankd/rankd/engine/internal/commit"
	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/engine/internal/state"
)

// start logs what a database needs before its first write: its bootstrap record,
// the time that this node was told to start from, and the format upgrade. In a
// cluster it needs a leader.
func (db *DB) start(ctx context.Context) error {
	if db.isStarted.Load() {
		return nil
	}
	if err := db.waitForBarrier(ctx); err != nil {
		return err
	}
	m, st := db.machine, db.machine.State()
	isNew, isTest := st.Bootstrap() == nil, m.Clock.IsTest()
	now, err := m.ReadClock()
	if isNew && err != nil {
		return err
	}
	if isTest {
		now = db.options.TestClock.UnixMilli()
	}
	if isNew || (isTest || db.options.AcceptClock) && now > st.Now() {
		bootstrap := state.Bootstrap{TestClock: isTest}
		_, _ = rand.Read(bootstrap.Key[:]) // never fails
		op := state.StartOp(bootstrap, now)
		if isNew {
			op.Kind = state.KindUpgrade
		}
		if err := db.commitAndSync(ctx, op); err != nil {
			// Whatever the outcome of this entry, the request that waits for it has not been sent.
			return ErrUnavailable.New("starting", "this node has not started yet: %v", err)
		}
	}
	if err := checkClockKind(m); err != nil {
		m.Fail(err)
		return m.CheckServing()
	}
	_ = db.upgradeFormat(ctx) // retried by maintenance, and by any write that needs it
	db.isStarted.Store(true)
	return nil
}

// commitAndSync logs op, even before the node has started, and waits until this member has dispatched it.
func (db *DB) commitAndSync(ctx context.Context, op state.Op) error {
	result, _ := db.committer.Commit(ctx, commit.NewRequest(op))
	if result.Err != nil {
		return result.Err
	}
	return db.waitForBarrier(ctx)
}

// upgradeFormat logs the upgrade to the latest format version, unless the state has it.
func (db *DB) upgradeFormat(ctx context.Context) error {
	switch {
	case db.machine.FormatVersion() == state.LatestVersion:
		return nil
	case db.log.Status().SupportedVersion < state.LatestVersion:
		return state.ErrUpgradePending
	}
	return db.commitAndSync(ctx, state.Op{Kind: state.KindUpgrade})
}

// requireVersion returns nil once the state has at least the given format version.
func (db *DB) requireVersion(ctx context.Context, version uint8) error {
	if db.machine.FormatVersion() >= version {
		return nil
	}
	if err := db.waitForBarrier(ctx); err != nil { // this member may not have applied the upgrade yet
		return err
	}
	if db.upgradeFormat(ctx) != nil {
		return state.ErrUpgradePending
	}
	return nil
}

func checkClockKind(m *machine.Machine) error {
	switch bootstrap := m.State().Bootstrap(); {
	case bootstrap == nil || bootstrap.TestClock == m.Clock.IsTest():
		return nil
	case bootstrap.TestClock:
		return ErrConflict.New("clock_kind", "the data directory was created under a test clock; give --test-clock, or use another directory")
	default:
		return ErrConflict.New("clock_kind", "the data directory follows the real clock; leave out --test-clock, or use another directory")
	}
}
