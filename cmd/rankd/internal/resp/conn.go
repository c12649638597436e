package resp

import (
	"bytes"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/command"
)

// maxInput holds the largest command, and the line that would take one past the limit.
const maxInput = command.MaxRequest + 2*maxLine

// partialCommandTimeout is how long complete commands wait for a partial one that follows them.
const partialCommandTimeout = time.Millisecond

// conn is one client. Only its own goroutine uses it, except for interruptRead.
type conn struct {
	transport
	pipeline

	id                        int64
	opened                    time.Time
	name, libName, libVersion string
	local                     bool // READONLY
	multi                     *multi
	overLimit                 bool      // it exceeds MaxConnections
	secret                    string    // of the latest successful AUTH
	failFastUntil             time.Time // see failFastPeriod
	lastWriteAt               time.Time // when the latest request that writes began
	hasReadCommand            bool      // a command has been read
	done                      bool      // no more commands will be read
}

func newConn(s *Server, socket net.Conn, id int64) *conn {
	c := &conn{srv: s, socket: socket, id: id, opened: time.Now()}
	c.out.spill = c.write
	c.parser.unauthenticated = s.opt.Authenticate != nil
	return c
}

func (c *conn) serve() {
	defer c.endMulti()
	defer c.flush()
	var waitStart time.Time // when the wait for the current command began, or zero
	for !c.done && !c.writeFailed {
		size, err := c.parser.next(c.in[c.parsed:])
		if size > 0 {
			c.parsed += size
			c.handle(c.parser.args, size)
			waitStart = time.Time{}
			continue
		}
		if err == nil {
			err = c.waitForInput(&waitStart)
		}
		if errors.Is(err, errCommandTooLarge) || errors.Is(err, errBuffersFull) && c.parser.offset > 0 {
			err = c.skipCommand(err, &waitStart)
			waitStart = time.Time{}
		}
		if errors.As(err, new(protocolError)) {
			c.localReplies.addError(err.Error())
		} else if errors.Is(err, errBuffersFull) { // a long inline command, which has no length to skip by
			c.localReplies.addError(codeTryAgainEach + err.Error())
		}
		if err != nil {
			return
		}
	}
}

// waitForInput answers the pending commands and reads more.
func (c *conn) waitForInput(waitStart *time.Time) error {
	// A partial command means that the rest of the pipeline is in transit, and can share the sync.
	if len(c.pending) > 0 && c.parsed < len(c.in) && c.read(time.Now().Add(partialCommandTimeout)) == nil {
		return nil
	}
	c.flush()
	clear(c.parser.args[:cap(c.parser.args)])
	if cap(c.parser.args) > 256 {
		c.parser.args = nil
	}
	if !c.srv.closing.Load() {
		c.write()
		if c.writeFailed {
			return net.ErrClosed
		}
		err := c.read(c.getReadDeadline(waitStart))
		if !errors.Is(err, os.ErrDeadlineExceeded) || !c.srv.closing.Load() {
			return err
		}
	}
	return c.drainInput()
}

// During Shutdown a connection reads until its client has been idle for
// drainIdleTimeout, but for no longer than drainTimeout.
const (
	drainIdleTimeout = 50 * time.Millisecond
	drainTimeout     = 2 * time.Second
)

// drainInput is read during Shutdown. A client would resend the whole of a pipeline that
// was cut off, so the connection finishes it. The last replies are held until it
// closes, so that the client starts no other pipeline.
func (c *conn) drainInput() error {
	now := time.Now()
	if c.drainDeadline.IsZero() {
		c.drainDeadline = now.Add(drainTimeout)
	}
	if now.After(c.drainDeadline) {
		return os.ErrDeadlineExceeded
	}
	deadline := now.Add(drainIdleTimeout)
	for {
		err := c.read(deadline)
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().After(deadline) {
			return err
		}
		c.setReadDeadline(deadline) // undoes a late interruptRead
	}
}

// skipCommand discards the rest of a command that cannot be buffered, and answers it with cause.
func (c *conn) skipCommand(cause error, waitStart *time.Time) error {
	c.parser.startSkipping()
	for {
		size, done, err := c.parser.skip(c.in[c.parsed:])
		c.parsed += size
		if done {
			break
		}
		if err == nil {
			err = c.waitForInput(waitStart)
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(cause, errBuffersFull) {
		cause = errors.New(codeTryAgainEach + cause.Error())
	}
	c.reject(cause)
	return nil
}

// getReadDeadline is zero for an idle client that holds no reservation.
func (c *conn) getReadDeadline(waitStart *time.Time) time.Time {
	switch {
	case c.parser.unauthenticated:
		return c.opened.Add(c.srv.opt.Timeout)
	case c.parsed == len(c.in) && !c.parser.isSkipping() && (c.multi == nil || c.multi.reservation.Size() == 0):
		return time.Time{}
	case waitStart.IsZero():
		*waitStart = time.Now()
	}
	return waitStart.Add(c.srv.opt.Timeout)
}

// isHTTP detects a web page that makes a browser post commands to this port.
func (c *conn) isHTTP(args [][]byte) bool {
	return command.IsKeyword(args[0], "post") || command.IsKeyword(args[0], "host:") ||
		!c.hasReadCommand && len(args) == 3 && c.in[0] != '*' && bytes.HasPrefix(args[2], []byte("HTTP/"))
}

// handle takes one command, whose size on the wire is given.
func (c *conn) handle(args [][]byte, size int) {
	if len(args) == 0 {
		return
	}
	if c.isHTTP(args) {
		c.srv.opt.Logger.Warn("closed a connection that sent an HTTP request to the Redis port", "from", c.socket.RemoteAddr())
		c.resetPipeline()
		c.done = true
		return
	}
	c.hasReadCommand = true
	switch cmd := findCommand(args[0]); {
	case c.parser.unauthenticated && (cmd == nil || cmd.flags&noAuth == 0):
		c.rejectLocal(cmd, errNoAuth)
	case cmd != nil:
		c.handleLocal(cmd, args, size)
	case c.multi != nil:
		c.queue(size, func(m *multi) error { return m.add(args) })
	default:
		c.addSingleCommand(args, size)
	}
	if c.isPipelineFull() {
		c.flush()
	}
}

// handleLocal takes a command that is about the connection.
func (c *conn) handleLocal(cmd *localCommand, args [][]byte, size int) {
	cmd, err := cmd.resolve(args)
	switch {
	case err != nil:
		c.rejectLocal(cmd, err)
	case c.multi != nil && cmd.flags&immediate == 0:
		c.queue(size+cmd.estimateReplySize(), func(m *multi) error { return m.addLocal(cmd, args) })
	default:
		if cmd.flags&needsFlush != 0 {
			c.flush()
		}
		cmd.run(c, args[1:])
	}
}

// rejectLocal is reject, except that a refused EXEC also ends the transaction.
func (c *conn) rejectLocal(cmd *localCommand, err error) {
	if cmd == nil || cmd.name != "exec" {
		c.reject(err)
		return
	}
	c.endMulti()
	c.localReplies.addError("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(err.Error(), "ERR "))
}

// reject answers a command that cannot be run, and so aborts an open transaction.
func (c *conn) reject(err error) {
	c.localReplies.addError(err.Error())
	if c.multi != nil {
		c.abortMulti()
	}
}
