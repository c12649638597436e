package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rankd/rankd/cluster/internal/member"
	"github.com/rankd/rankd/cluster/internal/transport"
)

// hedgeDelay is how long a leader waits for the voters that it asked first
// before it asks the rest.
const hedgeDelay = 50 * time.Millisecond

// Barrier implements [replica.Log].
func (n *node) Barrier(ctx context.Context) error {
	batch := n.reads.enqueue()
	select {
	case <-batch.done:
		return batch.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *node) runReadLoop() {
	n.reads.run(n.ctx, func() error {
		_, err := n.retryOnLeader(context.Background(), n.waitForReadIndex)
		return err
	})
}

// waitForReadIndex returns once this node has applied the leader's commit index.
func (n *node) waitForReadIndex(ctx context.Context, r *raftInstance, leader member.Peer) (err error) {
	var commit transport.Message
	if leader.ID == n.id {
		commit.Term, commit.Index, err = n.getReadIndex(ctx, r, "", 0)
	} else {
		// Every read on this node queues behind this call, so a dead connection
		// must time out while there is time to try another.
		callCtx, cancel := context.WithTimeout(ctx, leaderTimeout)
		commit, err = n.network.Call(callCtx, leader, transport.Message{Kind: transport.RequestIndex, Term: r.CurrentTerm()})
		cancel()
	}
	isApplied := func() bool { return n.fsm.index.Load() >= commit.Index }
	if err != nil || isApplied() {
		return err
	}
	if r.CommitIndex() < commit.Index {
		// The entry may arrive in a snapshot and never be appended, so this wait is short.
		appendCtx, cancel := context.WithTimeout(ctx, hedgeDelay)
		defer cancel()
		if n.store.WaitForEntry(appendCtx, commit.Index) {
			r.transport.NotifyCommitted(leader, commit.Term, commit.Index)
		}
	}
	// A node that lacks the entries fails after leaderTimeout. One that is still
	// applying them keeps waiting, since every other node has the same work to do.
	catchUpCtx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	if n.fsm.indexChanged.Wait(catchUpCtx, isApplied) || r.CommitIndex() >= commit.Index && n.fsm.indexChanged.Wait(ctx, isApplied) {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return transport.ErrNotLeader
	}
	return errCatchingUp
}

// getReadIndex returns the leader's commit index, after it has verified that no
// later leader existed when it was called: a majority of the voters is observed,
// after the call began, not to have a higher term. No clock is trusted.
//
// The caller's own term counts, so on three nodes a follower's read needs no second
// round trip. Raft's VerifyLeader is not used because it counts nonvoters.
func (n *node) getReadIndex(ctx context.Context, r *raftInstance, callerID string, callerTerm uint64) (term, index uint64, err error) {
	term, err = n.getLeaderTerm(ctx, r)
	if err != nil {
		return 0, 0, err
	}
	index = r.CommitIndex()
	voters := r.getMembers().Voters()
	maxUnconfirmed := (len(voters) - 1) / 2
	unconfirmed := slices.DeleteFunc(voters, func(m member.Member) bool { return m.ID == n.id || m.ID == callerID && callerTerm <= term })
	if required := len(unconfirmed) - maxUnconfirmed; required > 0 && !n.confirmTerm(ctx, unconfirmed, required, term) || r.CurrentTerm() != term {
		return 0, 0, transport.ErrNotLeader
	}
	return term, index, nil
}

// confirmTerm reports whether required of the voters have no term above term. It
// asks only that many, unless one is slow or fails.
func (n *node) confirmTerm(ctx context.Context, voters member.Configuration, required int, term uint64) bool {
	if preferred := n.preferredVoter.Load(); preferred != nil {
		if i := slices.Index(voters, *preferred); i > 0 {
			voters[0], voters[i] = voters[i], voters[0]
		}
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	confirmations := make(chan *member.Member, len(voters)) // nil for a failure
	sentCount := 0
	sendRequests := func(total int) {
		for ; sentCount < total; sentCount++ {
			voter := voters[sentCount]
			calls.Go(func() {
				response, err := n.network.Call(ctx, voter.Peer, transport.Message{Kind: transport.RequestTerm})
				if err == nil && response.Term <= term {
					confirmations <- &voter
				} else {
					confirmations <- nil
				}
			})
		}
	}
	sendRequests(required)
	hedge := time.NewTimer(hedgeDelay)
	defer hedge.Stop()
	for responseCount := 0; required > 0 && responseCount < len(voters); {
		select {
		case voter := <-confirmations:
			responseCount++
			if voter == nil {
				sendRequests(len(voters))
			} else {
				required--
				n.preferredVoter.Store(voter)
			}
		case <-hedge.C:
			sendRequests(len(voters))
		}
	}
	return required == 0
}
