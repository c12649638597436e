package board

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/codec"
)

// A cursor is the point in a list after which the next page begins. It is URL-safe base64 of
//
//	list hash 4   varint first day   varint end day   uvarint minute   varint epoch   key 8   name
//
// and needs no state on any node.
type cursor struct {
	pin      cursorPin
	bookmark rank.Bookmark
}

// cursorPin fixes the time of a list across its pages. A zero field means the current time.
type cursorPin struct {
	days   counter.Range
	minute int64 // to which ages are measured
}

func (l *listing) encodeCursor(bookmark rank.Bookmark) string {
	var pin cursorPin
	if l.isPinnable() {
		pin.days = l.buckets
	}
	if l.usesAge {
		pin.minute = cmp.Or(l.pinnedMinute, l.Now/calendar.Minute)
	}
	data := binary.LittleEndian.AppendUint32(nil, hashListParameters(&l.query, l.name))
	data = chunk.AppendInts(data, int64(pin.days.From), int64(pin.days.To))
	data = chunk.AppendInts(chunk.AppendUints(data, pin.minute), bookmark.Epoch)
	return base64.RawURLEncoding.EncodeToString(append(binary.LittleEndian.AppendUint64(data, bookmark.Key), bookmark.Name...))
}

// hashListParameters covers what gives a key its meaning. Filters may change from page to page.
func hashListParameters(q *api.Query, windowName string) uint32 {
	return uint32(xxhash.Sum64String(windowName + "/" + q.Type + "/" + q.GroupBy + "/" + q.Formula))
}

func (l *layout) parseCursor(q *api.Query) (c cursor, err error) {
	if q.Cursor == "" {
		return c, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	r := codec.NewReader(data)
	r.Require(r.Fixed32() == hashListParameters(q, l.getRankingName(q)))
	c.pin = cursorPin{counter.Range{From: readDay(&r), To: readDay(&r)}, int64(r.Uint(api.MaxTime / calendar.Minute))}
	c.bookmark = rank.Bookmark{Epoch: r.Int(), Key: r.Fixed64(), Name: r.Rest()}
	days := c.pin.days
	if err != nil || !r.OK() || !isValidID(c.bookmark.Name) || days != (counter.Range{}) && (days.From == calendar.MinDay || days.From >= days.To) {
		return c, newCursorError(q.Cursor)
	}
	return c, nil
}

func newCursorError(text string) error {
	return newParameterError("cursor %s is not the next of an earlier page of this list", api.Quote(text))
}
