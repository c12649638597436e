package wal

import (
	"errors"
	"os"
	"testing"

	"github.com/rankd/rankd/wal/vfs"
	"github.com/rankd/rankd/wal/vfs/simfs"
)

func TestAFrameIsFoundAtEveryOffset(t *testing.T) {
	s := segment{number: 1, salt: 0x0123456789abcdef, size: 1 << 10}
	for offset := int64(segmentHeaderSize); offset <= s.size-frameHeaderSize; offset++ {
		content := make([]byte, s.size)
		s.encodeFrameHeader(content[offset:][:frameHeaderSize], offset, kindMark, 1)
		b := segmentBuffer{directory: newDirectory("wal", &Options{FS: simfs.New(), SegmentSize: s.size})}
		writeErr := withFile(b.FS, b.getPath(1, segmentSuffix), os.O_RDWR|os.O_CREATE, func(f vfs.File) error { return writeSynced(f, content, 0) })
		isFound, scanErr := b.hasFrameFrom(s, segmentHeaderSize)
		isFoundAfter, err := b.hasFrameFrom(s, offset+1)
		if err := errors.Join(writeErr, scanErr, err); err != nil || !isFound || isFoundAfter {
			t.Fatalf("a frame at %d: found %t, and after it %t: %v", offset, isFound, isFoundAfter, err)
		}
	}
}
