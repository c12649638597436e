// Package replica is the interface between the engine and a replicated log,
// such as the Raft log of package cluster. Programs that only use a database do
// not need it.
//
// The engine batches writes into entries and gives them to a [Log]. The log
// commits them in one order and applies them to each member's [StateMachine].
// An entry is opaque to the log, except for its format version.
package replica

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/state"
)

// EntryVersion is the highest format version that this build writes and
// applies. A [Log] must not commit an entry that one of its members cannot
// apply, so an entry has the lowest version that can hold its writes.
const EntryVersion = state.LatestVersion

// VersionOf returns the format version of an entry that [StateMachine.Stamp] has accepted.
func VersionOf(entry []byte) uint8 { return state.VersionOf(entry) }

// Results holds the result of each write in one entry. Some may still be
// pending when [StateMachine.Apply] returns.
//
// A log returns it from [Log.Append], or sends it to the member that forwarded
// the entry with AppendBinary and UnmarshalBinary. AppendBinary may wait for
// pending results, so do not call it from the goroutine that applies entries.
type Results = state.Results

// Log commits entries in one durable order.
type Log interface {
	// Start is called once, by Open, with the machine as of its checkpoint. Until
	// Close returns, the log passes every committed entry after
	// [StateMachine.Applied] to [StateMachine.Apply]. It need not wait for a
	// leader. If Start fails, Close is not called.
	Start(machine StateMachine) error

	// Append has the leader pass entry to [StateMachine.Stamp], commits it, and
	// returns what [StateMachine.Apply] returned on the leader. The caller does
	// not use entry again.
	//
	// Writes accumulate for the following entry until Append calls next or
	// returns. At most two Appends run at once, and may commit in either order.
	//
	// The error is [api.ErrUnavailable] or [api.ErrFull] only if the entry will
	// never be applied; any other means that the outcome is unknown. An entry may
	// be committed more than once, as after a leader change: a duplicate changes
	// nothing and returns the first results. Append sets its own deadline; ctx is
	// cancelled when the database stops.
	Append(ctx context.Context, entry []byte, next func()) (*Results, error)

	// Barrier returns once [StateMachine.Apply] has returned, on this member, for
	// every entry that was acknowledged on any member before the call.
	Barrier(ctx context.Context) error

	// Status must not wait for another member.
	Status() api.LogStatus

	// Close is called after the last Append has returned and the last checkpoint
	// is written.
	Close() error
}

// StateMachine is the state that a [Log] drives, with its clock and checkpoints.
// It is safe for concurrent use, but Apply, Restore and SetMember must not overlap.
type StateMachine interface {
	// Stamp writes the current time into entry. It returns [api.ErrUnavailable]
	// if the clock is not trusted, and [api.ErrFull] if the entry needs memory or
	// disk space that this node lacks.
	Stamp(entry []byte) error

	// Apply queues each write of the committed entry on its partition, and does
	// not wait for them: a later read of a partition does. It retains entry, which
	// must not be modified afterwards. Indexes ascend, with or without gaps; one
	// that is not above Applied gives nil results. After an error the node has stopped.
	Apply(index uint64, entry []byte) (*Results, error)

	// Applied returns the index of the last entry passed to Apply, or restored.
	Applied() uint64

	// FormatVersion returns the format version as of Applied. Every member
	// supports it, so an entry up to this version needs no check of the members.
	FormatVersion() uint8

	// Checkpoint returns once every entry up to Applied is in a durable
	// checkpoint. The machine also takes checkpoints by itself.
	Checkpoint() error

	// Checkpointed returns the index of the last durable checkpoint.
	Checkpointed() uint64

	// Snapshot takes a checkpoint, passes its stream to send while entries
	// continue to be applied, and returns its index. The stream is also a backup.
	Snapshot(send func(stream io.Reader, size int64) error) (index uint64, err error)

	// Restore replaces the checkpoint and the state with a stream from Snapshot.
	// A truncated or corrupt stream changes nothing.
	Restore(stream io.Reader) error

	// Empty reports whether there are no boards, keys or tokens.
	Empty() bool

	// Member reports whether the data directory belongs to a cluster.
	Member() bool

	// SetMember assigns the data directory to a cluster, or makes it standalone.
	//
	// A log joins before its first Apply or Restore. An Empty machine then
	// restarts from index 0. Any other keeps its state, to seed the cluster, and
	// the log's indexes must continue from Applied. After leaving, the log applies
	// nothing more, and the directory next opens as a standalone one.
	SetMember(isMember bool) error

	// ReadSystemClock returns this member's uncorrected wall clock in Unix
	// milliseconds, for the other members' [PeerClocks].
	ReadSystemClock() int64

	// Fail stops the node permanently: it serves no request and takes no further
	// checkpoint. The first cause is what DB.Err returns.
	Fail(cause error)

	// Done is closed when the node has failed or been closed.
	Done() <-chan struct{}

	// Logger is never nil.
	Logger() *slog.Logger

	// ObserveSync reports how long one entry took to become durable.
	ObserveSync(duration time.Duration)
}

// Membership is a [Log] whose members can be changed.
type Membership interface {
	AddMember(ctx context.Context, address string) error
	RemoveMember(ctx context.Context, address string) error
}

// PeerClocks is a [Log] that knows the other voters' clocks. The engine follows
// the median, so that one member's wrong clock does not move logged time.
type PeerClocks interface {
	// ReadPeerClocks returns, for each other voter whose clock is known, from its own
	// report or another member's, its last [StateMachine.ReadSystemClock] plus the monotonic time since.
	// hasQuorum is false until a majority of the voters, counting this member, has
	// answered, with or without a time. It must not block, and may be called before Start.
	ReadPeerClocks() (unixMillis []int64, hasQuorum bool)
}

// FileWatcher is a [Log] with files of its own, whose loss must stop the node.
type FileWatcher interface {
	// LostFile returns an error that names a file known to be missing, or nil.
	LostFile() error
}
