package state

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rankd/rankd/engine/api"
)

// Limits of the metadata map, which every write copies.
const (
	maxMetadataEntries   = 10_000
	maxMetadataKeySize   = 256
	maxMetadataValueSize = 64 << 10
)

// Metadata is an immutable snapshot of a small replicated map, which holds the
// node's own records, such as access tokens. Callers must not modify a value.
type Metadata struct{ values map[string][]byte }

// Get returns the value stored under key.
func (m *Metadata) Get(key string) (value []byte, found bool) {
	value, found = m.values[key]
	return value, found
}

// ListKeys returns the keys that start with prefix, in ascending order.
func (m *Metadata) ListKeys(prefix string) []string {
	keys := slices.Sorted(maps.Keys(m.values))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// Metadata returns the current snapshot without locking.
func (s *State) Metadata() *Metadata { return s.metadata.current.Load() }

// NewCreateMetadataOp returns the op that stores value unless key exists.
func NewCreateMetadataOp(key string, value []byte) (Op, error) {
	if key == "" || len(key) > maxMetadataKeySize || len(value) == 0 || len(value) > maxMetadataValueSize {
		return Op{}, api.ErrInvalid.New("invalid_metadata", "a metadata key must have 1 to %d bytes and a value 1 to %d; these have %d and %d",
			maxMetadataKeySize, maxMetadataValueSize, len(key), len(value))
	}
	return newMetadataOp(key, value), nil
}

// NewDeleteMetadataOp returns the op that removes key.
func NewDeleteMetadataOp(key string) Op { return newMetadataOp(key, nil) }

func newMetadataOp(key string, value []byte) Op {
	w := newWriter(nil)
	w.array(2)
	w.string(key)
	w.bytes(value)
	return Op{Kind: KindMetadata, Body: w.out}
}

type metadataStore struct {
	current   atomic.Pointer[Metadata]
	dirtyKeys []string // changed since the last save
}

func (s *metadataStore) apply(body []byte) error {
	r := newReader(body)
	r.tuple(2)
	key, value := string(r.bytes()), r.bytes()
	if err := r.end("a metadata write"); err != nil {
		return err
	}
	previous := s.current.Load()
	_, exists := previous.values[key]
	switch isDelete := len(value) == 0; {
	case isDelete && !exists:
		return api.ErrNotFound.New("metadata_not_found", "metadata key %s does not exist", api.Quote(key))
	case !isDelete && exists:
		return api.ErrConflict.New("metadata_exists", "metadata key %s already exists", api.Quote(key))
	case !isDelete && len(previous.values) >= maxMetadataEntries:
		return api.ErrTooLarge.New("too_large", "the metadata map is at its limit of %d entries", maxMetadataEntries)
	}
	values := maps.Clone(previous.values)
	if exists {
		delete(values, key)
	} else {
		values[key] = slices.Clone(value)
	}
	s.dirtyKeys = append(s.dirtyKeys, key)
	s.current.Store(&Metadata{values})
	return nil
}

func (s *metadataStore) save(put putFunc) {
	values := s.current.Load().values
	slices.Sort(s.dirtyKeys)
	for _, key := range slices.Compact(s.dirtyKeys) {
		put(key, func() []byte { return values[key] })
	}
	s.dirtyKeys = nil
}

// load modifies the snapshot in place, which no reader has seen yet.
func (s *metadataStore) load(key string, value []byte) {
	s.current.Load().values[strings.Clone(key)] = slices.Clone(value)
}
