package chart

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Store is the final charts of one window. A period is named by its first bucket.
//
// Closing makes final every period from the first that has counts up to the
// last that is due, empty ones included. So the final periods are one range,
// less those reopened since, and a period before that range is backfill.
type Store struct {
	final    counter.Range
	reopened []counter.Range
	charts   []Dated // the final ones that are not empty, oldest first

	// These are stored from format version 2.
	addedIn   int32 // the bucket in which the window was added
	notBefore int64 // the earliest time at which a season may close

	isHeadDirty, isVersion2 bool
	dirty                   chunk.DirtySet[pageKey]
}

// Dated is a chart and its period.
type Dated struct {
	From  int32
	Chart *Chart
}

type pageKey struct{ from, page int32 }

// Upgrade switches to the chunks of format version 2. Version 1 did not record
// when a window was added, so the first final period stands in for that.
func (s *Store) Upgrade() { s.addedIn, s.isVersion2, s.isHeadDirty = s.final.From, true, true }

// Len is the number of final charts that are not empty.
func (s *Store) Len() int { return len(s.charts) }

// IsFinal reports whether the period that holds a bucket has been closed.
func (s *Store) IsFinal(bucket int32) bool {
	return s.final.Has(bucket) && !slices.ContainsFunc(s.reopened, func(r counter.Range) bool { return r.Has(bucket) })
}

func (s *Store) search(from int32) (int, bool) {
	return slices.BinarySearchFunc(s.charts, from, func(c Dated, from int32) int { return cmp.Compare(c.From, from) })
}

// Within returns, oldest first, the final charts that begin in a range. The slice is read-only.
func (s *Store) Within(buckets counter.Range) []Dated {
	from, _ := s.search(buckets.From)
	to, _ := s.search(buckets.To)
	return s.charts[from:max(from, to)]
}

func (s *Store) markDirty(c Dated) {
	for page := range c.Chart.PageCount() {
		s.dirty.Add(pageKey{c.From, int32(page)})
	}
}

func (s *Store) remove(buckets counter.Range) {
	removed := s.Within(buckets)
	for _, c := range removed {
		s.markDirty(c)
	}
	from, _ := s.search(buckets.From)
	s.charts = slices.Delete(s.charts, from, from+len(removed))
}

// Clear removes every chart, so that the next Save reports every chunk.
func (s *Store) Clear() {
	s.remove(counter.All())
	s.isHeadDirty = true
}

// EraseItem replaces an item's id on every chart with alias. Its ranks stay occupied.
func (s *Store) EraseItem(item, alias []byte) {
	s.eraseItems(item, func(name []byte) []byte {
		if bytes.Equal(name, item) {
			return alias
		}
		return nil
	})
}

// EraseItems is EraseItem for each item for which getAlias does not return nil.
func (s *Store) EraseItems(getAlias func(item []byte) []byte) { s.eraseItems(nil, getAlias) }

// eraseItems decodes only the pages that contain substring. It copies a chart that it changes.
func (s *Store) eraseItems(substring []byte, getAlias func(item []byte) []byte) {
	for i, old := range s.charts {
		for number, getPage := range old.Chart.pages {
			page := getPage()
			if !bytes.Contains(page, substring) {
				continue
			}
			renamed, isChanged := renameItems(page, getAlias)
			if !isChanged {
				continue
			}
			if s.charts[i].Chart == old.Chart {
				s.charts[i].Chart = &Chart{slices.Clone(old.Chart.pages), old.Chart.rankCount, old.Chart.size}
			}
			s.charts[i].Chart.pages[number] = chunk.Encoded(renamed)
			s.dirty.Add(pageKey{old.From, int32(number)})
		}
	}
}

// version2Key sorts after the keys of charts.
const version2Key = "a"

// Save writes the ends of final and of each reopened range, as varints, under
// the empty key. A chart's first page goes under the number of its period, and
// each other page under that number and its own, four bytes, big-endian.
func (s *Store) Save(put chunk.Put) {
	if s.isHeadDirty {
		head := chunk.AppendInts(nil, int64(s.final.From), int64(s.final.To))
		for _, buckets := range s.reopened {
			head = chunk.AppendInts(head, int64(buckets.From), int64(buckets.To))
		}
		put("", chunk.Encoded(head))
	}
	if s.isHeadDirty && s.isVersion2 {
		put(version2Key, chunk.Encoded(chunk.AppendInts(nil, int64(s.addedIn), s.notBefore)))
	}
	s.isHeadDirty = false
	for dirty := range s.dirty.Drain() {
		key := chunk.NumberKey(int64(dirty.from))
		if dirty.page > 0 {
			key += string(binary.BigEndian.AppendUint32(nil, uint32(dirty.page)))
		}
		var getPage func() []byte
		if i, ok := s.search(dirty.from); ok && int(dirty.page) < s.charts[i].Chart.PageCount() {
			getPage = s.charts[i].Chart.pages[dirty.page]
		}
		put(key, getPage)
	}
}

// Load restores one chunk. maxBucket bounds the numbers of the window's buckets.
func (s *Store) Load(key string, r *codec.Reader, maxBucket int32) {
	readBucket := func() int32 {
		bucket := r.Int()
		r.Require(-calendar.MaxDay <= bucket && bucket <= int64(maxBucket))
		return int32(bucket)
	}
	switch key {
	case "":
		s.final = counter.Range{From: readBucket(), To: readBucket()}
		r.Require(0 <= s.final.From && s.final.From <= s.final.To)
		for r.More() {
			s.reopened = append(s.reopened, counter.Range{From: readBucket(), To: readBucket()})
		}
	case version2Key:
		s.addedIn, s.notBefore, s.isVersion2 = readBucket(), r.Int(), true
	default:
		s.loadPage(key, r, maxBucket)
	}
}

func (s *Store) loadPage(key string, r *codec.Reader, maxBucket int32) {
	from := int32(chunk.ParseNumberKey(key[:min(len(key), 8)], r, int64(maxBucket)))
	if len(key) == 8 {
		s.charts = append(s.charts, Dated{from, new(Chart)})
	}
	page := slices.Clone(r.Rest())
	_, isWellFormed := appendEntries(nil, page, 0, 0, 0)
	r.Require(isWellFormed && len(s.charts) > 0)
	if !r.OK() {
		return
	}
	last := s.charts[len(s.charts)-1]
	pageCount := last.Chart.PageCount()
	r.Require(last.From == from && last.Chart.Len() == pageCount*PageSize && last.Chart.Len() < api.MaxChartSize &&
		(pageCount == 0 || key[8:] == string(binary.BigEndian.AppendUint32(nil, uint32(pageCount)))))
	last.Chart.appendPage(page)
}
