package keyspace

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
)

// generateCommand moves values between every form, and across the edges of pages.
func generateCommand(r *rand.Rand) []any {
	pick := func(of ...any) any { return of[r.IntN(len(of))] }
	key := func() any { return fmt.Sprint("k", r.IntN(pick(5, 5, 5, 100).(int))) }
	member := func() any { return fmt.Sprint("m", r.IntN(3000), strings.Repeat("x", 70*(r.IntN(2000)/1999))) }
	repeatArgs := func(argv []any, each ...func() any) []any {
		for range pick(1, 1, 3, 100, 1500).(int) {
			for _, next := range each {
				argv = append(argv, next())
			}
		}
		return argv
	}
	score := func() any { return pick(r.IntN(9), r.NormFloat64(), "-0", "inf") }
	index := func() any { return pick(0, 1, -1, -20, r.IntN(600), -r.IntN(600)) }
	switch r.IntN(20) {
	case 0, 1, 2:
		return repeatArgs([]any{"ZADD", key()}, score, member)
	case 3:
		return []any{"ZINCRBY", key(), score(), member()}
	case 4:
		return repeatArgs([]any{"ZREM", key()}, member)
	case 5:
		return []any{pick("ZREMRANGEBYRANK", "LTRIM", "ZRANGE", "LRANGE"), key(), index(), index()}
	case 6:
		return []any{pick("ZPOPMIN", "ZPOPMAX", "LPOP", "RPOP", "ZRANDMEMBER"), key(), r.IntN(200)}
	case 7:
		return []any{pick("ZUNIONSTORE", "ZINTERSTORE", "ZDIFFSTORE"), key(), 2, key(), key()}
	case 8:
		return []any{"ZRANGESTORE", key(), key(), index(), index(), "REV"}
	case 9, 10:
		return repeatArgs([]any{pick("LPUSH", "RPUSH"), key()}, member)
	case 11:
		return []any{"SET", key(), strings.Repeat("1", pick(0, 1, 1024, 1025).(int)), pick("KEEPTTL", "GET", "NX")}
	case 12:
		return []any{pick("INCR", "PERSIST", "GETDEL", "DEL", "PTTL"), key()}
	case 13:
		return []any{"RENAME", key(), key()}
	case 14:
		return []any{"PEXPIRE", key(), r.IntN(200)}
	case 15:
		return []any{"SCAN", r.IntN(60)}
	case 16:
		return []any{"ZSCAN", key(), r.IntN(2000)}
	case 17:
		return []any{"ZREMRANGEBYRANK", key(), 0, -10}
	}
	if r.IntN(100) == 0 {
		return []any{"FLUSHALL"}
	}
	return []any{"DBSIZE"}
}

// One replica only applies the log. The other also reads, saves and restarts
// at random. Their replies and their chunks must agree to the byte.
func TestRestoringAtRandomPointsChangesNothing(t *testing.T) {
	seeds := uint64(3)
	if os.Getenv("RANKD_SOAK") != "" {
		seeds = 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, reference, restarting := rand.New(rand.NewPCG(seed, 1)), newTestKeyspace(t), newTestKeyspace(t)
			for step := range 1500 {
				reference.now += r.Int64N(5)
				restarting.now = reference.now
				argv := generateCommand(r)
				b := reference.newRequest(argv, generateCommand(r))
				if !bytes.Equal(command.AppendReplies(nil, reference.apply(b)), command.AppendReplies(nil, restarting.apply(b))) {
					t.Fatalf("step %d: the replicas answer %.100s differently", step, fmt.Sprint(argv))
				}
				switch r.IntN(40) {
				case 0:
					reference.Advance(reference.now)
					restarting.Advance(reference.now)
				case 1:
					restarting.restart()
				case 2:
					restarting.check()
				case 3, 4, 5:
					restarting.save()
				default:
					if b := reference.newRequest(generateCommand(r)); !b.Writes() {
						_, err := restarting.Read(b.Bytes(), reference.now+r.Int64N(500))
						restarting.must(err)
					}
				}
			}
			reference.save()
			restarting.save()
			if !maps.Equal(reference.chunks, restarting.chunks) {
				t.Fatal("the replicas' chunks differ")
			}
		})
	}
}

func TestASmallChangeSavesLittle(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("set", 200_000)
	items := []any{"RPUSH", "list"}
	for i := range 200_000 {
		items = append(items, i)
	}
	s.do(items...)
	s.do("SET", "long", strings.Repeat("v", 1<<20))
	s.restart()
	for line, maxChunks := range map[string]int{
		"ZINCRBY set 5 m777": 1, "ZADD set 1 new": 3, "ZREM set m123456": 3, "EXPIRE set 100": 1, "EXPIRE long 100": 1,
		"LPUSH list a": 2, "RPUSH list a": 2, "RPOP list": 2, "LTRIM list 1 -2": 3, "ZRANGE set 0 -1": 0, "ZADD set 9 m9": 0,
	} {
		s.do(splitArgs(line)...)
		if chunks, size := s.save(); chunks > maxChunks || size > 10_000 || chunks == 0 && maxChunks > 0 {
			t.Errorf("%s saved %d chunks of %d bytes, expected at most %d small ones", line, chunks, size, maxChunks)
		}
	}
	s.do("FLUSHALL")
	s.save()
	if len(s.chunks) != 0 {
		t.Errorf("%d chunks outlive their keys", len(s.chunks))
	}
}

func TestEncodingMayRunAfterLaterChanges(t *testing.T) {
	s := newTestKeyspace(t)
	s.fill("set", 1000)
	s.do("SET", "n", 1)
	pending := map[string]func() []byte{}
	s.Save(func(key string, encode func() []byte) { pending[key] = encode })
	s.do("INCR", "n")
	s.do("ZINCRBY", "set", 5, "m1")
	for key, encode := range pending {
		s.chunks[key] = string(encode())
	}
	var err error
	s.Keyspace, err = load(s.chunks)
	s.must(err)
	s.expect("GET n", "1")
	s.expect("ZSCORE set m1", "1")
}

func TestLongNamesAreSavedInParts(t *testing.T) {
	s, long := newTestKeyspace(t), strings.Repeat("n", 3<<20)
	for i := range 3 {
		s.do("ZADD", "set", i, fmt.Sprint(long, i))
		s.do("SET", fmt.Sprint(long, i), i)
	}
	s.restart()
	for key, value := range s.chunks {
		if len(value) > maxPart+1 {
			t.Errorf("chunk %x has %d bytes", key, len(value))
		}
	}
	if s.do("ZRANK", "set", long+"2").Int() != 2 || s.do("DEL", long+"0", long+"1", long+"2").Int() != 3 {
		t.Error("a long name was lost")
	}
	s.expect("ZREMRANGEBYRANK set 0 1", "2")
}

func measureLiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSmallSetsUseLittleMemory(t *testing.T) {
	const keys = 100_000
	s, before := newTestKeyspace(t), measureLiveHeap()
	for i := range keys {
		s.do("ZADD", fmt.Sprint("user:", i), 1, "post:1", 2, "post:2", 3, "post:3")
		if i%2 == 0 {
			s.do("PEXPIRE", fmt.Sprint("user:", i), 1)
		}
	}
	memory := (measureLiveHeap() - before) / keys
	chunks, size := s.save()
	t.Logf("%d bytes a key in memory and %d on disk, in %d chunks", memory, size/keys, chunks)
	if memory > 75 || size/keys > 70 || chunks > keys/keysPerPage {
		t.Error("memory, disk or chunk count is over its limit")
	}
	s.do("FLUSHDB")
	s.save()
	if remaining := measureLiveHeap() - before; remaining > 1<<20 {
		t.Errorf("%d bytes outlive the keys", remaining)
	}
}

func newKeyspaceWithEveryForm(t testing.TB) *testKeyspace {
	s := newTestKeyspace(t)
	for _, line := range []string{"SET s v PXAT 1800000000000", "ZADD z 1.5 a -2 b", "LPUSH l a b"} {
		s.do(splitArgs(line)...)
	}
	long := strings.Repeat("x", 65)
	s.do("SET", "S", strings.Repeat("x", 1025))
	s.do("ZADD", "Z", 1, "a", 2, "b", 3, long)
	s.do("ZREM", "Z", "b")
	s.do("RPUSH", "L", "a", long)
	s.save()
	return s
}

func TestTheStoredBytesNeverChange(t *testing.T) {
	s, long := newKeyspaceWithEveryForm(t), strings.Repeat("x", 65)
	key := func(owner, slot uint32) string { return chunk{owner, slot}.key(0) }
	expected := map[string]string{
		key(0, 0): "\x01" + "\x00\x01\x01s\x80\xa0\xf1\xc2\xb1\x34\x01v" +
			"\x01\x03\x01z\x00\x14\x01b\x00\x00\x00\x00\x00\x00\x00\xc0\x01a\x00\x00\x00\x00\x00\x00\xf8\x3f" +
			"\x02\x05\x01l\x00\xfe\xff\xff\xff\x0f\x02\x01b\x01a" + "\x03\x02\x01S\x00" + "\x04\x04\x01Z\x00\x02" + "\x05\x06\x01L\x00\x00\x02",
		key(4, 0): "\x01" + strings.Repeat("x", 1025),
		key(5, 2): "\x01\x00\x01a\x01\x41" + long,
		key(5, 3): "\x01\x00\x00\x00\x00\x00\x00\xf0\x3f\x00\x00\x00\x00\x00\x00\x08\x40",
		key(6, 1): "\x01\x01a\x41" + long,
	}
	if !maps.Equal(s.chunks, expected) {
		t.Errorf("chunks are %.120q", s.chunks)
	}
	if got := string(s.newRequest(splitArgs("ZINCRBY k 2 a")).Bytes()); got != "\x01\x51\x03\x01k\x012\x01a" {
		t.Errorf("a request is %q", got)
	}
}

func TestDamagedChunksAreRefused(t *testing.T) {
	completeCount := newKeyspaceWithEveryForm(t).chunks
	for key, value := range completeCount {
		damage := map[string]string{"missing": "", "newer": "\x02" + value[1:], "cut": value[:len(value)-1]}
		if key == (chunk{owner: 4}).key(0) {
			delete(damage, "cut") // a string of any length is well formed; the checkpoint's checksum finds this
		}
		for how, damaged := range damage {
			chunks := maps.Clone(completeCount)
			chunks[key] = damaged
			if damaged == "" {
				delete(chunks, key)
			}
			if _, err := load(chunks); !errors.Is(err, api.ErrCorrupt) {
				t.Errorf("chunk %x %s: %v", key, how, err)
			}
		}
	}
}

func BenchmarkSaveRescoredMillion(b *testing.B) {
	s := newTestKeyspace(b)
	s.fill("set", 1_000_000)
	s.save()
	for b.Loop() {
		for page := range uint32(1_000_000/membersPerPage + 1) {
			s.markChunk(getPageChunk(s.entries.getBox(0), page, kindScores))
		}
		s.Save(func(string, func() []byte) {})
	}
}
