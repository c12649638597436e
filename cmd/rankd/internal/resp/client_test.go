package resp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openMemoryDB(t testing.TB, opt *engine.Options) *engine.DB {
	db, err := engine.OpenMemory(opt)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func listen(t testing.TB) net.Listener {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return ln
}

// serveOn runs a server until the test ends, when it must have released every reservation.
func serveOn(t testing.TB, ln net.Listener, db *engine.DB, opt Options) *Server {
	s, served := New(db, opt), make(chan error)
	go func() { served <- s.Serve(ln) }()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), poll.Timeout)
		defer cancel()
		must(t, s.Shutdown(ctx))
		must(t, <-served)
		if n := s.budget.Used(); n != 0 {
			t.Errorf("%d bytes of the budget are still reserved", n)
		}
	})
	return s
}

func startServer(t testing.TB, opt Options) (addr string) {
	ln := listen(t)
	serveOn(t, ln, openMemoryDB(t, nil), opt)
	return ln.Addr().String()
}

// startValkey runs a real Valkey until the test ends.
func startValkey(t *testing.T, flags ...string) (addr string) {
	need.Programs(t, "valkey-server")
	addr = nodetest.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command("valkey-server", append([]string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}, flags...)...)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	poll.Until(t, "Valkey to listen", func() bool {
		c, err := net.Dial("tcp", addr)
		return err == nil && c.Close() == nil
	})
	return addr
}

// client sends bytes and returns replies exactly as they came.
type client struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

func dial(t testing.TB, addr string) *client {
	socket, err := net.Dial("tcp", addr)
	must(t, err)
	return wrap(t, socket)
}

func wrap(t testing.TB, socket net.Conn) *client {
	t.Cleanup(func() { _ = socket.Close() })
	return &client{t, socket, bufio.NewReader(socket)}
}

func encode(args ...string) string {
	var e encoder
	e.beginArray(len(args))
	e.addStrings(args...)
	return string(e.buf)
}

func (c *client) send(raw string) {
	c.t.Helper()
	must(c.t, c.SetDeadline(time.Now().Add(poll.Timeout)))
	_, err := io.WriteString(c, raw)
	must(c.t, err)
}

// closed is returned in place of a reply when the connection has closed.
const closed = "(closed)"

func (c *client) readReply() string {
	c.t.Helper()
	var all strings.Builder
	for remaining := 1; remaining > 0; remaining-- {
		line, err := c.in.ReadString('\n')
		if os.IsTimeout(err) {
			c.t.Fatal(err)
		} else if err != nil {
			return all.String() + line + closed
		}
		all.WriteString(line)
		n, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
		switch {
		case n < 0:
		case line[0] == '$' || line[0] == '=':
			if _, err := io.CopyN(&all, c.in, int64(n+2)); err != nil {
				return closed
			}
		case line[0] == '*':
			remaining += n
		case line[0] == '%':
			remaining += 2 * n
		}
	}
	return all.String()
}

func (c *client) do(args ...string) string {
	c.t.Helper()
	c.send(encode(args...))
	return c.readReply()
}

// expect reads a reply for each prefix.
func (c *client) expect(prefixes ...string) {
	c.t.Helper()
	for i, expected := range prefixes {
		if got := c.readReply(); !strings.HasPrefix(got, expected) {
			c.t.Fatalf("reply %d is %s, expected %q", i, abbreviate(got), expected)
		}
	}
}

// sendCommands sends commands, their words split at spaces, in one write.
func (c *client) sendCommands(commands ...string) *client {
	c.t.Helper()
	var all strings.Builder
	for _, command := range commands {
		all.WriteString(encode(strings.Fields(command)...))
	}
	c.send(all.String())
	return c
}

func abbreviate(s string) string { return fmt.Sprintf("%.200q", s) }
