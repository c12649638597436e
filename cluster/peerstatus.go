package cluster

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rankd/rankd/cluster/internal/member"
)

var errNotPolled = errors.New("not heard from yet")

// peerStatusCache holds the last poll of each member, this one included. It
// serves status and compaction; Raft's safety does not depend on it.
type peerStatusCache struct {
	mu     sync.Mutex // serializes writers
	latest atomic.Pointer[[]memberStatus]
}

// list returns the statuses, which the caller must not modify.
func (c *peerStatusCache) list() []memberStatus {
	if statuses := c.latest.Load(); statuses != nil {
		return *statuses
	}
	return nil
}

// setMembers adds and removes entries to match members.
func (c *peerStatusCache) setMembers(members member.Configuration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	statuses := make([]memberStatus, len(members))
	for i, m := range members {
		statuses[i] = c.get(m.ID)
		statuses[i].Member = m
	}
	c.latest.Store(&statuses)
}

// update keeps the previous report of a member that is unreachable.
func (c *peerStatusCache) update(status memberStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	statuses := slices.Clone(c.list())
	if i := slices.IndexFunc(statuses, func(s memberStatus) bool { return s.ID == status.ID }); i >= 0 {
		if status.err != nil {
			status.report = statuses[i].report
		}
		statuses[i] = status
		c.latest.Store(&statuses)
	}
}

func (c *peerStatusCache) get(id string) memberStatus {
	for _, s := range c.list() {
		if s.ID == id {
			return s
		}
	}
	return memberStatus{err: errNotPolled}
}

// isAnyBehind reports whether the log of a reachable member ends before index.
func (c *peerStatusCache) isAnyBehind(index uint64) bool {
	return slices.ContainsFunc(c.list(), func(s memberStatus) bool { return s.err == nil && s.LastIndex < index })
}

// isRemoved reports whether the node id, whose log ends at lastIndex, was removed:
// the reachable member with the longest log has committed lastIndex and does not list it.
func (c *peerStatusCache) isRemoved(id string, lastIndex uint64) bool {
	var newest report
	for _, s := range c.list() {
		if s.ID != id && s.err == nil && s.LastIndex > newest.LastIndex {
			newest = s.report
		}
	}
	_, isListed := newest.Members.FindID(id)
	return !isListed && newest.CommitIndex >= max(lastIndex, 1)
}

// hasPolledQuorum reports whether a majority of the voters has answered since the node started.
func (c *peerStatusCache) hasPolledQuorum() bool {
	margin := 0
	for _, s := range c.list() {
		if s.Voter && s.Node != "" {
			margin++
		} else if s.Voter {
			margin--
		}
	}
	return margin > 0
}
