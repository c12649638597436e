package keyspace

import (
	"fmt"
	"math/rand/v2"

	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/codec"
)

// commandError is a command's error, with Redis's text.
type commandError string

func (r commandError) Error() string { return string(r) }

const (
	errSyntax      commandError = "ERR syntax error"
	errWrongType   commandError = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errNotInt      commandError = "ERR value is not an integer or out of range"
	errNotFloat    commandError = "ERR value is not a valid float"
	errNotPositive commandError = "ERR value is out of range, must be positive"

	errMaxReply  commandError = "ERR reply is over the limit of 64 MiB for a command or transaction; ask for less at a time"
	errMaxWork   commandError = "ERR command or transaction is over the limit of 250 million steps; give it fewer keys or a simpler pattern"
	errMaxCopied commandError = "ERR transaction has already stored its limit of 256 MiB in new sorted sets; split it"
)

func newCommandError(format string, args ...any) error {
	return commandError("ERR " + fmt.Sprintf(format, args...))
}

// call is the execution context of one request.
//
// A command appends exactly one reply or returns a commandError, and one that
// fails has changed nothing. So a write that replies with data appends its
// reply first, and changes the keyspace only if the reply was not too long.
type call struct {
	ks         *Keyspace
	now        int64
	random     rand.PCG
	out        []byte
	replyCount int // in out
	usage

	longReadPolicy longReadPolicy
	readCost       int64         // of the reads so far; see chargeCost
	costLimit      int64         // the cost above which they are long
	deferredRead   *deferredRead // nil until a read is deferred

	prefetchedRun prefetchedRun

	cmd            *command.Spec
	args           [][]byte // after the name
	isReplyTooLong bool     // the reply has stopped growing: it has passed MaxReply, or the read is long
}

// usage is what a transaction has used of its limits. Usage never decreases,
// so a sequence of commands that each come close to a limit is refused quickly.
type usage struct{ replyBytes, work, copiedBytes int }

// run runs the current command. A read that exceeds costLimit is rolled back,
// and run returns false.
func (c *call) run() bool {
	start, usage, readCost := len(c.out), c.usage, c.readCost
	c.isReplyTooLong = false
	var err error
	if c.chargeCost(1+len(c.args), stepCost) {
		err = handlersByOpcode[c.cmd.Opcode()](c)
		c.ks.endCommand()
	}
	if c.readCost > c.costLimit {
		c.out, c.usage, c.readCost = c.out[:start], usage, readCost
		return false
	}
	if err == nil && c.isReplyTooLong {
		err = errMaxReply
	}
	if err != nil {
		c.out = codec.AppendBytes(append(c.out[:start], byte(command.Error)), err.Error())
	}
	c.replyCount++
	return true
}

// chargeWork charges steps to the transaction before they are taken.
func (c *call) chargeWork(steps int) error {
	if steps > maxWork-c.work || !c.chargeCost(steps, stepCost) {
		return errMaxWork
	}
	c.work += steps
	return nil
}

// find returns the key's entry, or nil if there is none.
func (c *call) find(key []byte) *entry {
	id, ok := c.ks.keys.Find(key)
	if !ok {
		return nil
	}
	if e := c.ks.getEntry(id); c.isAlive(e.expiry) {
		return e
	}
	return nil
}

func (c *call) isAlive(expiry int64) bool {
	if expiry == 0 || c.now <= expiry {
		return true
	}
	c.ks.sawExpiredKey = true
	return false
}

// findTyped is find for a command that needs one type of value.
func (c *call) findTyped(key []byte, typeName string) (*entry, error) {
	e := c.find(key)
	if e != nil && e.form.typeName() != typeName {
		return nil, errWrongType
	}
	return e, nil
}

// delete reports whether the key existed.
func (c *call) delete(key []byte) bool {
	e := c.find(key)
	if e != nil {
		c.ks.remove(e)
	}
	return e != nil
}
