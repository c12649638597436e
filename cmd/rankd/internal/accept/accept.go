// Package accept runs the accept loop of the HTTP and Redis ports, and owns
// their listeners and their goroutines, one for each connection.
package accept

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/rankd/rankd/cluster/rawsocket"
)

// retryDelay is the wait after a failed accept, as when file descriptors run out.
const retryDelay = 100 * time.Millisecond

// Group is the set of a server's connections, of type C. Set the exported fields before [Group.Serve].
type Group[C comparable] struct {
	// Admit returns the connection for a new socket, or false to close the socket.
	// It runs under the group's mutex, and may delete from open a connection that it has aborted.
	Admit func(socket net.Conn, open map[C]struct{}) (C, bool)
	// Handle serves a connection and closes it.
	Handle func(C)
	Logger *slog.Logger

	goroutines sync.WaitGroup
	mu         sync.Mutex
	isClosed   bool
	listeners  []net.Listener
	open       map[C]struct{}
}

// Serve accepts connections until [Group.CloseListeners], when it returns nil. It takes ownership of listener.
func (g *Group[C]) Serve(listener net.Listener) error {
	if !g.addListener(listener) {
		return listener.Close()
	}
	defer g.goroutines.Done()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			g.startConnection(rawsocket.Wrap(socket))
		case errors.Is(err, net.ErrClosed):
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.isClosed {
				return nil
			}
			return err
		default:
			g.Logger.Warn("cannot accept a connection", "address", listener.Addr(), "error", err)
			time.Sleep(retryDelay)
		}
	}
}

func (g *Group[C]) addListener(listener net.Listener) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isClosed {
		return false
	}
	if g.open == nil {
		g.open = map[C]struct{}{}
	}
	g.listeners = append(g.listeners, listener)
	g.goroutines.Add(1)
	return true
}

func (g *Group[C]) startConnection(socket net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	conn, ok := g.Admit(socket, g.open)
	if !ok {
		_ = socket.Close()
		return
	}
	g.open[conn] = struct{}{}
	g.goroutines.Go(func() {
		g.Handle(conn)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, conn)
	})
}

// ForEach calls visit for each open connection, under the group's mutex.
func (g *Group[C]) ForEach(visit func(C)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for conn := range g.open {
		visit(conn)
	}
}

// Len returns the number of open connections.
func (g *Group[C]) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.open)
}

// CloseListeners stops accepting. A socket accepted just before may still reach Admit.
func (g *Group[C]) CloseListeners() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isClosed = true
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
}

// Wait follows [Group.CloseListeners], and returns when every goroutine has ended. If ctx
// ends first, it calls abort, which must end the connections, and returns ctx's error.
func (g *Group[C]) Wait(ctx context.Context, abort func()) error {
	stop := context.AfterFunc(ctx, abort)
	g.goroutines.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}
