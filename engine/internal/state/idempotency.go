package state

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/dchest/siphash"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

const (
	idempotencyMillis  = 60 * 60 * 1000 // how long an idempotency key is remembered
	maxBlockBytes      = 32 << 10       // a block takes no more records past this size
	maxBlocksPerExpiry = 8              // the most blocks that one op removes
)

// Retry is a keyed hash of an idempotency key (16 bytes) and of its write (8).
type Retry [24]byte

type keyHash [16]byte

// NewRetry hashes an idempotency key together with op.
func NewRetry(secret board.Key, key string, op *Op) (r Retry) {
	h := siphash.New128(secret[:])
	_, _ = h.Write([]byte(key))
	h.Sum(r[:0])
	h = siphash.New(secret[:])
	_, _ = h.Write(append([]byte{byte(op.Kind), byte(len(op.Board))}, op.Board...))
	_, _ = h.Write(op.Body)
	h.Sum(r[:len(keyHash{})])
	return r
}

func (r *Retry) key() keyHash { return keyHash(r[:]) }

// HasResult reports whether a write with this idempotency key would get a stored result.
func (s *State) HasResult(retry Retry) bool {
	_, found := s.idempotency.find(retry, s.Now())
	return found
}

// An idempotencyCache stores the result of each write that had an idempotency
// key. Records are appended to blocks, which are checkpointed and expired whole,
// so a checkpoint writes only what is new and the collector has nothing to scan.
//
// Partitions finish out of order, but the blocks must be the same on every
// member. So every change to them waits in a queue, in log order, behind any
// record whose result is pending.
type idempotencyCache struct {
	mu      sync.Mutex
	queue   []queuedChange
	pending map[keyHash]*record // the newest queued record under each key

	blocks        []block // numbered from firstID
	firstID       uint64
	index         map[keyHash]recordOffset // the newest stored record under each key
	peakIndexSize int                      // a Go map never shrinks
	// The checkpoint holds the blocks from savedFirstID up to savedEndID.
	savedFirstID, savedEndID uint64
}

type record struct {
	expiry int64
	retry  Retry
	result *encodedResult
}

type queuedChange struct {
	waitsFor *encodedResult // may be nil
	apply    func()
}

// A block is a run of msgpack arrays [expiry, retry, result]. Appended bytes never change.
type block struct {
	data    []byte
	expiry  int64 // of its last record
	isDirty bool
}

type recordOffset struct {
	blockID uint64
	offset  int
}

func readRecord(r *reader) (expiry int64, retry Retry, result []byte) {
	r.tuple(3)
	expiry = r.int()
	r.fill(retry[:])
	return expiry, retry, r.bytes()
}

// find returns the unexpired record under retry's key.
func (c *idempotencyCache) find(retry Retry, now int64) (_ record, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if queued := c.pending[retry.key()]; queued != nil {
		return *queued, queued.expiry > now
	}
	at, found := c.index[retry.key()]
	if !found {
		return record{}, false
	}
	expiry, original, result := readRecord(newReader(c.blocks[at.blockID-c.firstID].data[at.offset:]))
	return record{expiry, original, &encodedResult{value: result}}, expiry > now
}

// replay reports whether retry's key has been used, and if so completes w.
func (c *idempotencyCache) replay(retry Retry, now int64, w *write) bool {
	original, found := c.find(retry, now)
	switch {
	case !found:
	case original.retry == retry:
		w.copyFrom(original.result)
	default:
		w.complete(Result{Err: api.ErrConflict.New("idempotency_key_reused",
			"this Idempotency-Key came with a different request within the last hour; use a new key for each request")})
	}
	return found
}

// submit applies change under mu, after every earlier one and once waitsFor is resolved.
func (c *idempotencyCache) submit(waitsFor *encodedResult, change func()) {
	c.mu.Lock()
	c.queue = append(c.queue, queuedChange{waitsFor, change})
	c.mu.Unlock()
	if waitsFor == nil {
		c.applyQueued(nil)
	} else {
		waitsFor.onResolve(c.applyQueued)
	}
}

func (c *idempotencyCache) applyQueued([]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 && (c.queue[0].waitsFor == nil || c.queue[0].waitsFor.peek() != nil) {
		c.queue[0].apply()
		c.queue[0] = queuedChange{}
		c.queue = c.queue[1:]
	}
}

func (c *idempotencyCache) remember(retry Retry, result *encodedResult, now int64) {
	added := &record{now + idempotencyMillis, retry, result}
	c.mu.Lock()
	if c.pending == nil {
		c.pending = map[keyHash]*record{}
	}
	c.pending[retry.key()] = added
	c.mu.Unlock()
	c.submit(result, func() {
		if c.pending[retry.key()] == added {
			delete(c.pending, retry.key())
		}
		c.removeExpired(now)
		c.appendRecord(added)
	})
}

func (c *idempotencyCache) appendRecord(added *record) {
	if count := len(c.blocks); count == 0 || len(c.blocks[count-1].data) >= maxBlockBytes {
		c.blocks = append(c.blocks, block{})
	}
	last := &c.blocks[len(c.blocks)-1]
	c.addToIndex(added.retry, len(last.data))
	w := newWriter(last.data)
	w.array(3)
	w.int(added.expiry)
	w.bytes(added.retry[:])
	w.bytes(added.result.peek())
	*last = block{data: w.out, expiry: added.expiry, isDirty: true}
}

// addToIndex indexes a record of the last block.
func (c *idempotencyCache) addToIndex(retry Retry, offset int) {
	if c.index == nil {
		c.index = map[keyHash]recordOffset{}
	}
	c.index[retry.key()] = recordOffset{c.endID() - 1, offset}
	c.peakIndexSize = max(c.peakIndexSize, len(c.index))
}

func (c *idempotencyCache) endID() uint64 { return c.firstID + uint64(len(c.blocks)) }

func (c *idempotencyCache) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.index) + len(c.pending)
}

// due returns the time from which expire has an immediate effect.
func (c *idempotencyCache) due() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.blocks) == 0 || len(c.queue) > 0 {
		return math.MaxInt64
	}
	return c.blocks[0].expiry
}

func (c *idempotencyCache) expire(now int64) { c.submit(nil, func() { c.removeExpired(now) }) }

func (c *idempotencyCache) removeExpired(now int64) {
	for range maxBlocksPerExpiry {
		if len(c.blocks) == 0 || c.blocks[0].expiry > now {
			break
		}
		for r := newReader(c.blocks[0].data); r.hasMore(); {
			_, retry, _ := readRecord(r)
			if c.index[retry.key()].blockID == c.firstID {
				delete(c.index, retry.key())
			}
		}
		c.blocks[0] = block{}
		c.blocks = c.blocks[1:]
		c.firstID++
	}
	if len(c.index) < c.peakIndexSize/8 {
		index := make(map[keyHash]recordOffset, len(c.index))
		maps.Copy(index, c.index)
		c.index, c.peakIndexSize = index, len(index)
	}
}

// clear removes every record, for a test clock that moves back. It returns once it has.
func (c *idempotencyCache) clear() {
	cleared := make(chan struct{})
	c.submit(nil, func() {
		c.firstID, c.blocks, c.index, c.peakIndexSize = c.endID(), nil, nil, 0
		close(cleared)
	})
	<-cleared
}

// save reports the changed blocks as of this point in the log, possibly later
// and from another goroutine, and then calls done with the id of the next block.
func (c *idempotencyCache) save(put putFunc, done func(endID uint64)) {
	c.submit(nil, func() {
		for id := c.savedFirstID; id < min(c.firstID, c.savedEndID); id++ {
			put(encodeNumberKey(id), nil)
		}
		c.savedFirstID, c.savedEndID = c.firstID, c.endID()
		for i := len(c.blocks) - 1; i >= 0 && c.blocks[i].isDirty; i-- {
			data := c.blocks[i].data
			c.blocks[i].isDirty = false
			put(encodeNumberKey(c.firstID+uint64(i)), func() []byte { return data })
		}
		done(c.savedEndID)
	})
}

// load takes blocks in ascending order.
func (c *idempotencyCache) load(key string, value []byte) error {
	if len(c.blocks) == 0 && len(key) == 8 {
		c.firstID = binary.BigEndian.Uint64([]byte(key))
	}
	if key != encodeNumberKey(c.endID()) {
		return newCorruptError("the idempotency cache lacks block %d", c.endID())
	}
	c.blocks = append(c.blocks, block{data: slices.Clone(value)})
	last := &c.blocks[len(c.blocks)-1]
	r := newReader(last.data)
	for r.hasMore() {
		offset := r.offset()
		expiry, retry, _ := readRecord(r)
		last.expiry = expiry
		c.addToIndex(retry, offset)
	}
	return r.end("a block of the idempotency cache")
}

// finishLoad takes the id of the next new block.
func (c *idempotencyCache) finishLoad(endID uint64) error {
	if len(c.blocks) == 0 {
		c.firstID = endID
	}
	if c.endID() != endID {
		return newCorruptError("the idempotency cache ends at block %d, expected %d", c.endID(), endID)
	}
	c.savedFirstID, c.savedEndID = c.firstID, endID
	return nil
}
