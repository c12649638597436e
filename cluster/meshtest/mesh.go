// Package meshtest puts a loopback proxy in front of each member of a test
// cluster, so that a test can partition the members without privileges. It is
// importable only for the tests of cmd/rankd, and its API may change in any release.
//
// Give the proxies' addresses to the members as their peers, and let each member
// listen on port 0. A proxy identifies the caller from the node id in the TLS
// hello, and reads nothing else. Blocked bytes are buffered, since TCP would
// retransmit them, so stale messages arrive when a partition heals.
package meshtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// Mesh is the network between members, which are numbered from 0.
type Mesh struct {
	// Listen and DialContext are the mesh's underlying network.
	Listen      func(network, address string) (net.Listener, error)
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)

	addresses []string
	workers   sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	closed   bool
	backends map[int]string
	members  map[string]int // by node id
	cut      map[link]bool
	blocked  map[link]bool
	conns    map[net.Conn]bool
}

type link struct{ from, to int }

// New starts TCP proxies for size members, and stops them when the test ends.
func New(t testing.TB, size int) *Mesh {
	return startMesh(t, size, &Mesh{Listen: net.Listen, DialContext: new(net.Dialer).DialContext})
}

// NewInMemory is [New] without sockets, for use in a [testing/synctest] bubble.
// Members must use the mesh's Listen and DialContext.
func NewInMemory(t testing.TB, size int) *Mesh {
	network := new(memoryNetwork)
	m := &Mesh{Listen: network.listen}
	m.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		m.mu.Lock()
		member := slices.Index(m.addresses, address)
		isDetached := member >= 0 && m.backends[member] == ""
		m.mu.Unlock()
		if isDetached { // spares the caller a TLS hello
			return nil, syscall.ECONNREFUSED
		}
		return network.dialContext(ctx, address)
	}
	return startMesh(t, size, m)
}

func startMesh(t testing.TB, size int, m *Mesh) *Mesh {
	m.backends, m.members, m.conns = map[int]string{}, map[string]int{}, map[net.Conn]bool{}
	m.cut, m.blocked = map[link]bool{}, map[link]bool{}
	m.changed = sync.NewCond(&m.mu)
	t.Cleanup(func() {
		m.update(func() {
			m.closed = true
			for c := range m.conns {
				_ = c.Close()
			}
		})
		m.workers.Wait()
	})
	for to := range size {
		l, err := m.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		m.addresses = append(m.addresses, l.Addr().String())
		m.workers.Go(func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				m.workers.Go(func() { m.relay(c, to) })
			}
		})
	}
	return m
}

// Addresses lists where each member is reached.
func (m *Mesh) Addresses() []string { return m.addresses }

// Attach records that a member now has this node id and listens at backend.
func (m *Mesh) Attach(member int, id, backend string) {
	m.update(func() { m.members[id], m.backends[member] = member, backend })
}

// Detach records that a member is about to release its port.
func (m *Mesh) Detach(member int) { m.update(func() { delete(m.backends, member) }) }

// Cut holds all bytes on their way from one member to another.
func (m *Mesh) Cut(from, to int) { m.update(func() { m.cut[link{from, to}] = true }) }

// BlockOutbound stalls the connections that one member opens to another, as a firewall
// does. Those opened the other way work.
func (m *Mesh) BlockOutbound(from, to int) { m.update(func() { m.blocked[link{from, to}] = true }) }

// Isolate cuts a member off in both directions.
func (m *Mesh) Isolate(member int) {
	for other := range m.addresses {
		m.Cut(member, other)
		m.Cut(other, member)
	}
}

// Heal ends every partition.
func (m *Mesh) Heal() { m.update(func() { clear(m.cut); clear(m.blocked) }) }

func (m *Mesh) update(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	m.changed.Broadcast()
}

// trackConn has the mesh close c at cleanup, unless release has closed it.
func (m *Mesh) trackConn(c net.Conn) (release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conns[c] = true
	if m.closed {
		_ = c.Close()
	}
	return func() {
		_ = c.Close()
		m.update(func() { delete(m.conns, c) })
	}
}

func (m *Mesh) relay(caller net.Conn, to int) {
	defer m.trackConn(caller)()
	id, hello := peekServerName(caller)
	m.mu.Lock()
	from, known := m.members[id]
	backend := m.backends[to]
	m.mu.Unlock()
	if !known || backend == "" {
		return
	}
	callee, err := m.DialContext(context.Background(), "tcp", backend)
	if err != nil {
		return
	}
	defer m.trackConn(callee)()
	opened := link{from, to}
	m.workers.Go(func() { m.copyStream(caller, callee, link{to, from}, opened) })
	m.copyStream(callee, io.MultiReader(hello, caller), opened, opened)
}

// copyStream also delays EOF, as a partition does.
func (m *Mesh) copyStream(dst net.Conn, src io.Reader, direction, opened link) {
	defer dst.Close()
	buf := make([]byte, 32<<10)
	for {
		n, readErr := src.Read(buf)
		m.mu.Lock()
		for (m.cut[direction] || m.blocked[opened]) && !m.closed {
			m.changed.Wait()
		}
		m.mu.Unlock()
		if _, err := dst.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// peekServerName returns the server name in c's TLS hello, and the bytes that it read.
func peekServerName(c net.Conn) (name string, read *bytes.Buffer) {
	read = new(bytes.Buffer)
	_ = tls.Server(readOnlyConn{c, io.TeeReader(c, read)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, io.EOF
		},
	}).Handshake()
	return name, read
}

type readOnlyConn struct {
	net.Conn
	r io.Reader
}

func (e readOnlyConn) Read(b []byte) (int, error) { return e.r.Read(b) }
func (readOnlyConn) Write(b []byte) (int, error)  { return len(b), nil }
