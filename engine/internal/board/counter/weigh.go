package counter

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// WeighRow returns the sum of weight x count over a row's slots, and whether
// the row has a count in any slot whose weight is not 0.
func (m *Matrix) WeighRow(row uint32, weights []int64) (score int64, hasTerm bool) {
	p, index := m.locate(row)
	if p == nil {
		return 0, false
	}
	var termBits int64
	for slot, weight := range weights {
		n := int64(p.get(index + slot))
		if n == int64(p.marker) {
			n = m.overflow[cellKey{row, uint32(slot)}]
		}
		term := n * weight
		score += term
		termBits |= term
	}
	return score, termBits != 0
}

// WeighPage is [Matrix.WeighRow] for a whole page, several times faster. It
// removes from rows those that have no term, and sets scores, in two's
// complement and plus bias, for the others. No count may be negative.
func (m *Matrix) WeighPage(page int, weights []int64, bias uint64, scores *[PageRows]uint64, rows *RowSet) {
	if !m.HasPage(page) || *rows == (RowSet{}) {
		*rows = RowSet{}
		return
	}
	p := &m.pages[page]
	if slices.Min(weights) >= 0 {
		m.weighCells(page, weights, bias, scores[:p.rowCount])
		keepUnequal(rows, scores[:p.rowCount], bias)
		return
	}
	// Terms may cancel, so a first pass finds the rows that have one.
	var isWeighted [MaxSlots]int64
	for slot, weight := range weights {
		isWeighted[slot] = int64(min(uint64(weight), 1))
	}
	m.weighCells(page, isWeighted[:len(weights)], 0, scores[:p.rowCount])
	keepUnequal(rows, scores[:p.rowCount], 0)
	m.weighCells(page, weights, bias, scores[:p.rowCount])
}

// keepUnequal removes from rows those whose score is value, and those past the end of scores.
func keepUnequal(rows *RowSet, scores []uint64, value uint64) {
	for word := range rows {
		var kept uint64
		for _, score := range slices.Backward(scores[min(word*64, len(scores)):min(word*64+64, len(scores))]) {
			_, isUnequal := bits.Sub64(0, score^value, 0)
			kept, _ = bits.Add64(kept, kept, isUnequal)
		}
		rows[word] &= kept
	}
}

// weighCells sets the score of each row that a page has cells for.
func (m *Matrix) weighCells(page int, weights []int64, bias uint64, scores []uint64) {
	p := &m.pages[page]
	cellSize := int(p.cellSize)
	weighGroup := [...]func([]uint64, []byte, int, [groupSlots]int64, uint64, bool){1: weighGroup[uint8], 2: weighGroup[uint16], 4: weighGroup[uint32]}[cellSize]
	for slot := 0; slot < len(weights); slot += groupSlots {
		var groupWeights [groupSlots]int64 // a slot past the last reads the next row, with weight 0
		copy(groupWeights[:], weights[slot:])
		weighGroup(scores, p.cells[slot*cellSize:], m.slotCount*cellSize, groupWeights, bias, slot == 0)
	}
	for offset := 0; len(m.overflow) > 0; offset++ {
		distance := bytes.IndexByte(p.cells[offset:], 0xff) // every byte of a marker
		if distance < 0 {
			break
		}
		offset += distance
		if index := offset / cellSize; p.get(index) == p.marker {
			i := index / m.slotCount
			score, _ := m.WeighRow(FirstRow(page)+uint32(i), weights)
			scores[i], offset = bias+uint64(score), (i+1)*m.slotCount*cellSize-1
		}
	}
}

// A cellGroup starts with the cells of groupSlots consecutive slots.
type cellGroup [groupSlots * maxCellSize]byte

const groupSlots = 4

func getCell[Cell uint8 | uint16 | uint32](group *cellGroup, index int) int64 {
	switch unsafe.Sizeof(Cell(0)) {
	case 1:
		return int64(group[index])
	case 2:
		return int64(binary.LittleEndian.Uint16(group[2*index:]))
	}
	return int64(binary.LittleEndian.Uint32(group[4*index:]))
}

// weighGroup adds the terms of one group of slots, which recurs every stride
// bytes, to each score, or to bias if the group is the first. It is the inner
// loop of midnight, and so is compiled for each size of cell.
func weighGroup[Cell uint8 | uint16 | uint32](scores []uint64, cells []byte, stride int, weights [groupSlots]int64, bias uint64, isFirst bool) {
	for i := range scores {
		group := (*cellGroup)(cells[i*stride : i*stride+len(cellGroup{})])
		sum := uint64(getCell[Cell](group, 0)*weights[0] + getCell[Cell](group, 1)*weights[1] +
			getCell[Cell](group, 2)*weights[2] + getCell[Cell](group, 3)*weights[3])
		if isFirst {
			scores[i] = bias + sum
		} else {
			scores[i] += sum
		}
	}
}
