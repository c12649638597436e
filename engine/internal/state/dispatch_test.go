package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/keyspace"
)

func TestChunksAndResultsDependOnTheLogAlone(t *testing.T) {
	seeds := uint64(3)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		rng := rand.New(rand.NewPCG(seed, 1))
		sequential, concurrent := newReplica(), newReplica()
		var (
			expected          [][]Result
			actual, unstarted []*Results
			delta             *Delta
			chunksAtDelta     map[string]string
		)
		now := int64(t0)
		for step := range 1500 {
			now += rng.Int64N(1 << rng.IntN(22))
			var ops []Op
			for range 1 + rng.IntN(4) {
				name, n := []string{"posts", "posts2", "p"}[rng.IntN(3)], rng.IntN(50)
				op := []Op{
					defineOp(name), recordOp(name, fmt.Sprint(n)), recordOp(name, fmt.Sprint(n)), AdvanceOp(name, "posts"),
					{Kind: KindDrop, Board: name}, {Kind: KindExpire}, commandOp("ZRANDMEMBER z 3"),
					commandOp(fmt.Sprintf("ZINCRBY z 1 m%d", n)), commandOp(fmt.Sprintf("SET k%d %s EX 600 GET", n%3, strings.Repeat("v", 1+n*400))),
					{Kind: KindAllBoards, Body: must(board.EncodeDeleteActor(nil, board.Key{}, "ann", false))}, NewDeleteMetadataOp("m"), newMetadataOp("m", []byte{byte(n)}),
				}[rng.IntN(12)]
				if step == 700 {
					op = Op{Kind: KindUpgrade}
				}
				if rng.IntN(2) == 0 {
					op = withKey(fmt.Sprint(rng.IntN(200)), op)
				}
				ops = append(ops, op)
			}
			seq := uint64(2 + step - rng.IntN(2))
			entry := encodeEntry(ID{Session: 1 + rng.Uint64N(maxSessions+10), Seq: seq, Floor: seq - 1}, now-rng.Int64N(1000), ops...)
			expected = append(expected, sequential.apply(entry))
			results := concurrent.dispatch(entry)
			actual = append(actual, results)
			unstarted = append(unstarted, results)
			switch action := rng.IntN(40); {
			case action < 6: // in a random order, so that partitions finish out of log order
				rng.Shuffle(len(unstarted), func(i, j int) { unstarted[i], unstarted[j] = unstarted[j], unstarted[i] })
				for _, results := range unstarted[:len(unstarted)/2] {
					results.Start()
				}
				unstarted = unstarted[len(unstarted)/2:]
			case action < 9:
				// A checkpoint is collected after later entries have been dispatched.
				if delta != nil {
					concurrent.store(delta)
					if !maps.Equal(concurrent.chunks, chunksAtDelta) {
						t.Fatalf("seed %d, step %d: chunks differ", seed, step)
					}
				}
				sequential.save()
				delta, chunksAtDelta = concurrent.Save(), maps.Clone(sequential.chunks)
			case action == 9:
				if delta != nil {
					concurrent.store(delta)
				}
				delta = nil
				concurrent.restart()
			case action < 13:
				concurrent.EvictCaches() // encodes the boards, with or without unsaved changes
			case action == 13:
				concurrent.RunMaintenance(t.Context(), now, true)
			}
		}
		concurrent.flushAll()
		for step := range expected {
			if !slices.Equal(encodeAll(expected[step]), encodeAll(waitForResults(actual[step]))) {
				t.Fatalf("seed %d, step %d: results differ", seed, step)
			}
		}
	}
}

func TestBusyPartitionDelaysNoOther(t *testing.T) {
	r := newReplica()
	r.apply(encodeEntry(ID{}, t0, Op{Kind: KindUpgrade}, defineOp("other")))
	unblock := r.blockPartition(r.getBoard("posts"))
	id := ID{Session: 1, Seq: 1, Floor: 1}
	results := r.dispatch(encodeEntry(id, t0, withKey("k1", recordOp("posts", "a")), withKey("k2", recordOp("other", "a")), commandOp("INCR n")))
	results.Start()
	delta := r.Save()
	later := r.dispatch(encodeEntry(ID{}, t0, withKey("k2", recordOp("other", "a")), recordOp("other", "b")))
	later.Start()
	waitForResults(later)
	r.RunMaintenance(t.Context(), t0, true)
	r.EvictCaches()
	r.ReadKeys(t0, func(keys *keyspace.Keyspace, _ int64) {
		if keys.Len() != 1 {
			t.Errorf("the keyspace has %d keys", keys.Len())
		}
	})

	forwarded := new(Results)
	must(0, forwarded.UnmarshalBinary(must(results.AppendBinary(nil))))
	if !forwarded.IsRemotePending() || forwarded.writes[0].isDone || !forwarded.writes[1].isDone {
		t.Error("the forwarded results do not mark the busy partition's write alone as pending")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := r.Read(ctx, "posts", t0, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a read of the busy board gave %v", err)
	}
	r.ResolvePending(id, forwarded)
	unblock()
	if outcome := waitForResults(forwarded)[0].Outcome; outcome.Counted != 1 {
		t.Errorf("the pending write gave %+v", outcome)
	}
	r.store(delta)
	if count := r.Stats().Events.Counted; count != 3 {
		t.Errorf("%d events were counted", count)
	}
}
