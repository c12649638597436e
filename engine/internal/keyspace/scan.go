package keyspace

import (
	"bytes"
	"math"
	"strconv"

	"github.com/rankd/rankd/engine/command"
)

// KEYS, SCAN and ZSCAN, which walk names by id.

// scanOptions are those of SCAN and ZSCAN.
type scanOptions struct {
	count    int
	pattern  []byte
	typeName string
	noScores bool
}

func parseCursor(arg []byte) (uint64, error) {
	digits, negative := bytes.CutPrefix(bytes.TrimLeft(arg, " "), []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(digits, []byte("+"))
	}
	cursor, err := strconv.ParseUint(string(digits), 10, 64)
	if n, plain := command.ParseInt(arg); err != nil || plain && n < 0 {
		return 0, newCommandError("invalid cursor")
	}
	if negative { // Valkey refuses only the negative numbers that it reads as integers
		cursor = -cursor
	}
	return cursor, nil
}

func parseScanOptions(args [][]byte, ofSet bool) (scanOptions, error) {
	o := scanOptions{count: 10, pattern: []byte("*")}
	for ; len(args) > 0; args = args[1:] {
		switch word := command.MatchKeyword(args[0], "count", "match", "type", "noscores", "novalues"); {
		case word == "novalues":
			return o, newCommandError("NOVALUES option can only be used in HSCAN")
		case word == "noscores" && !ofSet:
			return o, newCommandError("NOSCORES option can only be used in ZSCAN")
		case word == "noscores":
			o.noScores = true
			continue
		case word == "" || len(args) < 2 || word == "type" && ofSet:
			return o, errSyntax
		case word == "match":
			o.pattern = args[1]
		case word == "type":
			o.typeName = command.MatchKeyword(args[1], typeString, typeSet, typeList, "set", "hash", "stream")
			if o.typeName == "" {
				return o, newCommandError("unknown type name '%s'", command.Excerpt(args[1]))
			}
		default:
			n, err := parseInteger(args[1])
			if err != nil {
				return o, err
			}
			if n < 1 {
				return o, errSyntax
			}
			o.count = int(min(n, math.MaxInt32))
		}
		args = args[1:]
	}
	return o, nil
}

// idTable is the keys, or the members of a paged set.
type idTable interface {
	Cap() int
	Has(id uint32) bool
	Name(id uint32) []byte
}

// scanIDs looks at o.count names from the cursor on, and returns those that
// match with the next cursor. A name keeps its id, so a full scan returns every
// name that existed throughout, exactly once.
func (c *call) scanIDs(names idTable, cursor uint64, o scanOptions) (ids []uint32, next uint64, err error) {
	end := uint64(names.Cap())
	if err := c.chargeWork(int(min(end-min(cursor, end), uint64(o.count)))); err != nil {
		return nil, 0, err
	}
	for seen := 0; cursor < end && seen < o.count; cursor++ {
		id, matches := uint32(cursor), false
		if names.Has(id) {
			seen++
			matches, err = c.matchGlob(o.pattern, names.Name(id))
		} else {
			err = c.chargeWork(1)
		}
		if err != nil {
			return nil, 0, err
		}
		if matches {
			ids = append(ids, id)
		}
	}
	if cursor >= end {
		cursor = 0
	}
	return ids, cursor, nil
}

// addCursor starts the reply to a scan.
func (c *call) addCursor(next uint64) {
	c.beginArray(command.Array, 2)
	c.addString(strconv.AppendUint(nil, next, 10))
}

func (c *call) keys() error {
	ids, _, err := c.scanIDs(&c.ks.keys, 0, scanOptions{count: math.MaxInt, pattern: c.args[0]})
	c.addKeyNames(ids, "")
	return err
}

func (c *call) scan() error {
	cursor, err := parseCursor(c.args[0])
	if err != nil {
		return err
	}
	o, err := parseScanOptions(c.args[1:], false)
	if err != nil {
		return err
	}
	ids, next, err := c.scanIDs(&c.ks.keys, cursor, o)
	c.addCursor(next)
	c.addKeyNames(ids, o.typeName)
	return err
}

// addKeyNames replies with those of the keys that have not expired and, if one is given, of a type.
func (c *call) addKeyNames(ids []uint32, typeName string) {
	kept := ids[:0]
	for _, id := range ids {
		if valueForm, expiry := c.ks.entries.getHeader(id); c.isAlive(expiry) && (typeName == "" || typeName == valueForm.typeName()) {
			kept = append(kept, id)
		}
	}
	c.beginArray(command.Array, len(kept))
	for _, id := range kept {
		c.addString(c.ks.keys.Name(id))
	}
}

func (c *call) zscan() error {
	cursor, err := parseCursor(c.args[1])
	if err != nil {
		return err
	}
	e, err := c.findTyped(c.args[0], typeSet)
	if e == nil {
		c.addCursor(0)
		c.beginArray(command.Array, 0)
		return err
	}
	o, err := parseScanOptions(c.args[2:], true)
	if err != nil {
		return err
	}
	p, format := e.paged(), appendLongFloat
	if p == nil { // a small set is returned complete and in order, whatever the cursor
		p, format, cursor, o.count = &paged{Set: buildUnorderedSet(e.packed().all())}, command.AppendFloat, 0, math.MaxInt
	}
	ids, next, err := c.scanIDs(p, cursor, o)
	c.addCursor(next)
	if o.noScores {
		c.beginArray(command.Array, len(ids))
	} else {
		c.beginArray(command.Array, 2*len(ids))
	}
	var digits [32]byte
	for _, id := range ids {
		if c.addString(p.Name(id)) && !o.noScores {
			c.addString(format(digits[:0], p.Score(id)))
		}
	}
	return err
}
