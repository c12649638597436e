package checkpoint

import (
	"bytes"
	"cmp"
	"errors"

	"go.etcd.io/bbolt"

	"github.com/rankd/rankd/engine/api"
)

const (
	// maxTransactionBytes is about the most that one transaction writes in blobs, or inline. bbolt holds a
	// transaction in memory twice over, and the log's syncs queue behind its sync.
	maxTransactionBytes = 512 << 10

	fillPercent = 0.9
)

// Commit applies a batch and records index, atomically, and empties the batch.
//
// Large values go first, in small transactions, to unreferenced blobs. One
// transaction then switches the keys, the sum and the index. An empty one follows,
// so that both of bbolt's meta pages hold this commit: the loss of either cannot
// bring back an older checkpoint, and the log may be trimmed up to index.
//
// After an [api.ErrFull] the batch is kept, and may be added to and committed
// again. After any other error the store takes no more commits.
func (s *Store) Commit(index uint64, b *Batch) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.err != nil {
		return s.err
	}
	err := s.write(index, b)
	if err == nil {
		err = s.mirrorMetaPage()
	}
	if isRetryableDiskFull(err) {
		s.err = s.reopenIfUnmapped()
		return cmp.Or(s.err, api.ErrFull.New("disk_full", "not enough disk space for a checkpoint: %v", err))
	}
	if err != nil {
		s.err = err
		return err
	}
	*b = Batch{}
	return s.shrink()
}

// commit is the state of a Commit in progress.
type commit struct {
	entries     [][]byte // encoded, one for each put; nil deletes
	added       Info
	inlineBytes int      // bytes of values that are in the entries
	blobs       [][]byte // not yet written; the last is number nextBlob-1
	blobBytes   int      // total size of blobs
	nextBlob    uint64
}

func (s *Store) write(index uint64, b *Batch) error {
	b.normalize()
	c := commit{entries: make([][]byte, len(b.puts))}
	if err := s.begin(&c); err != nil {
		return err
	}
	for i, p := range b.puts {
		if c.blobBytes >= maxTransactionBytes {
			if err := s.update(c.writeBlobs); err != nil {
				return err
			}
		}
		if err := c.encode(i, p); err != nil {
			return err
		}
	}
	var info Info
	err := s.update(func(t buckets) error {
		if err := errors.Join(c.writeBlobs(t), c.switchKeys(&t, b)); err != nil {
			return err
		}
		t.head.Index, t.head.nextBlob = index, c.nextBlob
		info = t.head.Info
		return t.meta.Put([]byte(headKey), t.head.encode())
	})
	if err == nil {
		s.info.Store(&info)
	}
	return err
}

// begin finds the first free blob, and deletes those that an unfinished commit left.
func (s *Store) begin(c *commit) error {
	var orphans [][]byte
	err := s.guardMmap(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			t, err := openBuckets(tx)
			if err == nil {
				c.nextBlob = t.head.nextBlob
				orphans = listKeys(t.blobs, bigEndian.AppendUint64(nil, c.nextBlob), nil)
			}
			return err
		})
	})
	if err != nil || len(orphans) == 0 {
		return err
	}
	return s.update(func(t buckets) error {
		for _, key := range orphans {
			if err := deleteBlob(t.blobs, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// listKeys copies the keys from start on, for as long as they have the prefix.
func listKeys(b *bbolt.Bucket, start, prefix []byte) (keys [][]byte) {
	c := b.Cursor()
	for k, _ := c.Seek(start); k != nil && bytes.HasPrefix(k, prefix); k, _ = c.Next() {
		keys = append(keys, bytes.Clone(k))
	}
	return keys
}

func (c *commit) encode(i int, p put) error {
	value, err := p.encodeValue()
	if len(value) == 0 {
		return err
	}
	e := entry{hash: hashChunk(p.key, value), length: len(value), inline: value}
	if len(value) > maxInlineBytes || len(value) > maxAlwaysInlineBytes && c.inlineBytes >= maxTransactionBytes {
		e.blob = bigEndian.AppendUint64(nil, c.nextBlob)
		c.nextBlob++
		c.blobs = append(c.blobs, value)
		c.blobBytes += len(value)
	} else {
		c.inlineBytes += len(value)
	}
	c.entries[i] = e.encode()
	c.added.countChunk(1, e.hash, len(p.key)+len(value))
	return nil
}

func (c *commit) writeBlobs(t buckets) error {
	for i, value := range c.blobs {
		if err := putBlob(t.blobs, bigEndian.AppendUint64(nil, c.nextBlob-uint64(len(c.blobs)-i)), value); err != nil {
			return err
		}
	}
	c.blobs, c.blobBytes = nil, 0
	return nil
}

func (c *commit) switchKeys(t *buckets, b *Batch) error {
	for prefix := range b.drops {
		for _, key := range listKeys(t.chunks, []byte(prefix), []byte(prefix)) {
			if err := t.replace(key, nil); err != nil {
				return err
			}
		}
	}
	for i, p := range b.puts {
		if err := t.replace([]byte(p.key), c.entries[i]); err != nil {
			return err
		}
	}
	t.head.Sum += c.added.Sum
	t.head.Chunks += c.added.Chunks
	t.head.Bytes += c.added.Bytes
	return nil
}

// replace removes a key's chunk, if any, from the file and the totals, and stores encoded unless that is nil.
func (t *buckets) replace(key, encoded []byte) error {
	if old := t.chunks.Get(key); old != nil {
		e, err := parseEntry(old)
		if err != nil {
			return err
		}
		t.head.countChunk(-1, e.hash, len(key)+e.length)
		if e.blob != nil {
			if err := deleteBlob(t.blobs, e.blob); err != nil {
				return err
			}
		}
	}
	if encoded == nil {
		return t.chunks.Delete(key)
	}
	return t.chunks.Put(key, encoded)
}

func (s *Store) update(change func(buckets) error) (err error) {
	defer func() { err = s.restoreResizeError(err) }()
	if s.opt.InjectFault != nil {
		if err := s.opt.InjectFault(); err != nil {
			return err
		}
	}
	defer s.step()
	return s.guardMmap(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			t, err := openBuckets(tx)
			if err != nil {
				return err
			}
			t.chunks.FillPercent, t.blobs.FillPercent = fillPercent, fillPercent
			return change(t)
		})
	})
}

// mirrorMetaPage copies the last commit to the other meta page.
func (s *Store) mirrorMetaPage() error {
	return s.update(func(t buckets) error {
		releasePages(t.meta.Tx())
		return nil
	})
}
