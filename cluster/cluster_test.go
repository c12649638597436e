package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/rankd/rankd/cluster/internal/transport"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/replica"
)

func TestEveryNodeSeesEveryAcknowledgedWrite(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		for n := range int64(90) {
			c.expectReply(n+1, int(n%3), "INCR", "n")
			c.expectReply(n+1, int(n/3%3), "GET", "n")
		}
		c.stop(0, 1, 2)
		c.start(0)
		c.expectError(c.nodes[0].db.Ready(), engine.ErrUnavailable, "")
		c.start(1)
		c.waitReady(0)
		if n := c.getLocal(0, "n"); n != 90 {
			c.Errorf("a ready node holds %d", n)
		}
	})
}

func TestAWriteWhoseResponseIsLostCountsOnce(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		const leader, caller, other = 0, 1, 2
		c.expectReply(1, caller, "INCR", "counter")
		c.hookAppend(leader, "counter", func() error { c.mesh.Cut(leader, caller); return nil })
		var write sync.WaitGroup
		write.Go(func() {
			if n, err := runCommand(c.Context(), c.nodes[caller].db, "INCR", "counter"); n != 2 {
				c.Errorf("the write returned %d, %v", n, err)
			}
		})
		poll.Until(c, "the write is applied", func() bool { return c.getLocal(other, "counter") == 2 })
		c.mesh.Isolate(leader)
		write.Wait()
		c.nodes[leader].disk.beforeAppend.Store(nil)
		c.mesh.Heal()
		c.expectReply(2, other, "GET", "counter")
	})
}

func TestAnIsolatedLeaderDistinguishesUnknownFromUnavailable(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		const leader, follower = 0, 1
		c.expectReply(1, leader, "INCR", "n")
		c.hookAppend(leader, "logged", func() error { c.mesh.Isolate(leader); return nil })
		_, err := runCommand(c.Context(), c.nodes[leader].db, "SET", "logged", "1")
		c.expectError(err, engine.ErrUnknown, "")
		c.nodes[leader].disk.beforeAppend.Store(nil)
		for _, command := range []string{"INCR", "GET"} {
			_, err := runCommand(c.Context(), c.nodes[leader].db, command, "n")
			c.expectError(err, engine.ErrUnavailable, "")
		}
		c.expectReply(2, follower, "INCR", "n")
		if n := c.getLocal(leader, "n"); n != 1 {
			c.Errorf("a local read returned %d", n)
		}
		c.mesh.Heal()
		c.waitReady(leader)
		c.expectReply(2, leader, "GET", "n")
	})
}

func TestOnlyThreeErrorsMeanNotApplied(t *testing.T) {
	for expected, causes := range map[error][]error{
		transport.ErrNotLeader: {raft.ErrNotLeader, raft.ErrEnqueueTimeout, raft.ErrLeadershipTransferInProgress},
		transport.ErrInDoubt: {
			raft.ErrLeadershipLost, raft.ErrRaftShutdown, raft.ErrAbortedByRestore, syscall.EIO,
			engine.ErrFull.New("disk_full", "a refusal only if it precedes logging"),
		},
	} {
		for _, cause := range causes {
			if err := transport.NewErrorResponse(classifyError(cause)).Err(); !errors.Is(err, expected) {
				t.Errorf("%v reaches the caller as %v", cause, err)
			}
		}
	}
}

// The lease has not expired, so Raft still reports this node as the leader.
func TestAReadIsConfirmedByVotersOnly(t *testing.T) {
	simulate(t, 4, func(c *testCluster) {
		c.startVoters()
		c.start(3)
		n, nonvoter := c.nodes[0], c.getPeer(3)
		r := n.raft.Load()
		c.must(n.lockMembership(c.Context(), r)) // prevents the promotion
		c.must(r.AddNonvoter(nonvoter.RaftID(), nonvoter.RaftAddress(), 0, 0).Error())
		poll.Until(c, "the nonvoter has caught up", c.nodes[3].caughtUp.Load)
		c.waitNotReady(3, "catching up")

		c.mesh.Cut(0, 1)
		c.mesh.Cut(0, 2)
		ctx, cancel := context.WithTimeout(c.Context(), transport.ElectionTimeout/2)
		defer cancel()
		if _, _, err := n.getReadIndex(ctx, r, nonvoter.ID, r.CurrentTerm()); err == nil || r.State() != raft.Leader {
			c.Errorf("a nonvoter's read returned %v from a node in state %v", err, r.State())
		}
	})
}

func TestAnIsolatedFollowerDoesNotRaiseTheTerm(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		n := c.nodes[1]
		term, before := n.Status().Term, n.countElections()
		c.mesh.Isolate(1)
		poll.Until(c, "it has started three elections", func() bool { return n.countElections() >= before+3 })
		if now := n.Status().Term; now != term {
			c.Errorf("the term went from %d to %d: pre-vote is off", term, now)
		}
	})
}

func TestAFailingDiskStopsTheLeader(t *testing.T) {
	for _, reason := range []string{"no space left", "has hung"} {
		t.Run(reason, func(t *testing.T) {
			simulateRunning(t, func(c *testCluster) {
				const leader, follower = 0, 1
				release := make(chan struct{})
				defer close(release)
				c.hookAppend(leader, "", func() error {
					if reason == "has hung" {
						<-release
					}
					return errors.New("no space left on device")
				})
				c.expectReply(1, follower, "INCR", "n")
				c.waitFailed(leader, reason)
				c.stop(leader) // returns although a write may not have
				c.expectReply(2, follower, "INCR", "n")
			})
		})
	}
}

func TestAFullLeaderRefusesForwardedGrowthAndTakesDeletes(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		c.expectReply(1, 0, "INCR", "n")
		c.stop(0)
		c.nodes[0].maxMemory = 1
		c.start(0)
		c.waitReady(0)
		poll.Until(c, "it is full", func() bool { return c.nodes[0].db.Status().Refusing != "" })
		c.electLeader(0)
		_, err := runCommand(c.Context(), c.nodes[1].db, "INCR", "n")
		c.expectError(err, engine.ErrFull, "")
		c.expectReply(1, 2, "GET", "n")
		c.expectReply(1, 1, "DEL", "n")
	})
}

func TestADivergedMemberStopsPermanently(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		const leader, diverged = 0, 1
		c.nodes[diverged].disk.corrupt.Store(true)
		c.expectReply(0, leader, "SET", "k", "right")
		c.expectReply(1, diverged, "EXISTS", "k")
		c.must(c.nodes[leader].db.Audit(c.Context()))
		c.waitFailed(diverged, "hash")
		c.expectReply(1, leader, "INCR", "n")
		c.stop(diverged)
		c.expectError(c.open(diverged), engine.ErrCorrupt, "")
	})
}

func TestRecoverKeepsWhatOnlyTheLogHeld(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		for n := range int64(5) {
			c.expectReply(n+1, 0, "INCR", "n")
		}
		dir := c.nodes[0].dir
		if Recover(dir, newQuietOptions()) == nil {
			c.Fatal("recovered a running member")
		}
		c.crash(0, 1, 2)
		c.must(Recover(dir, newQuietOptions()))
		c.expectError(Recover(dir, newQuietOptions()), engine.ErrInvalid, "not a cluster member's")
		if n := c.runStandalone(0, "INCR", "n"); n != 6 {
			c.Errorf("got %d, expected 6", n)
		}
	})
}

func TestStatusGivesEachMembersProgress(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		c.expectReply(1, 0, "INCR", "n")
		writeIndex := c.nodes[0].db.Status().Applied
		poll.Until(c, "every member is shown to have applied the write", func() bool {
			members := c.nodes[0].Status().Members
			return len(members) == 3 && !slices.ContainsFunc(members, func(m api.Member) bool { return m.Applied < writeIndex || m.Lag > 0 })
		})
	})
}

// It receives heartbeats and stays a follower, but every request to it would fail.
func TestANodeThatCannotCallTheLeaderIsNotReady(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		c.mesh.BlockOutbound(1, 0)
		c.mesh.BlockOutbound(1, 2)
		c.waitNotReady(1, "cannot reach a leader")
		c.mesh.Heal()
		c.waitReady(1)
		c.expectReply(1, 1, "INCR", "n")
	})
}

// In a rolling upgrade, an upgraded follower forwards to a leader of this release.
func TestAnEntryTooNewForTheLeaderIsRefusedAsNotApplied(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		entry := append([]byte{0x97, replica.EntryVersion + 1, 0xd3}, make([]byte, 16)...)
		_, err := c.nodes[1].Append(c.Context(), entry, func() {})
		c.expectError(err, engine.ErrUnavailable, "upgrade")
		c.expectReply(1, 1, "INCR", "n")
	})
}
