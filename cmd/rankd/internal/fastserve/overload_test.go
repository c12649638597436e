package fastserve_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankd/rankd/cmd/rankd/internal/fastserve"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

const mib = 1 << 20

func newPaddedEvent(size int) string { return `{"item":"a"}` + strings.Repeat(" ", size-12) }

func TestBodyThatIsTruncatedIsNotApplied(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		for _, count := range []int{1, 5000} {
			lines := strings.Repeat(`{"item":"cut"}`+"\n", count)
			chunk := fmt.Sprintf("POST /v1/boards/b/events HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s", len(lines), lines)
			starts := []string{formatPostHead("/v1/boards/b/events", len(lines)+15) + lines}
			for _, end := range []string{"", "\r", "\r\n", "\r\nf", "\r\nf\r", "\r\nf\r\n"} {
				starts = append(starts, chunk+end)
			}
			for _, start := range starts {
				w := r.dial(start)
				r.must(w.CloseWrite())
				w.assertResponse(http.StatusBadRequest, "bad_")
			}
		}
		if status, body := r.fetch("GET", "~/b/items/cut", ""); status != http.StatusNotFound {
			t.Fatalf("part of a body was applied: %s", body)
		}
	})
}

func TestRefusalDoesNotWaitForTheBody(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		start := newPaddedEvent(8 << 10)
		r.dial(formatPostHead("/v1/boards/b/events", 1<<40)+start).assertResponse(http.StatusRequestEntityTooLarge, "request_too_large")
		r.dial(strings.Replace(formatPostHead("/v1/boards/b/events", mib), "localhost", "other.example", 1)+start).assertResponse(http.StatusForbidden, "host_not_allowed")
	})
}

func TestHalfSentBodiesAreEvicted(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		const limit = 4 * mib
		r.options.MaxBuffered = limit
		r.startWithBoard()
		for range 4 {
			r.dial(formatPostHead("/v1/boards/b/events", mib) + newPaddedEvent(mib/2))
		}
		poll.Until(t, "the buffers are full", func() bool { return r.getBufferedBytes() == limit })
		r.assertServing()

		// Bytes that are only announced reserve nothing.
		for range 100 {
			r.dial(formatPostHead("/v1/boards/b/events", 16*mib) + newPaddedEvent(10<<10))
		}
		poll.Until(t, "a large body is taken", func() bool {
			status, body := r.fetch("POST", "~/b/events", newPaddedEvent(100<<10))
			if held := r.getBufferedBytes(); held > limit || status != http.StatusOK && !strings.Contains(body, `"busy"`) {
				t.Fatalf("got %d %s with %v bytes buffered", status, body, held)
			}
			return status == http.StatusOK
		})
		poll.Until(t, "only one reservation is evicted", func() bool { return r.getBufferedBytes() == limit-mib })
	})
}

func TestSlowReadersAreEvicted(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		const size, limit = 12 * mib, 40 * mib // a response is more than the kernel will buffer
		r.options.MaxBuffered = limit
		r.startWithBoard()
		r.mustFetch("POST", "/v1/commands", `["SET","k","`+strings.Repeat("v", size)+`"]`)
		const get = `["GET","k"]`
		for range 6 {
			w := r.dial("")
			r.must(w.SetReadBuffer(4096))
			w.writeText(formatPostHead("/v1/commands", len(get)) + get)
			_, err := w.reader.Peek(1)
			r.must(err)
			if held := r.getBufferedBytes(); held < size || held > limit {
				t.Fatalf("%v bytes are buffered", held)
			}
		}
		r.assertServing()
		poll.Until(t, "a large response is given", func() bool {
			_, body := r.fetch("POST", "/v1/commands", get)
			return len(body) > size
		})
	})
}

func TestTenYearQueriesLeaveOthersServed(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		var events []engine.Event
		for day := range 3650 {
			for item := range 10 {
				events = append(events, engine.Event{Item: fmt.Sprint(day%500 + item), At: startTime.AddDate(0, 0, -1-day)})
			}
		}
		_, err := r.db.Board("b").Record(t.Context(), events...)
		r.must(err)
		var readers []*rawConn
		for day := range 20 {
			readers = append(readers, r.dial(strings.Replace(getTop, "top", fmt.Sprintf("top?from=2015-01-%02d&to=2025-03-12", day+1), 1)))
		}
		r.assertServing()
		for _, w := range readers {
			w.assertResponse(http.StatusOK, `"total":509`)
		}
	})
}

// It does not run in parallel, because it measures the heap.
func TestIdleConnectionsAreCheapAndStillWork(t *testing.T) {
	const count = 2000
	r := &testEnv{t: t, fast: true}
	r.startWithBoard()
	measureHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := measureHeap()
	var idle []*rawConn
	for range count {
		w := r.dial(getTop)
		w.assertResponse(http.StatusOK, "entries")
		idle = append(idle, w)
	}
	r.assertServing()
	poll.Until(t, "idle connections give up their buffers", func() bool { return measureHeap()-before < count*12<<10 })
	for _, w := range idle {
		w.writeText(getTop)
		w.assertResponse(http.StatusOK, "entries")
	}
}

func TestNewConnectionEvictsTheOldestIdle(t *testing.T) {
	t.Parallel()
	const long = 10 * testTimeout
	r := &testEnv{t: t, fast: true, limits: fastserve.Options{MaxConns: 20, HeadTimeout: long, BodyTimeout: time.Millisecond}}
	r.startWithBoard()
	r.client.CloseIdleConnections()
	oldest := r.dial(getTop[:20])
	// A timeout shows that the server's coarse clock has advanced.
	r.dial(formatPostHead("/v1/boards/b/events", mib) + newPaddedEvent(20<<10)).waitUntilClosed()
	for range 100 {
		r.dial(getTop[:20])
	}
	r.assertServing()
	oldest.waitUntilClosed()
}

func TestEveryWaitForAClientEnds(t *testing.T) {
	t.Parallel()
	const short, size = 100 * time.Millisecond, 12 * mib
	const long = 10 * testTimeout
	get := formatPostHead("/v1/commands", 11) + `["GET","k"]`
	for name, test := range map[string]struct {
		limits fastserve.Options
		sent   string
	}{
		"silent": {fastserve.Options{IdleTimeout: short}, ""},
		"idle":   {fastserve.Options{IdleTimeout: short}, getTop},
		"head":   {fastserve.Options{HeadTimeout: short}, getTop[:30]},
		"body":   {fastserve.Options{BodyTimeout: short, HeadTimeout: long}, formatPostHead("/v1/boards/b/events", mib) + newPaddedEvent(20<<10)},
		"reader": {fastserve.Options{WriteTimeout: short}, get},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &testEnv{t: t, fast: true, limits: test.limits}
			r.start()
			w := r.dial("")
			if test.sent == get {
				_, err := r.db.Do(t.Context(), "SET", "k", make([]byte, size/6)) // six bytes each in JSON
				r.must(err)
				r.must(w.SetReadBuffer(64 << 10))
				w.writeText(get)
				_, err = w.reader.Peek(1)
				r.must(err)
				poll.Until(t, "the reader is evicted", func() bool { return r.getBufferedBytes() == 0 })
			} else {
				w.writeText(test.sent)
			}
			if n := w.waitUntilClosed(); n >= size {
				t.Fatalf("got all %d bytes", n)
			}
		})
	}
}

func TestHeadLimit(t *testing.T) {
	t.Parallel()
	r := &testEnv{t: t, fast: true}
	r.startWithBoard()
	head := func(size int) string {
		return getTop[:len(getTop)-2] + "X: " + strings.Repeat("x", size-len(getTop)-5) + "\r\n\r\n"
	}
	r.dial(head(fastserve.MaxHead)).assertResponse(http.StatusOK, "entries")
	r.dial(head(fastserve.MaxHead+1)).assertResponse(http.StatusRequestEntityTooLarge, "head_too_large")
	r.dial("GET /v1/boards/b/items/a b HTTP/1.1\r\nHost: localhost\r\n\r\n").assertResponse(http.StatusBadRequest, "%20")
}

func TestFramingOfRequests(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.startWithBoard()
		post := formatPostHead("/v1/boards/b/events", 12)
		w := r.dial(post + newPaddedEvent(12) + getTop + formatPostHead("/v1/nothing", 12) + newPaddedEvent(12) + strings.Replace(getTop, "/v1", "http://localhost/v1", 1))
		w.assertResponse(http.StatusOK, `"counted":1`)
		w.assertResponse(http.StatusOK, `"score":2`)
		w.assertResponse(http.StatusNotFound, "no_route")
		w.assertResponse(http.StatusOK, `"score":2`)

		w.writeText(strings.Replace(post, "\r\n\r\n", "\r\nExpect: 100-continue\r\n\r\n", 1))
		w.assertResponse(http.StatusContinue, "")
		w.writeText(newPaddedEvent(12))
		w.assertResponse(http.StatusOK, `"counted":1`)

		w.writeText("GET /v1/boards/b/items/%zz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		w.assertResponse(http.StatusBadRequest, "")
	})
}

// It does not run in parallel, because a client that is starved of CPU would look idle.
func TestShutdownFailsNoRequest(t *testing.T) {
	r := &testEnv{t: t, fast: true}
	r.startWithBoard()
	idle := r.dial(getTop)
	idle.assertResponse(http.StatusOK, "entries")
	halfway := r.dial(getTop)
	halfway.assertResponse(http.StatusOK, "entries")
	halfway.writeText(formatPostHead("/v1/boards/b/events", 12) + newPaddedEvent(12)[:5])

	var clients, busy sync.WaitGroup
	for range 8 {
		w := r.dial("")
		busy.Add(1)
		started := sync.OnceFunc(busy.Done)
		clients.Go(func() {
			defer started()
			defer w.Close()
			for closing := false; !closing; started() {
				_, _ = io.WriteString(w, formatPostHead("/v1/boards/b/events", 12)+newPaddedEvent(12)) // a failure shows in the read
				res, err := http.ReadResponse(w.reader, nil)
				if err != nil || res.StatusCode != http.StatusOK {
					t.Errorf("a request failed: %v, %v", res, err)
					return
				}
				res.Body.Close()
				closing = res.Close
			}
		})
	}
	busy.Wait()
	stopped := make(chan error)
	go func() { stopped <- r.shutdown(t.Context()) }()
	clients.Wait()
	idle.waitUntilClosed()
	halfway.writeText(newPaddedEvent(12)[5:])
	halfway.assertResponse(http.StatusOK, `"counted":1`)
	halfway.Close()
	r.must(<-stopped)
}

func TestBackupIsWholeOrBreaksTheConnection(t *testing.T) {
	runOnBothServers(t, func(t *testing.T, r *testEnv) {
		r.dir = t.TempDir()
		r.startWithBoard()
		if err := engine.VerifyBackup(strings.NewReader(r.mustFetch("GET", "/v1/backup", ""))); err != nil {
			t.Fatal(err)
		}

		// Enough that the stream is still under way, however well it packs, when the database closes.
		noise := make([]byte, 4*mib)
		for i := range 6 {
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
			_, err := r.db.Do(t.Context(), "SET", i, noise)
			r.must(err)
		}
		res, err := r.client.Do(r.newRequest("GET", "/v1/backup", ""))
		r.must(err)
		defer res.Body.Close()
		r.must(r.db.Close())
		if backup, err := io.ReadAll(res.Body); err == nil || engine.VerifyBackup(bytes.NewReader(backup)) == nil {
			t.Fatalf("a backup truncated after %d bytes was accepted; reading it gave %v", len(backup), err)
		}
	})
}
