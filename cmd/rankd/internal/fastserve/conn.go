package fastserve

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/rankd/rankd/httpd"
)

// waitKind is what a connection may be blocked on.
type waitKind uint8

const (
	waitNone waitKind = iota // the server is processing a request
	waitRequest
	waitHead
	waitBody
	waitWrite
	waitKindCount
)

// writeChunkSize is how much of a response a client must take within each write timeout.
const writeChunkSize = 256 << 10

// conn is a client's connection. In place of deadlines, which would cost three
// timer updates a request, it publishes what it is blocked on for the server's sweep.
type conn struct {
	net.Conn          // what requests are read from: TLS, or the socket itself
	socket   net.Conn // closing this never blocks
	server   *Server
	blocked  atomic.Int64 // the server's time in milliseconds << 8 | waitKind
	isParked atomic.Bool  // it has no buffers, or has been asked to release them

	isLive       atomic.Bool  // it is sending an event stream
	isAnonymous  atomic.Bool  // its last request was, and no other has begun
	requestCount atomic.Int32 // since the last sweep

	// Only the connection's goroutine touches the rest.
	nextWait  waitKind // by the next Read
	since     int64    // when the current request, or the wait for one, began
	isParking bool     // fasthttp was told EOF only to make it release its buffers
	unread    []byte
	first     [1]byte // holds unread, the byte that ended parking
	exchange  httpd.Exchange
}

// trackState tracks fasthttp from one request to the next.
func (c *conn) trackState(state fasthttp.ConnState) {
	switch state {
	case fasthttp.StateActive:
		c.nextWait, c.since = waitHead, c.server.now.Load()
		c.isAnonymous.Store(false)
		c.requestCount.Add(1)
	case fasthttp.StateIdle:
		c.nextWait, c.since = waitRequest, c.server.now.Load()
		c.exchange.Release()
	default:
	}
}

func (c *conn) getWait() (kind waitKind, since int64) {
	state := c.blocked.Load()
	return waitKind(state & 0xff), state >> 8
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	for {
		c.blocked.Store(c.since<<8 | int64(c.nextWait))
		n, err := c.Conn.Read(p)
		c.blocked.Store(0)
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		// The sweep requested parking, perhaps just as a request arrived.
		err = c.socket.SetReadDeadline(time.Time{})
		if err != nil || n > 0 {
			return n, err
		}
		if c.nextWait == waitRequest && !c.isParking {
			c.isParking = true
			return 0, io.EOF
		}
		c.isParked.Store(c.isParking)
	}
}

// requestPark interrupts a Read. It is the only use of deadlines while requests are served.
func (c *conn) requestPark() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// park waits, without buffers, for the first byte of a request.
func (c *conn) park() error {
	c.isParking, c.exchange = true, httpd.Exchange{Abort: c.abort}
	c.isParked.Store(true)
	n, err := c.Read(c.first[:])
	c.isParked.Store(false)
	c.unread, c.isParking = c.first[:n], false
	return err
}

func (c *conn) Write(p []byte) (written int, err error) {
	if c.server.isSaturated.Load() && !c.isLive.Load() {
		// Other connections handle their requests first, so that responses are sent in bursts.
		// A client then wakes once for several, which raised the rate of small reads by 9 to 15%.
		runtime.Gosched()
	}
	for written < len(p) && err == nil {
		c.blocked.Store(c.server.now.Load()<<8 | int64(waitWrite))
		var n int
		n, err = c.Conn.Write(p[written:min(written+writeChunkSize, len(p))])
		written += n
	}
	c.blocked.Store(0)
	return written, err
}

// Close is called by fasthttp whenever it stops serving the connection, also to park it. Only [conn.abort] closes the socket.
func (c *conn) Close() error { return nil }

func (c *conn) abort() { _ = c.socket.Close() }

// serveLive writes a live response's body, which ends with the connection.
// It runs after fasthttp has sent the headers and released its buffers.
func (c *conn) serveLive() {
	ctx, cancel := context.WithCancel(c.server.liveCtx)
	defer cancel()
	var reader sync.WaitGroup
	reader.Go(func() {
		defer cancel()
		for buffer := make([]byte, 64); ; {
			// A parking request may race with the start of the stream.
			if _, err := c.Conn.Read(buffer); errors.Is(err, os.ErrDeadlineExceeded) {
				_ = c.socket.SetReadDeadline(time.Time{})
			} else if err != nil {
				return
			}
		}
	})
	c.isLive.Store(true)
	c.exchange.Response.Live(ctx, c)
	_ = c.Conn.Close() // under TLS this sends close_notify, which marks the end of the body
	reader.Wait()
}

// linger lets the client read a refusal. Closing a socket with unread input would reset it and lose the response.
func (c *conn) linger() {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		return
	}
	c.blocked.Store(c.since<<8 | int64(waitBody))
	if c.socket.SetReadDeadline(time.Now().Add(2*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
}
