package board

import (
	"encoding/binary"

	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/codec"
)

// banList is the actors whose events are ignored. Each has a chunk under its hash.
type banList struct {
	actors map[uint64]struct{}
	dirty  chunk.DirtySet[uint64]
}

func (l *banList) has(actor uint64) bool {
	_, isBanned := l.actors[actor]
	return isBanned
}

func (l *banList) set(actor uint64, isBanned bool) {
	if isBanned != l.has(actor) {
		l.store(actor, isBanned)
		l.dirty.Add(actor)
	}
}

func (l *banList) store(actor uint64, isBanned bool) {
	if l.actors == nil {
		l.actors = map[uint64]struct{}{}
	}
	l.actors[actor] = struct{}{}
	if !isBanned {
		delete(l.actors, actor)
	}
}

func (l *banList) save(put chunk.Put) {
	for actor := range l.dirty.Drain() {
		var value []byte
		if l.has(actor) {
			value = []byte{1}
		}
		put(chunk.NumberKey(int64(actor)), chunk.Encoded(value))
	}
}

func (l *banList) load(key string, r *codec.Reader) {
	r.Require(len(key) == 8 && r.Byte() == 1)
	if r.OK() {
		l.store(binary.BigEndian.Uint64([]byte(key)), true)
	}
}
