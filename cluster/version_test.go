package cluster

import (
	"testing"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/replica"
)

// The tests with the previous release's binary are in cmd/rankd/internal/clustertest.

func TestANewerEntryRequiresEveryMember(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		n := c.nodes[0]
		c.expectError(n.checkEntryVersion(c.Context(), n.raft.Load(), replica.EntryVersion+1), engine.ErrUnavailable, "older release")
		poll.Until(c, "every member's version is known", func() bool { return n.Status().SupportedVersion == replica.EntryVersion })
		c.stop(2)
		poll.Until(c, "the supported version is unknown", func() bool { return n.Status().SupportedVersion == 0 })
	})
}

// The new leader has never heard from the third member.
func TestEntriesOfTheCurrentVersionNeedOnlyAMajority(t *testing.T) {
	simulateRunning(t, func(c *testCluster) {
		c.stop(0, 1, 2)
		c.start(0, 1)
		c.waitReady(0, 1)
		n := c.nodes[c.waitForLeader()]
		c.must(n.checkEntryVersion(c.Context(), n.raft.Load(), replica.EntryVersion))
	})
}
