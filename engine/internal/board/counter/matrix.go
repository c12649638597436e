package counter

import "encoding/binary"

// Matrix is a count for each row and slot. Most counts are small, so a page's
// cells take one byte each, and a count that does not fit its cell is kept in a
// map. A page whose cells overflow often is widened to two bytes, and then to four.
type Matrix struct {
	slotCount int
	pages     []matrixPage
	size      int64 // of all pages' cells
	overflow  map[cellKey]int64
}

type cellKey struct{ row, slot uint32 }

// matrixPage is the cells of a page's leading rows, by row and then slot. The others are 0.
type matrixPage struct {
	cells []byte // little-endian, and then cellPadding
	// marker has all of a cell's bits set, and stands for a count that is in overflow.
	marker        uint32
	overflowCount int32 // the writes to overflow since the page was last widened
	rowCount      int32
	cellSize      int32
}

const (
	maxCellSize = 4
	// cellPadding lets a cell of any size be read as the start of a cellGroup.
	cellPadding = len(cellGroup{}) - 1
	// bytesPerOverflow is how much widening one write to overflow pays for. It
	// keeps the memory that a batch adds in proportion to its events.
	bytesPerOverflow = 64
)

func (p *matrixPage) get(index int) uint32 {
	return binary.LittleEndian.Uint32(p.cells[index*int(p.cellSize):]) & p.marker
}

func (p *matrixPage) set(index int, cell uint32) {
	switch p.cellSize {
	case 1:
		p.cells[index] = byte(cell)
	case 2:
		binary.LittleEndian.PutUint16(p.cells[2*index:], uint16(cell))
	default:
		binary.LittleEndian.PutUint32(p.cells[4*index:], cell)
	}
}

// NewMatrix returns a matrix of zeros.
func NewMatrix(slotCount int) Matrix { return Matrix{slotCount: slotCount} }

// locate returns a row's page and the index there of its first cell, or nil if the row has no cells.
func (m *Matrix) locate(row uint32) (_ *matrixPage, index int) {
	if page := PageOf(row); page < len(m.pages) && int32(row%PageRows) < m.pages[page].rowCount {
		return &m.pages[page], int(row%PageRows) * m.slotCount
	}
	return nil, 0
}

// Add adds n, which may be negative, to a count, and reports whether the count was 0.
func (m *Matrix) Add(row uint32, slot int, n int64) (wasZero bool) {
	if p, index := m.locate(row); p != nil {
		before := p.get(index + slot)
		if sum := int64(before) + n; before != p.marker && uint64(sum) < uint64(p.marker) {
			p.set(index+slot, uint32(sum))
			return before == 0
		}
	}
	before := m.Get(row, slot)
	m.Set(row, slot, before+n)
	return before == 0
}

// Set replaces a count.
func (m *Matrix) Set(row uint32, slot int, n int64) {
	p, index := m.locate(row)
	if p == nil {
		m.pages = Extend(m.pages, PageOf(row))
		m.repack(PageOf(row), countAllocatedRows(row), max(1, m.pages[PageOf(row)].cellSize), m.slotCount)
		p, index = m.locate(row)
	}
	key := cellKey{row, uint32(slot)}
	if uint64(n) < uint64(p.marker) {
		if p.get(index+slot) == p.marker {
			delete(m.overflow, key)
		}
		p.set(index+slot, uint32(n))
		return
	}
	if m.overflow == nil {
		m.overflow = map[cellKey]int64{}
	}
	m.overflow[key] = n
	p.set(index+slot, p.marker)
	if p.cellSize < maxCellSize {
		p.overflowCount++
	}
	if int(p.overflowCount)*bytesPerOverflow >= len(p.cells) {
		m.repack(PageOf(row), int(p.rowCount), 2*p.cellSize, m.slotCount)
	}
}

// repack replaces a page with one that has the same counts, and is no smaller in any of its dimensions.
func (m *Matrix) repack(page, rowCount int, cellSize int32, slotCount int) {
	old, p := m.pages[page], &m.pages[page]
	*p = matrixPage{marker: 1<<(8*cellSize) - 1, rowCount: int32(rowCount), cellSize: cellSize}
	p.cells = make([]byte, rowCount*slotCount*int(cellSize)+cellPadding)
	m.size += int64(len(p.cells) - len(old.cells))
	for offset := range int(old.rowCount) {
		for slot := range m.slotCount {
			cell := old.get(offset*m.slotCount + slot)
			if cell == old.marker {
				key := cellKey{FirstRow(page) + uint32(offset), uint32(slot)}
				cell = uint32(min(uint64(m.overflow[key]), uint64(p.marker)))
				if cell != p.marker {
					delete(m.overflow, key)
				}
			}
			p.set(offset*slotCount+slot, cell)
		}
	}
}

// Get returns a count.
func (m *Matrix) Get(row uint32, slot int) int64 {
	p, index := m.locate(row)
	if p == nil {
		return 0
	}
	if cell := p.get(index + slot); cell != p.marker {
		return int64(cell)
	}
	return m.overflow[cellKey{row, uint32(slot)}]
}

// Prefetch is [Grid.Prefetch].
func (m *Matrix) Prefetch(rows []uint32) {
	if len(m.pages) <= 1 {
		return
	}
	var prefetcher Prefetcher
	for _, row := range rows {
		if p, index := m.locate(row); p != nil {
			prefetcher.Add(p.cells[index*int(p.cellSize):][:m.slotCount*int(p.cellSize)+maxCellSize-1])
		}
	}
	prefetcher.Load()
}

// SlotCount is the number of counts in a row.
func (m *Matrix) SlotCount() int { return m.slotCount }

// HasPage reports whether a page may have a count that is not 0.
func (m *Matrix) HasPage(page int) bool { return page < len(m.pages) && m.pages[page].rowCount > 0 }

// IsRowEmpty reports whether all of a row's counts are 0.
func (m *Matrix) IsRowEmpty(row uint32) bool { return m.HasOnly(row, -1) }

// HasOnly reports whether a row's counts in every other slot are 0.
func (m *Matrix) HasOnly(row uint32, slot int) bool {
	p, index := m.locate(row)
	for other := 0; p != nil && other < m.slotCount; other++ {
		if other != slot && p.get(index+other) != 0 {
			return false
		}
	}
	return true
}

// ClearPage zeroes a page, and releases its memory unless it is about to be filled again.
func (m *Matrix) ClearPage(page int, keepMemory bool) {
	if !m.HasPage(page) {
		return
	}
	p := &m.pages[page]
	for i := 0; i < int(p.rowCount)*m.slotCount && len(m.overflow) > 0; i++ {
		if p.get(i) == p.marker {
			delete(m.overflow, cellKey{FirstRow(page) + uint32(i/m.slotCount), uint32(i % m.slotCount)})
		}
	}
	clear(p.cells)
	if !keepMemory {
		m.size -= int64(len(p.cells))
		*p = matrixPage{}
	}
}

// Widen raises the number of slots.
func (m *Matrix) Widen(slotCount int) {
	if slotCount <= m.slotCount {
		return
	}
	for page, p := range m.pages {
		if p.rowCount > 0 {
			m.repack(page, int(p.rowCount), p.cellSize, slotCount)
		}
	}
	m.slotCount = slotCount
}

// Size is the matrix's memory in bytes.
func (m *Matrix) Size() int64 { return m.size + 40*int64(len(m.pages)) + 32*int64(len(m.overflow)) }
