package state

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// pendingTimeout is how long the reply to a forwarded entry waits for its slowest write.
const pendingTimeout = 10 * time.Millisecond

// Results holds the result of each write in one entry. A write completes when
// its partition has applied it, independently of the others.
type Results struct {
	state      *State // nil if the results came from another member
	writes     []write
	foreground []*partition // have a write that a client waits for; each gets a goroutine
	background []*partition // have a share of a write to many; they share one goroutine

	mu           sync.Mutex
	pendingCount int
	onResult     func(position int, result Result)
	onComplete   func()
}

// A write is one op of an entry, from dispatch until it has its result.
type write struct {
	results  *Results
	position int
	task     task           // its result is final once isDone
	isDone   bool           // under results.mu
	encoded  *encodedResult // nil unless a session or an idempotency key stores the result
}

var resultsPool = sync.Pool{New: func() any { return new(Results) }}

func newResults(s *State, count int) *Results {
	r := resultsPool.Get().(*Results)
	r.init(s, count)
	return r
}

func (r *Results) init(s *State, count int) {
	r.state, r.pendingCount = s, count
	r.writes = slices.Grow(r.writes[:0], count)[:count]
	for i := range r.writes {
		r.writes[i].results, r.writes[i].position = r, i
	}
}

// Recycle makes r available for another entry. Every write must be complete, and
// nothing may use r afterwards.
func (r *Results) Recycle() {
	clear(r.writes)
	clear(r.foreground)
	r.state, r.foreground, r.background, r.onResult, r.onComplete = nil, r.foreground[:0], nil, nil, nil
	resultsPool.Put(r)
}

// Len returns the number of writes.
func (r *Results) Len() int { return len(r.writes) }

func (r *Results) addForeground(p *partition) {
	if count := len(r.foreground); count == 0 || r.foreground[count-1] != p {
		r.foreground = append(r.foreground, p)
	}
}

func (r *Results) addBackground(p *partition) {
	if p != nil {
		r.background = append(r.background, p)
	}
}

// Start applies the entry's writes on other goroutines. It may be called during
// [Results.Run], to take over the partitions that Run has not reached.
func (r *Results) Start() {
	for _, p := range r.foreground {
		r.state.startAsync(p)
	}
	r.startBackground()
}

// Run applies the entry's writes on this goroutine, which saves a context switch.
// It does not wait for a partition that another goroutine is running.
func (r *Results) Run() {
	r.startBackground()
	for _, p := range r.foreground {
		r.state.runInline(p)
	}
}

func (r *Results) startBackground() {
	if s, partitions := r.state, r.background; len(partitions) > 0 {
		s.runners.start(func() {
			for _, p := range partitions {
				s.runInline(p)
			}
		})
	}
}

// Replay applies every write of the entry on this goroutine. Nothing else may be using the state.
func (r *Results) Replay() error {
	s := r.state
	for _, p := range append(r.foreground, r.background...) {
		if p.tryClaim() {
			for s.runBatch(p) {
			}
		}
	}
	return s.Err()
}

// OnResult calls f once for each write: at once for those that are complete, and
// otherwise from the goroutine that completes it. f must not block. Only one
// function can be registered.
func (r *Results) OnResult(f func(position int, result Result)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onResult = f
	for i := range r.writes {
		if w := &r.writes[i]; w.isDone {
			f(i, w.task.result)
		}
	}
}

// OnComplete calls f once every write is complete. Only one function can be registered.
func (r *Results) OnComplete(f func()) {
	r.mu.Lock()
	r.onComplete = f
	isComplete := r.pendingCount == 0
	r.mu.Unlock()
	if isComplete {
		f()
	}
}

func (w *write) complete(result Result) {
	if w.encoded != nil {
		w.encoded.resolve(result.encode())
	}
	r, position := w.results, w.position
	r.mu.Lock()
	w.task.result, w.isDone = result, true
	r.pendingCount--
	onResult, onComplete, isLast := r.onResult, r.onComplete, r.pendingCount == 0
	r.mu.Unlock()
	if isLast && onComplete != nil {
		onComplete()
	}
	if onResult != nil {
		onResult(position, result)
	}
}

// copyFrom completes w with the result of an earlier write, once that has one.
func (w *write) copyFrom(original *encodedResult) {
	original.onResolve(func(encoded []byte) { w.complete(decodeResult(newReader(encoded))) })
}

// repeat gives a duplicate entry the results of the original, which are nil if
// its sender has stopped waiting for them.
func (r *Results) repeat(original []*encodedResult) {
	for i := range r.writes {
		if w := &r.writes[i]; i < len(original) {
			w.copyFrom(original[i])
		} else {
			w.complete(Result{Err: api.ErrUnknown.New("abandoned", "the write arrived after its sender had given up")})
		}
	}
}

// AppendBinary encodes the results for the member that forwarded the entry. It
// waits up to pendingTimeout and marks the unfinished writes as pending, so that
// one long write does not delay the others. A member of the first format version
// cannot decode that mark, and until the upgrade it waits for every write.
func (r *Results) AppendBinary(dst []byte) ([]byte, error) {
	r.waitForWrites()
	w := newWriter(dst)
	w.array(len(r.writes))
	for i := range r.writes {
		write := &r.writes[i]
		r.mu.Lock()
		isDone := write.isDone
		r.mu.Unlock()
		switch {
		case !isDone:
			w.array(1)
			w.uint(tagPending)
		case write.encoded != nil:
			w.out = append(w.out, write.encoded.wait()...)
		default:
			w.out = append(w.out, write.task.result.encode()...)
		}
	}
	return w.out, nil
}

func (r *Results) waitForWrites() {
	if len(r.writes) == 0 {
		return
	}
	completions := make(chan struct{}, len(r.writes))
	r.OnResult(func(int, Result) { completions <- struct{}{} })
	var timeout <-chan time.Time
	if len(completions) < len(r.writes) && r.state != nil && r.state.Version() > FirstVersion {
		timeout = time.After(pendingTimeout)
	}
	for range r.writes {
		select {
		case <-completions:
		case <-timeout:
			return
		}
	}
}

// UnmarshalBinary reverses [Results.AppendBinary], and does not retain data.
func (r *Results) UnmarshalBinary(data []byte) error {
	reader := newReader(data)
	*r = Results{}
	r.init(nil, reader.array())
	for i := range r.writes {
		if result := decodeResult(reader); !errors.Is(result.Err, errPending) {
			r.writes[i].complete(result)
		}
	}
	return reader.end("a result")
}

// IsRemotePending reports whether r came from another member with some writes
// unfinished. They complete only through [State.ResolvePending] or [Results.FailPending].
func (r *Results) IsRemotePending() bool { return r.state == nil && r.pendingCount > 0 }

// ResolvePending completes the pending writes of r from this member's own
// results for the entry id, which it must have dispatched.
func (s *State) ResolvePending(id ID, r *Results) {
	own, _ := s.sessions.find(id)
	if len(own) != len(r.writes) {
		r.FailPending(errors.New("this member has no record of the entry"))
		return
	}
	for i := range r.writes {
		if w := &r.writes[i]; !w.isDone {
			w.copyFrom(own[i])
		}
	}
}

// FailPending completes the pending writes of remote results with an unknown outcome.
func (r *Results) FailPending(cause error) {
	for i := range r.writes {
		if w := &r.writes[i]; !w.isDone {
			w.complete(Result{Err: NewOutcomeUnknownError(cause)})
		}
	}
}
