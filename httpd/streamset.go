package httpd

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// grantCheckInterval is how soon a revocation ends a stream whose page is not changing.
const grantCheckInterval = 250 * time.Millisecond

// streamSet holds a handler's open event streams. One timer, which runs only
// while there are any, checks each distinct grant once for all of its streams.
type streamSet struct {
	checkGrant func(grant) error

	mu               sync.Mutex
	byGrant          map[grant]map[*eventStream]struct{}
	streamCount      int
	anonymousCount   int
	anonymousTargets map[string]int // stream count by request target
	anonymousCost    int            // summed over those targets
	isCheckScheduled bool
}

func (set *streamSet) add(s *eventStream) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.byGrant == nil {
		set.byGrant, set.anonymousTargets = map[grant]map[*eventStream]struct{}{}, map[string]int{}
	}
	if s.grant.token == nil {
		cost := set.anonymousCost
		if set.anonymousTargets[s.target] == 0 {
			cost += s.cost
		}
		if set.anonymousCount == maxAnonymousStreams || cost > maxAnonymousQueries {
			return api.ErrUnavailable.New("busy", "streams without a token are limited to %d, with up to %d distinct queries: retry, or send a token",
				maxAnonymousStreams, maxAnonymousQueries)
		}
		set.anonymousCost = cost
		set.anonymousCount++
		set.anonymousTargets[s.target]++
	}
	if set.byGrant[s.grant] == nil {
		set.byGrant[s.grant] = map[*eventStream]struct{}{}
	}
	set.byGrant[s.grant][s] = struct{}{}
	set.streamCount++
	if !set.isCheckScheduled {
		set.isCheckScheduled = true
		time.AfterFunc(grantCheckInterval, set.checkGrants)
	}
	return nil
}

func (set *streamSet) remove(s *eventStream) {
	s.cancel(nil)
	set.mu.Lock()
	defer set.mu.Unlock()
	set.streamCount--
	delete(set.byGrant[s.grant], s)
	if len(set.byGrant[s.grant]) == 0 {
		delete(set.byGrant, s.grant)
	}
	if s.grant.token == nil {
		set.anonymousCount--
		set.anonymousTargets[s.target]--
		if set.anonymousTargets[s.target] == 0 {
			delete(set.anonymousTargets, s.target)
			set.anonymousCost -= s.cost
		}
	}
}

func (set *streamSet) count() int {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.streamCount
}

// checkGrants does not hold the mutex during a check, which may wait for a busy board.
func (set *streamSet) checkGrants() {
	set.mu.Lock()
	grants := slices.Collect(maps.Keys(set.byGrant))
	set.mu.Unlock()
	failures := map[grant]error{}
	for _, g := range grants {
		if err := set.checkGrant(g); err != nil {
			failures[g] = err
		}
	}

	set.mu.Lock()
	defer set.mu.Unlock()
	for g, err := range failures {
		for s := range set.byGrant[g] {
			s.cancel(err)
		}
	}
	set.isCheckScheduled = set.streamCount > 0
	if set.isCheckScheduled {
		time.AfterFunc(grantCheckInterval, set.checkGrants)
	}
}
