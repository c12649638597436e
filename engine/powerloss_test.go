package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rankd/rankd/engine/internal/checkpoint"
	"github.com/rankd/rankd/engine/internal/datadir"
	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

// A powerLossEnv runs a database whose log is on a simulated file system, and keeps
// what the disk might hold if the power failed before each change to the log
// and after each transaction of the checkpoint. bbolt needs a real file, which
// is copied; package checkpoint tests the crashes inside a transaction.
type powerLossEnv struct {
	dir string
	sim *simfs.FS

	fault           simfs.Hook // what else happens to a change
	staleCheckpoint bool       // after the first, checkpoints never reach the disk

	mu         sync.Mutex
	rng        *rand.Rand
	checkpoint []byte
	acked      []int // writes acknowledged, for each writer
	outages    []outage
}

type outage struct {
	when               string
	log                *simfs.FS
	marker, checkpoint []byte
	acked              []int
}

func newPowerLossEnv(t *testing.T, writers int) *powerLossEnv {
	r := &powerLossEnv{dir: t.TempDir(), sim: simfs.New(), rng: rand.New(rand.NewPCG(1, 2)), acked: make([]int, writers)}
	r.sim.SetHook(func(kind simfs.Kind, path string) error {
		r.simulatePowerLoss(fmt.Sprint("before ", kind, " ", filepath.Base(path)), false)
		if r.fault != nil {
			return r.fault(kind, path)
		}
		return nil
	})
	return r
}

func newSimulatedDiskOptions(sim *simfs.FS) *Options {
	return &Options{TestClock: workloadStart, disk: machine.DiskConfig{
		WAL: wal.Options{FS: sim, SegmentSize: 4 << 10}, Checkpoint: checkpoint.Options{NoSync: true},
	}}
}

func (r *powerLossEnv) open() (*DB, error) {
	opt := newSimulatedDiskOptions(r.sim)
	opt.disk.CheckpointLogBytes = 3 << 10
	opt.disk.Checkpoint.Step = func() { r.simulatePowerLoss("after a step of the checkpoint", true) }
	return Open(r.dir, opt)
}

func (r *powerLossEnv) simulatePowerLoss(when string, newCheckpoint bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if newCheckpoint && (r.checkpoint == nil || !r.staleCheckpoint) {
		r.checkpoint, _ = os.ReadFile(filepath.Join(r.dir, datadir.CheckpointFile)) // nil until it is there
	}
	marker, _ := os.ReadFile(filepath.Join(r.dir, datadir.MarkerFile))
	r.outages = append(r.outages, outage{when, r.sim.Crash(r.rng), marker, r.checkpoint, append([]int(nil), r.acked...)})
}

func (r *powerLossEnv) ack(writer int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.acked[writer]++
}

// recoverEach starts a database from each outage in turn, up to the first that check faults.
func (r *powerLossEnv) recoverEach(outages []outage, check func(db *DB, acked []int) error) error {
	for _, o := range outages {
		storedFiles{datadir.MarkerFile: o.marker, datadir.CheckpointFile: o.checkpoint}.writeTo(r.dir)
		if string(o.marker) == datadir.Creating.Line() {
			o.log = simfs.New() // Open starts again, and removes the log from the real file system
		}
		db, err := Open(r.dir, newSimulatedDiskOptions(o.log))
		if err == nil {
			err = errors.Join(check(db, o.acked), db.Close())
		}
		if err != nil {
			return fmt.Errorf("power lost %s, with %v writes acknowledged: %w", o.when, o.acked, err)
		}
	}
	return nil
}

// run runs a workload with one restart, until its end or the first error.
func (r *powerLossEnv) run(s workload) error {
	for _, end := range []int{len(s) / 2, len(s)} {
		db, err := r.open()
		if err != nil {
			return err
		}
		for err == nil && r.acked[0] < end {
			err = s.runStep(db, r.acked[0])
			if err == nil {
				r.ack(0)
			}
		}
		if errors.Is(err, ErrUnknown) && (db.Err() == nil || !errors.Is(s.runStep(db, 0), ErrUnavailable)) {
			err = errContinued
		}
		if err := errors.Join(err, db.Close()); err != nil {
			return err
		}
	}
	return nil
}

// newResumeCheck returns a check that every acknowledged write is there, that the one in
// flight is whole or absent, and that sending it again counts it once.
func (s workload) newResumeCheck() func(*DB, []int) error {
	snapshots := s.computeSnapshots()
	return func(db *DB, acked []int) error {
		n, next := acked[0], min(acked[0]+1, len(s))
		if actual := dumpState(db); actual != snapshots[n] && actual != snapshots[next] {
			return errors.New(findFirstDifference(actual, snapshots[n]))
		}
		end := min(n+4, len(s)) // a few more, which need the filters' state
		s.run(db, n, end)
		if actual := dumpState(db); actual != snapshots[end] {
			return errors.New("after resuming, " + findFirstDifference(actual, snapshots[end]))
		}
		return nil
	}
}

// getSeedCount is how many workloads a test tells.
func getSeedCount() uint64 {
	if os.Getenv("RANKD_SOAK") != "" {
		return 10
	}
	return 1
}

func TestPowerLossKeepsEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	total := 0
	for seed := range getSeedCount() {
		s, r := newWorkload(seed, 70), newPowerLossEnv(t, 1)
		mustSucceed(r.run(s))
		if err := r.recoverEach(r.outages, s.newResumeCheck()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		total += len(r.outages)
	}
	t.Logf("%d power losses", total)
}

func TestPowerLossIsNoticedWithoutASync(t *testing.T) {
	t.Parallel()
	skip := func(skipped simfs.Kind, suffix string) func(*powerLossEnv) {
		return func(r *powerLossEnv) {
			r.fault = func(kind simfs.Kind, path string) error {
				if kind == skipped && strings.HasSuffix(path, suffix) {
					return simfs.ErrSkip
				}
				return nil
			}
		}
	}
	for name, remove := range map[string]func(*powerLossEnv){
		"log's frames":    skip(simfs.Sync, ".wal"),
		"log's new files": skip(simfs.Sync, ".free"),
		"log's directory": skip(simfs.SyncDir, datadir.WALDir),
		"checkpoint":      func(r *powerLossEnv) { r.staleCheckpoint = true },
	} {
		s, r := newWorkload(0, 30), newPowerLossEnv(t, 1)
		remove(r)
		mustSucceed(r.run(s))
		if r.recoverEach(r.outages[len(r.outages)/2:], s.newResumeCheck()) == nil {
			t.Errorf("nothing was lost without the sync of the %s", name)
		}
	}
}

// Writers share syncs here. Each batch counts two items, which must stay level.
func TestPowerLossUnderGroupCommit(t *testing.T) {
	t.Parallel()
	const writers, batches = 6, 25
	ctx, r := context.Background(), newPowerLossEnv(t, writers)
	db := must(r.open())
	mustSucceed(db.Board("b").Define(ctx, Definition{Timezone: "UTC", Windows: []string{"all"}}))
	r.mu.Lock()
	r.outages = nil
	r.mu.Unlock()
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for range batches {
				must(db.Board("b").Record(ctx, Event{Item: fmt.Sprint("x", w)}, Event{Item: fmt.Sprint("y", w)}))
				r.ack(w)
			}
		})
	}
	running.Wait()
	mustSucceed(db.Close())
	err := r.recoverEach(r.outages, func(db *DB, acked []int) error {
		counts := map[string]int{}
		for _, c := range must(db.Board("b").Counts(ctx, CountsQuery{})).Counts {
			counts[c.Item] = int(c.Count)
		}
		for w, n := range acked {
			if x, y := counts[fmt.Sprint("x", w)], counts[fmt.Sprint("y", w)]; x != y || x < n || x > n+1 {
				return fmt.Errorf("writer %d has counts of %d and %d", w, x, y)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d power losses", len(r.outages))
}

func TestIOErrorLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	s := newWorkload(0, 24)
	resumes := s.newResumeCheck()
	stride := int64(1)
	if testing.Short() {
		stride = 7
	}
	for step := int64(0); ; step += stride {
		r := newPowerLossEnv(t, 1)
		var changes atomic.Int64
		r.sim.SetHook(func(simfs.Kind, string) error {
			if changes.Add(1) == step+1 {
				return syscall.EIO
			}
			return nil
		})
		if err := r.run(s); err != nil && !strings.Contains(err.Error(), syscall.EIO.Error()) || errors.Is(err, errContinued) {
			t.Fatalf("an error in change %d: %v", step, err)
		}
		if changes.Load() <= step {
			t.Logf("%d I/O errors, each followed by a restart and by a power loss", step/stride)
			return
		}
		r.outages = nil
		r.simulatePowerLoss("after the error", false)
		restart := r.outages[0]
		restart.when, restart.log = "never", r.sim.Kill()
		if err := r.recoverEach(append(r.outages, restart), resumes); err != nil {
			t.Fatalf("an error in change %d: %v", step, err)
		}
	}
}

var errContinued = errors.New("the node went on after a failed write")

func TestUnexpectedFullDiskRefusesAndRecovers(t *testing.T) {
	testRefusalAndRecovery(t, syscall.ENOSPC, ErrFull)
}

func TestALackOfDescriptorsIsNotAFullDisk(t *testing.T) {
	testRefusalAndRecovery(t, syscall.EMFILE, ErrUnavailable)
}

func testRefusalAndRecovery(t *testing.T, cause, expected error) {
	s, sim := newWorkload(0, 60), simfs.New()
	db := must(Open(t.TempDir(), newSimulatedDiskOptions(sim)))
	defer db.Close()
	sim.SetHook(func(kind simfs.Kind, path string) error {
		if kind == simfs.Write && strings.HasSuffix(path, ".free") {
			return cause
		}
		return nil
	})
	n := 0
	for ; n < len(s) && s.runStep(db, n) == nil; n++ {
	}
	if err := s.runStep(db, n); !errors.Is(err, expected) || db.Err() != nil {
		t.Fatalf("%v gave %v, and the node %v", cause, err, db.Err())
	}
	sim.SetHook(nil)
	if err := s.newResumeCheck()(db, []int{n}); err != nil {
		t.Error(err)
	}
}

func TestTrimIsDeferredWhenResourcesAreExhausted(t *testing.T) {
	for kind, cause := range map[simfs.Kind]error{simfs.SyncDir: syscall.EMFILE, simfs.Rename: syscall.ENOSPC} {
		s, sim := newWorkload(0, 60), simfs.New()
		options := newSimulatedDiskOptions(sim)
		options.disk.ManualCheckpoints = true
		db := must(Open(t.TempDir(), options))
		var met atomic.Bool
		s.run(db, 0, 50)
		sim.SetHook(func(k simfs.Kind, _ string) error {
			if k != kind {
				return nil
			}
			met.Store(true)
			return cause
		})
		if err := errors.Join(db.getDurable().Checkpoint(), db.Err()); err != nil || !met.Load() {
			t.Fatalf("%v in a %v gave %v, or never came", cause, kind, err)
		}
		sim.SetHook(nil)
		s.run(db, 50, 60)
		mustSucceed(db.Close())
		opt := newSimulatedDiskOptions(sim).disk.WAL
		opt.Owner = readCheckpointID(db.getDurable().Dir)
		if log := must(wal.Verify(db.getDurable().Dir.Path(datadir.WALDir), db.getDurable().Checkpointed(), &opt, nil)); log.Segments > 2 {
			t.Errorf("after %v in a %v the log stays at %+v", cause, kind, log)
		}
	}
}
