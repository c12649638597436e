package engine

import (
	"context"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/state"
)

// Now returns the database's time, to the millisecond. It never decreases, unless
// [DB.SetClock] moves it back. A member that has applied no entry returns its own clock's.
func (db *DB) Now() time.Time {
	now, err := db.machine.ReadClock()
	logged := db.machine.State().Now()
	switch {
	case logged == 0 && db.machine.Clock.IsTest():
		return db.options.TestClock.UTC()
	case logged == 0 && err != nil:
		now = db.machine.Clock.ReadSystem()
	}
	return time.UnixMilli(max(now, logged)).UTC()
}

// SetClock moves the test clock, through the log like any write. It moves back
// only while there are no boards and no keys; otherwise that is an [ErrConflict].
func (db *DB) SetClock(ctx context.Context, now time.Time) error {
	if !db.machine.Clock.IsTest() {
		return ErrInvalid.New("no_test_clock", "this database follows the real clock; only a test clock can be set")
	}
	if err := checkTime("now", now); err != nil {
		return err
	}
	err := db.logControlOp(ctx, state.ClockOp(now.UnixMilli()))
	select {
	case db.clockMoved <- struct{}{}:
	default:
	}
	return err
}

func checkTime(name string, t time.Time) error {
	if t.Before(time.UnixMilli(api.MinTime)) || !t.Before(time.UnixMilli(api.MaxTime)) {
		return ErrInvalid.New("invalid_time", "%s: %q is outside the years 1980 to 2199", name, t.Format(time.RFC3339))
	}
	return nil
}
