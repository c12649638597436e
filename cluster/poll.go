package cluster

import (
	"context"
	"encoding/json/v2"
	"errors"
	"sync"
	"time"

	"github.com/rankd/rankd/cluster/internal/member"
	"github.com/rankd/rankd/cluster/internal/transport"
	"github.com/rankd/rankd/engine/replica"
)

const (
	pollInterval = 250 * time.Millisecond
	pollTimeout  = 2 * time.Second
)

// A report is a node's description of itself, for any caller that holds the secret.
// Its JSON is shared between releases.
type report struct {
	member.Identity
	Version      uint8                `json:"version"` // the newest entry version that it can apply
	IsSeed       bool                 `json:"seed"`    // it has data and no cluster
	Peers        []string             `json:"peers"`
	Members      member.Configuration `json:"members"`
	LastIndex    uint64               `json:"last"`
	CommitIndex  uint64               `json:"commit"`
	AppliedIndex uint64               `json:"applied"`
	ClockMillis  int64                `json:"clock"`       // its system clock; 0 from format version 1's release
	PeerClocks   map[string]int64     `json:"peer_clocks"` // its estimates of the other voters' clocks, by node ID
}

func (n *node) buildReport() report {
	record := n.store.Record()
	self := report{Identity: record.Identity, Version: replica.EntryVersion, Peers: n.peers, Members: record.Snapshot.Members, AppliedIndex: n.fsm.index.Load()}
	self.IsSeed = self.Cluster == "" && !n.machine.Empty()
	self.ClockMillis, self.PeerClocks = n.machine.ReadSystemClock(), n.estimatePeerClocks()
	if r := n.raft.Load(); r != nil {
		self.Members, self.LastIndex, self.CommitIndex = r.getMembers(), r.LastIndex(), r.CommitIndex()
	}
	return self
}

// An addressReport is the report of whichever node answers at an address, or the error.
type addressReport struct {
	address string
	report
	err error
}

func (n *node) fetchReport(ctx context.Context, address string) addressReport {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	found, peer, request := addressReport{address: address}, member.Peer{Address: address}, transport.Message{Kind: transport.RequestReport}
	response, err := n.network.Call(ctx, peer, request)
	if errors.Is(err, transport.ErrInDoubt) { // the connection may predate a restart
		response, err = n.network.Call(ctx, peer, request)
	}
	if err == nil {
		err = json.Unmarshal(response.Body, &found.report)
	} else if errors.Is(err, transport.ErrInDoubt) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("no answer came")
	}
	// The hello did not compare cluster IDs if either side had none at the time.
	if clusterID := n.store.Record().Cluster; err == nil && clusterID != "" && found.Cluster != "" && found.Cluster != clusterID {
		err = errors.New("it belongs to another cluster")
	}
	found.err = err
	return found
}

// fetchReports calls the addresses concurrently, and returns their reports in the same order.
func (n *node) fetchReports(ctx context.Context, addresses []string) []addressReport {
	reports := make([]addressReport, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() { reports[i] = n.fetchReport(ctx, address) })
	}
	calls.Wait()
	return reports
}

// A memberStatus is the result of polling one member.
type memberStatus struct {
	member.Member
	report                  // the member's own
	err       error         // why it gave none
	atAddress addressReport // of the node at its address, which may be another; zero for this node
}

// pollMembers returns the statuses in the order of members. It caches each as it
// arrives, so that an unreachable member does not delay the others'.
func (n *node) pollMembers(ctx context.Context, members member.Configuration) []memberStatus {
	statuses := make([]memberStatus, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() {
			statuses[i] = n.pollMember(ctx, m)
			if ctx.Err() == nil {
				n.peerStatus.update(statuses[i])
			}
		})
	}
	calls.Wait()
	return statuses
}

func (n *node) pollMember(ctx context.Context, m member.Member) memberStatus {
	if m.ID == n.id {
		return memberStatus{Member: m, report: n.buildReport()}
	}
	status := memberStatus{Member: m, atAddress: n.fetchReport(ctx, m.Address)}
	switch found := status.atAddress; {
	case found.err != nil:
		status.err = found.err
	case found.Node != m.ID:
		status.err = errors.New("another node has its address")
	default:
		status.err = transport.CheckVersion(m.ID, found.Version, n.machine.FormatVersion())
	}
	if status.err == nil {
		status.report = status.atAddress.report
		n.peerClocks.record(status.report)
	}
	return status
}
