package zset

import (
	"iter"
	"math"
)

// A Set is a Redis sorted set: distinct members, ascending by score and then by
// bytes. A score is any float64 but NaN; -0 keeps its sign and sorts as 0.
//
// A member keeps one id for as long as it is in the set, and a new member takes
// the lowest free one. So a large set can be saved or scanned a range of ids at a
// time while it changes. Methods that take an id need one that is in use.
//
// The zero value is empty and ready. A Set must not be copied after first use.
type Set struct {
	names  Names
	scores []*[pageIDs]float64 // by id; nil where names has no page
	tree   Tree
}

// A Member is a view of one member, valid until the set next changes.
type Member struct {
	Name  []byte
	Score float64
	ID    uint32
}

// Len returns the number of members.
func (s *Set) Len() int { return s.names.Len() }

// NameBytes returns the total length of the members' names.
func (s *Set) NameBytes() int { return s.names.nameBytes }

// MemorySize estimates the set's heap bytes, in constant time.
func (s *Set) MemorySize() int {
	return s.names.MemorySize() + min(len(s.scores), s.Len())*pageIDs*8 + s.tree.MemorySize()
}

// Cap returns one more than the highest id in use, or 0.
func (s *Set) Cap() int { return s.names.Cap() }

// Has reports whether id is in use.
func (s *Set) Has(id uint32) bool { return s.names.Has(id) }

// Find returns the id of a member, or None and false.
func (s *Set) Find(name []byte) (uint32, bool) { return s.names.Find(name) }

// Name returns a member's bytes, valid until the set next changes.
func (s *Set) Name(id uint32) []byte { return s.names.Name(id) }

// Score returns a member's score.
func (s *Set) Score(id uint32) float64 { return *s.score(id) }

// Rank returns the number of members below id.
func (s *Set) Rank(id uint32) int { return s.tree.Rank(encodeScore(s.Score(id)), id) }

// At returns the member of a rank in [0, Len).
func (s *Set) At(rank int) Member { return s.member(s.tree.At(rank)) }

// Put adds a member, or changes its score. It panics on NaN.
func (s *Set) Put(name []byte, score float64) (id uint32, added bool) {
	key := encodeScore(score)
	id, added = s.names.Add(name)
	if !added {
		s.SetScore(id, score)
		return id, false
	}
	s.initScore(id, score)
	s.tree.names = &s.names
	s.tree.Insert(key, id)
	return id, true
}

// SetScore changes a member's score. It panics on NaN.
func (s *Set) SetScore(id uint32, score float64) {
	if from, to := encodeScore(s.Score(id)), encodeScore(score); from != to {
		s.tree.Move(from, to, id)
	}
	*s.score(id) = score
}

// Remove takes a member out and frees its id.
func (s *Set) Remove(id uint32) {
	s.tree.Delete(encodeScore(s.Score(id)), id)
	s.names.Remove(id)
	if p := int(id / pageIDs); s.names.used(p) == 0 {
		s.scores[p] = nil
		s.scores = trimNil(s.scores)
	}
}

// ByID yields the members with ids in [from, to), in id order.
func (s *Set) ByID(from, to int) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for id := range s.names.IDs(from, to) {
			if !yield(Member{s.Name(id), s.Score(id), id}) {
				return
			}
		}
	}
}

// Restore puts back a member that [Set.ByID] gave; ascending ids are quickest. It
// reports false if the id or name is taken or the score is NaN. Nothing that
// needs the order works until [Set.BuildOrder] has been called.
func (s *Set) Restore(id uint32, name []byte, score float64) bool {
	if math.IsNaN(score) || !s.names.AddAt(id, name) {
		return false
	}
	s.initScore(id, score)
	return true
}

// BuildOrder orders the members, in linear time, after the last [Set.Restore].
func (s *Set) BuildOrder() {
	s.tree.names = &s.names
	loader := s.tree.newLoader(s.Len())
	for id := range s.names.IDs(0, s.Cap()) {
		loader.Add(encodeScore(s.Score(id)), id)
	}
	for !loader.Merge() {
	}
}

func (s *Set) score(id uint32) *float64 { return &s.scores[id/pageIDs][id%pageIDs] }

// loadScores fetches the scores of up to lanes ids, None aside. It is not inlined, so
// that the loads happen even if scores is unused.
//
//go:noinline
func (s *Set) loadScores(ids []uint32, scores *[lanes]float64) {
	for i, id := range ids {
		if id != None {
			scores[i] = s.Score(id)
		}
	}
}

// initScore stores the score of a new id.
func (s *Set) initScore(id uint32, score float64) {
	p := int(id / pageIDs)
	if p >= len(s.scores) || s.scores[p] == nil {
		s.scores = extend(s.scores, p+1)
		s.scores[p] = new([pageIDs]float64)
	}
	*s.score(id) = score
}

const signBit = 1 << 63

// member reads the score back from a tree key, which saves a cache miss for all
// but zero, whose sign the key has lost.
func (s *Set) member(key uint64, id uint32) Member {
	m := Member{Name: s.Name(id), ID: id}
	switch {
	case key > signBit:
		m.Score = math.Float64frombits(key ^ signBit)
	case key < signBit:
		m.Score = math.Float64frombits(^key)
	default:
		m.Score = s.Score(id)
	}
	return m
}

// encodeScore maps scores to tree keys that compare as the scores do.
func encodeScore(score float64) uint64 {
	switch {
	case score >= 0:
		return math.Float64bits(score) | signBit
	case score < 0:
		return ^math.Float64bits(score)
	}
	panic("zset: score is NaN")
}
