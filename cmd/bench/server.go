package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankd/rankd/engine"
)

// A server is a rankd or Valkey process on loopback.
type server struct {
	args, env   []string
	http, redis string
	log         string
	cmd         *exec.Cmd
	exited      chan struct{}
}

// start brings up the trial's side and waits until it can take writes.
func (t *trial) start() {
	switch t.via {
	case viaMemory:
		t.db = must(engine.OpenMemory(&engine.Options{TestClock: t.now}))
		return
	case viaGo:
		t.db = must(engine.Open(t.dataDir, &engine.Options{TestClock: t.now}))
		return
	}
	addrs, secret := findFreeAddresses(3*t.nodes), rand.Text()+rand.Text()
	for i := range t.nodes {
		dir := filepath.Join(t.dataDir, strconv.Itoa(i))
		check(os.Mkdir(dir, 0o700))
		s := &server{http: addrs[t.nodes+i], redis: addrs[2*t.nodes+i], log: dir + ".log"}
		if t.isValkey() {
			s.args = []string{
				"valkey-server", "--bind", loopback, "--port", getPort(s.redis), "--dir", dir,
				"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--repl-diskless-sync-delay", "0",
			}
			if t.via == viaVolatile {
				s.args = append(s.args, "--appendonly", "no")
			}
			if i > 0 {
				s.args = append(s.args, "--replicaof", loopback, getPort(t.servers[0].redis))
			}
		} else {
			s.args = []string{t.rankd, "serve", "--data", dir, "--http", s.http, "--redis", s.redis, "--test-clock", t.now.Format(time.RFC3339)}
			if t.nodes > 1 {
				s.args = append(s.args, "--raft", addrs[i], "--peers", strings.Join(addrs[:t.nodes], ","))
				s.env = []string{"RANKD_CLUSTER_SECRET=" + secret}
			}
		}
		t.launch(s)
		t.servers = append(t.servers, s)
	}
	t.waitUntilReady()
}

func (t *trial) stop() {
	for _, s := range t.servers {
		s.kill()
	}
	if db := t.db; db != nil {
		t.db = nil
		check(db.Close())
	}
}

// restart kills the servers, or closes the database, and returns when the new start began.
func (t *trial) restart() time.Time {
	t.stop()
	startTime := time.Now()
	if t.via == viaGo {
		t.start()
		return startTime
	}
	for _, s := range t.servers {
		t.launch(s)
	}
	t.waitUntilReady()
	return startTime
}

func (t *trial) launch(s *server) {
	log := must(os.Create(s.log))
	defer log.Close()
	cmd, exited := t.newCommand(s.args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, s.env...), log, log
	check(cmd.Start())
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // checkRunning reports an early exit
		close(exited)
	}()
}

// newCommand keeps the caller's own RANKD_ settings away from what is measured.
func (t *trial) newCommand(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, args[0], args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RANKD_") })
	return cmd
}

// runProgram runs a program to its end.
func (t *trial) runProgram(args ...string) []byte {
	var stderr strings.Builder
	cmd := t.newCommand(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	expect(err == nil, "%s: %v: %s", strings.Join(args, " "), err, &stderr)
	return out
}

// runCLI runs a client command of rankd against the first server.
func (t *trial) runCLI(args ...string) []byte {
	return t.runProgram(slices.Concat([]string{t.rankd}, args, []string{"--server", "http://" + t.servers[0].http})...)
}

// waitUntilReady waits for every server, and moves the leader to the front.
func (t *trial) waitUntilReady() {
	t.waitUntil("the servers to be ready", func() {
		if t.isValkey() {
			t.do("DBSIZE") // refused while the data loads
			if t.nodes > 1 {
				synced := t.servers[0].roundTrip(t.encodeCommands([]string{"SET", "ready", "1"}, []string{"WAITAOF", "1", "2", "100000"}))
				expectEqual("the replicas that sync", synced[2], "2")
			}
			return
		}
		for _, s := range t.servers {
			s.fetch("GET", "/readyz", nil, nil)
		}
		if t.nodes > 1 {
			leader := slices.IndexFunc(t.servers, func(s *server) bool { return s.getStatus().Role == engine.Leader })
			expect(leader >= 0, "no leader")
			t.servers[0], t.servers[leader] = t.servers[leader], t.servers[0]
		}
	})
}

func (s *server) kill() {
	_ = s.cmd.Process.Kill() // it may have ended already
	<-s.exited
}

func (s *server) checkRunning() {
	select {
	case <-s.exited:
		log := must(os.ReadFile(s.log))
		check(fmt.Errorf("%s ended (%v): %s", s.args[0], s.cmd.ProcessState, log[max(len(log)-2000, 0):]))
	default:
	}
}

// fetch makes one HTTP request, with JSON both ways unless in or out is nil. It returns the response body.
func (s *server) fetch(method, path string, in, out any) []byte {
	var body []byte
	if in != nil {
		body = must(json.Marshal(in))
	}
	c := dial(s.http)
	defer c.close()
	c.send(encodeHTTP(method, path, body))
	if out != nil {
		check(json.Unmarshal(c.response.Body(), out))
	}
	return c.response.Body()
}

// roundTrip sends RESP commands and returns the strings and numbers of their replies.
func (s *server) roundTrip(r request) (values []string) {
	c := dial(s.redis)
	defer c.close()
	c.values = &values
	c.send(r)
	return values
}

func (s *server) getStatus() (status engine.Status) {
	s.fetch("GET", "/v1/status", nil, &status)
	return status
}

var processorSeconds = regexp.MustCompile(`(?m)^(?:process_cpu_seconds_total |used_cpu_(?:sys|user):)(\S+)`)

// getProcessorTime returns the user and system time of all the servers, as they report it.
func (t *trial) getProcessorTime() (total time.Duration) {
	for _, s := range t.servers {
		var text string
		if t.isValkey() {
			text = s.roundTrip(t.encodeCommands([]string{"INFO", "cpu"}))[0]
		} else {
			text = string(s.fetch("GET", "/metrics", nil, nil))
		}
		matches := processorSeconds.FindAllStringSubmatch(text, -1)
		expect(len(matches) > 0, "%s reports no processor time", s.args[0])
		for _, match := range matches {
			total += time.Duration(must(strconv.ParseFloat(match[1], 64)) * float64(time.Second))
		}
	}
	return total
}

// measureMemory returns the bytes resident in the first server after background
// work has finished. The Go sides share this process, so there it is the live heap.
func (t *trial) measureMemory() float64 {
	if t.db != nil {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	t.waitForBackgroundWork()
	kib := t.runProgram("ps", "-o", "rss=", "-p", strconv.Itoa(t.servers[0].cmd.Process.Pid))
	return 1024 * must(strconv.ParseFloat(strings.TrimSpace(string(kib)), 64))
}

// waitForBackgroundWork leaves time for background work: checkpoints, log rewrites, freeing memory.
func (t *trial) waitForBackgroundWork() { t.sleep(t.phaseLength * 3 / 2) }

const loopback = "127.0.0.1"

func findFreeAddresses(n int) (addrs []string) {
	for range n {
		l := must(net.Listen("tcp", loopback+":0"))
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs
}

func getPort(addr string) string { return strings.TrimPrefix(addr, loopback+":") }
