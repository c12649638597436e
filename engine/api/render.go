package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// The responses to the most frequent requests are rendered without reflection,
// which measured six times faster for a page. Tests require the same bytes as
// encoding/json, which renders all other responses.

// JSON returns the page as a line of JSON, and a quoted hash of it that is the
// same on every node. It renders once; the bytes are shared.
func (p *Page) JSON() (body []byte, etag string) {
	p.renderOnce.Do(func() {
		p.body = append(p.appendJSON(make([]byte, 0, p.Size())), '\n')
		p.etag = fmt.Sprintf(`"%016x"`, xxhash.Sum64(p.body))
	})
	return p.body, p.etag
}

// Size estimates the length of the page's JSON.
func (p *Page) Size() int {
	size := 128 + len(p.Next)
	for i := range p.Entries {
		size += p.Entries[i].Size()
	}
	return size
}

// Size estimates the length of the entry's JSON.
func (e *Entry) Size() int { return 48 + len(e.Item) + len(e.Meta) + 16*len(e.Counts) }

func (p *Page) appendJSON(b []byte) []byte {
	b = append(b, '{')
	if p.Window != "" {
		b = append(appendString(b, `"window":`, p.Window), ',')
	}
	if !p.From.IsZero() {
		b = append(appendTime(b, `"from":`, p.From), ',')
	}
	if !p.To.IsZero() {
		b = append(appendTime(b, `"to":`, p.To), ',')
	}
	b = append(appendInt(b, `"total":`, p.Total), `,"entries":[`...)
	for i := range p.Entries {
		b = p.Entries[i].AppendJSON(append(b, separatorAt(i)...))
	}
	b = append(b, ']')
	if p.Next != "" {
		b = appendString(b, `,"next":`, p.Next)
	}
	return append(b, '}')
}

// AppendJSON appends the entry as encoding/json would write it.
func (e *Entry) AppendJSON(b []byte) []byte {
	return e.appendTail(appendCounts(e.appendHead(b), e.Counts))
}

// AppendJSONWithCounts is [Entry.AppendJSON] with counts in place of e.Counts, so that
// a whole ranking needs no map for each entry. types is parallel to counts, and
// holds the sorted names of a board's event types, which need no escapes.
func (e *Entry) AppendJSONWithCounts(b []byte, types []string, counts []int64) []byte {
	b = e.appendHead(b)
	prefix := `,"counts":{"`
	for i, name := range types {
		b = appendInt(append(append(b, prefix...), name...), `":`, counts[i])
		prefix = `,"`
	}
	if len(types) > 0 {
		b = append(b, '}')
	}
	return e.appendTail(b)
}

func (e *Entry) appendHead(b []byte) []byte {
	return appendScore(appendString(appendInt(b, `{"rank":`, e.Rank), `,"item":`, e.Item), e.Score)
}

func (e *Entry) appendTail(b []byte) []byte {
	if len(e.Meta) > 0 {
		b = appendMeta(b, e.Meta)
	}
	return append(b, '}')
}

// AppendJSON appends an item that a board returned, as encoding/json would write it.
func (item *Item) AppendJSON(b []byte) []byte {
	b = appendString(b, `{"item":`, item.Item)
	b = strconv.AppendBool(append(b, `,"hidden":`...), item.Hidden)
	b = append(b, `,"tags":[`...)
	for i, tag := range item.Tags {
		b = appendString(b, separatorAt(i), tag)
	}
	b = append(appendMeta(append(b, ']'), item.Meta), `,"windows":{`...)
	var buffer [4]member[Standing]
	for i, window := range appendSortedMembers(buffer[:0], item.Windows) {
		b = appendString(b, separatorAt(i), window.name)
		if window.value.Rank == 0 {
			b = append(b, `:{"rank":null`...)
		} else {
			b = appendInt(b, `:{"rank":`, int(window.value.Rank))
		}
		b = appendCounts(appendScore(b, window.value.Score), window.value.Counts)
		b = append(appendInt(b, `,"total":`, window.value.Total), '}')
	}
	b = append(b, '}')
	if !item.CreatedAt.IsZero() {
		b = appendTime(b, `,"created_at":`, item.CreatedAt)
	}
	return append(b, '}')
}

// AppendJSON appends the outcome as encoding/json would write it.
func (o *Outcome) AppendJSON(b []byte) []byte {
	if o.Rejected != nil || o.Items != nil || o.BeyondRetain != 0 || o.InFinalCharts != 0 {
		return appendValue(b, *o)
	}
	b = appendInt(b, `{"counted":`, o.Counted)
	b = appendInt(b, `,"undone":`, o.Undone)
	b = appendInt(b, `,"ignored":{"duplicate":`, o.Ignored.Duplicate)
	b = appendInt(b, `,"deleted":`, o.Ignored.Deleted)
	b = appendInt(b, `,"cooldown":`, o.Ignored.Cooldown)
	b = appendInt(b, `,"once":`, o.Ignored.Once)
	b = appendInt(b, `,"nothing_to_undo":`, o.Ignored.NothingToUndo)
	b = appendInt(b, `,"unique":`, o.Ignored.Unique)
	b = appendInt(b, `,"banned":`, o.Ignored.Banned)
	return append(b, "}}"...)
}

func appendScore(b []byte, score json.Number) []byte {
	return append(append(b, `,"score":`...), cmp.Or(score, "0")...)
}

func appendCounts(b []byte, counts map[string]int64) []byte {
	if len(counts) == 0 {
		return b
	}
	b = append(b, `,"counts":{`...)
	var buffer [8]member[int64]
	for i, count := range appendSortedMembers(buffer[:0], counts) {
		b = appendInt(appendString(b, separatorAt(i), count.name), ":", count.value)
	}
	return append(b, '}')
}

// appendMeta relies on meta having been validated and compacted when it was set.
func appendMeta(b []byte, meta json.RawMessage) []byte {
	text := bytes.NewBuffer(append(b, `,"meta":`...))
	json.HTMLEscape(text, meta)
	return text.Bytes()
}

// appendString appends prefix, which is JSON text such as `,"item":`, and then s in quotes.
func appendString(b []byte, prefix, s string) []byte {
	b = append(b, prefix...)
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return appendValue(b, s)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

func appendInt[T int | int64](b []byte, prefix string, n T) []byte {
	return strconv.AppendInt(append(b, prefix...), int64(n), 10)
}

func appendTime(b []byte, prefix string, t time.Time) []byte {
	return append(t.AppendFormat(append(append(b, prefix...), '"'), time.RFC3339Nano), '"')
}

// appendValue panics on a value that has no JSON form.
func appendValue(b []byte, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("api: render %T: %v", value, err))
	}
	return append(b, text...)
}

// separatorAt returns what precedes the array element or object member at index.
func separatorAt(index int) string {
	if index > 0 {
		return ","
	}
	return ""
}

type member[V any] struct {
	name  string
	value V
}

func appendSortedMembers[V any](dst []member[V], object map[string]V) []member[V] {
	for name, value := range object {
		dst = append(dst, member[V]{name, value})
	}
	slices.SortFunc(dst, func(a, b member[V]) int { return cmp.Compare(a.name, b.name) })
	return dst
}
