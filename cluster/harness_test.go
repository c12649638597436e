package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/rankd/rankd/cluster/internal/member"
	"github.com/rankd/rankd/cluster/internal/raftstore"
	"github.com/rankd/rankd/cluster/meshtest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/replica"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testSecret = "a secret of thirty-two bytes or more"

// A testCluster is some nodes in this process. Tests of real processes are in
// cmd/rankd/internal/clustertest.
type testCluster struct {
	testing.TB
	mesh  *meshtest.Mesh
	nodes []*testNode
}

type testNode struct {
	*node
	db        *engine.DB
	dir       string
	opts      Options
	maxMemory int64
	testClock time.Time
	disk      faultyDisk
	log       logBuffer
	onOpen    func(*raftstore.Store) // called before Raft uses the store, unless nil
}

// faultyDisk is raft-boltdb with fault injection on appends.
type faultyDisk struct {
	raftstore.Database
	beforeAppend atomic.Pointer[func([]*raft.Log) error]
	corrupt      atomic.Bool // replaces "right" with "wrong" in entries, after they are stored
}

func (d *faultyDisk) StoreLogs(entries []*raft.Log) error {
	if hook := d.beforeAppend.Load(); hook != nil {
		if err := (*hook)(entries); err != nil {
			return err
		}
	}
	err := d.Database.StoreLogs(entries)
	for _, entry := range entries {
		if d.corrupt.Load() {
			copy(entry.Data, bytes.ReplaceAll(entry.Data, []byte("right"), []byte("wrong")))
		}
	}
	return err
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (n *testNode) Start(m replica.StateMachine) error {
	store, err := n.openStore(m)
	if err != nil {
		return err
	}
	n.disk.Database, store.DB = store.DB, &n.disk
	if n.onOpen != nil {
		n.onOpen(store)
	}
	return n.startWithStore(m, store)
}

func (n *testNode) countElections() int {
	return strings.Count(n.log.String(), "entering candidate state")
}

// simulate runs test, in parallel with others, on size stopped nodes, with an in-memory
// network and synctest's clock: timeouts cost no real time, and a slow machine causes no elections.
func simulate(t *testing.T, size int, test func(c *testCluster)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newTestCluster(t, meshtest.NewInMemory(t, size))) })
}

// simulateRunning is simulate for three ready nodes, of which node 0 is the leader.
func simulateRunning(t *testing.T, test func(c *testCluster)) {
	t.Helper()
	simulate(t, 3, func(c *testCluster) {
		c.startVoters()
		test(c)
	})
}

// newTestCluster gives each node the first three nodes and itself as peers.
func newTestCluster(t testing.TB, mesh *meshtest.Mesh) *testCluster {
	c, addresses := &testCluster{TB: t, mesh: mesh}, mesh.Addresses()
	for i := range addresses {
		peers := addresses[:max(min(len(addresses), 3), i+1)]
		c.nodes = append(c.nodes, &testNode{dir: t.TempDir(), opts: Options{Listen: "127.0.0.1:0", Peers: peers, Secret: testSecret}})
		t.Cleanup(func() {
			if t.Failed() {
				log := c.nodes[i].log.String()
				t.Logf("log of node %d:\n%s", i, log[max(len(log)-4000, 0):])
			}
			c.stop(i)
		})
	}
	return c
}

// startVoters starts the first three nodes, and makes node 0 the leader.
func (c *testCluster) startVoters() {
	c.Helper()
	c.start(0, 1, 2)
	c.waitReady(0, 1, 2)
	c.electLeader(0)
}

func (c *testCluster) setLogBytes(size int64) {
	for _, n := range c.nodes {
		n.opts.LogBytes = size
	}
}

func newQuietOptions() *engine.Options { return &engine.Options{Logger: slog.New(slog.DiscardHandler)} }

func (c *testCluster) open(i int) (err error) {
	n := c.nodes[i]
	n.node, err = newNode(n.dir, n.opts)
	if err != nil {
		return err
	}
	n.tlsConfig.CurvePreferences = []tls.CurveID{tls.CurveP256} // the default took a fifth of the tests' CPU time
	n.listen, n.dialContext = c.mesh.Listen, c.mesh.DialContext
	logger := slog.New(slog.NewTextHandler(&n.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	n.db, err = openEngine(n, n.dir, &engine.Options{Logger: logger, MaxMemory: n.maxMemory, TestClock: n.testClock})
	if err == nil {
		c.mesh.Attach(i, n.id, n.network.Addr().String())
	}
	return err
}

func (c *testCluster) start(nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		c.must(c.open(i))
	}
}

func (c *testCluster) stop(nodes ...int) {
	for _, i := range nodes {
		if n := c.nodes[i]; n.db != nil {
			n.disk.beforeAppend.Store(nil)
			hasFailed := n.db.Err() != nil
			if err := n.db.Close(); err != nil && !hasFailed {
				c.Errorf("close node %d: %v", i, err)
			}
			c.mesh.Detach(i)
			n.db = nil
		}
	}
}

// crash stops the nodes with no leadership transfer and no final checkpoint.
func (c *testCluster) crash(nodes ...int) {
	for _, i := range nodes {
		if n := c.nodes[i]; n.db != nil {
			n.fail(errors.New("injected crash"))
		}
	}
	c.stop(nodes...)
}

func (c *testCluster) wipe(i int) {
	c.stop(i)
	c.must(os.RemoveAll(c.nodes[i].dir))
}

func (c *testCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// expectError requires an error of that kind whose message contains text.
func (c *testCluster) expectError(err, kind error, text string) {
	c.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		c.Errorf("got %v, expected %v with %q", err, kind, text)
	}
}

func (c *testCluster) waitReady(nodes ...int) {
	c.Helper()
	for _, i := range nodes {
		poll.Until(c, fmt.Sprintf("node %d is ready", i), func() bool { return c.nodes[i].db.Ready() == nil })
	}
}

func (c *testCluster) waitNotReady(i int, reason string) {
	c.Helper()
	poll.Until(c, fmt.Sprintf("node %d reports %q", i, reason), func() bool {
		err := c.nodes[i].db.Ready()
		return err != nil && strings.Contains(err.Error(), reason)
	})
}

func (c *testCluster) waitFailed(i int, reason string) {
	c.Helper()
	poll.Until(c, fmt.Sprintf("node %d stops", i), func() bool { return c.nodes[i].db.Err() != nil })
	if err := c.nodes[i].db.Err(); !strings.Contains(err.Error(), reason) {
		c.Fatalf("node %d stopped with %q, expected %q", i, err, reason)
	}
}

func (c *testCluster) waitForLeader() (leader int) {
	c.Helper()
	poll.Until(c, "there is a leader", func() bool {
		leader = slices.IndexFunc(c.nodes, func(n *testNode) bool { return n.db != nil && n.Status().Role == api.Leader })
		return leader >= 0
	})
	return leader
}

// electLeader transfers leadership to node i, and waits until every running member follows it.
func (c *testCluster) electLeader(i int) {
	c.Helper()
	target := c.getPeer(i)
	poll.Until(c, fmt.Sprintf("node %d is the leader", i), func() bool {
		if leader := c.waitForLeader(); leader != i {
			_ = c.nodes[leader].raft.Load().LeadershipTransferToServer(target.RaftID(), target.RaftAddress()).Error()
			return false
		}
		return !slices.ContainsFunc(c.nodes, func(n *testNode) bool {
			return n.db != nil && n.raft.Load() != nil && n.leader.Load().Peer != target
		})
	})
}

func (c *testCluster) getPeer(i int) member.Peer {
	return member.Peer{ID: c.nodes[i].id, Address: c.mesh.Addresses()[i]}
}

// isolateWithUncommittedEntry isolates node i as the leader, with an entry that no
// other node has. It returns the last index that they may share.
func (c *testCluster) isolateWithUncommittedEntry(i int) (sharedIndex uint64) {
	c.Helper()
	c.electLeader(i)
	c.mesh.Isolate(i)
	r := c.nodes[i].raft.Load()
	sharedIndex = r.LastIndex()
	c.expectError(r.Apply(nil, 0).Error(), raft.ErrLeadershipLost, "")
	return sharedIndex
}

// compactLogsPast writes through the first of the nodes, whose LogBytes must be
// small, until none of them holds the entry after index.
func (c *testCluster) compactLogsPast(index uint64, nodes ...int) {
	c.Helper()
	poll.Until(c, "the logs are truncated", func() bool {
		c.expectReply(0, nodes[0], "SET", "big", strings.Repeat("x", int(c.nodes[nodes[0]].logBytes)))
		isTruncated := true
		for _, i := range nodes {
			n := c.nodes[i]
			c.expectReply(1, i, "EXISTS", "big")
			poll.Until(c, "a snapshot is taken", func() bool { return n.fsm.bytesSinceSnapshot.Load() < n.logBytes })
			firstIndex, _ := n.store.FirstIndex()
			isTruncated = isTruncated && firstIndex > index+1
		}
		return isTruncated
	})
}

// hookAppend calls hook before node i stores an entry that contains text.
func (c *testCluster) hookAppend(i int, text string, hook func() error) {
	c.nodes[i].disk.beforeAppend.Store(new(func(entries []*raft.Log) error {
		if slices.ContainsFunc(entries, func(entry *raft.Log) bool { return bytes.Contains(entry.Data, []byte(text)) }) {
			return hook()
		}
		return nil
	}))
}

// runCommand returns a keyspace command's reply as a number.
func runCommand(ctx context.Context, db *engine.DB, args ...string) (int64, error) {
	command := make([][]byte, len(args))
	for i, arg := range args {
		command[i] = []byte(arg)
	}
	replies, err := db.Exec(ctx, [][][]byte{command})
	if err != nil {
		return 0, err
	}
	return replies[0].Int() + int64(replies[0].Float()), nil
}

// getReply runs a command on node i. It retries as a client would, a write under one idempotency key.
func (c *testCluster) getReply(i int, args ...string) (reply int64) {
	c.Helper()
	ctx := c.Context()
	if slices.Contains([]string{"INCR", "SET", "DEL", "ZADD"}, args[0]) {
		ctx = engine.WithKey(ctx, member.NewID())
	}
	var err error
	poll.Until(c, fmt.Sprintf("node %d answers %s", i, args[0]), func() bool {
		reply, err = runCommand(ctx, c.nodes[i].db, args...)
		return !errors.Is(err, engine.ErrUnavailable) && !errors.Is(err, engine.ErrUnknown)
	})
	if err != nil {
		c.Fatalf("%.40q on node %d: %v", args, i, err)
	}
	return reply
}

func (c *testCluster) expectReply(expected int64, i int, args ...string) {
	c.Helper()
	if reply := c.getReply(i, args...); reply != expected {
		c.Fatalf("%.40q on node %d = %d, expected %d", args, i, reply, expected)
	}
}

// getLocal reads key from the local state of node i.
func (c *testCluster) getLocal(i int, key string) int64 {
	c.Helper()
	value, err := runCommand(engine.Local(c.Context()), c.nodes[i].db, "GET", key)
	c.must(err)
	return value
}

// checkDirectory does what `rankd check` does.
func checkDirectory(dir string) error {
	report, err := engine.Check(dir)
	if err != nil {
		return err
	}
	return Check(dir, report.Checkpointed)
}

// runStandalone opens the directory of node i without a cluster, and runs one command.
func (c *testCluster) runStandalone(i int, args ...string) int64 {
	c.Helper()
	db, err := engine.Open(c.nodes[i].dir, newQuietOptions())
	c.must(err)
	reply, err := runCommand(c.Context(), db, args...)
	c.must(errors.Join(err, db.Close()))
	return reply
}
