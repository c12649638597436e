package counter

import "github.com/rankd/rankd/engine/internal/codec"

// Series is counts by bucket, row and slot. The zero value is empty.
type Series struct{ Table[page, *page] }

// Add adds n, which may be negative but not 0, to a count.
func (s *Series) Add(bucket int32, row uint32, slot int, n int64) {
	p := s.Edit(bucket, PageOf(row))
	p.add(row%PageRows<<slotBits|uint32(slot), n)
	if p.total == 0 {
		s.Drop(bucket, PageOf(row))
	}
}

// SumRow returns a row's counts, summed over a range of buckets.
func (s *Series) SumRow(row uint32, buckets Range) (counts Counts) {
	for _, p := range s.Pages(PageOf(row), buckets) {
		p.sumRow(row%PageRows, &counts)
	}
	return counts
}

// Get returns one count.
func (s *Series) Get(bucket int32, row uint32, slot int) int64 {
	return s.SumRow(row, Only(bucket))[slot]
}

// VisitTerms visits terms, some of them negative, whose sums are the counts of
// one page in a range of buckets. visit must not change the series.
func (s *Series) VisitTerms(page int, buckets Range, visit func(row uint32, slot int, n int64)) {
	for _, p := range s.Pages(page, buckets) {
		p.visitTerms(FirstRow(page), visit)
	}
}

// CountTerms returns about how many terms [Series.VisitTerms] would visit.
func (s *Series) CountTerms(page int, buckets Range) (termCount int) {
	for _, p := range s.Pages(page, buckets) {
		termCount += int(p.recordCount) + len(p.changes)
	}
	return termCount
}

// VisitCounts visits each count of one page of one bucket once, by row and
// then slot. visit may change the series.
func (s *Series) VisitCounts(bucket int32, page int, visit func(row uint32, slot int, n int64)) {
	if p := s.Find(bucket, page); p != nil {
		p.Compact()
		snapshot := *p
		snapshot.visitTerms(FirstRow(page), visit)
	}
}

// DropSlot deletes every count in one slot. It reads the whole series.
func (s *Series) DropSlot(slot int) {
	for bucket, pageCount := range s.Buckets(All()) {
		for page := range pageCount {
			s.VisitCounts(bucket, page, func(row uint32, visitedSlot int, n int64) {
				if visitedSlot == slot {
					s.Add(bucket, row, slot, -n)
				}
			})
		}
	}
}

// Shape is what a chunk that is being loaded may refer to.
type Shape struct {
	Buckets   Range
	SlotCount int
	Rows      Bitmap
}

// HasRow reports whether a row is in use.
func (s *Shape) HasRow(row uint32) bool { return s.Rows.Has(row) }

// Load restores a saved page and returns the sum of its counts. It fails r if
// the page is malformed or does not fit shape.
func (s *Series) Load(key string, r *codec.Reader, shape Shape) (total int64) {
	p, firstRow := s.LoadPage(key, r, shape.Buckets)
	r.Require(PageOf(firstRow) < len(shape.Rows))
	if !r.OK() {
		return 0
	}
	parsed, ok := parsePage(r.Rest(), shape.SlotCount, shape.Rows[PageOf(firstRow)])
	r.Require(ok)
	*p = parsed
	return p.total
}
