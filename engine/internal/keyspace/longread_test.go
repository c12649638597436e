package keyspace

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rankd/rankd/engine/command"
)

// longReadSize is enough members, items or keys to make a read of them all long.
const longReadSize = longReadCost/stepCost + 1

// newLargeKeyspace has a key of every form, and one of each kind that is long to read.
func newLargeKeyspace(t *testing.T) *testKeyspace {
	s := newKeyspaceWithEveryForm(t)
	s.fill("a", longReadSize)
	s.fill("b", 1000)
	s.fill("one", 1)
	s.do(append(splitArgs("RPUSH list"), slices.Repeat(splitArgs("x y z"), longReadSize/3+1)...)...)
	s.do("SET", "big", strings.Repeat("v", longReadCost))
	s.do("SET", "n", 1)
	var b command.Request
	for i := range longReadSize {
		b.Join(s.newRequest([]any{"SET", fmt.Sprint("k", i), i}))
	}
	s.apply(&b)
	s.do("DEL", "k5", "k6")
	s.do("PEXPIRE", "k7", 1)
	s.now += 2
	return s
}

// runUnderLock gives the replies to a request that never leaves the lock.
func (s *testKeyspace) runUnderLock(b *command.Request) []byte {
	s.t.Helper()
	replies, err := (&call{ks: s.Keyspace, now: s.now}).runRequest(b.Bytes(), true)
	s.must(err)
	return command.AppendReplies(nil, replies)
}

// begin returns what finishes a read, and whether that was left to do.
func (s *testKeyspace) begin(b *command.Request) (finish func() []byte, isDeferred bool) {
	before := slices.Clone(s.deferredReads)
	replies := s.Begin(NewReads(b), s.now)
	n := len(s.deferredReads)
	return func() []byte { return command.AppendReplies(nil, replies()) }, n > 0 && !slices.Contains(before, s.deferredReads[n-1])
}

func (s *testKeyspace) newScriptRequest(lines ...string) *command.Request {
	s.t.Helper()
	var b command.Request
	for _, line := range lines {
		b.Join(s.newRequest(splitArgs(line)))
	}
	return &b
}

func countViews(replies *Replies) int {
	if replies.deferred == nil {
		return 0
	}
	return len(replies.deferred.views)
}

// changes touch every value of newLargeKeyspace in place, through every kind of mutation.
var changes = []string{
	"ZINCRBY a 5 m7", "ZADD b 1 new", "ZREM Z a", "ZADD z 9 b", "ZPOPMIN z", "LPUSH list new", "RPOP list", "LTRIM L 1 1", "RPOP l",
	"SET s w", "INCR n", "SET big " + strings.Repeat("w", longReadCost), "SET S " + strings.Repeat("w", 1025), "DEL k1 k9", "SET fresh 1", "LPUSH k9 x", "ZADD none 1 m1",
}

func TestEveryKindOfLongReadLeavesTheLock(t *testing.T) {
	s := newLargeKeyspace(t)
	reads := [][]string{
		{"KEYS *"}, {"KEYS nothing"}, {"SCAN 3 COUNT 20000 TYPE string"}, {"SCAN 0 COUNT 999 MATCH *[" + strings.Repeat("q", 999) + "]"},
		{"LRANGE list 0 -1"}, {"ZSCAN a 0 COUNT 99999"}, {"ZSCAN a 0 COUNT 99999 MATCH nothing"}, {"ZREVRANGE a 0 -1 WITHSCORES"},
		{"ZUNION 4 a b z none WEIGHTS 1 2 3 4 WITHSCORES"}, {"ZINTERCARD 2 a a"}, {"ZDIFF 2 a z"}, {"ZRANDMEMBER one -30000"},
		{"GET big"}, {"MGET" + strings.Repeat(" n k1", longReadSize)}, {"ZMSCORE a" + strings.Repeat(" m7", longReadSize)},
		slices.Repeat([]string{"ZSCORE a m7"}, longReadSize), slices.Repeat([]string{"LRANGE list 0 99"}, 300),
	}
	for _, lines := range reads {
		b := s.newScriptRequest(lines...)
		if _, err := s.Read(b.Bytes(), s.now); !errors.Is(err, ErrLong) {
			t.Errorf("Read of %.40s gave %v", lines[0], err)
		}
		expected := s.runUnderLock(b)
		if finish, isDeferred := s.begin(b); !isDeferred || !bytes.Equal(finish(), expected) {
			t.Errorf("%.40s stayed under the lock, or had other replies outside it", lines[0])
		}
		replies, err := s.Apply(b.Bytes(), s.now, 7)
		s.must(err)
		if countViews(replies) != 1 || !bytes.Equal(command.AppendReplies(nil, replies.Finish()), expected) {
			t.Errorf("when logged, %.40s left the lock %d times, or had other replies outside it", lines[0], countViews(replies))
		}
	}
}

func TestALongReadAnswersAsOfItsBeginning(t *testing.T) {
	reads := []string{
		"GET big", "GET s", "GET S", "GET n", "GET k7", "MGET k1 k2 z", "EXISTS k9 fresh s", "TYPE k9", "DBSIZE", "KEYS *", "SCAN 4 COUNT 20 TYPE string",
		"TTL s", "PTTL s", "EXPIRETIME s", "PEXPIRETIME s", "LLEN l", "LRANGE l 0 -1", "LRANGE L 0 -1", "LRANGE list 0 -1",
		"ZCARD b", "ZSCORE z b", "ZMSCORE Z a b", "ZRANK a m8", "ZREVRANK a m8", "ZRANGE z 0 -1", "ZREVRANGE a 0 -1 WITHSCORES",
		"ZRANGEBYSCORE b 1 2", "ZREVRANGEBYSCORE b 2 1", "ZRANGEBYLEX Z - +", "ZREVRANGEBYLEX Z + -", "ZCOUNT b 1 1", "ZLEXCOUNT Z - +",
		"ZRANDMEMBER one -3", "ZRANDMEMBER a -9000000", "ZSCAN a 0 COUNT 99", "ZUNION 3 b z none WITHSCORES", "ZUNION 1 n", "ZUNION 9 a", "ZUNION -1 a",
		"ZINTER 2 a b WITHSCORES", "ZINTERCARD 2 z Z", "ZDIFF 2 Z z",
	}
	for cmd := range command.All() {
		if !cmd.Writes() && !strings.HasPrefix(cmd.Name(), "rankd.") && !slices.ContainsFunc(reads, func(line string) bool { return command.IsKeyword([]byte(strings.Fields(line)[0]), cmd.Name()) }) {
			t.Errorf("%s is not among the reads", cmd.Name())
		}
	}
	s := newLargeKeyspace(t)
	for _, line := range reads { // alone, so that each must name its own keys
		b := s.newScriptRequest("GET big", line)
		if finish, isDeferred := s.begin(b); !isDeferred || !bytes.Equal(finish(), s.runUnderLock(b)) {
			t.Errorf("%s has another reply outside the lock", line)
		}
	}
	for _, first := range []string{"DBSIZE", "ZREMRANGEBYRANK a 0 999", "ZREMRANGEBYRANK z 0 0", "ZREM z b", "LPOP list 9", "LPUSH l c", "RENAME b c", "FLUSHALL"} {
		s := newLargeKeyspace(t)
		b := s.newScriptRequest(reads...)
		other, _ := s.begin(b)
		finish, isDeferred := s.begin(b)
		expected := other()
		s.apply(s.newScriptRequest(first, "ZINCRBY c 1 m1"))
		s.apply(s.newScriptRequest(changes...))
		if !isDeferred || !bytes.Equal(finish(), expected) {
			t.Errorf("the replies changed after %s", first)
		}
	}
}

func TestLongReadsAmongWritesAnswerAsOfTheirPlaces(t *testing.T) {
	s, reference := newLargeKeyspace(t), newLargeKeyspace(t)
	var lines []string
	for range maxViews + 2 {
		lines = append(append(lines, "ZRANGE a 0 -1 WITHSCORES", "LRANGE list 0 -1", "KEYS *", "GET n", "ZRANGE z 0 -1"), changes...)
	}
	b := s.newScriptRequest(lines...)
	replies, err := s.Apply(b.Bytes(), s.now, 7)
	s.must(err)
	expected := reference.runUnderLock(b)
	clear(b.Bytes())
	s.save()
	reference.save()
	if fmt.Sprint(s.chunks) != fmt.Sprint(reference.chunks) {
		t.Error("the writes had another effect")
	}
	s.do("FLUSHALL")
	if countViews(replies) != maxViews || !bytes.Equal(command.AppendReplies(nil, replies.Finish()), expected) {
		t.Errorf("%d runs of reads left the lock, or their replies differ", countViews(replies))
	}
}

func TestDeferredReadsShareTheReplyLimit(t *testing.T) {
	s := newTestKeyspace(t)
	s.do("SET", "big", strings.Repeat("v", 14<<20))
	replies := s.apply(s.newScriptRequest("MGET big big", "INCR n", "MGET big big", "INCR n", "GET big"))
	if replies[0].Len() != 2 || replies[2].Len() != 2 {
		t.Error("the reads that fitted went wrong")
	}
	s.expectError(replies[4], errMaxReply)
}

func TestOnlyAnUnfinishedReadCostsAWriteACopy(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("z", longReadSize)
	for _, readState := range []string{"open", "finished", "dropped"} {
		before := s.entries.getBox(0).paged()
		finish, _ := s.begin(s.newScriptRequest("ZRANGE z 0 -1"))
		switch readState {
		case "finished":
			finish()
		case "dropped":
			finish = nil
		}
		runtime.GC()
		s.do("ZINCRBY", "z", 1, "m1")
		if copied := s.entries.getBox(0).paged() != before; copied != (readState == "open") {
			t.Errorf("the read is %s, and the set was copied: %t", readState, copied)
		}
		runtime.KeepAlive(finish)
	}
	s.expect("ZSCORE z m1", "4")
}

func TestUnfinishedReadsAreBounded(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("z", longReadSize)
	var all []*Replies
	for range 3 * maxDeferredReads {
		replies, err := s.Apply(s.newScriptRequest("ZPOPMIN z", "ZRANGE z 0 -1").Bytes(), s.now, 7)
		s.must(err)
		all = append(all, replies)
	}
	if n := s.countUnfinishedReads(); n != maxDeferredReads {
		t.Errorf("%d deferred reads hold their views", n)
	}
	for i, replies := range all {
		if n := replies.Finish()[1].Len(); n != longReadSize-1-i {
			t.Errorf("read %d saw %d members", i, n)
		}
	}
}

func TestShortReadsStayUnderTheLock(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("z", 10*longReadSize)
	var b command.Request
	for range 300 {
		b.Join(s.newScriptRequest("ZREVRANGE z 0 99"))
		b.EndTransaction()
	}
	if replies, err := s.Read(b.Bytes(), s.now); err != nil || len(replies) != 300 {
		t.Errorf("%d replies: %v", len(replies), err)
	}
	tenth := s.newRequest([]any{"ZRANGE", "z", 1, longReadSize})
	replies, err := s.Apply(tenth.Bytes(), s.now, 7)
	s.must(err)
	if finish, isDeferred := s.begin(tenth); isDeferred || countViews(replies) > 0 || !bytes.Equal(finish(), s.runUnderLock(tenth)) {
		t.Error("a read of a tenth of a set may cost a write a copy of all of it")
	}
}

func TestLongReadEndsTheRequestAtItsTransaction(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("z", longReadSize)
	var b command.Request
	for _, lines := range [][]string{{"ZCARD z"}, {"ZCARD z", "ZRANGE z 0 -1"}, {"ZRANGE z 0 -1"}} {
		b.Join(s.newScriptRequest(lines...))
		b.EndTransaction()
	}
	if replies, err := s.Read(b.Bytes(), s.now); err != nil || len(replies) != 1 {
		t.Errorf("Read gave %d replies, expected those before the long transaction: %v", len(replies), err)
	}
	if replies := s.apply(&b); len(replies) != 3 || replies[2].Len() != longReadSize {
		t.Errorf("Apply gave %d replies, expected those up to the end of the long transaction", len(replies))
	}
	var empty command.Request
	empty.EndTransaction()
	empty.Join(&b)
	if replies := s.Begin(NewReads(&empty), s.now)(); len(replies) != 1 {
		t.Errorf("Begin gave %d replies, expected those of the first transaction that has any", len(replies))
	}
}

func TestALongReadNoticesExpiredKeys(t *testing.T) {
	s := newLargeKeyspace(t)
	for line, expected := range map[string]bool{"GET k7": true, "KEYS z": true, "GET k8": false} {
		s.begin(s.newScriptRequest("GET big", line))
		if s.SawExpiredKey() != expected {
			t.Errorf("after %s, SawExpiredKey = %t", line, !expected)
		}
	}
}

// TestFinishNeedsNoLock is mostly for the race detector.
func TestFinishNeedsNoLock(t *testing.T) {
	s := newLargeKeyspace(t)
	b := s.newScriptRequest("KEYS *", "ZUNION 3 a b z", "LRANGE list 0 -1", "LRANGE l 0 -1", "MGET s S n big")
	expected := s.runUnderLock(b)
	finish, _ := s.begin(b)
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			if !bytes.Equal(finish(), expected) {
				t.Error("the replies changed")
			}
		})
	}
	for range 20 {
		s.apply(s.newScriptRequest(changes...))
		s.save()
	}
	readers.Wait()
}
