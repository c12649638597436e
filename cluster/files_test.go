package cluster

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rankd/rankd/cluster/internal/raftstore"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

func TestAMemberWithAFileMissingOrOldRefusesToStart(t *testing.T) {
	simulate(t, 1, func(c *testCluster) {
		n := c.nodes[0]
		n.opts.LogBytes = 1
		checkpointPath, storePath := filepath.Join(n.dir, "checkpoint.db"), filepath.Join(n.dir, raftstore.RelativePath)
		c.start(0)
		c.expectReply(1, 0, "INCR", "n")
		c.stop(0)
		oldCheckpoint, err := os.ReadFile(checkpointPath)
		c.must(err)
		c.start(0)
		c.expectReply(2, 0, "INCR", "n")
		appliedIndex := n.machine.Applied()
		poll.Until(c, "the log is truncated", func() bool { return n.store.Record().Snapshot.CheckpointIndex >= appliedIndex })
		c.stop(0)

		intact := readImage(n.dir, nil)
		for _, test := range []struct {
			fileName string
			damage   func() error
		}{
			{"raft.db", func() error { return os.Remove(storePath) }},
			{"raft.db", func() error { return raftstore.Remove(n.dir) }},
			{"raft.db", func() error { return os.Truncate(storePath, 0) }},
			{"checkpoint", func() error { return os.Remove(checkpointPath) }},
			{"checkpoint.db", func() error { return os.WriteFile(checkpointPath, oldCheckpoint, 0o600) }},
		} {
			c.must(test.damage())
			c.expectError(checkDirectory(n.dir), engine.ErrCorrupt, test.fileName)
			c.expectError(c.open(0), engine.ErrCorrupt, test.fileName)
			c.writeImage(n.dir, intact)
		}
		c.start(0)
		c.expectReply(2, 0, "GET", "n")
	})
}

func TestAMemberWhoseFilesAreRemovedStops(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot delete open files")
	}
	for name, remove := range map[string]func(dir string) error{
		"directory deleted": os.RemoveAll,
		"store deleted":     func(dir string) error { return os.Remove(filepath.Join(dir, raftstore.RelativePath)) },
		"store replaced":    func(dir string) error { return raftstore.Create(dir, "another") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *testCluster) {
				c.start(0)
				c.waitReady(0)
				c.must(remove(c.nodes[0].dir))
				c.waitFailed(0, "deleted, moved or replaced")
				_, err := runCommand(c.Context(), c.nodes[0].db, "INCR", "n")
				c.expectError(err, engine.ErrUnavailable, "")
			})
		})
	}
}
