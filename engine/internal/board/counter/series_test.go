package counter

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine/internal/codec"
)

type cellAddress struct {
	bucket int32
	row    uint32
	slot   int
}

const testPages = 3

// TestAgainstMap adds and subtracts counts of every size, and saves, loads and compacts at random.
func TestAgainstMap(t *testing.T) {
	for seed := range uint64(6) {
		r := rand.New(rand.NewPCG(seed, 2))
		series, expected, chunks := new(Series), map[cellAddress]int64{}, map[string][]byte{}
		for range 30_000 {
			at := cellAddress{r.Int32N(3), r.Uint32N([]uint32{3, 300, testPages * PageRows}[seed%3]), r.IntN(2) * (MaxSlots - 1)}
			n := []int64{1, 1, 2, smallChange - 1, smallChange, 1 << 33}[r.IntN(6)]
			if expected[at] > 0 && r.IntN(3) == 0 {
				n = -min(expected[at], n<<r.IntN(12))
			}
			series.Add(at.bucket, at.row, at.slot, n)
			expected[at] += n
			if series.Get(at.bucket, at.row, at.slot) != expected[at] {
				t.Fatalf("seed %d: %v is %d, expected %d", seed, at, series.Get(at.bucket, at.row, at.slot), expected[at])
			}
			switch r.IntN(3000) {
			case 0:
				series = reload(t, series, chunks)
			case 1, 2, 3:
				series.Compact(r.IntN(1000))
			}
		}
		maps.DeleteFunc(expected, func(_ cellAddress, n int64) bool { return n == 0 })
		checkSums(t, series, expected)
		for at, n := range expected {
			series.Add(at.bucket, at.row, at.slot, -n)
		}
		reload(t, series, chunks)
		if !series.IsEmpty() || len(chunks) > 0 {
			t.Fatalf("seed %d: %d chunks are left when every count is 0", seed, len(chunks))
		}
	}
}

func reload(t *testing.T, series *Series, chunks map[string][]byte) *Series {
	series.Save(func(key string, encode func() []byte) {
		delete(chunks, key)
		if encode != nil {
			chunks[key] = encode()
		}
	})
	loaded := new(Series)
	for key, value := range chunks {
		r := codec.NewReader(value)
		allRows := new(RowSet)
		allRows.Fill()
		loaded.Load(key, &r, Shape{All(), MaxSlots, slices.Repeat(Bitmap{allRows}, 16)})
		if !r.Done() {
			t.Fatalf("chunk %q does not load", key)
		}
	}
	return loaded
}

func checkSums(t *testing.T, series *Series, expected map[cellAddress]int64) {
	got, matrix, weights := map[cellAddress]int64{}, NewMatrix(MaxSlots), make([]int64, MaxSlots)
	weights[0], weights[MaxSlots-1] = 3, -1
	for page := range testPages {
		series.VisitTerms(page, All(), func(row uint32, slot int, n int64) { matrix.Add(row, slot, n) })
		series.VisitTerms(page, Before(1), func(row uint32, slot int, n int64) { matrix.Add(row, slot, -n) })
		for bucket := range series.Buckets(All()) {
			series.VisitCounts(bucket, page, func(row uint32, slot int, n int64) { got[cellAddress{bucket, row, slot}] = n })
		}
		var scores [PageRows]uint64
		var listed RowSet
		listed.Fill()
		matrix.WeighPage(page, weights, 0, &scores, &listed)
		for row := FirstRow(page); row < FirstRow(page+1); row++ {
			first, last := expected[cellAddress{1, row, 0}]+expected[cellAddress{2, row, 0}], expected[cellAddress{1, row, MaxSlots - 1}]+expected[cellAddress{2, row, MaxSlots - 1}]
			score, isListed := matrix.WeighRow(row, weights)
			if score != 3*first-last || isListed != (first+last > 0) || isListed && int64(scores[row%PageRows]) != score || listed.Has(row) != isListed {
				t.Fatalf("row %d scores %d and %d, expected %d", row, score, scores[row%PageRows], 3*first-last)
			}
		}
	}
	if !maps.Equal(got, expected) {
		t.Fatalf("the series has %d counts, and they are not the %d added", len(got), len(expected))
	}
}
