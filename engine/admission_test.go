package engine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/internal/checkpoint"
	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/engine/internal/state"
)

func TestShortDiskRefusesOnlyGrowingWrites(t *testing.T) {
	var free atomic.Int64
	free.Store(1 << 40)
	r, fs := newSimulatedEnv(t, Options{disk: machine.DiskConfig{ReadFreeSpace: func(string) (int64, error) { return free.Load(), nil }}})
	keyed := WithKey(r.ctx, "k")
	r.must(r.tryRecord(keyed, "a"))
	r.record("b", "c")

	// These two are admitted, and share an entry that the disk then has no space for.
	finish := r.blockInSync(r.ctx, fs)
	grows := r.runAsync(func() error { return r.tryRecord(r.ctx, "d") })
	shrinks := r.runAsync(func() error { return r.posts.DeleteItem(r.ctx, "b") })
	r.waitForQueue(2)
	free.Store(machine.DiskReserve - 1)
	poll.Until(r.t, "the shortage to show", func() bool { return r.Stats().Full })
	r.must(finish(nil))
	r.expectError(<-grows, ErrFull, "out_of_disk")
	r.must(<-shrinks)

	before, other := r.machine.Applied(), WithKey(r.ctx, "other")
	r.expectError(r.tryRecord(other, "e"), ErrFull, "out_of_disk")
	if r.machine.Applied() != before {
		t.Error("a refused write was logged")
	}
	r.must(r.tryRecord(keyed, "a")) // a repeat learns that it was applied
	r.must(r.posts.DeleteItem(r.ctx, "c"))
	r.expectRanking("first=1 a=1")

	free.Store(1 << 40)
	poll.Until(r.t, "writes to be taken", func() bool { return r.tryRecord(other, "e") == nil })
	r.expectRanking("first=1 e=1 a=1")
}

// An audit splits the pending changes in two, and the first part must not need space that the second frees.
func TestDeleteShrinksACheckpointRefusedForSpace(t *testing.T) {
	const size = 600 << 10
	var full atomic.Bool
	full.Store(true)
	r := newTestEnv(t, t.TempDir(), Options{disk: machine.DiskConfig{ManualCheckpoints: true}})
	r.opt.disk.Checkpoint = failWhileFull(&full)
	r.reopen()
	r.command("SET", "large", strings.Repeat("x", size))
	r.must(r.Audit(r.ctx))
	r.record("a")
	r.expectError(r.getDurable().Checkpoint(), ErrFull, "disk_full")
	r.command("DEL", "large")
	r.expectError(r.getDurable().Checkpoint(), ErrFull, "disk_full")

	full.Store(false)
	r.must(r.getDurable().Checkpoint())
	if actual := r.Stats().CheckpointBytes; actual >= size {
		t.Errorf("the checkpoint took %d bytes", actual)
	}
	r.crash()
	r.expectRanking("a=1")
}

// failWhileFull makes a checkpoint's writes meet a full disk.
func failWhileFull(full *atomic.Bool) checkpoint.Options {
	return checkpoint.Options{InjectFault: func() error {
		if full.Load() {
			return &os.PathError{Op: "write", Err: syscall.ENOSPC}
		}
		return nil
	}}
}

func TestMaxMemoryCountsLiveDataAndRecovers(t *testing.T) {
	const allowed = 24 << 20
	runtime.GC()
	runtime.GC()
	var before runtime.MemStats
	runtime.ReadMemStats(&before)
	r := newTestEnv(t, "", Options{MaxMemory: int64(before.HeapAlloc) + allowed})
	value := strings.Repeat("x", 64<<10)

	for range 4 * allowed / len(value) {
		r.command("SET", "garbage", value)
	}

	var err error
	stored := 0
	for ; err == nil; stored++ {
		if stored*len(value) > 20*allowed {
			t.Fatalf("no refusal after %d MiB", stored*len(value)>>20)
		}
		_, err = r.Do(r.ctx, "SET", fmt.Sprint(stored), value)
	}
	r.expectError(err, ErrFull, "out_of_memory")
	if stored*len(value) < allowed/3 {
		t.Errorf("refused after only %d MiB", stored*len(value)>>20)
	}
	if r.command("GET", "0") != value {
		t.Error("a read failed while memory was short")
	}

	r.command("FLUSHALL")
	poll.Until(r.t, "writes to be taken", func() bool {
		err := r.tryRecord(r.ctx, "a")
		if !errors.Is(err, ErrFull) {
			r.must(err)
		}
		return err == nil
	})
}

func TestLeaderReservesMemoryForForwardedWrites(t *testing.T) {
	const limit = 1 << 40
	log := &fakeReplicatedLog{fakeCluster: new(fakeCluster)}
	r := newUnopenedEnv(t, t.TempDir(), Options{ReplicatedLog: log, MaxMemory: limit})
	r.open()
	r.define()
	newEntry := func(session uint64) []byte {
		header := state.Header{ID: state.ID{Session: session, Seq: 1, Floor: 1}, Grows: true, Estimate: limit * 3 / 4}
		return new(state.Encoder).Encode(nil, header, 1, func(int) *state.Op { return &state.Op{Kind: state.KindExpire} })
	}
	first, second := newEntry(2), newEntry(4)
	r.must(r.machine.Stamp(first))
	r.expectError(r.machine.Stamp(second), ErrUnavailable, "overloaded")
	r.record("a")
	must(log.Append(r.ctx, first, func() {}))
	poll.Until(t, "the reservation is released", func() bool { return r.machine.Stamp(second) == nil })
	must(log.Append(r.ctx, second, func() {}))
}

func TestFullNodeRefusesExactlyWhatAddsData(t *testing.T) {
	r := newTestEnv(t, t.TempDir(), Options{})
	r.record("a", "b")
	r.opt.MaxMemory = 1
	r.reopen()
	hide := func(item string) error { return r.posts.Patch(r.ctx, Patch{Item: item, Hidden: new(true)}) }
	r.define()
	r.must(errors.Join(hide("a"), r.posts.DeleteItem(r.ctx, "b")))
	r.must(r.posts.Redefine(r.ctx, Definition{Timezone: "UTC", Windows: []string{"all"}}))
	for _, err := range []error{
		r.tryRecord(r.ctx, "a"), hide("unseen"),
		r.posts.Redefine(r.ctx, Definition{Timezone: "UTC", Windows: []string{"all", "24h"}}),
		r.Board("new").Redefine(r.ctx, Definition{Timezone: "UTC"}),
	} {
		r.expectError(err, ErrFull, "out_of_memory")
	}
	r.must(r.posts.Drop(r.ctx))
}
