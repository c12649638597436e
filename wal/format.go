package wal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// A segment is a header, then frames, then unused bytes: zeros, or stale data
// from before the file was recycled. Numbers are little-endian.
//
//	+--------------+-----------+----------+--------+--------+---------+----------+-------+
//	| "rankdwal" 8 | version 4 | number 8 | salt 8 | size 8 | owner 8 | newest 8 | CRC 4 |
//	+--------------+-----------+----------+--------+--------+---------+----------+-------+
//
// A frame is what one sync made durable:
//
//	+--------+---------+----------+--------+------------+--------------+------+
//	| salt 8 | index 8 | length 4 | kind 1 | body CRC 4 | header CRC 4 | body |
//	+--------+---------+----------+--------+------------+--------------+------+
//
// The salt is random for each use of a file, and the header's CRC is seeded
// with the frame's offset, so neither stale frames nor a record that embeds log
// bytes can be mistaken for a frame. The index is that of the next record.
//
// Each frame's sync also writes its offset to the segment's header, as newest.
// Without that, frames that were wiped would look like space not yet used.
const (
	magic   = "rankdwal"
	version = 1

	segmentHeaderSize = 56
	frameHeaderSize   = 29
)

// The kinds of frame.
const (
	kindRecords = 1 // the body is records, each after its length as a uvarint
	kindMark    = 2 // no body; proves that the frame before it was synced
	kindLink    = 3 // no body; the log continues in the next segment, which exists
)

// getReservedBytes returns the space that must follow a frame in its segment, for a mark and the link.
func getReservedBytes(kind byte) int64 {
	return [...]int64{kindRecords: 2, kindMark: 1, kindLink: 0}[kind] * frameHeaderSize
}

const (
	segmentSuffix = ".wal"
	freeSuffix    = ".free" // being prepared, or trimmed and kept for reuse
)

var (
	littleEndian = binary.LittleEndian
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

// segment describes one file of the log.
type segment struct {
	number          uint64
	salt            uint64
	size            int64
	owner           uint64
	lastFrameOffset int64  // the offset of the last frame begun, or 0; all before it was synced
	first           uint64 // the index in its first frame; 0 while it has none
}

func formatFileName(number uint64, suffix string) string {
	return fmt.Sprintf("%016d%s", number, suffix)
}

func parseFileName(name, suffix string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 64)
	return number, err == nil && name == formatFileName(number, suffix)
}

// encodeHeader encodes the segment's header, reusing buffer.
func (s segment) encodeHeader(buffer []byte) []byte {
	b := littleEndian.AppendUint32(append(buffer[:0], magic...), version)
	b = littleEndian.AppendUint64(b, s.number)
	b = littleEndian.AppendUint64(b, s.salt)
	b = littleEndian.AppendUint64(b, uint64(s.size))
	b = littleEndian.AppendUint64(b, s.owner)
	b = littleEndian.AppendUint64(b, uint64(s.lastFrameOffset))
	return littleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// parseSegment reads the header of a file that has this number, size and owner, or says what is wrong with it.
func parseSegment(b []byte, number uint64, size int64, owner uint64) (s segment, problem string) {
	if len(b) < segmentHeaderSize {
		return s, fmt.Sprintf("it is truncated to %d bytes", size)
	}
	if string(b[:8]) != magic || littleEndian.Uint32(b[52:]) != crc32.Checksum(b[:52], castagnoli) {
		return s, "its header fails its checksum"
	}
	s = segment{
		number: littleEndian.Uint64(b[12:]), salt: littleEndian.Uint64(b[20:]), size: int64(littleEndian.Uint64(b[28:])),
		owner: littleEndian.Uint64(b[36:]), lastFrameOffset: int64(littleEndian.Uint64(b[44:])),
	}
	switch v := littleEndian.Uint32(b[8:]); {
	case v != version:
		return s, fmt.Sprintf("it has format %d and this release reads format %d, so it needs a newer release", v, version)
	case s.owner != owner:
		return s, "it and the checkpoint come from different databases"
	case s.number != number:
		return s, fmt.Sprintf("it holds segment %d", s.number)
	case s.size != size:
		return s, fmt.Sprintf("it has %d bytes and should have %d", size, s.size)
	}
	return s, ""
}

type frameHeader struct {
	index   uint64
	length  int64
	kind    byte
	bodyCRC uint32
}

// encodeFrameHeader fills in the header at the front of frame, whose body is in place.
func (s segment) encodeFrameHeader(frame []byte, offset int64, kind byte, index uint64) {
	body := frame[frameHeaderSize:]
	littleEndian.PutUint64(frame, s.salt)
	littleEndian.PutUint64(frame[8:], index)
	littleEndian.PutUint32(frame[16:], uint32(len(body)))
	frame[20] = kind
	littleEndian.PutUint32(frame[21:], crc32.Checksum(body, castagnoli))
	littleEndian.PutUint32(frame[25:], crc32.Update(uint32(offset), castagnoli, frame[:25]))
}

// parseFrameHeader reads the frame header at the front of b, which is at offset in the segment.
func (s segment) parseFrameHeader(b []byte, offset int64) (h frameHeader, ok bool) {
	if len(b) < frameHeaderSize || littleEndian.Uint64(b) != s.salt ||
		littleEndian.Uint32(b[25:]) != crc32.Update(uint32(offset), castagnoli, b[:25]) {
		return h, false
	}
	return frameHeader{littleEndian.Uint64(b[8:]), int64(littleEndian.Uint32(b[16:])), b[20], littleEndian.Uint32(b[21:])}, true
}

// containsFrameHeader reports whether b, which is at offset in the segment, contains a whole frame header.
func (s segment) containsFrameHeader(b []byte, offset int64) bool {
	salt := littleEndian.AppendUint64(nil, s.salt)
	for start := 0; ; start++ {
		distance := bytes.Index(b[start:], salt)
		if distance < 0 {
			return false
		}
		start += distance
		if _, ok := s.parseFrameHeader(b[start:], offset+int64(start)); ok {
			return true
		}
	}
}

// isPartialFrame reports whether b looks like a partial write of the frame for index.
func (s segment) isPartialFrame(b []byte, index uint64) bool {
	return len(b) >= frameHeaderSize && (littleEndian.Uint64(b) == s.salt || littleEndian.Uint64(b[8:]) == index)
}
