package engine

import (
	"context"
	"time"

	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/engine/internal/state"
)

// auditInterval is how often a leader has the members compare their state, while there are writes.
const auditInterval = time.Minute

// Audit has every member of a cluster hash its state at one entry, as the leader
// does by itself each minute. It returns once that entry is logged. A member
// whose hash differs from a majority's then stops, and will not start again.
func (db *DB) Audit(ctx context.Context) error {
	return db.logControlOp(ctx, state.Op{Kind: state.KindAudit})
}

// runAudits starts audits while this member leads, and reports its hashes, until ctx ends.
func (db *DB) runAudits(ctx context.Context, durable *machine.Durable) {
	ticker := time.NewTicker(auditInterval)
	defer ticker.Stop()
	var auditedWriteCount uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-durable.Audit.Changed():
			report := durable.CompareStateHashes(db.log.Status())
			if report == nil {
				continue
			}
			if err := db.logControlOp(ctx, report.Op()); err != nil {
				db.options.Logger.Debug("the state hash was not reported", "index", report.Index, "cause", err)
			}
		case <-ticker.C:
			writeCount := durable.WriteCount()
			if writeCount == auditedWriteCount || !db.isLeader() {
				continue
			}
			if err := db.Audit(ctx); err == nil {
				auditedWriteCount = writeCount
			}
		}
	}
}
