package checkpoint

import (
	"maps"
	"slices"

	"go.etcd.io/bbolt"
)

// An overlay is a batch that a [View] merges with the stored chunks.
type overlay struct {
	index    uint64
	drops    []string
	added    []chunk         // by key
	shadowed map[string]bool // the keys whose stored chunks are replaced or deleted
}

func newOverlay(index uint64, b *Batch) (*overlay, error) {
	b.normalize()
	o := &overlay{index: index, drops: slices.Collect(maps.Keys(b.drops)), shadowed: map[string]bool{}}
	for _, p := range b.puts {
		value, err := p.encodeValue()
		if err != nil {
			return nil, err
		}
		o.shadowed[p.key] = true
		if len(value) > 0 {
			o.added = append(o.added, chunk{p.key, value, hashChunk(p.key, value)})
		}
	}
	return o, nil
}

// applyTo shadows the stored chunks that were dropped, and updates info to include the overlay.
func (o *overlay) applyTo(stored *bbolt.Bucket, info *Info) error {
	for _, prefix := range o.drops {
		for _, key := range listKeys(stored, []byte(prefix), []byte(prefix)) {
			o.shadowed[string(key)] = true
		}
	}
	for key := range o.shadowed {
		if old := stored.Get([]byte(key)); old != nil {
			e, err := parseEntry(old)
			if err != nil {
				return err
			}
			info.countChunk(-1, e.hash, len(key)+e.length)
		}
	}
	for _, c := range o.added {
		info.countChunk(1, c.hash, len(c.key)+len(c.value))
	}
	info.Index = o.index
	return nil
}
