package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/internal/checkpoint"
	"github.com/rankd/rankd/engine/internal/datadir"
	"github.com/rankd/rankd/engine/internal/machine"
	"github.com/rankd/rankd/wal"
)

// storedFiles is a data directory's content, by relative path. A nil file is absent.
type storedFiles map[string][]byte

func readStoredFiles(dir string) storedFiles {
	files := storedFiles{}
	mustSucceed(filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && e.Name() != datadir.LockFile {
			files[must(filepath.Rel(dir, path))], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

// writeTo makes dir hold these files and no others.
func (files storedFiles) writeTo(dir string) {
	mustSucceed(os.RemoveAll(dir))
	for name, content := range files {
		if path := filepath.Join(dir, name); content != nil {
			mustSucceed(os.MkdirAll(filepath.Dir(path), 0o700))
			mustSucceed(os.WriteFile(path, content, 0o600))
		}
	}
}

func (files storedFiles) with(name string, content []byte) storedFiles {
	files = maps.Clone(files)
	files[name] = content
	if content == nil {
		delete(files, name)
	}
	return files
}

// readFilesAfterCrash tells a workload, and returns the files of a node that stopped
// after it with a checkpoint half way and the rest in its log alone.
func readFilesAfterCrash(t testing.TB, s workload, end int) storedFiles {
	dir := t.TempDir()
	db := must(Open(dir, &Options{TestClock: workloadStart, disk: machine.DiskConfig{ManualCheckpoints: true, WAL: wal.Options{SegmentSize: 8 << 10}}}))
	s.run(db, 0, end/2)
	mustSucceed(db.getDurable().Checkpoint())
	s.run(db, end/2, end)
	db.machine.Fail(errors.New("stopped by the test"))
	_ = db.Close() // returns that cause
	return readStoredFiles(dir)
}

// listCorruptions returns a file deleted, emptied, truncated, zeroed in part and with single bits flipped.
func listCorruptions(content []byte, flips int) map[string][]byte {
	used := len(bytes.TrimRight(content, "\x00"))
	forms := map[string][]byte{"deleted": nil, "zeroed": make([]byte, len(content))}
	for _, n := range []int{0, 1, used / 3, used / 2, used - 2, len(content) - 1} {
		forms[fmt.Sprint("truncated to ", n)] = content[:n]
	}
	rng := rand.New(rand.NewPCG(uint64(used), 0))
	for i := range flips {
		at, corrupted := rng.IntN(used), bytes.Clone(content)
		if i%2 == 0 {
			at = at&^4095 + at%100 // where headers are
		}
		at = min(at, used-1)
		switch i % 10 {
		case 1:
			clear(corrupted[at:min(at+512, used)])
			forms[fmt.Sprint("zeroed at ", at)] = corrupted
		case 3:
			clear(corrupted[at:])
			forms[fmt.Sprint("zeroed from ", at)] = corrupted
		default:
			corrupted[at] ^= 1 << rng.IntN(8)
			forms[fmt.Sprint("flipped at ", at)] = corrupted
		}
	}
	return forms
}

func TestDamagedFilesAreRefusedOrHarmless(t *testing.T) {
	t.Parallel()
	s, dir := newWorkload(0, 50), t.TempDir()
	expected, files := s.computeSnapshots()[len(s)], readFilesAfterCrash(t, s, len(s))
	tried, refused := 0, 0
	for name, content := range files {
		for how, corrupted := range listCorruptions(content, int(getSeedCount())*min(40+len(content)/1000, 200)) {
			tried++
			given := files.with(name, corrupted)
			given.writeTo(dir)
			_, checked := Check(dir)
			db, err := Open(dir, &Options{TestClock: workloadStart, disk: machine.DiskConfig{Checkpoint: checkpoint.Options{NoSync: true}}})
			if err == nil {
				if actual := dumpState(db); actual != expected {
					t.Fatalf("%s %s: %s", name, how, findFirstDifference(actual, expected))
				}
				mustSucceed(db.Close())
			} else {
				refused++
				if checked == nil || !maps.EqualFunc(readStoredFiles(dir), given, bytes.Equal) {
					t.Fatalf("%s %s: Check passed it, or Open changed a file before saying %v", name, how, err)
				}
			}
			for _, err := range []error{checked, err} {
				if err != nil && !isClearRefusal(err, filepath.Base(name)) {
					t.Fatalf("%s %s: %v", name, how, err)
				}
			}
		}
	}
	t.Logf("%d files corrupted in %d ways; %d refused, and the rest gave the right answers", len(files), tried, refused)
}

func isClearRefusal(err error, name string) bool {
	text := err.Error()
	return errors.Is(err, ErrCorrupt) && strings.Contains(text, name) &&
		(strings.Contains(text, "restore a backup") || strings.Contains(text, "newer release"))
}

func TestMissingAndMismatchedFilesAreRefused(t *testing.T) {
	s, dir := newWorkload(0, 90), t.TempDir()
	old, files := readFilesAfterCrash(t, s, 20), readFilesAfterCrash(t, s, len(s))
	other := readFilesAfterCrash(t, newWorkload(1, 90), len(s))
	for name, given := range map[string]storedFiles{
		"no log":                        {datadir.MarkerFile: files[datadir.MarkerFile], datadir.CheckpointFile: files[datadir.CheckpointFile]},
		"only the marker":               {datadir.MarkerFile: files[datadir.MarkerFile]},
		"only the checkpoint":           {datadir.CheckpointFile: files[datadir.CheckpointFile]},
		"an old checkpoint":             files.with(datadir.CheckpointFile, old[datadir.CheckpointFile]),
		"an old log":                    old.with(datadir.CheckpointFile, files[datadir.CheckpointFile]),
		"another database's checkpoint": files.with(datadir.CheckpointFile, other[datadir.CheckpointFile]),
		"a newer format":                files.with(datadir.MarkerFile, []byte("rankd 2 standalone\n")),
	} {
		given.writeTo(dir)
		_, checked := Check(dir)
		db, err := Open(dir, &Options{TestClock: workloadStart})
		if err == nil {
			db.Close()
		}
		if !errors.Is(err, ErrCorrupt) || !errors.Is(checked, ErrCorrupt) || !maps.EqualFunc(readStoredFiles(dir), given, bytes.Equal) {
			t.Errorf("%s: Open gave %v and Check %v, or a file changed", name, err, checked)
		}
	}
}

func TestCheckDescribesAndChangesNothing(t *testing.T) {
	s, dir := newWorkload(0, 30), t.TempDir()
	if _, err := Check(dir); !errors.Is(err, ErrNotFound) || len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("an empty directory gave %v, or was written to", err)
	}
	files := readFilesAfterCrash(t, s, len(s))
	newest := slices.Max(slices.Collect(maps.Keys(files)))
	torn := bytes.Clone(files[newest])
	torn[binary.LittleEndian.Uint64(torn[44:])] ^= 1 // the header says where the newest frame is
	files = files.with(newest, torn)
	files.writeTo(dir)

	report := must(Check(dir))
	if !maps.EqualFunc(readStoredFiles(dir), files, bytes.Equal) {
		t.Error("a file changed")
	}
	db := must(Open(dir, &Options{TestClock: workloadStart}))
	defer db.Close()
	stats := db.Stats()
	if !report.TornTail || report.Checkpointed == 0 || report.Applied <= report.Checkpointed || report.Boards != stats.Boards || report.Items != stats.Items {
		t.Errorf("the report is %+v, and the database has %+v", report, stats)
	}
	if _, err := Check(dir); !errors.Is(err, ErrConflict) {
		t.Errorf("checking an open database gave %v", err)
	}
}

func readCheckpointID(dir *datadir.Dir) uint64 {
	store := must(dir.OpenCheckpoint(nil))
	defer store.Close()
	return store.ID()
}
