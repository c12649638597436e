// Package chart stores the rankings of past periods.
//
// A [Chart] is immutable, and names its items and types in full, so that it
// outlives them. A [Store] has the final charts of one window, and a [Schedule]
// decides when each becomes final. This package does not rank: the board computes
// a chart from a scorer and passes it to [Schedule.Close].
package chart

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/codec"
)

// PageSize is the number of ranks in each page of a chart but the last.
const PageSize = 1000

// Chart is the best scores of a period, in pages. A nil one is empty. A page is
//
//	uvarint ranks   bytes(item)...   uvarint types   bytes(type)...   (uvarint score   uvarint count...)...
//
// where a score is millionths in two's complement, and a deleted item is an alias.
type Chart struct {
	pages     []func() []byte // each needs no lock, and may encode its page on the first call
	rankCount int
	size      int64
}

// Row is one rank of a page that is being encoded.
type Row struct {
	Item   []byte
	Score  int64
	Counts []int64 // by type
}

// New returns a chart of rankCount ranks. getRows returns those at the offsets
// [from, to), from an immutable source of sourceSize bytes. A chart of several
// pages encodes each when it is first read or saved, so that closing it is quick.
func New(types []string, rankCount int, sourceSize int64, getRows func(from, to int) []Row) *Chart {
	c := new(Chart)
	if 0 < rankCount && rankCount <= PageSize {
		c.appendPage(encodePage(types, getRows(0, rankCount)))
		return c
	}
	for from := 0; from < rankCount; from += PageSize {
		c.pages = append(c.pages, sync.OnceValue(func() []byte { return encodePage(types, getRows(from, min(from+PageSize, rankCount))) }))
	}
	c.rankCount, c.size = rankCount, 2*sourceSize // with the pages
	return c
}

func (c *Chart) appendPage(page []byte) {
	rankCount, _ := binary.Uvarint(page)
	c.pages, c.rankCount, c.size = append(c.pages, chunk.Encoded(page)), c.rankCount+int(rankCount), c.size+40+int64(len(page))
}

func encodePage(types []string, rows []Row) []byte {
	page := binary.AppendUvarint(nil, uint64(len(rows)))
	for _, row := range rows {
		page = codec.AppendBytes(page, row.Item)
	}
	page = binary.AppendUvarint(page, uint64(len(types)))
	for _, name := range types {
		page = codec.AppendBytes(page, name)
	}
	for _, row := range rows {
		page = binary.AppendUvarint(page, uint64(row.Score))
		for _, count := range row.Counts {
			page = binary.AppendUvarint(page, uint64(count))
		}
	}
	return slices.Clone(page)
}

// PageCount is the number of pages.
func (c *Chart) PageCount() int {
	if c == nil {
		return 0
	}
	return len(c.pages)
}

// Len is the number of ranks.
func (c *Chart) Len() int {
	if c == nil {
		return 0
	}
	return c.rankCount
}

// Size is about the chart's memory in bytes.
func (c *Chart) Size() int64 { return 64 + c.size }

// Items yields the rank and the item of each entry of a page.
func (c *Chart) Items(page int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		r := codec.NewReader(c.pages[page]())
		for i := range int(r.Uint(PageSize)) {
			if !yield(page*PageSize+i+1, r.Bytes()) {
				return
			}
		}
	}
}

// Entries decodes up to limit ranks from offset on.
func (c *Chart) Entries(offset, limit int) (entries []api.Entry) {
	for page := offset / PageSize; page < c.PageCount() && page*PageSize < offset+limit; page++ {
		entries, _ = appendEntries(entries, c.pages[page](), page*PageSize, offset, offset+limit)
	}
	return entries
}

// appendEntries decodes those of a page's entries whose offsets are in [from, to), and reports whether the page is well formed.
func appendEntries(entries []api.Entry, page []byte, firstOffset, from, to int) ([]api.Entry, bool) {
	r := codec.NewReader(page)
	endOffset, next := firstOffset+int(r.Uint(PageSize)), len(entries)
	for offset := firstOffset; offset < endOffset; offset++ {
		if item := r.Bytes(); from <= offset && offset < to {
			entries = append(entries, api.Entry{Rank: offset + 1, Item: string(item), Counts: map[string]int64{}})
		}
	}
	types := make([]string, r.Uint(api.MaxTypes))
	for i := range types {
		types[i] = string(r.Bytes())
	}
	for offset := firstOffset; offset < endOffset; offset++ {
		score, isSelected := int64(r.Uint(math.MaxUint64)), from <= offset && offset < to
		for _, name := range types {
			if count := r.Uint(counter.MaxCount); isSelected {
				entries[next].Counts[name] = int64(count)
			}
		}
		if isSelected {
			entries[next].Score = event.FormatDecimal(score)
			next++
		}
	}
	return entries, r.Done()
}

// aliasPrefix begins an alias. It is not UTF-8, and so begins no item's id.
const aliasPrefix = "\xff"

// NewAlias returns a name for a deleted item, which links its ranks across charts without revealing its id.
func NewAlias(number uint64) []byte {
	return binary.LittleEndian.AppendUint64([]byte(aliasPrefix), number)
}

// IsAlias reports whether an entry's item was deleted. An empty one links no ranks.
func IsAlias(item string) bool { return item == "" || item[:1] == aliasPrefix }

// renameItems returns page with each item replaced by what getAlias returns, unless that is nil for all.
func renameItems(page []byte, getAlias func(item []byte) []byte) (renamed []byte, isChanged bool) {
	r := codec.NewReader(page)
	rankCount := r.Uint(PageSize)
	renamed = binary.AppendUvarint(make([]byte, 0, len(page)), rankCount)
	for range rankCount {
		item := r.Bytes()
		if alias := getAlias(item); alias != nil {
			item, isChanged = alias, true
		}
		renamed = codec.AppendBytes(renamed, item)
	}
	return append(renamed, r.Rest()...), isChanged
}
