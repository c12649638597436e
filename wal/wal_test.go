package wal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var simDir = filepath.Join("data", "wal")

func must[T any](v T, err error) T {
	mustSucceed(err)
	return v
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func newSmallSegmentOptions(fsys vfs.FS) *wal.Options {
	return &wal.Options{FS: fsys, SegmentSize: 4 << 10}
}

// testRecords holds the record for each index. A few are empty, and a few exceed a small segment.
var testRecords = func() (records [2048][]byte) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	for i := range records {
		records[i] = make([]byte, rng.IntN([]int{1, 40, 40, 40, 40, 40, 700, 700, 700, 5000}[rng.IntN(10)]))
		must(source.Read(records[i]))
	}
	return records
}()

func appendRecords(l *wal.Log, n int) (uint64, error) {
	records := make([][]byte, n)
	for i := range records {
		records[i] = testRecords[l.Last()+1+uint64(i)]
	}
	return l.Append(records...)
}

// expectRecordsAfter returns a replay function that requires testRecords from after+1, in order.
func expectRecordsAfter(after uint64) func(uint64, []byte) error {
	return func(index uint64, b []byte) error {
		after++
		if index != after || !bytes.Equal(b, testRecords[index]) {
			return fmt.Errorf("wrong record %d where %d should be", index, after)
		}
		return nil
	}
}

func TestAppendTrimAndReopenOnDisk(t *testing.T) {
	dir, opt := filepath.Join(t.TempDir(), "wal"), &wal.Options{SegmentSize: 16 << 10}
	if _, err := wal.Open(dir, 0, opt, nil); !errors.Is(err, wal.ErrCorrupt) {
		t.Fatalf("opening nothing gave %v", err)
	}
	l := must(wal.Create(dir, 100, opt))
	for range 5 {
		for range 60 {
			must(appendRecords(l, 3))
		}
		last := l.Last()
		mustSucceed(l.Trim(last - 20))
		mustSucceed(l.Close())
		replayed, verify := 0, expectRecordsAfter(last-20)
		l = must(wal.Open(dir, last-20, opt, func(i uint64, b []byte) error { replayed++; return verify(i, b) }))
		if replayed != 20 || l.Last() != last || l.Size() > 4*opt.SegmentSize {
			t.Fatalf("replayed %d up to %d of %d, from %d bytes", replayed, l.Last(), last, l.Size())
		}
	}
	mustSucceed(l.Close())
	if _, err := appendRecords(l, 1); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("appending after Close gave %v", err)
	}
	if _, err := wal.Create(dir, 0, opt); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating over a log gave %v", err)
	}
	for _, after := range []uint64{100, l.Last() + 1} {
		if _, err := wal.Open(dir, after, opt, nil); !errors.Is(err, wal.ErrCorrupt) {
			t.Errorf("a log that does not join %d gave %v", after, err)
		}
	}
}

func TestAnEmptyLogIsSmall(t *testing.T) {
	dir := t.TempDir()
	l := must(wal.Create(dir, 0, nil))
	defer l.Close()
	if files := must(os.ReadDir(dir)); len(files) != 1 || must(files[0].Info()).Size() > 64<<10 {
		t.Errorf("it has %v", files)
	}
}

func TestABusyLogReusesItsSegments(t *testing.T) {
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	defer l.Close()
	var created atomic.Int64
	sim.SetHook(func(kind simfs.Kind, _ string) error {
		if kind == simfs.Create {
			created.Add(1)
		}
		return nil
	})
	for range 50 {
		for range 40 {
			must(l.Append(make([]byte, 500)))
		}
		mustSucceed(l.Trim(l.Last()))
	}
	if created.Load() > 25 {
		t.Errorf("filling about 290 segments created %d files", created.Load())
	}
	before := l.Size()
	mustSucceed(l.Trim(l.Last() - 1))
	if before-l.Size() != newSmallSegmentOptions(sim).SegmentSize {
		t.Errorf("a trim with appends after it took the log from %d bytes to %d", before, l.Size())
	}
	mustSucceed(l.Trim(l.Last()))
	if l.Size() > 2*newSmallSegmentOptions(sim).SegmentSize {
		t.Errorf("an idle log keeps %d bytes", l.Size())
	}
}

func TestAFullDiskRefusesAndRecovers(t *testing.T) {
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	sim.SetHook(func(kind simfs.Kind, path string) error {
		if kind == simfs.Write && strings.HasSuffix(path, ".free") {
			return syscall.ENOSPC
		}
		return nil
	})
	var err error
	for err == nil {
		_, err = appendRecords(l, 1)
	}
	if !errors.Is(err, wal.ErrNotWritten) || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a full disk gave %v", err)
	}
	sim.SetHook(nil)
	last := must(appendRecords(l, 5))
	mustSucceed(l.Close())
	if got := must(wal.Verify(simDir, 0, newSmallSegmentOptions(sim), expectRecordsAfter(0))); got.Last != last {
		t.Errorf("the log ends at %d, not %d", got.Last, last)
	}
}

func TestAnIOErrorInANewSegmentStopsTheLog(t *testing.T) {
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	defer l.Close()
	var failed atomic.Bool
	sim.SetHook(func(kind simfs.Kind, path string) error {
		if kind == simfs.Sync && strings.HasSuffix(path, ".free") && !failed.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
	var err error
	for n := 0; n < 1000 && err == nil; n++ {
		_, err = appendRecords(l, 1)
	}
	if !errors.Is(err, syscall.EIO) || errors.Is(err, wal.ErrNotWritten) {
		t.Errorf("a failed sync was retried, or taken for a full disk: %v", err)
	}
}

func TestADeletedSegmentIsNoticed(t *testing.T) {
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	defer l.Close()
	mustSucceed(l.CheckFiles())
	path := filepath.Join(simDir, must(sim.List(simDir))[0])
	mustSucceed(sim.Remove(path))
	if err := l.CheckFiles(); !errors.Is(err, wal.ErrCorrupt) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func Example() {
	dir := must(os.MkdirTemp("", "wal"))
	defer os.RemoveAll(dir)

	log := must(wal.Create(dir, 0, nil))
	must(log.Append([]byte("one"), []byte("two"), []byte("three"))) // one sync
	mustSucceed(log.Close())

	log = must(wal.Open(dir, 1, nil, func(index uint64, record []byte) error {
		fmt.Println(index, string(record))
		return nil
	}))
	mustSucceed(log.Close())
	// Output:
	// 2 two
	// 3 three
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{100, 16 << 10, 256 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l, payload := must(wal.Create(b.TempDir(), 0, nil)), make([]byte, size)
			defer l.Close()
			b.SetBytes(int64(size))
			for b.Loop() {
				if last := must(l.Append(payload)); last%uint64(64<<20/size) == 0 {
					mustSucceed(l.Trim(last))
				}
			}
		})
	}
}

// BenchmarkOpen replays a log of one full segment and the start of another.
func BenchmarkOpen(b *testing.B) {
	dir, payload := b.TempDir(), make([]byte, 20<<10)
	l := must(wal.Create(dir, 0, nil))
	for range 1200 {
		must(l.Append(payload))
	}
	mustSucceed(l.Close())
	for b.Loop() {
		debug.FreeOSMemory() // as in a new process
		must(wal.Verify(dir, 0, nil, nil))
	}
}
