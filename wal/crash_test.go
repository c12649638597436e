package wal_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

// durabilityState is what the log has acknowledged so far.
type durabilityState struct {
	created bool
	trimmed uint64 // nothing up to here is needed
	acked   uint64
	sent    uint64 // the end of the append in flight, if above acked
}

// verifyRecovery opens the log on a disk, and checks it against p.
func (p durabilityState) verifyRecovery(disk *simfs.FS) (last uint64, err error) {
	l, err := wal.Open(simDir, p.trimmed, newSmallSegmentOptions(disk), expectRecordsAfter(p.trimmed))
	if errors.Is(err, wal.ErrCorrupt) && !p.created {
		l, err = wal.Create(simDir, 0, newSmallSegmentOptions(disk)) // which fails if there is any segment
	}
	if err != nil {
		return 0, err
	}
	defer l.Close()
	last = l.Last()
	if last != p.acked && last != p.sent {
		return 0, fmt.Errorf("the log ends at %d, with %d acknowledged and %d sent", last, p.acked, p.sent)
	}
	return last, nil
}

// workload appends, trims and reopens until it is done or an error stops the log.
type workload struct {
	sim *simfs.FS
	mu  sync.Mutex
	durabilityState
}

func (w *workload) withLock(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *workload) run(seed uint64, steps int) error {
	rng := rand.New(rand.NewPCG(seed, 1))
	l, err := wal.Create(simDir, 0, newSmallSegmentOptions(w.sim))
	if err != nil {
		return err
	}
	w.withLock(func() { w.created = true })
	for ; steps > 0 && err == nil; steps-- {
		switch r := rng.IntN(20); {
		case r == 0:
			if err := l.Close(); err != nil {
				return err
			}
			l, err = wal.Open(simDir, w.trimmed, newSmallSegmentOptions(w.sim), nil)
			if err != nil {
				return err
			}
		case r < 3:
			w.withLock(func() { w.trimmed = max(w.trimmed, w.acked-min(w.acked, rng.Uint64N(4))) })
			_ = l.Trim(w.trimmed) // a failed trim loses nothing
		default:
			err = w.append(l, 1+rng.IntN(4))
		}
	}
	return errors.Join(err, l.Close())
}

var errAppendAfterFailure = errors.New("an append succeeded after a failed one")

func (w *workload) append(l *wal.Log, n int) error {
	w.withLock(func() { w.sent = w.acked + uint64(n) })
	_, err := appendRecords(l, n)
	switch {
	case err == nil:
		w.withLock(func() { w.acked = w.sent })
	case errors.Is(err, wal.ErrNotWritten):
		w.withLock(func() { w.sent = w.acked })
		return nil
	default:
		if _, again := appendRecords(l, 1); again == nil {
			return errAppendAfterFailure
		}
	}
	return err
}

// verifyCrashes checks a power loss now, and a kill now with a power loss during and after the recovery.
func (p durabilityState) verifyCrashes(sim *simfs.FS, rng *rand.Rand, crashes *int) error {
	var failure error
	crash := func(disk *simfs.FS, p durabilityState) {
		*crashes++
		if _, err := p.verifyRecovery(disk.Crash(rng)); failure == nil {
			failure = err
		}
	}
	crash(sim, p)
	crash(sim, p)
	killed := sim.Kill()
	var recovered *simfs.FS
	killed.SetHook(func(simfs.Kind, string) error {
		if rng.IntN(4) == 0 {
			crash(killed, p)
		}
		recovered = killed.Kill() // last of all, before Close's final step
		return nil
	})
	last, err := p.verifyRecovery(killed)
	if err != nil {
		return err
	}
	crash(recovered, durabilityState{true, p.trimmed, last, last}) // what was replayed may have been read
	return failure
}

// crashAtEveryStep runs a workload, and crashes a copy of the disk before each change to it.
func crashAtEveryStep(seed uint64, skip func(simfs.Kind, string) bool) (crashes int, failure error) {
	w, rng := &workload{sim: simfs.New()}, rand.New(rand.NewPCG(seed, 2))
	w.sim.SetHook(func(kind simfs.Kind, path string) error {
		w.withLock(func() {
			if failure != nil {
				return
			}
			if err := w.verifyCrashes(w.sim, rng, &crashes); err != nil {
				failure = fmt.Errorf("seed %d, before %s %s: %w", seed, kind, path, err)
			}
		})
		if skip != nil && skip(kind, path) {
			return simfs.ErrSkip
		}
		return nil
	})
	mustSucceed(w.run(seed, 120))
	return crashes, failure
}

// getFaultStride samples the faults for -short, which the race detector's run uses.
func getFaultStride() int {
	if testing.Short() {
		return 11
	}
	return 1
}

func TestPowerLossAtEveryStep(t *testing.T) {
	total := 0
	seedCount := 2
	if os.Getenv("RANKD_SOAK") != "" {
		seedCount = 32
	}
	for seed := 0; seed < seedCount; seed += getFaultStride() {
		crashes, err := crashAtEveryStep(uint64(seed), nil)
		if err != nil {
			t.Fatal(err)
		}
		total += crashes
	}
	t.Logf("%d power losses", total)
}

func TestPowerLossTestNoticesEachMissingSync(t *testing.T) {
	for name, skip := range map[string]func(simfs.Kind, string) bool{
		"frames":       func(k simfs.Kind, path string) bool { return k == simfs.Sync && strings.HasSuffix(path, ".wal") },
		"new segments": func(k simfs.Kind, path string) bool { return k == simfs.Sync && strings.HasSuffix(path, ".free") },
		"directory":    func(k simfs.Kind, path string) bool { return k == simfs.SyncDir && path == simDir },
		"parent":       func(k simfs.Kind, path string) bool { return k == simfs.SyncDir && path != simDir },
	} {
		if _, err := crashAtEveryStep(0, skip); err == nil {
			t.Errorf("nothing was lost without the sync of the %s", name)
		}
	}
}

// A mark that was written and never synced must not leave a hole before the next run's first frame.
func TestPowerLossAfterAKillDuringAMark(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	for size := 0; size < 512; size += 16 { // some put the mark in a sector apart from the header's
		sim := simfs.New()
		l := must(wal.Create(simDir, 0, &wal.Options{FS: sim}))
		must(l.Append(make([]byte, size)))
		var killed *simfs.FS
		sim.SetHook(func(kind simfs.Kind, _ string) error {
			if kind == simfs.Sync {
				killed = sim.Kill()
			}
			return nil
		})
		mustSucceed(l.Close())

		l = must(wal.Open(simDir, 0, newSmallSegmentOptions(killed), nil))
		killed.SetHook(func(simfs.Kind, string) error {
			for range 4 {
				if got, err := wal.Verify(simDir, 0, newSmallSegmentOptions(killed.Crash(rng)), nil); err != nil || got.Last == 0 {
					t.Errorf("after a record of %d bytes: %+v, %v", size, got, err)
				}
			}
			return nil
		})
		must(l.Append([]byte("next")))
		killed.SetHook(nil)
		mustSucceed(l.Close())
	}
}

func TestAnErrorAtEveryStep(t *testing.T) {
	crashes := 0
	for step := 0; ; step += getFaultStride() {
		w, remaining := &workload{sim: simfs.New()}, step
		var failed string
		errno := []syscall.Errno{syscall.EIO, syscall.ENOSPC}[step%2] // the log may recover from the second
		w.sim.SetHook(func(kind simfs.Kind, path string) (err error) {
			w.withLock(func() {
				remaining--
				if remaining == -1 {
					failed, err = fmt.Sprint(kind, " ", path), errno
				}
			})
			return err
		})
		if err := w.run(1, 120); err != nil && !errors.Is(err, errno) {
			t.Fatalf("after a failed %s: %v", failed, err)
		}
		if failed == "" {
			t.Logf("%d I/O errors, followed by %d power losses", step/getFaultStride(), crashes)
			return
		}
		if err := w.verifyCrashes(w.sim, rand.New(rand.NewPCG(uint64(step), 3)), &crashes); err != nil {
			t.Fatalf("after a failed %s: %v", failed, err)
		}
	}
}
