package rank

import "sync"

// minFilteredRows is the backlog from which a repeatFilter saves more than clearing it costs.
const minFilteredRows = 512

// A repeatFilter drops most of the rows that it has passed before. Popular items
// are half of a typical backlog, and one visit under the lock sees all of a row's changes.
type repeatFilter struct {
	passed [2048]uint32 // the last row, plus 1, with each remainder
	block  [blockSize]uint32
}

var repeatFilters = sync.Pool{New: func() any { return new(repeatFilter) }}

// apply returns those of up to blockSize rows that it does not remember. They are valid until the next call.
func (f *repeatFilter) apply(rows []uint32) []uint32 {
	count := 0
	for _, row := range rows {
		last := &f.passed[row%uint32(len(f.passed))]
		f.block[count%blockSize] = row
		count += int(min(*last^(row+1), 1)) // no branch, which the processor could not predict
		*last = row + 1
	}
	return f.block[:count]
}

func (f *repeatFilter) release() {
	clear(f.passed[:])
	repeatFilters.Put(f)
}
