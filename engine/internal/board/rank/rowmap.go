package rank

import (
	"maps"
	"unsafe"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// rowMap is a value for each row, where the zero value means none. For a few
// rows it is a map. For most of a board's rows a grid is a third of the size,
// and much faster to fill.
type rowMap[T comparable] struct {
	sparse map[uint32]T // nil if dense is in use
	dense  counter.Grid[T]
	// usedOffsets has the offset in its page of every row that sparse has had. Most changed
	// rows are not in a head, and this answers for them at a tenth of the cost of the map.
	usedOffsets *counter.RowSet // or nil
	insertCount int             // since usedOffsets was built
}

func newRowMap[T comparable](isDense bool) rowMap[T] {
	if isDense {
		return rowMap[T]{dense: counter.NewGrid[T](1)}
	}
	return rowMap[T]{sparse: map[uint32]T{}}
}

func (m *rowMap[T]) get(row uint32) T {
	if m.sparse == nil {
		return m.dense.Get(row)
	}
	if m.usedOffsets != nil && !m.usedOffsets.Has(row) {
		return *new(T)
	}
	return m.sparse[row]
}

func (m *rowMap[T]) set(row uint32, value T) {
	var zero T
	switch {
	case m.sparse == nil:
		m.dense.Edit(row)[0] = value
	case value == zero:
		delete(m.sparse, row)
	default:
		m.sparse[row] = value
		m.recordOffset(row)
	}
}

// recordOffset follows the insertion of row. Offsets of deleted rows accumulate, so the set is rebuilt now and then.
func (m *rowMap[T]) recordOffset(row uint32) {
	const minFilteredCount = 64
	m.insertCount++
	if m.insertCount < max(minFilteredCount, 2*len(m.sparse)) {
		if m.usedOffsets != nil {
			m.usedOffsets.Add(row)
		}
		return
	}
	m.usedOffsets, m.insertCount = new(counter.RowSet), 0
	for row := range m.sparse {
		m.usedOffsets.Add(row)
	}
}

func (m *rowMap[T]) clone() rowMap[T] {
	cloned := rowMap[T]{sparse: maps.Clone(m.sparse), dense: counter.NewGrid[T](1)}
	for page := range m.dense.PageCount() {
		if values := m.dense.Page(page); values != nil {
			cloned.dense.Edit(counter.FirstRow(page) + uint32(len(values)-1)) // allocates the page
			copy(cloned.dense.Page(page), values)
		}
	}
	return cloned
}

func (m *rowMap[T]) size() int64 {
	var zero T
	return m.dense.Size() + 2*int64(len(m.sparse))*(8+int64(unsafe.Sizeof(zero)))
}
