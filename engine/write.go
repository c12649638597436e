package engine

import (
	"context"
	"errors"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/admission"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/commit"
	"github.com/rankd/rankd/engine/internal/keyspace"
	"github.com/rankd/rankd/engine/internal/state"
)

const (
	// writeOverhead covers a write's bookkeeping and its idempotency record.
	writeOverhead = 512
	// growthPerByte bounds the memory that one byte of a request can add, unless it copies stored data.
	growthPerByte = 16
	// maxPooledBody is the largest request buffer that is reused.
	maxPooledBody = 4 << 20
)

// An encodeFunc appends the body of a write to dst, and reports whether the write may add data.
type encodeFunc func(dst []byte, key board.Key) (body []byte, grows bool, err error)

// write encodes an op, admits it, logs it and waits for its result.
func (db *DB) write(ctx context.Context, kind state.Kind, name string, encode encodeFunc) state.Result {
	r, err := db.newRequest(ctx, kind, name, encode)
	if err != nil {
		return state.Result{Err: err}
	}
	estimate := growthPerByte * int64(len(r.Op.Body))
	if kind == state.KindBoard {
		// Whether a change adds data depends on the board, which is consulted only after a refusal.
		r.Grows, estimate = true, db.machine.State().EstimateGrowth(name, r.Op.Body)
	}
	return db.submit(ctx, r, estimate)
}

// writeKeyspace logs encoded commands. estimate is the memory that their arguments
// can add. estimateCopies is nil unless they also store copies of existing data,
// as ZUNIONSTORE does; it runs under the keyspace's lock.
//
// Those copies cannot be estimated while a large write to their source is in
// flight, so they wait for it, as they would in the partition's queue.
func (db *DB) writeKeyspace(ctx context.Context, commands []byte, grows bool, estimate int64, estimateCopies func(keys *keyspace.Keyspace, now int64) int64) state.Result {
	r, err := db.newRequest(ctx, state.KindKeys, "", copyBody(commands, grows))
	if err != nil {
		return state.Result{Err: err}
	}
	if estimateCopies == nil && (!grows || estimate < admission.LargeWrite) {
		return db.submit(ctx, r, estimate)
	}
	select {
	case db.largeKeyspaceLock <- struct{}{}:
	case <-ctx.Done():
		return state.Result{Err: state.NewCancelledError(ctx)}
	}
	if estimateCopies != nil {
		err = db.waitForBarrier(ctx) // another member may have written the source
		db.machine.State().ReadKeys(0, func(keys *keyspace.Keyspace, now int64) { estimate += estimateCopies(keys, now) })
	}
	if estimate < admission.LargeWrite {
		<-db.largeKeyspaceLock
	} else {
		defer func() { <-db.largeKeyspaceLock }()
	}
	if err != nil {
		return state.Result{Err: err}
	}
	return db.submit(ctx, r, estimate)
}

func (db *DB) newRequest(ctx context.Context, kind state.Kind, name string, encode encodeFunc) (*commit.Request, error) {
	if err := db.start(ctx); err != nil {
		return nil, err
	}
	secret := db.machine.State().Bootstrap().Key
	r := db.requests.Get().(*commit.Request)
	body, grows, err := encode(r.Op.Body[:0], secret)
	if err != nil {
		return nil, err
	}
	r.Op, r.Grows, r.Estimate = state.Op{Kind: kind, Board: name, Body: body}, grows, 0
	if key := api.KeyFrom(ctx); key != "" {
		r.Op.Retry = state.NewRetry(secret, key, &r.Op)
	}
	return r, db.requireVersion(ctx, r.Op.RequiredVersion())
}

// submit admits and commits r, and then recycles it.
func (db *DB) submit(ctx context.Context, r *commit.Request, estimate int64) state.Result {
	result, isFinished := db.admitAndCommit(ctx, r, estimate)
	if result.Err != nil && errors.Is(result.Err, ErrFull) && r.Grows && !db.addsData(ctx, &r.Op) {
		r.Grows, r.Estimate = false, 0
		result, isFinished = db.admitAndCommit(ctx, r, 0)
	}
	if isFinished && cap(r.Op.Body) <= maxPooledBody {
		db.requests.Put(r)
	}
	return result
}

// addsData is false for a retry, which must learn that the write was applied,
// and for a change that the board has the memory for already.
func (db *DB) addsData(ctx context.Context, op *state.Op) bool {
	if db.waitForBarrier(ctx) != nil {
		return true
	}
	st := db.machine.State()
	return !st.HasResult(op.Retry) && (op.Kind != state.KindBoard || st.AddsData(ctx, op.Board, op.Body))
}

func (db *DB) admitAndCommit(ctx context.Context, r *commit.Request, estimate int64) (result state.Result, isFinished bool) {
	permit, err := db.machine.State().Throttle(ctx, &r.Op)
	if err != nil {
		return state.Result{Err: err}, true
	}
	reservation, err := db.reserveMemory(ctx, r, estimate)
	result, isFinished = state.Result{Err: err}, true
	if err == nil {
		result, isFinished = db.committer.Commit(ctx, r)
	}
	if isFinished {
		reservation.Release()
		permit.Release()
	} else {
		go func() { // the committer's Close waits for the same result
			r.Wait()
			reservation.Release()
			permit.Release()
		}()
	}
	return result, isFinished
}

func (db *DB) reserveMemory(ctx context.Context, r *commit.Request, estimate int64) (admission.Reservation, error) {
	if !r.Grows {
		return admission.Reservation{}, nil
	}
	estimate += writeOverhead + 2*int64(len(r.Op.Body)) // the entry, and the log's copy of it
	if estimate >= admission.LargeWrite && db.isReplicated && db.machine.FormatVersion() > state.FirstVersion {
		r.Estimate = estimate
	}
	return db.machine.Admission.Reserve(ctx, estimate)
}

func copyBody(body []byte, grows bool) encodeFunc {
	return func(dst []byte, _ board.Key) ([]byte, bool, error) { return append(dst, body...), grows, nil }
}

// writeEncoded is write for an op that is already encoded. It does not retain the body.
func (db *DB) writeEncoded(ctx context.Context, op state.Op, grows bool) state.Result {
	return db.write(ctx, op.Kind, op.Board, copyBody(op.Body, grows))
}

// changeAllBoards applies one change to every board in one write, and sums the
// outcomes. The change must be one that no board refuses.
func (db *DB) changeAllBoards(ctx context.Context, encode changeEncoder) (Outcome, error) {
	return db.writeChange(ctx, state.KindAllBoards, "", encode)
}

// writeChange logs a change to the board of this name or, with [state.KindAllBoards], to every board.
func (db *DB) writeChange(ctx context.Context, kind state.Kind, name string, encode changeEncoder) (Outcome, error) {
	result := db.write(ctx, kind, name, func(dst []byte, key board.Key) ([]byte, bool, error) {
		change, err := encode(dst, key)
		return change, err == nil && board.Grows(change), err
	})
	return result.Outcome, result.Err
}

// logControlOp logs an op that adds no data and has no result.
func (db *DB) logControlOp(ctx context.Context, op state.Op) error {
	return db.writeEncoded(ctx, op, false).Err
}

// logTick logs a maintenance op. It ignores the idempotency key of ctx, which may belong to a read.
func (db *DB) logTick(ctx context.Context, op state.Op) error {
	if err := db.start(ctx); err != nil {
		return err
	}
	return db.commitAndSync(ctx, op)
}
