package resp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/command"
)

// serverPair are a connection to rankd and one to Valkey.
type serverPair struct {
	t             *testing.T
	rankd, valkey *client
	mismatchCount int
}

func newServerPair(t *testing.T, rankd, valkey string) *serverPair {
	return &serverPair{t: t, rankd: dial(t, rankd), valkey: dial(t, valkey)}
}

func (w *serverPair) assertSameReply(args ...string) bool {
	w.t.Helper()
	return w.assertSameReplies(args)
}

// assertSameReplies sends both servers one pipeline.
func (w *serverPair) assertSameReplies(commands ...[]string) bool {
	w.t.Helper()
	var pipeline strings.Builder
	for _, args := range commands {
		pipeline.WriteString(encode(args...))
	}
	w.rankd.send(pipeline.String())
	w.valkey.send(pipeline.String())
	before := w.mismatchCount
	for _, args := range commands {
		if got, expected := w.rankd.readReply(), w.valkey.readReply(); !areEquivalent(args, got, expected) {
			w.t.Errorf("%.400s\n rankd: %s\nValkey: %s", fmt.Sprintf("%q", args), abbreviate(got), abbreviate(expected))
			w.mismatchCount++
		}
	}
	if w.mismatchCount >= 10 {
		w.t.FailNow()
	}
	return w.mismatchCount == before
}

// areEquivalent is equality, except for what Redis leaves unspecified: the order of keys, random
// picks, and the moment at which each server read its clock.
func areEquivalent(args []string, got, expected string) bool {
	if got == expected || got[0] == '-' || expected[0] == '-' {
		return got == expected
	}
	switch strings.ToUpper(args[0]) {
	case "KEYS", "SCAN", "ZSCAN":
		lines := func(s string) []string { return slices.Sorted(strings.SplitSeq(s, "\r\n")) }
		partial := args[0][0]|0x20 != 'k' && (!slices.Contains(args, "100000") || !slices.Contains(args[1:3], "0"))
		return partial || slices.Equal(lines(got), lines(expected))
	case "ZRANDMEMBER":
		return got[0] == expected[0] && strings.Count(got, "\r\n") == strings.Count(expected, "\r\n")
	case "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME":
		a, _ := strconv.Atoi(strings.TrimSpace(got[1:]))
		b, _ := strconv.Atoi(strings.TrimSpace(expected[1:]))
		tolerance := 30
		if args[0][0]|0x20 == 'p' {
			tolerance *= 1000
		}
		fixed := strings.Contains(strings.ToUpper(args[0]), "TIME") && strings.HasPrefix(expected, ":8000000000")
		return a > 0 && b > 0 && max(a-b, b-a) < tolerance && !fixed
	}
	return false
}

// isUnspecified reports whether Valkey's answer would depend on the random shape
// of its skip list: a range of names in a large set whose scores differ.
func (w *serverPair) isUnspecified(args []string) bool {
	if !strings.Contains(strings.ToUpper(strings.Join(args, " ")), "LEX") {
		return false
	}
	return slices.ContainsFunc(args[1:min(3, len(args))], func(key string) bool {
		return strings.Contains(w.valkey.do("OBJECT", "ENCODING", key), "skiplist") && w.valkey.do("ZCOUNT", key, "0", "0") != w.valkey.do("ZCARD", key)
	})
}

// assertSameState compares a key's type, whole value and expiry.
func (w *serverPair) assertSameState(key string) bool {
	return w.assertSameReplies([]string{"ZRANGE", key, "0", "-1", "WITHSCORES"}, []string{"LRANGE", key, "0", "-1"}, []string{"GET", key}, []string{"PEXPIRETIME", key})
}

func TestRandomCommandsAnswerAsValkeyDoes(t *testing.T) {
	t.Parallel()
	seeds, commands := uint64(2), 5000
	if os.Getenv("RANKD_SOAK") != "" {
		seeds = 100
	} else if testing.Short() {
		commands = 1000
	}
	rankd, valkey := startServer(t, Options{}), startValkey(t)
	for seed := range seeds {
		protocol := strconv.Itoa(2 + int(seed%2))
		t.Run(fmt.Sprintf("seed %d in RESP%s", seed, protocol), func(t *testing.T) {
			w, g := newServerPair(t, rankd, valkey), generator{rand.New(rand.NewPCG(seed, 3))}
			w.rankd.do("HELLO", protocol)
			w.valkey.do("HELLO", protocol)
			w.assertSameReply("FLUSHALL")
			for range commands {
				args := g.command()
				if w.isUnspecified(args) {
					continue
				}
				ok := w.assertSameReply(args...)
				if cmd, err := command.Lookup(asBytes(args)); ok && err == nil && cmd.Writes() && len(args) > 1 {
					ok = w.assertSameState(args[1])
					if !ok {
						t.Logf("after %.400s", fmt.Sprintf("%q", args))
					}
				}
				if !ok {
					w.assertSameReply("FLUSHALL")
				}
			}
		})
	}
}

func asBytes(args []string) (b [][]byte) {
	for _, arg := range args {
		b = append(b, []byte(arg))
	}
	return b
}

func TestTheGrammarHasEveryCommand(t *testing.T) {
	g, seen := generator{rand.New(rand.NewPCG(0, 0))}, map[string]bool{}
	for range 5000 {
		seen[strings.ToLower(g.command()[0])] = true
	}
	for cmd := range command.All() {
		if !seen[cmd.Name()] && !strings.HasPrefix(cmd.Name(), "rankd.") {
			t.Errorf("%s is never generated", cmd.Name())
		}
	}
}

func TestValkeyHasNoSortedSetCommandThatWeLack(t *testing.T) {
	w := newServerPair(t, startServer(t, Options{}), startValkey(t))
	names := strings.Split(w.valkey.do("COMMAND", "LIST", "FILTERBY", "PATTERN", "z*"), "\r\n")
	if names[0] != "*32" {
		t.Fatalf("Valkey lists %s", names[0])
	}
	for i := 2; i < len(names); i += 2 {
		w.assertSameReply(names[i])
	}
}

func TestDoublesPrintAsValkeysDo(t *testing.T) {
	t.Parallel()
	w, g := newServerPair(t, startServer(t, Options{}), startValkey(t)), generator{rand.New(rand.NewPCG(1, 3))}
	add, read := []string{"ZADD", "k"}, []string{"ZMSCORE", "k"}
	for i := range 100_000 {
		score := g.double()
		if exp := i - 1074; exp < 1024 {
			score = strconv.FormatFloat(math.Ldexp(1, exp), 'g', -1, 64)
		} else if _, err := strconv.ParseFloat(score, 64); err != nil {
			continue
		}
		add, read = append(add, score, strconv.Itoa(i)), append(read, strconv.Itoa(i))
	}
	w.assertSameReply(add...)
	got, expected := strings.Split(w.rankd.do(read...), "\r\n"), strings.Split(w.valkey.do(read...), "\r\n")
	if len(got) != len(expected) || len(got) < 190_000 {
		t.Fatalf("%d lines from rankd and %d from Valkey", len(got), len(expected))
	}
	for i := 2; i < len(got) && w.mismatchCount < 10; i += 2 {
		if got[i] != expected[i] {
			t.Errorf("%s prints as %s, and in Valkey as %s", add[i], got[i], expected[i])
			w.mismatchCount++
		}
	}
}

// sessions are sent raw, each on a new connection and followed by a PING.
var sessions = []string{
	"MULTI\nSET m 1\nINCR m\nZADD m 1 a\nPING\nECHO hi\nGET m\nSELECT 0\nEXEC", "MULTI\nEXEC", "EXEC", "DISCARD",
	"MULTI\nSET d 1\nDISCARD\nGET d", "MULTI\nMULTI\nSET n 1\nEXEC\nGET n", "MULTI\nSET e 1\nNOPE a b\nSET e 2\nEXEC\nGET e",
	"MULTI\nGET\nEXEC", "MULTI\nECHO\nEXEC", "MULTI\nCLIENT NOPE\nEXEC", "MULTI\nSET f 1\nEXEC now\nGET f", "EXEC now", "MULTI now", "MULTI\nDISCARD now\nEXEC",
	"MULTI\nPING a b\nLPOP k 1 2\nEXEC", "MULTI\nQUIT", "QUIT now", "MULTI\nAUTH pw\nEXEC",
	"PING a\nPING a b\nECHO\nSELECT 0\nSELECT 1\nSELECT -1\nSELECT x\nSELECT 99999999999\nTIME now\nREADONLY now",
	"AUTH\nAUTH pw\nAUTH default pw\nAUTH other pw\nAUTH a b c", "GET a\nNOPE\nGET\nMULTI\nEXEC\nAUTH wrong\nGET a\nAUTH pw\nGET a\nAUTH wrong\nGET a",
	"HELLO 1\nHELLO 4\nHELLO x\nHELLO 3 x\nHELLO 3 AUTH default\nHELLO 3 AUTH other pw\nHELLO 3 SETNAME \"a b\"\nGET a",
	"CLIENT\nCLIENT NOPE\nCLIENT GETNAME\nCLIENT SETNAME app\nCLIENT GETNAME\nCLIENT SETNAME \"a b\"\nCLIENT SETNAME\nCLIENT SETNAME \"\"\nCLIENT GETNAME\nCLIENT ID x",
	"CLIENT SETINFO LIB-NAME x\nCLIENT SETINFO lib-ver \"1 2\"\nCLIENT SETINFO other x\nCLIENT SETINFO lib-ver\nCLIENT CAPA redirect\nCOMMAND NOPE\nCOMMAND INFO nope\nINFO nope",
	"NOPE\nnope " + strings.Repeat("argument ", 30) + "\n" + strings.Repeat("n", 200) + "\n\"\"\n\"a\\r\\nb\" \"c\\x00d\"",
	"\n\r\n  ECHO \t \"a\\x41\\n\\q\\\"\\xZ\"  \nECHO 'it\\'s \\n'\nECHO a\"b c\"\nECHO \"a\"b\nECHO ''", "ECHO \"open", "ECHO 'open",
	"*0\r\n*-1\r\n*-5\r", "*x\r", "*\r", "*+1\r", "*01\r", "*99999999999\r", "*1\r\n+PING\r", "*1\r\n\r", "*1\r\n$-1\r", "*1\r\n$x\r", "*1\r\n$\r",
	"*1\r\n$999999999999\r", "*1\r\n$4\r\nPINGxx", "*1\r\n$4\r\nPING\r\n*2\r\n$4\r\nECHO\r\n:1\r", "SET p 1\n*x\r", "*11\r\n$x\r", "*1\r\n$20000\r\n" + strings.Repeat("n", 20000) + "\r",
	strings.Repeat("a", 100_000), "*" + strings.Repeat("1", 100_000), "*1\r\n$" + strings.Repeat("1", 100_000),
	"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET h 1\r", "Host: localhost\r",
}

func TestSessionsMatchValkey(t *testing.T) {
	for _, password := range []string{"", "pw"} {
		rankd, valkey := startServer(t, Options{Authenticate: acceptOnly(password)}), startValkey(t, "--requirepass", password, "--databases", "1")
		for _, text := range sessions {
			collectReplies := func(addr string) (replies []string) {
				c := dial(t, addr)
				defer c.Close()
				if len(text) < maxLine {
					c.send(text + "\nPING\nQUIT\n")
				} else {
					c.send(text)
				}
				for len(replies) == 0 || !strings.HasSuffix(replies[len(replies)-1], closed) {
					replies = append(replies, c.readReply())
				}
				return replies
			}
			if got, expected := collectReplies(rankd), collectReplies(valkey); !slices.Equal(got, expected) {
				t.Errorf("with password %q: %.200q\n rankd: %.200q\nValkey: %.200q", password, text, got, expected)
			}
		}
	}
}
