package chart

import "hash/maphash"

// Locator is a hash index from item to rank, for a chart too large to scan for each request.
type Locator struct {
	chart *Chart
	seed  maphash.Seed
	// A slot is 40 bits of the item's hash and 24 of its rank, or 0. Probing is linear.
	slots        []uint64
	indexedPages int
}

const locatorRankBits = 24 // api.MaxChartSize fits

// LocatorSize is the memory in bytes of a locator for c.
func LocatorSize(c *Chart) int64 { return 8 * int64(c.Len()+c.Len()/2+1) }

// NewLocator returns a locator that has indexed no page yet.
func NewLocator(c *Chart) *Locator {
	return &Locator{chart: c, seed: maphash.MakeSeed(), slots: make([]uint64, LocatorSize(c)/8)}
}

// IsComplete reports whether every page is indexed.
func (l *Locator) IsComplete() bool { return l.indexedPages == l.chart.PageCount() }

// IndexPage indexes the next page.
func (l *Locator) IndexPage() {
	for rank, item := range l.chart.Items(l.indexedPages) {
		if len(item) == 0 {
			continue
		}
		hash := maphash.Bytes(l.seed, item)
		i := hash % uint64(len(l.slots))
		for l.slots[i] != 0 {
			i = (i + 1) % uint64(len(l.slots))
		}
		l.slots[i] = hash>>locatorRankBits<<locatorRankBits | uint64(rank)
	}
	l.indexedPages++
}

// Find returns an item's rank, or 0. The locator must be complete.
func (l *Locator) Find(item string) int {
	hash := maphash.String(l.seed, item)
	for i := hash % uint64(len(l.slots)); l.slots[i] != 0; i = (i + 1) % uint64(len(l.slots)) {
		if l.slots[i]>>locatorRankBits != hash>>locatorRankBits {
			continue
		}
		candidate := int(l.slots[i] % (1 << locatorRankBits))
		for rank, name := range l.chart.Items((candidate - 1) / PageSize) {
			if rank == candidate && string(name) == item {
				return rank
			} else if rank >= candidate {
				break
			}
		}
	}
	return 0
}
