package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/codec"
)

const (
	// maxEncodedBytes is the size of the chunks above which a board is always decoded.
	maxEncodedBytes = 4 << 10
	// The cache is charged this for a small board while it is decoded.
	decodedBytes, decodeNanos = 4 << 10, 50_000
)

// encodedBoard is the part of a partition that holds a small board as its chunks.
//
// A decoded board takes several kilobytes however little it holds, and its
// chunks a tenth of that. So the decoded form of a small board is a cache entry:
// eviction or maintenance drops it, and the next request loads it as a restart
// would. Every method needs the partition's lock.
type encodedBoard struct {
	// encoded is bytes(key) bytes(value) for each chunk, in key order, as of the
	// last collectChanges. It is nil unless the board exists and is small.
	encoded []byte
	charge  *cache.Entry // nil unless the board is small and decoded
	unsaved []chunk      // collected since the last checkpoint, oldest first
	due     int64        // board.Board.Due, while the board is not decoded
}

func (p *partition) hasBoard() bool { return p.encoded != nil || p.board.Load() != nil }

// openBoard returns the board, which it decodes if need be, or nil if there is none.
func (p *partition) openBoard() *board.Board {
	b := p.board.Load()
	if b != nil || p.encoded == nil {
		return b
	}
	b = board.New(p.name, p.account)
	var err error
	for r := codec.NewReader(p.encoded); r.More() && err == nil; {
		err = b.Load(string(r.Bytes()), r.Bytes())
	}
	if err == nil {
		err = b.Loaded()
	}
	if err != nil {
		panic(fmt.Sprintf("state: board %q cannot load the chunks that it saved: %v", p.name, err))
	}
	p.setSmallBoard(b, p.encoded)
	return b
}

// setSmallBoard installs b, which differs from encoded by what its next Save reports.
func (p *partition) setSmallBoard(b *board.Board, encoded []byte) {
	p.board.Store(b)
	p.encoded, p.charge = encoded, p.account.Add(decodedBytes, decodeNanos, p.dropDecoded)
}

// appendEncoded adds a chunk that sorts after the others, unless the board is or becomes too large.
func (p *partition) appendEncoded(key string, value []byte) {
	switch {
	case p.encoded == nil:
	case len(p.encoded)+len(key)+len(value) > maxEncodedBytes:
		p.dropEncoded()
	default:
		p.encoded = codec.AppendBytes(codec.AppendBytes(p.encoded, key), value)
	}
}

func (p *partition) dropEncoded() {
	if p.charge != nil {
		p.charge.Remove()
	}
	p.encoded, p.charge = nil, nil
}

// collectChanges moves the changed chunks of a decoded board to unsaved, and updates encoded.
func (p *partition) collectChanges(b *board.Board) {
	firstChange := len(p.unsaved)
	b.Save(func(key string, encode func() []byte) { p.unsaved = append(p.unsaved, chunk{key, encode}) })
	if p.encoded == nil || firstChange == len(p.unsaved) {
		return
	}
	values, changedBytes := map[string][]byte{}, 0
	for r := codec.NewReader(p.encoded); r.More(); {
		key := string(r.Bytes())
		values[key] = r.Bytes()
	}
	for i := firstChange; i < len(p.unsaved); i++ {
		c := &p.unsaved[i]
		delete(values, c.key)
		if c.encode == nil {
			continue
		}
		value := c.encode()
		c.encode = func() []byte { return value }
		if len(value) > 0 {
			values[c.key] = value
		}
		changedBytes += len(value)
		if changedBytes > maxEncodedBytes { // the rest is encoded later, without the lock
			p.dropEncoded()
			return
		}
	}
	p.encoded = []byte{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		p.appendEncoded(key, values[key])
	}
	p.encoded = slices.Clone(p.encoded) // frees the spare capacity
}

// dropDecoded frees the decoded form of a small board, with its caches. It does
// nothing if the board turns out to have grown too large.
func (p *partition) dropDecoded() {
	b := p.board.Load()
	p.collectChanges(b)
	if p.encoded == nil {
		return
	}
	b.DropCaches()
	p.publishSummary()
	p.account.Clear()
	p.board.Store(nil)
	p.charge, p.due, p.historyPermits = nil, b.Due(), nil
}
