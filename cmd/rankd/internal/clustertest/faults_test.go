//go:build unix

package clustertest

import (
	"context"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// getSoakDuration is how long RANKD_SOAK asks a test to go on; 0 without it.
func getSoakDuration() time.Duration {
	if d, err := time.ParseDuration(os.Getenv("RANKD_SOAK")); err == nil || os.Getenv("RANKD_SOAK") == "" {
		return d
	}
	return 10 * time.Minute
}

// The seed determines the faults and each client's requests. Set RANKD_SEED for others.
func TestClusterIsLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("RANKD_SEED"), 10, 64)
	shardCount := 4 // most of the time is spent waiting, so each cluster takes a share of the faults
	if getSoakDuration() > 0 {
		shardCount = 1
	}
	for shard := range shardCount {
		t.Run(strconv.Itoa(shard), func(t *testing.T) {
			t.Parallel()
			injectFaults(t, seed, shard, shardCount)
		})
	}
}

func injectFaults(t *testing.T, seed uint64, shard, shardCount int) {
	random := rand.New(rand.NewPCG(seed, 99))
	const replica = 3
	c := newCluster(t, 4, "--raft-log-bytes", "40000")
	c.nodes[replica].Args = append(c.nodes[replica].Args, "--replica")
	c.start(0, 1, 2, replica)
	c.waitReady()
	h := newHistory(c)
	stop, verifyUnkeyed := h.startClients(seed), h.startUnkeyedWrites()

	holdFault := func() { time.Sleep(time.Duration(200+random.IntN(900)) * time.Millisecond) }
	waitForFailover := func(leader int) { c.waitForLeader((leader+1)%3, (leader+2)%3); holdFault() }
	suspend := func(node int, whileSuspended func()) {
		c.nodes[node].Signal(syscall.SIGSTOP)
		whileSuspended()
		c.nodes[node].Signal(syscall.SIGCONT)
	}
	faults := []struct {
		name   string
		inject func(leader, follower int)
	}{
		{"kill the leader", func(l, _ int) { c.kill(l); waitForFailover(l); c.start(l) }},
		{"kill a follower", func(_, f int) { c.kill(f); holdFault(); c.start(f) }},
		{"kill all", func(int, int) { c.kill(0, 1, 2, replica); c.start(0, 1, 2, replica) }},
		{"suspend the leader", func(l, _ int) { suspend(l, func() { waitForFailover(l) }) }},
		{"suspend a follower", func(_, f int) { suspend(f, holdFault) }},
		{"isolate the leader", func(l, _ int) { c.mesh.Isolate(l); waitForFailover(l) }},
		{"isolate a follower until it refuses", func(_, f int) { c.mesh.Isolate(f); c.waitNotReady(f); holdFault() }},
		{"the leader sends but cannot receive", func(l, f int) { c.mesh.Cut(f, l); c.mesh.Cut(3-l-f, l); waitForFailover(l) }},
		{"the leader receives but cannot send", func(l, f int) { c.mesh.Cut(l, f); c.mesh.Cut(l, 3-l-f); waitForFailover(l) }},
		{"a follower cannot call the leader", func(l, f int) { c.mesh.BlockOutbound(f, l); holdFault() }},
		{"the leader cannot call a follower", func(l, f int) { c.mesh.BlockOutbound(l, f); holdFault(); holdFault() }},
		{"wipe the leader", func(l, _ int) { c.wipe(l); c.start(l) }},
		{"wipe a follower", func(_, f int) { c.wipe(f); c.start(f) }},
		{"kill the replica and a follower", func(_, f int) { c.kill(f, replica); h.waitForProgress(); c.start(f, replica) }},
		{"isolate the replica", func(int, int) { c.mesh.Isolate(replica); holdFault() }},
		{"partition the leader and the replica from the followers", func(l, f int) {
			for _, minority := range []int{l, replica} {
				for _, majority := range []int{f, 3 - l - f} {
					c.mesh.Cut(minority, majority)
					c.mesh.Cut(majority, minority)
				}
			}
			waitForFailover(l)
		}},
		{"wipe the replica", func(int, int) { c.wipe(replica); c.start(replica) }},
	}
	injected := 0
	for deadline := time.Now().Add(getSoakDuration()); injected == 0 || time.Now().Before(deadline) && !t.Failed(); {
		for _, i := range random.Perm(len(faults)) {
			if i%shardCount != shard {
				continue
			}
			h.waitForProgress()
			leader := c.waitForLeader()
			t.Logf("%5.1fs %s (node %d leads)", time.Since(h.start).Seconds(), faults[i].name, leader)
			faults[i].inject(leader, (leader+1+random.IntN(2))%3)
			c.mesh.Heal()
			c.waitReady()
			injected++
		}
	}
	h.waitForProgress()
	stop()
	verifyUnkeyed()
	h.verify()
	if table := c.runCommand("cluster", "--server", c.nodes[0].URL()); strings.Count(table, " replica ") != 1 || strings.Count(table, " follower ") != 2 {
		t.Errorf("the members are\n%s", table)
	}
	c.expectResponse(replica, "/v1/status", "", `"role":"replica"`, `"replica":true`)
	t.Logf("%d faults with seed %d", injected, seed)
}

// The same clients and checker must reject local reads, which may be stale.
func TestClusterCheckerRejectsLocalReads(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	h := newHistory(c)
	h.query = "&consistency=local"
	leader := c.waitForLeader()
	isolated := (leader + 1) % 3
	run := func(node int, s counterOperation) {
		t.Helper()
		c.waitUntil("the operation succeeds", func() bool { return h.runOperation(node, s) })
	}
	run(leader, counterOperation{"/x", true})
	c.waitForEqualHashes()
	run(isolated, counterOperation{"/x", false})
	if result := h.checkLinearizable(); result != porcupine.Ok {
		t.Fatalf("before the partition the history is %s", result)
	}
	c.mesh.Isolate(isolated)
	run(leader, counterOperation{"/x", true})
	run(isolated, counterOperation{"/x", false})
	if result := h.checkLinearizable(); result != porcupine.Illegal {
		t.Fatalf("with a stale read the history is %s", result)
	}

	// With no quorum, the node refuses all but local reads.
	c.waitNotReady(isolated)
	for _, r := range []request{
		{method: http.MethodGet, path: "/v1/boards/posts/top"},
		{method: http.MethodPost, path: "/v1/boards/posts/events", body: `{"item": "x"}`},
	} {
		if status, body := c.call(isolated, r); status != http.StatusServiceUnavailable {
			t.Errorf("%s %s with no quorum: %d %s", r.method, r.path, status, body)
		}
	}
	run(isolated, counterOperation{"/x", false})
	c.mesh.Heal()
	c.waitReady()
	if score := c.getScore(isolated, "x"); score != 2 {
		t.Errorf("score %d, expected 2: the refused event must not count", score)
	}
}

// It does not run in parallel: it allows no retry, so the nodes must not be starved of CPU.
func TestClusterRollingRestartFailsNoRequest(t *testing.T) {
	c := startCluster(t)
	newHistory(c)
	var sent atomic.Int64
	// On a busy machine leadership may have moved by the time that the signal comes.
	for restarts, transferCount := 0, 0; transferCount < 3; restarts++ {
		if restarts == 12 {
			t.Fatalf("%d restarts of the leader made %d leadership transfers", restarts, transferCount)
		}
		leader := c.waitForLeader()
		ctx, cancel := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		t.Cleanup(clients.Wait)
		for _, node := range []int{(leader + 1) % 3, (leader + 2) % 3} {
			clients.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
					for _, r := range []request{
						{method: http.MethodPost, path: "/v1/boards/posts/events", body: `{"item": "x"}`},
						{method: http.MethodGet, path: "/v1/boards/posts/top"},
					} {
						if status, body := c.call(node, r); status != http.StatusOK {
							t.Errorf("%s on node %d: %d %s", r.method, node, status, body)
							return
						}
					}
					sent.Add(1)
				}
			})
		}
		from := sent.Load()
		c.waitUntil("requests succeed", func() bool { return sent.Load() > from+10 })
		c.nodes[leader].Signal(syscall.SIGTERM)
		if strings.Contains(c.waitForExit(leader, 0), "transferred leadership") {
			transferCount++
		}
		c.start(leader)
		c.waitReady()
		cancel()
		clients.Wait()
	}
	if score := c.getScore(0, "x"); score != int(sent.Load()) {
		t.Errorf("score %d after %d events", score, sent.Load())
	}
}

func TestClusterCatchesUpBySnapshotUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "--raft-log-bytes", "100000")
	h := newHistory(c)
	stop := h.startClients(1)
	leader := c.waitForLeader()
	stopped, other := (leader+1)%3, (leader+2)%3
	c.kill(stopped)
	// Each batch fills the log, and the checkpoint that follows is a snapshot's.
	// The log is kept back to the last snapshot but one.
	for batch := range 5 {
		before := c.getStatus(leader).Applied
		c.mustCall(leader, http.MethodPost, "/v1/boards/posts/events", buildEvents(batch*24_000, 24_000))
		c.waitUntil("snapshots are taken", func() bool { return min(c.getStatus(leader).HashIndex, c.getStatus(other).HashIndex) > before })
	}
	c.start(stopped)
	c.waitReady()
	c.waitForLog(stopped, "installed a snapshot")
	h.waitForProgress()
	stop()
	h.verify()
	if score := c.getScore(stopped, "item-119999"); score != 1 {
		t.Errorf("score %d, expected 1", score)
	}
}
