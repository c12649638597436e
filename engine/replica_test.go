package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/replica"
)

// A fakeCluster is the least that a replicated log can be: it applies each entry on
// every member, twice, leaving gaps in the indexes, and sends results by wire.
type fakeCluster struct {
	mu      sync.Mutex
	index   uint64
	members []*fakeReplicatedLog
}

type fakeReplicatedLog struct {
	*fakeCluster
	m            replica.StateMachine
	id           string
	dropsEntries bool // misses entries, as only a bug could make it
}

func (q *fakeCluster) join(t *testing.T, dir string) (*testEnv, *fakeReplicatedLog) {
	l := &fakeReplicatedLog{fakeCluster: q}
	r := newUnopenedEnv(t, dir, Options{ReplicatedLog: l})
	r.open()
	return r, l
}

func (l *fakeReplicatedLog) Start(m replica.StateMachine) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := m.SetMember(true); err != nil {
		return err
	}
	if len(l.members) > 0 {
		var stream bytes.Buffer
		if _, err := l.members[0].m.Snapshot(func(r io.Reader, _ int64) error { _, err := stream.ReadFrom(r); return err }); err != nil {
			return err
		}
		if err := m.Restore(&stream); err != nil {
			return err
		}
	}
	l.m, l.id, l.index = m, fmt.Sprint("n", len(l.members)), max(l.index, m.Applied())
	l.members = append(l.members, l)
	return nil
}

func (l *fakeReplicatedLog) Append(_ context.Context, entry []byte, next func()) (*replica.Results, error) {
	next()
	l.mu.Lock()
	defer l.mu.Unlock()
	var wire []byte
	for range 2 {
		if err := l.m.Stamp(entry); err != nil {
			return nil, err
		}
		l.index += 3
		for _, member := range l.members {
			if member.dropsEntries {
				continue
			}
			if results, _ := member.m.Apply(l.index, slices.Clone(entry)); results != nil {
				wire, _ = results.AppendBinary(nil)
			}
		}
	}
	results := new(replica.Results)
	return results, results.UnmarshalBinary(wire)
}

func (l *fakeReplicatedLog) Barrier(context.Context) error { return nil }

func (l *fakeReplicatedLog) Status() LogStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := LogStatus{Role: Follower, ID: l.id, SupportedVersion: replica.EntryVersion}
	for _, member := range l.members {
		status.Members = append(status.Members, Member{ID: member.id, Voter: true})
	}
	return status
}

func (l *fakeReplicatedLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members = slices.DeleteFunc(l.members, func(member *fakeReplicatedLog) bool { return member == l })
	return nil
}

func (l *fakeReplicatedLog) setDropsEntries(dropsEntries bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropsEntries = dropsEntries
}

func TestStandaloneDirectorySeedsMembersThatAgree(t *testing.T) {
	seed := newTestEnv(t, t.TempDir(), Options{})
	seed.record("old")
	seed.machine.Fail(errors.New("crash")) // its data is in the log alone
	_ = seed.Close()

	var q fakeCluster
	a, _ := q.join(t, seed.dir)
	b, _ := q.join(t, t.TempDir())
	var writers sync.WaitGroup
	for _, r := range []*testEnv{a, a, b, b} {
		writers.Go(func() {
			for range 25 {
				if outcome, err := r.posts.Record(r.ctx, Event{Item: "new"}); err != nil || outcome.Counted != 1 {
					t.Errorf("%+v, %v", outcome, err)
				}
			}
		})
	}
	c, _ := q.join(t, t.TempDir()) // by a snapshot taken among the writes
	writers.Wait()
	if actual := c.command("INCRBY", "n", 5); actual != "5" {
		t.Errorf("INCRBY gave %s", actual)
	}
	c.expectError(c.Board("none").Drop(c.ctx), ErrNotFound, "board_not_found")
	for _, r := range []*testEnv{a, b, c} {
		r.expectRanking("new=100 old=1")
		r.must(r.getDurable().Checkpoint())
		if actual, expected := r.Status(), a.Status(); actual.Hash != expected.Hash || actual.HashIndex != expected.Applied {
			t.Errorf("hash %s at %d, expected %s at %d", actual.Hash, actual.HashIndex, expected.Hash, expected.Applied)
		}
	}

	a.must(a.Close())
	a.opt.ReplicatedLog = nil
	a.expectOpenError(ErrConflict, "rankd cluster recover")

	b.must(b.getDurable().SetMember(false))
	b.opt.ReplicatedLog = nil
	b.reopen()
	b.record("old")
	b.crash()
	b.expectRanking("new=100 old=2")
}

func TestEmptyDirectoryJoinsWithoutItsKeyAndTime(t *testing.T) {
	used := newTestEnv(t, t.TempDir(), Options{})
	used.advanceClock(time.Hour)
	used.must(used.posts.Drop(used.ctx))
	used.must(used.Close())

	r, _ := new(fakeCluster).join(t, used.dir)
	r.define()
	r.expectTime(getStartTime())
	if r.machine.State().Bootstrap().Key == used.machine.State().Bootstrap().Key {
		t.Error("the member kept its own hash key")
	}
}

func TestTruncatedSnapshotChangesNothing(t *testing.T) {
	r, _ := new(fakeCluster).join(t, t.TempDir())
	r.define()
	var stream bytes.Buffer
	_, err := r.getDurable().Snapshot(func(r io.Reader, _ int64) error { _, err := stream.ReadFrom(r); return err })
	r.must(err)
	r.record("a")
	stream.Truncate(stream.Len() - 1)
	if err := r.getDurable().Restore(&stream); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("Restore gave %v", err)
	}
	r.record("a")
	r.expectRanking("a=2")
}

func TestMemberThatDiffersStops(t *testing.T) {
	var q fakeCluster
	diverged, divergedLog := q.join(t, t.TempDir())
	diverged.define()
	b, _ := q.join(t, t.TempDir())
	c, _ := q.join(t, t.TempDir())
	audit := func(r *testEnv) {
		r.must(diverged.Audit(r.ctx))
		poll.Until(r.t, "every report", func() bool {
			_, _, reports := r.getDurable().Audit.Latest()
			return len(reports) == 3 || diverged.Err() != nil
		})
	}
	b.record("a")
	audit(b)
	b.getDurable().CompareStateHashes(b.log.Status())
	diverged.getDurable().CompareStateHashes(diverged.log.Status())
	b.must(errors.Join(diverged.Err(), b.Err(), c.Err()))

	divergedLog.setDropsEntries(true)
	b.record("a")
	divergedLog.setDropsEntries(false)
	audit(b)
	poll.Until(b.t, "the diverged member to stop", func() bool { return diverged.Err() != nil })
	diverged.expectError(diverged.Close(), ErrCorrupt, "diverged")
	diverged.expectOpenError(ErrCorrupt, "differ")
	b.expectRanking("a=2")
	c.expectRanking("a=2")
}

func TestEntryOfANewerVersionStopsTheNode(t *testing.T) {
	r, _ := new(fakeCluster).join(t, t.TempDir())
	r.define()
	_, err := r.getDurable().Apply(1000, []byte{0x91, replica.EntryVersion + 1})
	r.expectError(err, ErrCorrupt, "newer_format")
	r.expectError(r.tryRecord(r.ctx, "a"), ErrUnavailable, "stopped")
}
