package state

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/cache"
)

const t0 = 1_741_608_000_000 // 2025-03-10T12:00:00Z

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encodeEntry(id ID, now int64, ops ...Op) []byte {
	entry := new(Encoder).Encode(nil, Header{ID: id, Grows: true}, len(ops), func(i int) *Op { return &ops[i] })
	must(Stamp(entry, now))
	return entry
}

func defineOp(name string) Op {
	def := api.Definition{Timezone: "UTC", Retain: "7d", Windows: []string{"day", "7d"}}
	return Op{Kind: KindBoard, Board: name, Body: must(board.EncodeDefine(nil, def, false, api.Precondition{}))}
}

func recordOp(name, item string) Op {
	return Op{Kind: KindBoard, Board: name, Body: must(board.EncodeEvents(nil, board.Key{}, api.RecordOptions{}, []api.Event{{Item: item}}))}
}

func commandOp(line string) Op {
	var args [][]byte
	for arg := range strings.FieldsSeq(line) {
		args = append(args, []byte(arg))
	}
	var b command.Request
	must(0, b.Add(args))
	return Op{Kind: KindKeys, Body: b.Bytes()}
}

func withKey(key string, op Op) Op {
	op.Retry = NewRetry(board.Key{}, key, &op)
	return op
}

// A replica is a state and its checkpoint.
type replica struct {
	*State
	chunks map[string]string
}

func newReplica() *replica {
	r := &replica{New(cache.NewBudget(), nil), map[string]string{}}
	r.apply(encodeEntry(ID{}, t0, StartOp(Bootstrap{}, t0), defineOp("posts")))
	return r
}

func (r *replica) dispatch(entry []byte) *Results {
	results, _, err := r.Dispatch(r.Applied()+1, entry)
	return must(results, err)
}

// apply waits for every write of an entry.
func (r *replica) apply(entry []byte) []Result {
	results := r.dispatch(entry)
	results.Start()
	defer r.flushAll()
	return waitForResults(results)
}

func waitForResults(results *Results) []Result {
	var pending sync.WaitGroup
	pending.Add(results.Len())
	list := make([]Result, results.Len())
	results.OnResult(func(i int, result Result) {
		list[i] = result
		pending.Done()
	})
	pending.Wait()
	return list
}

func encodeAll(results []Result) (encoded []byte) {
	for _, result := range results {
		encoded = append(encoded, result.encode()...)
	}
	return encoded
}

// blockPartition keeps a partition busy, as a long write does, until the result is called.
func (r *replica) blockPartition(p *partition) (unblock func()) {
	started, released := make(chan struct{}), make(chan struct{})
	r.enqueue(p, &task{isSync: true, run: func(*partition) {
		close(started)
		<-released
	}})
	r.startAsync(p)
	<-started
	return func() { close(released) }
}

// save returns the bytes that it wrote.
func (r *replica) save() int { return r.store(r.Save()) }

func (r *replica) store(delta *Delta) (written int) {
	err := delta.Collect(func(prefix string) {
		maps.DeleteFunc(r.chunks, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	}, func(key string, encode func() []byte) {
		delete(r.chunks, key)
		if encode != nil {
			if value := encode(); len(value) > 0 {
				r.chunks[key] = string(value)
				written += len(value)
			}
		}
	})
	return must(written, err)
}

func (r *replica) restart() {
	r.save()
	s := New(cache.NewBudget(), nil)
	for _, key := range slices.Sorted(maps.Keys(r.chunks)) {
		must(0, s.Load(key, []byte(r.chunks[key])))
	}
	must(0, s.Loaded(r.Applied()))
	r.State = s
}

func (r *replica) saveHeadChunk() []byte {
	r.save()
	return []byte(r.chunks[headKey])
}
