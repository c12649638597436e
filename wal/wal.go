// Package wal is a write-ahead log of opaque records, numbered without gaps.
//
// One [Log.Append] is one frame and one sync, so its records are atomic across a
// crash. Frames go into segments: files that are preallocated with zeros in the
// background, because a sync that extends a file costs more than twice as much.
// Segments start small and grow, and trimmed ones are recycled, so a busy log
// writes each byte once.
//
// At most one frame is ever unsynced, and its sectors may reach the disk in any
// order. The segment's header holds the offset of the last frame. If that frame
// is invalid it is a torn write, and is dropped; an earlier one is corruption, and
// [Open] fails. Open and Close each append an empty frame, the mark, so only after
// a crash can corrupt records be mistaken for a torn write. Sector writes are
// assumed to be atomic.
//
// The caller must lock the directory against other processes.
package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/rankd/rankd/wal/vfs"
)

const (
	// MaxAppend is the most bytes of records in one Append.
	MaxAppend = 1 << 30

	defaultSegmentSize = 16 << 20
	firstSegmentSize   = 64 << 10
	maxRetainedBuffer  = 4 << 20 // a larger frame buffer is not held between appends
)

var (
	// ErrCorrupt marks a log that is damaged, incomplete or of a newer format.
	ErrCorrupt = errors.New("cannot read the log")
	// ErrNotWritten marks an Append that wrote nothing, and left the log usable:
	// it exceeded [MaxAppend], or creating a segment failed with [vfs.IsResourceExhausted].
	ErrNotWritten = errors.New("nothing was logged")
)

// Options are a log's settings. Nil, and each zero field, means the default.
type Options struct {
	FS          vfs.FS       // default vfs.OS
	Logger      *slog.Logger // receives recovery messages; default none
	SegmentSize int64        // the size that segments grow to; default 16 MiB

	// Owner identifies what the records belong to. A log opens only with the value that it was created with.
	Owner uint64
}

func (o *Options) withDefaults() Options {
	var opt Options
	if o != nil {
		opt = *o
	}
	if opt.FS == nil {
		opt.FS = vfs.OS
	}
	if opt.Logger == nil {
		opt.Logger = slog.New(slog.DiscardHandler)
	}
	if opt.SegmentSize <= 0 {
		opt.SegmentSize = defaultSegmentSize
	}
	return opt
}

// Log is an open log. Its methods are safe for concurrent use.
type Log struct {
	files *directory

	mu          sync.Mutex // held during an append's I/O
	tail        segment
	file        vfs.File // the tail's
	offset      int64    // where the next frame goes
	next        uint64
	marked      bool                   // the last frame is a mark
	nextSegment <-chan preparedSegment // nil until preallocation starts
	buffer      []byte
	header      [segmentHeaderSize]byte
	err         error // once set, nothing more is written
}

// Create makes dir and an empty log in it, whose first record will be after+1.
// It fails with [fs.ErrExist] if there is a log. Creation is atomic across a crash.
func Create(dir string, after uint64, opt *Options) (*Log, error) {
	d := newDirectory(dir, opt)
	numbers, err := d.listNumbers(segmentSuffix)
	if err != nil {
		return nil, err
	}
	if len(numbers) > 0 {
		return nil, &fs.PathError{Op: "create log", Path: dir, Err: fs.ErrExist}
	}
	if err := d.FS.Mkdir(dir); err != nil {
		return nil, err
	}
	if _, err := d.prepare(1, d.computeNextSize(0, 0), after+1); err != nil {
		return nil, err
	}
	return Open(dir, after, opt, nil)
}

// Open calls replay, if not nil, with each record above after, in order, and
// returns the log ready for appends. A record is valid only during the call.
//
// The error is an [ErrCorrupt], and no file has been changed, unless the log
// is intact from after+1 and reaches at least to after.
func Open(dir string, after uint64, opt *Options, replay func(index uint64, record []byte) error) (*Log, error) {
	d := newDirectory(dir, opt)
	r := reader{segmentBuffer: segmentBuffer{directory: d}, after: after, replay: replay}
	if err := r.read(); err != nil {
		return nil, err
	}
	d.live = r.segments
	l := &Log{files: d, tail: d.live[len(d.live)-1], offset: r.offset, next: r.next, marked: r.lastKind == kindMark}
	var err error
	l.file, err = d.FS.Open(d.getPath(l.tail.number, segmentSuffix), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	if err := l.finishRecovery(&r); err != nil {
		return nil, errors.Join(err, l.file.Close())
	}
	return l, nil
}

// finishRecovery makes every replayed record durable, and removes a torn frame and unused files.
func (l *Log) finishRecovery(r *reader) error {
	d := l.files
	if r.lastFrame != nil {
		// After a kill the last frame, a mark included, may be in the page cache alone,
		// and after a failed sync it may not even be dirty there. So it is written again.
		err := withFile(d.FS, d.getPath(r.lastSegment, segmentSuffix), os.O_RDWR, func(f vfs.File) error {
			return writeSynced(f, r.lastFrame, r.lastOffset)
		})
		if err != nil {
			return err
		}
	}
	if r.torn {
		d.Logger.Warn("repaired a torn log tail: dropped an incomplete write",
			"file", d.getPath(l.tail.number, segmentSuffix), "offset", l.offset, "last_index", l.next-1)
		// Erase the frame and its offset in the header, so that the next Open sees no torn write.
		l.tail.lastFrameOffset = 0
		if r.lastSegment == l.tail.number {
			l.tail.lastFrameOffset = r.lastOffset
		}
		if err := l.writeWithHeader(make([]byte, frameHeaderSize)); err != nil {
			return err
		}
	} else if !l.marked {
		d.Logger.Info("the log was not closed cleanly", "dir", d.dir, "last_index", l.next-1)
	}
	if err := d.removeUnused(l.tail.number); err != nil {
		return err
	}
	if err := d.FS.SyncDir(filepath.Dir(d.dir)); err != nil {
		return err
	}
	return l.appendMark()
}

// Append makes records durable, all or none, and returns the index of the last.
//
// After an [ErrNotWritten] the log is as it was. After any other error the
// records may or may not be in the log, and every later Append fails: a kernel
// may drop the pages of a failed sync and report success the next time.
func (l *Log) Append(records ...[]byte) (last uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return 0, l.err
	}
	if len(records) == 0 {
		return l.next - 1, nil
	}
	size := 0
	for _, r := range records {
		size += len(r)
	}
	if size > MaxAppend {
		return 0, fmt.Errorf("%w: %d bytes are more than MaxAppend (%d)", ErrNotWritten, size, MaxAppend)
	}
	frame := append(l.buffer[:0], make([]byte, frameHeaderSize)...)
	for _, r := range records {
		frame = append(binary.AppendUvarint(frame, uint64(len(r))), r...)
	}
	if cap(frame) <= maxRetainedBuffer {
		l.buffer = frame
	}
	requiredBytes := int64(len(frame)) + getReservedBytes(kindRecords)
	if l.offset+requiredBytes > l.tail.size {
		if err := l.rotate(requiredBytes); err != nil {
			return 0, err
		}
	}
	if err := l.writeFrame(kindRecords, frame); err != nil {
		return 0, err
	}
	l.next += uint64(len(records))
	if l.nextSegment == nil && l.offset > l.tail.size/4 {
		l.nextSegment = l.files.prepareInBackground(l.tail.number+1, l.files.computeNextSize(l.tail.size, requiredBytes))
	}
	return l.next - 1, nil
}

func (l *Log) writeFrame(kind byte, frame []byte) error {
	l.tail.encodeFrameHeader(frame, l.offset, kind, l.next)
	l.tail.lastFrameOffset = l.offset
	if err := l.writeWithHeader(frame); err != nil {
		return l.fail(err)
	}
	if l.tail.first == 0 {
		l.tail.first = l.next
		l.files.addLive(l.tail)
	}
	l.offset += int64(len(frame))
	l.marked = kind == kindMark
	return nil
}

// writeWithHeader writes b at the end of the log and rewrites the tail's header, with one sync.
func (l *Log) writeWithHeader(b []byte) error {
	if _, err := l.file.WriteAt(b, l.offset); err != nil {
		return err
	}
	return writeSynced(l.file, l.tail.encodeHeader(l.header[:]), 0)
}

func (l *Log) fail(cause error) error {
	l.err = fmt.Errorf("the log has stopped: %w", cause)
	return l.err
}

func (l *Log) appendMark() error {
	if l.marked {
		return nil
	}
	return l.writeFrame(kindMark, make([]byte, frameHeaderSize))
}

// rotate switches to a segment with requiredBytes free. The link is written only
// after that segment is durable, so a dangling link proves that a file was lost.
func (l *Log) rotate(requiredBytes int64) error {
	d := l.files
	next := l.awaitNextSegment()
	if vfs.IsResourceExhausted(next.err) || next.err == nil && next.size < segmentHeaderSize+requiredBytes {
		next.segment, next.err = d.prepare(l.tail.number+1, d.computeNextSize(l.tail.size, requiredBytes), 0)
	}
	if vfs.IsResourceExhausted(next.err) { // a small segment may still fit, which lets deletes proceed
		next.segment, next.err = d.prepare(l.tail.number+1, d.computeNextSize(0, requiredBytes), 0)
	}
	var file vfs.File
	if next.err == nil {
		file, next.err = d.FS.Open(d.getPath(next.number, segmentSuffix), os.O_RDWR)
	}
	if vfs.IsResourceExhausted(next.err) {
		return fmt.Errorf("%w: %w", ErrNotWritten, next.err)
	} else if next.err != nil {
		return l.fail(next.err)
	}
	if err := l.writeFrame(kindLink, make([]byte, frameHeaderSize)); err != nil {
		return errors.Join(err, file.Close())
	}
	_ = l.file.Close() // all of it is synced
	l.tail, l.file, l.offset = next.segment, file, segmentHeaderSize
	return nil
}

// awaitNextSegment waits for the preallocation in flight. If there is none, the size is 0.
func (l *Log) awaitNextSegment() (p preparedSegment) {
	if l.nextSegment != nil {
		p, l.nextSegment = <-l.nextSegment, nil
	}
	return p
}

// Last returns the index of the last durable record.
func (l *Log) Last() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.next - 1
}

// Size returns the bytes of the segments in use and of those kept for reuse.
func (l *Log) Size() int64 { return l.files.getTotalSize() }

// Trim releases the segments that hold no record above through. It does not block appends.
// After an error that satisfies [vfs.IsResourceExhausted], Trim may be retried.
func (l *Log) Trim(through uint64) error { return l.files.trim(through, l.Last() > through) }

// CheckFiles returns an [ErrCorrupt] if a segment in use has been deleted. An
// append cannot detect that: an unlinked file still accepts writes and syncs.
func (l *Log) CheckFiles() error { return l.files.checkLive() }

// Close marks the log as complete and removes the preallocated and free files.
// After a failed append it writes nothing, and returns the cause.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	l.awaitNextSegment()
	l.files.close()
	err := l.err
	if err == nil {
		err = l.appendMark()
	}
	if err == nil {
		err = l.files.removeUnused(l.tail.number)
	}
	err = errors.Join(err, l.file.Close())
	l.file, l.err = nil, fs.ErrClosed
	return err
}
