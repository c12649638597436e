package resp

import (
	"bytes"
	"errors"
	"strings"

	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/httpd/budget"
)

// estimateReplySize is the bytes charged to a transaction for a connection command, in
// addition to its own size, since its reply is built in memory.
func (cmd *localCommand) estimateReplySize() int {
	if strings.HasPrefix(cmd.name, "command") {
		return 16 << 10
	}
	return 1 << 10
}

var errMultiTooLarge = errors.New("ERR transaction is over the limit of 16 MiB")

// multi is a transaction between MULTI and EXEC.
type multi struct {
	transaction
	locals      []localCall
	size        int
	reservation budget.Reservation
	aborted     bool // a command was rejected, so EXEC will run none
}

type localCall struct {
	after int // keyspace commands before it
	cmd   *localCommand
	args  [][]byte
}

func (m *multi) addLocal(cmd *localCommand, args [][]byte) error {
	call := localCall{after: m.commandCount, cmd: cmd}
	for _, arg := range args[1:] {
		call.args = append(call.args, bytes.Clone(arg))
	}
	m.locals = append(m.locals, call)
	return nil
}

// queue calls add to append a command of size bytes to the open transaction.
func (c *conn) queue(size int, add func(*multi) error) {
	m := c.multi
	var err error
	m.size += size
	switch {
	case m.size > command.MaxRequest:
		err = errMultiTooLarge
	case !c.srv.budget.Resize(&m.reservation, int64(m.size/readSize*readSize)):
		err = errors.New(codeTryAgainEach + errBuffersFull.Error())
	default:
		err = add(m)
	}
	if err != nil {
		c.reject(err)
		return
	}
	c.localReplies.addRaw("+QUEUED\r\n")
	if m.aborted {
		c.abortMulti()
	}
}

// abortMulti discards the commands of the open transaction, and leaves it open for EXEC to refuse.
func (c *conn) abortMulti() {
	c.endMulti()
	c.multi = &multi{aborted: true}
}

func (c *conn) endMulti() {
	if c.multi != nil {
		c.srv.budget.Release(&c.multi.reservation)
		c.multi = nil
	}
}

func (c *conn) beginMulti([][]byte) {
	if c.multi != nil {
		c.reject(errors.New("ERR Command 'multi' not allowed inside a transaction"))
		return
	}
	c.multi = &multi{}
	c.localReplies.addStatus("OK")
}

func (c *conn) discard([][]byte) {
	if c.multi == nil {
		c.localReplies.addError("ERR DISCARD without MULTI")
		return
	}
	c.endMulti()
	c.localReplies.addStatus("OK")
}

func (c *conn) exec([][]byte) {
	m := c.multi
	defer c.endMulti()
	switch {
	case m == nil:
		c.localReplies.addError("ERR EXEC without MULTI")
		return
	case m.aborted:
		c.localReplies.addError("EXECABORT Transaction discarded because of previous errors.")
		return
	}
	if c.size+m.size > command.MaxRequest/2 {
		c.flush()
	}
	t := c.beginTransaction(m.size)
	t.request, t.commandCount, t.exec = m.request, m.commandCount, true
	for _, call := range m.locals {
		start := len(c.localReplies.buf)
		call.cmd.run(c, call.args)
		t.locals = append(t.locals, localReply{call.after, bytes.Clone(c.localReplies.buf[start:])})
		c.localReplies.buf = c.localReplies.buf[:start]
	}
	if c.isPipelineFull() { // before the reservation is released
		c.flush()
	}
}
