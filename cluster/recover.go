package cluster

import (
	"context"
	"errors"

	"github.com/rankd/rankd/cluster/internal/raftstore"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/replica"
)

// Recover turns the directory of a stopped member into a standalone one, which
// can serve alone or seed a new cluster. It is for when a majority is lost
// permanently. Every entry in the member's log is applied, committed or not; writes
// that were acknowledged without reaching this member are lost. opts may be nil.
func Recover(dir string, opts *engine.Options) error {
	if !raftstore.Exists(dir) {
		return api.ErrInvalid.New("not_a_member", "%q is not a cluster member's data directory: it has no %s", dir, raftstore.RelativePath)
	}
	db, err := openEngine(recovery(dir), dir, opts)
	if err != nil {
		return err
	}
	return db.Close()
}

// recovery is a [replica.Log] that does all its work in Start, under the
// directory's lock.
type recovery string

func (dir recovery) Start(m replica.StateMachine) error {
	if m.Member() {
		store, err := raftstore.Open(string(dir), true)
		if err != nil {
			return err
		}
		if err := errors.Join(replayLog(store, m), store.Close()); err != nil {
			return err
		}
		if err := m.SetMember(false); err != nil {
			return err
		}
	} else if m.Empty() { // with data, an earlier run was interrupted here
		return api.ErrInvalid.New("not_a_member", "%q holds no member's checkpoint, so there is nothing to recover", string(dir))
	}
	return raftstore.Remove(string(dir))
}

func replayLog(store *raftstore.Store, m replica.StateMachine) error {
	if err := store.VerifyCheckpoint(m.Applied()); err != nil {
		return err
	}
	return store.ReplayCommands(m.Applied(), func(index uint64, entry []byte) error {
		_, err := m.Apply(index, entry)
		return err
	})
}

func (recovery) Append(context.Context, []byte, func()) (*replica.Results, error) {
	return nil, errStopping
}
func (recovery) Barrier(context.Context) error { return errStopping }
func (recovery) Status() api.LogStatus {
	return api.LogStatus{Role: api.Follower, NotReady: errStopping}
}
func (recovery) Close() error { return nil }
