package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/rankd/rankd/engine"
)

const hotWindow = "hot6h"

// getTagCount is 10,000 at a million items or more.
func (t *trial) getTagCount() int32 { return int32(min(t.size/100, 10_000)) }

// addTags gives every event its item's one tag.
func (t *trial) addTags(events []event) []event {
	for i := range events {
		events[i].tag = 1 + events[i].item%t.getTagCount()
	}
	return events
}

// filter returns the recount of the items that keep accepts.
func (s referenceScores) filter(keep func(item int32) bool) referenceScores {
	s = slices.Clone(s)
	for item := range int32(len(s)) {
		if !keep(item) {
			s[item] = 0
		}
	}
	return s
}

func (b *board) checkTag(tag int32) {
	expected := b.expected.filter(func(item int32) bool { return 1+item%b.getTagCount() == tag })
	expectEqual("a tag's top ten", b.readEntries(engine.Query{Window: weekWindow, Tag: formatTag(tag)}), expected.getTopTen())
}

// measureViews times the other ways to read a ranking, one at a time, during writes.
func measureViews(t *trial) {
	b, events := t.newBoard("b", newStandardDefinition(hotWindow)), t.addTags(t.generateOnePerItem())
	b.fill(events)
	likes := make(referenceScores, t.size)
	for _, e := range events {
		if types[e.kind] == "like" {
			likes[e.item]++
		}
	}
	expectEqual("most liked", b.readEntries(engine.Query{Window: weekWindow, Type: "like"}), likes.getTopTen())

	var around, friends []request
	queryItems := func(events []event) (q engine.Query) {
		for _, e := range events {
			q.Items = append(q.Items, formatItem(e.item))
		}
		q.Window = weekWindow
		return q
	}
	for chunk := range slices.Chunk(events[:min(t.size, 100_000)], 100) {
		around = append(around, b.encodeTop(engine.Query{Window: weekWindow, Around: formatItem(chunk[0].item)}))
		friends = append(friends, b.encodeTop(queryItems(chunk)))
	}
	b.whileWriting(func() {
		for _, c := range []struct {
			name     string
			requests []request
		}{
			{"Top ten, plain", []request{b.encodeTop(engine.Query{Window: weekWindow})}},
			{"Top ten by tag", []request{b.encodeTop(engine.Query{Window: weekWindow, Tag: formatTag(1)})}},
			{"Top ten by type", []request{b.encodeTop(engine.Query{Window: weekWindow, Type: "like"})}},
			{"Top ten on hot", []request{b.encodeTop(engine.Query{Window: hotWindow})}},
			{"The page around an item", around},
			{"A list of 100 friends", friends},
		} {
			t.reportTime(c.name, microseconds, t.measureLatency(c.requests...))
		}
	})

	b.checkTop()
	b.checkTag(1)
	for i, p := range b.readEntries(engine.Query{Window: hotWindow}) { // the clock is frozen, so nothing has decayed
		got, expected := must(strconv.ParseFloat(p.score, 64)), must(strconv.ParseFloat(b.expected.getTopTen()[i].score, 64))
		expect(got > expected*0.9999 && got < expected*1.0001, "wrong answer for rank %d on hot: got %v, expected %v", i+1, got, expected)
	}
	item := events[0].item
	expect(slices.Contains(b.readEntries(engine.Query{Window: weekWindow, Around: formatItem(item)}), b.expected.getScoredItem(item)), "an item is not on the page around it")
	sorted := slices.SortedFunc(slices.Values(events[:100]), func(x, y event) int { return b.expected.compare(x.item, y.item) })
	var expected []scoredItem
	for _, e := range sorted {
		expected = append(expected, b.expected.getScoredItem(e.item))
	}
	expectEqual("friends", b.readEntries(queryItems(events[:100])), expected)
}

// measureTags finds what tags cost in memory, and what they and a hot window cost writers.
func measureTags(t *trial) {
	plain, events := t.newBoard("plain", newStandardDefinition()), t.generateOnePerItem()
	plain.fill(events)
	before := t.measureMemory()
	plain.fill(t.addTags(events))
	var lists []request
	for tag := range t.getTagCount() {
		lists = append(lists, plain.encodeTop(engine.Query{Window: weekWindow, Tag: formatTag(tag + 1)}))
	}
	t.sendAll(lists...)
	t.report("Memory added by a tag on each item, all "+formatNumber(float64(t.getTagCount()))+" read", megabytes, (t.measureMemory()-before)/1e6)
	plain.checkTag(t.getTagCount())

	without, with := t.newBoard("without", newStandardDefinition()), t.newBoard("with", newStandardDefinition(hotWindow))
	without.fill(t.generateOnePerItem())
	with.fill(events)
	stream := t.generateSkewed(t.getStreamLength())
	base := without.recordForPhase(stream, batchSize, 4).getRate()
	t.report("Batches with hot and tags, against plain", percent, 100*with.recordForPhase(t.addTags(stream), batchSize, 4).getRate()/base)
	with.checkTag(1)
}

// measureChart reads a weekly chart with ten years behind it, in which item 0 is always first.
func measureChart(t *trial) {
	b, q := t.newBoard("b", newStandardDefinition("week")), engine.ChartQuery{Window: "week"}
	b.fill(t.generateOnePerItem())
	for range t.chartWeeks {
		events := t.generateSkewed(300)
		b.fill(append(events, slices.Repeat([]event{{kind: 2}}, len(events)+2)...))
		t.advance(7 * day)
	}
	b.whileWriting(func() {
		t.reportTime("A chart with ten years of weeks", microseconds, t.measureLatency(b.encodeChart(q)))
	})
	got := b.readChart(q)
	expect(len(got.Entries) > 0, "the chart is empty")
	expectEqual("the top of the chart", []any{got.Entries[0].Item, got.Entries[0].Streak, got.Final}, []any{formatItem(0), t.chartWeeks, true})
}

func (b *board) encodeChart(q engine.ChartQuery) request {
	switch b.via {
	case viaGo:
		return request{call: func() { must(b.handle.Chart(b.ctx, q)) }}
	case viaCLI:
		return request{call: func() { b.runCLI("chart", b.name, "--window", q.Window) }}
	}
	return encodeHTTP("GET", b.formatPath("/chart?window="+q.Window), nil)
}

func (b *board) readChart(q engine.ChartQuery) (chart engine.Chart) {
	switch b.via {
	case viaGo:
		chart = must(b.handle.Chart(b.ctx, q))
	case viaCLI:
		check(json.Unmarshal(b.runCLI("chart", b.name, "--window", q.Window, "--json"), &chart))
	default:
		b.servers[0].fetch("GET", b.formatPath("/chart?window="+q.Window), nil, &chart)
	}
	return chart
}
