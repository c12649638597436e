package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/rankd/rankd/engine/api"
)

// redirectFile points the store's file descriptor at another file until undo is called. The memory map is unaffected.
func redirectFile(s *Store, to *os.File) (undo func()) {
	defer to.Close()
	storeFile := must(os.Stat(s.path))
	for _, link := range must(filepath.Glob("/proc/self/fd/*")) {
		if info, err := os.Stat(link); err == nil && os.SameFile(info, storeFile) {
			fd := must(strconv.Atoi(filepath.Base(link)))
			saved := must(syscall.Dup(fd))
			mustSucceed(syscall.Dup3(int(to.Fd()), fd, syscall.O_CLOEXEC))
			return func() { mustSucceed(errors.Join(syscall.Dup3(saved, fd, syscall.O_CLOEXEC), syscall.Close(saved))) }
		}
	}
	panic("the store's file is not open")
}

// newStoreWithFreePages returns a store with enough free pages that a small commit does not grow it.
func newStoreWithFreePages(t *testing.T, rng *rand.Rand) (*Store, chunks) {
	s, model := newTestStore(t, nil), chunks{}
	b := model.change(rng, 100, 6000)
	b.Put("filler", func() []byte { return make([]byte, minReclaimBytes/2) })
	mustSucceed(s.Commit(1, b))
	b.Drop("filler")
	mustSucceed(s.Commit(2, b))
	return s, model
}

func TestACommitCanBeRepeatedAfterAFullDisk(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	s, model := newStoreWithFreePages(t, rng)
	old := maps.Clone(model)
	b := model.change(rng, 30, 6000)
	undo := redirectFile(s, must(os.OpenFile("/dev/full", os.O_WRONLY, 0)))
	err := s.Commit(3, b)
	undo()
	if !errors.Is(err, api.ErrFull) || !loadChunks(s).equal(old) || s.Info().Index != 2 {
		t.Fatalf("got %v, or the store changed", err)
	}
	b.Drop("1")
	maps.DeleteFunc(model, func(key string, _ []byte) bool { return key[0] == '1' })
	model.put(b, "1 again", []byte("x"))
	mustSucceed(s.Commit(4, b))
	if !loadChunks(s).equal(model) {
		t.Error("the second attempt lost changes")
	}
}

func TestAFailedWriteOrSyncIsNotRetried(t *testing.T) {
	for name, flag := range map[string]int{"write": os.O_RDONLY, "sync": os.O_WRONLY} {
		rng := rand.New(rand.NewPCG(8, 8))
		s, model := newStoreWithFreePages(t, rng)
		b := maps.Clone(model).change(rng, 30, 6000)
		undo := redirectFile(s, must(os.OpenFile(os.DevNull, flag, 0))) // it takes writes, and refuses to sync
		first := s.Commit(3, b)
		undo()
		if second := s.Commit(3, b); first == nil || errors.Is(first, api.ErrFull) || second == nil {
			t.Errorf("a failed %s gave %v, and then %v", name, first, second)
		}
		if got, _, err := openImage(s.path+"2", must(os.ReadFile(s.path))); err != nil || !got.equal(model) {
			t.Errorf("after a failed %s the last commit is gone: %v", name, err)
		}
	}
}

// Deleting data recovers a full disk, and also triggers a shrink.
func TestAShrinkThatCannotBeginIsPutOff(t *testing.T) {
	s, b := newTestStore(t, nil), new(Batch)
	b.Put("large", func() []byte { return make([]byte, 4*minReclaimBytes) })
	mustSucceed(s.Commit(1, b))
	var limit syscall.Rlimit
	mustSucceed(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	mustSucceed(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	b.Drop("large")
	err := errors.Join(s.Commit(2, b), s.Commit(3, b))
	mustSucceed(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	if err != nil || s.Size() < minReclaimBytes {
		t.Fatalf("with no file descriptor available, got %v and %d bytes", err, s.Size())
	}
	mustSucceed(s.Commit(4, b))
	if s.Size() >= minReclaimBytes {
		t.Errorf("the file still has %d bytes", s.Size())
	}
}

// On Windows a full disk fails the resize inside bbolt's remap. Here a real remap
// fails on a write-only descriptor, and the hook supplies the error text of Windows' code path.
func TestAFullDiskDuringARemapIsRetryable(t *testing.T) {
	s, model := newStoreWithFreePages(t, rand.New(rand.NewPCG(9, 9)))
	mustSucceed(s.db.Close())
	s.db = must(bbolt.Open(s.path, 0o600, &bbolt.Options{NoFreelistSync: true})) // no reserved address space, as on Windows
	s.opt.InjectFault = func() error {
		mustSucceed(os.WriteFile(s.path+"2", must(os.ReadFile(s.path)), 0o600))
		defer redirectFile(s, must(os.OpenFile(s.path+"2", os.O_WRONLY, 0)))()
		err := s.db.Update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(blobsBucket)).Put([]byte("large"), make([]byte, 4*s.Size()))
		})
		if _, viewErr := s.View(); !errors.Is(viewErr, bolterrors.ErrInvalidMapping) {
			t.Fatalf("the remap returned %v, and then View returned %v", err, viewErr)
		}
		return fmt.Errorf("mmap allocate error: truncate: %s", &fs.PathError{Op: "truncate", Path: s.path, Err: syscall.ENOSPC})
	}
	old, b := maps.Clone(model), new(Batch)
	model.put(b, "new", []byte("x"))
	if err := s.Commit(3, b); !errors.Is(err, api.ErrFull) || !loadChunks(s).equal(old) {
		t.Fatalf("got %v, or the store changed", err)
	}
	s.opt.InjectFault = nil
	mustSucceed(s.Commit(3, b))
	if !loadChunks(s).equal(model) {
		t.Error("the retry lost changes")
	}
}
