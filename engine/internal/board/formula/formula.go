// Package formula compiles the arithmetic expressions that rank a feed, and
// evaluates them over a vector of rows at a time.
//
// The parser is that of github.com/expr-lang/expr. Its checker and virtual
// machine are not used: the language here is a small subset with no loops,
// strings or collections, so the cost of a row is linear in the length of the
// source. Arithmetic is IEEE 754 double precision, so division by zero gives an
// infinity or NaN, which [Key] leaves off the list.
package formula

import "sync"

// Inputs says which of the optional names a formula may read.
type Inputs struct{ Counts, Previous bool }

// Uses says which inputs a formula reads.
type Uses struct {
	Score, Previous, CreatedAt, AgeHours bool

	Types []int // ascending indexes into the types given to Compile
}

// Columns holds the inputs of a vector of rows. A column that the formula does
// not use may be nil. Counts is indexed like the types given to Compile.
type Columns struct {
	Score, Previous, CreatedAt, AgeHours []float64

	Counts [][]float64
}

// A Program is a compiled formula. It is immutable and safe for concurrent use.
type Program struct {
	Uses Uses
	root *node
}

const (
	// scratchSize is the number of intermediate values of one evaluation. It
	// exceeds the scratchCount of any source of maxSourceSize bytes.
	scratchSize = 4096

	// maxBlockSize is the number of rows evaluated together. Their vectors fit the L1 cache.
	maxBlockSize = 256
)

var scratchPool = sync.Pool{New: func() any { return new([scratchSize]float64) }}

// Evaluate stores in results the formula's value for each of the first
// len(results) rows of columns. results must not overlap a column. It does not allocate.
func (p *Program) Evaluate(columns *Columns, results []float64) {
	scratch := scratchPool.Get().(*[scratchSize]float64)
	blockSize := min(maxBlockSize, scratchSize/max(p.root.scratchCount, 1))
	for start := 0; start < len(results); start += blockSize {
		p.root.evaluate(columns, start, results[start:min(start+blockSize, len(results))], scratch[:])
	}
	scratchPool.Put(scratch)
}
