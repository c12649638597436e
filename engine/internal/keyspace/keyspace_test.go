package keyspace

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
)

// Replies are compared with a real Valkey's in cmd/rankd/internal/resp. The
// tests here are of what that cannot see: time, randomness and limits.

func TestExpiryIsExact(t *testing.T) {
	s := newTestKeyspace(t)
	s.expect("SET a 1 PX 1500", "OK")
	s.expect("ZADD z 1 m", "1")
	s.expect("PEXPIRE z 1500", "1")
	s.expect("TTL a", "2")
	due := s.now + 1501
	s.restart()
	s.now += 1500
	s.Advance(s.now)
	s.expect("PTTL a", "0")
	s.expect("DBSIZE", "2")
	if s.Due() != due {
		t.Errorf("Due = %d, expected %d", s.Due(), due)
	}
	s.now++
	for line, reply := range map[string]string{
		"GET a": "<nil>", "TTL a": "-2", "DBSIZE": "0", "KEYS *": "[]", "SCAN 0": "[0 []]", "ZUNION 1 z": "[]", "EXISTS a z": "0",
	} {
		s.expect(line, reply)
		if _, err := s.Read(s.newRequest(splitArgs(line)).Bytes(), s.now); err != nil || !s.SawExpiredKey() {
			t.Errorf("%s skipped an expired key and did not report it: %v", line, err)
		}
	}
	s.expect("PERSIST a", "0")
	s.expect("LPUSH z new", "1")
	s.expect("TTL z", "-1")
	if _, err := s.Read(s.newRequest(splitArgs("LLEN z")).Bytes(), s.now); err != nil || s.SawExpiredKey() {
		t.Errorf("a live key counts as expired: %v", err)
	}
	s.Advance(s.now)
	if s.Len() != 1 || s.Due() != math.MaxInt64 {
		t.Errorf("after Advance there are %d keys, and Due = %d", s.Len(), s.Due())
	}
}

func TestAdvanceTakesBoundedSteps(t *testing.T) {
	s := newTestKeyspace(t)
	for i := range expiriesPerAdvance + 5 {
		s.do("PSETEX", i, 1, "v")
	}
	for _, remaining := range []int{5, 0} {
		s.Advance(s.now + 2)
		if s.Len() != remaining {
			t.Errorf("%d keys are left, expected %d", s.Len(), remaining)
		}
	}
}

func TestScansReturnEveryStableName(t *testing.T) {
	for _, c := range []struct{ scan, add, remove string }{
		{"SCAN %s COUNT 7", "SET %s v", "DEL %s"},
		{"ZSCAN z %s COUNT 7 NOSCORES", "ZADD z 1 %s", "ZREM z %s"},
	} {
		s, r, seen := newTestKeyspace(t), rand.New(rand.NewPCG(1, 1)), map[string]int{}
		do := func(format string, arg any) command.Reply {
			return s.do(splitArgs(fmt.Sprintf(format, fmt.Sprint(arg)))...)
		}
		for i := range 2000 {
			do(c.add, i)
		}
		for cursor := "0"; len(seen) == 0 || cursor != "0"; {
			page := do(c.scan, cursor).Value().([]any)
			cursor = page[0].(string)
			for _, name := range page[1].([]any) {
				seen[name.(string)]++
			}
			do(c.remove, 2*r.IntN(1000)+1)
			do(c.add, -r.Int())
		}
		for i := 0; i < 2000; i += 2 {
			if n := seen[strconv.Itoa(i)]; n != 1 {
				t.Fatalf("%s returned %d %d times", c.scan, i, n)
			}
		}
	}
}

func TestRemovingDuringAScanEmptiesTheSet(t *testing.T) {
	for _, prefix := range []string{"m", strings.Repeat("m", maxSmallName)} {
		s := newTestKeyspace(t)
		for i := range 1000 {
			s.do("ZADD", "z", "-0", fmt.Sprint(prefix, i))
		}
		for cursor, more := any("0"), true; more; more = cursor != "0" {
			page := s.do("ZSCAN", "z", cursor, "NOSCORES").Value().([]any)
			cursor = page[0]
			if s.do("ZCARD", "z").Int() == 30 {
				s.expect("ZSCORE z "+prefix+"999", "-0") // Valkey's sets never change back, which would lose the sign
			}
			for _, name := range page[1].([]any) {
				s.do("ZREM", "z", name)
			}
		}
		s.expect("ZCARD z", "0")
	}
}

func TestRandomMembersAreFair(t *testing.T) {
	for _, size := range []int{10, 200} {
		s := newTestKeyspace(t)
		s.fill("z", size)
		for _, count := range []int{size / 2, -size / 2} {
			times := map[any]int{}
			for range 2000 {
				s.now++
				picks, distinct := s.do("ZRANDMEMBER", "z", count).Value().([]any), map[any]bool{}
				for _, m := range picks {
					times[m]++
					distinct[m] = true
				}
				if len(picks) != size/2 || count > 0 && len(distinct) != count {
					t.Fatalf("a count of %d gave %v", count, picks)
				}
			}
			for i := range size {
				if n := times[fmt.Sprint("m", i)]; n < 850 || n > 1150 {
					t.Errorf("with a count of %d, m%d came %d times, expected about 1000", count, i, n)
				}
			}
		}
	}
}

func (s *testKeyspace) expectError(r command.Reply, expected commandError) {
	s.t.Helper()
	if err := r.Err(); err == nil || err.Error() != string(expected) {
		s.t.Errorf("got a reply of kind %d and %d bytes (%v), expected %q", r.Kind(), r.Size(), err, expected)
	}
}

func TestRepliesAreBounded(t *testing.T) {
	s, big := newTestKeyspace(t), strings.Repeat("v", 14<<20)
	s.fill("z", 3)
	for _, line := range []string{"ZRANDMEMBER z -9223372036854775807", "ZRANDMEMBER z -4611686018427387903 WITHSCORES", "ZRANDMEMBER z -9000000"} {
		s.expectError(s.do(splitArgs(line)...), errMaxReply)
	}
	s.do("SET", "big", big)
	s.do("RPUSH", "list", big)
	s.do("ZADD", "set", 1, big)
	s.expectError(s.do(splitArgs("MGET big big big big big")...), errMaxReply)

	// Past the limit, a command that would remove data without returning it does nothing, and other writes continue.
	removers := []string{"GETDEL big", "SET big small GET", "GETEX big PXAT 1", "LPOP list", "RPOP list 1", "ZPOPMIN set", "ZPOPMAX set 1", "ZMPOP 1 set MIN"}
	commands := append(slices.Repeat([][]any{splitArgs("GETEX big")}, 4), splitArgs("INCR n"))
	for _, line := range removers {
		commands = append(commands, splitArgs(line))
	}
	commands = append(commands, slices.Repeat([][]any{splitArgs("GET big")}, 100_000)...)
	replies := s.apply(s.newRequest(append(commands, splitArgs("INCR n"))...))
	for _, r := range replies[5 : len(replies)-1] {
		s.expectError(r, errMaxReply)
	}
	if len(replies[3].Bytes()) != len(big) || replies[len(replies)-1].Int() != 2 || len(s.do("GET", "big").Bytes()) != len(big) {
		t.Error("the commands that fitted went wrong, or the string changed")
	}
	s.expect("EXISTS big list set", "3")
}

func TestWorkIsBounded(t *testing.T) {
	s := newTestKeyspace(t)
	s.do("SET", strings.Repeat("a", 100), "v")
	s.expect("KEYS "+strings.Repeat("a*", 50)+"b", "[]") // exponential for a matcher that retries every star
	s.do("SET", strings.Repeat("a", 1<<20), "v")
	s.expectError(s.do("KEYS", "*"+strings.Repeat("a", 1<<19)+"b"), errMaxWork)
	s.expectError(s.do("SCAN", 0, "MATCH", "*["+strings.Repeat("b", 1<<19)+"]"), errMaxWork)

	s.fill("z", 100_000)
	s.do("ZADD", "wide", 1, strings.Repeat("m", 8<<20))
	for _, key := range []any{"z", "wide"} {
		for _, name := range []string{"ZUNIONSTORE", "ZINTERSTORE", "ZDIFFSTORE"} {
			s.expectError(s.do(append([]any{name, "out", 100_000}, slices.Repeat([]any{key}, 100_000)...)...), errMaxWork)
		}
	}
	s.expect("EXISTS out", "0")
}

func TestCopyingIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("takes 256 MiB")
	}
	s := newTestKeyspace(t)
	s.do("ZADD", "wide", 1, strings.Repeat("m", 8<<20))
	replies := s.apply(s.newRequest(slices.Repeat([][]any{splitArgs("ZRANGESTORE copy wide 0 -1")}, 100_000)...))
	if replies[31].Int() != 1 {
		t.Errorf("the last copy within the limit gave %v", replies[31].Value())
	}
	for _, r := range replies[32:] {
		s.expectError(r, errMaxCopied)
	}
}

func TestExpensiveRequestStopsAtATransactionBoundary(t *testing.T) {
	s := newTestKeyspace(t)
	s.do("SET", "big", strings.Repeat("v", yieldAfterBytes))
	var b command.Request
	for range 3 {
		b.Join(s.newRequest(splitArgs("GET big"), splitArgs("INCR n")))
		b.EndTransaction()
	}
	if replies := s.apply(&b); len(replies) != 2 {
		t.Errorf("%d replies, expected those of the first transaction", len(replies))
	}
	s.expect("GET n", "1")
}

func TestUnreadableRequestsAreCorrupt(t *testing.T) {
	s := newTestKeyspace(t)
	for _, packed := range []string{"", "\x02", "\x01\xff\x00", "\x01\x01\x00", "\x01\x01\x01\x05k"} {
		if _, err := s.Apply([]byte(packed), s.now, 0); !errors.Is(err, api.ErrCorrupt) {
			t.Errorf("Apply(%q): %v", packed, err)
		}
	}
	if _, err := s.Read(s.newRequest(splitArgs("INCR n")).Bytes(), s.now); err == nil || s.Len() != 0 {
		t.Error("Read wrote")
	}
}

// FuzzCommands takes commands a line each. Whatever they are, each gets one
// reply, one that is refused changes nothing, and the state survives a restart.
func FuzzCommands(f *testing.F) {
	f.Add("ZADD z GT CH 1 a 2 b\nZRANGE z (1 +inf BYSCORE REV LIMIT 0 1\nZUNIONSTORE Z 2 z Z WEIGHTS 1 inf\nZMPOP 1 Z MIN COUNT 2")
	f.Add("SET s 1 IFEQ v GET PX 5\nRENAME L S\nLTRIM l 1 -1\nKEYS [a-z]*\nZRANDMEMBER Z -3 WITHSCORES\nZREMRANGEBYLEX z - [b\nZSCAN Z 0")
	f.Fuzz(func(t *testing.T, script string) {
		s := newKeyspaceWithEveryForm(t)
		for line := range strings.Lines(script) {
			var b command.Request
			if args, _ := command.Args(splitArgs(line)...); b.Add(args) != nil {
				continue
			}
			s.save()
			replies := s.apply(&b)
			if changed, _ := s.save(); len(replies) != 1 || replies[0].Err() != nil && changed > 0 {
				t.Fatalf("%q gave %d replies and changed %d chunks", line, len(replies), changed)
			}
		}
		s.restart()
	})
}

func FuzzReplies(f *testing.F) {
	s := newKeyspaceWithEveryForm(f)
	f.Add(command.AppendReplies(nil, s.apply(s.newRequest(splitArgs("ZMPOP 1 z MIN"), splitArgs("GET z"), splitArgs("MGET s n"), splitArgs("ZCARD Z")))))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		replies, err := command.ParseReplies(nil, encoded)
		for _, r := range replies {
			r.Value()
		}
		if again := command.AppendReplies(nil, replies); err == nil && string(again) != string(encoded) {
			t.Fatalf("came back as %q", again)
		}
	})
}

func FuzzScoresReadBack(f *testing.F) {
	for _, score := range []float64{0.1, 1e22, 1e23, 5e-324, math.MaxFloat64, -1 << 63, 1.5e-7, math.Inf(-1)} {
		f.Add(math.Float64bits(score))
	}
	f.Fuzz(func(t *testing.T, bits uint64) {
		if score := math.Float64frombits(bits); !math.IsNaN(score) {
			text := command.AppendFloat(nil, score)
			if back, ok := parseScore(text); !ok || math.Float64bits(back) != bits {
				t.Fatalf("%v prints as %s", score, text)
			}
		}
	})
}

func BenchmarkUnionOfSmallSets(b *testing.B) {
	s, r := newTestKeyspace(b), rand.New(rand.NewPCG(1, 1))
	argv := splitArgs("ZUNIONSTORE all 30")
	for day := range 30 {
		key := fmt.Sprint("day:", day)
		for range 100 {
			s.do("ZINCRBY", key, 1+r.IntN(100), fmt.Sprintf("m:%012d", r.IntN(1000)))
		}
		argv = append(argv, key)
	}
	batch := s.newRequest(argv)
	for b.Loop() {
		s.apply(batch)
	}
}

func BenchmarkPipelineOnAMillion(b *testing.B) {
	s, r := newTestKeyspace(b), rand.New(rand.NewPCG(1, 1))
	s.fill("z", 1_000_000)
	for _, line := range []string{"ZINCRBY z 1000 m%d", "ZREVRANK z m%d"} {
		batches := make([]command.Request, 10_000)
		for i := range 32 * len(batches) {
			batches[i/32].Join(s.newRequest(splitArgs(fmt.Sprintf(line, r.IntN(1_000_000)))))
			batches[i/32].EndTransaction()
		}
		b.Run(strings.Fields(line)[0], func(b *testing.B) {
			for i := 0; i < b.N; i += 32 {
				s.apply(&batches[i/32%len(batches)])
			}
		})
	}
}
