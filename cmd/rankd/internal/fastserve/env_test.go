package fastserve_test

// The tests of this directory are also package httpd's, because only here can
// they run against both of its servers.

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rankd/rankd/cmd/rankd/internal/fastserve"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/httpd"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "8") // the flag exists, and the command line overrides it
	// fasthttp keeps one goroutine for the Date header, for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"))
}

// testTimeout bounds each step of a test, and allows for a loaded machine.
const testTimeout = time.Minute

var (
	startTime     = time.Date(2025, 3, 12, 12, 0, 0, 0, time.UTC)
	discardLogger = slog.New(slog.DiscardHandler)
)

// testEnv is a database behind one of the two servers.
type testEnv struct {
	t       *testing.T
	fast    bool
	dir     string // empty for a database in memory
	options httpd.Options
	limits  fastserve.Options

	db       *engine.DB
	addr     string
	client   *http.Client
	shutdown func(context.Context) error
}

func runOnBothServers(t *testing.T, test func(t *testing.T, r *testEnv)) {
	t.Parallel()
	t.Run("net", func(t *testing.T) {
		t.Parallel()
		test(t, &testEnv{t: t})
	})
	t.Run("fast", func(t *testing.T) {
		t.Parallel()
		test(t, &testEnv{t: t, fast: true})
	})
}

func (r *testEnv) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *testEnv) start() {
	r.t.Helper()
	r.options.Metrics, r.options.Logger = httpd.NewMetrics(), discardLogger
	opts := &engine.Options{TestClock: startTime, Logger: discardLogger, Observe: r.options.Metrics.Observer()}
	var err error
	if r.dir == "" {
		r.db, err = engine.OpenMemory(opts)
	} else {
		r.db, err = engine.Open(r.dir, opts)
	}
	r.must(err)
	handler := httpd.New(r.db, r.options)
	if r.fast {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		r.must(err)
		r.addr, r.shutdown = listener.Addr().String(), fastserve.Start(listener, handler, r.limits).Shutdown
	} else {
		server := httptest.NewServer(handler)
		r.addr = server.Listener.Addr().String()
		r.shutdown = func(ctx context.Context) error {
			defer server.Close()
			return server.Config.Shutdown(ctx)
		}
	}
	r.client = &http.Client{Transport: &http.Transport{}, Timeout: testTimeout}
	r.t.Cleanup(r.stop)
}

func (r *testEnv) stop() {
	if r.db == nil {
		return
	}
	r.client.CloseIdleConnections()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = r.shutdown(ended) // it reports that it did not wait
	err := r.db.Close()
	r.db = nil
	r.must(err)
}

// newRequest sends target as it is written, with nothing escaped or cleaned.
func (r *testEnv) newRequest(method, target, body string) *http.Request {
	req, err := http.NewRequest(method, "http://"+r.addr, strings.NewReader(body))
	r.must(err)
	req.URL.Opaque, req.URL.RawQuery, _ = strings.Cut(strings.Replace(target, "~", "/v1/boards", 1), "?")
	return req
}

func (r *testEnv) send(req *http.Request) (*http.Response, string, error) {
	res, err := r.client.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return res, string(body), err
}

func (r *testEnv) fetch(method, target, body string) (int, string) {
	r.t.Helper()
	res, text, err := r.send(r.newRequest(method, target, body)) //nolint:bodyclose // send closes it
	r.must(err)
	return res.StatusCode, text
}

func (r *testEnv) mustFetch(method, target, body string) string {
	r.t.Helper()
	status, text := r.fetch(method, target, body)
	if status != http.StatusOK {
		r.t.Fatalf("%s %s: %d %s", method, target, status, text)
	}
	return text
}

// startWithBoard leaves a board b that lists one item, a.
func (r *testEnv) startWithBoard() {
	r.start()
	r.mustFetch("PUT", "~/b", `{"timezone":"UTC"}`)
	r.mustFetch("POST", "~/b/events", `{"item":"a"}`)
}

// assertServing fails unless an ordinary client can write and read.
func (r *testEnv) assertServing() {
	r.t.Helper()
	r.mustFetch("POST", "~/b/events", `{"item":"a"}`)
	if top := r.mustFetch("GET", "~/b/top", ""); !strings.Contains(top, `"item":"a"`) {
		r.t.Fatalf("top = %s", top)
	}
}

func (r *testEnv) getMetric(name string) (value float64) {
	_, rest, _ := strings.Cut(r.mustFetch("GET", "/metrics", ""), "\n"+name+" ")
	_, err := fmt.Sscan(rest, &value)
	r.must(err)
	return value
}

func (r *testEnv) getBufferedBytes() float64 { return r.getMetric("rankd_http_buffered_bytes") }

// rawConn is a connection on which a test writes HTTP by hand.
type rawConn struct {
	*net.TCPConn
	testEnv *testEnv
	reader  *bufio.Reader
}

func (r *testEnv) dial(first string) *rawConn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.addr)
	r.must(err)
	r.t.Cleanup(func() { conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(testTimeout)))
	w := &rawConn{conn.(*net.TCPConn), r, bufio.NewReader(conn)}
	w.writeText(first)
	return w
}

func (w *rawConn) writeText(text string) {
	w.testEnv.t.Helper()
	_, err := io.WriteString(w, text)
	w.testEnv.must(err)
}

func (w *rawConn) assertResponse(status int, text string) {
	w.testEnv.t.Helper()
	res, err := http.ReadResponse(w.reader, nil)
	w.testEnv.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	w.testEnv.must(err)
	if res.StatusCode != status || !strings.Contains(string(body), text) {
		w.testEnv.t.Fatalf("got %d %.200s, expected %d with %q", res.StatusCode, body, status, text)
	}
}

// waitUntilClosed reads until the server closes the connection, and returns how many bytes that took.
func (w *rawConn) waitUntilClosed() int64 {
	w.testEnv.t.Helper()
	n, err := io.Copy(io.Discard, w.reader)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // not wrapped
		w.testEnv.t.Fatal("the server kept the connection open")
	}
	return n
}

const getTop = "GET /v1/boards/b/top HTTP/1.1\r\nHost: localhost\r\n\r\n"

func formatPostHead(path string, length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", path, length)
}
