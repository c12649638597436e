package keyspace

import (
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
)

// A logged transaction runs again at every replay, so none may take hours or
// multiply the data without bound. Both limits count steps, not time, so that
// all replicas refuse the same commands.
const (
	maxWork   = 250_000_000 // members, keys and pattern bytes visited
	maxCopied = 256 << 20   // bytes stored by Z*STORE, after which no further one starts
)

// Beyond either limit, a request stops at its next transaction boundary.
const (
	yieldAfterBytes = 1 << 20
	yieldAfterWork  = 200_000
)

// Replies is the result of [Keyspace.Apply], whose long reads may not have run yet.
type Replies struct {
	replies  []command.Reply
	deferred *deferredRead // nil if replies is complete
}

// ParseReplies decodes the output of [command.AppendReplies], and shares its memory.
func ParseReplies(encoded []byte) (*Replies, error) {
	replies, err := command.ParseReplies(nil, encoded)
	return &Replies{replies: replies}, err
}

// Finish runs the long reads, each on the data as of its position in the request, and
// returns every reply. It needs no lock; any number of goroutines may call it, or none.
// A nil receiver has no replies.
func (r *Replies) Finish() []command.Reply {
	switch {
	case r == nil:
		return nil
	case r.deferred != nil:
		return r.deferred.finish()
	}
	return r.replies
}

// Apply runs an encoded [command.Request] at now, in Unix milliseconds, and keeps no
// reference to it. The seed fixes ZRANDMEMBER's choices. A command that fails gets an
// error reply, and the rest still run. The only error is an [api.ErrCorrupt] for
// bytes that this release cannot read: stop the node.
func (ks *Keyspace) Apply(request []byte, now int64, seed uint64) (*Replies, error) {
	c := call{ks: ks, now: now, longReadPolicy: deferLong, costLimit: longReadCost}
	c.random.Seed(seed, uint64(now))
	replies, err := c.runRequest(request, true)
	if err != nil {
		return nil, err
	}
	if c.deferredRead != nil {
		c.deferredRead.prepareFinish(&c, replies)
	}
	return &Replies{replies, c.deferredRead}, nil
}

func (c *call) runRequest(request []byte, mayWrite bool) ([]command.Reply, error) {
	r, err := command.NewReader(request)
	if err != nil {
		return nil, err
	}
	c.out = make([]byte, 0, min(len(request), 1024))
	c.args = make([][]byte, 0, 4)
	c.prefetchedRun = prefetchedRun{}
	work := 0
	completeCount, completeSize := 0, 0 // the replies before the last boundary
	for r.More() {
		from := r
		c.cmd, c.args, err = r.Next(c.args)
		if err != nil {
			return nil, err
		}
		if c.cmd == nil {
			work += max(c.work, int(c.readCost/stepCost))
			if len(c.out) > yieldAfterBytes || work > yieldAfterWork || c.deferredRead != nil {
				break
			}
			c.usage, c.readCost, c.costLimit = usage{}, 0, longReadCost
			completeCount, completeSize = c.replyCount, len(c.out)
			continue
		}
		if c.cmd.Writes() && !mayWrite {
			return nil, api.ErrCorrupt.New("unknown_command", "a read-only request holds the command %s", c.cmd.Name())
		}
		if c.replyCount >= c.prefetchedRun.to {
			c.prefetch(r)
		}
		switch {
		case c.run():
		case c.longReadPolicy == deferLong:
			r = c.deferReads(from)
		case completeCount > 0:
			return command.ParseReplies(make([]command.Reply, 0, completeCount), c.out[:completeSize])
		default:
			return nil, ErrLong
		}
	}
	return command.ParseReplies(make([]command.Reply, 0, c.replyCount), c.out)
}
