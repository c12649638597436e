package resp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/httpd/budget"
)

// A pipeline is flushed when the input runs out, or at one of these.
const (
	maxPipelineLen  = 1024
	maxPipelineSize = 128 << 10
)

// maxUnreservedReplyBytes is how many bytes of replies may wait without a reservation.
const maxUnreservedReplyBytes = 64 << 10

// transaction is a lone command, or the commands of a MULTI.
type transaction struct {
	request      command.Request
	commandCount int
	exec         bool         // the replies go in one array
	locals       []localReply // to connection commands inside the MULTI

	resp3, local bool // the connection's settings at the time
	localOffset  int  // bytes of pipeline.localReplies that precede the reply
}

type localReply struct {
	after int
	text  []byte
}

func (t *transaction) add(args [][]byte) error {
	err := t.request.Add(args)
	if err == nil {
		t.commandCount++
	}
	return err
}

// pipeline is the commands that have been read and not yet answered.
type pipeline struct {
	workspace
	pooled       *workspace // the pool's copy of workspace, or nil while nothing is pending
	size         int
	localReplies encoder // replies that needed no database, held until the earlier ones are encoded
	localSent    int     // bytes of localReplies already copied to the output
}

// workspace is memory that connections share through a pool, so that idle ones hold none.
type workspace struct {
	pending []transaction
	joined  command.Request
}

func (c *conn) isPipelineFull() bool {
	return len(c.pending) >= maxPipelineLen || c.size >= maxPipelineSize || len(c.localReplies.buf) >= writeSize
}

func (c *conn) resetPipeline() {
	if c.pooled != nil && c.size <= 2*maxPipelineSize {
		for i := range c.pending {
			if t := &c.pending[i]; cap(t.request.Bytes()) > 256 || t.exec {
				*t = transaction{}
			}
		}
		*c.pooled = workspace{c.pending[:0], c.joined}
		c.srv.workspaces.Put(c.pooled)
	}
	if cap(c.localReplies.buf) > readSize {
		c.localReplies.buf = nil
	}
	c.pipeline = pipeline{localReplies: encoder{buf: c.localReplies.buf[:0], resp3: c.localReplies.resp3}}
}

// beginTransaction adds an empty transaction, which will be of the given size.
func (c *conn) beginTransaction(size int) *transaction {
	if c.pooled == nil {
		c.pooled = c.srv.workspaces.Get().(*workspace)
		c.workspace = *c.pooled
	}
	if n := len(c.pending); n < cap(c.pending) {
		c.pending = c.pending[:n+1]
	} else {
		c.pending = append(c.pending, transaction{})
	}
	t := &c.pending[len(c.pending)-1]
	t.request.Reset()
	t.commandCount, t.resp3, t.local, t.localOffset = 0, c.localReplies.resp3, c.local, len(c.localReplies.buf)
	c.size += size
	return t
}

// addSingleCommand adds a command outside MULTI.
func (c *conn) addSingleCommand(args [][]byte, size int) {
	if c.size+size > command.MaxRequest/2 {
		c.flush()
	}
	if err := c.beginTransaction(size).add(args); err != nil {
		c.pending = c.pending[:len(c.pending)-1]
		c.localReplies.addError(err.Error())
	}
}

// flush runs the pipeline, and encodes its replies in order.
func (c *conn) flush() {
	defer c.resetPipeline()
	isFull := false // memory or disk is exhausted
	for rest := c.pending; len(rest) > 0 && !c.writeFailed; {
		group := rest[:countGroupable(rest, isFull)]
		replies, err := c.run(group)
		switch {
		case err == nil:
			rest = rest[c.encodeReplies(group, replies):]
		case errors.Is(err, engine.ErrFull) && !isFull:
			isFull = true // run again, with reads and deletes apart from growth
		default:
			for i := range group {
				c.encodeFailure(&group[i], err)
			}
			rest = rest[len(group):]
		}
	}
	c.encodeLocalReplies(len(c.localReplies.buf))
}

// countGroupable returns how many of ts can share a request without one causing the
// refusal of another: READONLY reads need no quorum, only growth needs memory,
// and a copy of a large set may not fit where other writes do.
func countGroupable(ts []transaction, isFull bool) int {
	first := &ts[0]
	for i := range ts {
		if t := &ts[i]; t.local != first.local || t.local && t.request.Writes() != first.request.Writes() ||
			isFull && (t.request.Grows() != first.request.Grows() || i > 0 && (t.request.CopiesValues() || first.request.CopiesValues())) {
			return i
		}
	}
	return len(ts)
}

func (c *conn) run(group []transaction) ([]command.Reply, error) {
	c.joined.Reset()
	commands := 0
	for i := range group {
		c.joined.Join(&group[i].request)
		c.joined.EndTransaction()
		commands += group[i].commandCount
	}
	switch {
	case commands == 0:
		return nil, nil
	case group[0].local && !c.joined.Writes():
		return c.runAuthorized(c.srv.localCtx)
	}
	start := time.Now()
	if start.Before(c.failFastUntil) && !c.isLoneCommand() {
		return nil, errPipelineInterrupted
	}
	if c.joined.Writes() {
		c.lastWriteAt = start
	}
	ctx := c.srv.ctx
	if c.needsReplyTimeout(start) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, replyTimeout)
		defer cancel()
	}
	replies, err := c.runAuthorized(ctx)
	if err != nil && time.Since(start) > failFastPeriod {
		c.failFastUntil = time.Now().Add(failFastPeriod)
	}
	return replies, err
}

// runAuthorized runs c.joined if the connection's token is valid, as consistently as ctx asks.
func (c *conn) runAuthorized(ctx context.Context) ([]command.Reply, error) {
	if c.joined.Writes() {
		if err := c.checkAccess(ctx); err != nil {
			return nil, err
		}
		return c.srv.db.Run(ctx, &c.joined)
	}
	// A read brings this node up to date, so a local check after it saves a second exchange with the leader.
	if err := c.checkAccess(c.srv.localCtx); err != nil {
		return nil, err
	}
	replies, err := c.srv.db.Run(ctx, &c.joined)
	return replies, cmp.Or(err, c.checkAccess(c.srv.localCtx))
}

// encodeLocalReplies encodes localReplies up to an offset.
func (c *conn) encodeLocalReplies(upTo int) {
	c.out.addEncoded(c.localReplies.buf[c.localSent:upTo])
	c.localSent = upTo
}

// encodeReplies returns how many transactions of group it has answered. An
// expensive request stops early, and the rest are run again.
func (c *conn) encodeReplies(group []transaction, replies []command.Reply) int {
	var reservation budget.Reservation
	defer c.srv.budget.Release(&reservation)
	allowance := sumSizes(replies)
	if allowance > maxUnreservedReplyBytes && !c.srv.budget.Resize(&reservation, int64(allowance)) {
		// The replies share one allocation, so nothing may block on the client until they are dropped.
		spill := c.out.spill
		defer func() { c.out.spill = spill }()
		allowance, c.out.spill = maxUnreservedReplyBytes, nil
	}
	for i := range group {
		t := &group[i]
		if t.commandCount > len(replies) {
			return i
		}
		switch size := sumSizes(replies[:t.commandCount]); {
		case size <= allowance:
			allowance -= size
			c.encodeTransaction(t, replies)
		case t.request.Writes():
			c.encodeFailure(t, errReplyDropped)
		default:
			c.encodeFailure(t, errBuffersFull)
		}
		replies = replies[t.commandCount:]
	}
	return len(group)
}

func sumSizes(replies []command.Reply) (size int) {
	for _, reply := range replies {
		size += reply.Size()
	}
	return size
}

// encodeTransaction encodes the first t.commands of replies, merged with t's local replies.
func (c *conn) encodeTransaction(t *transaction, replies []command.Reply) {
	c.encodeLocalReplies(t.localOffset)
	c.out.resp3 = t.resp3
	if t.exec {
		c.out.beginArray(t.commandCount + len(t.locals))
	}
	next := 0
	for _, local := range t.locals {
		for ; next < local.after; next++ {
			c.out.addReply(replies[next])
		}
		c.out.addEncoded(local.text)
	}
	for ; next < t.commandCount; next++ {
		c.out.addReply(replies[next])
	}
}
