package engine

import (
	"context"
	"time"

	"github.com/rankd/rankd/engine/ctxtime"
	"github.com/rankd/rankd/engine/internal/clock"
	"github.com/rankd/rankd/engine/internal/state"
)

const (
	maintenanceInterval = time.Second
	clockMoveDelay      = 100 * time.Millisecond // lets the requests that follow a move of the test clock go first
	startRetryInterval  = 50 * time.Millisecond
)

// runMaintenance does time-based maintenance, until ctx ends.
// No result depends on it: it frees memory, and saves requests the work.
func (db *DB) runMaintenance(ctx context.Context) {
	for db.start(ctx) != nil && ctxtime.Sleep(ctx, startRetryInterval) {
		db.maintainPartitions(ctx, false) // local reads are served meanwhile
	}
	m := db.machine
	for db.waitForMaintenance(ctx) {
		// Each of these writes is tried again in the next round.
		isLeader := db.isLeader()
		if isLeader {
			_ = db.upgradeFormat(ctx)
		}
		if isLeader && m.Clock.IsSystem() && m.Now()-m.State().Now() >= clock.MaxIdleMillis {
			_ = db.logTick(ctx, state.Op{Kind: state.KindExpire})
		}
		db.maintainPartitions(ctx, isLeader)
	}
}

func (db *DB) waitForMaintenance(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-db.clockMoved:
		return ctxtime.Sleep(ctx, clockMoveDelay)
	case <-time.After(maintenanceInterval):
		return true
	}
}

// maintainPartitions runs rounds of maintenance until no board has work left.
func (db *DB) maintainPartitions(ctx context.Context, isLeader bool) {
	m := db.machine
	for hasMore := true; hasMore && ctx.Err() == nil; {
		_ = m.Admission.Check() // updates the cache limit, and detects memory that deletes have freed
		m.State().TrimCaches(0)
		var ticks []state.Op
		ticks, hasMore = m.State().RunMaintenance(ctx, m.Now(), isLeader)
		for _, op := range ticks {
			isLeader = db.isLeader() && db.logTick(ctx, op) == nil
			if !isLeader {
				break
			}
			m.State().WaitForTick(ctx, op)
		}
	}
}

func (db *DB) isLeader() bool {
	role := db.log.Status().Role
	return role == Standalone || role == Leader
}
