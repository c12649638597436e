package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/rankd/rankd/engine"
)

// A board is one ranking on the trial's side, and the recount of all it was sent.
// On Valkey it is the minimal equivalent: a sorted set for each window,
// and a pipelined ZINCRBY on each for every event.
type board struct {
	*trial
	name     string
	handle   *engine.Board // on the Go sides
	script   string        // on Valkey, the hash of a script that replaces ZINCRBY
	expected referenceScores
}

// newStandardDefinition is three weighted types with day, 7d, 30d and all, and any more windows.
func newStandardDefinition(more ...string) engine.Definition {
	def := engine.Definition{
		Timezone: "UTC",
		Events:   map[string]engine.EventType{},
		Windows:  append([]string{"day", "7d", "30d", "all"}, more...),
	}
	for kind, name := range types {
		def.Events[name] = engine.EventType{Weight: new(float64(weights[kind]))}
	}
	return def
}

func (t *trial) newBoard(name string, def engine.Definition) *board {
	b := &board{trial: t, name: name, expected: make(referenceScores, t.size)}
	if t.db != nil {
		b.handle = t.db.Board(name)
		check(b.handle.Define(t.ctx, def))
	} else if !t.isValkey() {
		t.servers[0].fetch("PUT", b.formatPath(""), def, nil)
	}
	return b
}

func (b *board) formatPath(rest string) string { return "/v1/boards/" + b.name + rest }

// advance moves rankd's clock. Valkey has none: its day is in the key names.
func (t *trial) advance(d time.Duration) {
	t.now = t.now.Add(d)
	if t.db != nil {
		check(t.db.SetClock(t.ctx, t.now))
	} else if !t.isValkey() {
		t.servers[0].fetch("PUT", "/v1/clock", map[string]time.Time{"now": t.now}, nil)
	}
}

func formatDate(t time.Time) string { return t.Format(time.DateOnly) }

func (e event) toAPI() engine.Event {
	out := engine.Event{Item: formatItem(e.item), Type: types[e.kind]}
	if e.id != 0 {
		out.ID = "e" + strconv.Itoa(int(e.id))
	}
	if e.actor != 0 {
		out.Actor = "u" + strconv.Itoa(int(e.actor))
	}
	if e.value != 0 {
		out.Type, out.Value = "", json.Number(strconv.Itoa(int(e.value)))
	}
	if e.country != 0 {
		out.Dimensions = map[string]string{"country": strconv.Itoa(int(e.country)), "device": strconv.Itoa(int(e.country) % deviceCount)}
	}
	if e.tag != 0 {
		out.Tags = []string{formatTag(e.tag)}
	}
	return out
}

func formatTag(tag int32) string { return "author:" + strconv.Itoa(int(tag)) }

// encodeWrites makes a request of every size events, on two cores.
func (b *board) encodeWrites(events []event, size int) []request {
	chunks := slices.Collect(slices.Chunk(events, size))
	requests := make([]request, len(chunks))
	encodeFrom := func(first int) {
		for i := first; i < len(chunks); i += 2 {
			requests[i] = b.encodeWrite(chunks[i])
		}
	}
	runConcurrently(func() { encodeFrom(0) }, func() { encodeFrom(1) })
	return requests
}

// truncateForValkey drops the events that Valkey cannot reach in d, since encoding them would take longer than d.
func (b *board) truncateForValkey(events []event, d time.Duration) []event {
	const maxBatchesPerSecond = 150
	if !b.isValkey() {
		return events
	}
	return events[:min(len(events), batchSize*(1+int(maxBatchesPerSecond*d.Seconds())))]
}

func (b *board) encodeWrite(events []event) (r request) {
	batch := make([]engine.Event, len(events))
	for i, e := range events {
		batch[i] = e.toAPI()
	}
	switch {
	case b.db != nil:
		return request{call: func() { must(b.handle.Record(b.ctx, batch...)) }}
	case !b.isValkey():
		return encodeHTTP("POST", b.formatPath("/events"), must(json.Marshal(batch)))
	}
	keys := []string{formatDate(b.now), "7d", "30d", "all"}
	args := append([]string{"EVALSHA", b.script, "4"}, keys...)
	for i, e := range batch {
		weight := strconv.Itoa(weights[events[i].kind])
		if b.script != "" {
			args = append(args, e.ID, e.Type, e.Actor, e.Item, weight)
			continue
		}
		for _, key := range keys {
			if e.Value != "" {
				r.add("ZADD", key, "GT", string(e.Value), e.Item)
				continue
			}
			r.add("ZINCRBY", key, weight, e.Item)
			for name, value := range e.Dimensions {
				r.add("ZINCRBY", key+name+":"+value, weight, e.Item)
			}
		}
	}
	if b.script != "" {
		r.add(args...)
	}
	if b.nodes > 1 {
		r.add("WAITAOF", "1", "1", "0") // synced on a majority, as with Raft
	}
	return r
}

// fill records each event once, untimed.
func (b *board) fill(events []event) {
	for chunk := range slices.Chunk(events, 100*batchSize) {
		b.sendAll(b.encodeWrites(chunk, batchSize)...)
	}
	b.expected.add(events, len(events))
}

// newStreamLoad returns a load of the events, and a function to call after each run of
// it, which brings the recount up to date.
func (b *board) newStreamLoad(events []event, size, conns int) (l *load, recount func()) {
	l = &load{requests: b.encodeWrites(events, size), connectionCount: conns}
	return l, func() { b.expected.add(events, l.sent*size) }
}

// recordOnce sends batches on 4 connections until the events or the duration run
// out. It returns events a second, and the events that were sent.
func (b *board) recordOnce(events []event, duration time.Duration) (rate float64, sent []event) {
	l := &load{requests: b.encodeWrites(b.truncateForValkey(events, duration), batchSize), connectionCount: 4, once: true}
	b.measureRate(l, duration)
	sent = events[:min(l.sent*batchSize, len(events))]
	return float64(len(sent)) / l.elapsed.Seconds(), sent
}

// whileWriting runs f beside a steady 10,000 events a second.
func (b *board) whileWriting(f func()) {
	l, recount := b.newStreamLoad(b.generateSkewed(b.getMinStreamLength()), 10, 1)
	l.interval = time.Millisecond
	b.runWithLoad(l, f)
	recount()
}

func (b *board) formatTopPath(q engine.Query) string {
	v := url.Values{"item": q.Items, "exclude_item": q.ExcludeItems}
	for name, value := range map[string]string{
		"window": q.Window, "tag": q.Tag, "type": q.Type, "from": q.From, "to": q.To, "around": q.Around,
		"dimension": q.Dimension, "group_by": q.GroupBy, "limit_per": q.LimitPer, "cursor": q.Cursor,
	} {
		if value != "" {
			v.Set(name, value)
		}
	}
	if q.Offset > 0 {
		v.Set("offset", strconv.Itoa(q.Offset))
	}
	return b.formatPath("/top?" + v.Encode())
}

// encodeTop asks for a page. Valkey can answer only for a window, a dimension value or a range of days.
func (b *board) encodeTop(q engine.Query) (r request) {
	switch {
	case b.db != nil:
		return request{call: func() { must(b.handle.Top(b.ctx, q)) }}
	case !b.isValkey():
		return encodeHTTP("GET", b.formatTopPath(q), nil)
	case q.From != "":
		q.Window = "range"
		r.add(makeUnionOfDays(q.Window, must(time.Parse(time.DateOnly, q.From)), must(time.Parse(time.DateOnly, q.To)))...)
	}
	r.add("ZREVRANGE", q.Window+q.Dimension, "0", "9", "WITHSCORES")
	return r
}

func makeUnionOfDays(dest string, from, to time.Time) []string {
	args := []string{"ZUNIONSTORE", dest, strconv.Itoa(int(to.Sub(from) / day))}
	for ; from.Before(to); from = from.Add(day) {
		args = append(args, formatDate(from))
	}
	return args
}

// readEntries sends the request of encodeTop, and returns its entries.
func (b *board) readEntries(q engine.Query) []scoredItem {
	if b.isValkey() {
		r := b.encodeTop(q)
		return parsePairs(b.servers[0].roundTrip(r)[r.commands-1:])
	}
	return toScoredItems(b.readPage(q).Entries)
}

// readPage is for rankd's sides only.
func (b *board) readPage(q engine.Query) *engine.Page {
	if b.db != nil {
		return must(b.handle.Top(b.ctx, q))
	}
	page := new(engine.Page)
	b.servers[0].fetch("GET", b.formatTopPath(q), nil, page)
	return page
}

func toScoredItems(entries []engine.Entry) (items []scoredItem) {
	for _, e := range entries {
		items = append(items, scoredItem{e.Item, e.Score.String()})
	}
	return items
}

func parsePairs(values []string) (entries []scoredItem) {
	for pair := range slices.Chunk(values, 2) {
		entries = append(entries, scoredItem{pair[0], pair[1]})
	}
	return entries
}

const weekWindow = "7d"

// encodeRank asks for an item's rank in the 7-day window.
func (b *board) encodeRank(item int32) (r request) {
	name := formatItem(item)
	switch {
	case b.db != nil:
		return request{call: func() { must(b.handle.Item(b.ctx, name, engine.ItemQuery{Window: weekWindow})) }}
	case !b.isValkey():
		return encodeHTTP("GET", b.formatPath("/items/"+name+"?window="+weekWindow), nil)
	}
	r.add("ZREVRANK", weekWindow, name, "WITHSCORE")
	return r
}

func (b *board) checkRank(item int32) {
	var got engine.Item
	switch name := formatItem(item); {
	case b.db != nil:
		got = must(b.handle.Item(b.ctx, name, engine.ItemQuery{Window: weekWindow}))
	case !b.isValkey():
		b.servers[0].fetch("GET", b.formatPath("/items/"+name+"?window="+weekWindow), nil, &got)
	default:
		got.Windows = map[string]engine.Standing{weekWindow: {Rank: engine.Rank(1 + must(strconv.Atoi(b.servers[0].roundTrip(b.encodeRank(item))[0])))}}
	}
	expectEqual(fmt.Sprint("the rank of ", formatItem(item)), int(got.Windows[weekWindow].Rank), b.expected.getRank(item))
}

// checkTop compares the 7-day top ten with the reference scores.
func (b *board) checkTop() {
	expectEqual("the top ten", b.readEntries(engine.Query{Window: weekWindow}), b.expected.getTopTen())
}

func expectEqual[T any](description string, got, expected T) {
	expect(fmt.Sprint(got) == fmt.Sprint(expected), "wrong answer for %s: got %v, expected %v", description, got, expected)
}
