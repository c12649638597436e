// Package datadir owns the layout of a data directory: its lock, the marker file
// that says what it holds, and the order in which files are created so that a
// crash never leaves a directory that opens as an empty database.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/checkpoint"
	"github.com/rankd/rankd/wal"
	"github.com/rankd/rankd/wal/vfs"
)

// The files of a data directory.
const (
	LockFile       = "LOCK"
	MarkerFile     = "FORMAT" // one line: "rankd 1 standalone"
	CheckpointFile = "checkpoint.db"
	WALDir         = "wal"
	RestoringFile  = "restoring.db" // the checkpoint of a [Restore], until it is known to load

	layoutVersion = 1
)

// errEmptyPath refuses a directory whose name is empty.
var errEmptyPath = api.ErrInvalid.New("invalid_options", "the data directory's name is empty")

// A Marker says what a directory holds. It is written first and changed last, so
// a file that has been lost is never mistaken for one not yet created.
type Marker string

// The markers.
const (
	None       Marker = ""           // there has never been a database
	Creating   Marker = "creating"   // being initialized; holds no data
	Standalone Marker = "standalone" // a checkpoint and a write-ahead log
	Member     Marker = "member"     // a checkpoint, and a log that belongs to a cluster
	Diverged   Marker = "diverged"   // a member whose state differed from the majority's
)

// Line returns the content of the marker file.
func (m Marker) Line() string { return fmt.Sprintf("rankd %d %s\n", layoutVersion, m) }

// NewCorruptError returns an [api.ErrCorrupt] that ends with the way to recover.
func NewCorruptError(format string, args ...any) error {
	return api.ErrCorrupt.New("damaged", "%s; %s", fmt.Sprintf(format, args...), checkpoint.RecoveryAdvice)
}

// ReadMarker returns the marker of the directory at path, which need not be
// locked. [Diverged] is an error.
func ReadMarker(path string) (Marker, error) {
	file := filepath.Join(path, MarkerFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return None, checkUnused(path)
	}
	if err != nil {
		return None, err
	}
	line := strings.TrimSpace(string(text)) + "\n"
	for _, marker := range []Marker{Creating, Standalone, Member} {
		if line == marker.Line() {
			return marker, nil
		}
	}
	if line == Diverged.Line() {
		return Diverged, api.ErrCorrupt.New("diverged", "the state in %s was found to differ from the rest of its cluster's; empty the directory and start the member again", path)
	}
	var version int
	_, err = fmt.Sscanf(line, "rankd %d ", &version)
	if err == nil && version > layoutVersion {
		return None, api.ErrCorrupt.New("newer_format", "%s says format %d, and this rankd knows only %d; run the newer release that wrote it", file, version, layoutVersion)
	}
	return None, NewCorruptError("%s is damaged", file)
}

// checkUnused refuses a directory that has data but no marker.
func checkUnused(path string) error {
	for _, name := range []string{CheckpointFile, WALDir} {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return NewCorruptError("%s is missing although %s is there", filepath.Join(path, MarkerFile), name)
		}
	}
	for _, name := range []string{RestoringFile, RestoringFile + checkpoint.TempSuffix} {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return api.ErrCorrupt.New("damaged", "%s is from a restore that has not finished; run `rankd restore` again", filepath.Join(path, name))
		}
	}
	return nil
}

// Dir is a locked data directory.
type Dir struct {
	path     string
	lock     *flock.Flock
	lockInfo os.FileInfo
}

// Lock creates the directory at path if need be, and excludes other processes
// until Close. It never waits.
func Lock(path string) (*Dir, error) {
	if path == "" {
		return nil, errEmptyPath
	}
	path, err := filepath.Abs(path) // files are created by name later, whatever the working directory is by then
	if err != nil {
		return nil, err
	}
	if err := makeDirDurably(path); err != nil {
		return nil, err
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, LockFile))}
	isLocked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !isLocked {
		return nil, api.ErrConflict.New("directory_locked", "%s is locked: it is in use by another rankd; stop that one, or choose another directory", path)
	}
	d.lockInfo, err = os.Stat(d.lock.Path())
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func makeDirDurably(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if parent != path {
		if err := makeDirDurably(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return vfs.OS.SyncDir(parent)
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Path returns the absolute path of a file in the directory, or of the directory if name is empty.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// WriteMarker replaces the marker atomically and durably.
func (d *Dir) WriteMarker(marker Marker) error {
	return vfs.ReplaceFile(d.Path(MarkerFile), func(w *os.File) error {
		_, err := io.WriteString(w, marker.Line())
		return err
	})
}

// Initialize creates an empty standalone database, over whatever an interrupted attempt has left.
func (d *Dir) Initialize(checkpointOptions *checkpoint.Options, walOptions wal.Options) error {
	if err := d.WriteMarker(Creating); err != nil {
		return err
	}
	if err := os.RemoveAll(d.Path(CheckpointFile)); err != nil {
		return err
	}
	store, err := checkpoint.Create(d.Path(CheckpointFile), checkpointOptions)
	if err != nil {
		return err
	}
	return errors.Join(d.MakeStandalone(store, walOptions), store.Close())
}

// MakeStandalone gives the directory's checkpoint an empty write-ahead log.
func (d *Dir) MakeStandalone(store *checkpoint.Store, options wal.Options) error {
	if err := os.RemoveAll(d.Path(WALDir)); err != nil {
		return err
	}
	options.Owner = store.ID()
	log, err := wal.Create(d.Path(WALDir), store.Info().Index, &options)
	if err != nil {
		return err
	}
	if err := log.Close(); err != nil {
		return err
	}
	return d.WriteMarker(Standalone)
}

// MakeMember deletes the write-ahead log, all of which must be in the checkpoint.
func (d *Dir) MakeMember() error {
	if err := d.WriteMarker(Member); err != nil {
		return err
	}
	return os.RemoveAll(d.Path(WALDir))
}

// OpenCheckpoint opens the checkpoint, which must exist.
func (d *Dir) OpenCheckpoint(options *checkpoint.Options) (*checkpoint.Store, error) {
	store, err := checkpoint.Open(d.Path(CheckpointFile), options)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, NewCorruptError("%s is missing", d.Path(CheckpointFile))
	}
	return store, err
}

// FindLostFile returns an error that names a file which was deleted or replaced.
// It ignores errors that prove nothing, such as a lack of file descriptors.
func (d *Dir) FindLostFile() error {
	for _, name := range []string{LockFile, MarkerFile, CheckpointFile} {
		info, err := os.Stat(d.Path(name))
		if errors.Is(err, fs.ErrNotExist) {
			return errors.New(d.Path(name) + " is missing")
		}
		if err == nil && name == LockFile && !os.SameFile(info, d.lockInfo) {
			return errors.New(d.Path(name) + " is another file") // so another node may have locked the directory
		}
	}
	return nil
}
