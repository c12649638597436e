package keyspace

import (
	"bytes"
	"math"

	"github.com/rankd/rankd/engine/command"
)

// The sorted-set commands that work on a range. Every kind of range reduces
// to a span of ranks.

// axis is the unit of a range's bounds.
type axis uint8

const (
	anyAxis axis = iota // ZRANGE's options decide
	byRank
	byScore
	byLex
)

// bound is one end of a range by score or by name.
type bound struct {
	score     float64
	name      []byte
	infinite  int // for names: -1 is below all, +1 above all
	exclusive bool
}

func parseScoreBound(arg []byte) (b bound, ok bool) {
	arg, b.exclusive = bytes.CutPrefix(arg, []byte("("))
	if len(arg) == 0 {
		return b, true // Valkey reads nothing as 0
	}
	b.score, _, ok = parseFloat(arg)
	return b, ok
}

func parseLexBound(arg []byte) (bound, bool) {
	switch {
	case string(arg) == "-":
		return bound{infinite: -1}, true
	case string(arg) == "+":
		return bound{infinite: +1}, true
	case len(arg) > 0 && (arg[0] == '(' || arg[0] == '['):
		return bound{name: arg[1:], exclusive: arg[0] == '('}, true
	}
	return bound{}, false
}

// contains reports whether name is on the inner side of a lower (-1) or upper (+1) bound.
func (b bound) contains(name []byte, side int) bool {
	order := b.infinite
	if order == 0 {
		order = bytes.Compare(b.name, name)
	}
	return order == side || order == 0 && !b.exclusive
}

// zrange is a range as a command gives it.
type zrange struct {
	axis      axis
	reverse   bool
	ranks     indexRange
	low, high bound
}

func (r *zrange) parseEnds(first, second []byte) (err error) {
	if r.axis == byRank {
		r.ranks, err = parseIndexes(first, second)
		return err
	}
	if r.reverse {
		first, second = second, first
	}
	parse, bad := parseScoreBound, commandError("ERR min or max is not a float")
	if r.axis == byLex {
		parse, bad = parseLexBound, "ERR min or max not valid string range item"
	}
	var lowOK, highOK bool
	r.low, lowOK = parse(first)
	r.high, highOK = parse(second)
	if !lowOK || !highOK {
		return bad
	}
	return nil
}

func (r *zrange) resolve(e *entry) span {
	var from, to int
	switch p := e.paged(); {
	case r.axis == byRank:
		from, to = r.ranks.resolve(e.size())
		if r.reverse {
			from, to = e.size()-to, e.size()-from
		}
	case r.axis == byScore:
		from, to = e.countBelow(r.low.score, r.low.exclusive), e.countBelow(r.high.score, !r.high.exclusive)
	case p != nil:
		from, to = p.countBelowBound(r.low, r.low.exclusive), p.countBelowBound(r.high, !r.high.exclusive)
	case e != nil:
		from, to = r.resolvePackedNames(e)
	}
	return span{from, max(from, to), r.reverse}
}

func (p *paged) countBelowBound(b bound, orEqual bool) int {
	if b.infinite != 0 {
		return max(b.infinite, 0) * p.Len()
	}
	return p.BelowName(b.name, orEqual)
}

// resolvePackedNames finds a range of names in a packed set. Where scores differ the
// names are not in order; the answer is then Valkey's: the run that starts at
// the first name within the near bound and ends before the first past the far.
func (r *zrange) resolvePackedNames(e *entry) (from, to int) {
	n := e.size()
	first, _ := e.memberAt(0)
	if last, _ := e.memberAt(n - 1); !r.low.contains(last, -1) || !r.high.contains(first, +1) {
		return 0, 0
	}
	near, far, side := r.low, r.high, -1
	if r.reverse {
		near, far, side = far, near, +1
	}
	for name := range e.members(span{0, n, r.reverse}) {
		if from == to && !near.contains(name, side) {
			from++
		} else if !far.contains(name, -side) {
			break
		}
		to++
	}
	if r.reverse {
		return n - to, n - from
	}
	return from, to
}

// limit keeps count members from offset on, or all of them if count is negative.
func (s span) limit(offset, count int64) span {
	if offset < 0 || offset >= int64(s.len()) {
		return span{}
	}
	if rest := int64(s.len()) - offset; count < 0 || count > rest {
		count = rest
	}
	if s.reverse {
		return span{s.to - int(offset+count), s.to - int(offset), true}
	}
	return span{s.from + int(offset), s.from + int(offset+count), false}
}

// selection is the result of applying a range to a set.
type selection struct {
	span
	set        *entry
	axis       axis
	withScores bool
}

// parseSelection reads "key first second options", as ZRANGE and related commands take
// them. An older command has r's axis and direction fixed.
func (c *call) parseSelection(args [][]byte, r zrange, storing bool) (x selection, err error) {
	offset, count, open := int64(0), int64(-1), r.axis == anyAxis
	for rest := args[3:]; len(rest) > 0; rest = rest[1:] {
		switch word := rest[0]; {
		case command.IsKeyword(word, "withscores") && !storing:
			x.withScores = true
		case command.IsKeyword(word, "limit") && len(rest) > 2:
			limit, err := parseIndexes(rest[1], rest[2])
			if err != nil {
				return x, err
			}
			offset, count, rest = limit.start, limit.stop, rest[2:]
		case command.IsKeyword(word, "rev") && open && !r.reverse:
			r.reverse = true
		case command.IsKeyword(word, "byscore") && r.axis == anyAxis:
			r.axis = byScore
		case command.IsKeyword(word, "bylex") && r.axis == anyAxis:
			r.axis = byLex
		default:
			return x, errSyntax
		}
	}
	r.axis = max(r.axis, byRank)
	switch {
	case r.axis == byRank && count != -1:
		err = newCommandError("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case r.axis == byLex && x.withScores:
		err = newCommandError("syntax error, WITHSCORES not supported in combination with BYLEX")
	default:
		err = r.parseEnds(args[1], args[2])
	}
	if err == nil {
		x.set, err = c.findTyped(args[0], typeSet)
	}
	if err != nil {
		return x, err
	}
	x.span, x.axis = r.resolve(x.set), r.axis
	if r.axis != byRank {
		if offset < 0 && x.set.paged() != nil { // Valkey counts it from the end, in a large set only
			offset += int64(x.len())
		}
		x.span = x.limit(offset, count)
	}
	return x, nil
}

func listRange(by axis, reverse bool) handler {
	return func(c *call) error {
		x, err := c.parseSelection(c.args, zrange{axis: by, reverse: reverse}, false)
		if err == nil {
			err = c.replyMembers(x.set, x.span, x.withScores)
		}
		return err
	}
}

func (c *call) replyScoredRange() error {
	x, err := c.parseSelection(c.args, zrange{}, false)
	if err == nil {
		err = c.replyMembers(x.set, x.span, true)
	}
	return err
}

// beginMemberList starts a reply of n members, and reports whether they may fit.
func (c *call) beginMemberList(n int, withScores bool) bool {
	if withScores {
		return c.beginArray(command.Pairs, 2*min(n, math.MaxInt/2))
	}
	return c.beginArray(command.Array, n)
}

func (c *call) addMember(name []byte, score float64, withScore bool) bool {
	if c.addString(name) && withScore {
		c.addFloat(score)
	}
	return !c.isReplyTooLong
}

// replyMembers replies with a span of e.
func (c *call) replyMembers(e *entry, s span, withScores bool) error {
	if !c.beginMemberList(s.len(), withScores) {
		return errMaxReply
	}
	for name, score := range e.members(s) {
		if !c.addMember(name, score, withScores) {
			return errMaxReply
		}
	}
	return nil
}

func (c *call) zrangestore() error {
	x, err := c.parseSelection(c.args[1:], zrange{}, true)
	if err == nil {
		err = c.chargeStore(x.len())
	}
	if err != nil {
		return err
	}
	return c.storeSet(c.args[0], buildSet(x.iterateStored))
}

// iterateStored yields the members to store. Valkey fills a small set until it must
// change form, unless a range by rank is large from the start, and a small set turns -0 into 0.
func (x selection) iterateStored(yield func([]byte, float64) bool) {
	n, small := 0, x.axis != byRank || isSmall(x.len(), nil)
	for name, score := range x.set.members(x.span) {
		n++
		if !isSmall(n, name) {
			small = false
		} else if small && score == 0 {
			score = 0
		}
		if !yield(name, score) {
			return
		}
	}
}

// countRange counts a range, and in a command that writes also removes it.
func countRange(by axis) handler {
	return func(c *call) error {
		x, err := c.parseSelection(c.args, zrange{axis: by}, false)
		if err != nil {
			return err
		}
		if c.cmd.Writes() {
			c.ks.removeSpan(x.set, x.span)
		}
		return c.replyInt(int64(x.len()))
	}
}
