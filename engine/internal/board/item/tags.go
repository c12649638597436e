package item

import (
	"iter"
	"slices"
	"strconv"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/codec"
)

// TagList encodes one item's tags as they are logged and stored: each distinct tag behind its length.
type TagList struct {
	Encoded  []byte
	addCount int
}

// Reset empties the list.
func (l *TagList) Reset() { l.Encoded, l.addCount = l.Encoded[:0], 0 }

// Add appends a tag, and returns why it is invalid, or "".
func (l *TagList) Add(tag []byte) (problem string) {
	l.addCount++
	if l.addCount > api.MaxTags {
		return "tags holds more than " + strconv.Itoa(api.MaxTags) + ", the most that an item can have"
	}
	problem = api.CheckText("a tag in tags", tag)
	if problem == "" && !hasTag(l.Encoded, tag) {
		l.Encoded = codec.AppendBytes(l.Encoded, tag)
	}
	return problem
}

// Set replaces the list, and returns the problem of the first invalid tag, or "".
func (l *TagList) Set(tags []string) (problem string) {
	l.Reset()
	for i := 0; i < len(tags) && problem == ""; i++ {
		problem = l.Add([]byte(tags[i]))
	}
	return problem
}

// EachTag yields the tags of an encoded list.
func EachTag(encoded []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := codec.NewReader(encoded); r.More(); {
			if !yield(r.Bytes()) {
				return
			}
		}
	}
}

// hasTag reports whether an encoded list has tag.
func hasTag[T string | []byte](encoded []byte, tag T) bool {
	for r := codec.NewReader(encoded); r.More(); {
		if string(r.Bytes()) == string(tag) {
			return true
		}
	}
	return false
}

// IsTagList reports whether encoded is distinct, non-empty tags.
func IsTagList(encoded []byte) bool {
	r := codec.NewReader(encoded)
	for r.More() {
		tag := r.Bytes()
		rest := r
		r.Require(len(tag) > 0 && !hasTag(rest.Rest(), tag))
	}
	return r.OK()
}

// posting lists the rows that have one tag or dimension value, so that ranking
// them need not scan every row. It may also list rows twice, and former members.
type posting struct {
	rows        []uint32 // never overwritten, since an index may be reading them
	memberCount int32
}

func (p *posting) add(row uint32) {
	p.rows = append(p.rows, row)
	p.memberCount++
}

// remove follows the loss of one member.
func (p *posting) remove(isMember func(row uint32) bool) {
	p.memberCount--
	if len(p.rows) > 2*int(p.memberCount)+16 {
		rows := slices.DeleteFunc(slices.Clone(p.rows), func(row uint32) bool { return !isMember(row) })
		slices.Sort(rows)
		p.rows = slices.Clone(slices.Compact(rows))
	}
}

type tagPosting struct {
	posting
	visibleCount int32 // members that are not hidden
}

// TagsOf returns a row's tags, never nil.
func (t *Table) TagsOf(row uint32) []string {
	tags := []string{}
	for tag := range EachTag(t.Tags.Get(row)) {
		tags = append(tags, string(tag))
	}
	return tags
}

// RowsWithTag returns a superset of the rows that have tag, with duplicates. It is read-only.
func (t *Table) RowsWithTag(tag string) []uint32 {
	if p := t.postings[tag]; p != nil {
		return p.rows
	}
	return nil
}

// TagCount is the number of distinct tags in use.
func (t *Table) TagCount() int { return len(t.postings) }

// AllTags yields each tag that an item has, in no particular order.
func (t *Table) AllTags(includesHidden bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for tag, p := range t.postings {
			if (includesHidden || p.visibleCount > 0) && !yield(tag) {
				return
			}
		}
	}
}

// CountItemsWithTag returns how many items have a tag that is in use.
func (t *Table) CountItemsWithTag(tag string, includesHidden bool) int {
	if includesHidden {
		return int(t.postings[tag].memberCount)
	}
	return int(t.postings[tag].visibleCount)
}

// SetTags replaces a row's tags with an encoded list.
func (t *Table) SetTags(row uint32, encoded []byte) {
	old := t.Tags.Get(row)
	if string(old) == string(encoded) {
		return
	}
	t.countVisible(row, -1)
	t.Tags.set(row, encoded)
	t.addPostings(row, encoded, old)
	for tag := range EachTag(old) {
		if hasTag(encoded, tag) {
			continue
		}
		p := t.postings[string(tag)]
		p.remove(func(row uint32) bool { return hasTag(t.Tags.Get(row), tag) })
		if p.memberCount == 0 {
			delete(t.postings, string(tag))
		}
	}
	t.Changed.Add(row)
}

// addPostings lists a row under those of its tags that are not in old, and counts it as visible under all of them.
func (t *Table) addPostings(row uint32, encoded, old []byte) {
	for tag := range EachTag(encoded) {
		p := t.postings[string(tag)]
		if p == nil {
			if t.postings == nil {
				t.postings = map[string]*tagPosting{}
			}
			p = new(tagPosting)
			t.postings[string(tag)] = p
		}
		if !hasTag(old, tag) {
			p.add(row)
		}
		if !t.IsHidden(row) {
			p.visibleCount++
		}
	}
}

func (t *Table) countVisible(row uint32, delta int32) {
	if t.IsHidden(row) {
		return
	}
	for tag := range EachTag(t.Tags.Get(row)) {
		t.postings[string(tag)].visibleCount += delta
	}
}

// LoadTags restores a chunk that Tags saved.
func (t *Table) LoadTags(key string, r *codec.Reader) {
	t.Tags.load(key, r, func(row uint32, encoded []byte) bool {
		if !t.Has(row) || !IsTagList(encoded) {
			return false
		}
		t.addPostings(row, encoded, nil)
		return true
	})
}
