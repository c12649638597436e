package state

import (
	"context"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

// publishSummary lets statistics and listings describe the board without mu, which it needs.
func (p *partition) publishSummary() {
	var summary board.Summary
	if b := p.board.Load(); b != nil {
		summary = b.Summarize()
	} else if p.hasBoard() {
		return
	}
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	p.summary = summary
}

// getSummary describes the board as of its last finished batch of writes. It never waits for mu.
func (p *partition) getSummary() (board.Summary, api.Outcome) {
	if p.mu.TryLock() {
		p.publishSummary() // reads change the number of rank indexes
		p.mu.Unlock()
	}
	p.queueMu.Lock()
	defer p.queueMu.Unlock()
	return p.summary, p.events
}

// Stats is the size of the state's tables.
type Stats struct {
	Boards          []BoardStats // in no particular order
	Keys            int
	IdempotencyKeys int
	Events          api.Outcome // includes boards that were dropped
}

// BoardStats is the size of one board, and the outcome of its events since it was loaded or created.
type BoardStats struct {
	Name   string
	Tables board.Stats
	Events api.Outcome
}

// Stats waits for no partition.
func (s *State) Stats() Stats {
	stats := Stats{Keys: int(s.keyCount.Load()), IdempotencyKeys: s.idempotency.size()}
	for i, count := range listCounts(&stats.Events) {
		*count = int(s.eventCounts[i].Load())
	}
	for _, p := range s.listPartitions() {
		if summary, events := p.getSummary(); summary.Exists() {
			stats.Boards = append(stats.Boards, BoardStats{p.name, summary.Stats, events})
		}
	}
	return stats
}

// ListBoards returns a page of the boards as of now, by name. A q.Limit of 0 means all.
//
// It waits for writes that another member may have acknowledged, and for no other work.
func (s *State) ListBoards(ctx context.Context, q api.ListQuery, now int64) (api.BoardList, error) {
	partitions := slices.DeleteFunc(s.listPartitions(), func(p *partition) bool { return p.name <= q.Cursor || !strings.HasPrefix(p.name, q.Prefix) })
	slices.SortFunc(partitions, func(a, b *partition) int { return strings.Compare(a.name, b.name) })
	list := api.BoardList{Boards: []api.Info{}}
	for _, p := range partitions {
		if err := s.syncForRead(ctx, p); err != nil {
			return api.BoardList{}, err
		}
		summary, _ := p.getSummary()
		switch {
		case !summary.Exists():
		case q.Limit > 0 && len(list.Boards) == q.Limit:
			list.Next = list.Boards[q.Limit-1].Name
			return list, nil
		default:
			list.Boards = append(list.Boards, summary.Info(p.name, max(now, s.Now())))
		}
	}
	return list, nil
}
