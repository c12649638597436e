package state

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/cache"
)

func TestResultsSurviveEncoding(t *testing.T) {
	expected := []Result{
		{},
		{Err: api.ErrConflict.New("code", "détail")},
		{Outcome: api.Outcome{Rejected: []api.Rejection{}}},
		{Outcome: api.Outcome{
			Counted: 1, Undone: 2, BeyondRetain: 3, InFinalCharts: 4, Rejected: []api.Rejection{{Index: 5, Detail: "bad"}},
			Ignored: api.Ignored{Duplicate: 6, Deleted: 7, Cooldown: 8, Once: 9, NothingToUndo: 100_000},
		}},
		newReplica().apply(encodeEntry(ID{}, t0, commandOp("INCR n")))[0],
	}
	for _, result := range append(expected, Result{Outcome: api.Outcome{Counted: 1, Ignored: api.Ignored{Unique: 2, Banned: 3}}}) {
		if decoded := decodeResult(newReader(result.encode())); !reflect.DeepEqual(decoded, result) {
			t.Errorf("got %+v, expected %+v", decoded, result)
		}
	}
}

func TestEntryBytesAreFixed(t *testing.T) {
	got := fmt.Sprintf("%x", encodeEntry(ID{Session: 300, Seq: 2, Floor: 1}, t0, Op{Kind: KindKeys, Board: "p", Body: []byte{9}}))
	if expected := "9701d3" + "000001957fed1a00" + "c3cd012c0201" + "919406a170c40109c400"; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func TestUnreadableEntryAppliesNoneOfItsOps(t *testing.T) {
	r := newReplica()
	_, _, err := r.Dispatch(2, encodeEntry(ID{}, t0, commandOp("SET k v"), Op{Kind: lastKind + 1}))
	r.flushAll()
	if !errors.Is(err, api.ErrCorrupt) || r.Stats().Keys != 0 || r.Applied() != 1 {
		t.Errorf("%v, with %d keys at entry %d", err, r.Stats().Keys, r.Applied())
	}
}

// Any bytes are applied or refused as damage, and what is applied can be saved and loaded.
func FuzzEntry(f *testing.F) {
	f.Add(encodeEntry(ID{}, t0, recordOp("posts", "a"), withKey("k", commandOp("ZADD z 1 a"))))
	f.Add(encodeEntry(ID{1, 2, 1}, t0+1, defineOp("p"), AdvanceOp("p", "posts"), Op{Kind: KindDrop, Board: "posts"}, Op{Kind: KindExpire}))
	f.Add(encodeEntry(ID{}, t0, StartOp(Bootstrap{TestClock: true}, t0), Op{Kind: KindAudit}, Report{"n1", 1, "ab"}.Op(), ClockOp(t0)))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newReplica()
		results, _, err := r.Dispatch(2, data)
		if err == nil {
			err = results.Replay()
		}
		switch {
		case err == nil:
			r.restart()
		case !errors.Is(err, api.ErrCorrupt):
			t.Fatal(err)
		}
	})
}

func FuzzResult(f *testing.F) {
	for _, result := range newReplica().apply(encodeEntry(ID{}, t0, recordOp("posts", "a"), recordOp("none", "a"), commandOp("INCR n"))) {
		f.Add(result.encode())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newReader(data)
		result := decodeResult(r)
		if r.err != nil {
			return
		}
		encoded := result.encode()
		if again := decodeResult(newReader(encoded)); !slices.Equal(again.encode(), encoded) {
			t.Fatalf("%x became %x", encoded, again.encode())
		}
	})
}

func FuzzChunk(f *testing.F) {
	r := newReplica()
	head := r.saveHeadChunk()
	r.apply(encodeEntry(ID{1, 1, 1}, t0, withKey("k", recordOp("posts", "a"))))
	r.save()
	for key, value := range r.chunks {
		if !strings.HasPrefix(key, boardPrefix) {
			f.Add(key, []byte(value))
		}
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := New(cache.NewBudget(), nil)
		must(0, s.Load(headKey, head))
		err := s.Load(key, value)
		if err == nil {
			err = s.Loaded(1)
		}
		if err != nil && !errors.Is(err, api.ErrCorrupt) {
			t.Fatal(err)
		}
	})
}
