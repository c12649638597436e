package keyspace

import (
	"bytes"
	"sort"

	"github.com/rankd/rankd/engine/command"
)

func (c *call) del() error {
	var n int64
	for _, key := range c.args {
		if c.delete(key) {
			n++
		}
	}
	return c.replyInt(n)
}

func (c *call) exists() error {
	var n int64
	for _, key := range c.args {
		if c.find(key) != nil {
			n++
		}
	}
	return c.replyInt(n)
}

func (c *call) typeOf() error {
	if e := c.find(c.args[0]); e != nil {
		return c.replyStatus(e.form.typeName())
	}
	return c.replyStatus("none")
}

func (c *call) rename() error {
	from := c.find(c.args[0])
	if from == nil {
		return newCommandError("no such key")
	}
	if bytes.Equal(c.args[0], c.args[1]) {
		return c.replyOK()
	}
	if err := c.chargeWork(from.countPages() * markWork); err != nil {
		return err
	}
	moved := *from
	c.ks.remove(from)
	to := c.ks.create(c.args[1])
	to.data, to.container, to.form, to.count, to.shared = moved.data, moved.container, moved.form, moved.count, moved.shared
	c.ks.setExpiry(to, moved.expiry)
	c.ks.markAll(to)
	return c.replyOK()
}

func (c *call) dbsize() error {
	expired := sort.Search(c.ks.expiries.Len(), func(i int) bool {
		d, _ := c.ks.expiries.GetAt(i)
		return c.isAlive(d.at)
	})
	return c.replyInt(int64(c.ks.Len() - expired))
}

func (c *call) flush() error {
	if len(c.args) > 1 || len(c.args) == 1 && command.MatchKeyword(c.args[0], "sync", "async") == "" {
		return errSyntax
	}
	c.ks.markEveryKey()
	empty := New()
	empty.dirty, empty.parts, empty.deferredReads = c.ks.dirty, c.ks.parts, c.ks.deferredReads
	*c.ks = *empty
	return c.replyOK()
}
