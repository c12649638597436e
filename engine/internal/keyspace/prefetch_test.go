package keyspace

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rankd/rankd/engine/command"
)

// generateMixedRuns gives runs of ranks in z, with other commands ever more rarely among them.
func generateMixedRuns(r *rand.Rand) (lines []string) {
	ranks := []string{"ZREVRANK z m%d", "ZRANK z m%d", "ZRANK z m%d WITHSCORE", "ZRANK z n%d", "ZRANK z m%d WRONG", "ZRANK z m%d 1 2"}
	others := []string{
		"ZINCRBY z 7 m%d", "ZINCRBY z -9 m%d", "ZREM z m%d", "ZADD z 1 n%d", "ZADD z CH 2 n%d", "ZINCRBY z x m%d",
		"ZRANK other m%d", "ZRANK string m%d", "ZRANK none m%d", "ZSCORE z m%d", "ZREMRANGEBYSCORE z %[1]d %[1]d",
	}
	for i := range 2000 {
		from := ranks
		if r.IntN(1+i/20) == 0 {
			from = others
		}
		lines = append(lines, fmt.Sprintf(from[r.IntN(len(from))], r.IntN(200)))
	}
	return lines
}

func TestARunOnALargeSetAnswersAsSingleCommandsDo(t *testing.T) {
	batched, unbatched, r := newTestKeyspace(t), newTestKeyspace(t), rand.New(rand.NewPCG(1, 1))
	for _, s := range []*testKeyspace{batched, unbatched} {
		s.fill("z", minPrefetchSetSize+1000)
		s.fill("other", minPrefetchSetSize)
		s.do("SET", "string", 1)
	}
	// Each round has a transaction boundary after every so many commands.
	for _, transactionLength := range []int{1, 7, 100_000} {
		lines := generateMixedRuns(r)
		if transactionLength > len(lines) { // one transaction, whose ranks prove long in the middle of a run
			for i := range longReadSize {
				lines = append(lines, fmt.Sprint("ZRANK z m", i))
			}
			lines = append(lines, "ZREM z m300", "ZRANK z m301", "ZRANK z m300")
		}
		var b command.Request
		for i, line := range lines {
			b.Join(batched.newScriptRequest(line))
			if (i+1)%transactionLength == 0 {
				b.EndTransaction()
			}
		}
		replies, err := batched.Apply(b.Bytes(), batched.now, 7)
		batched.must(err)
		if len(replies.replies) != len(lines) || (countViews(replies) > 0) != (transactionLength > len(lines)) {
			t.Fatalf("%d replies to %d commands, and %d views", len(replies.replies), len(lines), countViews(replies))
		}
		for i, got := range replies.Finish() {
			unbatched.expect(lines[i], fmt.Sprint(got.Value()))
		}
	}
}

func TestPrefetchedRanksDoNotOutliveTheSet(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("z", minPrefetchSetSize)
	s.do("PEXPIRE", "z", 1)
	ranks := s.newScriptRequest("ZRANK z m1", "ZRANK z m2")
	for _, expected := range []command.Kind{command.Int, command.Nil} {
		replies, err := s.Read(ranks.Bytes(), s.now)
		s.must(err)
		if replies[0].Kind() != expected || replies[1].Kind() != expected || s.SawExpiredKey() != (expected == command.Nil) {
			t.Errorf("got %v and %v, expected kind %d", replies[0].Value(), replies[1].Value(), expected)
		}
		s.now += 2
	}
	if replies := s.apply(s.newScriptRequest("ZRANK z m5", "ZADD z 1 m5", "ZRANK z m5")); replies[0].Kind() != command.Nil || replies[2].Value() != int64(0) {
		t.Errorf("in an expired set and then a new one, the ranks are %v and %v", replies[0].Value(), replies[2].Value())
	}
}
