package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rankd/rankd/cluster/internal/logging"
	"github.com/rankd/rankd/cluster/internal/member"
	"github.com/rankd/rankd/cluster/internal/raftstore"
	"github.com/rankd/rankd/cluster/internal/transport"
	"github.com/rankd/rankd/cluster/internal/wait"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/replica"
)

const (
	leaderTimeout  = 4 * time.Second  // how long a request waits for a leader to exist
	requestTimeout = 20 * time.Second // how long it waits for the leader's response
	retryInterval  = transport.RetryInterval
)

// node is one member, and the engine's [replica.Log].
type node struct {
	dir           string
	listenAddress string
	peers         []string
	tlsConfig     *tls.Config
	logBytes      int64
	isReplica     bool
	listen        func(network, address string) (net.Listener, error)
	dialContext   func(ctx context.Context, network, address string) (net.Conn, error)

	id      string
	machine replica.StateMachine
	logger  *slog.Logger
	store   *raftstore.Store
	fsm     *fsm
	network *transport.Network
	started chan struct{} // closed once the fields above are set

	ctx             context.Context // ends when the node closes or fails
	cancel          context.CancelFunc
	workers         sync.WaitGroup
	pendingFutures  atomic.Int32 // of Raft's
	pendingRequests atomic.Int32 // from other members

	raft           atomic.Pointer[raftInstance] // nil until the node belongs to a cluster
	notJoinedErr   atomic.Pointer[error]        // why raft is nil
	caughtUp       atomic.Bool                  // a read has succeeded since the start
	probeErr       atomic.Pointer[error]        // why the last probe read failed
	leader         atomic.Pointer[leaderState]
	leaderMu       sync.Mutex // serializes changes to leader
	reads          *readQueue
	preferredVoter atomic.Pointer[member.Member] // the last to confirm a read
	peerStatus     peerStatusCache
	peerClocks     clockTable
	membershipLock *semaphore.Weighted // held across RPCs, so waiting for it must be cancelable
	warnings       logging.Throttle
}

// Start implements [replica.Log].
func (n *node) Start(m replica.StateMachine) error {
	store, err := n.openStore(m)
	if err != nil {
		return err
	}
	return n.startWithStore(m, store)
}

// openStore opens the store that matches m, or creates one for a node that has
// never been a member.
func (n *node) openStore(m replica.StateMachine) (*raftstore.Store, error) {
	if !m.Member() && !raftstore.Exists(n.dir) {
		if err := raftstore.Create(n.dir, member.NewNodeID(n.isReplica)); err != nil {
			return nil, err
		}
	}
	store, err := raftstore.Open(n.dir, false)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(store.VerifyCheckpoint(m.Applied()), n.checkReplicaOption(store))
	if store.Record().Cluster != "" && !m.Member() {
		err = api.ErrCorrupt.New("damaged", "%s is a member's, but the checkpoint beside it is not: if `rankd cluster recover` was interrupted, "+
			"run it again; otherwise %s", filepath.Join(n.dir, raftstore.RelativePath), raftstore.RepairAdvice)
	}
	if err == nil {
		err = store.DropSupersededLog()
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// checkReplicaOption requires that the stored node ID agrees with [Options.Replica].
// A node that has not joined a cluster is given a new ID instead.
func (n *node) checkReplicaOption(store *raftstore.Store) error {
	switch record := store.Record(); {
	case member.IsReplica(record.Node) == n.isReplica:
		return nil
	case record.Cluster == "":
		return store.Update(func(record *raftstore.Record) { record.Node = member.NewNodeID(n.isReplica) })
	default:
		return api.ErrConflict.New("replica_mismatch", "%s belongs to a member that joined with --replica=%t: keep that setting, "+
			"or remove the member and empty its directory", n.dir, !n.isReplica)
	}
}

func (n *node) startWithStore(m replica.StateMachine, store *raftstore.Store) error {
	n.id, n.machine, n.logger, n.store = store.Record().Node, m, m.Logger(), store
	listener, err := n.listen("tcp", n.listenAddress)
	if err != nil {
		return errors.Join(fmt.Errorf("listen for peers: %w", err), store.Close())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.started = make(chan struct{})
	defer close(n.started)
	n.fsm = newFSM(m, store.Record().Snapshot.Index)
	store.OnFailure, store.ObserveSync = n.fail, m.ObserveSync
	n.reads = newReadQueue()
	n.membershipLock = semaphore.NewWeighted(1)
	n.setLeader(member.Peer{})
	n.network = transport.NewNetwork(transport.Config{
		Listener: listener, DialContext: n.dialContext, TLS: n.tlsConfig, Logger: n.logger, Handle: n.handleRequest,
		Version: replica.EntryVersion, MinVersion: n.getMinPeerVersion,
		Identity: func() member.Identity { return store.Record().Identity },
	})
	n.logger.Info("listening for peers", "raft", listener.Addr().String(), "node", n.id)
	n.workers.Go(n.run)
	n.workers.Go(n.runReadLoop)
	n.workers.Go(func() {
		select {
		case <-m.Done():
			n.disconnect()
		case <-n.ctx.Done():
		}
	})
	return nil
}

// LostFile implements [replica.FileWatcher].
func (n *node) LostFile() error { return n.store.CheckFile() }

// run joins a cluster if necessary, and then runs Raft and its background loops.
func (n *node) run() {
	err := n.joinOrBootstrap()
	if err == nil {
		err = n.startRaft()
	}
	if err != nil {
		if n.ctx.Err() == nil {
			n.fail(err)
		}
		return
	}
	r := n.raft.Load()
	n.workers.Go(func() { n.runElectionTimer(r) })
	n.workers.Go(n.runProbeLoop)
	n.workers.Go(func() { n.runCompactionLoop(r) })
	n.runMembershipLoop(r)
}

// fail stops the node permanently. It disconnects first, so that the others elect a leader.
func (n *node) fail(err error) {
	n.disconnect()
	n.machine.Fail(err)
}

// disconnect stops all applying and network traffic. It does not block, so
// Raft's own goroutines may call it.
func (n *node) disconnect() {
	<-n.started
	n.fsm.stopped.Store(true)
	n.cancel()
	_ = n.network.Close()
}

// Close implements [replica.Log].
func (n *node) Close() error {
	if r := n.raft.Load(); r != nil && n.ctx.Err() == nil {
		n.transferLeadership(r)
		wait.Poll(time.Second, func() bool { return n.pendingRequests.Load() == 0 })
	}
	n.disconnect()
	closed := make(chan error, 1)
	go func() {
		n.workers.Wait()
		if r := n.raft.Load(); r != nil {
			wait.Poll(time.Second, func() bool { return n.pendingFutures.Load() == 0 })
			_ = r.Shutdown().Error() // always nil
		}
		n.network.Wait()
		closed <- n.store.Close()
	}()
	for {
		select {
		case err := <-closed:
			return err
		case <-time.After(2 * time.Second):
			if n.store.HasFailed() {
				return fmt.Errorf("%s is left open, since a write to it has not returned", filepath.Join(n.dir, raftstore.RelativePath))
			}
		}
	}
}
