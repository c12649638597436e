package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

// A request is encoded before the clock starts, so that generating load costs
// every side as little as it can. It is a call, RESP commands, or else HTTP.
type request struct {
	call     func()
	wire     []byte
	commands int
}

func encodeHTTP(method, path string, body []byte) request {
	head := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: localhost\r\n", method, path)
	if body != nil {
		head = fmt.Appendf(head, "Content-Length: %d\r\n", len(body))
	}
	return request{wire: append(append(head, "\r\n"...), body...)}
}

// add appends a command to a RESP pipeline.
func (r *request) add(args ...string) {
	head := func(kind byte, n int) {
		r.wire = append(strconv.AppendInt(append(r.wire, kind), int64(n), 10), "\r\n"...)
	}
	head('*', len(args))
	for _, arg := range args {
		head('$', len(arg))
		r.wire = append(append(r.wire, arg...), "\r\n"...)
	}
	r.commands++
}

// A conn sends requests one after another, and fails on any error reply. The zero
// value serves for calls.
type conn struct {
	socket   net.Conn
	in       *bufio.Reader
	response fasthttp.Response // the last HTTP answer
	values   *[]string         // if not nil, collects the strings and numbers of RESP replies
}

func dial(addr string) *conn {
	socket := must(net.Dial("tcp", addr))
	check(socket.SetDeadline(time.Now().Add(stepTimeout)))
	return &conn{socket: socket, in: bufio.NewReaderSize(socket, 32<<10)}
}

// dial connects to the first server in the protocol of r.
func (t *trial) dial(r request) *conn {
	switch {
	case r.call != nil:
		return &conn{}
	case r.commands > 0:
		return dial(t.servers[0].redis)
	}
	return dial(t.servers[0].http)
}

// extendDeadline sets the deadline to d plus stepTimeout from now.
func (c *conn) extendDeadline(d time.Duration) {
	if c.socket != nil {
		check(c.socket.SetDeadline(time.Now().Add(d + stepTimeout)))
	}
}

func (c *conn) close() {
	if c.socket != nil {
		c.socket.Close()
	}
}

func (c *conn) send(r request) {
	if r.call != nil {
		r.call()
		return
	}
	must(c.socket.Write(r.wire))
	for range r.commands {
		c.readReply()
	}
	if r.commands == 0 {
		check(c.response.Read(c.in))
		if code := c.response.StatusCode(); code != fasthttp.StatusOK {
			check(fmt.Errorf("%.60q: %d %s", r.wire, code, c.response.Body()))
		}
	}
}

func (c *conn) readReply() {
	line := must(c.in.ReadSlice('\n'))
	kind, text := line[0], line[1:len(line)-2]
	switch kind {
	case '-':
		check(fmt.Errorf("error reply: %s", text))
	case '*':
		for range must(strconv.Atoi(string(text))) {
			c.readReply()
		}
		return
	case '$':
		n := must(strconv.Atoi(string(text)))
		if n < 0 {
			return
		}
		if c.values == nil {
			must(c.in.Discard(n + 2))
			return
		}
		text = make([]byte, n+2)
		must(io.ReadFull(c.in, text))
		text = text[:n]
	}
	if c.values != nil {
		*c.values = append(*c.values, string(text))
	}
}
