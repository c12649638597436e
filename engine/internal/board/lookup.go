package board

import (
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/item"
)

const defaultListLimit = 100

// namePager keeps the lowest of the names that follow a cursor: one page, and
// one more to tell whether there is another. Names are not stored in order, so
// each page costs a pass over them.
type namePager struct {
	prefix, after string
	limit         int
	names         []string // ascending
}

func newNamePager(q api.ListQuery) (namePager, error) {
	after, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil {
		return namePager{}, newCursorError(q.Cursor)
	}
	return namePager{prefix: q.Prefix, after: string(after), limit: cmp.Or(q.Limit, defaultListLimit)}, checkLimit(q.Limit)
}

// accepts reports whether name would be on the page as it stands.
func (p *namePager) accepts[T string | []byte](name T) bool {
	return (len(p.names) <= p.limit || string(name) < p.names[p.limit]) && string(name) > p.after &&
		len(name) >= len(p.prefix) && string(name[:len(p.prefix)]) == p.prefix
}

func (p *namePager) add(name string) {
	if i, isFound := slices.BinarySearch(p.names, name); !isFound {
		p.names = slices.Insert(p.names, i, name)
		p.names = p.names[:min(len(p.names), p.limit+1)]
	}
}

// getPage returns the names, never nil, and the cursor of the next page.
func (p *namePager) getPage() (names []string, next string) {
	if len(p.names) > p.limit {
		return p.names[:p.limit], base64.RawURLEncoding.EncodeToString([]byte(p.names[p.limit-1]))
	}
	return append([]string{}, p.names...), ""
}

// itemSearch is the progress of a listing of items or of a dimension's values.
type itemSearch struct {
	namePager
	nextPage int
}

// searchNames passes each name for which matches holds to a namePager, across as many attempts as that takes.
func (r reader) searchNames(names *item.Names, q api.ListQuery, matches func(row uint32) bool) (page []string, next string, err error) {
	if r.itemSearch == nil {
		pager, err := newNamePager(q)
		if err != nil {
			return nil, "", err
		}
		r.itemSearch = &itemSearch{namePager: pager}
	}
	const costPerPage, costPerMatch = 10 * counter.PageRows, 300
	search := r.itemSearch
	for ; search.nextPage < names.PageCount(); search.nextPage++ {
		if r.budget.IsExhausted() {
			return nil, "", ErrYield
		}
		r.budget.Charge(costPerPage)
		for row := range names.Rows(search.nextPage) {
			if !search.accepts(names.Name(row)) {
				continue
			}
			r.budget.Charge(costPerMatch)
			if matches(row) {
				search.add(string(names.Name(row)))
			}
		}
	}
	r.itemSearch = nil
	page, next = search.getPage()
	return page, next, nil
}

// Items returns a page of the board's items.
func (b *Board) Items(read *Read, q api.ItemsQuery) (api.ItemList, error) {
	r := b.beginAttempt(read)
	if err := checkOptionalParameter("q", q.Search); err != nil {
		return api.ItemList{}, err
	}
	search := foldCase(q.Search)
	matches := func(row uint32) bool {
		isHidden := b.items.IsHidden(row)
		return !b.items.IsDeleted(row) && (isHidden && !r.IsRestricted || !isHidden && !q.Hidden) && b.matchesSearch(row, search)
	}
	ids, next, err := r.searchNames(&b.items.Names, api.ListQuery{Limit: q.Limit, Cursor: q.Cursor}, matches)
	list := api.ItemList{Items: []api.ListedItem{}, Next: next}
	for _, id := range ids {
		if row, isKnown := b.items.Find(event.AsBytes(id)); isKnown && matches(row) { // it may have changed since an earlier attempt
			list.Items = append(list.Items, api.ListedItem{Item: id, Hidden: b.items.IsHidden(row), Tags: b.items.TagsOf(row), Meta: b.getMetaObject(row)})
		}
	}
	return list, err
}

// foldCase maps both cases of every letter to one, final sigma included.
func foldCase(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// matchesSearch reports whether an item's id, title or name has search, whose case is folded, in it.
func (b *Board) matchesSearch(row uint32, search string) bool {
	if search == "" || strings.Contains(foldCase(string(b.items.Name(row))), search) {
		return true
	}
	var meta struct {
		Title any `json:"title"`
		Name  any `json:"name"`
	}
	if text := b.items.Meta.Get(row); text == nil || json.Unmarshal(text, &meta, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return false
	}
	title, _ := meta.Title.(string)
	name, _ := meta.Name.(string)
	return strings.Contains(foldCase(title), search) || strings.Contains(foldCase(name), search)
}

// Tags returns a page of the tags in use.
func (b *Board) Tags(read *Read, q api.ListQuery) (api.TagList, error) {
	pager, err := newNamePager(q)
	if err != nil {
		return api.TagList{}, err
	}
	for tag := range b.items.AllTags(!read.IsRestricted) {
		if pager.accepts(tag) {
			pager.add(tag)
		}
	}
	tags, next := pager.getPage()
	list := api.TagList{Tags: make([]api.ListedTag, len(tags)), Next: next}
	for i, tag := range tags {
		list.Tags[i] = api.ListedTag{Tag: tag, Items: b.items.CountItemsWithTag(tag, !read.IsRestricted)}
	}
	return list, nil
}

// DimensionValues returns a page of the values of a dimension.
func (b *Board) DimensionValues(read *Read, name string, q api.ListQuery) (list api.ValueList, err error) {
	r := b.beginAttempt(read)
	s, err := b.getDimension([]byte(name))
	if err != nil {
		return list, err
	}
	list.Values, list.Next, err = r.searchNames(&s.dimension.Values, q, func(uint32) bool { return true })
	return list, err
}
