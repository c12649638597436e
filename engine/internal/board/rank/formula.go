package rank

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/formula"
	"github.com/rankd/rankd/engine/internal/board/item"
)

// Formula is the [Scorer] that evaluates an expression over the rows that Input
// lists, and those that have a count in one of UnweightedSlots.
type Formula struct {
	Program  *formula.Program
	Input    Numeric
	Previous Numeric // nil unless the program uses it
	Slots    []int   // of each of the program's types
	// UnweightedSlots are those that the program reads, and for which Input would not list a row.
	UnweightedSlots []int

	Items  *item.Table
	ItemOf func(row uint32) uint32 // nil if rows are items
	Clock  AgeClock
}

// AgeClock gives the time to which ages are measured: the start of a minute.
type AgeClock struct {
	// PinnedMinute, unless 0, is the Unix minute to use instead of the current one.
	PinnedMinute int64
	seconds      int64
}

func (c *AgeClock) setTime(now int64) (epoch int64) {
	minute := c.PinnedMinute
	if minute == 0 {
		minute = now / calendar.Minute
	}
	c.seconds = minute * 60
	return minute
}

// SetTime implements [Scorer].
func (f *Formula) SetTime(now int64) int64 {
	t, epoch := inputTime(f.Input, now)
	epoch += f.Input.SetTime(t)
	if f.Previous != nil {
		epoch += f.Previous.SetTime(t)
	}
	if f.Program.Uses.AgeHours {
		epoch += f.Clock.setTime(now)
	}
	return epoch
}

// Format implements [Scorer].
func (f *Formula) Format(key uint64) json.Number { return formula.Format(key) }

// Counts implements [Scorer].
func (f *Formula) Counts() *counter.Matrix { return f.Input.Counts() }

// formulaBuffer is the inputs and results of up to a page of rows.
type formulaBuffer struct {
	rows    []uint32
	columns formula.Columns
	results []float64
}

var formulaBuffers = sync.Pool{New: func() any {
	return &formulaBuffer{columns: formula.Columns{Counts: make([][]float64, counter.MaxSlots)}}
}}

func newFormulaBuffer() *formulaBuffer {
	buffer := formulaBuffers.Get().(*formulaBuffer)
	buffer.rows, buffer.columns.Score = buffer.rows[:0], buffer.columns.Score[:0]
	return buffer
}

// evaluate fills the other columns and the results for buffer.rows, whose scores are set.
func (f *Formula) evaluate(buffer *formulaBuffer) {
	columns, uses := &buffer.columns, &f.Program.Uses
	for _, typeIndex := range uses.Types {
		column, counts := columns.Counts[typeIndex][:0], f.Input.Counts()
		for _, row := range buffer.rows {
			column = append(column, float64(counts.Get(row, f.Slots[typeIndex])))
		}
		columns.Counts[typeIndex] = column
	}
	columns.Previous = columns.Previous[:0]
	for i := 0; uses.Previous && i < len(buffer.rows); i++ {
		key, _ := f.Previous.Key(buffer.rows[i])
		columns.Previous = append(columns.Previous, f.Previous.Float(key))
	}
	if uses.CreatedAt || uses.AgeHours {
		createdAts, ages, now := resize(&columns.CreatedAt, len(buffer.rows)), resize(&columns.AgeHours, len(buffer.rows)), f.Clock.seconds
		for i, row := range buffer.rows {
			if f.ItemOf != nil {
				row = f.ItemOf(row)
			}
			createdAt, _ := f.Items.CreatedAt(row)
			createdAts[i], ages[i] = float64(createdAt), float64(max(0, now-createdAt))/3600
		}
	}
	f.Program.Evaluate(columns, resize(&buffer.results, len(buffer.rows)))
}

// resize sets the length of a column whose values are about to be overwritten, and returns it.
func resize[T any](column *[]T, length int) []T {
	*column = slices.Grow((*column)[:0], length)[:length]
	return *column
}

func (f *Formula) hasUnweightedCount(row uint32) bool {
	return slices.ContainsFunc(f.UnweightedSlots, func(slot int) bool { return f.Input.Counts().Get(row, slot) != 0 })
}

// Key implements [Scorer].
func (f *Formula) Key(row uint32) (uint64, bool) {
	inputKey, isListed := f.Input.Key(row)
	if !isListed && !f.hasUnweightedCount(row) {
		return 0, false
	}
	buffer := newFormulaBuffer()
	defer formulaBuffers.Put(buffer)
	buffer.rows, buffer.columns.Score = append(buffer.rows, row), append(buffer.columns.Score, f.Input.Float(inputKey))
	f.evaluate(buffer)
	return formula.Key(buffer.results[0])
}

// Keys implements [Scorer].
func (f *Formula) Keys(page int, keys *Keys, rows *counter.RowSet) (cost int) {
	const costPerRow = 60
	filtered := *rows
	cost = f.Input.Keys(page, keys, rows)
	if len(f.UnweightedSlots) > 0 {
		for offset := range filtered.Offsets {
			if !rows.Has(offset) && f.hasUnweightedCount(counter.FirstRow(page)+offset) {
				keys[offset] = ZeroKey
				rows.Add(offset)
			}
		}
	}
	buffer := newFormulaBuffer()
	defer formulaBuffers.Put(buffer)
	listedRows, scores := resize(&buffer.rows, rows.Len()), resize(&buffer.columns.Score, rows.Len())
	i := 0
	for offset := range rows.Offsets {
		listedRows[i], scores[i] = counter.FirstRow(page)+offset, f.Input.Float(keys[offset])
		i++
	}
	if len(buffer.rows) == 0 {
		return cost
	}
	f.evaluate(buffer)
	for i, row := range buffer.rows {
		key, isListed := formula.Key(buffer.results[i])
		keys[row%counter.PageRows] = key
		if !isListed {
			rows.Remove(row)
		}
	}
	return cost + costPerRow*len(buffer.rows)
}
