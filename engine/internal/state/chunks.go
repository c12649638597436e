package state

import (
	"encoding/binary"
	"sync"
)

// A chunk's key starts with one of these. Numbers are 8 bytes, big-endian.
const (
	idempotencyPrefix = "a" // + block id
	boardPrefix       = "b" // + name + "/" + the board's own key
	keysPrefix        = "k" // + the keyspace's own key
	metadataPrefix    = "m" // + metadata key
	sessionsPrefix    = "s" // + session id

	// headKey sorts first, so that a newer version is detected before anything else
	// is read. Its value is [version, now, key, test clock, next idempotency block].
	headKey    = "!"
	headFields = 5

	// separator is in no board's name.
	separator = "/"
)

type putFunc = func(key string, encode func() []byte)

func encodeNumberKey(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

// A Delta is the chunks that changed between two calls of [State.Save]. Each
// partition adds its own when it reaches the index of the second call.
type Delta struct {
	state      *State
	partitions []*partition
	pending    sync.WaitGroup

	mu              sync.Mutex
	droppedPrefixes []string
	chunks          []chunk
}

type chunk struct {
	key    string
	encode func() []byte
}

func (d *Delta) putUnder(prefix string) putFunc {
	return func(key string, encode func() []byte) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.chunks = append(d.chunks, chunk{prefix + key, encode})
	}
}

// Save returns what has changed since the last Save or Load, as of the last
// entry dispatched. It waits for no partition.
func (s *State) Save() *Delta {
	d := &Delta{state: s, partitions: s.dirty}
	bootstrap := s.Bootstrap()
	if bootstrap == nil {
		return d
	}
	s.dirty = nil
	savePartition := d.savePartition
	for _, p := range d.partitions {
		p.isDirty = false
		d.pending.Add(1)
		if !s.enqueue(p, &task{run: savePartition}) {
			d.pending.Done()
		}
	}
	s.metadata.save(d.putUnder(metadataPrefix))
	s.sessions.save(d.putUnder(sessionsPrefix))

	head := newWriter(nil)
	head.array(headFields)
	head.uint(uint64(s.Version()))
	head.int(s.Now())
	bootstrap.encode(head)
	d.pending.Add(1)
	s.idempotency.save(d.putUnder(idempotencyPrefix), func(endID uint64) {
		head.uint(endID)
		d.putUnder("")(headKey, func() []byte { return head.out })
		d.pending.Done()
	})
	return d
}

func (d *Delta) savePartition(p *partition) {
	defer d.pending.Done()
	s := d.state
	if s.Err() != nil {
		return
	}
	if p == &s.keysPartition {
		s.keys.Save(d.putUnder(keysPrefix))
		return
	}
	prefix := boardPrefix + p.name + separator
	if p.wasDropped {
		d.mu.Lock()
		d.droppedPrefixes = append(d.droppedPrefixes, prefix)
		d.mu.Unlock()
	}
	if b := p.board.Load(); b != nil {
		p.collectChanges(b)
	}
	put := d.putUnder(prefix)
	for _, c := range p.unsaved {
		put(c.key, c.encode)
	}
	p.unsaved, p.isSaved, p.wasDropped = nil, p.hasBoard(), false
}

// Collect waits for every partition, and reports first the key prefixes whose
// chunks are all deleted, then the changed chunks. Each encode may run later, on
// any goroutine; a nil encode, or an empty result, deletes the chunk.
func (d *Delta) Collect(drop func(prefix string), put func(key string, encode func() []byte)) error {
	for _, p := range d.partitions {
		d.state.runInline(p)
	}
	d.pending.Wait()
	if err := d.state.Err(); err != nil {
		return err
	}
	for _, prefix := range d.droppedPrefixes {
		drop(prefix)
	}
	for _, c := range d.chunks {
		put(c.key, c.encode)
	}
	return nil
}
