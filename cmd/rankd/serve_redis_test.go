package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// redisNode is the real binary with its Redis port open.
type redisNode struct {
	*nodetest.Node
	t    *testing.T
	addr string
}

func startRedisNode(t *testing.T, token string, flags ...string) redisNode {
	addr := nodetest.FreeAddr(t)
	n := nodetest.New(t, append(flags, "--redis", addr)...)
	n.Token = token
	if token != "" {
		n.Env = []string{"RANKD_TOKEN=" + token, "RANKD_READ_TOKEN=reader"}
	}
	n.Restart()
	return redisNode{n, t, addr}
}

// run returns what a program prints.
func (n redisNode) run(stdin, program string, args ...string) string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), poll.Timeout)
	defer cancel()
	if strings.HasPrefix(program, "valkey") {
		host, port, _ := net.SplitHostPort(n.addr)
		args = append([]string{"-h", host, "-p", port}, args...)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(cmd.Environ(), "NODE_PATH="+nodeModules)
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func (n redisNode) expectEqual(got any, expected string) {
	n.t.Helper()
	if got := fmt.Sprint(got); got != expected {
		n.t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestValkeyTools(t *testing.T) {
	t.Parallel()
	need.Programs(t, "valkey-cli", "valkey-benchmark")
	n := startRedisNode(t, "")
	n.expectEqual(n.run("", "valkey-cli", "ZADD", "z", "1.5", "a", "2", "b"), "2\n")
	n.expectEqual(n.run("", "valkey-cli", "-3", "--json", "ZRANGE", "z", "0", "-1", "WITHSCORES"), `[["a",1.5],["b",2]]`+"\n")
	n.expectEqual(n.run("MULTI\nINCR n\nEXEC\n", "valkey-cli"), "OK\nQUEUED\n1\n")
	n.expectEqual(n.run("", "valkey-cli", "--scan"), "z\nn\n")
	n.expectEqual(strings.Contains(n.run(strings.Repeat("INCR n\r\n", 5000), "valkey-cli", "--pipe"), "errors: 0, replies: 5000"), "true")

	n.run("", "valkey-benchmark", "-q", "-n", "500", "-t", "ping,set,get,incr,lpush,rpush,lpop,rpop,zadd,zpopmin")
	n.run("", "valkey-benchmark", "-q", "-n", "3200", "-c", "1", "-P", "32", "ZINCRBY", "z", "1", "b")
	n.expectEqual(n.run("", "valkey-cli", "ZSCORE", "z", "b"), "3202\n")
	n.expectEqual(n.Stop(), "0")
}

var nodeModules, _ = filepath.Abs("../../.ci/node_modules")

func TestNodeClients(t *testing.T) {
	t.Parallel()
	need.Programs(t, "node")
	need.File(t, filepath.Join(nodeModules, "ioredis"))
	for token, login := range map[string]string{"": "", "secret": ":secret@"} {
		n := startRedisNode(t, token)
		n.expectEqual(n.run("", "node", "testdata/redis-clients.cjs", "redis://"+login+n.addr), "both work\n")
	}
}

func TestTheRedisPortFollowsTheAccessRules(t *testing.T) {
	t.Parallel()
	n := startRedisNode(t, "secret")
	for password, expected := range map[string]string{"": "NOAUTH", "reader": "WRONGPASS", "secret": "<nil>"} {
		rdb := redis.NewClient(&redis.Options{Addr: n.addr, Password: password})
		if got := fmt.Sprint(rdb.DBSize(t.Context()).Err()); !strings.Contains(got, expected) {
			t.Errorf("with password %q: %s, expected %s", password, got, expected)
		}
		_ = rdb.Close()
	}
	out, err := nodetest.Command(t, "serve", "--data", t.TempDir(), "--http", nodetest.FreeAddr(t), "--redis", ":0").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "needs a token") {
		t.Errorf("an open port without a token: %v, %s", err, out)
	}
}

// redisRankings is three rankings as teams write them for Redis.
type redisRankings struct {
	redisNode
	rdb *redis.Client
	ctx context.Context
	now time.Time
}

func (h *redisRankings) requireOK(cmd redis.Cmder) {
	h.t.Helper()
	if cmd.Err() != nil {
		h.t.Fatal(cmd)
	}
}

func (h *redisRankings) formatDayKey(prefix string, daysAgo int) string {
	return prefix + h.now.AddDate(0, 0, -daysAgo).Format(":2006-01-02")
}

func (h *redisRankings) recordPopular(post, kind string) {
	counter := func(kind string) string { return "count:" + post + ":" + kind }
	untilMidnight := h.now.Truncate(24*time.Hour).AddDate(0, 0, 1).Sub(h.now) - time.Millisecond
	h.requireOK(h.rdb.SetNX(h.ctx, counter(kind), 0, untilMidnight))
	h.requireOK(h.rdb.IncrBy(h.ctx, counter(kind), 1))
	score := 0.0
	for kind, weight := range map[string]float64{"view": 1, "like": 3, "join": 5} {
		n, _ := h.rdb.Get(h.ctx, counter(kind)).Float64()
		score += weight * n
	}
	key := h.formatDayKey("popular", 0)
	h.requireOK(h.rdb.ZAdd(h.ctx, key, redis.Z{Score: score, Member: post}))
	h.requireOK(h.rdb.ZRemRangeByRank(h.ctx, key, 0, -11))
	h.requireOK(h.rdb.Expire(h.ctx, key, 72*time.Hour))
}

func (h *redisRankings) recordView(post string) {
	h.requireOK(h.rdb.LPush(h.ctx, "recent", post))
	h.requireOK(h.rdb.ZIncrBy(h.ctx, "viewed", 1, post))
	if h.rdb.LLen(h.ctx, "recent").Val() > 200 {
		h.requireOK(h.rdb.ZIncrBy(h.ctx, "viewed", -1, h.rdb.RPop(h.ctx, "recent").Val()))
	}
}

func (h *redisRankings) recordLike(song string) {
	sets := []string{h.formatDayKey("likes", 0)}
	for _, days := range []int{7, 30} {
		key := h.formatDayKey(fmt.Sprint("likes", days), 0)
		sets = append(sets, key)
		if h.rdb.Exists(h.ctx, key).Val() == 0 {
			union := redis.ZStore{Keys: []string{key}}
			for ago := range days {
				union.Keys = append(union.Keys, h.formatDayKey("likes", ago))
			}
			h.requireOK(h.rdb.ZUnionStore(h.ctx, key, &union))
		}
	}
	tx := h.rdb.TxPipeline()
	for _, key := range sets {
		tx.ZIncrBy(h.ctx, key, 1, song)
	}
	if _, err := tx.Exec(h.ctx); err != nil {
		h.t.Fatal(err)
	}
}

func (h *redisRankings) getTop(key string) []redis.Z {
	cmd := h.rdb.ZRevRangeWithScores(h.ctx, key, 0, 2)
	h.requireOK(cmd)
	return cmd.Val()
}

func (h *redisRankings) advanceDays(days int) {
	h.now = h.now.AddDate(0, 0, days)
	h.OK("PUT", "/v1/clock", fmt.Sprintf(`{"now": %q}`, h.now.Format(time.RFC3339)))
}

func TestRedisRankingsRunUnchangedAcrossRestarts(t *testing.T) {
	t.Parallel()
	h := &redisRankings{redisNode: startRedisNode(t, "", "--test-clock", "2025-03-01T12:00:00Z"), ctx: t.Context()}
	h.now, h.rdb = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC), redis.NewClient(&redis.Options{Addr: h.addr})
	defer h.rdb.Close()

	for post := range 15 {
		h.recordPopular(fmt.Sprint("p", post), "view")
	}
	h.recordPopular("p0", "like")
	for i := range 210 {
		h.recordView([]string{"old", "new"}[min(i/50, 1)])
	}
	h.requireOK(h.rdb.Set(h.ctx, "viewed:cached", "[…]", 5*time.Minute))
	h.recordLike("a")
	h.recordLike("a")

	h.Restart() // after kill -9, from the log
	h.recordPopular("p1", "join")
	h.recordView("new")
	h.expectEqual(h.getTop("popular:2025-03-01"), "[{6 p1} {4 p0} {1 p9}]")
	h.expectEqual(h.rdb.ZCard(h.ctx, "popular:2025-03-01").Val(), "10")
	h.expectEqual(h.getTop("viewed"), "[{161 new} {39 old}]")
	h.expectEqual(h.rdb.TTL(h.ctx, "viewed:cached").Val(), "5m0s")

	h.advanceDays(1)
	h.expectEqual(h.Stop(), "0")
	h.Restart() // from a checkpoint
	h.recordPopular("p1", "view")
	h.recordLike("b")
	h.expectEqual(h.getTop("popular:2025-03-02"), "[{1 p1}]")
	h.expectEqual(h.rdb.TTL(h.ctx, "popular:2025-03-01").Val(), "48h0m0s")
	h.expectEqual(h.rdb.Get(h.ctx, "viewed:cached").Err(), "redis: nil")
	h.expectEqual(h.getTop("likes7:2025-03-02"), "[{2 a} {1 b}]")

	h.advanceDays(6)
	h.recordLike("b")
	h.expectEqual(h.getTop("likes7:2025-03-08"), "[{2 b}]")
	h.expectEqual(h.getTop("likes30:2025-03-08"), "[{2 b} {2 a}]")
	h.expectEqual(h.rdb.Keys(h.ctx, "[pc]*").Val(), "[]")
}
