package item

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"sync"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
	"github.com/rankd/rankd/zset"
)

// Flags is two bits that are stored with a name.
type Flags uint8

// The flags of an item.
const (
	Hidden  Flags = 1 << iota
	Deleted       // always with Hidden

	flagBits = 2
)

// Names gives each name a row, and is saved in checkpoints. A new name takes
// the lowest free row, so that every replica assigns the same one.
type Names struct {
	names zset.Names
	flags counter.Grid[Flags]
	dirty counter.DirtyPages

	// These are set between Load and FinishLoad.
	loadedPages [][]byte // as Save wrote them
	loadedRows  counter.Bitmap
	restore     func() (zset.Names, bool) // indexes loadedPages, once; nil before StartIndexing
}

func newNames() Names { return Names{flags: counter.NewGrid[Flags](1)} }

// Len is the number of names.
func (n *Names) Len() int { return n.names.Len() }

// RowCount is one past the highest row in use.
func (n *Names) RowCount() int { return n.names.Cap() }

// PageCount is one past the highest page in use.
func (n *Names) PageCount() int {
	return max(len(n.loadedRows), (n.names.Cap()+counter.PageRows-1)/counter.PageRows)
}

// Rows yields the rows in use in one page, in ascending order. The loop may remove them.
func (n *Names) Rows(page int) iter.Seq[uint32] {
	return n.names.IDs(page*counter.PageRows, (page+1)*counter.PageRows)
}

// AllRows yields every row in use, in ascending order.
func (n *Names) AllRows() iter.Seq[uint32] { return n.names.IDs(0, n.names.Cap()) }

// Has reports whether a row is in use.
func (n *Names) Has(row uint32) bool {
	return n.names.Has(row) || n.loadedRows.Has(row)
}

// LoadedRows returns the rows in use, between Load and FinishLoad.
func (n *Names) LoadedRows() counter.Bitmap { return n.loadedRows }

// Name returns the name of a row in use. It is read-only, and valid until the next change.
func (n *Names) Name(row uint32) []byte { return n.names.Name(row) }

// Find returns a name's row.
func (n *Names) Find(name []byte) (uint32, bool) { return n.names.Find(name) }

// FindAll is [zset.Names.FindAll], which overlaps the cache misses of its lookups.
func (n *Names) FindAll(names [][]byte, rows []uint32) { n.names.FindAll(names, rows) }

// Add returns a name's row, and assigns one if it has none.
func (n *Names) Add(name []byte) (row uint32, isNew bool) {
	row, isNew = n.names.Add(name)
	if isNew {
		n.dirty.Add(counter.PageOf(row))
	}
	return row, isNew
}

// Rename gives a row a name that is not in use.
func (n *Names) Rename(row uint32, name []byte) {
	n.names.Remove(row)
	n.names.AddAt(row, name)
	n.dirty.Add(counter.PageOf(row))
}

func (n *Names) remove(row uint32) {
	n.setFlags(row, 0)
	n.names.Remove(row)
	n.dirty.Add(counter.PageOf(row))
}

func (n *Names) clear() {
	for page := range n.PageCount() {
		n.dirty.Add(page)
	}
	n.names, n.flags = zset.Names{}, counter.NewGrid[Flags](1)
}

// Flags returns a row's flags.
func (n *Names) Flags(row uint32) Flags { return n.flags.Get(row) }

// FlagsOfPage returns the flags of a page's leading rows. The others have none.
func (n *Names) FlagsOfPage(page int) []Flags { return n.flags.Page(page) }

func (n *Names) setFlags(row uint32, flags Flags) {
	if flags != n.Flags(row) {
		n.flags.Edit(row)[0] = flags
		n.dirty.Add(counter.PageOf(row))
	}
}

// Save writes each changed page under its number, up to its last row in use:
//
//	uvarint(length<<2 | flags)   name          a free row is a single 0
func (n *Names) Save(put chunk.Put) {
	for page := range n.dirty.Drain() {
		firstRow := int(counter.FirstRow(page))
		names, flags := n.names.Snapshot(firstRow, firstRow+counter.PageRows), slices.Clone(n.flags.Page(page))
		put(chunk.NumberKey(int64(page)), func() (data []byte) {
			offset := 0
			for row, name := range names {
				for ; firstRow+offset < int(row); offset++ {
					data = append(data, 0)
				}
				flags = counter.Extend(flags, offset)
				data = append(binary.AppendUvarint(data, uint64(len(name))<<flagBits|uint64(flags[offset])), name...)
				offset++
			}
			return data
		})
	}
}

type storedName struct {
	row   uint32
	name  []byte
	flags Flags
}

func decodeNames(page int, r *codec.Reader) iter.Seq[storedName] {
	return func(yield func(storedName) bool) {
		for row := counter.FirstRow(page); r.More(); row++ {
			head := r.Uint((api.MaxText+1)<<flagBits - 1)
			name := r.Take(int(head >> flagBits))
			r.Require(counter.PageOf(row) == page)
			if len(name) > 0 && r.OK() && !yield(storedName{row, name, Flags(head % (1 << flagBits))}) {
				return
			}
		}
	}
}

// Load validates one page and keeps it. Until [Names.FinishLoad], only Has,
// PageCount and the flags work.
func (n *Names) Load(key string, r *codec.Reader) {
	page := int(chunk.ParseNumberKey(key, r, counter.MaxPages-1))
	r.Require(n.restore == nil)
	if !r.OK() {
		return
	}
	data, rows := bytes.Clone(r.Rest()), n.loadedRows.EditPage(page)
	pageReader := codec.NewReader(data)
	for stored := range decodeNames(page, &pageReader) {
		rows.Add(stored.row)
		if stored.flags != 0 {
			n.flags.Edit(stored.row)[0] = stored.flags
		}
	}
	r.Require(pageReader.Done())
	n.loadedPages = counter.Extend(n.loadedPages, page)
	n.loadedPages[page] = data
}

// StartIndexing follows the last Load, and is idempotent. Indexing names takes as
// long as the rest of a board's load, so a large table is indexed on another goroutine.
// That touches only the loaded pages, so a load that fails need not wait for it.
func (n *Names) StartIndexing() {
	if n.restore != nil {
		return
	}
	pages, rows := n.loadedPages, n.loadedRows
	restore := sync.OnceValues(func() (zset.Names, bool) { return restoreNames(pages, rows) })
	n.restore = restore
	if len(pages) > 1 {
		go restore()
	}
}

func restoreNames(pages [][]byte, rows counter.Bitmap) (zset.Names, bool) {
	nameCount := 0
	for _, pageRows := range rows {
		if pageRows != nil {
			nameCount += pageRows.Len()
		}
	}
	return zset.RestoreNames(nameCount, func(yield func(uint32, []byte) bool) {
		for page, data := range pages {
			pages[page] = nil
			r := codec.NewReader(data)
			for stored := range decodeNames(page, &r) {
				if !yield(stored.row, stored.name) {
					return
				}
			}
		}
	})
}

// FinishLoad waits until the loaded names are indexed, and reports false if two are equal.
func (n *Names) FinishLoad() (ok bool) {
	n.StartIndexing()
	n.names, ok = n.restore()
	n.loadedPages, n.loadedRows, n.restore = nil, nil, nil
	return ok
}
