package main

import "time"

// measureFailover kills the leader three times, and times how long a follower takes to
// acknowledge a write again. The event's id makes it safe to retry.
func measureFailover(t *trial) {
	b, _ := t.newFilledBoard()
	var outages []time.Duration
	for round := range int32(3) {
		e := []event{{item: round, id: round + 1}}
		write, leader := b.encodeWrite(e), t.servers[0]
		t.sleep(time.Duration(t.rand.Int64N(int64(t.phaseLength / 4)))) // at a random phase of the heartbeats
		t.servers = t.servers[1:]
		outages = append(outages, measureDuration(func() {
			leader.kill()
			t.waitUntil("writes to resume", func() { t.sendAll(write) })
		}))
		b.expected.add(e, 1)
		t.launch(leader)
		t.servers = append(t.servers, leader)
		t.waitUntilReady()
		b.checkRank(round)
	}
	b.checkTop()
	t.reportTime("Leader killed, to the next write", milliseconds, median(outages))
}

// measureElections counts the terms that pass under full load with every node up.
func measureElections(t *trial) {
	b, _ := t.newFilledBoard()
	before := t.servers[0].getStatus().Term
	expect(before > 0, "the status has no term")
	l, recount := b.newStreamLoad(t.generateSkewed(t.getStreamLength()), batchSize, 4)
	t.measureRate(l, t.electionPeriod)
	recount()
	b.checkTop()
	t.report("Elections in "+t.electionPeriod.String()+" of full load", count, float64(t.servers[0].getStatus().Term-before))
}
