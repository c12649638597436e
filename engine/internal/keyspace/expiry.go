package keyspace

import (
	"math"

	"github.com/rankd/rankd/engine/command"
)

// timeUnit says how a command writes a time.
type timeUnit struct {
	millis   int64
	absolute bool
}

var (
	seconds          = timeUnit{1000, false}
	milliseconds     = timeUnit{1, false}
	unixSeconds      = timeUnit{1000, true}
	unixMilliseconds = timeUnit{1, true}
)

func (c *call) getTimeOrigin(unit timeUnit) int64 {
	if unit.absolute {
		return 0
	}
	return c.now
}

func (c *call) newExpiryError() error {
	return newCommandError("invalid expire time in '%s' command", c.cmd.Name())
}

// toUnixMillis converts n units to Unix milliseconds.
func (c *call) toUnixMillis(n int64, unit timeUnit) (int64, error) {
	origin := c.getTimeOrigin(unit)
	if n > (math.MaxInt64-origin)/unit.millis || n < math.MinInt64/unit.millis {
		return 0, c.newExpiryError()
	}
	return origin + n*unit.millis, nil
}

// expireAt sets e's expiry, or removes e if that time has come.
func (c *call) expireAt(e *entry, at int64) {
	if at <= c.now {
		c.ks.remove(e)
	} else {
		c.ks.setExpiry(e, at)
	}
}

func expire(unit timeUnit) handler {
	return func(c *call) error {
		var nx, xx, gt, lt bool
		for _, arg := range c.args[2:] {
			switch command.MatchKeyword(arg, "nx", "xx", "gt", "lt") {
			case "nx":
				nx = true
			case "xx":
				xx = true
			case "gt":
				gt = true
			case "lt":
				lt = true
			default:
				return newCommandError("Unsupported option %s", command.Excerpt(arg))
			}
		}
		if nx && (xx || gt || lt) {
			return newCommandError("NX and XX, GT or LT options at the same time are not compatible")
		}
		if gt && lt {
			return newCommandError("GT and LT options at the same time are not compatible")
		}
		at, err := parseInteger(c.args[1])
		if err == nil {
			at, err = c.toUnixMillis(at, unit)
		}
		if err != nil {
			return err
		}
		e := c.find(c.args[0])
		if e == nil {
			return c.replyInt(0)
		}
		persistent := e.expiry == 0 // later than any time, for GT and LT
		if nx && !persistent || xx && persistent || gt && (persistent || at <= e.expiry) || lt && !persistent && at >= e.expiry {
			return c.replyInt(0)
		}
		c.expireAt(e, at)
		return c.replyInt(1)
	}
}

func timeToLive(unit timeUnit) handler {
	return func(c *call) error {
		switch e := c.find(c.args[0]); {
		case e == nil:
			return c.replyInt(-2)
		case e.expiry == 0:
			return c.replyInt(-1)
		default:
			remaining, per := uint64(e.expiry-c.getTimeOrigin(unit)), uint64(unit.millis)
			return c.replyInt(int64((remaining + per/2) / per))
		}
	}
}

func (c *call) persist() error {
	e := c.find(c.args[0])
	if e == nil || e.expiry == 0 {
		return c.replyInt(0)
	}
	c.ks.setExpiry(e, 0)
	return c.replyInt(1)
}
