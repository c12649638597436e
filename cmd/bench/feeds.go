package main

import (
	"bufio"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
)

const countryCount, deviceCount = 50, 3

// measureBestScores keeps each item's greatest value. The values are distinct, so the two tie rules agree.
func measureBestScores(t *trial) {
	def := newStandardDefinition()
	def.Aggregate, def.Events = "max", nil
	b, events := t.newBoard("b", def), t.generateUniform(t.getStreamLength())
	for i, value := range t.rand.Perm(len(events)) {
		events[i].value = int32(value + 1)
	}
	rate, sent := b.recordOnce(events, t.phaseLength)
	t.report("Batches of best scores", eventsPerSecond, rate)
	t.markHeadline()
	for _, e := range sent {
		b.expected[e.item] = max(b.expected[e.item], int(e.value))
	}
	b.checkTop()
}

func measureDimensions(t *trial) {
	def := newStandardDefinition()
	def.Dimensions = []string{"country", "device"}
	b := t.newBoard("b", def)
	rate, sent := b.recordOnce(t.addCountries(t.generateSkewed(t.getStreamLength())), t.phaseLength)
	t.report("Batches with two dimensions", eventsPerSecond, rate)
	t.markHeadline()
	b.expected.add(sent, len(sent))
	b.checkTop()
	b.checkCountry(sent)
}

func (t *trial) addCountries(events []event) []event {
	for i := range events {
		events[i].country = 1 + t.rand.Int32N(countryCount)
	}
	return events
}

// checkCountry compares the top ten of country 1 with a recount of events.
func (b *board) checkCountry(events []event) {
	events = slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.country != 1 })
	expected := make(referenceScores, b.size)
	expected.add(events, len(events))
	expectEqual("a country's top ten", b.readEntries(engine.Query{Window: weekWindow, Dimension: "country:1"}), expected.getTopTen())
}

// measureFeeds times formulas, filters, groups and cursors, one read at a time, during writes.
func measureFeeds(t *trial) {
	def := newStandardDefinition()
	def.Dimensions = []string{"country", "device"}
	def.Formulas = map[string]api.Formula{"front": {Window: "all", Score: "score / pow(age_hours + 2, 1.8)"}}
	b, events := t.newBoard("b", def), t.addCountries(t.addTags(t.generateOnePerItem()))
	b.fill(events)
	front, unread := engine.Query{Window: "front"}, engine.Query{Window: weekWindow}
	for _, e := range events[:200] {
		unread.ExcludeItems = append(unread.ExcludeItems, formatItem(e.item))
	}
	b.whileWriting(func() {
		deepCursor := b.readPage(engine.Query{Window: weekWindow, Offset: t.size / 2}).Next
		for _, read := range []struct {
			name  string
			query engine.Query
		}{
			{"Top ten of a dimension value", engine.Query{Window: weekWindow, Dimension: "country:1"}},
			{"Top ten groups", engine.Query{Window: weekWindow, GroupBy: "author"}},
			{"Top ten with two items an author", engine.Query{Window: weekWindow, LimitPer: "author:2"}},
			{"Top ten less 200 items", unread},
			{"The middle page, by cursor", engine.Query{Window: weekWindow, Cursor: deepCursor}},
			{"Top ten by formula", front},
		} {
			t.reportTime(read.name, microseconds, t.measureLatency(b.encodeTop(read.query)))
		}
		t.markHeadline()
	})
	var durations []time.Duration
	for range 5 {
		t.advance(time.Minute)
		durations = append(durations, measureDuration(func() { b.readEntries(front) }))
	}
	t.reportTime("Re-ranking by age, each minute", milliseconds, median(durations))
	t.markHeadline()

	b.checkCountry(events)
	isSameItem := func(x, y scoredItem) bool { return x.item == y.item }
	expect(slices.EqualFunc(b.readEntries(front), b.expected.getTopTen(), isSameItem), "wrong answer: items of one age are not in order of score")
	groupScores := make([]int, t.getTagCount())
	for item, score := range b.expected {
		groupScores[item%len(groupScores)] += score
	}
	expectEqual("the best group's score", b.readEntries(engine.Query{Window: weekWindow, GroupBy: "author"})[0].score, strconv.Itoa(slices.Max(groupScores)))
	for _, e := range events[:200] {
		b.expected[e.item] = 0
	}
	expectEqual("the top ten less 200 items", b.readEntries(unread), b.expected.getTopTen())
}

// measureWatch measures the time from sending a write until every stream of the top ten shows it.
func measureWatch(t *trial) {
	b, _ := t.newFilledBoard()
	streams := make([]*bufio.Reader, min(t.size/10, 5000))
	for i := range streams {
		c := dial(t.servers[0].http)
		defer c.close()
		must(c.socket.Write([]byte("GET " + b.formatTopPath(engine.Query{Window: weekWindow}) + " HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n")))
		response := must(http.ReadResponse(c.in, nil)) //nolint:bodyclose // closing the socket ends it
		expectEqual("a stream's status", response.StatusCode, http.StatusOK)
		streams[i] = bufio.NewReader(response.Body)
	}
	var durations []time.Duration
	for item := range int32(3) {
		events := slices.Repeat([]event{{item: item}}, batchSize) // enough to enter the top ten
		write := b.encodeWrite(events)
		b.expected.add(events, len(events))
		entry := `"item":"` + formatItem(item) + `","score":` + b.expected.getScoredItem(item).score
		durations = append(durations, measureDuration(func() {
			t.sendAll(write)
			for _, stream := range streams {
				for line := ""; !strings.Contains(line, entry); {
					line = must(stream.ReadString('\n'))
				}
			}
		}))
	}
	t.reportTime("A write, until "+formatNumber(float64(len(streams)))+" streams show it", milliseconds, median(durations))
}
