// Package checkpoint stores the engine's persistent state as keyed chunks in a bbolt file.
//
// A [Store] holds one set of chunks and the log index that they reflect.
// [Store.Commit] moves it to a later index by writing only what changed. A [View]
// is that set as one stream, which serves as both Raft snapshot and backup.
//
// bbolt has no checksums on data, so each chunk carries a hash, and the head
// carries the sum of them all: a chunk that is altered, missing or out of date
// fails [Store.Load]. The sum does not depend on order or history, so it is
// also the hash by which replicas are compared.
package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/wal/vfs"
	"github.com/rankd/rankd/wal/vfs/boltfile"
)

const (
	pageSize   = 4096
	growthStep = 64 << 10

	// TempSuffix ends the name of a store that is being built, which a crash may leave behind.
	TempSuffix = ".tmp"
)

// Options are a store's settings. Nil means the defaults.
type Options struct {
	// ReadOnly opens the store for Load and View alone, and changes no file.
	ReadOnly bool
	// Step is called after each bbolt transaction and rename, for crash tests.
	Step func()
	// InjectFault is called before each transaction of a commit, to inject faults.
	InjectFault func() error
	// NoSync is for tests that read the file through the page cache, and so cannot observe a sync.
	NoSync bool
}

// Store is an open checkpoint file. Its methods are safe for concurrent use.
type Store struct {
	path string
	opt  Options
	id   uint64
	info atomic.Pointer[Info]

	writeMu sync.Mutex // held during a commit or an install
	err     error      // once set, nothing more is written

	mu    sync.Mutex
	db    *bbolt.DB // changed only under both locks
	views map[*View]struct{}
}

func newStore(path string, opt *Options) *Store {
	s := &Store{path: path, views: map[*View]struct{}{}}
	if opt != nil {
		s.opt = *opt
	}
	return s
}

// Create makes an empty store at index 0. Creation is atomic across a crash.
func Create(path string, opt *Options) (*Store, error) {
	s := newStore(path, opt)
	if err := s.create(func(*Store) error { return nil }); err != nil {
		return nil, err
	}
	return s, nil
}

// Restore makes a store from a stream. Nothing is at path until all of it has been verified and synced.
func Restore(path string, r io.Reader) (*Store, error) {
	s := newStore(path, nil)
	if err := s.create(newStreamLoader(r)); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) create(fill func(*Store) error) error {
	if _, err := os.Lstat(s.path); err == nil {
		return &fs.PathError{Op: "create", Path: s.path, Err: fs.ErrExist}
	}
	s.id = rand.Uint64()
	if err := s.buildTempFile(fill); err != nil {
		return err
	}
	return s.replaceFile()
}

// Open checks the structure of a store and opens it. Load checks its chunks.
// A missing file is an [fs.ErrNotExist], and a bad one an [api.ErrCorrupt].
func Open(path string, opt *Options) (*Store, error) {
	s := newStore(path, opt)
	if _, err := boltfile.Check(path); err != nil {
		if errors.Is(err, boltfile.ErrCorrupt) {
			err = api.ErrCorrupt.New("damaged_file", "%v; %s", err, RecoveryAdvice)
		}
		return nil, err
	}
	var err error
	s.id, err = s.open()
	if err != nil {
		return nil, err
	}
	if !s.opt.ReadOnly {
		_ = os.Remove(path + TempSuffix) // left by a crash, if it is there
	}
	if !s.opt.ReadOnly && !s.opt.NoSync {
		// After a kill, the newest transaction and the file's name may not be on disk yet.
		if err := errors.Join(s.db.Sync(), vfs.OS.SyncDir(filepath.Dir(path))); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Store) openBolt() (*bbolt.DB, error) {
	opt := &bbolt.Options{
		Timeout:         time.Second,
		ReadOnly:        s.opt.ReadOnly,
		PageSize:        pageSize,
		NoSync:          s.opt.NoSync,
		NoGrowSync:      s.opt.NoSync,
		InitialMmapSize: computeMmapSize(s.Size()),
		NoFreelistSync:  true, // it has no checksum, and a wrong one would overwrite live pages
		FreelistType:    bbolt.FreelistMapType,
	}
	db, err := bbolt.Open(s.path, 0o600, opt)
	if isAddressSpaceExhausted(err) {
		opt.InitialMmapSize = 0
		db, err = bbolt.Open(s.path, 0o600, opt)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: s.path, Err: s.restoreResizeError(err)}
	}
	db.AllocSize = growthStep
	return db, nil
}

func (s *Store) open() (id uint64, err error) {
	db, err := s.openBolt()
	if err != nil {
		return 0, err
	}
	err = s.guardMmap(func() error {
		return db.View(func(tx *bbolt.Tx) error {
			b, err := openBuckets(tx)
			id = b.head.id
			s.info.Store(&b.head.Info)
			releasePages(tx)
			return err
		})
	})
	if err != nil {
		return 0, errors.Join(err, db.Close())
	}
	s.db = db
	return id, nil
}

// buckets is the store as one transaction sees it.
type buckets struct {
	head                head
	meta, chunks, blobs *bbolt.Bucket
}

func openBuckets(tx *bbolt.Tx) (b buckets, err error) {
	b.meta, b.chunks, b.blobs = tx.Bucket([]byte(headBucket)), tx.Bucket([]byte(chunksBucket)), tx.Bucket([]byte(blobsBucket))
	if b.meta == nil {
		return b, corruptionError("it has no head")
	}
	b.head, err = parseHead(b.meta.Get([]byte(headKey)))
	if err == nil && (b.chunks == nil || b.blobs == nil) {
		err = corruptionError("a bucket is missing")
	}
	return b, err
}

// RecoveryAdvice ends every message about a damaged file.
const RecoveryAdvice = "restore a backup into an empty directory with `rankd restore`, or on a cluster member empty the data directory and start it again"

// guardMmap runs code that reads the memory map, where an I/O error raises a
// memory fault, and converts faults and corruption to an error that names the file.
func (s *Store) guardMmap(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			if _, faulted := p.(interface{ Addr() uintptr }); !faulted {
				panic(p)
			}
			err = corruptionError("a page cannot be read")
		}
		if d, ok := errors.AsType[corruptionError](err); ok {
			err = api.ErrCorrupt.New("damaged_file", "%s is damaged: %v; %s", s.path, d, RecoveryAdvice)
		} else if v, ok := errors.AsType[newerFormatError](err); ok {
			err = api.ErrCorrupt.New("newer_format", "%s %v", s.path, v)
		}
	}()
	return use()
}

// Info describes the last commit.
func (s *Store) Info() Info { return *s.info.Load() }

// ID is chosen at random by Create or Restore and is not part of a stream. It ties the store to its log.
func (s *Store) ID() uint64 { return s.id }

// Size returns the length of the file, or 0 if stat fails.
func (s *Store) Size() int64 {
	info, err := os.Stat(s.path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Load calls each with every chunk, in ascending key order. A value is valid only
// during the call. Only a nil result says that the chunks were complete.
func (s *Store) Load(each func(key string, value []byte) error) error {
	v, err := s.View()
	if err != nil {
		return err
	}
	defer v.Close()
	v.mu.Lock()
	defer v.mu.Unlock()
	return s.guardMmap(func() error {
		for v.err == nil {
			c, err := v.next()
			if err != nil || c.value == nil {
				return err
			}
			if err := each(c.key, c.value); err != nil {
				return err
			}
		}
		return v.err
	})
}

// Close ends the open views and waits for a commit in progress.
func (s *Store) Close() error {
	s.endViews() // a commit may be waiting for them
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.err = fs.ErrClosed
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeBolt()
}

func (s *Store) endViews() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for v := range s.views {
		v.end()
	}
}

// closeBolt needs both locks.
func (s *Store) closeBolt() error {
	for v := range s.views {
		v.end()
	}
	db := s.db
	s.db = nil
	if db == nil {
		return nil
	}
	return db.Close()
}

func (s *Store) step() {
	if s.opt.Step != nil {
		s.opt.Step()
	}
}
