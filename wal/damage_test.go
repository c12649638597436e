package wal_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

// image is the files of a log, by name.
type image map[string][]byte

func captureImage(sim *simfs.FS) image {
	im := image{}
	for _, name := range must(sim.List(simDir)) {
		f := must(sim.Open(filepath.Join(simDir, name), os.O_RDONLY))
		im[name] = make([]byte, must(f.Size()))
		must(f.ReadAt(im[name], 0))
	}
	return im
}

// replaceFile returns a disk that has other content for one file, or with nil lacks it.
func (im image) replaceFile(name string, content []byte) *simfs.FS {
	im = maps.Clone(im)
	im[name] = content
	sim := simfs.New()
	mustSucceed(sim.Mkdir(simDir))
	for name, content := range im {
		if content != nil {
			must(must(sim.Open(filepath.Join(simDir, name), os.O_CREATE)).WriteAt(content, 0))
		}
	}
	return sim
}

// buildSampleLog returns a log of several segments, one of them reused, both as
// killed and as closed. Its records run from after+1 to last, two to a sync.
func buildSampleLog() (killed, closed image, after, last uint64) {
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	for i := range 40 {
		last = must(appendRecords(l, 2))
		if i == 22 {
			after = last
			mustSucceed(l.Trim(after))
		}
	}
	killed = captureImage(sim.Kill())
	mustSucceed(l.Close())
	return killed, captureImage(sim), after, last
}

// forEachCorruption calls try with each corrupted form of a file.
func forEachCorruption(content []byte, try func(description string, corrupted []byte)) {
	try("deleted", nil)
	for n := 0; n < len(content); n += 61 {
		try(fmt.Sprint("truncated to ", n), content[:n])
	}
	try("zeroed", make([]byte, len(content)))
	for i := 0; i < len(content); i += 7 * getFaultStride() {
		for _, fill := range []byte{0, 0xff} {
			for _, n := range []int{512, len(content)} {
				corrupted := bytes.Clone(content)
				copy(corrupted[i:], bytes.Repeat([]byte{fill}, n))
				try(fmt.Sprintf("with up to %d bytes of %#x from %d", n, fill, i), corrupted)
			}
		}
	}
	for i := 0; i < len(content); i += getFaultStride() {
		corrupted := bytes.Clone(content)
		corrupted[i] ^= 1 << (i % 8)
		try(fmt.Sprint("flipped at ", i), corrupted)
	}
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	killed, closed, after, last := buildSampleLog()
	for state, im := range map[string]image{"killed": killed, "closed": closed} {
		tried, refused, repaired := 0, 0, 0
		for name, content := range im {
			forEachCorruption(content, func(description string, corrupted []byte) {
				tried++
				var logged strings.Builder
				sim := im.replaceFile(name, corrupted)
				opt := newSmallSegmentOptions(sim)
				opt.Logger = slog.New(slog.NewTextHandler(&logged, nil))
				changes := 0
				sim.SetHook(func(simfs.Kind, string) error { changes++; return nil })
				l, err := wal.Open(simDir, after, opt, expectRecordsAfter(after))
				if err != nil {
					refused++
					if !errors.Is(err, wal.ErrCorrupt) || !strings.Contains(err.Error(), name) || changes > 0 {
						t.Fatalf("%s, %s %s: %d changes, and %v", state, name, description, changes, err)
					}
					return
				}
				defer l.Close()
				if state == "killed" && l.Last() == last-2 && strings.Contains(logged.String(), "torn") {
					repaired++
				} else if l.Last() != last {
					t.Fatalf("%s, %s %s: the log ends at %d, not %d", state, name, description, l.Last(), last)
				}
			})
		}
		t.Logf("%s: %d files corrupted in %d ways; %d refused, %d taken for a torn tail", state, len(im), tried, refused, repaired)
	}
}

// Small frames share a sector, so the loss of one can take many syncs and leave no trace of them.
func TestOnlyTheLastSyncCanPassForATornTail(t *testing.T) {
	const name, syncs = "0000000000000001.wal", 8
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, newSmallSegmentOptions(sim)))
	defer l.Close()
	var starts []int
	for range syncs {
		starts = append(starts, len(bytes.TrimRight(captureImage(sim)[name], "\x00")))
		must(l.Append([]byte("record")))
	}
	for i, start := range starts {
		var logged strings.Builder
		wiped := captureImage(sim)[name]
		clear(wiped[start:])
		opt := newSmallSegmentOptions(image{}.replaceFile(name, wiped))
		opt.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		if i < syncs-1 {
			if _, err := wal.Open(simDir, 0, opt, nil); !errors.Is(err, wal.ErrCorrupt) {
				t.Errorf("wiping the last %d syncs gave %v", syncs-i, err)
			}
			continue
		}
		for range 2 {
			repaired := must(wal.Open(simDir, 0, opt, nil))
			mustSucceed(repaired.Close())
			if repaired.Last() != syncs-1 || strings.Count(logged.String(), "torn") != 1 {
				t.Errorf("wiping the last sync left %d records, and logged %q", repaired.Last(), &logged)
			}
		}
	}
}

func TestAMisplacedSegmentIsRefused(t *testing.T) {
	_, im, after, _ := buildSampleLog()
	names := slices.Sorted(maps.Keys(im))
	if _, err := wal.Verify(simDir, after, newSmallSegmentOptions(im.replaceFile(names[1], im[names[2]])), nil); !errors.Is(err, wal.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestAnotherOwnersLogIsRefused(t *testing.T) {
	_, im, after, _ := buildSampleLog()
	if _, err := wal.Verify(simDir, after, &wal.Options{FS: im.replaceFile("", nil), Owner: 1}, nil); !errors.Is(err, wal.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func TestANewerFormatIsRefused(t *testing.T) {
	_, im, after, _ := buildSampleLog()
	for name, content := range im {
		content = bytes.Clone(content)
		content[8]++
		binary.LittleEndian.PutUint32(content[52:], crc32.Checksum(content[:52], castagnoli))
		if _, err := wal.Open(simDir, after, newSmallSegmentOptions(im.replaceFile(name, content)), nil); !errors.Is(err, wal.ErrCorrupt) || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzOpen repairs the first frame's checksums, so that the fuzzer gets past them.
func FuzzOpen(f *testing.F) {
	const name, frame, body = "0000000000000001.wal", 56, 85
	sim := simfs.New()
	l := must(wal.Create(simDir, 0, &wal.Options{FS: sim, SegmentSize: 256}))
	must(l.Append([]byte("one"), nil, []byte("three")))
	mustSucceed(l.Close())
	seed := captureImage(sim)[name]
	f.Add(seed[frame:])
	f.Add(seed[body:])
	f.Fuzz(func(t *testing.T, frames []byte) {
		b, littleEndian := make([]byte, len(seed)), binary.LittleEndian
		copy(b[copy(b, seed[:frame]):], frames)
		end := min(body+int64(littleEndian.Uint32(b[frame+16:])), int64(len(b)))
		copy(b[frame:], seed[frame:frame+8])
		littleEndian.PutUint32(b[frame+21:], crc32.Checksum(b[body:end], castagnoli))
		littleEndian.PutUint32(b[frame+25:], crc32.Update(frame, castagnoli, b[frame:frame+25]))
		opt := newSmallSegmentOptions(image{}.replaceFile(name, b))
		l, err := wal.Open(simDir, 0, opt, nil)
		if err != nil {
			if !errors.Is(err, wal.ErrCorrupt) {
				t.Fatal(err)
			}
			return
		}
		last := must(l.Append([]byte("more")))
		mustSucceed(l.Close())
		if got := must(wal.Verify(simDir, 0, opt, nil)); got.Last != last {
			t.Fatalf("the log ends at %d, not %d", got.Last, last)
		}
	})
}
