package keyspace

import (
	"encoding/binary"

	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/codec"
)

// These methods append a reply in the encoding of [command.Reply].

func (c *call) addKind(k command.Kind) { c.out = append(c.out, byte(k)) }
func (c *call) addStatus(word string) {
	c.out = codec.AppendBytes(append(c.out, byte(command.Status)), word)
}
func (c *call) addInt(n int64)     { c.out = binary.AppendVarint(append(c.out, byte(command.Int)), n) }
func (c *call) addFloat(f float64) { c.out = appendScore(append(c.out, byte(command.Float)), f) }

// These return nil, so that a handler can end with "return c.replyInt(n)".

func (c *call) replyKind(k command.Kind) error { c.addKind(k); return nil }
func (c *call) replyStatus(word string) error  { c.addStatus(word); return nil }
func (c *call) replyOK() error                 { return c.replyStatus("OK") }
func (c *call) replyInt(n int64) error         { c.addInt(n); return nil }
func (c *call) replyFloat(f float64) error     { c.addFloat(f); return nil }

func (c *call) replyBool(b bool) error {
	if b {
		return c.replyInt(1)
	}
	return c.replyInt(0)
}

// elementSize is about what RESP adds to a string, and the least that an element costs.
const elementSize = 8

// chargeReply charges size bytes to the transaction's reply limit, and reports whether they fit.
func (c *call) chargeReply(size int) bool {
	c.isReplyTooLong = c.isReplyTooLong || size > command.MaxReply-c.replyBytes || !c.chargeCost(size, 1)
	if !c.isReplyTooLong {
		c.replyBytes += size
	}
	return !c.isReplyTooLong
}

// beginArray starts an Array or Pairs of n elements, and reports whether they may fit.
func (c *call) beginArray(k command.Kind, n int) bool {
	c.out = binary.AppendUvarint(append(c.out, byte(k)), uint64(n))
	c.isReplyTooLong = !c.chargeReply(min(n, command.MaxReply)*elementSize) || !c.chargeCost(n, stepCost)
	return !c.isReplyTooLong
}

// addString reports whether b fitted.
func (c *call) addString(b []byte) bool {
	if !c.chargeReply(len(b)) {
		return false
	}
	c.out = codec.AppendBytes(append(c.out, byte(command.String)), b)
	return true
}
