package engine

import (
	"context"

	"github.com/rankd/rankd/engine/internal/state"
)

// readMetadata returns a snapshot with every write acknowledged before the call, unless ctx is [Local].
func (db *DB) readMetadata(ctx context.Context) (*state.Metadata, error) {
	st, err := db.read(ctx)
	return st.Metadata(), err
}

// createMetadata stores a non-empty value. An existing key is an [ErrConflict].
func (db *DB) createMetadata(ctx context.Context, key string, value []byte) error {
	op, err := state.NewCreateMetadataOp(key, value)
	if err != nil {
		return err
	}
	return db.writeEncoded(ctx, op, true).Err
}

// deleteMetadata removes key. A missing key is an [ErrNotFound].
func (db *DB) deleteMetadata(ctx context.Context, key string) error {
	return db.logControlOp(ctx, state.NewDeleteMetadataOp(key))
}
