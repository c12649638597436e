package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Batch is the changes for one commit. Later calls win over earlier ones.
// The zero value is empty and ready.
type Batch struct {
	puts      []put
	drops     map[string]int // the order of the last drop of each prefix
	callCount int
}

type put struct {
	key    string
	encode func() []byte
	order  int
}

// encodeValue returns an empty value if the chunk is to be deleted.
func (p put) encodeValue() ([]byte, error) {
	var value []byte
	if p.encode != nil {
		value = p.encode()
	}
	if len(p.key) == 0 || len(p.key) > MaxKey || len(value) > MaxValue {
		return nil, fmt.Errorf("checkpoint: a chunk with a key of %d bytes and a value of %d is outside MaxKey or MaxValue", len(p.key), len(value))
	}
	return value, nil
}

// Put sets a chunk to what encode returns during the commit, which must then
// stay unchanged. A nil encode, or an empty result, deletes the chunk.
func (b *Batch) Put(key string, encode func() []byte) {
	b.puts = append(b.puts, put{key, encode, b.nextOrder()})
}

// Drop deletes every chunk whose key starts with prefix.
func (b *Batch) Drop(prefix string) {
	if b.drops == nil {
		b.drops = map[string]int{}
	}
	b.drops[prefix] = b.nextOrder()
}

// Add appends the puts and drops of later to b, in their order.
func (b *Batch) Add(later *Batch) {
	before := b.callCount
	for prefix, order := range later.drops {
		b.Drop(prefix)
		b.drops[prefix] = before + order
	}
	for _, p := range later.puts {
		b.puts = append(b.puts, put{p.key, p.encode, before + p.order})
	}
	b.callCount = before + later.callCount
}

func (b *Batch) nextOrder() int {
	b.callCount++
	return b.callCount
}

// normalize sorts the puts by key, as bbolt needs to stay linear, and removes
// those that a later call overrides. The drops can then be applied first.
func (b *Batch) normalize() {
	slices.SortFunc(b.puts, func(x, y put) int {
		return cmp.Or(strings.Compare(x.key, y.key), y.order-x.order)
	})
	b.puts = slices.CompactFunc(b.puts, func(x, y put) bool { return x.key == y.key })
	for prefix, order := range b.drops {
		i, _ := slices.BinarySearchFunc(b.puts, prefix, func(p put, key string) int { return strings.Compare(p.key, key) })
		for ; i < len(b.puts) && strings.HasPrefix(b.puts[i].key, prefix); i++ {
			if b.puts[i].order < order {
				b.puts[i].encode = nil
			}
		}
	}
}
