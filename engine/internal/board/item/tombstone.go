package item

import (
	"encoding/binary"

	"github.com/dchest/siphash"
)

// A deleted item keeps its row, so that filter records which name the row can
// be erased lazily. The row is renamed, to a name that is not UTF-8 and so is
// no item's: first to a tombstone, which blocks the id without revealing it,
// and to an orphan once the id is allowed again.
const (
	tombstonePrefix = 0xFF
	orphanPrefix    = 0xFE
)

// TombstoneName is a prefix and a keyed hash of an item's id.
type TombstoneName [1 + 16]byte

// NewTombstoneName returns the tombstone of id under a board's key.
func NewTombstoneName(key [2]uint64, id []byte) (name TombstoneName) {
	low, high := siphash.Hash128(key[0], key[1], id)
	name[0] = tombstonePrefix
	binary.LittleEndian.PutUint64(name[1:], low)
	binary.LittleEndian.PutUint64(name[9:], high)
	return name
}

// NewOrphanName returns the name of a row that only awaits removal.
func NewOrphanName(row uint32) []byte {
	return binary.LittleEndian.AppendUint32([]byte{orphanPrefix}, row)
}

// isOrphan reports whether name came from [NewOrphanName].
func isOrphan(name []byte) bool { return name[0] == orphanPrefix }
