package resp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// grammar has every keyspace command. A word in <> is drawn from the pool of
// that name; a group in [] is there half the time, and one in {} from once to
// four times; | separates choices.
var grammar = []string{
	"ZADD <key> {<score> <member>}", "ZADD <key> {<score> <member>}", "ZADD <key> {0 <member>}",
	"ZADD <key> [NX|XX] [GT|LT] [CH] {<score> <member>}", "ZADD <key> [NX|XX] [GT|LT] [CH] INCR <score> <member>",
	"ZINCRBY <key> <score> <member>", "ZREM <key> {<member>}", "ZCARD <key>", "ZSCORE <key> <member>", "ZMSCORE <key> {<member>}",
	"ZRANK|ZREVRANK <key> <member> [WITHSCORE]",
	"ZRANGE <key> <index> <index> [REV] [WITHSCORES]", "ZREVRANGE <key> <index> <index> [WITHSCORES]",
	"ZRANGE <key> <bound> <bound> BYSCORE [REV] [LIMIT <index> <index>] [WITHSCORES]",
	"ZRANGE <key> <lex> <lex> BYLEX [REV] [LIMIT <index> <index>]",
	"ZRANGEBYSCORE|ZREVRANGEBYSCORE <key> <bound> <bound> [WITHSCORES] [LIMIT <index> <index>]",
	"ZRANGEBYLEX|ZREVRANGEBYLEX <key> <lex> <lex> [LIMIT <index> <index>]",
	"ZRANGESTORE <key> <key> <index> <index> [REV]",
	"ZRANGESTORE <key> <key> <bound> <bound> BYSCORE [REV] [LIMIT <index> <index>]",
	"ZRANGESTORE <key> <key> <lex> <lex> BYLEX [REV] [LIMIT <index> <index>]",
	"ZCOUNT|ZREMRANGEBYSCORE <key> <bound> <bound>", "ZLEXCOUNT|ZREMRANGEBYLEX <key> <lex> <lex>", "ZREMRANGEBYRANK <key> <index> <index>",
	"ZPOPMIN|ZPOPMAX <key> [<index>]", "ZMPOP 2 <key> <key> MIN|MAX [COUNT <index>]", "ZMPOP <index> {<key>} MIN|MAX",
	"ZRANDMEMBER <key> [<few>] [WITHSCORES]", "ZSCAN <key> 0 COUNT 100000 [MATCH <glob>] [NOSCORES]",
	"ZUNIONSTORE|ZINTERSTORE <key> 2 <key> <key> [WEIGHTS <score> <score>] [AGGREGATE SUM|MIN|MAX]",
	"ZUNION|ZINTER 3 <key> <key> <key> [WEIGHTS <score> <score> <score>] [AGGREGATE SUM|MIN|MAX] [WITHSCORES]",
	"ZUNION|ZINTER|ZDIFF <index> {<key>} [WITHSCORES]", "ZDIFF 2 <key> <key> [WITHSCORES]", "ZDIFFSTORE <key> 2 <key> <key>",
	"ZINTERCARD 2 <key> <key> [LIMIT <index>]",

	"DEL|UNLINK <key>", "EXISTS {<key>}", "TYPE <key>", "RENAME <key> <key>", "KEYS <glob>", "DBSIZE",
	"SCAN 0 COUNT 100000 [MATCH <glob>] [TYPE zset|string|LIST|hash|other]",
	"EXPIRE|PEXPIRE <key> <ttl> [NX|XX] [GT|LT]", "EXPIREAT|PEXPIREAT <key> <time> [NX|XX] [GT|LT]",
	"TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST <key>",

	"SET <other> <value> [NX|XX] [GET] [KEEPTTL]", "SET <other> <value> [NX|XX] [GET] EX|PX <ttl>", "SET <other> <value> EXAT|PXAT <time> [GET]",
	"SET <other> <value> IFEQ <value> [GET]", "SETNX <other> <value>", "SETEX|PSETEX <other> <ttl> <value>", "GET|GETDEL <other>", "MGET {<other>}",
	"GETEX <other> [PERSIST]", "GETEX <other> EX|PX <ttl>", "GETEX <other> EXAT|PXAT <time>", "INCR|DECR <other>", "INCRBY|DECRBY <other> <value>",

	"LPUSH|RPUSH <other> {<member>}", "LPUSH|RPUSH <other> {<member>}", "LPOP|RPOP <other> [<index>]", "LLEN <other>", "LRANGE|LTRIM <other> <index> <index>",
}

var pools = map[string][]string{
	"key":   {"a", "b", "c", "a", "b", "c", "", "k\x00\xff\r\n", "x"},
	"other": {"x", "y", "z", "x", "y", "z", "c"},
	"score": {
		"0", "-0", "1", "1", "2", "-1", "3", "1.5", "0.1", "0.2", "1.0", "1.0E7", "inf", "-inf", "+inf", "Infinity", "1e308", "-1e308",
		"5e-324", "1e17", "1e22", "123456789012345678", "4611686018427387904", "0.00001", "1e-7", ".5", "5.", "+3", "007",
	},
	"index": {"0", "0", "1", "1", "2", "3", "-1", "-1", "-2", "-3", "10", "100", "-100", "9223372036854775807", "-9223372036854775808"},
	"few":   {"0", "1", "2", "5", "1000", "-1", "-7", "9223372036854775807", "-9223372036854775808"},
	"lex":   {"-", "+", "-", "+", "[", "(", "[a", "(a", "[b", "(b", "[m1", "(m150", "[z", "[\xff"},
	"glob":  {"*", "**", "?", "", "a*", "*1", "m?", "m*0*", "[a-c]", "[^a]*", "[c-a]", "[", "[a", "[]", "[^]", "[a-]", "\\a", "\\", "*[\\]b]", "k*\n"},
	"value": {"0", "1", "-1", "5", "text", "", "007", " 1", "-0", "1.0", "9223372036854775807", "-9223372036854775808", strings.Repeat("v", 2000)},
	"member": {
		"a", "b", "c", "d", "a", "b", "c", "d", "", "aa", "10", "9", "m1", "m7", "m150", "\x00", "\xff\xfe", "é", "]",
	},
	"junk": {
		"", " ", "x", "nan", "NaN", "-nan", "1e999", "-1e999", "1e-999", "0x10", "0x1p3", "1_0", " 1", "1 ", "--1", "+-1", "+", "-", "(", "[", "((1", "(inf", "(nan",
		"1e", "e1", ".", "infx", "infi", "0", "-0", "00", "1", "2", "-1", "+1", "1.5", "9223372036854775808", "-9223372036854775809", "99999999999999999999",
		"NX", "XX", "GT", "LT", "CH", "INCR", "GET", "EX", "PXAT", "KEEPTTL", "PERSIST", "IFEQ", "REV", "BYSCORE", "BYLEX", "LIMIT", "WITHSCORES", "WITHSCORE",
		"WEIGHTS", "AGGREGATE", "MIN", "MAX", "COUNT", "MATCH", "TYPE", "NOVALUES", "NOSCORES", "a\r\nb",
	},
}

type generator struct{ *rand.Rand }

func (g generator) choose(of []string) string { return of[g.IntN(len(of))] }

func (g generator) draw(pool string) string {
	switch rare := g.IntN(6) == 0; {
	case pool == "bound":
		return g.choose([]string{"", "", "("}) + g.choose([]string{g.draw("score"), "-inf", "+inf"})
	case pool == "score" && rare:
		return g.double()
	case pool == "member" && rare && g.IntN(10) == 0:
		return strings.Repeat("long", 17)
	case (pool == "ttl" || pool == "time") && rare:
		return g.choose([]string{"0", "-1", "-9223372036854775808", "9223372036854775807"})
	case pool == "ttl": // far off and far apart, so that the two servers' clocks don't matter
		return strconv.Itoa((10 + g.IntN(1e5)) * 1e6)
	case pool == "time":
		return g.choose([]string{"1", "8000000000000", "8000000000499", "8000000000500"})
	}
	return g.choose(pools[pool])
}

func (g generator) double() string {
	f := math.Float64frombits(g.Uint64())
	if g.IntN(2) == 0 || math.IsNaN(f) {
		f = g.NormFloat64() * math.Pow10(g.IntN(50)-25)
	}
	return strconv.FormatFloat(f, 'g', g.IntN(19)-1, 64)
}

func (g generator) expand(words []string) (args []string) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		if open := word[0]; open == '[' || open == '{' {
			end := i + slices.IndexFunc(words[i:], func(w string) bool { return strings.ContainsAny(w, "]}") })
			group := strings.Join(words[i:end+1], " ")
			times := g.IntN(2)
			if open == '{' {
				times = 1 + g.IntN(4)
			}
			for range times {
				args = append(args, g.expand(strings.Fields(group[1:len(group)-1]))...)
			}
			i = end
		} else if open == '<' {
			args = append(args, g.draw(strings.Trim(word, "<>")))
		} else if choice := g.choose(strings.Split(word, "|")); g.IntN(10) == 0 {
			args = append(args, strings.ToLower(choice))
		} else {
			args = append(args, choice)
		}
	}
	return args
}

// command returns one that is well formed three times in four.
func (g generator) command() []string {
	switch g.IntN(150) {
	case 0:
		return g.expand(strings.Fields("FLUSHDB|FLUSHALL [SYNC|ASYNC|other] [<junk>]"))
	case 1, 2, 3: // past the size at which a value changes form
		args, flat := []string{"ZADD", g.draw("key")}, g.IntN(3) == 0
		for i := range 100 + g.IntN(100) {
			args = append(args, g.draw("score"), fmt.Sprint("m", i))
			if flat {
				args[len(args)-2] = "0"
			}
		}
		return args
	}
	args := g.expand(strings.Fields(g.choose(grammar)))
	if g.IntN(4) > 0 {
		return args
	}
	for range 1 + g.IntN(2) {
		switch i := 1 + g.IntN(len(args)); {
		case i == len(args) || g.IntN(3) == 0:
			args = slices.Insert(args, i, g.draw("junk"))
		case g.IntN(2) == 0:
			args = slices.Delete(args, i, i+1)
		default:
			args[i] = g.draw("junk")
		}
	}
	if dependsOnClock(args) {
		return g.command()
	}
	return args
}

// dependsOnClock reports whether a mangled command may set an expiry that falls within the test.
func dependsOnClock(args []string) bool {
	name := strings.ToUpper(args[0])
	return (strings.Contains(name, "EX") || name == "SET") && slices.ContainsFunc(args, func(arg string) bool {
		n, err := strconv.Atoi(arg)
		return err == nil && n > 0 && n < 1e7
	})
}
