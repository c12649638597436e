package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	pipeline = 32
	setConns = 50
)

// formatMember names n as valkey-benchmark expands m:__rand_int__.
func formatMember(n int32) string { return fmt.Sprintf("m:%012d", n) }

// encodeCommands makes one request of the commands, on any side.
func (t *trial) encodeCommands(cmds ...[]string) (r request) {
	switch t.via {
	case viaGo:
		raw := make([][][]byte, len(cmds))
		for i, cmd := range cmds {
			for _, arg := range cmd {
				raw[i] = append(raw[i], []byte(arg))
			}
		}
		return request{call: func() { must(t.db.Exec(t.ctx, raw)) }}
	case viaHTTP:
		return encodeHTTP("POST", "/v1/commands", must(json.Marshal(cmds)))
	}
	for _, cmd := range cmds {
		r.add(cmd...)
	}
	return r
}

// do runs one command and returns the strings and numbers of its reply.
func (t *trial) do(args ...string) []string {
	switch t.via {
	case viaGo:
		boxed := make([]any, len(args))
		for i, arg := range args {
			boxed[i] = arg
		}
		return flatten(must(t.db.Do(t.ctx, boxed...)))
	case viaHTTP:
		var response struct{ Result any }
		t.servers[0].fetch("POST", "/v1/commands", args, &response)
		return flatten(response.Result)
	}
	return t.servers[0].roundTrip(t.encodeCommands(args))
}

func flatten(reply any) (values []string) {
	switch v := reply.(type) {
	case []any:
		for _, part := range v {
			values = append(values, flatten(part)...)
		}
		return values
	case float64:
		return []string{strconv.FormatFloat(v, 'f', -1, 64)}
	}
	return []string{fmt.Sprint(reply)}
}

// store adds the listed items of scores to a sorted set, in scattered order, untimed.
func (t *trial) store(key string, scores referenceScores, name func(int32) string) {
	var items []int32
	for item := range int32(len(scores)) {
		if scores[item] > 0 {
			items = append(items, item)
		}
	}
	// Only some sides call this, so it must not draw from the workload's generator.
	rand.New(rand.NewPCG(t.seed, 1)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	var requests []request
	for chunk := range slices.Chunk(items, batchSize) {
		args := []string{"ZADD", key}
		for _, item := range chunk {
			args = append(args, strconv.Itoa(scores[item]), name(item))
		}
		requests = append(requests, t.encodeCommands(args))
	}
	t.sendAll(requests...)
}

// fillSet stores a member for each item in the set "z".
func (t *trial) fillSet() referenceScores {
	scores := make(referenceScores, t.size)
	for i := range scores {
		scores[i] = 1 + t.rand.IntN(1000)
	}
	t.store("z", scores, formatMember)
	return scores
}

// measureLargeSet increments and ranks random members of one set, 32 commands a request.
func measureLargeSet(t *trial) {
	scores := t.fillSet()
	for range 10 {
		item := t.rand.Int32N(int32(t.size))
		expectEqual("ZREVRANK", t.do("ZREVRANK", "z", formatMember(item))[0], strconv.Itoa(scores.getRank(item)-1))
	}
	t.waitForBackgroundWork()
	rate, _ := t.benchmarkCommand("ZREVRANK", "z")
	t.report("ZREVRANK", commandsPerSecond, rate)
	t.markHeadline()
	rate, sent := t.benchmarkCommand("ZINCRBY", "z", "1")
	t.report("ZINCRBY", commandsPerSecond, rate)
	t.markHeadline()

	added := 0
	for _, score := range scores {
		added -= score
	}
	for from := 0; from < t.size; from += 100_000 {
		for _, p := range parsePairs(t.do("ZRANGE", "z", strconv.Itoa(from), strconv.Itoa(from+99_999), "WITHSCORES")) {
			added += must(strconv.Atoi(p.score))
		}
	}
	// valkey-benchmark may have a pipeline in flight on each connection when it stops.
	expect(added >= sent && added <= sent+setConns*pipeline, "wrong answer: %d increments added up to %d", sent, added)
}

// benchmarkCommand runs a command with a random member as its last argument for about one
// phase. It returns commands a second, and how many were sent.
func (t *trial) benchmarkCommand(args ...string) (rate float64, sent int) {
	if t.isValkey() || t.via == viaRedis {
		expectedRate := map[string]float64{viaValkey: 150_000, viaRedis: 500_000}[t.via]
		sent = pipeline * (1 + int(t.phaseLength.Seconds()*expectedRate/pipeline))
		out := t.runProgram(slices.Concat([]string{
			"valkey-benchmark", "-h", loopback, "-p", getPort(t.servers[0].redis), "--csv", "--seed", fmt.Sprint(t.seed),
			"-c", fmt.Sprint(setConns), "-P", fmt.Sprint(pipeline), "-r", fmt.Sprint(t.size), "-n", fmt.Sprint(sent),
		}, args, []string{"m:__rand_int__"})...)
		records := must(csv.NewReader(bytes.NewReader(out)).ReadAll())
		return must(strconv.ParseFloat(records[len(records)-1][1], 64)), sent
	}
	l := &load{connectionCount: setConns}
	for events := range slices.Chunk(t.generateUniform(t.getStreamLength()/2/pipeline*pipeline), pipeline) {
		var cmds [][]string
		for _, e := range events {
			cmds = append(cmds, append(slices.Clip(args), formatMember(e.item)))
		}
		l.requests = append(l.requests, t.encodeCommands(cmds...))
	}
	return t.measureRate(l, t.phaseLength) * pipeline, l.sent * pipeline
}

// measureUnion joins 30 sets that each hold a random tenth of the catalogue.
func measureUnion(t *trial) {
	args, expected := []string{"ZUNIONSTORE", "z", "30"}, make(referenceScores, t.size)
	for i := range 30 {
		scores := make(referenceScores, t.size)
		for remaining := t.size / 10; remaining > 0; {
			if item := t.rand.IntN(t.size); scores[item] == 0 {
				scores[item] = 1 + t.rand.IntN(100)
				expected[item] += scores[item]
				remaining--
			}
		}
		args = append(args, "s"+strconv.Itoa(i))
		t.store(args[len(args)-1], scores, formatItem)
	}
	t.sleep(t.phaseLength / 2)
	var times []time.Duration
	for start := time.Now(); len(times) == 0 || time.Since(start) < t.phaseLength/8; {
		times = append(times, measureDuration(func() { t.do(args...) }))
	}
	t.reportTime("ZUNIONSTORE of 30 sets", milliseconds, median(times))
	expectEqual("the union", parsePairs(t.do("ZREVRANGE", "z", "0", "9", "WITHSCORES")), expected.getTopTen())
}

// measureChurn measures the memory of a set when full, and again after every member has been replaced.
func measureChurn(t *trial) {
	empty := t.measureMemory()
	t.fillSet()
	t.report("Memory a member", bytesEach, (t.measureMemory()-empty)/float64(t.size))
	var requests []request
	for old := range slices.Chunk(t.rand.Perm(t.size), batchSize) {
		rem, add := []string{"ZREM", "z"}, []string{"ZADD", "z"}
		for _, n := range old {
			rem = append(rem, formatMember(int32(n)))
			add = append(add, strconv.Itoa(1+t.rand.IntN(1000)), formatMember(int32(t.size+n)))
		}
		requests = append(requests, t.encodeCommands(rem, add))
	}
	t.sendAll(requests...)
	t.report("Memory a member after churn", bytesEach, (t.measureMemory()-empty)/float64(t.size))
	expectEqual("ZCARD", t.do("ZCARD", "z")[0], strconv.Itoa(t.size))
}

// measureSmallSets measures the memory of the whole server with a three-member set for every ten items.
func measureSmallSets(t *trial) {
	var requests []request
	for users := range slices.Chunk(t.rand.Perm(t.size/10), batchSize) {
		var cmds [][]string
		for _, n := range users {
			user := int32(n)
			cmds = append(cmds, []string{"ZADD", "user:" + strconv.Itoa(n), "1", formatItem(user), "2", formatItem(user + 1), "3", formatItem(user + 2)})
		}
		requests = append(requests, t.encodeCommands(cmds...))
	}
	t.sendAll(requests...)
	t.report("Memory with a three-member set for every ten items", megabytes, t.measureMemory()/1e6)
	t.markHeadline()
	expectEqual("DBSIZE", t.do("DBSIZE")[0], strconv.Itoa(t.size/10))
	expectEqual("a small set", t.do("ZRANGE", "user:7", "0", "-1"), []string{formatItem(7), formatItem(8), formatItem(9)})
}
