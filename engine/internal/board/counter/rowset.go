package counter

import "math/bits"

// RowSet is a set of the rows of one page. Its methods take a row, or its
// offset in the page, alike. A nil set is empty.
type RowSet [PageRows / 64]uint64

// Has reports whether row is in the set.
func (s *RowSet) Has(row uint32) bool { return s != nil && s[row%PageRows/64]>>(row%64)&1 != 0 }

// Add puts row in the set.
func (s *RowSet) Add(row uint32) { s[row%PageRows/64] |= 1 << (row % 64) }

// Remove takes row out of the set.
func (s *RowSet) Remove(row uint32) { s[row%PageRows/64] &^= 1 << (row % 64) }

// Fill puts every row in the set.
func (s *RowSet) Fill() {
	for i := range s {
		s[i] = 1<<64 - 1
	}
}

// Len is the number of rows in the set.
func (s *RowSet) Len() (rowCount int) {
	for _, word := range s {
		rowCount += bits.OnesCount64(word)
	}
	return rowCount
}

// Offsets yields the offset in the page of each row, in ascending order. The loop may remove that row.
func (s *RowSet) Offsets(yield func(uint32) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(uint32(i*64+bits.TrailingZeros64(word)) % PageRows) {
				return
			}
		}
	}
}

// Bitmap is a set of rows of any pages. The zero value is empty.
type Bitmap []*RowSet

// Has reports whether row is in the set.
func (b Bitmap) Has(row uint32) bool {
	page := PageOf(row)
	return page < len(b) && b[page].Has(row)
}

// Prefetch is [Grid.Prefetch].
func (b Bitmap) Prefetch(rows []uint32) {
	var prefetcher Prefetcher
	for _, row := range rows {
		if page := PageOf(row); page < len(b) && b[page] != nil {
			prefetcher.Add(b[page][row%PageRows/64:][:1])
		}
	}
	prefetcher.Load()
}

// EditPage returns one page's rows for writing.
func (b *Bitmap) EditPage(page int) *RowSet {
	*b = Extend(*b, page)
	if (*b)[page] == nil {
		(*b)[page] = new(RowSet)
	}
	return (*b)[page]
}

// Clear empties the set and keeps its memory.
func (b Bitmap) Clear() {
	for _, rows := range b {
		if rows != nil {
			*rows = RowSet{}
		}
	}
}

// Size is an upper bound on the set's memory in bytes.
func (b Bitmap) Size() int64 { return int64(len(b)) * (8 + PageRows/8) }
