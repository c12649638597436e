package item

import (
	"encoding/binary"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Blobs is a byte string for each row, stored without a pointer for each.
type Blobs struct {
	pages []*blobPage
	dirty chunk.DirtySet[int]

	// A blob above maxInlineSize has a chunk of its own, so that changing it
	// rewrites none of its neighbours. Format version 1 has no such chunks.
	separatesLarge bool
	dirtyLarge     chunk.DirtySet[uint32]
}

const (
	blobPageRows  = 256
	maxInlineSize = 512
	largeSuffix   = "l"
)

type blobPage struct {
	offsets   []uint32 // by row, into data, plus 1; 0 for none
	data      []byte   // length-prefixed strings, never overwritten
	liveBytes int
}

func (p *blobPage) get(i int) []byte {
	if p == nil || i >= len(p.offsets) || p.offsets[i] == 0 {
		return nil
	}
	r := codec.NewReader(p.data[p.offsets[i]-1:])
	return r.Bytes()
}

func (p *blobPage) set(i int, value []byte) {
	p.liveBytes += len(value) - len(p.get(i))
	p.offsets = counter.Extend(p.offsets, i)
	p.offsets[i] = 0
	if len(value) > 0 {
		p.offsets[i] = uint32(len(p.data) + 1)
		p.data = codec.AppendBytes(p.data, value)
	}
}

// Get returns a row's bytes. They are read-only, and stay valid after later changes.
func (b *Blobs) Get(row uint32) []byte {
	if page := int(row / blobPageRows); page < len(b.pages) {
		return b.pages[page].get(int(row % blobPageRows))
	}
	return nil
}

// Prefetch is [counter.Grid.Prefetch].
func (b *Blobs) Prefetch(rows []uint32) {
	var prefetcher counter.Prefetcher
	for _, row := range rows {
		if page, i := int(row/blobPageRows), int(row%blobPageRows); page < len(b.pages) {
			if p := b.pages[page]; p != nil && i < len(p.offsets) && p.offsets[i] != 0 {
				prefetcher.Add(p.data[p.offsets[i]:][:1])
			}
		}
	}
	prefetcher.Load()
}

func (b *Blobs) isLarge(value []byte) bool { return b.separatesLarge && len(value) > maxInlineSize }

// set stores a copy of value, or nothing if it is empty.
func (b *Blobs) set(row uint32, value []byte) (isChange bool) {
	old := b.Get(row)
	if string(value) == string(old) {
		return false
	}
	page := int(row / blobPageRows)
	p := b.editPage(page)
	p.set(int(row%blobPageRows), value)
	b.dirty.Add(page)
	if b.isLarge(old) || b.isLarge(value) {
		b.dirtyLarge.Add(row)
	}
	if p.liveBytes == 0 {
		b.pages[page] = nil
	} else if len(p.data) > 2*(p.liveBytes+len(p.offsets)) {
		b.pages[page] = &blobPage{data: make([]byte, 0, p.liveBytes+2*len(p.offsets))}
		for i := range p.offsets {
			b.pages[page].set(i, p.get(i))
		}
	}
	return true
}

func (b *Blobs) editPage(page int) *blobPage {
	b.pages = counter.Extend(b.pages, page)
	if b.pages[page] == nil {
		b.pages[page] = new(blobPage)
	}
	return b.pages[page]
}

// SeparateLarge switches to the chunks of format version 2.
func (b *Blobs) SeparateLarge() {
	b.separatesLarge = true
	for row := range uint32(len(b.pages) * blobPageRows) {
		if b.isLarge(b.Get(row)) {
			b.dirty.Add(int(row / blobPageRows))
			b.dirtyLarge.Add(row)
		}
	}
}

// Save writes each page under its number, as uvarint(row in the page) and
// bytes(blob) for each small blob. A large blob goes under its row and a suffix.
func (b *Blobs) Save(put chunk.Put) {
	for page := range b.dirty.Drain() {
		var snapshot blobPage
		if p := b.pages[page]; p != nil {
			snapshot = blobPage{offsets: slices.Clone(p.offsets), data: p.data}
		}
		separatesLarge := b.separatesLarge
		put(chunk.NumberKey(int64(page)), func() (data []byte) {
			for i := range snapshot.offsets {
				if value := snapshot.get(i); value != nil && (!separatesLarge || len(value) <= maxInlineSize) {
					data = codec.AppendBytes(binary.AppendUvarint(data, uint64(i)), value)
				}
			}
			return data
		})
	}
	for row := range b.dirtyLarge.Drain() {
		value := b.Get(row)
		if !b.isLarge(value) {
			value = nil
		}
		put(chunk.NumberKey(int64(row))+largeSuffix, chunk.Encoded(value))
	}
}

// load reads one chunk, and fails r for a blob that accept refuses.
func (b *Blobs) load(key string, r *codec.Reader, accept func(row uint32, value []byte) bool) {
	store := func(row uint32, value []byte) {
		r.Require(r.OK() && b.Get(row) == nil && accept(row, value))
		if r.OK() {
			b.editPage(int(row/blobPageRows)).set(int(row%blobPageRows), value)
		}
	}
	if len(key) > 8 && key[8:] == largeSuffix {
		store(uint32(chunk.ParseNumberKey(key[:8], r, 1<<32)), r.Rest())
		return
	}
	firstRow := uint32(chunk.ParseNumberKey(key, r, 1<<32/blobPageRows)) * blobPageRows
	for r.More() {
		store(firstRow+uint32(r.Uint(blobPageRows-1)), r.Bytes())
	}
}

// LoadMeta restores a chunk that Meta saved.
func (t *Table) LoadMeta(key string, r *codec.Reader) {
	t.Meta.load(key, r, func(row uint32, _ []byte) bool { return t.Has(row) })
}
