package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"sync"

	"go.etcd.io/bbolt"
)

const (
	releaseIntervalBytes = 8 << 20 // bytes read through the memory map
	readAhead            = 64 << 10
)

// View is one commit as a stream, isolated from later commits. The pages
// that they free cannot be reused until it is read to its end or closed.
//
// Every chunk is checked as it is read, so a damaged store gives an error and
// never a stream with a good checksum.
type View struct {
	store *Store
	head  Info

	mu            sync.Mutex // never held between calls, so that the store can end a stalled view
	tx            *bbolt.Tx
	blobs         *bbolt.Bucket
	cursor        *bbolt.Cursor
	key           []byte // under the cursor, or nil at its end
	entry         []byte
	overlay       overlay
	seen          Info
	releasedBytes int64 // seen.Bytes at the last releasePages
	buffer        bytes.Buffer
	sum           hash.Hash
	err           error // what Read returns once the buffer is empty
}

type chunk struct {
	key   string
	value []byte
	hash  uint64
}

// View opens a view of the last commit.
func (s *Store) View() (*View, error) { return s.openView(nil) }

// Preview opens the view that committing a batch would give, and writes nothing,
// so it serves on a full disk. It holds the batch's values in memory.
func (s *Store) Preview(index uint64, b *Batch) (*View, error) {
	o, err := newOverlay(index, b)
	if err != nil {
		return nil, err
	}
	return s.openView(o)
}

func (s *Store) openView(o *overlay) (*View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil {
		return nil, fs.ErrClosed
	}
	tx, err := s.db.Begin(false)
	if err != nil {
		return nil, err
	}
	v := &View{store: s, tx: tx, sum: sha256.New()}
	if err := s.guardMmap(func() error { return v.begin(o) }); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	s.views[v] = struct{}{}
	return v, nil
}

func (v *View) begin(o *overlay) error {
	t, err := openBuckets(v.tx)
	if err != nil {
		return err
	}
	v.head, v.blobs, v.cursor = t.head.Info, t.blobs, t.chunks.Cursor()
	if o != nil {
		if err := o.applyTo(t.chunks, &v.head); err != nil {
			return err
		}
		v.overlay = *o
	}
	v.key, v.entry = v.cursor.First()
	v.seen.Index = v.head.Index
	v.emit(encodeStreamHeader(v.head))
	return nil
}

// Info describes the commit.
func (v *View) Info() Info { return v.head }

// Size returns the length of the whole stream.
func (v *View) Size() int64 {
	return streamHeaderSize + v.head.Chunks*chunkHeaderSize + v.head.Bytes + sha256.Size
}

// next returns the next chunk, checked. After the last, the value is nil.
func (v *View) next() (c chunk, err error) {
	for v.key != nil && v.overlay.shadowed[string(v.key)] {
		v.key, v.entry = v.cursor.Next()
	}
	switch added := v.overlay.added; {
	case len(added) > 0 && (v.key == nil || added[0].key < string(v.key)):
		c, v.overlay.added = added[0], added[1:]
	case v.key != nil:
		c, err = v.readStoredChunk()
		if err != nil {
			return chunk{}, err
		}
		v.key, v.entry = v.cursor.Next()
	case v.seen != v.head:
		return c, corruptionError(fmt.Sprintf("its %d chunks are not the %d that were committed", v.seen.Chunks, v.head.Chunks))
	default:
		return c, nil
	}
	v.seen.countChunk(1, c.hash, len(c.key)+len(c.value))
	return c, nil
}

// readStoredChunk returns the chunk under the cursor.
func (v *View) readStoredChunk() (chunk, error) {
	if v.seen.Bytes-v.releasedBytes > releaseIntervalBytes {
		releasePages(v.tx)
		v.releasedBytes = v.seen.Bytes
	}
	e, err := parseEntry(v.entry)
	if err != nil {
		return chunk{}, err
	}
	c := chunk{string(v.key), e.inline, e.hash}
	if e.blob != nil {
		c.value = getBlob(v.blobs, e.blob)
	}
	if len(c.value) == 0 || len(c.value) != e.length || hashChunk(c.key, c.value) != e.hash {
		return chunk{}, corruptionError(fmt.Sprintf("chunk %.80q fails its checksum", c.key))
	}
	return c, nil
}

func (v *View) emit(b []byte) {
	v.buffer.Write(b)
	v.sum.Write(b)
}

// Read returns the stream's bytes.
func (v *View) Read(p []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.buffer.Len() == 0 && v.err == nil {
		v.err = v.store.guardMmap(v.fill)
		if v.err != nil {
			v.release()
		}
	}
	if v.buffer.Len() == 0 {
		return 0, v.err
	}
	return v.buffer.Read(p)
}

func (v *View) fill() error {
	var header []byte
	for v.buffer.Len() < readAhead {
		c, err := v.next()
		if err != nil {
			return err
		}
		if c.value == nil {
			v.buffer.Write(v.sum.Sum(nil))
			return io.EOF
		}
		header = append(appendChunkHeader(header[:0], len(c.key), len(c.value), c.hash), c.key...)
		v.emit(header)
		v.emit(c.value)
	}
	return nil
}

// Close may be called more than once, and during a Read.
func (v *View) Close() error {
	v.end()
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	delete(v.store.views, v)
	return nil
}

func (v *View) end() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.err == nil {
		v.err = fmt.Errorf("the checkpoint was closed or replaced while being read: %w", fs.ErrClosed)
		v.release()
	}
}

// release ends the transaction. It is called once, when err is set.
func (v *View) release() {
	releasePages(v.tx)
	_ = v.tx.Rollback() // fails only if already closed
}
