package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/enginetest/poll"
)

func TestPeerClocksAdvanceWhileAVoterIsDown(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		n := c.nodes[0]
		poll.Until(c, "both peers have reported", func() bool { clocks, _ := n.ReadPeerClocks(); return len(clocks) == 2 })
		c.stop(1, 2)
		c.waitNotReady(0, "cannot reach a leader")
		now := time.Now().UnixMilli()
		clocks, hasQuorum := n.ReadPeerClocks()
		if len(clocks) != 2 || !hasQuorum || slices.Min(clocks) < now-1 || slices.Max(clocks) > now { // each sample is truncated twice
			c.Errorf("at %d the clocks are %v, with quorum %t", now, clocks, hasQuorum)
		}
		c.stop(0)
		c.start(0)
		poll.Until(c, "it has polled its peers", func() bool { return n.peerStatus.get(n.id).err == nil })
		if clocks, hasQuorum := n.ReadPeerClocks(); len(clocks) > 0 || hasQuorum {
			c.Errorf("alone after a restart the clocks are %v, with quorum %t", clocks, hasQuorum)
		}
	})
}

func TestARollingRestartKeepsTheClockOfAVoterThatIsDown(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		poll.Until(c, "both peers have reported", func() bool { return len(c.nodes[1].estimatePeerClocks()) == 2 })
		c.stop(2)
		for _, i := range []int{0, 1} {
			c.stop(i)
			c.start(i)
			c.waitReady(i)
			if clocks, _ := c.nodes[i].ReadPeerClocks(); len(clocks) != 2 {
				c.Errorf("after its restart node %d has the clocks %v, expected two", i, clocks)
			}
		}
	})
}

func TestAMemberWithoutAClusterShowsItsOwnTime(t *testing.T) {
	simulate(t, 3, func(c *testCluster) {
		c.start(0)
		if now := c.nodes[0].db.Status().Now; time.Since(now).Abs() > time.Second {
			c.Errorf("the status has the time %v, expected %v", now, time.Now())
		}
	})
}
