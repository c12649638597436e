package keyspace

import (
	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/zset"
)

// The sorted-set commands that combine sets.

type operation uint8

const (
	union operation = iota
	inter
	diff
	interCard
)

const (
	// memberSize is about what a paged set spends on a member beyond its name.
	memberSize = 48
	// unpackWork is the work charged for converting a packed set to a temporary [zset.Set],
	// which is mostly for the memory that it takes.
	unpackWork = 1000
)

// combination is a parsed ZUNION, ZINTER, ZDIFF or ZINTERCARD.
type combination struct {
	entries    []*entry
	sources    []zset.Source
	aggregate  zset.Aggregate
	withScores bool
	limit      int
}

func (c *call) parseCombination(op operation, args [][]byte, storing bool) (x combination, err error) {
	n, err := parseInteger(args[0])
	switch {
	case err != nil:
		return x, err
	case n < 1:
		return x, newCommandError("at least 1 input key is needed for '%s' command", c.cmd.Name())
	case n >= int64(len(args)):
		return x, errSyntax
	}
	x.entries, x.sources = make([]*entry, n), make([]zset.Source, n)
	for i := range x.entries {
		x.sources[i].Weight = 1
		x.entries[i], err = c.findTyped(args[1+i], typeSet)
		if err != nil {
			return x, err
		}
	}
	weighted := op == union || op == inter
	for rest := args[1+n:]; len(rest) > 0 && err == nil; {
		switch word := rest[0]; {
		case command.IsKeyword(word, "weights") && weighted && len(rest) > len(x.sources):
			err, rest = x.parseWeights(rest[1:]), rest[1+n:]
		case command.IsKeyword(word, "aggregate") && weighted && len(rest) > 1:
			err, rest = x.parseAggregate(rest[1]), rest[2:]
		case command.IsKeyword(word, "withscores") && !storing && op != interCard:
			x.withScores, rest = true, rest[1:]
		case command.IsKeyword(word, "limit") && op == interCard && len(rest) > 1:
			x.limit, err = parseCount(0, rest[1], "ERR LIMIT can't be negative")
			rest = rest[2:]
		default:
			err = errSyntax
		}
	}
	return x, err
}

func (x *combination) parseWeights(args [][]byte) error {
	for i := range x.sources {
		var ok bool
		x.sources[i].Weight, ok = parseScore(args[i])
		if !ok {
			return newCommandError("weight value is not a float")
		}
	}
	return nil
}

func (x *combination) parseAggregate(arg []byte) error {
	switch command.MatchKeyword(arg, "sum", "min", "max") {
	case "sum":
		x.aggregate = zset.Sum
	case "min":
		x.aggregate = zset.Min
	case "max":
		x.aggregate = zset.Max
	default:
		return errSyntax
	}
	return nil
}

// countSteps bounds the work of combining: each source is compared with the set
// that drives the operation, from the smaller side.
func (x *combination) countSteps(op operation) (total int) {
	driver := x.entries[0]
	for _, e := range x.entries {
		if op != diff && e.size() < driver.size() {
			driver = e
		}
	}
	for _, e := range x.entries {
		if op != union && e.size() >= driver.size() {
			e = driver
		}
		total = min(total+e.countSteps(), maxWork+1)
	}
	return total
}

// fillSources gives every source its members, and returns the sets.
func (c *call) fillSources(op operation, x *combination) ([]*zset.Set, error) {
	sets, converted := make([]*zset.Set, len(x.entries)), map[*entry]*zset.Set{}
	for i, e := range x.entries {
		switch {
		case e == nil:
		case e.form == formPagedSet:
			sets[i] = e.paged().Set
		case op == union: // which never searches a source
			x.sources[i].Members, x.sources[i].Len = e.packed().all(), e.size()
		case converted[e] != nil:
			sets[i] = converted[e]
		default:
			c.work += unpackWork
			if c.work > maxWork || !c.chargeCost(1, unpackReadCost) {
				return nil, errMaxWork
			}
			sets[i] = buildUnorderedSet(e.packed().all())
			converted[e] = sets[i]
		}
		x.sources[i].Set = sets[i]
	}
	return sets, nil
}

// combine stores its result in a command that writes, and otherwise replies with it.
func combine(op operation) handler {
	return func(c *call) error {
		args, charge, storing := c.args, c.chargeWork, c.cmd.Writes()
		if storing {
			args, charge = args[1:], c.chargeStore
		}
		x, err := c.parseCombination(op, args, storing)
		if err != nil {
			return err
		}
		if err := charge(x.countSteps(op)); err != nil {
			return err
		}
		sets, err := c.fillSources(op, &x)
		if err != nil {
			return err
		}
		var result *zset.Set
		switch op {
		case interCard:
			return c.replyInt(int64(zset.InterLen(sets, x.limit)))
		case union:
			result = zset.Union(x.sources, x.aggregate)
		case inter:
			result = zset.Inter(x.sources, x.aggregate)
		case diff:
			result = zset.Diff(sets[0], sets[1:]...)
		}
		if storing {
			return c.storeSet(c.args[0], result)
		}
		return c.replyMembers(&entry{form: formPagedSet, container: &paged{Set: result}}, span{to: result.Len()}, x.withScores)
	}
}

// chargeStore is chargeWork for a command that then calls storeSet.
func (c *call) chargeStore(steps int) error {
	if c.copiedBytes > maxCopied {
		return errMaxCopied
	}
	return c.chargeWork(steps)
}

// storeSet replaces whatever key holds, and its expiry, and replies with the set's size.
func (c *call) storeSet(key []byte, set *zset.Set) error {
	if set.Len() == 0 {
		c.delete(key)
		return c.replyInt(0)
	}
	e := c.ks.create(key)
	c.ks.assignSet(e, set)
	c.copiedBytes += len(e.data)
	if p := e.paged(); p != nil {
		c.copiedBytes += p.Len()*memberSize + p.NameBytes()
	}
	return c.replyInt(int64(set.Len()))
}
