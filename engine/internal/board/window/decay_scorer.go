package window

import (
	"encoding/json"
	"math"
	"strconv"

	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/board/rank"
)

// decayScorer is the [rank.Scorer] of a hot window. A key is a row's weighted
// amount, which is its score times the scale factor of the present.
type decayScorer struct {
	store       *decayStore
	weights     []int64
	scaleFactor float64
	minKey      uint64
}

func (s *decayStore) NewScorer(weights []int64) rank.Numeric {
	return &decayScorer{store: s, weights: weights}
}

// toKey maps amounts to keys in order. It rounds to about eleven digits, so
// that equal sums tie whatever the order in which they were added up.
func toKey(amount float64) uint64 {
	const droppedBits = 16
	magnitude := (math.Float64bits(math.Abs(amount)) + 1<<(droppedBits-1)) >> droppedBits << droppedBits
	if amount < 0 {
		return rank.ZeroKey - magnitude
	}
	return rank.ZeroKey + magnitude
}

func toAmount(key uint64) float64 {
	if key < rank.ZeroKey {
		return -math.Float64frombits(rank.ZeroKey - key)
	}
	return math.Float64frombits(key - rank.ZeroKey)
}

func (s *decayScorer) SetTime(now int64) int64 {
	s.scaleFactor = s.store.scaleFactor(now)
	s.minKey = max(rank.ZeroKey+1, toKey(minListedScore*s.scaleFactor))
	return s.store.era
}

func (s *decayScorer) Thresholds() (minKey, watchKey uint64) {
	return s.minKey, max(s.minKey, toKey(1.25*minListedScore*s.scaleFactor))
}

func (s *decayScorer) Rebase(key uint64, era int64) uint64 {
	return toKey(math.Ldexp(toAmount(key), int(era-s.store.era)*halfLivesPerEra))
}

func (s *decayScorer) Key(row uint32) (uint64, bool) {
	var sum float64
	for slot, amount := range s.store.amounts.Row(row) {
		sum += float64(amount * float64(s.weights[slot]))
	}
	key := toKey(sum / event.Unit)
	return key, key >= s.minKey
}

func (s *decayScorer) Keys(page int, keys *rank.Keys, rows *counter.RowSet) int {
	if s.store.amounts.Page(page) == nil {
		*rows = counter.RowSet{}
	}
	return rank.KeysByRow(s, page, keys, rows)
}

func (s *decayScorer) Float(key uint64) float64 { return toAmount(key) / s.scaleFactor }

// Format gives ten significant digits.
func (s *decayScorer) Format(key uint64) json.Number {
	score := s.Float(key)
	if math.Abs(score) < minKeptScore {
		return "0"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(score, 'e', 9, 64), 64)
	return json.Number(strconv.FormatFloat(rounded, 'f', -1, 64))
}

func (s *decayScorer) FreezeFormat() func(key uint64) json.Number {
	return (&decayScorer{scaleFactor: s.scaleFactor}).Format
}

func (s *decayScorer) Counts() *counter.Matrix { return nil }
