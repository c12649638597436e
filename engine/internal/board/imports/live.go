package imports

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/codec"
)

const (
	dayMillis = 24 * 60 * 60 * 1000
	// bucketsPerRetention is the resolution of [api.LiveSpan.IDsExpire], as a fraction of remember_ids.
	bucketsPerRetention = 16
)

// spanKey groups events by the UTC day of their time. Events whose ids are
// still remembered are also grouped by arrival; for the others arrivalBucket is 0.
// Day 0 holds the span of the events from before the history began.
type spanKey struct{ day, arrivalBucket int64 }

type span struct {
	from, to    int64 // Unix milliseconds, to exclusive
	batchCount  int
	arrival     int64 // of the first event; 0 unless ids are remembered
	idRetention int64 // remember_ids at that arrival
}

type liveSpans struct {
	spans        map[spanKey]span
	dirty        chunk.DirtySet[spanKey]
	newestBucket int64 // the greatest arrivalBucket in spans
}

// LiveRecorder adds the events of one live batch to a [History]. It accumulates
// consecutive events of one day, so an event costs a few comparisons.
type LiveRecorder struct {
	history          *History
	now, idRetention int64
	pending          [2]pendingSpan // without and with an id
}

// pendingSpan is empty while dayStart is 0.
type pendingSpan struct{ dayStart, first, last int64 }

// NewLiveRecorder starts a batch that arrives at now, on a board whose
// remember_ids is idRetention. Both are in milliseconds.
func (h *History) NewLiveRecorder(now, idRetention int64) LiveRecorder {
	return LiveRecorder{history: h, now: now, idRetention: idRetention}
}

// Add records an event that was counted or undone, by the time that it stated.
func (l *LiveRecorder) Add(at int64, hasID bool) {
	pending := &l.pending[0]
	if hasID && l.idRetention > 0 {
		pending = &l.pending[1]
	}
	if uint64(at-pending.dayStart) >= dayMillis {
		l.flushSpan(pending)
		*pending = pendingSpan{dayStart: at - at%dayMillis, first: at, last: at}
	}
	pending.first, pending.last = min(pending.first, at), max(pending.last, at)
}

// Flush must follow the batch's last Add.
func (l *LiveRecorder) Flush() {
	l.flushSpan(&l.pending[0])
	l.flushSpan(&l.pending[1])
}

func (l *LiveRecorder) flushSpan(pending *pendingSpan) {
	if pending.dayStart == 0 {
		return
	}
	live := &l.history.live
	key := spanKey{day: pending.dayStart / dayMillis}
	added := span{from: pending.first, to: pending.last + 1, batchCount: len(l.history.batches)}
	if pending == &l.pending[1] {
		key.arrivalBucket = l.now - l.now%max(l.idRetention/bucketsPerRetention, 1000)
		added.arrival, added.idRetention = l.now, l.idRetention
	}
	if key.arrivalBucket > live.newestBucket {
		live.newestBucket = key.arrivalBucket
		live.mergeExpired(l.now)
	}
	live.merge(key, added)
	*pending = pendingSpan{}
}

// AddUntracked records that events of any time up to latest may have been counted
// before the history began. A board that has items calls it on the upgrade to version 2.
func (h *History) AddUntracked(latest int64) {
	h.live.merge(spanKey{}, span{from: api.MinTime, to: latest + 1})
}

func (s *liveSpans) merge(key spanKey, added span) {
	existing, exists := s.spans[key]
	if exists {
		added = span{
			from: min(existing.from, added.from), to: max(existing.to, added.to), batchCount: max(existing.batchCount, added.batchCount),
			arrival: existing.arrival, idRetention: min(existing.idRetention, added.idRetention),
		}
	}
	if added != existing {
		setEntry(&s.spans, key, added)
		s.dirty.Add(key)
	}
}

// mergeExpired merges each span whose ids have expired into its day's span.
// Merging is commutative, so the map's iteration order does not affect the result.
func (s *liveSpans) mergeExpired(now int64) {
	for key, expired := range s.spans {
		if key.arrivalBucket == 0 || expired.arrival+expired.idRetention > now {
			continue
		}
		delete(s.spans, key)
		s.dirty.Add(key)
		expired.arrival, expired.idRetention = 0, 0
		s.merge(spanKey{day: key.day}, expired)
	}
}

func (s *liveSpans) query(from, to, idRetention int64) []api.LiveSpan {
	result := []api.LiveSpan{}
	for _, stored := range s.spans {
		if stored.from < to && from < stored.to {
			idsExpire := stored.arrival + min(stored.idRetention, idRetention)
			result = append(result, api.LiveSpan{From: stored.from, To: stored.to, IDsExpire: idsExpire, BatchCount: stored.batchCount})
		}
	}
	slices.SortFunc(result, func(a, b api.LiveSpan) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.IDsExpire, b.IDsExpire), cmp.Compare(a.BatchCount, b.BatchCount))
	})
	return result
}

func (s *liveSpans) save(put chunk.Put) {
	for key := range s.dirty.Drain() {
		var encode func() []byte
		if stored, exists := s.spans[key]; exists {
			encode = func() []byte {
				return chunk.AppendUints(nil, stored.from, stored.to, int64(stored.batchCount), stored.arrival, stored.idRetention)
			}
		}
		put(fmt.Sprintf(spanKeyFormat, key.day, key.arrivalBucket), encode)
	}
}

func (s *liveSpans) load(key spanKey, r *codec.Reader) {
	loaded := span{from: readTime(r), to: int64(r.Uint(2 * api.MaxTime)), batchCount: int(r.Uint(api.MaxImportBatches)), arrival: readTime(r), idRetention: readTime(r)}
	setEntry(&s.spans, key, loaded)
	s.newestBucket = max(s.newestBucket, key.arrivalBucket)
}
