package board

import (
	"errors"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chart"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/cache"
)

// caches is what reads have built, apart from provisional charts. Each value
// has an entry in the board's account, through which the node may evict it.
type caches struct {
	account   *cache.Account
	sums      map[sumKey]*cachedSum
	lists     map[listKey]*cachedList
	locators  map[*chart.Chart]*cachedLocator
	readCount uint64
}

// Writers update every sum, so one that is not a live window's is dropped soon, and few are kept.
const (
	maxPastSums     = 2 * PermitCount
	pastSumLifetime = calendar.Minute // unused
	cacheLifetime   = 10 * calendar.Minute

	rebuildCostPerByte = 10 // in nanoseconds, for eviction
)

func (c *caches) newBudget() rank.Budget {
	c.readCount++
	return rank.Budget{ReadID: c.readCount}
}

func putEntry[K comparable, V any](entries *map[K]V, key K, value V) {
	if *entries == nil {
		*entries = map[K]V{}
	}
	(*entries)[key] = value
}

// charge is a cache entry and the size that it was last given.
type charge struct {
	entry *cache.Entry
	size  int64
}

func (c *caches) newCharge(evict func()) charge { return charge{entry: c.account.Add(0, 0, evict)} }

func (c *charge) resize(size int64) {
	if size != c.size {
		c.size = size
		c.entry.Resize(size, rebuildCostPerByte*size)
	}
}

// sumKey names a live window's range, or the one before it, which move with time; or a fixed range.
type sumKey struct {
	timeline   *aggregate.Timeline
	liveWindow *boardWindow
	isPrevious bool
	buckets    counter.Range
}

type cachedSum struct {
	*aggregate.RangeSum
	charge
	key      sumKey
	useIndex uint64 // the ReadID of its last use
	usedAt   int64
}

func (c *caches) dropSum(sum *cachedSum) {
	sum.entry.Remove()
	sum.key.timeline.Detach(sum.RangeSum)
	delete(c.sums, sum.key)
	c.dropListsWhere(func(list *cachedList) bool { return list.key.sum == sum || list.key.previousSum == sum })
}

func (c *caches) dropListsWhere(match func(*cachedList) bool) {
	for _, list := range c.lists {
		if match(list) {
			c.dropList(list)
		}
	}
}

func (c *caches) dropList(list *cachedList) {
	if list.routeKey != "" {
		list.key.scope.router.Unsubscribe(list.routeKey)
	}
	list.dropWholeIndex()
	list.entry.Remove()
	delete(c.lists, list.key)
}

// getSum returns the sum of a range of buckets in a scope, up to date.
func (r reader) getSum(s *scope, key sumKey, buckets counter.Range) (*cachedSum, error) {
	c := &r.caches
	sum := c.sums[key]
	if sum == nil {
		if key.liveWindow == nil && !r.HasPermit {
			return nil, ErrNeedsPermit
		}
		// A sum is no larger than the totals, and a read cannot do without it, so only eviction can delay it.
		err := r.reserve(s.history.Totals.Size())
		if errors.Is(err, ErrYield) {
			return nil, err
		}
		if key.liveWindow == nil {
			c.limitPastSums()
		}
		added := &cachedSum{RangeSum: key.timeline.Attach(len(r.weights)), key: key}
		added.charge = c.newCharge(func() { c.dropSum(added) })
		putEntry(&c.sums, key, added)
		sum = added
	}
	r.use(sum.entry)
	sum.usedAt, sum.useIndex = r.Now, r.budget.ReadID
	sum.SetRange(buckets)
	err := r.budget.Fill(key.timeline, sum.RangeSum, s.rows.PageCount())
	sum.resize(sum.Size())
	return sum, err
}

// limitPastSums drops the least recently used fixed range, if one more would be too many.
func (c *caches) limitPastSums() {
	var oldest *cachedSum
	pastCount := 0
	for key, sum := range c.sums {
		if key.liveWindow != nil {
			continue
		}
		pastCount++
		if oldest == nil || sum.useIndex < oldest.useIndex {
			oldest = sum
		}
	}
	if pastCount >= maxPastSums {
		c.dropSum(oldest)
	}
}

// forgetRows must precede the removal or renaming of rows in a scope.
func (b *Board) forgetRows(s *scope, rows []uint32) {
	const maxEditCount = 4096 // beyond which rebuilding the lists that are still read costs less
	if len(rows) == 0 {
		return
	}
	for _, w := range b.charted {
		if builder := w.charts.builder; builder != nil && s.dimension == nil {
			for _, row := range rows {
				builder.index.Forget(row)
			}
		}
	}
	c := &b.caches
	for _, list := range c.lists {
		switch {
		case list.key.scope != s || list.groups != nil:
		case len(rows)*len(c.lists) > maxEditCount:
			c.dropList(list)
		default:
			list.forgetRows(rows)
		}
	}
}

// DropCaches frees all that reads have built.
func (b *Board) DropCaches() {
	for _, w := range b.charted {
		w.charts.dropCache()
	}
	b.dropCachesUnusedSince(calendar.Never, calendar.Never)
}

func (b *Board) dropCachesUnusedSince(cutoff, pastSumCutoff int64) {
	c := &b.caches
	for key, sum := range c.sums {
		if sum.usedAt < cutoff || key.liveWindow == nil && sum.usedAt < pastSumCutoff {
			c.dropSum(sum)
		}
	}
	c.dropListsWhere(func(list *cachedList) bool { return list.usedAt < cutoff })
	for key, locator := range c.locators {
		if locator.usedAt < cutoff {
			locator.entry.Remove()
			delete(c.locators, key)
		}
	}
	hasBuilder := false
	for _, w := range b.charted {
		if w.charts.usedAt < pastSumCutoff {
			w.charts.dropBuilder()
		}
		hasBuilder = hasBuilder || w.charts.builder != nil
	}
	if len(c.lists) > 0 || hasBuilder {
		return
	}
	c.lists = nil
	if len(c.sums) == 0 {
		c.sums = nil
	}
	b.items.Changed.Release()
	for _, s := range b.scopes {
		s.changed.Release()
		s.router = nil
	}
}

// CompactCaches does about a millisecond of work that frees memory or prepares
// charts, and reports whether more is waiting. It changes no persistent state.
// Call it again, after releasing the lock, while it returns true.
func (b *Board) CompactCaches(now int64) (hasMore bool) {
	const recordsPerCall = 40_000
	if b.prepareCharts(now) || slices.ContainsFunc(b.scopes, func(s *scope) bool { return s.compact(recordsPerCall) }) {
		return true
	}
	b.dropCachesUnusedSince(now-cacheLifetime, now-pastSumLifetime)
	return false
}
