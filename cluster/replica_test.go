package cluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// simulateReplicas is simulateRunning with two ready replicas, nodes 3 and 4.
func simulateReplicas(t *testing.T, test func(c *testCluster)) {
	t.Helper()
	simulate(t, 5, func(c *testCluster) {
		c.nodes[3].opts.Replica, c.nodes[4].opts.Replica = true, true
		c.start(3, 4) // before there is a cluster to join
		c.startVoters()
		c.waitReady(3, 4)
		test(c)
	})
}

// waitForRoles waits until node i lists exactly that many voters and replicas.
func (c *testCluster) waitForRoles(i, voterCount, replicaCount int) {
	c.Helper()
	poll.Until(c, fmt.Sprintf("node %d lists %d voters and %d replicas", i, voterCount, replicaCount), func() bool {
		counts := map[[2]bool]int{{true, false}: voterCount, {false, true}: replicaCount}
		for _, m := range c.nodes[i].Status().Members {
			counts[[2]bool{m.Voter, m.Replica}]--
		}
		return !slices.ContainsFunc(slices.Collect(maps.Values(counts)), func(count int) bool { return count != 0 })
	})
}

func TestReplicasServeReadsAndForwardWrites(t *testing.T) {
	simulateReplicas(t, func(c *testCluster) {
		for n := range int64(25) {
			c.expectReply(n+1, int(n%5), "INCR", "n")
			c.expectReply(n+1, int(n/5), "GET", "n")
		}
		c.waitForRoles(0, 3, 2)
		if role := c.nodes[3].Status().Role; role != api.Replica {
			c.Errorf("the role is %s", role)
		}
	})
}

func TestLosingReplicasCostsNoQuorum(t *testing.T) {
	simulateReplicas(t, func(c *testCluster) {
		c.crash(0, 3, 4)
		c.expectReply(1, 1, "INCR", "n")
		c.stop(1, 2)
		c.start(1, 2)
		c.expectReply(2, 2, "INCR", "n")
		c.waitForRoles(2, 3, 2) // although it has not heard from the replicas
		c.must(c.nodes[2].db.RemoveMember(c.Context(), c.getPeer(4).Address))
		c.start(3, 4)
		c.expectReply(2, 3, "GET", "n")
		c.waitNotReady(4, "removed")
	})
}

func TestALeaderWithOnlyReplicasServesNoStaleRead(t *testing.T) {
	simulateReplicas(t, func(c *testCluster) {
		c.expectReply(1, 0, "INCR", "n")
		c.expectReply(1, 3, "GET", "n")
		for _, minority := range []int{0, 3, 4} {
			for _, majority := range []int{1, 2} {
				c.mesh.Cut(minority, majority)
				c.mesh.Cut(majority, minority)
			}
		}
		_, err := runCommand(c.Context(), c.nodes[3].db, "GET", "n") // the leader's lease is still valid
		c.expectError(err, engine.ErrUnavailable, "")
		c.expectReply(2, 1, "INCR", "n")
		if n := c.getLocal(3, "n"); n != 1 {
			c.Errorf("a local read returned %d", n)
		}
		c.mesh.Heal()
		c.expectReply(2, 3, "GET", "n")
	})
}

func TestAMemberKeepsItsKindUntilItIsRemoved(t *testing.T) {
	for kind, i := range map[string]int{"voter": 2, "replica": 3} {
		t.Run(kind, func(t *testing.T) {
			simulateReplicas(t, func(c *testCluster) {
				n := c.nodes[i]
				c.expectReply(1, 0, "INCR", "n")
				c.stop(i)
				n.opts.Replica = !n.opts.Replica
				c.expectError(c.open(i), engine.ErrConflict, "--replica")

				c.wipe(i)
				c.start(i)
				c.expectError(c.nodes[0].db.AddMember(c.Context(), c.getPeer(i).Address), engine.ErrConflict, "correct the flag")
				c.waitForRoles(0, 3, 2)

				// With the flag corrected, it replaces the lost disk.
				c.stop(i)
				n.opts.Replica = !n.opts.Replica
				c.start(i)
				c.waitReady(i)
				c.waitForRoles(i, 3, 2)
				c.expectReply(1, i, "GET", "n")
			})
		})
	}
}

func TestOnePeerListServesVotersAndReplicas(t *testing.T) {
	simulate(t, 4, func(c *testCluster) {
		for _, n := range c.nodes {
			n.opts.Peers = c.mesh.Addresses()
		}
		c.nodes[0].opts.Replica = true // the first peer, which would otherwise bootstrap
		c.start(0, 1, 2, 3)
		c.waitReady(0, 1, 2, 3)
		c.waitForRoles(0, 3, 1)
	})
}
