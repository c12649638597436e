package cluster

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// clockTable holds the last known system clock of other nodes. The zero value is empty.
type clockTable struct {
	samples sync.Map // of clockSample, by node ID
}

type clockSample struct {
	unixMillis int64
	receivedAt time.Time
}

// record stores the sender's clock, and its estimates for nodes that have no sample.
// So a member that starts while a voter is down still has three clocks to compare.
func (t *clockTable) record(r report) {
	now := time.Now()
	for id, unixMillis := range r.PeerClocks {
		t.samples.LoadOrStore(id, clockSample{unixMillis, now})
	}
	if r.ClockMillis != 0 {
		t.samples.Store(r.Node, clockSample{r.ClockMillis, now})
	}
}

// estimatePeerClocks returns, by node ID, each other voter's last known clock plus the monotonic time since.
func (n *node) estimatePeerClocks() map[string]int64 {
	estimates := map[string]int64{}
	for _, s := range n.peerStatus.list() {
		if value, isKnown := n.peerClocks.samples.Load(s.ID); isKnown && s.Voter && s.ID != n.id {
			sample := value.(clockSample)
			estimates[s.ID] = sample.unixMillis + time.Since(sample.receivedAt).Milliseconds()
		}
	}
	return estimates
}

// ReadPeerClocks implements [replica.PeerClocks].
func (n *node) ReadPeerClocks() (unixMillis []int64, hasQuorum bool) {
	hasQuorum = n.peerStatus.hasPolledQuorum() // first, because a poll records its clocks before its status
	return slices.Collect(maps.Values(n.estimatePeerClocks())), hasQuorum
}
