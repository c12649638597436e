package machine

import (
	"context"

	"github.com/rankd/rankd/engine/internal/checkpoint"
)

// Storage holds a machine's state: a [Durable], or a [Volatile].
type Storage interface {
	// Run does the background work until ctx ends.
	Run(ctx context.Context)
	// CheckBackup returns the refusal that OpenBackup always gives, or nil.
	CheckBackup() error
	// OpenBackup returns a stream with every entry applied before the call.
	OpenBackup() (*checkpoint.View, error)
	Stats() StorageStats
	// Flush is called once after the last write, before the log is closed.
	Flush()
	// Close is called after the log is closed.
	Close() error
}

// StorageStats describes the last checkpoint, and the log since. It is zero in memory.
type StorageStats struct {
	Checkpoint checkpoint.Info
	FileSize   int64
	LogBytes   int64
}
