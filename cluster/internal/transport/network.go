// Package transport connects the members of a cluster over mutual TLS. A
// [Network] owns the port and all connections. Each connection opens with a
// [Hello], and then carries either request and response [Message] pairs or
// hashicorp/raft's protocol, which [Raft] wraps.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/rankd/rankd/cluster/internal/logging"
	"github.com/rankd/rankd/cluster/internal/member"
	"github.com/rankd/rankd/cluster/rawsocket"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/ctxtime"
)

const (
	// RetryInterval is the delay before a failed call is repeated.
	RetryInterval = 10 * time.Millisecond

	rpcTimeout       = 10 * time.Second
	handshakeTimeout = 3 * time.Second
	maxHandshakes    = 64 // connections that are not yet authenticated
	maxIdleConns     = 8  // for messages, to each peer
)

// Config describes a [Network]. All fields are required.
type Config struct {
	Listener    net.Listener
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
	TLS         *tls.Config
	Logger      *slog.Logger
	Identity    func() member.Identity
	// Version is the highest format version that this node supports. Peers below MinVersion
	// are refused, except that one may be dialed without a node ID, for its report.
	Version    uint8
	MinVersion func() uint8
	// Handle returns the response to a request. It runs on the connection's goroutine.
	Handle func(from Hello, request Message) Message
}

// A Contact is a call, accepted or refused, from a member of some cluster to a
// node that has none. It shows that the cluster lists this node's address.
type Contact struct {
	NodeID string
	Time   time.Time
}

// Network implements [raft.StreamLayer], and carries messages beside it.
type Network struct {
	config      Config
	ctx         context.Context
	cancel      context.CancelFunc
	workers     sync.WaitGroup
	raftConns   chan net.Conn // accepted, for Raft
	warnings    logging.Throttle
	lastContact atomic.Pointer[Contact]

	mu        sync.Mutex
	isInbound map[net.Conn]bool // every open TCP connection
	idle      map[member.Peer][]net.Conn
}

// NewNetwork starts to accept connections.
func NewNetwork(config Config) *Network {
	n := &Network{config: config, raftConns: make(chan net.Conn), isInbound: map[net.Conn]bool{}, idle: map[member.Peer][]net.Conn{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.workers.Go(n.runAcceptLoop)
	return n
}

// trackedConn is a TCP connection whose writes time out.
type trackedConn struct {
	net.Conn
	untrack func()
}

func (c *trackedConn) Write(b []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(rpcTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(b)
}

func (c *trackedConn) Close() error {
	c.untrack()
	return c.Conn.Close()
}

func (n *Network) trackConn(raw net.Conn, isInbound bool) net.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		_ = raw.Close()
	}
	n.isInbound[raw] = isInbound
	return &trackedConn{rawsocket.Wrap(raw), func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.isInbound, raw)
	}}
}

func (n *Network) closeConns(includeOutbound bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn, isInbound := range n.isInbound {
		if isInbound || includeOutbound {
			_ = conn.Close()
		}
	}
}

// Close disconnects the node without blocking. [Network.Wait] waits for its goroutines.
func (n *Network) Close() error {
	n.cancel()
	_ = n.config.Listener.Close()
	n.closeConns(true)
	return nil
}

// Wait returns when the network is closed and no handler is running.
func (n *Network) Wait() { n.workers.Wait() }

func (n *Network) runAcceptLoop() {
	handshakes := make(chan struct{}, maxHandshakes)
	for n.ctx.Err() == nil {
		raw, err := n.config.Listener.Accept()
		if err != nil {
			ctxtime.Sleep(n.ctx, RetryInterval) // closed, or out of file descriptors
			continue
		}
		handshakes <- struct{}{}
		n.workers.Go(func() {
			conn := tls.Server(n.trackConn(raw, true), n.config.TLS)
			hello, err := n.acceptHello(conn)
			<-handshakes
			if err == nil && hello.Raft {
				select {
				case n.raftConns <- conn:
					return
				case <-n.ctx.Done():
				}
			} else if err == nil {
				n.serveRequests(conn, hello)
			} else if isUnexpected(err) && n.warnings.Allow("refused") {
				n.config.Logger.Warn("refused a cluster connection", "from", raw.RemoteAddr().String(),
					"claims_to_be", conn.ConnectionState().ServerName, "error", err)
			}
			abortConn(conn)
		})
	}
}

// isUnexpected returns false for the handshake errors of a clean shutdown, and of
// a bootstrap, in which the first member calls its peers before they have joined.
func isUnexpected(err error) bool {
	refusal, isRefusal := errors.AsType[*api.Error](err)
	return !errors.Is(err, net.ErrClosed) && (!isRefusal || refusal.Code != CodeNotJoined)
}

func (n *Network) acceptHello(conn net.Conn) (hello Hello, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return hello, err
	}
	request, err := readMessage(conn)
	if err != nil {
		return hello, err
	}
	if request.Kind != requestHello || json.Unmarshal(request.Body, &hello) != nil {
		return hello, errors.New("the first message is not a hello")
	}
	n.recordContact(hello)
	if err := cmp.Or(hello.validate(n.config.Identity()), CheckVersion(hello.From, hello.Version, n.config.MinVersion())); err != nil {
		return hello, errors.Join(err, NewErrorResponse(err).writeTo(conn))
	}
	return hello, errors.Join(Message{Kind: ResponseOK, Index: uint64(n.config.Version)}.writeTo(conn), conn.SetReadDeadline(time.Time{}))
}

func (n *Network) serveRequests(conn net.Conn, hello Hello) {
	for {
		request, err := readMessage(conn)
		if err != nil {
			return
		}
		n.recordContact(hello)
		if n.config.Handle(hello, request).writeTo(conn) != nil {
			return
		}
	}
}

func (n *Network) recordContact(hello Hello) {
	if hello.Cluster != "" && n.config.Identity().Cluster == "" {
		n.lastContact.Store(&Contact{hello.From, time.Now()})
	}
}

// LastContact returns nil if there has been none.
func (n *Network) LastContact() *Contact { return n.lastContact.Load() }

// Accept returns the next connection that carries Raft's protocol.
func (n *Network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.raftConns:
		return conn, nil
	case <-n.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Addr is the listen address, which may differ from the address that peers dial.
func (n *Network) Addr() net.Addr { return n.config.Listener.Addr() }

// Dial opens a connection for Raft.
func (n *Network) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return n.dialPeer(n.ctx, member.ParsePeer(address), true)
}

// dialPeer resolves the peer's host name on every call.
func (n *Network) dialPeer(ctx context.Context, peer member.Peer, forRaft bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := n.config.DialContext(ctx, "tcp", peer.Address)
	if err != nil {
		return nil, err
	}
	self, config := n.config.Identity(), n.config.TLS.Clone()
	config.ServerName = self.Node // so that a peer with another secret can log whom it refused
	conn := tls.Client(n.trackConn(raw, false), config)
	hello := Hello{Protocol: protocolVersion, Version: n.config.Version, Cluster: self.Cluster, From: self.Node, To: peer.ID, Raft: forRaft}
	response, err := roundTrip(ctx, conn, NewJSONMessage(requestHello, hello))
	err = cmp.Or(err, response.Err())
	if err == nil && peer.ID != "" {
		err = CheckVersion(peer.ID, uint8(response.Index), n.config.MinVersion())
	}
	if err != nil {
		abortConn(conn)
		return nil, err
	}
	return conn, nil
}

// roundTrip leaves conn unusable after an error.
func roundTrip(ctx context.Context, conn net.Conn, request Message) (response Message, err error) {
	stop := context.AfterFunc(ctx, func() { abortConn(conn) })
	err = request.writeTo(conn)
	if err == nil {
		response, err = readMessage(conn)
	}
	if !stop() {
		err = ctx.Err()
	}
	return response, err
}

// Call sends one request. The error is [ErrNotLeader] if it was never sent,
// [ErrInDoubt] if no response came, and otherwise the peer's own.
func (n *Network) Call(ctx context.Context, peer member.Peer, request Message) (Message, error) {
	conn, err := n.acquireConn(ctx, peer)
	if err != nil {
		return Message{}, dialError{err}
	}
	response, err := roundTrip(ctx, conn, request)
	if err != nil {
		abortConn(conn)
		n.CloseIdleConns(peer) // they have probably failed too
		return Message{}, fmt.Errorf("%w: %v", ErrInDoubt, err)
	}
	n.mu.Lock()
	keep := len(n.idle[peer]) < maxIdleConns
	if keep {
		n.idle[peer] = append(n.idle[peer], conn)
	}
	n.mu.Unlock()
	if !keep {
		abortConn(conn)
	}
	return response, response.Err()
}

func (n *Network) acquireConn(ctx context.Context, peer member.Peer) (net.Conn, error) {
	n.mu.Lock()
	idle := n.idle[peer]
	if len(idle) == 0 {
		n.mu.Unlock()
		return n.dialPeer(ctx, peer, false)
	}
	defer n.mu.Unlock()
	n.idle[peer] = idle[:len(idle)-1]
	return idle[len(idle)-1], nil
}

// CloseIdleConns empties the pool of connections to peer.
func (n *Network) CloseIdleConns(peer member.Peer) {
	n.mu.Lock()
	idle := n.idle[peer]
	delete(n.idle, peer)
	n.mu.Unlock()
	for _, conn := range idle {
		abortConn(conn)
	}
}

// abortConn closes conn without TLS's close_notify alert, which could block.
func abortConn(conn net.Conn) { _ = conn.(*tls.Conn).NetConn().Close() }

// dialError hides its cause from errors.As, so that a refused hello is not
// mistaken for the leader's refusal of the request.
type dialError struct{ cause error }

func (e dialError) Error() string        { return e.cause.Error() }
func (e dialError) Is(target error) bool { return target == ErrNotLeader }
