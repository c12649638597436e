package keyspace

import (
	"bytes"
	"math"
	"strconv"

	"github.com/rankd/rankd/engine/command"
)

// maxShortString is the longest string that is saved beside its key.
const maxShortString = 1024

// setString gives e a copy of value, and keeps its expiry.
func (ks *Keyspace) setString(e *entry, value []byte) {
	old, shared := e.data, e.shared
	ks.clear(e)
	if !shared && len(value) <= cap(old) && (len(value) <= maxInlineData || cap(old) <= 2*len(value)) {
		e.data = append(old[:0], value...)
	} else {
		e.data = bytes.Clone(value)
	}
	e.form = formShortString
	if len(value) > maxShortString {
		e.form = formLongString
		ks.markAll(e)
	}
}

// addValue replies with e's string, or nil, and reports whether it fitted.
func (c *call) addValue(e *entry) bool {
	if e == nil {
		c.addKind(command.Nil)
		return true
	}
	return c.addString(e.data)
}

func (c *call) get() error {
	e, err := c.findTyped(c.args[0], typeString)
	if err == nil {
		c.addValue(e)
	}
	return err
}

func (c *call) getdel() error {
	e, err := c.findTyped(c.args[0], typeString)
	if err == nil && c.addValue(e) && e != nil {
		c.ks.remove(e)
	}
	return err
}

func (c *call) mget() error {
	c.beginArray(command.Array, len(c.args))
	for _, key := range c.args {
		e, _ := c.findTyped(key, typeString) // another type reads as nil
		c.addValue(e)
	}
	return nil
}

// stringOptions are those of SET and GETEX. An option may be repeated, but
// those that share a field exclude each other.
type stringOptions struct {
	condition string // nx, xx or ifeq
	expected  []byte // of ifeq
	expiry    string // ex, px, exat, pxat, keepttl or persist
	unit      timeUnit
	time      []byte
	get       bool
}

func parseStringOptions(args [][]byte, words ...string) (o stringOptions, err error) {
	for ; len(args) > 0; args = args[1:] {
		word := command.MatchKeyword(args[0], words...)
		field, operand := &o.expiry, &o.time
		switch word {
		case "":
			return o, errSyntax
		case "get":
			o.get = true
			continue
		case "nx", "xx":
			field, operand = &o.condition, nil
		case "ifeq":
			field, operand = &o.condition, &o.expected
		case "keepttl", "persist":
			operand = nil
		case "ex":
			o.unit = seconds
		case "px":
			o.unit = milliseconds
		case "exat":
			o.unit = unixSeconds
		case "pxat":
			o.unit = unixMilliseconds
		}
		if *field != "" && (*field != word || word == "ifeq") || operand != nil && len(args) < 2 {
			return o, errSyntax
		}
		*field = word
		if operand != nil {
			args = args[1:]
			*operand = args[0]
		}
	}
	return o, nil
}

// parseExpiry returns the expiry that o asks for, or 0.
func (c *call) parseExpiry(o stringOptions) (int64, error) {
	if o.unit == (timeUnit{}) {
		return 0, nil
	}
	n, err := parseInteger(o.time)
	if err != nil {
		return 0, err
	}
	if n <= 0 {
		return 0, c.newExpiryError()
	}
	return c.toUnixMillis(n, o.unit)
}

func (c *call) set() error {
	o, err := parseStringOptions(c.args[2:], "nx", "xx", "ifeq", "get", "ex", "px", "exat", "pxat", "keepttl")
	if err != nil {
		return err
	}
	return c.store(c.args[0], c.args[1], o)
}

func setWithTTL(unit timeUnit) handler {
	return func(c *call) error {
		return c.store(c.args[0], c.args[2], stringOptions{unit: unit, time: c.args[1]})
	}
}

func (c *call) store(key, value []byte, o stringOptions) error {
	at, err := c.parseExpiry(o)
	if err != nil {
		return err
	}
	e := c.find(key)
	if e != nil && e.form.typeName() != typeString && (o.get || o.condition == "ifeq") {
		return errWrongType
	}
	met := o.condition == "" || o.condition == "nx" && e == nil ||
		e != nil && (o.condition == "xx" || o.condition == "ifeq" && bytes.Equal(e.data, o.expected))
	switch {
	case o.get:
		met = c.addValue(e) && met
	case met:
		c.addStatus("OK")
	default:
		c.addKind(command.Nil)
	}
	if !met {
		return nil
	}
	if e == nil {
		e = c.ks.create(key)
	}
	c.ks.setString(e, value)
	if at != 0 {
		c.expireAt(e, at)
	} else if o.expiry != "keepttl" {
		c.ks.setExpiry(e, 0)
	}
	return nil
}

func (c *call) setnx() error {
	absent := c.find(c.args[0]) == nil
	if absent {
		c.ks.setString(c.ks.create(c.args[0]), c.args[1])
	}
	return c.replyBool(absent)
}

func (c *call) getex() error {
	o, err := parseStringOptions(c.args[1:], "ex", "px", "exat", "pxat", "persist")
	if err != nil {
		return err
	}
	at, err := c.parseExpiry(o)
	if err != nil {
		return err
	}
	e, err := c.findTyped(c.args[0], typeString)
	if err != nil || !c.addValue(e) || e == nil {
		return err
	}
	if at != 0 {
		c.expireAt(e, at)
	} else if o.expiry == "persist" {
		c.ks.setExpiry(e, 0)
	}
	return nil
}

// increment is INCR and INCRBY, or with a negative sign DECR and DECRBY.
func increment(sign int64) handler {
	return func(c *call) (err error) {
		step, n := int64(1), int64(0)
		if len(c.args) == 2 {
			step, err = parseInteger(c.args[1])
			if err != nil {
				return err
			}
		}
		if sign < 0 && step == math.MinInt64 {
			return commandError("ERR decrement would overflow")
		}
		step *= sign
		e, err := c.findTyped(c.args[0], typeString)
		if e != nil {
			n, err = parseInteger(e.data)
		}
		if err != nil {
			return err
		}
		if (n+step > n) != (step > 0) {
			return commandError("ERR increment or decrement would overflow")
		}
		if e == nil {
			e = c.ks.create(c.args[0])
		}
		var digits [20]byte
		c.ks.setString(e, strconv.AppendInt(digits[:0], n+step, 10))
		return c.replyInt(n + step)
	}
}
