package counter

import (
	"math/bits"
	"unsafe"
)

// Grid holds a fixed number of values for each row. It allocates a page at a
// time, so that growing never copies much, and untouched pages cost nothing.
// The first page grows by doubling, which keeps small boards small.
type Grid[T any] struct {
	width      int
	pages      [][]T
	valueCount int // allocated in all pages
}

// NewGrid returns a grid of zeros with width values a row.
func NewGrid[T any](width int) Grid[T] { return Grid[T]{width: width} }

// Width is the number of values in a row.
func (g *Grid[T]) Width() int { return g.width }

// PageCount is one past the last page that may be allocated.
func (g *Grid[T]) PageCount() int { return len(g.pages) }

// Page returns the leading rows of a page, end to end. The others are zero.
func (g *Grid[T]) Page(page int) []T {
	if page < len(g.pages) {
		return g.pages[page]
	}
	return nil
}

// Row returns a row's values, or nil if they were never edited.
func (g *Grid[T]) Row(row uint32) []T {
	values, offset := g.Page(PageOf(row)), int(row%PageRows)*g.width
	if offset < len(values) {
		return values[offset : offset+g.width]
	}
	return nil
}

// Prefetch loads up to [BlockSize] rows into the processor's cache.
func (g *Grid[T]) Prefetch(rows []uint32) {
	if len(g.pages) <= 1 { // small enough to stay there
		return
	}
	var prefetcher Prefetcher
	for _, row := range rows {
		prefetcher.Add(g.Row(row))
	}
	prefetcher.Load()
}

// Get returns a row's first value.
func (g *Grid[T]) Get(row uint32) (value T) {
	if values := g.Row(row); values != nil {
		return values[0]
	}
	return value
}

// Edit returns a row's values for writing. They are valid until the next Edit.
func (g *Grid[T]) Edit(row uint32) []T {
	if values := g.Row(row); values != nil {
		return values
	}
	return g.grow(row)
}

func (g *Grid[T]) grow(row uint32) []T {
	page := PageOf(row)
	g.pages = Extend(g.pages, page)
	values := make([]T, countAllocatedRows(row)*g.width)
	copy(values, g.pages[page])
	g.valueCount += len(values) - len(g.pages[page])
	g.pages[page] = values
	return g.Row(row)
}

// countAllocatedRows returns how many leading rows of its page to allocate for row.
func countAllocatedRows(row uint32) int { return min(PageRows, 1<<bits.Len32(row|7)) }

// Size is the grid's memory in bytes.
func (g *Grid[T]) Size() int64 {
	return int64(g.valueCount)*int64(unsafe.Sizeof(*new(T))) + 24*int64(len(g.pages))
}

// Free zeroes a page and releases its memory.
func (g *Grid[T]) Free(page int) {
	if page < len(g.pages) {
		g.valueCount -= len(g.pages[page])
		g.pages[page] = nil
	}
}

// Widen adds zeros to the end of each row until it has width values.
func (g *Grid[T]) Widen(width int) {
	if width <= g.width {
		return
	}
	for page, old := range g.pages {
		if old == nil {
			continue
		}
		rows := len(old) / g.width
		g.pages[page] = make([]T, rows*width)
		g.valueCount += rows*width - len(old)
		for i := range rows {
			copy(g.pages[page][i*width:], old[i*g.width:(i+1)*g.width])
		}
	}
	g.width = width
}

// Extend pads s with zeros until it has an element at index.
func Extend[T any](s []T, index int) []T {
	if index < len(s) {
		return s
	}
	return append(s, make([]T, index+1-len(s))...)
}
