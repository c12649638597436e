package board

import "github.com/rankd/rankd/zset"

// prefetchPairs is prefetch for the dimensions of a block whose item rows are known.
func (r *recorder) prefetchPairs(block []checkedEvent, rows []uint32) {
	var values [blockSize][]byte
	for _, s := range r.dimensionScopes() {
		for i := range block {
			values[i] = block[i].getDimensionValue(s.slot)
		}
		pairs := &r.pairs[s.slot]
		s.dimension.FindPairs(pairs, rows, values[:len(block)])
		s.prefetch(pairs.Rows[:len(block)])
	}
}

// countDimensions adds the current event to the scope of each dimension, and sets r.dimensions.
func (r *recorder) countDimensions(e *checkedEvent) {
	itemRow := r.current.Row
	for _, s := range r.dimensionScopes() {
		value := e.getDimensionValue(s.slot)
		if len(value) == 0 || r.storedDay != r.day { // values expire with retain, so one this late is not stored
			s.skip(r.current.At, r.now)
			continue
		}
		pair, ref := r.pairs[s.slot].Rows[r.blockIndex], r.pairs[s.slot].Refs[r.blockIndex]
		if pair == zset.None {
			pair, ref = s.dimension.AddPair(itemRow, ref, value)
		}
		r.current.Row, r.dimensions[s.slot] = pair, ref
		s.add(r.day, &r.current, r.now)
	}
	r.current.Row = itemRow
}
