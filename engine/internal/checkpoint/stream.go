package checkpoint

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/rankd/rankd/engine/api"
)

// A stream is a header, the chunks in ascending key order, and the SHA-256 of all before it.
//
//	+--------------+-----------+---------+-------+----------+---------+---------+
//	| "rankdsnp" 8 | version 4 | index 8 | sum 8 | chunks 8 | bytes 8 | check 8 |
//	+--------------+-----------+---------+-------+----------+---------+---------+
//
//	+--------------+----------------+--------+-----+-------+
//	| key length 2 | value length 4 | hash 8 | key | value |
//	+--------------+----------------+--------+-----+-------+
const (
	streamMagic      = "rankdsnp"
	streamHeaderSize = 8 + infoSize + 8
	chunkHeaderSize  = 2 + 4 + 8
)

func encodeStreamHeader(info Info) []byte { return appendChecksum(info.append([]byte(streamMagic))) }

func appendChunkHeader(b []byte, keyLength, valueLength int, hash uint64) []byte {
	return bigEndian.AppendUint64(bigEndian.AppendUint32(bigEndian.AppendUint16(b, uint16(keyLength)), uint32(valueLength)), hash)
}

// ReadStream reads a stream to its end, and calls each, if not nil, with every
// chunk that has passed its own check. A value is valid only during the call.
// Only a nil error says that the stream was intact; a corrupt one is an [api.ErrCorrupt].
func ReadStream(r io.Reader, each func(key string, value []byte) error) (Info, error) {
	sum := sha256.New()
	in := streamReader{r: io.TeeReader(bufio.NewReaderSize(r, readAhead), sum)}
	info, err := in.readHeader()
	if err != nil {
		return Info{}, err
	}
	seen, previous := Info{Index: info.Index}, ""
	for seen.Chunks < info.Chunks {
		key, value, hash, err := in.readChunk()
		if err != nil {
			return Info{}, err
		}
		if key <= previous {
			return Info{}, in.newCorruptionError("its chunks are out of order")
		}
		if each != nil {
			if err := each(key, value); err != nil {
				return Info{}, err
			}
		}
		seen.countChunk(1, hash, len(key)+len(value))
		previous = key
	}
	expected := sum.Sum(nil)
	got, err := in.read(sha256.Size)
	if err != nil {
		return Info{}, err
	}
	if seen != info || !bytes.Equal(got, expected) {
		return Info{}, in.newCorruptionError("it fails its final checksum")
	}
	if n, err := io.CopyN(io.Discard, in.r, 1); n > 0 {
		return Info{}, in.newCorruptionError("there are bytes after its end")
	} else if !errors.Is(err, io.EOF) {
		return Info{}, err
	}
	return info, nil
}

type streamReader struct {
	r      io.Reader
	offset int64
	buffer bytes.Buffer
}

func (in *streamReader) newCorruptionError(format string, args ...any) error {
	return api.ErrCorrupt.New("damaged_backup", "the backup is damaged near offset %d: %s", in.offset, fmt.Sprintf(format, args...))
}

// read returns the next n bytes, valid until the next call. Memory grows with
// the bytes that arrive, not with what a length claims.
func (in *streamReader) read(n int64) ([]byte, error) {
	in.buffer.Reset()
	got, err := io.CopyN(&in.buffer, in.r, n)
	in.offset += got
	if errors.Is(err, io.EOF) {
		err = in.newCorruptionError("it has been cut short")
	}
	return in.buffer.Bytes(), err
}

func (in *streamReader) readHeader() (Info, error) {
	b, err := in.read(streamHeaderSize)
	if n := min(len(b), len(streamMagic)); string(b[:n]) != streamMagic[:n] {
		return Info{}, api.ErrCorrupt.New("not_a_backup", "this is not a rankd backup: it starts with %q", b[:n])
	}
	if err != nil {
		return Info{}, err
	}
	if !hasValidChecksum(b) {
		return Info{}, in.newCorruptionError("its header fails its checksum")
	}
	info, err := parseInfo(b[len(streamMagic):])
	if err != nil {
		return Info{}, api.ErrCorrupt.New("newer_format", "the backup %v", err)
	}
	return info, nil
}

func (in *streamReader) readChunk() (key string, value []byte, hash uint64, err error) {
	b, err := in.read(chunkHeaderSize)
	if err != nil {
		return "", nil, 0, err
	}
	keyLength, valueLength, hash := int64(bigEndian.Uint16(b)), int64(bigEndian.Uint32(b[2:])), bigEndian.Uint64(b[6:])
	if keyLength > MaxKey || valueLength == 0 || valueLength > MaxValue {
		return "", nil, 0, in.newCorruptionError("a chunk has a bad header")
	}
	b, err = in.read(keyLength + valueLength)
	if err != nil {
		return "", nil, 0, err
	}
	key, value = string(b[:keyLength]), b[keyLength:]
	if hashChunk(key, value) != hash {
		return "", nil, 0, in.newCorruptionError("chunk %.80q fails its checksum", key)
	}
	return key, value, hash, nil
}
