package engine

import (
	"context"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/state"
)

// read returns the state once every write that the reader must see has been
// dispatched. The state's read methods wait for the partition that they use.
func (db *DB) read(ctx context.Context) (*state.State, error) {
	var err error
	if db.isReplicated && !api.IsLocal(ctx) {
		err = db.start(ctx)
		if err == nil {
			err = db.waitForBarrier(ctx)
		}
	} else {
		err = db.checkRunning(ctx)
	}
	return db.machine.State(), err
}

func (db *DB) waitForBarrier(ctx context.Context) error {
	if err := db.checkRunning(ctx); err != nil {
		return err
	}
	return db.log.Barrier(ctx)
}

// checkRunning returns the refusal of a node that has stopped or a request that has ended, or nil.
func (db *DB) checkRunning(ctx context.Context) error {
	err := db.machine.CheckServing()
	if err == nil && ctx.Err() != nil {
		return state.NewCancelledError(ctx)
	}
	return err
}
