package keyspace

import (
	"math"
	"math/bits"

	"github.com/rankd/rankd/engine/command"
)

// The sorted-set commands that choose members: pops and random samples.

// selectExtreme is the count lowest members of e, or the highest.
func selectExtreme(e *entry, count int, highest bool) span {
	return span{0, e.size(), highest}.limit(0, int64(count))
}

func zpop(highest bool) handler {
	return func(c *call) (err error) {
		count, counted := 1, len(c.args) > 1
		if len(c.args) > 2 {
			return errSyntax
		}
		if counted {
			count, err = parseCount(0, c.args[1], errNotPositive)
			if err != nil {
				return err
			}
		}
		e, err := c.findTyped(c.args[0], typeSet)
		if err != nil {
			return err
		}
		s := selectExtreme(e, count, highest)
		if counted || e == nil {
			err = c.replyMembers(e, s, true)
		} else {
			c.addPopped(e, s)
		}
		if !c.isReplyTooLong {
			c.ks.removeSpan(e, s)
		}
		return err
	}
}

// addPopped replies with each member of a span as an array of name and score.
func (c *call) addPopped(e *entry, s span) {
	for name, score := range e.members(s) {
		if !c.beginArray(command.Array, 2) || !c.addMember(name, score, true) {
			return
		}
	}
}

func (c *call) zmpop() error {
	n, err := parseCount(1, c.args[0], "ERR numkeys should be greater than 0")
	if err != nil {
		return err
	}
	if n > len(c.args)-2 || command.MatchKeyword(c.args[n+1], "min", "max") == "" {
		return errSyntax
	}
	count, rest := 1, c.args[n+2:]
	if len(rest) >= 2 && command.IsKeyword(rest[0], "count") {
		count, err = parseCount(1, rest[1], "ERR count should be greater than 0")
		if err != nil {
			return err
		}
		rest = rest[2:]
	}
	if len(rest) > 0 {
		return errSyntax
	}
	for _, key := range c.args[1 : n+1] {
		e, err := c.findTyped(key, typeSet)
		if err != nil {
			return err
		}
		if e == nil {
			continue
		}
		s := selectExtreme(e, count, command.IsKeyword(c.args[n+1], "max"))
		if c.beginArray(command.Array, 2) && c.addString(key) && c.beginArray(command.Array, s.len()) {
			c.addPopped(e, s)
		}
		if !c.isReplyTooLong {
			c.ks.removeSpan(e, s)
		}
		return nil
	}
	return c.replyKind(command.NilArray)
}

// drawIndex returns a number in [0, n). It depends only on PCG's own sequence,
// which is fixed, so replicas built with different releases of Go agree.
func (c *call) drawIndex(n int) int {
	i, _ := bits.Mul64(c.random.Uint64(), uint64(n))
	return int(i)
}

func (c *call) zrandmember() error {
	if len(c.args) == 1 {
		return withSet((*call).replyRandomMember)(c)
	}
	count, err := parseInteger(c.args[1])
	withScores := len(c.args) == 3
	switch {
	case err != nil:
		return err
	case count == math.MinInt64:
		return newCommandError("value is out of range, value must between %d and %d", int64(-math.MaxInt64), int64(math.MaxInt64))
	case len(c.args) > 3 || withScores && !command.IsKeyword(c.args[2], "withscores"):
		return errSyntax
	case withScores && max(count, -count) > math.MaxInt64/2:
		return newCommandError("value is out of range")
	}
	e, err := c.findTyped(c.args[0], typeSet)
	if err != nil {
		return err
	}
	if count >= int64(e.size()) || e == nil {
		return c.replyMembers(e, span{0, e.size(), true}, withScores)
	}
	return c.replyRandomMembers(e, count, withScores)
}

// replyRandomMembers replies with count distinct members, or -count that may repeat.
func (c *call) replyRandomMembers(e *entry, count int64, withScores bool) error {
	n := int(min(max(count, -count), command.MaxReply))
	c.beginMemberList(n, withScores)
	swapped := map[int]int{} // a shuffle of the ranks, held only where it differs
	for i := 0; i < n && !c.isReplyTooLong; i++ {
		var rank int
		if count < 0 {
			rank = c.drawIndex(e.size())
		} else {
			j := i + c.drawIndex(e.size()-i)
			rank, swapped[j] = j+swapped[j], i+swapped[i]-j
		}
		name, score := e.memberAt(rank)
		c.addMember(name, score, withScores)
	}
	return nil
}

func (c *call) replyRandomMember(e *entry) error {
	if e == nil {
		return c.replyKind(command.Nil)
	}
	name, _ := e.memberAt(c.drawIndex(e.size()))
	c.addString(name)
	return nil
}
