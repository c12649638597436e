package zset

import (
	"math/bits"
	"slices"
)

// A page holds the names of 64 consecutive ids end to end, in id order. Adding
// or removing one shifts the later names, so there is never garbage to compact.
//
// Names are often of one length: UUIDs, hashes, serial numbers. Until a page has
// two lengths it needs no ends, which saves four bytes a name and a cache miss.
type page struct {
	text  []byte
	used  uint64
	ends  *[pageIDs]uint32 // where each slot ends in text, kept up to the highest used slot; or nil
	width uint32           // of every name, while ends is nil
}

// name returns the name in a used slot.
func (p *page) name(slot uint32) []byte {
	start := p.start(slot)
	end := start + p.width
	if p.ends != nil {
		end = p.ends[slot%pageIDs]
	}
	return p.text[start:end:end]
}

// start returns the offset in text of a slot that is at most one past the highest used.
func (p *page) start(slot uint32) uint32 {
	switch {
	case p.ends == nil:
		return p.width * uint32(bits.OnesCount64(p.used&(1<<slot-1)))
	case slot == 0:
		return 0
	}
	return p.ends[(slot-1)%pageIDs]
}

func (p *page) insert(slot uint32, name []byte) {
	switch {
	case p.used == 0:
		p.width = uint32(len(name))
	case p.ends == nil && p.width != uint32(len(name)):
		p.addEnds()
	}
	for s := uint32(bits.Len64(p.used)); s <= slot && p.ends != nil; s++ {
		p.ends[s] = uint32(len(p.text))
	}
	p.text = slices.Insert(growBytes(p.text, len(name)), int(p.start(slot)), name...)
	p.used |= 1 << slot
	p.shiftEnds(slot, uint32(len(name)))
}

func (p *page) addEnds() {
	ends := new([pageIDs]uint32)
	for slot := range uint32(pageIDs) {
		ends[slot] = p.start(slot + 1)
	}
	p.ends = ends
}

func (p *page) remove(slot uint32) {
	start, length := p.start(slot), uint32(len(p.name(slot)))
	p.text = shrink(append(p.text[:start], p.text[start+length:]...))
	p.shiftEnds(slot, -length)
	p.used &^= 1 << slot
}

// shiftEnds moves the ends from slot onwards by delta, which wraps to move them down.
func (p *page) shiftEnds(slot, delta uint32) {
	if p.ends == nil {
		return
	}
	ends := p.ends[slot:bits.Len64(p.used)]
	for i := range ends {
		ends[i] += delta
	}
}

// clone returns a page that shares no memory with p.
func (p *page) clone() *page {
	out := *p
	out.text = slices.Clone(p.text)
	if p.ends != nil {
		out.ends = new(*p.ends)
	}
	return &out
}

// growBytes reserves n more bytes. It adds an eighth where append
// would double, because this slack is most of what a name costs.
func growBytes(b []byte, n int) []byte {
	if len(b)+n <= cap(b) {
		return b
	}
	return append(slices.Grow([]byte(nil), len(b)+len(b)/8+n), b...)
}
