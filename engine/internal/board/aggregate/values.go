package aggregate

import (
	"cmp"
	"slices"
	"sync"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Values is the [Aggregator] that keeps one [Cell] for each bucket and row. It
// cannot subtract: a sum's stamp, like a maximum, is lost with its bucket.
type Values struct {
	counter.Table[valuePage, *valuePage]
	Operator Operator
}

// valuePage is records sorted by distinct offset, followed by changes.
type valuePage struct {
	records     []valueRecord
	sortedCount int32
	operator    Operator
}

type valueRecord struct {
	cell   Cell
	offset uint32 // of the row in the page
}

// valueBuffer is a dense copy of one page. Between uses it is all zeros.
type valueBuffer struct {
	cells [counter.PageRows]Cell
	rows  counter.RowSet
}

var valueBuffers = sync.Pool{New: func() any { return new(valueBuffer) }}

// getMergeThreshold returns the length of a page's records that amortizes a merge.
func getMergeThreshold(sortedCount int) int { return 2*sortedCount + 256 }

func (p *valuePage) Compact() (cost int) {
	if int(p.sortedCount) == len(p.records) && cap(p.records) == len(p.records) {
		return 0
	}
	return p.merge(false)
}

// merge is Compact. A page that filled once will fill again, so it may reserve the capacity for that.
func (p *valuePage) merge(reservesCapacity bool) (cost int) {
	buffer := valueBuffers.Get().(*valueBuffer)
	defer valueBuffers.Put(buffer)
	for i := range p.records {
		record := &p.records[i]
		p.operator.Merge(&buffer.cells[record.offset], &record.cell)
		buffer.rows.Add(record.offset)
	}
	cost, capacity := len(p.records), buffer.rows.Len()
	if reservesCapacity {
		capacity = getMergeThreshold(capacity)
	}
	p.records = make([]valueRecord, 0, capacity)
	for offset := range buffer.rows.Offsets {
		p.records = append(p.records, valueRecord{buffer.cells[offset], offset})
		buffer.cells[offset] = Cell{}
	}
	buffer.rows, p.sortedCount = counter.RowSet{}, int32(len(p.records))
	return cost
}

// Encode writes four varints for each record: its value, and the differences
// of its offset, time and sequence from those of the previous record.
func (p *valuePage) Encode() (data []byte) {
	var previous valueRecord
	for _, record := range p.records {
		data = chunk.AppendInts(data, record.cell.Value(), int64(record.offset-previous.offset),
			record.cell.At()-previous.cell.At(), int64(record.cell.sequence()-previous.cell.sequence()))
		previous = record
	}
	return data
}

// Load implements [Aggregator].
func (v *Values) Load(key string, r *codec.Reader, shape counter.Shape) {
	p, firstRow := v.LoadPage(key, r, shape.Buckets)
	for offset, at, sequence := int64(0), int64(0), int64(0); r.More(); {
		value, offsetDelta := r.Int(), r.Int()
		offset, at, sequence = offset+offsetDelta, at+r.Int(), sequence+r.Int()
		r.Require((offsetDelta > 0 || offsetDelta == 0 && len(p.records) == 0) && uint64(offset) < counter.PageRows &&
			shape.HasRow(firstRow+uint32(offset)) && at >= api.MinTime && at < 1<<43 && uint64(sequence) < 1<<sequenceBits)
		p.records = append(p.records, valueRecord{NewCell(value, at, uint64(sequence)), uint32(offset)})
		p.sortedCount, p.operator = int32(len(p.records)), v.Operator
	}
}

func (p *valuePage) search(row uint32) (int, bool) {
	return slices.BinarySearchFunc(p.records[:p.sortedCount], row%counter.PageRows,
		func(record valueRecord, offset uint32) int { return cmp.Compare(record.offset, offset) })
}

// Merge folds a cell into a row's cell in one bucket.
func (v *Values) Merge(bucket int32, row uint32, cell Cell) {
	p := v.Edit(bucket, counter.PageOf(row))
	p.records, p.operator = append(p.records, valueRecord{cell, row % counter.PageRows}), v.Operator
	if len(p.records) >= getMergeThreshold(int(p.sortedCount)) {
		p.merge(true)
	}
}

// FoldRow returns a row's cell over a range of buckets.
func (v *Values) FoldRow(row uint32, buckets counter.Range) (cell Cell) {
	for _, p := range v.Pages(counter.PageOf(row), buckets) {
		if i, ok := p.search(row); ok {
			v.Operator.Merge(&cell, &p.records[i].cell)
		}
		for i := int(p.sortedCount); i < len(p.records); i++ {
			if p.records[i].offset == row%counter.PageRows {
				v.Operator.Merge(&cell, &p.records[i].cell)
			}
		}
	}
	return cell
}

// Erase deletes a row's cells in a range of buckets. It copies each page that has one.
func (v *Values) Erase(row uint32, buckets counter.Range) {
	page := counter.PageOf(row)
	for bucket := range v.Buckets(buckets) {
		if cell := v.FoldRow(row, counter.Only(bucket)); cell.IsEmpty() {
			continue
		}
		p := v.Edit(bucket, page)
		p.Compact()
		i, _ := p.search(row)
		p.records = slices.Concat(p.records[:i], p.records[i+1:])
		p.sortedCount--
		if len(p.records) == 0 {
			v.Drop(bucket, page)
		}
	}
}

// EraseRows deletes some rows of one page from every bucket, in one pass over each.
func (v *Values) EraseRows(page int, rows *counter.RowSet) {
	for bucket := range v.Buckets(counter.All()) {
		v.deleteWhere(bucket, page, rows.Has)
	}
}

// deleteWhere deletes the cells of one page whose offsets match. It copies the page if there is one.
func (v *Values) deleteWhere(bucket int32, page int, matches func(offset uint32) bool) {
	isMatch := func(record valueRecord) bool { return matches(record.offset) }
	if p := v.Find(bucket, page); p == nil || !slices.ContainsFunc(p.records, isMatch) {
		return
	}
	p := v.Edit(bucket, page)
	p.Compact()
	p.records = slices.DeleteFunc(slices.Clone(p.records), isMatch)
	p.sortedCount = int32(len(p.records))
	if len(p.records) == 0 {
		v.Drop(bucket, page)
	}
}

// Fold implements [Aggregator].
func (v *Values) Fold(sum *Sum, page int, buckets counter.Range) (cost int) {
	firstRow := counter.FirstRow(page)
	for _, p := range v.Pages(page, buckets) {
		for i := range p.records {
			record := &p.records[i]
			v.Operator.Merge(&sum.Values.Edit(firstRow + record.offset)[0], &record.cell)
		}
		cost += len(p.records)
	}
	return cost
}

// Slide implements [Aggregator].
func (v *Values) Slide(sum *Sum, page int, _, to counter.Range) int {
	clear(sum.Values.Page(page))
	return v.Fold(sum, page, to)
}
