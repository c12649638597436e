package machine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/ctxtime"
	"github.com/rankd/rankd/engine/internal/checkpoint"
	"github.com/rankd/rankd/engine/internal/state"
)

// Volatile is a machine whose state is only in memory.
type Volatile struct {
	*Machine
	isDirty atomic.Bool
}

// NewVolatile returns an empty machine.
func NewVolatile(config Config) *Volatile {
	return &Volatile{Machine: newMachine(config, func() error { return nil })}
}

// Append stamps and dispatches the next entry. Calls must not overlap.
func (v *Volatile) Append(entry []byte) (*state.Results, error) {
	if err := v.CheckServing(); err != nil {
		return nil, err
	}
	if err := v.Stamp(entry); err != nil {
		return nil, err
	}
	return v.dispatch(v.Applied()+1, entry, func(state.Effects) { v.isDirty.Store(true) })
}

// Run discards the record of what has changed, which would otherwise grow without bound.
func (v *Volatile) Run(ctx context.Context) {
	for ctxtime.Sleep(ctx, time.Second) {
		if !v.isDirty.Swap(false) {
			continue
		}
		v.applyMu.Lock()
		delta := v.State().Save()
		v.applyMu.Unlock()
		_ = delta.Collect(func(string) {}, func(string, func() []byte) {}) // a failure has already stopped the node
	}
}

// CheckBackup implements [Storage].
func (*Volatile) CheckBackup() error {
	return api.ErrInvalid.New("in_memory", "a database in memory has no checkpoint to back up; open one in a directory")
}

// OpenBackup implements [Storage].
func (v *Volatile) OpenBackup() (*checkpoint.View, error) { return nil, v.CheckBackup() }

// Stats implements [Storage].
func (*Volatile) Stats() StorageStats { return StorageStats{} }

// Flush implements [Storage].
func (*Volatile) Flush() {}

// Close implements [Storage].
func (*Volatile) Close() error { return nil }
