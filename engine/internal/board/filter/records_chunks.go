package filter

import (
	"math"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

const maxPosition = 1 << 62

// Save reports the header under the empty key, and each page that has a record
// under its number, as eight big-endian bytes.
//
//	header: uvarint First   uvarint End   uvarint distinct keys
func (t *Records) Save(put func(key string, encode func() []byte)) {
	header := [3]uint64{uint64(t.first), uint64(t.end), uint64(t.heads.getCount())}
	t.dirty.save(put, header, func(number uint64) func() []byte {
		p := t.findPage(number)
		if p == nil {
			return nil
		}
		p.isDirty = false
		return p.snapshot()
	})
}

// Load restores one chunk, and keeps no reference to the data of r. It fails r
// if a record's Row does not satisfy hasRow. It accepts any times, counts and values.
func (t *Records) Load(key string, r *codec.Reader, hasRow func(uint32) bool) {
	if key == headerKey {
		t.loadHeader(r)
		return
	}
	firstNumber := uint64(t.first / pageSize)
	if len(t.pages) > 0 {
		firstNumber = t.pages[len(t.pages)-1].number + 1
	}
	number := parsePageKey(key, r, firstNumber, uint64(t.end+pageSize-1)/pageSize)
	p := decodePage(number, r, t.first, t.end)
	r.Require(r.Done() && hasValidCells(p, hasRow))
	if !r.OK() {
		return
	}
	t.addPage(p)
	prefetchedBlock := -1
	for offset := range p.live.all() {
		if block := offset / counter.BlockSize; block != prefetchedBlock {
			t.prefetchPage(p, offset)
			prefetchedBlock = block
		}
		t.linkRecord(p, offset, p.getKey(offset))
	}
}

func (t *Records) loadHeader(r *codec.Reader) {
	first, end, keyCount := r.Uint(maxPosition), r.Uint(maxPosition), r.Uint(maxPosition)
	r.Require(r.Done() && t.end == 0 && first <= end && keyCount <= end-first)
	if !r.OK() {
		return
	}
	t.first, t.end = Position(first), Position(end)
	t.heads.byHash.reserve(keyCount)
}

func hasValidCells(p *recordPage, hasRow func(uint32) bool) bool {
	for cell := range int(p.cellCount) {
		row, generation := p.columns[rowColumn].get(cell), p.columns[generationColumn].get(cell)
		if row|generation > math.MaxUint32 || p.columns[flagsColumn].get(cell) > allFlags || !hasRow(uint32(row)) {
			return false
		}
	}
	return true
}
