package wal

import (
	"hash/crc32"
	"os"
	"slices"

	"github.com/rankd/rankd/wal/vfs"
)

// segmentBuffer reads segments through one small buffer, because the page faults of a buffer
// for a whole segment cost more than reading it. A result is valid until the next call.
type segmentBuffer struct {
	*directory
	data       []byte
	dataNumber uint64 // the segment that data is from; 0 for none
	dataOffset int64
}

func (b *segmentBuffer) getReadSize() int64 { return max(b.SegmentSize/16, 2*frameHeaderSize) }

// readRange returns size bytes of s from offset, or fewer at its end. After an error, b is unusable.
func (b *segmentBuffer) readRange(s segment, offset, size int64) ([]byte, error) {
	size = min(size, s.size-offset)
	if s.number != b.dataNumber || offset < b.dataOffset || offset+size > b.dataOffset+int64(len(b.data)) {
		readSize := min(max(size, b.getReadSize()), s.size-offset)
		b.data, b.dataNumber, b.dataOffset = slices.Grow(b.data[:0], int(readSize))[:readSize], s.number, offset
		err := withFile(b.FS, b.getPath(s.number, segmentSuffix), os.O_RDONLY, func(f vfs.File) error {
			_, err := f.ReadAt(b.data, offset)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return b.data[offset-b.dataOffset:][:size], nil
}

// readHead returns as much as the file has of a segment's header and its first frame's, and the file's size.
func (b *segmentBuffer) readHead(number uint64) (head []byte, size int64, err error) {
	err = withFile(b.FS, b.getPath(number, segmentSuffix), os.O_RDONLY, func(f vfs.File) error {
		size, err = f.Size()
		if err == nil {
			head = make([]byte, min(size, segmentHeaderSize+frameHeaderSize))
			_, err = f.ReadAt(head, 0)
		}
		return err
	})
	return head, size, err
}

// readFrame returns the frame of s at offset, and whether it is whole and passes both checksums.
func (b *segmentBuffer) readFrame(s segment, offset int64) (h frameHeader, body []byte, ok bool, err error) {
	header, err := b.readRange(s, offset, frameHeaderSize)
	h, ok = s.parseFrameHeader(header, offset)
	if !ok || h.length > s.size-offset-frameHeaderSize {
		return h, nil, false, err
	}
	body, err = b.readRange(s, offset+frameHeaderSize, h.length)
	return h, body, err == nil && crc32.Checksum(body, castagnoli) == h.bodyCRC, err
}

// hasFrameFrom reports whether any frame of s starts at or after offset.
func (b *segmentBuffer) hasFrameFrom(s segment, offset int64) (bool, error) {
	for ; offset < s.size; offset += b.getReadSize() - (frameHeaderSize - 1) { // the overlap holds a header that straddles two reads
		data, err := b.readRange(s, offset, b.getReadSize())
		if err != nil || s.containsFrameHeader(data, offset) {
			return err == nil, err
		}
	}
	return false, nil
}
