package rank

import (
	"encoding/binary"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
)

// tieName is a stamp as a name that sorts higher the earlier the stamp is.
// Stamps are unique, so a tree that breaks ties by name then breaks them by stamp.
type tieName [12]byte

func newTieName(cell aggregate.Cell) (name tieName) {
	high, low := cell.Stamp()
	binary.BigEndian.PutUint64(name[:], ^high)
	binary.BigEndian.PutUint32(name[8:], ^low)
	return name
}

// tieNames is the name under which each row stands in a tree, as a [zset.NameSource].
type tieNames struct {
	rowMap[tieName]
	buffers    [2]tieName
	lastBuffer int
}

func (t *tieNames) Name(row uint32) []byte {
	t.lastBuffer ^= 1
	t.buffers[t.lastBuffer] = t.get(row)
	return t.buffers[t.lastBuffer][:]
}
