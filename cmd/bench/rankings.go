package main

import (
	"runtime"
	"strconv"
	"time"

	"github.com/rankd/rankd/engine"
)

// newFilledBoard returns a standard board on which two fifths of the catalogue have a score.
func (t *trial) newFilledBoard() (*board, []event) {
	b, events := t.newBoard("b", newStandardDefinition()), t.generateUniform(t.size/2)
	if !t.isValkey() {
		b.fill(events)
		return b, events
	}
	b.expected.add(events, len(events))
	for _, key := range []string{formatDate(t.now), "7d", "30d", "all"} {
		t.store(key, b.expected, formatItem)
	}
	return b, events
}

// recordForPhase records events for one phase while the top ten is read every 10 ms, and returns the finished load.
func (b *board) recordForPhase(events []event, size, conns int) *load {
	l, recount := b.newStreamLoad(b.truncateForValkey(events, b.phaseLength), size, conns)
	reader := &load{requests: []request{b.encodeTop(engine.Query{Window: weekWindow})}, connectionCount: 1, interval: 10 * time.Millisecond}
	b.runWithLoad(reader, func() { b.measureRate(l, b.phaseLength) })
	recount()
	b.checkTop()
	return l
}

func measureIngest(t *trial) {
	b, _ := t.newFilledBoard()
	single := b.recordForPhase(t.generateSkewed(t.getStreamLength()/10), 1, 50)
	if t.via != viaVolatile {
		t.reportLoad("Single events", eventsPerSecond, single)
	}
	if t.isValkey() && t.nodes > 1 {
		return // batches on three nodes are compared with a lone Valkey, which is faster
	}
	batchRate := batchSize * b.recordForPhase(t.generateSkewed(t.getStreamLength()), batchSize, 4).getRate()
	if t.via != viaVolatile {
		t.report("Batches, skewed", eventsPerSecond, batchRate)
		t.markHeadline()
	}
	if t.via == viaVolatile || t.side == (side{viaHTTP, 1}) {
		t.report("Single events, Valkey's persistence off", eventsPerSecond, single.getRate())
		t.markHeadline()
		t.report("Batches, Valkey's persistence off", eventsPerSecond, batchRate)
		t.markHeadline()
	}
	if t.via != viaVolatile && !t.summary {
		t.report("Batches, uniform", eventsPerSecond, batchSize*b.recordForPhase(t.generateUniform(t.getStreamLength()), batchSize, 4).getRate())
	}
}

func measureReads(t *trial) {
	b, events := t.newFilledBoard()
	var ranks []request
	for _, e := range events[:min(len(events), 100_000)] {
		ranks = append(ranks, b.encodeRank(e.item))
	}
	conns := 50
	if t.db != nil {
		conns = 1 // readers that never block would starve the writer
	}
	b.whileWriting(func() {
		top := &load{requests: []request{b.encodeTop(engine.Query{Window: weekWindow})}, connectionCount: conns}
		t.measureRate(top, t.phaseLength)
		t.reportLoad("Top ten", readsPerSecond, top)
		t.sendAll(ranks[0]) // builds the whole order, which the tails scenario times
		rank := &load{requests: ranks, connectionCount: conns}
		t.measureRate(rank, t.phaseLength)
		t.reportLoad("An item's rank", readsPerSecond, rank)
	})
	b.checkTop()
	for _, e := range events[:10] {
		b.checkRank(e.item)
	}
}

// measureMonth records 30 days of a tenth of the catalogue each, and advances to the 31st.
func measureMonth(t *trial) {
	b := t.newBoard("b", newStandardDefinition())
	last7, last30 := make(referenceScores, t.size), make(referenceScores, t.size) // as they will stand on the 31st
	for d := range 30 {
		if d > 0 {
			t.advance(day)
		}
		events := t.generateUniform(t.size / 10)
		if t.isValkey() { // summed beforehand, as a rewrite of its log would leave it
			today := make(referenceScores, t.size)
			today.add(events, len(events))
			b.expected.add(events, len(events))
			t.store(formatDate(t.now), today, formatItem)
		} else {
			b.fill(events)
		}
		if d >= 1 {
			last30.add(events, len(events))
		}
		if d >= 24 {
			last7.add(events, len(events))
		}
	}
	if t.isValkey() {
		t.store("all", b.expected, formatItem)
	}
	newLists := func() (lists [2][]scoredItem) {
		for i, days := range []int{7, 30} {
			window, tomorrow := strconv.Itoa(days)+"d", t.now.Add(day)
			if t.isValkey() {
				t.do(makeUnionOfDays(window, tomorrow.AddDate(0, 0, -days), tomorrow)...)
			}
			lists[i] = b.readEntries(engine.Query{Window: window})
		}
		return lists
	}
	newLists()
	if t.db == nil {
		t.report("Memory after a month", megabytes, t.measureMemory()/1e6)
		t.markHeadline()
	}

	var lists [2][]scoredItem
	t.reportTime("Midnight, to the new 7- and 30-day lists", milliseconds, measureDuration(func() {
		t.advance(day)
		lists = newLists()
	}))
	t.markHeadline()
	expectEqual("the new lists", lists, [2][]scoredItem{last7.getTopTen(), last30.getTopTen()})

	t.waitForBackgroundWork()
	startTime := t.restart()
	if t.db != nil {
		b.handle = t.db.Board(b.name)
	}
	all := b.readEntries(engine.Query{Window: "all"})
	t.reportTime("Restart, to the first answer", milliseconds, time.Since(startTime))
	t.markHeadline()
	expectEqual("all time after a restart", all, b.expected.getTopTen())

	if t.summary {
		return
	}
	// No window holds these days now, and nothing has asked for them before.
	t.reportTime("Top ten of a 30-day range", milliseconds, measureDuration(func() {
		all = b.readEntries(engine.Query{From: formatDate(firstDay), To: formatDate(t.now)})
	}))
	expectEqual("the range", all, b.expected.getTopTen())
}

// measureTailLatency finds the longest that a batch waits, at half of full load, across each of
// the operations that might block it.
func measureTailLatency(t *trial) {
	b := t.newBoard("b", newStandardDefinition())
	b.fill(t.generateOnePerItem())
	l, recount := b.newStreamLoad(t.generateSkewed(t.getStreamLength()), batchSize, 4)
	l.interval = time.Duration(float64(time.Second) * float64(l.connectionCount) / (t.measureRate(l, t.phaseLength) / 2))
	recount()
	for _, c := range []struct {
		name string
		do   func()
	}{
		{"a checkpoint", t.waitForCheckpoint},
		{"midnight", func() { t.advance(12 * time.Hour); b.readEntries(engine.Query{Window: weekWindow}) }},
		{"a chart closing", func() { t.advance(time.Hour) }},
		{"a first deep read", func() { b.readEntries(engine.Query{Window: weekWindow, Offset: t.size / 2}) }},
		{"a backup", func() { t.runCLI("backup", t.dataDir+"/backup") }},
	} {
		t.runWithLoad(l, func() {
			t.sleep(t.phaseLength / 8)
			c.do()
			t.sleep(t.phaseLength / 4)
		})
		recount()
		t.reportTime("Longest write across "+c.name, milliseconds, l.maxLatency)
	}
	b.checkTop()
	expect(b.readChart(engine.ChartQuery{Window: "day"}).Final, "the chart did not close")
}

// waitForCheckpoint returns once a checkpoint has been taken from start to end.
func (t *trial) waitForCheckpoint() {
	applied := t.servers[0].getStatus().Applied
	t.waitUntil("a checkpoint", func() {
		t.sleep(50 * time.Millisecond)
		expect(t.servers[0].getStatus().HashIndex > applied, "none since entry %d", applied)
	})
}

// measureInMemory measures what a Go program pays for the engine itself, on one goroutine.
func measureInMemory(t *trial) {
	b, _ := t.newFilledBoard()
	l, recount := b.newStreamLoad(t.generateSkewed(t.getStreamLength()), batchSize, 1)
	t.measureRate(l, t.phaseLength/2) // lets the tables reach their size
	recount()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	t.report("An event in a batch", nanoseconds, 1e9/batchSize/t.measureRate(l, t.phaseLength))
	runtime.ReadMemStats(&after)
	recount()
	t.report("Allocations for a batch of 1,000", count, float64(after.Mallocs-before.Mallocs)/float64(l.sent))
	b.checkTop()

	top := b.encodeTop(engine.Query{Window: weekWindow})
	t.reportTime("A repeated top ten", nanoseconds, t.measureLatency(request{call: func() {
		for range 1000 { // one is too quick for the clock
			top.call()
		}
	}})/1000)
	t.reportTime("Open and close", microseconds, t.measureLatency(request{call: func() { check(must(engine.OpenMemory(nil)).Close()) }}))
}
