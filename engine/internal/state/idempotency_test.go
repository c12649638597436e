package state

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

func TestRepeatedEntryIsAppliedOnce(t *testing.T) {
	r := newReplica()
	incr := func(seq, floor uint64) Result {
		return r.apply(encodeEntry(ID{Session: 7, Seq: seq, Floor: floor}, t0, commandOp("INCR n")))[0]
	}
	for _, c := range []struct {
		seq, floor uint64
		expected   int64
	}{{2, 1, 1}, {1, 1, 2}, {2, 1, 1}, {3, 2, 3}, {2, 1, 1}, {5, 5, 4}} {
		if got := incr(c.seq, c.floor).Replies.Finish()[0].Int(); got != c.expected {
			t.Errorf("entry %d gave %d, expected %d", c.seq, got, c.expected)
		}
		r.restart()
	}
	for _, late := range []uint64{3, 4} { // one applied before, and one never seen
		if err := incr(late, late).Err; !errors.Is(err, api.ErrUnknown) {
			t.Errorf("abandoned entry %d gave %v", late, err)
		}
	}
	if got := incr(6, 6).Replies.Finish()[0].Int(); got != 5 || len(r.sessions.byID[7].entries) != 1 {
		t.Errorf("the counter is %d, with %d results kept", got, len(r.sessions.byID[7].entries))
	}
}

func TestIdempotencyKeysAreSavedIncrementallyAndExpire(t *testing.T) {
	r := newReplica()
	for i := range 20_000 {
		r.apply(encodeEntry(ID{}, t0, withKey(fmt.Sprint(i), recordOp("posts", "a"))))
	}
	r.save()
	r.apply(encodeEntry(ID{}, t0, withKey("one more", recordOp("posts", "a"))))
	if written := r.save(); written > maxBlockBytes+4096 {
		t.Errorf("one more result wrote %d bytes", written)
	}
	for r.idempotency.due() <= t0+idempotencyMillis {
		r.apply(encodeEntry(ID{}, t0+idempotencyMillis, Op{Kind: KindExpire}))
	}
	r.save()
	for key := range r.chunks {
		if strings.HasPrefix(key, idempotencyPrefix) {
			t.Errorf("chunk %q is left", key)
		}
	}
	if n := r.Stats().IdempotencyKeys; n != 0 {
		t.Errorf("%d results are left", n)
	}
}

func TestWriteThatNeedsTheUpgradeIsRefusedAndNotRemembered(t *testing.T) {
	r := newReplica()
	write := encodeEntry(ID{}, t0, withKey("k", newMetadataOp("m", []byte{1})))
	if err := r.apply(write)[0].Err; !errors.Is(err, ErrUpgradePending) || r.saveHeadChunk()[1] != 1 {
		t.Errorf("before the upgrade: error %v, head chunk %x", err, r.saveHeadChunk())
	}
	r.apply(encodeEntry(ID{}, t0, Op{Kind: KindUpgrade}))
	r.restart()
	if err := r.apply(write)[0].Err; err != nil || r.Version() != 2 || VersionOf(write) != 2 {
		t.Errorf("after the upgrade: error %v, version %d", err, r.Version())
	}
}
