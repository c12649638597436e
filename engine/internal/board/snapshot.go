package board

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/rank"
	"github.com/rankd/rankd/engine/internal/cache"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Snapshot is a whole list as of one moment, which is read without the board's
// lock. The zero value is ready for [Board.FillSnapshot].
type Snapshot struct {
	// A record is that of appendRecord, and then uvarint(index in metas).
	copy    rank.Copy // until the snapshot is filled
	records rank.Records
	metas   [][]byte // shared with the board; the first is nil

	typeNames      []string // sorted; nil if the entries have no counts
	formatScore    func(key uint64) json.Number
	hasSharedRanks bool

	account *cache.Account
	charge
	pins cache.Pins
}

// FillSnapshot copies every entry of a list into s. Whatever its result, s may
// be charged to the cache budget until [Snapshot.Unpin] and [Board.Release].
func (b *Board) FillSnapshot(read *Read, q api.Query, s *Snapshot) error {
	r := b.beginAttempt(read)
	if q.Limit != 0 || q.Offset != 0 || q.Cursor != "" || q.Around != "" || len(q.Items) > 0 {
		return newParameterError("limit=all gives the whole list, so it cannot be used with offset, cursor, around or item")
	}
	if err := checkQuery(&q); err != nil {
		return err
	}
	l := listing{reader: r, query: q}
	if err := l.open(cursorPin{}); err != nil {
		return err
	}
	view, err := l.openView(rank.AllRanks)
	if err == nil && s.entry == nil {
		err = l.chargeSnapshot(s, view.Total())
	}
	if err != nil {
		return err
	}
	list := l.list.list
	r.budget.BeginAttempt() // or keeping the index current could leave the copy no share
	err = s.copy.Refresh(&r.budget, view.Index(), func(dst []byte, key uint64, row uint32) []byte {
		metaIndex := 0
		if meta := l.getMeta(row); meta != nil {
			metaIndex = len(s.metas)
			s.metas = append(s.metas, meta)
		}
		return binary.AppendUvarint(b.appendRecord(dst, list, key, row), uint64(metaIndex))
	})
	if err != nil {
		return err
	}
	s.records = s.copy.Freeze(view.Rows(0, view.Total()), view.Clamp(view.Total()))
	s.copy, s.formatScore, s.hasSharedRanks = rank.Copy{}, list.Scorer.Format, q.SharedRanks
	s.resize(s.records.Size() + 24*int64(cap(s.metas)))
	if decaying, ok := list.Scorer.(rank.Decaying); ok {
		s.formatScore = decaying.FreezeFormat()
	}
	if list.Scorer.Counts() != nil {
		s.typeNames = b.listTypeNames()
	}
	return nil
}

func (r reader) chargeSnapshot(s *Snapshot, entryCount int) error {
	const bytesPerEntry = 32
	size := int64(entryCount) * int64(bytesPerEntry+len(r.types))
	if err := r.reserve(size); err != nil {
		return err
	}
	s.account, s.charge, s.metas = r.caches.account, r.caches.newCharge(func() {}), [][]byte{nil}
	s.resize(size)
	s.pins.Add(s.entry)
	return nil
}

// appendRecord appends varint(key - rank.ZeroKey), bytes(item) and, if the list has counts, a uvarint for each type.
func (l *layout) appendRecord(dst []byte, list *rank.List, key uint64, row uint32) []byte {
	dst = codec.AppendBytes(binary.AppendVarint(dst, int64(key-rank.ZeroKey)), list.Rows.Name(row))
	if counts := list.Scorer.Counts(); counts != nil {
		for _, t := range l.types {
			dst = binary.AppendUvarint(dst, uint64(counts.Get(row, t.slot)))
		}
	}
	return dst
}

// readRecord reverses appendRecord, and fills counts.
func readRecord(r *codec.Reader, counts []int64) (key uint64, item []byte) {
	key, item = uint64(r.Int())+rank.ZeroKey, r.Bytes()
	for i := range counts {
		counts[i] = int64(r.Uint(math.MaxUint64))
	}
	return key, item
}

// Entries yields the entries, best first. Neighbours with equal counts share one map.
func (s *Snapshot) Entries(yield func(api.Entry) bool) {
	var byType map[string]int64
	var previousCounts []int64
	for entry, counts := range s.decode {
		if !slices.Equal(counts, previousCounts) {
			byType, previousCounts = make(map[string]int64, len(counts)), append(previousCounts[:0], counts...)
			for i, name := range s.typeNames {
				byType[name] = counts[i]
			}
		}
		entry.Counts = byType
		if !yield(*entry) {
			return
		}
	}
}

// JSONLines yields the entries as JSON Lines, in chunks of whole lines. It reuses the chunk.
func (s *Snapshot) JSONLines(yield func([]byte) bool) {
	const chunkSize = 64 << 10
	chunk := make([]byte, 0, 2*chunkSize)
	for entry, counts := range s.decode {
		if len(chunk) >= chunkSize {
			if !yield(chunk) {
				return
			}
			chunk = chunk[:0]
		}
		chunk = append(entry.AppendJSONWithCounts(chunk, s.typeNames, counts), '\n')
	}
	if len(chunk) > 0 {
		yield(chunk)
	}
}

// decode yields each entry, with its counts apart and parallel to typeNames. It reuses both.
func (s *Snapshot) decode(yield func(*api.Entry, []int64) bool) {
	entry, counts := new(api.Entry), make([]int64, len(s.typeNames))
	var previousKey uint64
	entryCount := 0
	for r := range s.records.Read(0, s.records.Len()) {
		key, item := readRecord(r, counts)
		entryCount++
		if key != previousKey || !s.hasSharedRanks {
			entry.Rank = entryCount
		}
		if key != previousKey {
			entry.Score, previousKey = s.formatScore(key), key
		}
		entry.Item, entry.Meta = string(item), s.metas[r.Uint(math.MaxInt)]
		if !yield(entry, counts) {
			return
		}
	}
}

// Unpin lets the snapshot's charge be evicted. It needs no lock.
func (s *Snapshot) Unpin() { s.pins.Release() }

// Release ends the snapshot's charge at once. It needs the lock of the board that made it.
func (b *Board) Release(s *Snapshot) {
	if s.account == b.caches.account { // a board of the same name may have replaced that one
		s.entry.Remove()
	}
}
