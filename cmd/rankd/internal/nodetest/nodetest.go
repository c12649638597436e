// Package nodetest runs the real rankd binary for tests: it builds it once,
// and starts, signals, kills and restarts nodes on loopback ports.
package nodetest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/enginetest/poll"
)

// go.mod lists rankd as a tool, so the go command links it once for all packages and keeps it in its build cache.
var buildBinary = sync.OnceValues(func() (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", "tool", "-n", "rankd")
	cmd.Stderr = &stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, &stderr)
	}
	return strings.TrimSpace(string(path)), nil
})

// Binary returns the path of rankd, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	if err != nil {
		t.Fatalf("build rankd: %v", err)
	}
	return path
}

// Command is rankd with args, and with none of the developer's RANKD_ variables.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RANKD_") })
	return cmd
}

var allocatedAddrs sync.Map

// FreeAddr returns a loopback address that nothing listens on. Its port is
// below those of outgoing connections, so it stays free while a node is down.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		_, isTaken := allocatedAddrs.LoadOrStore(addr, true)
		if isTaken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

// Node is one `rankd serve`, across its restarts. Set its fields while it is
// down. Call and Output may be used from any goroutine.
type Node struct {
	Dir    string   // --data
	Addr   string   // --http
	Args   []string // further flags
	Env    []string // further variables, as NAME=value
	Token  string   // what Call sends as a bearer token
	Binary string   // the rankd to run; empty means this checkout's

	t      testing.TB
	client *http.Client
	cmd    *exec.Cmd
	exited chan struct{}
	output output
}

// New returns a node that is not yet running. When the test ends the node is
// killed, and if the test failed its output is shown.
func New(t testing.TB, args ...string) *Node {
	t.Helper()
	n := &Node{
		Dir: filepath.Join(t.TempDir(), "data"), Addr: FreeAddr(t), Args: args,
		t: t, client: &http.Client{Timeout: poll.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	t.Cleanup(func() {
		n.Kill()
		if t.Failed() {
			t.Logf("output of the node at %s:\n%s", n.Addr, n.Output())
		}
	})
	return n
}

// Start returns a new node that is ready.
func Start(t testing.TB, args ...string) *Node {
	t.Helper()
	n := New(t, args...)
	n.Launch()
	n.WaitReady()
	return n
}

// URL has no trailing slash.
func (n *Node) URL() string { return "http://" + n.Addr }

// Launch starts the process and does not wait for it.
func (n *Node) Launch() {
	n.t.Helper()
	cmd := Command(n.t, append([]string{"serve", "--data", n.Dir, "--http", n.Addr}, n.Args...)...)
	cmd.Path = cmp.Or(n.Binary, cmd.Path)
	cmd.Env = append(cmd.Env, n.Env...)
	cmd.Stdout, cmd.Stderr = &n.output, &n.output
	if err := cmd.Start(); err != nil {
		n.t.Fatalf("start rankd: %v", err)
	}
	exited := make(chan struct{})
	n.cmd, n.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait reports the exit code
	}()
}

// WaitReady waits for /readyz, and fails the test if the process ends first.
func (n *Node) WaitReady() {
	n.t.Helper()
	poll.Until(n.t, "the node at "+n.Addr+" is ready", func() bool {
		if !n.Running() {
			n.t.Fatalf("the node at %s exited with code %d", n.Addr, n.Wait())
		}
		status, _, _ := n.Call(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
}

// Running reports whether the process has been launched and has not ended.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// Pid is that of the last Launch.
func (n *Node) Pid() int { return n.cmd.Process.Pid }

// Signal sends sig to the process.
func (n *Node) Signal(sig os.Signal) {
	n.t.Helper()
	if err := n.cmd.Process.Signal(sig); err != nil {
		n.t.Errorf("send %v to the node at %s: %v", sig, n.Addr, err)
	}
}

// Wait waits for the process to end and returns its exit code, or -1 if a signal ended it.
func (n *Node) Wait() int {
	n.t.Helper()
	select {
	case <-n.exited:
	case <-time.After(poll.Timeout):
		n.t.Fatalf("the node at %s did not exit", n.Addr)
	}
	n.client.CloseIdleConnections()
	return n.cmd.ProcessState.ExitCode()
}

// Kill is kill -9, and waits. It does nothing to a node that is down.
func (n *Node) Kill() {
	n.t.Helper()
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // it may have ended already
		n.Wait()
	}
}

// Stop sends SIGTERM, waits, and returns the exit code.
func (n *Node) Stop() int {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	return n.Wait()
}

// Restart kills the node if it is running, and waits until it is ready again.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Launch()
	n.WaitReady()
}

// Call makes one request. headers are names and values in turn.
func (n *Node) Call(method, path, body string, headers ...string) (status int, responseBody []byte, err error) {
	req, err := http.NewRequest(method, n.URL()+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if n.Token != "" {
		req.Header.Set("Authorization", "Bearer "+n.Token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := n.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	responseBody, err = io.ReadAll(resp.Body)
	return resp.StatusCode, responseBody, err
}

// OK is Call for a request that must get a 200.
func (n *Node) OK(method, path, body string) []byte {
	n.t.Helper()
	status, responseBody, err := n.Call(method, path, body)
	if err != nil || status != http.StatusOK {
		n.t.Fatalf("%s %s: %d %s %v", method, path, status, responseBody, err)
	}
	return responseBody
}

// Output is all that the node has written to standard output and error, over every run.
func (n *Node) Output() string {
	n.output.mu.Lock()
	defer n.output.mu.Unlock()
	return n.output.text.String()
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}
