package checkpoint

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
)

// The file has three buckets. Numbers are big-endian, and checks are XXH64.
//
//	head    "head" -> version 4 | index 8 | sum 8 | chunks 8 | bytes 8 | next blob 8 | id 8 | check 8
//	chunks  key    -> 1 | hash 8 | value
//	        key    -> 2 | hash 8 | length 4 | blob 8
//	blobs   blob 8 -> value, or above 2 KiB a bucket of one entry, "v" -> value
//
// A large blob has a bucket to itself because bbolt keeps at least two values in a
// leaf, and would rewrite a large neighbour with every change.
const (
	version = 1

	tagInline = 1
	tagBlob   = 2

	maxInlineBytes       = 2 << 10 // above this, always a blob
	maxAlwaysInlineBytes = 128     // up to this, never one
	infoSize             = 4 + 4*8
	entrySize            = 1 + 8

	// MaxKey and MaxValue bound a chunk, in bytes. Neither may be empty.
	MaxKey   = 32_000
	MaxValue = 1 << 30
)

const (
	headBucket   = "head"
	chunksBucket = "chunks"
	blobsBucket  = "blobs"
	headKey      = "head"
	blobKey      = "v"
)

var bigEndian = binary.BigEndian

// Info identifies a set of chunks.
type Info struct {
	Index  uint64 // the last log entry that they reflect
	Sum    uint64 // of their hashes, so it does not depend on the order of writes
	Chunks int64
	Bytes  int64 // of keys and values
}

// Hash is Sum as it is shown and compared between members.
func (i Info) Hash() string { return fmt.Sprintf("%016x", i.Sum) }

// countChunk adds a chunk to the totals, or with sign -1 subtracts it.
func (i *Info) countChunk(sign int64, hash uint64, size int) {
	i.Sum += uint64(sign) * hash
	i.Chunks += sign
	i.Bytes += sign * int64(size)
}

func (i Info) append(b []byte) []byte {
	b = bigEndian.AppendUint32(b, version)
	for _, n := range [...]uint64{i.Index, i.Sum, uint64(i.Chunks), uint64(i.Bytes)} {
		b = bigEndian.AppendUint64(b, n)
	}
	return b
}

func hashChunk(key string, value []byte) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(xxhash.Sum64String(key))
	_, _ = d.Write(value)
	return d.Sum64()
}

func appendChecksum(b []byte) []byte { return bigEndian.AppendUint64(b, xxhash.Sum64(b)) }

func hasValidChecksum(b []byte) bool {
	n := len(b) - 8
	return n >= 0 && bigEndian.Uint64(b[n:]) == xxhash.Sum64(b[:n])
}

// parseInfo reads infoSize bytes or more that have passed their checksum.
func parseInfo(b []byte) (Info, error) {
	if v := bigEndian.Uint32(b); v != version {
		return Info{}, newerFormatError(v)
	}
	return Info{bigEndian.Uint64(b[4:]), bigEndian.Uint64(b[12:]), int64(bigEndian.Uint64(b[20:])), int64(bigEndian.Uint64(b[28:]))}, nil
}

// head is what each commit records beside the chunks.
type head struct {
	Info
	nextBlob uint64 // blobs from here up belong to no commit
	id       uint64
}

func (h head) encode() []byte {
	return appendChecksum(bigEndian.AppendUint64(bigEndian.AppendUint64(h.append(nil), h.nextBlob), h.id))
}

func parseHead(b []byte) (head, error) {
	if len(b) < infoSize+24 || !hasValidChecksum(b) {
		return head{}, corruptionError("its head fails its checksum")
	}
	info, err := parseInfo(b)
	return head{info, bigEndian.Uint64(b[infoSize:]), bigEndian.Uint64(b[infoSize+8:])}, err
}

// entry is a value of the chunks bucket.
type entry struct {
	hash   uint64
	length int
	inline []byte // the value, unless it is in a blob
	blob   []byte // the blob's key
}

func (e entry) encode() []byte {
	if e.blob == nil {
		b := append(make([]byte, 0, entrySize+len(e.inline)), tagInline)
		return append(bigEndian.AppendUint64(b, e.hash), e.inline...)
	}
	return append(bigEndian.AppendUint32(bigEndian.AppendUint64([]byte{tagBlob}, e.hash), uint32(e.length)), e.blob...)
}

func parseEntry(b []byte) (entry, error) {
	switch {
	case len(b) > entrySize && b[0] == tagInline:
		return entry{hash: bigEndian.Uint64(b[1:]), length: len(b) - entrySize, inline: b[entrySize:]}, nil
	case len(b) == entrySize+12 && b[0] == tagBlob:
		return entry{hash: bigEndian.Uint64(b[1:]), length: int(bigEndian.Uint32(b[entrySize:])), blob: b[entrySize+4:]}, nil
	}
	return entry{}, corruptionError("a chunk has a bad header")
}

func putBlob(blobs *bbolt.Bucket, key, value []byte) error {
	if len(value) <= maxInlineBytes {
		return blobs.Put(key, value)
	}
	bucket, err := blobs.CreateBucket(key)
	if err != nil {
		return err
	}
	return bucket.Put([]byte(blobKey), value)
}

// getBlob returns nil if there is none.
func getBlob(blobs *bbolt.Bucket, key []byte) []byte {
	if bucket := blobs.Bucket(key); bucket != nil {
		return bucket.Get([]byte(blobKey))
	}
	return blobs.Get(key)
}

func deleteBlob(blobs *bbolt.Bucket, key []byte) error {
	if blobs.Get(key) != nil {
		return blobs.Delete(key)
	}
	return blobs.DeleteBucket(key)
}

// corruptionError describes invalid bytes. The caller adds the file name.
type corruptionError string

func (d corruptionError) Error() string { return string(d) }

// newerFormatError is a format version that this release does not know.
type newerFormatError uint32

func (v newerFormatError) Error() string {
	return fmt.Sprintf("has format %d and this release reads format %d: use a newer release of rankd", uint32(v), version)
}
