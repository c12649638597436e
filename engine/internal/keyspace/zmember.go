package keyspace

import (
	"math"
	"slices"

	"github.com/rankd/rankd/engine/command"
)

// The sorted-set commands that name their members.

type addOptions struct{ nx, xx, gt, lt, changed, incr bool }

// parseAddOptions returns the arguments that follow the options.
func parseAddOptions(args [][]byte) (o addOptions, pairs [][]byte, err error) {
options:
	for ; len(args) > 0; args = args[1:] {
		switch command.MatchKeyword(args[0], "nx", "xx", "gt", "lt", "ch", "incr") {
		case "nx":
			o.nx = true
		case "xx":
			o.xx = true
		case "gt":
			o.gt = true
		case "lt":
			o.lt = true
		case "ch":
			o.changed = true
		case "incr":
			o.incr = true
		default:
			break options
		}
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		err = errSyntax
	case o.nx && o.xx:
		err = newCommandError("XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		err = newCommandError("GT, LT, and/or NX options at the same time are not compatible")
	}
	return o, args, err
}

// zadd is ZINCRBY too, which in Valkey also accepts an option in place of its increment.
func zadd(incr bool) handler {
	return func(c *call) error {
		o, pairs, err := parseAddOptions(c.args[1:])
		if err != nil {
			return err
		}
		o.incr = o.incr || incr
		if o.incr && len(pairs) > 2 {
			return newCommandError("INCR option supports a single increment-element pair")
		}
		scores := slices.Grow(make([]float64, 0, 8), len(pairs)/2)
		for i := 0; i < len(pairs); i += 2 {
			score, ok := parseScore(pairs[i])
			if !ok {
				return errNotFloat
			}
			scores = append(scores, score)
		}
		e, err := c.findTyped(c.args[0], typeSet)
		if err != nil {
			return err
		}
		if e == nil && !o.xx {
			e = c.ks.create(c.args[0])
			e.form = formPackedSet
		}
		if e != nil && e.form == formPackedSet && !areAllSmall(pairs) {
			c.ks.unpack(e)
		}
		return c.addScores(e, o, scores, pairs)
	}
}

func areAllSmall(pairs [][]byte) bool {
	for i := 1; i < len(pairs); i += 2 {
		if !isSmall(len(pairs)/2, pairs[i]) {
			return false
		}
	}
	return true
}

func (c *call) addScores(e *entry, o addOptions, scores []float64, pairs [][]byte) error {
	var counted int64
	for i, score := range scores {
		name := pairs[2*i+1]
		m := e.locate(name)
		if m.found && o.nx || !m.found && o.xx {
			continue
		}
		if m.found && o.incr {
			score += m.score
			if math.IsNaN(score) {
				return newCommandError("resulting score is not a number (NaN)")
			}
		}
		if m.found && (o.gt && score <= m.score || o.lt && score >= m.score) {
			continue
		}
		if !m.found || score != m.score {
			c.ks.put(e, m, name, score)
			if !m.found || o.changed {
				counted++
			}
		}
		if o.incr {
			return c.replyFloat(score)
		}
	}
	if o.incr {
		return c.replyKind(command.Nil)
	}
	return c.replyInt(counted)
}

// withSet is a command whose first check is that its key holds a sorted set, or nothing.
func withSet(run func(*call, *entry) error) handler {
	return func(c *call) error {
		e, err := c.findTyped(c.args[0], typeSet)
		if err != nil {
			return err
		}
		return run(c, e)
	}
}

func (c *call) zrem(e *entry) error {
	var n int64
	for _, name := range c.args[1:] {
		if m := e.locate(name); m.found {
			c.ks.removeMember(e, m)
			n++
		}
	}
	if n > 0 && e.size() == 0 {
		c.ks.remove(e)
	}
	return c.replyInt(n)
}

func (c *call) zcard(e *entry) error { return c.replyInt(int64(e.size())) }

func (c *call) zscore(e *entry) error {
	for _, name := range c.args[1:] {
		if m := e.locate(name); m.found {
			c.addFloat(m.score)
		} else {
			c.addKind(command.Nil)
		}
	}
	return nil
}

func (c *call) zmscore(e *entry) error {
	c.beginArray(command.Array, len(c.args)-1)
	return c.zscore(e)
}

func zrank(reverse bool) handler {
	return func(c *call) error {
		withScore := len(c.args) == 3
		if len(c.args) > 3 {
			return command.NewArityError(c.cmd.Name())
		}
		if withScore && !command.IsKeyword(c.args[2], "withscore") {
			return errSyntax
		}
		e, err := c.findTyped(c.args[0], typeSet)
		if err != nil {
			return err
		}
		var m memberIndex
		rank, known := c.getPrefetchedRank()
		m.found = known && e != nil
		if !m.found || withScore {
			m = e.locate(c.args[1])
		}
		switch {
		case !m.found && withScore:
			return c.replyKind(command.NilArray)
		case !m.found:
			return c.replyKind(command.Nil)
		case !known:
			rank = e.rank(m)
		}
		if reverse {
			rank = e.size() - 1 - rank
		}
		if !withScore {
			return c.replyInt(int64(rank))
		}
		c.beginArray(command.Array, 2)
		c.addInt(int64(rank))
		return c.replyFloat(m.score)
	}
}
