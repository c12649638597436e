// Package imports is the state with which an importer avoids counting an event twice.
//
// [Marks] are named integers that change atomically with a batch of events.
// [History] records the origin of every event: a description of each imported
// batch, and the time spans of all other, live, events. Marks exist in format
// version 1; a History must stay empty until the upgrade to version 2.
package imports

import (
	"encoding/binary"
	"maps"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Marks is a board's progress marks. The zero value has none.
type Marks struct {
	positions map[string]int64
	dirty     chunk.DirtySet[string]
}

// Positions returns a copy of the marks, by name.
func (m *Marks) Positions() map[string]int64 {
	positions := make(map[string]int64, len(m.positions))
	maps.Copy(positions, m.positions)
	return positions
}

// Move applies a compare-and-set, or returns an error and changes nothing. A move with no name is a no-op.
func (m *Marks) Move(move api.Import) error {
	if move.Name == "" {
		return nil
	}
	position, exists := m.positions[move.Name]
	if position != move.From {
		return api.ErrConflict.New("import_moved", "import %s is at %d, not %d: another run has moved it", api.Quote(move.Name), position, move.From)
	}
	if !exists && len(m.positions) >= api.MaxImports {
		return api.ErrInvalid.New("too_many_imports", "a board remembers up to %d imports: send events with ids instead", api.MaxImports)
	}
	setEntry(&m.positions, move.Name, move.To)
	m.dirty.Add(move.Name)
	return nil
}

// Save reports each mark that moved since the last Save: a varint under its name.
func (m *Marks) Save(put chunk.Put) {
	for name := range m.dirty.Drain() {
		position := m.positions[name]
		put(name, func() []byte { return binary.AppendVarint(nil, position) })
	}
}

// Load restores one chunk of Save.
func (m *Marks) Load(name string, r *codec.Reader) { setEntry(&m.positions, name, r.Int()) }

// setEntry allocates the map on first use, since most boards never import.
func setEntry[K comparable, V any](entries *map[K]V, key K, value V) {
	if *entries == nil {
		*entries = map[K]V{}
	}
	(*entries)[key] = value
}
