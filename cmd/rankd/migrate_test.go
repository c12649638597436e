package main

import (
	"fmt"
	"net"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/cmd/rankd/internal/cli"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// migrationEnv is a real Valkey and a node, with a client on the Redis port of each.
type migrationEnv struct {
	t                   testing.TB
	node                *nodetest.Node
	source, destination *redis.Client
}

func newMigrationEnv(t testing.TB, valkeyFlags ...string) *migrationEnv {
	need.Programs(t, "valkey-server")
	sourceAddr, destinationAddr := nodetest.FreeAddr(t), nodetest.FreeAddr(t)
	host, port, _ := net.SplitHostPort(sourceAddr)
	valkey := exec.Command("valkey-server", append([]string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}, valkeyFlags...)...)
	if err := valkey.Start(); err != nil {
		t.Fatal(err)
	}
	connect := func(addr string) *redis.Client {
		return redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, ReadTimeout: poll.Timeout})
	}
	env := &migrationEnv{t: t, source: connect(sourceAddr), destination: connect(destinationAddr)}
	t.Cleanup(func() {
		_, _, _, _ = env.source.Close(), env.destination.Close(), valkey.Process.Kill(), valkey.Wait()
	})
	env.node = nodetest.Start(t, "--redis", destinationAddr)
	poll.Until(t, "Valkey listens", func() bool { return env.source.Ping(t.Context()).Err() == nil })
	return env
}

func (env *migrationEnv) runOnSource(args ...any) {
	env.t.Helper()
	if err := env.source.Do(env.t.Context(), args...).Err(); err != nil {
		env.t.Fatal(err)
	}
}

func (env *migrationEnv) fillSortedSet(key string, memberCount int) {
	for start := 0; start < memberCount; start += 10_000 {
		args := []any{"ZADD", key}
		for i := start; i < min(start+10_000, memberCount); i++ {
			args = append(args, float64(i*7919%100_003)/10, fmt.Sprint("player:", i))
		}
		env.runOnSource(args...)
	}
}

// migrate returns standard output and error together.
func (env *migrationEnv) migrate(expectedCode int, flags ...string) string {
	env.t.Helper()
	cmd := nodetest.Command(env.t, append([]string{"migrate", "--server", env.node.URL()}, flags...)...)
	cmd.Env = append(cmd.Env, "RANKD_SOURCE=redis://"+env.source.Options().Addr)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != expectedCode {
		env.t.Fatalf("%v, expected exit code %d:\n%s", err, expectedCode, output)
	}
	return string(output)
}

func (env *migrationEnv) requireEqual(keys ...string) {
	env.t.Helper()
	ctx := env.t.Context()
	for _, key := range keys {
		var sides [2][]any
		for i, c := range []*redis.Client{env.source, env.destination} {
			sides[i] = []any{
				c.Type(ctx, key).Val(), c.Do(ctx, "PEXPIRETIME", key).Val(),
				c.Get(ctx, key).Val(), c.LRange(ctx, key, 0, -1).Val(), c.ZRangeWithScores(ctx, key, 0, -1).Val(),
			}
		}
		if sides[0][0] == "none" || !reflect.DeepEqual(sides[0], sides[1]) {
			env.t.Errorf("key %q differs:\n%.300s\n%.300s", key, fmt.Sprint(sides[0]), fmt.Sprint(sides[1]))
		}
	}
}

func requireOutput(t testing.TB, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			t.Errorf("the output lacks %q:\n%s", phrase, output)
		}
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	env := newMigrationEnv(t)
	env.fillSortedSet("rank:large", 30_000)
	env.fillSortedSet("rank:one-page", 128)
	env.runOnSource("ZADD", "rank:scores", "inf", "a", "-inf", "", "0.1", "한글", "1e300", "\n", "-0", "z", "9007199254740993", "y")
	env.runOnSource("SET", "rank:string", "", "EX", 3600)
	env.runOnSource("SET", "rank:long", strings.Repeat("x", 2<<20))
	env.runOnSource("EXPIRE", "rank:large", 7200)
	list := []any{"RPUSH", "rank:list"}
	for i := range 400 {
		list = append(list, strings.Repeat(fmt.Sprint(i%7), 1+i/200*20_000))
	}
	env.runOnSource(list...)
	keys := []string{"rank:large", "rank:one-page", "rank:scores", "rank:string", "rank:long", "rank:list"}
	for i := range 300 {
		keys = append(keys, fmt.Sprint("rank:n:", i))
		env.runOnSource("INCRBY", keys[len(keys)-1], i)
	}
	env.runOnSource("HSET", "session", "a", 1)
	env.runOnSource("PFADD", "visitors", "a")
	env.runOnSource("SET", "binary\xff", "a")
	env.fillSortedSet("binary-member", 200)
	env.runOnSource("ZADD", "binary-member", "inf", "\xff")

	requireOutput(t, env.migrate(0, "--match", "rank:*"), "Copying: 0 of 306 keys", "Comparing", "Copied 306 keys")
	env.requireEqual(keys...)

	// A second run replaces what changed, and names what it cannot copy.
	env.runOnSource("ZREM", "rank:large", "player:5")
	env.runOnSource("PERSIST", "rank:large")
	env.runOnSource("DEL", "rank:string", "rank:n:299")
	env.runOnSource("RPUSH", "rank:string", "now a list")
	requireOutput(t, env.migrate(cli.ExitFailure), "Copied 305 keys", "session: rankd has no type hash", "visitors: rankd has no type HyperLogLog",
		`binary\xff: it is not UTF-8`, "binary-member: it is not UTF-8", "left unchanged: rank:n:299", "could not copy 4 keys")
	env.requireEqual(keys[:305]...)
	if keyCount := env.destination.DBSize(t.Context()).Val(); keyCount != 306 {
		t.Errorf("rankd has %d keys, expected 306", keyCount)
	}

	output := env.migrate(0, "--match", "binary*", "--destination", "redis://"+env.destination.Options().Addr, "--json")
	requireOutput(t, output, `{"copied":2,"not_copied":[],"only_in_rankd":[]}`)
	env.requireEqual("binary\xff", "binary-member")
}

// Before Redis 7 there is no PEXPIRETIME.
func TestMigrateWithoutExpireTime(t *testing.T) {
	t.Parallel()
	env := newMigrationEnv(t, "--rename-command", "PEXPIRETIME", "")
	expiresAt := time.Now().Add(time.Hour).UnixMilli()
	env.runOnSource("SET", "a", 1, "PXAT", expiresAt)
	env.runOnSource("SET", "b", 1)
	env.migrate(0)
	actual, _ := env.destination.Do(t.Context(), "PEXPIRETIME", "a").Int64()
	if actual > expiresAt+1 || actual < expiresAt-60_000 || env.destination.TTL(t.Context(), "b").Val() != -1 {
		t.Errorf("a expires at %d, expected %d, and b never", actual, expiresAt)
	}
}

func TestMigrateFailures(t *testing.T) {
	t.Parallel()
	env := newMigrationEnv(t)
	if output := env.migrate(cli.ExitInvalid, "redis://:secret@host:port"); strings.Contains(output, "secret") {
		t.Errorf("the error shows the password: %s", output)
	}
	requireOutput(t, env.migrate(cli.ExitInvalid, "redis://"+env.source.Options().Addr+"?db=2"), "not a URL of the form")
	requireOutput(t, env.migrate(cli.ExitUnavailable, "redis://"+nodetest.FreeAddr(t)), "no answer")

	// On a node whose clock is ahead, the key has expired on arrival, which the comparison must notice.
	env.runOnSource("SET", "a", 1, "EX", 3600)
	env.node = nodetest.Start(t, "--test-clock", "2150-01-01T00:00:00Z")
	requireOutput(t, env.migrate(cli.ExitFailure), "Copied 0 keys", "a: it differs after copying")

	env.runOnSource("CONFIG", "SET", "requirepass", "secret")
	requireOutput(t, env.migrate(cli.ExitDenied), "NOAUTH")
	requireOutput(t, env.migrate(cli.ExitDenied, "redis://:wrong@"+env.source.Options().Addr), "WRONGPASS")
	env.migrate(0, "redis://:secret@"+env.source.Options().Addr, "--match", "b")
}

// BenchmarkMigrate times the real command on one sorted set of a million members.
func BenchmarkMigrate(b *testing.B) {
	env := newMigrationEnv(b)
	env.fillSortedSet("scores", 1_000_000)
	for b.Loop() {
		env.migrate(0)
	}
}
