package engine

import (
	"context"
	"errors"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/keyspace"
	"github.com/rankd/rankd/engine/internal/state"
)

// Do runs one Redis command, given as strings, byte slices and numbers. It
// returns the reply in RESP2's shapes: nil, an int64, a string or an []any of
// these. A command's error is an [ErrInvalid] with Redis's text.
func (db *DB) Do(ctx context.Context, args ...any) (any, error) {
	b := db.Batch()
	result := b.Do(args...)
	_ = b.Run(ctx) // the error is the result's too
	return result.Get()
}

// Exec runs Redis commands as one transaction, and returns a reply for each.
// As with MULTI and EXEC, an unknown command or a wrong number of arguments
// refuses them all, and any other error is the reply of that command alone.
func (db *DB) Exec(ctx context.Context, commands [][][]byte) ([]command.Reply, error) {
	var request command.Request
	for i, args := range commands {
		err := request.Add(args)
		if cause, ok := errors.AsType[*Error](err); ok && len(commands) > 1 {
			return nil, cause.Kind.New(cause.Code, "command %d (from 0) is refused, so none was run: %s", i, cause.Detail)
		}
		if err != nil {
			return nil, err
		}
	}
	return db.Run(ctx, &request)
}

// Run is Exec for a front end that encodes its own commands. The request is one
// log entry, or none if it only reads, and may be reused once Run returns.
func (db *DB) Run(ctx context.Context, request *command.Request) (replies []command.Reply, err error) {
	encoded := request.Bytes()
	if len(encoded) > command.MaxRequest {
		return nil, ErrTooLarge.New("too_large", "the commands come to %d bytes, and the limit is 16 MiB; send fewer at a time", len(encoded))
	}
	if request.Writes() || hasKey(ctx) {
		return db.logCommands(ctx, request)
	}
	if err := db.readKeys(ctx, func(ks *keyspace.Keyspace, now int64) { replies, err = ks.Read(encoded, now) }); err != nil {
		return nil, err
	}
	if errors.Is(err, keyspace.ErrLong) {
		return db.readLong(ctx, keyspace.NewReads(request))
	}
	return replies, err
}

// logCommands runs a request that writes, or that has an idempotency key.
func (db *DB) logCommands(ctx context.Context, request *command.Request) ([]command.Reply, error) {
	var storedReads *command.Request // their replies are kept for a retry
	if hasKey(ctx) {
		storedReads = keyspace.SelectReads(request)
	}
	var estimateCopies func(*keyspace.Keyspace, int64) int64
	if request.CopiesValues() || storedReads != nil {
		estimateCopies = func(ks *keyspace.Keyspace, now int64) int64 {
			size := ks.EstimateCopies(request, now)
			if storedReads != nil {
				size += ks.EstimateReplies(storedReads, now)
			}
			return size
		}
	}
	grows := request.Grows() || !request.Writes()
	result := db.writeKeyspace(ctx, request.Bytes(), grows, keyspace.EstimateArgumentGrowth(request), estimateCopies)
	return result.Replies.Finish(), result.Err
}

// readKeys runs read under the keyspace's lock, once or twice; the last run counts.
//
// A write that was stamped before a key expired may be applied after a read has
// seen the key absent, and keep it alive. So a read that skips an expired key
// logs the current time, and runs again at that time.
func (db *DB) readKeys(ctx context.Context, read func(ks *keyspace.Keyspace, now int64)) error {
	st, err := db.read(ctx)
	if err != nil {
		return err
	}
	isAheadOfLog := st.ReadKeys(db.machine.Now(), read)
	if isAheadOfLog && !api.IsLocal(ctx) && db.logTick(ctx, state.Op{Kind: state.KindExpire}) == nil {
		db.machine.State().ReadKeys(0, read)
	}
	return nil
}

// readLong does most of a read outside the keyspace's lock. Such reads run one
// at a time, because each can double the memory of the values that it reads.
func (db *DB) readLong(ctx context.Context, reads *keyspace.Reads) ([]command.Reply, error) {
	select {
	case db.longRead <- struct{}{}:
		defer func() { <-db.longRead }()
	case <-ctx.Done():
		return nil, state.NewCancelledError(ctx)
	}
	var finish func() []command.Reply
	if err := db.readKeys(ctx, func(ks *keyspace.Keyspace, now int64) { finish = ks.Begin(reads, now) }); err != nil {
		return nil, err
	}
	return finish(), nil
}
