package board

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/zset"
)

// Item returns an item's properties and its standings: in one window, or else
// in every window, formula and running season.
func (b *Board) Item(read *Read, id string, q api.ItemQuery) (api.Item, error) {
	r := b.beginAttempt(read)
	if err := b.CheckItemQuery(q); err != nil {
		return api.Item{}, err
	}
	row, isKnown := r.findVisibleItem(id)
	if !isKnown {
		return api.Item{}, cmp.Or(checkParameter("item", id), api.NewUnknownItemError(b.name, id))
	}
	return r.describeItem(id, row, q)
}

// CheckItemQuery returns the refusal that q gets for every item, if there is one.
func (b *Board) CheckItemQuery(q api.ItemQuery) error {
	_, _, err := b.getRanking(q.Window)
	_, _, dimensionErr := b.parseDimension(q.Dimension)
	return cmp.Or(err, dimensionErr, checkOptionalParameter("tag", q.Tag))
}

// Standings is [Board.Item] for several items as of one moment. It describes
// an unknown item as one that is on no list.
func (b *Board) Standings(read *Read, ids []string, q api.ItemQuery) ([]api.Item, error) {
	r := b.beginAttempt(read)
	if err := b.CheckItemQuery(q); err != nil {
		return nil, err
	}
	items := make([]api.Item, 0, len(ids))
	for _, id := range ids {
		row, isKnown := r.findVisibleItem(id)
		if !isKnown {
			row = zset.None
		}
		described, err := r.describeItem(id, row, q)
		if err != nil {
			return nil, err
		}
		items = append(items, described)
	}
	return items, nil
}

// getMetaObject returns a row's meta, or an empty object.
func (b *Board) getMetaObject(row uint32) []byte {
	if meta := b.items.Meta.Get(row); meta != nil {
		return bytes.Clone(meta)
	}
	return []byte("{}")
}

func (r reader) describeItem(id string, row uint32, q api.ItemQuery) (api.Item, error) {
	names := []string{q.Window}
	if q.Window == "" {
		names = r.listCurrentRankings()
	}
	described := api.Item{
		Item: id, Hidden: r.items.IsHidden(row), Tags: r.items.TagsOf(row), Meta: r.getMetaObject(row),
		Windows: make(map[string]api.Standing, len(names)),
	}
	if seconds, isKnown := r.items.CreatedAt(row); isKnown {
		described.CreatedAt = r.Calendar.Localize(seconds * calendar.Second)
	}
	for _, name := range names {
		l := listing{reader: r, query: api.Query{Window: name, Tag: q.Tag, Dimension: q.Dimension}}
		standing, err := l.getStanding(row)
		if err != nil {
			return api.Item{}, err
		}
		described.Windows[name] = standing
	}
	return described, nil
}

func (r reader) listCurrentRankings() (names []string) {
	today := r.Calendar.BucketOf(r.Now)
	isCurrent := func(w *boardWindow) bool {
		return !w.isSeason() || w.charts.Window.Extent().Has(today) && r.checkReadable(w, w.charts.Window.Extent()) == nil
	}
	for _, w := range r.windows {
		if isCurrent(w) {
			names = append(names, w.Name)
		}
	}
	for _, f := range r.Formulas {
		if isCurrent(r.windows[f.WindowIndex]) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (l *listing) getStanding(itemRow uint32) (api.Standing, error) {
	if err := l.open(cursorPin{}); err != nil {
		return api.Standing{}, err
	}
	row, isKnown := itemRow, true
	if l.scope.dimension != nil {
		row, isKnown = l.scope.dimension.FindPair(itemRow, l.value)
	}
	if !isKnown {
		row = zset.None
	}
	scorer := l.list.list.Scorer
	key, _ := scorer.Key(row)
	standing := api.Standing{Score: scorer.Format(key), Counts: l.getCounts(scorer, row)}
	rankCount := 0
	if l.list.whole != nil {
		rankCount = rank.AllRanks
	}
	for {
		view, err := l.openView(rankCount)
		if errors.Is(err, errCacheFull) { // the head is current, and lists the row
			standing.Rank, standing.Total = api.Rank(l.list.head.ScanPosition(row)+1), l.list.head.Total()
			return standing, nil
		} else if err != nil {
			return standing, err
		}
		offset, isListed := view.FindOffset(row)
		if view.RequiredRanks != 0 {
			rankCount = view.RequiredRanks
			continue
		}
		if isListed {
			standing.Rank = api.Rank(offset + 1)
		}
		standing.Total = view.Total()
		return standing, nil
	}
}
