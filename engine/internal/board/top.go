package board

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/rank"
)

// listing is a query that has been resolved to a list.
type listing struct {
	reader
	selection
	query api.Query
	list  *cachedList

	excludedRows []uint32
	groupPrefix  string // with groupLimit, from limit_per
	groupLimit   int
}

// open resolves l.query.
func (l *listing) open(pin cursorPin) (err error) {
	r, q := l.reader, &l.query
	if q.LimitPer != "" {
		name, number, _ := strings.CutLast(q.LimitPer, ":")
		l.groupPrefix = name + ":"
		l.groupLimit, err = strconv.Atoi(number)
		if err != nil || l.groupLimit < 1 || name == "" {
			return newParameterError("limit_per %s must be the start of a tag and a number from 1, such as author:2", api.Quote(q.LimitPer))
		}
	}
	l.selection, err = r.resolveQuery(q, pin)
	if err != nil {
		return err
	}
	l.list, err = r.getList(q, &l.selection)
	if err == nil && q.GroupBy == "" {
		l.excludedRows = r.findRows(l.list, q.ExcludeItems)
	}
	return err
}

// findRows returns the distinct rows of those names that have one.
func (r reader) findRows(list *cachedList, names []string) (rows []uint32) {
	for _, name := range names {
		if row, isKnown := r.findRow(list, name); isKnown {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

// openView returns a view of a current index that holds at least rankCount ranks.
func (l *listing) openView(rankCount int) (rank.View, error) {
	index, err := l.refreshIndex(l.list, rankCount)
	if err != nil {
		return rank.View{}, err
	}
	if l.groupLimit == 0 {
		return rank.NewView(index, l.excludedRows, nil), nil
	}
	return rank.NewView(index, l.excludedRows, rank.NewGroupLimiter(l.groupPrefix, l.groupLimit, l.newTagGetter(l.scope))), nil
}

// Top returns a page of a ranking.
func (b *Board) Top(read *Read, q api.Query) (*api.Page, error) {
	r := b.beginAttempt(read)
	if err := checkQuery(&q); err != nil {
		return nil, err
	}
	cursor, err := b.parseCursor(&q)
	if err != nil {
		return nil, err
	}
	l := listing{reader: r, query: q}
	if err := l.open(cursor.pin); err != nil {
		return nil, err
	}
	// A request that may need any rank uses the whole index if there is one. Any other
	// starts from the head, where an offset past the end finds the total, which is all it needs.
	rankCount := 0
	if l.list.whole != nil && (q.Cursor != "" || q.Around != "" || len(q.Items) > 0) {
		rankCount = rank.AllRanks
	} else if end := q.Offset + cmp.Or(q.Limit, defaultLimit) + len(l.excludedRows); end <= rank.MaxHeadRanks {
		rankCount = end
	}
	for {
		view, err := l.openView(rankCount)
		if err != nil {
			return nil, err
		}
		page, err := l.readPage(&view, cursor)
		if view.RequiredRanks == 0 {
			return page, err
		}
		rankCount = max(view.RequiredRanks, min(2*rankCount, rank.MaxHeadRanks))
	}
}

// readPage is valid only if it leaves view.RequiredRanks at 0.
func (l *listing) readPage(view *rank.View, cursor cursor) (*api.Page, error) {
	q := &l.query
	offset, limit := q.Offset, cmp.Or(q.Limit, defaultLimit)
	switch {
	case len(q.Items) > 0:
		return l.readItems(view), nil
	case q.Cursor != "":
		offset = view.FindOffsetAfter(cursor.bookmark)
	case q.Around != "":
		row, isListed := l.findRow(l.list, q.Around)
		if isListed {
			offset, isListed = view.FindOffset(row)
		}
		if !isListed {
			return nil, api.ErrNotFound.New("unlisted_item", "item %s, given as around, is not on this list", api.Quote(q.Around))
		}
		offset = max(0, view.Clamp(max(0, offset-limit/2)+limit)-limit)
	}
	shape := pageShape{name: l.name, offset: offset, limit: limit, hasSharedRanks: q.SharedRanks, limitPer: q.LimitPer}
	if len(l.excludedRows) > 0 {
		return l.buildPage(view, shape), nil
	}
	version := l.getPageVersion(view)
	page := l.list.findPage(shape, version)
	if page == nil && view.RequiredRanks == 0 {
		page = l.buildPage(view, shape)
		if view.RequiredRanks == 0 {
			l.list.addPage(shape, version, page)
		}
	}
	return page, nil
}

func (l *listing) newPage(view *rank.View, capacity int) *api.Page {
	page := &api.Page{Window: strings.Clone(l.name), Total: view.Total(), Entries: make([]api.Entry, 0, min(capacity, view.Total()))}
	if l.scale != nil {
		page.From, page.To = l.Calendar.Localize(l.scale.StartOf(l.buckets.From)), l.Calendar.Localize(l.scale.StartOf(l.buckets.To))
	}
	return page
}

func (l *listing) buildPage(view *rank.View, shape pageShape) *api.Page {
	page, end := l.newPage(view, shape.limit), shape.offset+shape.limit
	hasNext := view.Clamp(end+1) > end
	for key, row := range view.Rows(shape.offset, shape.limit) {
		page.Entries = append(page.Entries, l.newEntry(view, shape.offset+len(page.Entries), key, row))
		if hasNext && len(page.Entries) == shape.limit {
			page.Next = l.encodeCursor(view.NewBookmark(key, row, l.Now))
		}
	}
	return page
}

func (l *listing) readItems(view *rank.View) *api.Page {
	type listedRow struct {
		offset int
		row    uint32
	}
	var listedRows []listedRow
	for _, row := range l.findRows(l.list, l.query.Items) {
		if offset, isListed := view.FindOffset(row); isListed {
			listedRows = append(listedRows, listedRow{offset, row})
		}
	}
	slices.SortFunc(listedRows, func(a, b listedRow) int { return a.offset - b.offset })
	page := l.newPage(view, len(listedRows))
	for _, p := range listedRows {
		key, _ := l.list.list.Scorer.Key(p.row)
		page.Entries = append(page.Entries, l.newEntry(view, p.offset, key, p.row))
	}
	return page
}

func (l *listing) newEntry(view *rank.View, offset int, key uint64, row uint32) api.Entry {
	list := l.list.list
	if l.query.SharedRanks {
		offset = view.CountHigher(key)
	}
	return api.Entry{Rank: offset + 1, Item: string(list.Rows.Name(row)), Score: list.Scorer.Format(key), Counts: l.getCounts(list.Scorer, row), Meta: l.getMeta(row)}
}

func (l *listing) getMeta(row uint32) []byte {
	if l.list.groups != nil {
		return nil
	}
	return l.items.Meta.Get(l.scope.itemOf(row))
}

// getCounts returns a row's counts by the name of each type, or nil if the scorer has none.
func (l *layout) getCounts(scorer rank.Scorer, row uint32) map[string]int64 {
	matrix := scorer.Counts()
	if matrix == nil {
		return nil
	}
	counts := make(map[string]int64, len(l.types))
	for _, t := range l.types {
		counts[t.Name] = matrix.Get(row, t.slot)
	}
	return counts
}
