package keyspace

import (
	"bytes"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/rankd/rankd/engine/command"
)

// end is a side of a list.
type end bool

const front, back end = true, false

// list is a double-ended queue. An item keeps its position, a number that
// wraps around, for as long as it is in the list; so a push or a pop changes
// one page, however long the list is.
//
// A list starts in a ring buffer. Once it outgrows one page it moves to pages, so that
// no push doubles its memory, which admission could not foresee.
type list struct {
	ring   [][]byte                         // its length is a power of two; position p is at p modulo that
	pages  map[uint32]*[itemsPerPage][]byte // by position / itemsPerPage; nil while ring is in use
	head   uint32                           // the position of the first item
	length int
}

// newList returns a list of count nil items, for the caller to fill.
func newList(head uint32, count int) *list {
	l := &list{head: head, length: count}
	l.allocate(1 << bits.Len(uint(count-1)))
	return l
}

// allocate gives l empty storage: a ring of size items, or pages if that is more than one page.
func (l *list) allocate(size int) {
	if size > itemsPerPage {
		l.ring, l.pages = nil, map[uint32]*[itemsPerPage][]byte{}
	} else {
		l.ring = make([][]byte, size)
	}
}

// clone shares the bytes of the items, which never change.
func (l *list) clone() *list {
	out := &list{slices.Clone(l.ring), maps.Clone(l.pages), l.head, l.length}
	for index, page := range out.pages {
		out.pages[index] = new(*page)
	}
	return out
}

func (l *list) position(i int) uint32 { return l.head + uint32(i) }

// at returns the slot of item i. It allocates a page only for an item that has not been set.
func (l *list) at(i int) *[]byte {
	position := l.position(i)
	if l.pages == nil {
		return &l.ring[position&uint32(len(l.ring)-1)]
	}
	page := l.pages[position/itemsPerPage]
	if page == nil {
		page = new([itemsPerPage][]byte)
		l.pages[position/itemsPerPage] = page
	}
	return &page[position%itemsPerPage]
}

// indexFromEnd returns the index of the item that is i items from one end.
func (l *list) indexFromEnd(side end, i int) int {
	if side == back {
		return l.length - 1 - i
	}
	return i
}

// iteratePage yields the items whose positions lie in a page.
func (l *list) iteratePage(page uint32) iter.Seq[*[]byte] {
	return func(yield func(*[]byte) bool) {
		for offset := range uint32(itemsPerPage) {
			if i := page*itemsPerPage + offset - l.head; i < uint32(l.length) && !yield(l.at(int(i))) {
				return
			}
		}
	}
}

func (l *list) resize(size int) {
	old := *l
	l.allocate(size)
	for i := range l.length {
		*l.at(i) = *old.at(i)
	}
}

// push adds a copy of item, and returns its position.
func (l *list) push(side end, item []byte) uint32 {
	if l.pages == nil && l.length == len(l.ring) {
		l.resize(max(1, 2*l.length))
	}
	l.length++
	if side == front {
		l.head--
	}
	i := l.indexFromEnd(side, 0)
	*l.at(i) = bytes.Clone(item)
	return l.position(i)
}

// pop removes an item that is not the only one, and returns the position that it had.
func (l *list) pop(side end) uint32 {
	i := l.indexFromEnd(side, 0)
	position := l.position(i)
	*l.at(i) = nil
	l.length--
	if side == front {
		l.head++
	}
	if page := position / itemsPerPage; l.position(l.indexFromEnd(side, 0))/itemsPerPage != page {
		delete(l.pages, page)
	}
	if l.length < len(l.ring)/4 {
		l.resize(len(l.ring) / 2)
	}
	return position
}

func (e *entry) list() *list { return e.container.(*list) }

// dropItems removes n items from one end of e's list, and the key with the last.
func (ks *Keyspace) dropItems(e *entry, side end, n int) {
	switch n {
	case 0:
		return
	case e.list().length:
		ks.remove(e)
		return
	}
	ks.copyIfShared(e)
	for range n {
		ks.markItem(e, e.list().pop(side))
	}
}

func push(side end) handler {
	return func(c *call) error {
		e, err := c.findTyped(c.args[0], typeList)
		if err != nil {
			return err
		}
		if e == nil {
			e = c.ks.create(c.args[0])
			e.form, e.container = formShortList, &list{}
		}
		c.ks.copyIfShared(e)
		l := e.list()
		for _, item := range c.args[1:] {
			c.ks.markItem(e, l.push(side, item))
			if e.form == formShortList && !isSmall(l.length, item) {
				e.form = formPagedList
				c.ks.markAll(e)
			}
		}
		return c.replyInt(int64(l.length))
	}
}

func pop(side end) handler {
	return func(c *call) (err error) {
		count, counted := 1, len(c.args) > 1
		if len(c.args) > 2 {
			return command.NewArityError(c.cmd.Name())
		}
		if counted {
			count, err = parseCount(0, c.args[1], errNotPositive)
			if err != nil {
				return err
			}
		}
		e, err := c.findTyped(c.args[0], typeList)
		switch {
		case err != nil:
			return err
		case e == nil && counted:
			return c.replyKind(command.NilArray)
		case e == nil:
			return c.replyKind(command.Nil)
		}
		l := e.list()
		count = min(count, l.length)
		if counted {
			c.beginArray(command.Array, count)
		}
		for i := 0; i < count && !c.isReplyTooLong; i++ {
			c.addString(*l.at(l.indexFromEnd(side, i)))
		}
		if !c.isReplyTooLong {
			c.ks.dropItems(e, side, count)
		}
		return nil
	}
}

func (c *call) llen() error {
	e, err := c.findTyped(c.args[0], typeList)
	if e == nil {
		c.addInt(0)
		return err
	}
	return c.replyInt(int64(e.list().length))
}

// parseListRange reads the arguments of LRANGE and LTRIM.
func (c *call) parseListRange() (e *entry, from, to int, err error) {
	x, err := parseIndexes(c.args[1], c.args[2])
	if err == nil {
		e, err = c.findTyped(c.args[0], typeList)
	}
	if e != nil {
		from, to = x.resolve(e.list().length)
	}
	return e, from, to, err
}

func (c *call) lrange() error {
	e, from, to, err := c.parseListRange()
	c.beginArray(command.Array, to-from)
	for i := from; i < to && !c.isReplyTooLong; i++ {
		c.addString(*e.list().at(i))
	}
	return err
}

func (c *call) ltrim() error {
	e, from, to, err := c.parseListRange()
	if err != nil {
		return err
	}
	if e != nil {
		c.ks.dropItems(e, back, e.list().length-to)
		if from > 0 {
			c.ks.dropItems(e, front, from)
		}
	}
	return c.replyOK()
}
