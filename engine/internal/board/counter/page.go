package counter

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"sync"
)

// A cell is a row of a page and a slot, as row<<slotBits | slot.
const (
	slotBits        = 5
	cellBits        = pageBits + slotBits
	pageCells       = 1 << cellBits
	restartInterval = 64

	// A change is one word, count<<cellBits | cell, for a signed count within
	// smallChange. Otherwise that count is 0, and the real one is the next two words.
	smallChange = 1 << (32 - cellBits - 1)
)

// page is one bucket's counts for PageRows rows: a sorted run, plus the changes since.
//
// The run is a record for each count that is not 0, in cell order:
//
//	uvarint( (row - row before)<<6 | slot<<1 | many )   uvarint(count) if many, else the count is 1
//
// Neither slice is ever overwritten, so a copy of the struct is a snapshot.
type page struct {
	run         []byte
	restarts    []restartPoint // into run, after every restartInterval records
	changes     []uint32
	total       int64 // of all counts; none is negative, so 0 means that the page is empty
	recordCount int32 // in run
}

// restartPoint is an offset from which a run can be decoded, and the cell of the preceding record.
type restartPoint struct{ offset, cell uint32 }

func (p *page) add(cell uint32, n int64) {
	if -smallChange <= n && n < smallChange {
		p.changes = append(p.changes, uint32(n)<<cellBits|cell)
	} else {
		p.changes = append(p.changes, cell, uint32(n), uint32(n>>32))
	}
	p.total += n
	if len(p.changes) >= p.mergeThreshold() {
		p.Compact()
		p.changes = make([]uint32, 0, p.mergeThreshold()) // a page that filled once will fill again
	}
}

// mergeThreshold is the length of changes that amortizes a merge.
func (p *page) mergeThreshold() int { return 2*int(p.recordCount) + 256 }

// readShortUvarint decodes a uvarint of one or two bytes, or else returns a size of
// 0. Both lengths are common in a run, so a branch between them would be mispredicted.
func readShortUvarint(run []byte, offset int) (value uint64, size int) {
	if offset+1 >= len(run) || run[offset]&run[offset+1] >= 0x80 {
		return 0, 0
	}
	isLong := uint64(run[offset] >> 7)
	return uint64(run[offset]&0x7f) | uint64(run[offset+1])<<7&-isLong, 1 + int(isLong)
}

// decodeRecord decodes the record at offset, which follows one for cell.
func decodeRecord(run []byte, offset int, cell uint32) (next int, _ uint32, n int64) {
	head, size := readShortUvarint(run, offset)
	if size == 0 {
		head, size = binary.Uvarint(run[offset:])
	}
	offset += size
	cell = cell&^(MaxSlots-1) + uint32(head>>1)
	if head&1 == 0 {
		return offset, cell, 1
	}
	count, size := binary.Uvarint(run[offset:])
	return offset + size, cell, int64(count)
}

// visitTerms visits terms whose sum, for each cell, is its count. first is the page's first row.
func (p *page) visitTerms(first uint32, visit func(row uint32, slot int, n int64)) {
	var cell uint32
	for offset := 0; offset < len(p.run); {
		var n int64
		offset, cell, n = decodeRecord(p.run, offset, cell)
		visit(first+cell>>slotBits, int(cell%MaxSlots), n)
	}
	p.visitChanges(func(cell uint32, n int64) { visit(first+cell>>slotBits, int(cell%MaxSlots), n) })
}

func (p *page) visitChanges(visit func(cell uint32, n int64)) {
	for i := 0; i < len(p.changes); i++ {
		word := p.changes[i]
		n := int64(int32(word) >> cellBits)
		if n == 0 {
			n = int64(p.changes[i+1]) | int64(p.changes[i+2])<<32
			i += 2
		}
		visit(word%pageCells, n)
	}
}

// sumRow adds the counts of one of the page's rows to counts.
func (p *page) sumRow(row uint32, counts *Counts) {
	if len(p.changes) > p.mergeThreshold()/32+128 { // repeated lookups amortize the merge
		p.Compact()
	}
	var from restartPoint
	if i := sort.Search(len(p.restarts), func(i int) bool { return p.restarts[i].cell>>slotBits >= row }); i > 0 {
		from = p.restarts[i-1]
	}
	for offset, cell := int(from.offset), from.cell; offset < len(p.run) && cell>>slotBits <= row; {
		var n int64
		offset, cell, n = decodeRecord(p.run, offset, cell)
		if cell>>slotBits == row {
			counts[cell%MaxSlots] += n
		}
	}
	p.visitChanges(func(cell uint32, n int64) {
		if cell>>slotBits == row {
			counts[cell%MaxSlots] += n
		}
	})
}

// mergeBuffer is a dense copy of one page. Between uses it is all zeros.
type mergeBuffer struct {
	counts  [pageCells]int64
	touched [pageCells / 64]uint64
	run     []byte
}

var mergeBuffers = sync.Pool{New: func() any { return new(mergeBuffer) }}

// Compact merges the changes into a new run.
func (p *page) Compact() (cost int) {
	if len(p.changes) == 0 {
		p.changes = nil
		return 0
	}
	cost = int(p.recordCount) + len(p.changes)
	s := mergeBuffers.Get().(*mergeBuffer)
	p.visitTerms(0, func(row uint32, slot int, n int64) {
		cell := (row<<slotBits | uint32(slot)) % pageCells
		s.counts[cell] += n
		s.touched[cell/64] |= 1 << (cell % 64)
	})
	p.restarts, p.changes, p.recordCount = make([]restartPoint, 0, p.recordCount/restartInterval), nil, 0
	run, before := s.run[:0], uint32(0)
	for i := range s.touched {
		for word := s.touched[i]; word != 0; word &= word - 1 {
			cell := uint32(i*64 + bits.TrailingZeros64(word))
			n := s.counts[cell]
			if n == 0 {
				continue
			}
			head := uint64(cell-before&^(MaxSlots-1)) << 1
			if n == 1 {
				run = binary.AppendUvarint(run, head)
			} else {
				run = binary.AppendUvarint(binary.AppendUvarint(run, head|1), uint64(n))
			}
			s.counts[cell], before = 0, cell
			p.countRecord(len(run), cell)
		}
		s.touched[i] = 0
	}
	p.run, s.run = slices.Clone(run), run
	mergeBuffers.Put(s)
	return cost
}

// Encode returns the run of a compacted page.
func (p *page) Encode() []byte { return p.run }

// countRecord counts a record of the run that ends at offset.
func (p *page) countRecord(offset int, cell uint32) {
	p.recordCount++
	if p.recordCount%restartInterval == 0 {
		p.restarts = append(p.restarts, restartPoint{uint32(offset), cell})
	}
}

// parsePage checks a stored run, and returns a page that holds a copy of it.
func parsePage(run []byte, slotCount int, rows *RowSet) (page, bool) {
	p := page{run: slices.Clone(run), restarts: make([]restartPoint, 0, len(run)/(2*restartInterval))}
	last := int64(-1)
	for offset := 0; offset < len(run); {
		head, size := readShortUvarint(run, offset)
		if size == 0 {
			head, size = binary.Uvarint(run[offset:])
		}
		count := uint64(1)
		if size > 0 && head&1 != 0 {
			offset += size
			count, size = binary.Uvarint(run[offset:])
		}
		cell := max(last, 0)&^(MaxSlots-1) + int64(head>>1)
		if size <= 0 || cell <= last || cell >= pageCells || count == 0 || count > MaxCount ||
			int(cell%MaxSlots) >= slotCount || !rows.Has(uint32(cell>>slotBits)) {
			return page{}, false
		}
		offset, last = offset+size, cell
		p.total += int64(count)
		p.countRecord(offset, uint32(cell))
	}
	return p, p.total > 0
}
