package wal

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Summary describes a log that [Verify] found intact.
type Summary struct {
	First, Last uint64 // its records; First is Last+1 if it has none
	Segments    int
	Torn        bool // it ends in an incomplete write, which Open will drop
}

// Verify reads a log as [Open] does, and changes nothing. Unlike Open, it also
// checks the segments that hold nothing above after.
func Verify(dir string, after uint64, opt *Options, replay func(index uint64, record []byte) error) (Summary, error) {
	r := reader{segmentBuffer: segmentBuffer{directory: newDirectory(dir, opt)}, after: after, replay: replay, verifyAll: true}
	if err := r.read(); err != nil {
		return Summary{}, err
	}
	return Summary{First: r.segments[0].first, Last: r.next - 1, Segments: len(r.segments), Torn: r.torn}, nil
}

// reader walks a log from its oldest needed frame to its end.
type reader struct {
	segmentBuffer
	after     uint64
	replay    func(index uint64, record []byte) error
	verifyAll bool

	segments []segment // after read, up to the tail
	offset   int64     // just past the last good frame of the segment being read
	next     uint64
	torn     bool

	// The last good frame, and where it is.
	lastFrame   []byte
	lastKind    byte
	lastSegment uint64
	lastOffset  int64
}

func (r *reader) newCorruptionError(number uint64, offset int64, format string, args ...any) error {
	return fmt.Errorf("%w: %s at offset %d: %s", ErrCorrupt, r.getPath(number, segmentSuffix), offset, fmt.Sprintf(format, args...))
}

func (r *reader) read() error {
	if err := r.readHeaders(); err != nil {
		return err
	}
	all := r.segments
	switch oldest := all[0]; {
	case oldest.first == 0:
		return r.newCorruptionError(oldest.number, segmentHeaderSize, "its first frame is bad, or %s is missing", formatFileName(oldest.number-1, segmentSuffix))
	case oldest.first-1 > r.after:
		return r.newCorruptionError(oldest.number, segmentHeaderSize, "the log starts at record %d but is needed from %d: %s is missing, or the checkpoint is an old one",
			oldest.first, r.after+1, formatFileName(oldest.number-1, segmentSuffix))
	}
	i := 0
	for !r.verifyAll && i+1 < len(all) && all[i+1].first != 0 && all[i+1].first-1 <= r.after {
		i++
	}
	for r.next = all[i].first; ; i++ {
		linked, err := r.readFrames(all[i])
		if err != nil {
			return err
		}
		if !linked {
			break
		}
		if i+1 == len(all) {
			return r.newMissingError(all[i].number + 1)
		}
	}
	r.segments = all[:i+1]
	if r.offset == segmentHeaderSize {
		r.segments[i].first = 0 // that header was a torn frame's
	}
	return r.checkEnd(all[i], all[i+1:])
}

// readHeaders finds the segments, and the first index of each.
func (r *reader) readHeaders() error {
	numbers, err := r.listNumbers(segmentSuffix)
	if err != nil {
		return err
	}
	if len(numbers) == 0 {
		return fmt.Errorf("%w: no segment in %s: its files are missing", ErrCorrupt, r.dir)
	}
	for i, number := range numbers {
		if i > 0 && number != numbers[i-1]+1 {
			return r.newMissingError(numbers[i-1] + 1)
		}
		head, size, err := r.readHead(number)
		if err != nil {
			return err
		}
		s, problem := parseSegment(head, number, size, r.Owner)
		if problem != "" {
			return r.newCorruptionError(number, 0, "%s", problem)
		}
		if h, ok := s.parseFrameHeader(head[segmentHeaderSize:], segmentHeaderSize); ok {
			s.first = h.index
		}
		r.segments = append(r.segments, s)
	}
	return nil
}

// readFrames replays a segment up to its link or its first bad frame.
func (r *reader) readFrames(s segment) (linked bool, err error) {
	for r.offset = segmentHeaderSize; !linked; {
		h, body, ok, err := r.readFrame(s, r.offset)
		if err != nil {
			return false, err
		}
		if !ok {
			break
		}
		if h.index != r.next {
			return false, r.newCorruptionError(s.number, r.offset, "record %d is where %d should be", h.index, r.next)
		}
		if h.kind < kindRecords || h.kind > kindLink {
			return false, r.newCorruptionError(s.number, r.offset, "a frame of kind %d needs a newer release", h.kind)
		}
		if r.offset+frameHeaderSize+h.length+getReservedBytes(h.kind) > s.size {
			return false, r.newCorruptionError(s.number, r.offset, "a frame leaves no space for the link")
		}
		if err := r.readRecords(s, body); err != nil {
			return false, err
		}
		r.lastKind, r.lastSegment, r.lastOffset = h.kind, s.number, r.offset
		r.offset += frameHeaderSize + h.length
		linked = h.kind == kindLink
	}
	if r.offset > segmentHeaderSize {
		frame, err := r.readRange(s, r.lastOffset, r.offset-r.lastOffset)
		if err != nil {
			return false, err
		}
		r.lastFrame = slices.Clone(frame)
	}
	return linked, nil
}

func (r *reader) readRecords(s segment, body []byte) error {
	for ; len(body) > 0; r.next++ {
		length, n := binary.Uvarint(body)
		if n <= 0 || length > uint64(len(body)-n) {
			return r.newCorruptionError(s.number, r.offset, "record %d overruns its frame", r.next)
		}
		end := n + int(length)
		if r.next > r.after && r.replay != nil {
			if err := r.replay(r.next, body[n:end:end]); err != nil {
				return err
			}
		}
		body = body[end:]
	}
	return nil
}

// checkEnd distinguishes the end of the log from corruption. A frame is written only after
// the previous one is synced, so any trace of a later one proves that the invalid frame was durable.
func (r *reader) checkEnd(tail segment, later []segment) error {
	end, err := r.readRange(tail, r.offset, frameHeaderSize)
	if err != nil {
		return err
	}
	r.torn = r.offset == tail.lastFrameOffset || tail.isPartialFrame(end, r.next)
	// The oldest segment's first frame was synced before the log began there.
	wasSynced := r.offset < tail.lastFrameOffset || len(r.segments) == 1 && r.offset == segmentHeaderSize
	hasLaterFrame := wasSynced || len(later) > 1 || len(later) == 1 && later[0].lastFrameOffset != 0
	if !hasLaterFrame {
		hasLaterFrame, err = r.hasFrameFrom(tail, r.offset+1)
	}
	if !hasLaterFrame && err == nil && len(later) == 1 {
		hasLaterFrame, err = r.hasFrameFrom(later[0], segmentHeaderSize)
	}
	if err != nil {
		return err
	}
	if hasLaterFrame {
		return r.newCorruptionError(tail.number, r.offset, "the frame of record %d fails its checksum, and is not a torn tail", r.next)
	}
	if r.next-1 < r.after {
		return r.newCorruptionError(tail.number, r.offset, "the log ends at record %d but is known to have reached %d", r.next-1, r.after)
	}
	return nil
}
