package keyspace

import (
	"iter"
	"slices"

	"github.com/rankd/rankd/engine/internal/codec"
)

// packed is a small sorted set in one allocation, ascending by score and then
// by name. Each member is a length byte, its name and its score.
type packed []byte

const packedOverhead = 1 + 8

// at returns the member at an offset, and the offset of the next.
func (p packed) at(offset int) (name []byte, score float64, next int) {
	next = offset + int(p[offset]) + packedOverhead
	return p[offset+1 : next-8], decodeScore(p[next-8:]), next
}

func (p packed) all() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		for offset := 0; offset < len(p); {
			name, score, next := p.at(offset)
			if !yield(name, score) {
				return
			}
			offset = next
		}
	}
}

// skip returns the offset that lies n members after another.
func (p packed) skip(offset, n int) int {
	for range n {
		offset += int(p[offset]) + packedOverhead
	}
	return offset
}

// find returns a member's rank and score.
func (p packed) find(name []byte) (rank int, score float64, ok bool) {
	for other, score := range p.all() {
		if string(other) == string(name) {
			return rank, score, true
		}
		rank++
	}
	return 0, 0, false
}

// sortsBefore is the order of a sorted set.
func sortsBefore(score float64, name []byte, thanScore float64, thanName []byte) bool {
	return score < thanScore || score == thanScore && string(name) < string(thanName)
}

// insert adds a member that p lacks. Like Valkey's small sets, it stores -0 as 0.
func (p packed) insert(name []byte, score float64) packed {
	offset := 0
	for offset < len(p) {
		other, otherScore, next := p.at(offset)
		if sortsBefore(score, name, otherScore, other) {
			break
		}
		offset = next
	}
	if score == 0 { // also true of -0
		score = 0
	}
	size := len(name) + packedOverhead
	if len(p)+size > cap(p) { // append's doubling would waste too much on 100,000 sets
		p = append(slices.Grow(packed(nil), len(p)+size+len(p)/8), p...)
	}
	p = p[:len(p)+size]
	copy(p[offset+size:], p[offset:])
	appendScore(codec.AppendBytes(p[:offset], name), score)
	return p
}

// remove takes out the members with ranks in [from, to).
func (p packed) remove(from, to int) packed {
	start := p.skip(0, from)
	return slices.Delete(p, start, p.skip(start, to-from))
}

// check returns the number of members, or 0 if p is not a valid set.
func (p packed) check() (n int) {
	var last []byte
	var lastScore float64
	for r := codec.NewReader(p); r.More(); n++ {
		name, score := r.Take(int(r.Byte())), readScore(&r)
		if !r.OK() || !isSmall(n+1, name) || n > 0 && !sortsBefore(lastScore, last, score, name) || score != score {
			return 0
		}
		last, lastScore = name, score
	}
	return n
}
