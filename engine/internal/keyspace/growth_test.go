package keyspace

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestEstimatesBoundTheHeapGrowth(t *testing.T) {
	const count = 20_000
	repeat := func(format string) (lines []string) {
		for i := range count / 10 {
			lines = append(lines, fmt.Sprintf(format, i))
		}
		return lines
	}
	for _, lines := range [][]string{
		{"ZUNIONSTORE out 3 a b a"}, {"ZINTERSTORE out 2 a b"}, {"ZDIFFSTORE out 2 a none"}, {"ZRANGESTORE out a 0 9999"},
		{"ZUNIONSTORE c 1 a", "ZUNIONSTORE d 1 c", "ZRANGESTORE e d 0 -1"},
		{"RENAME a c", "ZUNIONSTORE d 1 c", "RENAME d e", "ZUNIONSTORE d 1 c"},
		append(repeat("ZADD c 1 member:%d"), "ZUNIONSTORE d 1 c", "ZRANGESTORE e c 0 -1"),
		repeat("ZADD set:%d 1 " + strings.Repeat("m", maxSmallName+1)), repeat("RPUSH list:%d a"), repeat("SET key:%d " + strings.Repeat("v", 300)),
	} {
		s := newTestKeyspace(t)
		s.fill("a", count)
		s.fill("b", count/2)
		request := s.newScriptRequest(lines...)
		estimate := EstimateArgumentGrowth(request) + s.EstimateCopies(request, s.now)
		before := measureLiveHeap()
		s.apply(request)
		if growth := int64(measureLiveHeap() - before); estimate < growth || estimate > 8*growth {
			t.Errorf("%.60s: the estimate is %d bytes, and the heap grew by %d", lines[len(lines)-1], estimate, growth)
		}
		runtime.KeepAlive(request)
	}
}

func TestSmallResultsOfLargeSetsHaveSmallEstimates(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("large", 20_000)
	s.fill("small", 10)
	estimate := func(lines ...string) int64 { return s.EstimateCopies(s.newScriptRequest(lines...), s.now) }
	for _, line := range []string{"ZRANGESTORE top large 0 9 REV", "ZINTERSTORE out 2 large small", "ZDIFFSTORE out 2 small large", "ZUNIONSTORE out 0 large", "RENAME small other"} {
		if got := estimate("ZINCRBY large 1 m1", line); got > 4096 {
			t.Errorf("%s has an estimate of %d bytes", line, got)
		}
	}
	once := estimate("ZUNIONSTORE out 1 large")
	if repeated := estimate(slices.Repeat([]string{"ZUNIONSTORE out 1 large"}, 40)...); repeated > 2*once {
		t.Errorf("overwriting one key 40 times has an estimate of %d bytes, and once %d", repeated, once)
	}
	if chained := estimate(slices.Repeat([]string{"ZUNIONSTORE large 2 large small", "ZUNIONSTORE small 2 large small"}, 100)...); chained < once {
		t.Errorf("a chain of unions overflowed to %d bytes", chained)
	}
}

func TestPushToALongListAllocatesAtMostAPage(t *testing.T) {
	s := newTestKeyspace(t)
	s.do(append(splitArgs("RPUSH list"), slices.Repeat(splitArgs("item"), 1<<16)...)...)
	before := measureLiveHeap()
	s.expect("RPUSH list item", "65537")
	if growth := measureLiveHeap() - before; growth > 16<<10 {
		t.Errorf("one item added %d bytes", growth)
	}
}
