package wal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rankd/rankd/wal/vfs"
)

const (
	segmentGrowthFactor = 4  // each segment is this many times the one before, up to SegmentSize
	maxFreeSegments     = 16 // trimmed segments kept for reuse

	// Zeros are synced incrementally, so that an append's sync never queues behind a large one.
	zeroSyncInterval = 1 << 20
	zeroWriteSize    = 64 << 10
)

// directory creates, recycles and removes a log's files.
type directory struct {
	Options
	dir string

	trimMu  sync.Mutex // held during a trim's I/O
	closed  bool
	retired *segment // renamed or removed, with the directory not yet synced

	mu   sync.Mutex // never held during I/O
	live []segment  // oldest first
	free []uint64   // the numbers of trimmed files, each of SegmentSize
}

func newDirectory(dir string, opt *Options) *directory {
	return &directory{Options: opt.withDefaults(), dir: filepath.Clean(dir)}
}

func (d *directory) getPath(number uint64, suffix string) string {
	return filepath.Join(d.dir, formatFileName(number, suffix))
}

// listNumbers returns the numbers of the files with a suffix, ascending.
func (d *directory) listNumbers(suffix string) ([]uint64, error) {
	names, err := d.FS.List(d.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []uint64
	for _, name := range names {
		if n, ok := parseFileName(name, suffix); ok {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// addLive records that the tail has its first frame.
func (d *directory) addLive(s segment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.live) - 1; d.live[last].number == s.number {
		d.live = d.live[:last]
	}
	d.live = append(d.live, s)
}

func (d *directory) getTotalSize() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	size := int64(len(d.free)) * d.SegmentSize
	for _, s := range d.live {
		size += s.size
	}
	return size
}

// computeNextSize chooses the size of the segment after one of size previous, with requiredBytes free.
func (d *directory) computeNextSize(previous, requiredBytes int64) int64 {
	size := min(max(firstSegmentSize, segmentGrowthFactor*previous, segmentGrowthFactor*requiredBytes), d.SegmentSize)
	return max(size, segmentHeaderSize+max(requiredBytes, getReservedBytes(kindRecords)))
}

type preparedSegment struct {
	segment
	err error
}

// prepareInBackground's caller must receive the result.
func (d *directory) prepareInBackground(number uint64, size int64) <-chan preparedSegment {
	done, old := make(chan preparedSegment, 1), d.takeFree(size) // before a concurrent trim removes it
	go func() {
		s, err := d.prepareFrom(old, number, size, 0)
		done <- preparedSegment{s, err}
	}()
	return done
}

// prepare creates a durable segment, replacing any unused one of that number.
// It is empty, or holds a mark if first is not 0. It is renamed into place once it is synced.
func (d *directory) prepare(number uint64, size int64, first uint64) (segment, error) {
	return d.prepareFrom(d.takeFree(size), number, size, first)
}

// prepareFrom reuses the free file old, unless that is 0.
func (d *directory) prepareFrom(old, number uint64, size int64, first uint64) (segment, error) {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // never fails
	s := segment{number: number, salt: littleEndian.Uint64(salt[:]) | 1, size: size, owner: d.Owner, first: first}
	head := s.encodeHeader(nil)
	if first != 0 {
		head = append(head, make([]byte, frameHeaderSize)...)
		s.encodeFrameHeader(head[segmentHeaderSize:], segmentHeaderSize, kindMark, first)
	}

	path, flag := d.getPath(number, freeSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC
	if old != 0 {
		path, flag = d.getPath(old, freeSuffix), os.O_RDWR
	}
	err := withFile(d.FS, path, flag, func(f vfs.File) error {
		if old == 0 {
			if err := fillWithZeros(f, size); err != nil {
				return err
			}
		}
		return writeSynced(f, head, 0)
	})
	if err == nil {
		err = d.FS.Rename(path, d.getPath(number, segmentSuffix))
	}
	if err != nil {
		_ = d.FS.Remove(path) // best effort: Open removes it otherwise
		return s, err
	}
	return s, d.FS.SyncDir(d.dir)
}

func fillWithZeros(f vfs.File, size int64) error {
	zeros := make([]byte, min(size, zeroWriteSize))
	for offset := int64(0); offset < size; offset += zeroWriteSize {
		if offset > 0 && offset%zeroSyncInterval == 0 {
			if err := f.Sync(); err != nil {
				return err
			}
		}
		if _, err := f.WriteAt(zeros[:min(zeroWriteSize, size-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}

// takeFree returns 0 if no free file has this size.
func (d *directory) takeFree(size int64) (number uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if size != d.SegmentSize || len(d.free) == 0 {
		return 0
	}
	number, d.free = d.free[0], d.free[1:]
	return number
}

// trim keeps for reuse as many files as it trims, which is about what the log
// will fill before the next trim. So an idle log releases its disk space.
// A busy one releases one file for each trim, since freeing blocks can stall its syncs.
func (d *directory) trim(through uint64, busy bool) error {
	d.trimMu.Lock()
	defer d.trimMu.Unlock()
	if d.closed {
		return fs.ErrClosed
	}
	trimmed, err := d.retireThrough(through)
	if err != nil {
		d.closed = !vfs.IsResourceExhausted(err) // a failed sync is not retried
		return err
	}
	d.mu.Lock()
	keep := min(len(d.free), max(trimmed, 1), maxFreeSegments)
	if busy {
		keep = min(max(keep, len(d.free)-1), maxFreeSegments)
	}
	excess := slices.Clone(d.free[keep:])
	d.free = d.free[:keep]
	d.mu.Unlock()
	for _, number := range excess {
		if err := d.FS.Remove(d.getPath(number, freeSuffix)); err != nil {
			return err
		}
	}
	return nil
}

// findTrimmable returns the oldest segment if it has no record above through.
// It stays until the next has a frame, so an intact log never starts with an empty segment.
func (d *directory) findTrimmable(through uint64) (s segment, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.live[0], len(d.live) > 1 && d.live[1].first != 0 && d.live[1].first-1 <= through
}

// retireThrough removes old segments from the log, and returns their count. The directory
// is synced after each, or a crash could keep an older segment and lose a newer one.
func (d *directory) retireThrough(through uint64) (n int, err error) {
	for ; ; n++ {
		if err := d.syncRetired(); err != nil {
			return n, err
		}
		s, ok := d.findTrimmable(through)
		if !ok {
			return n, nil
		}
		if path := d.getPath(s.number, segmentSuffix); s.size == d.SegmentSize {
			err = d.FS.Rename(path, d.getPath(s.number, freeSuffix))
		} else {
			err = d.FS.Remove(path)
		}
		if err != nil {
			return n, err
		}
		d.mu.Lock()
		d.live, d.retired = d.live[1:], &s
		d.mu.Unlock()
	}
}

// syncRetired adds the retired file to the free list, once its removal from the log is durable.
func (d *directory) syncRetired() error {
	if d.retired == nil {
		return nil
	}
	if err := d.FS.SyncDir(d.dir); vfs.IsOutOfSpace(err) {
		return errors.New(err.Error()) // a failed sync must not look retryable, so the errno is dropped
	} else if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.retired.size == d.SegmentSize {
		d.free = append(d.free, d.retired.number)
	}
	d.retired = nil
	return nil
}

func (d *directory) checkLive() error {
	d.trimMu.Lock()
	defer d.trimMu.Unlock()
	if d.closed {
		return nil
	}
	d.mu.Lock()
	live := slices.Clone(d.live)
	d.mu.Unlock()
	numbers, err := d.listNumbers(segmentSuffix)
	if err != nil {
		return err
	}
	for _, s := range live {
		if !slices.Contains(numbers, s.number) {
			return d.newMissingError(s.number)
		}
	}
	return nil
}

func (d *directory) newMissingError(number uint64) error {
	return fmt.Errorf("%w: %s is missing", ErrCorrupt, d.getPath(number, segmentSuffix))
}

// removeUnused removes the free files, and the empty segment after the tail.
func (d *directory) removeUnused(tail uint64) error {
	names, err := d.FS.List(d.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, free := parseFileName(name, freeSuffix); free || name == formatFileName(tail+1, segmentSuffix) {
			if err := d.FS.Remove(filepath.Join(d.dir, name)); err != nil {
				return err
			}
		}
	}
	return d.FS.SyncDir(d.dir)
}

// close waits for a trim, and fails later ones.
func (d *directory) close() {
	d.trimMu.Lock()
	defer d.trimMu.Unlock()
	d.closed = true
}
