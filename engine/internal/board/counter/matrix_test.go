package counter

import (
	"maps"
	"math/rand/v2"
	"testing"
)

// TestMatrixMatchesMap crosses every cell size, in both directions and below 0.
func TestMatrixMatchesMap(t *testing.T) {
	const rowCount = 2*PageRows + 100
	for seed := range uint64(4) {
		random, weights := rand.New(rand.NewPCG(seed, 0)), []int64{3, 0}
		matrix, model := NewMatrix(len(weights)), map[cellKey]int64{}
		for round := range 36 {
			for range 1 << random.IntN(12) {
				key := cellKey{random.Uint32N(min(rowCount, 8+uint32(round*round*round))), random.Uint32N(uint32(len(weights)))}
				n := 1<<random.IntN(round+1) - 1 - random.Int64N(3) - model[key]*random.Int64N(2)
				if wasZero := matrix.Add(key.row, int(key.slot), n); wasZero != (model[key] == 0) {
					t.Fatalf("seed %d: Add to %v, which held %d, returned %v", seed, key, model[key], wasZero)
				}
				model[key] += n
			}
			for key, n := range model {
				if n < 0 { // as after a fold, whose terms come in any order
					matrix.Add(key.row, int(key.slot), -2*n)
					model[key] = -n
				}
			}
			switch page := random.IntN(3); random.IntN(10) {
			case 0:
				weights = append(weights, -2)
				matrix.Widen(len(weights))
			case 1:
				matrix.ClearPage(page, round%2 == 0)
				maps.DeleteFunc(model, func(key cellKey, _ int64) bool { return PageOf(key.row) == page })
			}
			checkMatrix(t, &matrix, model, weights)
		}
	}
}

func checkMatrix(t *testing.T, matrix *Matrix, model map[cellKey]int64, weights []int64) {
	t.Helper()
	var scores [PageRows]uint64
	var rows RowSet
	for row := range uint32(4 * PageRows) {
		if row%PageRows == 0 {
			rows.Fill()
			matrix.WeighPage(PageOf(row), weights, 7, &scores, &rows)
		}
		expected, hasTerm, isEmpty := int64(0), false, true
		for slot, weight := range weights {
			n := model[cellKey{row, uint32(slot)}]
			if actual := matrix.Get(row, slot); actual != n {
				t.Fatalf("row %d slot %d holds %d, expected %d", row, slot, actual, n)
			}
			expected, hasTerm, isEmpty = expected+n*weight, hasTerm || n*weight != 0, isEmpty && n == 0
		}
		score, isListed := matrix.WeighRow(row, weights)
		if score != expected || isListed != hasTerm || rows.Has(row) != hasTerm || matrix.IsRowEmpty(row) != isEmpty ||
			hasTerm && scores[row%PageRows] != uint64(expected+7) {
			t.Fatalf("row %d weighs %d alone and %d with its page, expected %d", row, score, int64(scores[row%PageRows]-7), expected)
		}
	}
}

func TestFewLargeCountsDoNotWidenTheirPages(t *testing.T) {
	matrix := NewMatrix(MaxSlots)
	for page := range 100 {
		matrix.Add(FirstRow(page+1), 0, 1<<30)
	}
	if limit := int64(101 * PageRows * MaxSlots); matrix.Size() > limit {
		t.Errorf("100 pages take %d bytes, expected at most %d", matrix.Size(), limit)
	}
}
