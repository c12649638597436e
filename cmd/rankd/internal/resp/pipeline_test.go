package resp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/engine/replica"
)

// faultyLog fails as a cluster's log can. Its lock also blocks writes.
type faultyLog struct {
	sync.Mutex
	m         replica.StateMachine
	failure   error
	intercept func(entry []byte) (before, after error) // optional failures before and after the entry is applied
	entries   int                                      // that contain "counted"
	arrived   chan struct{}                            // is signalled for an entry that contains "blocked", before it waits for the lock
}

func (l *faultyLog) Start(m replica.StateMachine) error { l.m = m; return nil }
func (l *faultyLog) Close() error                       { return nil }
func (l *faultyLog) Status() engine.LogStatus           { return engine.LogStatus{Role: engine.Standalone} }

func (l *faultyLog) Barrier(context.Context) error {
	l.Lock()
	defer l.Unlock()
	return l.failure
}

func (l *faultyLog) Append(_ context.Context, entry []byte, _ func()) (*replica.Results, error) {
	if strings.Contains(string(entry), "blocked") {
		l.arrived <- struct{}{}
	}
	l.Lock()
	defer l.Unlock()
	if l.failure != nil {
		return nil, l.failure
	}
	var before, after error
	if l.intercept != nil {
		before, after = l.intercept(entry)
	}
	if before != nil {
		return nil, before
	}
	if err := l.m.Stamp(entry); err != nil {
		return nil, err
	}
	if strings.Contains(string(entry), "counted") {
		l.entries++
	}
	results, err := l.m.Apply(l.m.Applied()+1, entry)
	return results, cmp.Or(err, after)
}

func (l *faultyLog) fail(with error) {
	l.Lock()
	defer l.Unlock()
	l.failure = with
}

func startWithFaultyLog(t *testing.T) (*faultyLog, *Server, string) {
	log, ln := &faultyLog{arrived: make(chan struct{}, 1)}, listen(t)
	db, err := engine.Open(t.TempDir(), &engine.Options{ReplicatedLog: log})
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	s := serveOn(t, ln, db, Options{})
	dial(t, ln.Addr().String()).sendCommands("SET n 1").expect("+OK")
	return log, s, ln.Addr().String()
}

func TestAPipelineSharesOneEntry(t *testing.T) {
	log, _, addr := startWithFaultyLog(t)
	dial(t, addr).sendCommands(
		"ZINCRBY counted 1 a", "PING", "NOPE", "ZSCORE counted a", "HELLO 3", "ZINCRBY counted 1 a",
		"MULTI", "ZINCRBY counted 1 a", "ECHO x", "GET counted", "EXEC", "ZINCRBY counted 1 a",
	).expect(
		"$1\r\n1\r\n", "+PONG", "-ERR unknown", "$1\r\n1\r\n", "%7", ",2\r\n",
		"+OK", "+QUEUED", "+QUEUED", "+QUEUED", "*3\r\n,3\r\n$1\r\nx\r\n-WRONGTYPE", ",4\r\n",
	)
	log.Lock()
	defer log.Unlock()
	if log.entries != 1 {
		t.Errorf("the pipeline took %d entries", log.entries)
	}
}

func TestPartialCommandDelaysNoReply(t *testing.T) {
	c, second := dial(t, startServer(t, Options{})), encode("INCR", "n")
	for cut := range len(second) {
		c.send(encode("INCR", "n") + second[:cut])
		c.expect(fmt.Sprint(":", 2*cut+1))
		c.send(second[cut:])
		c.expect(fmt.Sprint(":", 2*cut+2))
	}
}

func TestTryAgainMeansNotApplied(t *testing.T) {
	log, _, addr := startWithFaultyLog(t)
	c := dial(t, addr)
	log.fail(engine.ErrUnavailable.New("no_leader", "there is no leader"))
	c.sendCommands("INCR n", "PING", "GET n", "MULTI", "INCR n", "EXEC").expect("-TRYAGAIN_EACH ", "+PONG", "-TRYAGAIN_EACH ", "+OK", "+QUEUED", "-TRYAGAIN ")
	c.sendCommands("INCR n").expect("-TRYAGAIN ")
	c.sendCommands("SET k " + strings.Repeat("v", maxLoneCommandSize)).expect("-TRYAGAIN_EACH ")
	c.sendCommands("GET n", "READONLY", "GET n", "INCR n", "GET n", "INFO keyspace").
		expect("-TRYAGAIN", "+OK", "$1\r\n1", "-TRYAGAIN", "$1\r\n1", "$24\r\n# Keyspace\r\ndb0:keys=1")
	log.fail(nil)
	c.sendCommands("INCR n").expect(":2")
}

func TestUnknownOutcomeIsAnErrorReply(t *testing.T) {
	log, _, addr := startWithFaultyLog(t)
	log.fail(engine.ErrUnknown.New("timed_out", "the leader did not answer"))
	c := dial(t, addr)
	c.sendCommands("GET n").expect("-TRYAGAIN ")
	c.sendCommands("INCR n", "GET n", "PING").expect("-UNKNOWN ", "-TRYAGAIN_EACH ", "+PONG")
	c.sendCommands("READONLY", "GET n", "INCR n", "GET n").expect("+OK", "$1\r\n1", "-UNKNOWN ", "$1\r\n1")
}

func TestOutOfMemoryRefusesOnlyGrowth(t *testing.T) {
	ln := listen(t)
	serveOn(t, ln, openMemoryDB(t, &engine.Options{MaxMemory: 1}), Options{})
	c := dial(t, ln.Addr().String())
	poll.Until(t, "the limit to be noticed", func() bool { return strings.HasPrefix(c.do("SET", "a", "1"), "-OOM") })
	c.sendCommands("GET b", "SET b 1", "DEL b", "ZADD z 1 m", "ZCARD z").expect("$-1", "-OOM", ":0", "-OOM", ":0")
}

func TestShutdownAnswersWhatItHasRead(t *testing.T) {
	log, s, addr := startWithFaultyLog(t)
	busy, idle := dial(t, addr), dial(t, addr)
	idle.sendCommands("MULTI", "INCR n").expect("+OK", "+QUEUED")
	log.Lock()
	busy.send(encode("SET", "k", "blocked") + encode("INCR", "n"))
	<-log.arrived
	stopped := make(chan error)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	idle.expect(closed)
	log.Unlock()
	busy.expect("+OK", ":2", closed)
	must(t, <-stopped)
}

func TestShutdownAbortsAtItsDeadline(t *testing.T) {
	log, s, addr := startWithFaultyLog(t)
	c := dial(t, addr)
	log.Lock()
	defer log.Unlock()
	c.send(encode("SET", "k", "blocked"))
	<-log.arrived
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if s.Shutdown(ctx) == nil {
		t.Error("Shutdown claims to have drained")
	}
	c.expect(closed)
}

// The client reads nothing until it has sent far more, and has far more replies pending, than socket buffers hold.
func TestALongPipelineDoesNotDeadlock(t *testing.T) {
	const n = 3000
	c, value := dial(t, startServer(t, Options{})), strings.Repeat("v", 10_000)
	var all strings.Builder
	for i := range n {
		all.WriteString(encode("SET", "k", fmt.Sprint(value, i), "GET"))
	}
	c.send(all.String())
	c.expect("$-1")
	for i := range n - 1 {
		if got := c.readReply(); !strings.HasSuffix(got, fmt.Sprint("v", i, "\r\n")) {
			t.Fatalf("reply %d ends in %q", i+1, got[max(0, len(got)-20):])
		}
	}
}

func TestTheReplyLimitIsPerTransactionNotPerPipeline(t *testing.T) {
	c := dial(t, startServer(t, Options{}))
	c.do("SET", "big", strings.Repeat("v", 15<<20))
	c.sendCommands(slices.Repeat([]string{"GET big", "INCR n"}, 5)...)
	for i := range 5 {
		c.expect("$15728640\r\nvvv", fmt.Sprint(":", i+1))
	}
	c.sendCommands("MGET big big big big big", "GET n").expect("-ERR reply is over the limit", "$1\r\n5")
}

func TestRequestsAreBounded(t *testing.T) {
	addr := startServer(t, Options{MaxBuffered: MinBuffered})
	largest := strings.Repeat("v", command.MaxRequest-len("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$16777183\r\n\r\n"))
	c := dial(t, addr)
	c.send(encode("INCR", "n") + encode("SET", "k", largest) + encode("INCR", "n") + encode("SET", "k", largest+"v") + encode("INCR", "n"))
	c.expect(":1", "+OK", ":2", "-ERR command is over the limit of 16 MiB", ":3")

	c, third := dial(t, addr), encode("SET", "m", strings.Repeat("v", 6<<20))
	c.send(encode("MULTI") + third + third + third + third + encode("EXEC") + encode("EXISTS", "m"))
	c.expect("+OK", "+QUEUED", "+QUEUED", "-ERR transaction is over the limit", "+QUEUED", "-EXECABORT", ":0")
	c.send(encode("MULTI") + third + third + encode("EXEC"))
	c.expect("+OK", "+QUEUED", "+QUEUED", "*2\r\n+OK\r\n+OK")
}

func TestTransactionsAreAtomic(t *testing.T) {
	addr := startServer(t, Options{})
	var clients sync.WaitGroup
	for range 8 {
		c := dial(t, addr)
		clients.Go(func() {
			for range 100 {
				c.sendCommands("MULTI", "INCR n", "DECR n", "EXEC", "MGET n").expect("+OK", "+QUEUED", "+QUEUED", "*2\r\n:1\r\n:0\r\n", "*1\r\n$1\r\n0")
			}
		})
	}
	clients.Wait()
}
