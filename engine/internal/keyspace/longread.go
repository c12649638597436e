package keyspace

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rankd/rankd/engine/command"
)

// Keyspace writes are applied in log order, so one that waits for the lock delays
// all the rest. Reads therefore count their cost, and one that exceeds about two
// milliseconds is rolled back. Together with the reads that follow it, it takes a
// copy-on-write [view] of its keys, and runs again on that outside the lock.
// Handlers are unaware of this: they only call chargeWork, beginArray and addString.
// Cost is counted, never timed, so all replicas defer the same reads.
//
// A board instead does a long read in slices under its lock, and then catches up with
// the rows written meanwhile. That works because it builds a cache, which the last
// slice reads. A Redis read must see several keys at one point of a transaction that
// may go on to overwrite them, which needs a snapshot.

// Costs are in approximate nanoseconds. A byte of a reply costs one.
const (
	stepCost       = 100 // an argument, an element of a reply, or a step of maxWork
	globByteCost   = 5
	unpackReadCost = 30 * stepCost
	copyCost       = stepCost / 4 // a member, item or key that a view may cause to be copied

	longReadCost = 20_000 * stepCost
)

// A view can cost a copy of what it holds, so there are at most this many views
// per request, and unfinished requests per keyspace. Past either, reads run under the lock.
const maxViews, maxDeferredReads = 4, 4

// ErrLong is returned by [Keyspace.Read] for a request that needs [Keyspace.Begin].
var ErrLong = errors.New("keyspace: the read is too long to run under the lock")

// longReadPolicy is what a call does with a long read.
type longReadPolicy uint8

const (
	runLong longReadPolicy = iota
	rejectLong
	deferLong
)

// Read is Apply for a request that does not write, except that its replies are
// finished. It stops at the boundary before a long transaction, and returns [ErrLong]
// if that is the first. Its random choices differ from call to call.
func (ks *Keyspace) Read(request []byte, now int64) ([]command.Reply, error) {
	c := ks.newReadCall(now)
	return c.runRequest(request, false)
}

// Begin is Read for reads of any length. It leaves a long one's work to finish,
// which needs no lock. The owner should let one be unfinished at a time.
func (ks *Keyspace) Begin(reads *Reads, now int64) (finish func() []command.Reply) {
	c := ks.newReadCall(now)
	v := c.newView(reads)
	if trial := c; trial.raiseCostLimit(v) {
		if replies, err := trial.runRequest(reads.encoded, false); err == nil {
			return func() []command.Reply { return replies }
		}
	}
	c.addView(v)
	r := c.deferredRead
	r.prepareFinish(&c, nil)
	return func() []command.Reply { return r.finish() } // which keeps r alive
}

func (ks *Keyspace) newReadCall(now int64) call {
	c := call{ks: ks, now: now, longReadPolicy: rejectLong, costLimit: longReadCost}
	c.random.Seed(rand.Uint64(), uint64(now))
	ks.sawExpiredKey = false
	return c
}

// chargeCost charges a read for count operations that cost each, and reports whether to perform them.
// If not, the command should return at once, with any error.
func (c *call) chargeCost(count, each int) bool {
	if c.longReadPolicy != runLong && !c.cmd.Writes() {
		c.readCost += int64(count) * int64(each)
	}
	return c.readCost <= c.costLimit
}

// deferReads handles the long read at the start of commands, and returns the commands still to run.
func (c *call) deferReads(commands command.Reader) (rest command.Reader) {
	if c.deferredRead != nil && len(c.deferredRead.views) == maxViews {
		c.longReadPolicy = runLong
		return commands
	}
	reads, rest := parseReads(commands)
	v := c.newView(reads)
	if c.raiseCostLimit(v) {
		return commands
	}
	c.addView(v)
	for range v.count {
		c.addKind(command.Nil)
	}
	c.replyCount, c.readCost, c.costLimit = c.replyCount+v.count, 0, longReadCost
	return rest
}

// raiseCostLimit raises costLimit to the cost of the copies that v could cause,
// and reports whether that was an increase.
func (c *call) raiseCostLimit(v *view) bool {
	previous := c.costLimit
	c.costLimit = max(previous, v.copyCount*copyCost)
	return c.costLimit > previous
}

// addView adds v to c's deferred read.
func (c *call) addView(v *view) {
	if c.deferredRead == nil {
		c.deferredRead = c.ks.newDeferredRead()
	}
	c.markShared(v)
	c.deferredRead.views = append(c.deferredRead.views, v)
}

// deferredRead is the deferred part of a request. The keyspace refers to it weakly,
// because the replies may never be requested, as when the log is replayed.
type deferredRead struct {
	views    []*view
	finish   func() []command.Reply // computes once, then returns the same replies
	finished atomic.Bool
}

func (ks *Keyspace) newDeferredRead() *deferredRead {
	if ks.countUnfinishedReads() >= maxDeferredReads {
		if oldest := ks.deferredReads[0].Value(); oldest != nil {
			oldest.finish()
		}
	}
	r := &deferredRead{finish: func() []command.Reply { return nil }} // until prepareFinish, which a damaged request never reaches
	ks.deferredReads = append(ks.deferredReads, weak.Make(r))
	return r
}

// countUnfinishedReads counts the deferred reads that may still use their views.
func (ks *Keyspace) countUnfinishedReads() int {
	ks.deferredReads = slices.DeleteFunc(ks.deferredReads, func(p weak.Pointer[deferredRead]) bool {
		r := p.Value()
		return r == nil || r.finished.Load()
	})
	return len(ks.deferredReads)
}

// prepareFinish sets r.finish to complete the replies of the request that c has run. The
// deferred reads get what the rest of their transaction has left of its limits.
func (r *deferredRead) prepareFinish(c *call, replies []command.Reply) {
	deferred := call{now: c.now, random: c.random, usage: c.usage}
	r.finish = sync.OnceValue(func() []command.Reply {
		c, finished := deferred, slices.Clone(replies)
		for _, v := range r.views {
			c.ks, c.replyCount = v.buildKeyspace(), 0
			viewReplies, err := c.runRequest(v.encoded, false)
			if err != nil {
				panic(err) // parseReads has checked every command
			}
			finished = slices.Replace(finished, v.first, min(v.first+v.count, len(finished)), viewReplies...)
		}
		r.views = nil
		r.finished.Store(true)
		return finished
	})
}
