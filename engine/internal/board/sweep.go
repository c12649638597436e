package board

import (
	"math"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/filter"
	"github.com/rankd/rankd/engine/internal/codec"
)

// Two sweeps free what no longer matters, a bounded step at a time. Their
// progress is persistent state, so every replica frees the same rows and
// records at the same entry.

const notSweeping = -1

// expirePageOf moves the expired days of a row's page out, ahead of the sweep.
func (b *Board) expirePageOf(row uint32) {
	history := &b.itemScope().history
	if _, hasExpired := history.Days.Counts().FirstBucket(counter.Before(b.firstStoredDay)); hasExpired {
		history.ExpirePage(counter.PageOf(row), b.firstStoredDay)
	}
}

// sweepNextPage drops one page's expired days, and frees those of its rows that
// have nothing left. It returns a measure of its work that is the same on every replica.
func (b *Board) sweepNextPage(now int64) (cost int) {
	const costPerRemoval = 3
	page := b.sweepPage
	b.sweepPage++
	if !slices.ContainsFunc(b.scopes, func(s *scope) bool { return b.sweepPage < s.rows.PageCount() }) {
		b.sweepPage = notSweeping
	}
	for _, s := range slices.Backward(b.scopes) { // a pair keeps its item
		cost += s.history.ExpirePage(page, b.firstStoredDay)
		var stored counter.RowSet
		for _, store := range s.stores {
			store.Sweep(page, now, &stored)
		}
		var unused []uint32
		for row := range s.rows.Rows(page) {
			// A value may be personal, so with retain no hot or lastN window keeps it past its days.
			isKept := stored.Has(row) && (s.dimension == nil || b.RetainDays == 0) || s.dimension == nil && b.items.IsNeeded(row)
			if !isKept && s.history.Totals.Counts.IsRowEmpty(row) {
				unused = append(unused, row)
			}
		}
		b.removeRows(s, unused)
		cost += costPerRemoval * len(unused)
	}
	return cost + counter.PageRows
}

// removeRows frees pairs, with all that they hold, or items that hold nothing.
func (b *Board) removeRows(s *scope, rows []uint32) {
	b.forgetRows(s, rows)
	if s.dimension != nil {
		s.eraseRows(rows)
		for _, pair := range rows {
			s.dimension.RemovePair(pair)
		}
		return
	}
	for _, row := range rows {
		if b.items.IsDeleted(row) {
			b.deletedCount--
		}
		s.forgotten.Erase(row, counter.All())
		b.magnitudes.Set(row, 0)
		b.items.Remove(row)
	}
}

// recordTable is one of a board's tables of records.
type recordTable struct {
	records   **filter.Records
	chunkKind string
	eventType *eventType // nil for valueRecords
}

func (b *Board) listRecordTables() []recordTable {
	tables := []recordTable{{records: &b.valueRecords, chunkKind: chunkValueRecords}}
	for _, t := range b.types {
		tables = append(tables, recordTable{&t.records, chunkActorRecords, t}, recordTable{&t.arrivals, chunkArrivals, t})
	}
	return tables
}

func (table recordTable) prefix() string {
	if table.eventType == nil {
		return table.chunkKind
	}
	return table.eventType.prefix(table.chunkKind)
}

// recordSweep is the progress of a pass over every record. It erases those of
// deleted items, all but one folded visit, and arrivals that no window needs.
type recordSweep struct {
	isActive   bool
	tableIndex int
	position   filter.Position
	deadCount  int64 // records of the items deleted since the last pass began
}

func (s *recordSweep) restart() { s.tableIndex, s.position = 0, 0 }

func (s *recordSweep) appendTo(dst []byte) []byte {
	return chunk.AppendUints(dst, int64(flagIf(s.isActive, 1)), int64(s.tableIndex), int64(s.position), s.deadCount)
}

func (s *recordSweep) read(r *codec.Reader) {
	*s = recordSweep{r.Uint(1) != 0, int(r.Uint(2*api.MaxTypes + 1)), filter.Position(r.Uint(math.MaxInt64)), int64(r.Uint(math.MaxInt64))}
}

func (b *Board) startRecordSweep() { b.recordSweep = recordSweep{isActive: true} }

// sweepsRecordsDaily reports whether a pass at the next change of day could free anything.
func (b *Board) sweepsRecordsDaily() bool {
	return b.recordSweep.deadCount > 0 || slices.ContainsFunc(b.types, func(t *eventType) bool {
		return t.arrivals != nil && t.arrivals.Len() > 0 || t.Unique && b.RetainDays != 0 && t.countRecords() > 0
	})
}

// sweepRecordsIfDue starts a pass once enough records are dead to justify reading the others.
func (b *Board) sweepRecordsIfDue() {
	const recordsPerDead = 16
	if b.recordSweep.isActive || b.recordSweep.deadCount == 0 {
		return
	}
	recordCount := 0
	for _, table := range b.listRecordTables() {
		if *table.records != nil {
			recordCount += (*table.records).Len()
		}
	}
	if b.recordSweep.deadCount*recordsPerDead >= int64(recordCount) {
		b.startRecordSweep()
	}
}

// sweepRecords does one step of an active pass.
func (b *Board) sweepRecords(now int64) {
	const recordsPerStep = 16384
	sweep, tables := &b.recordSweep, b.listRecordTables()
	for visitedCount := 0; visitedCount < recordsPerStep && sweep.tableIndex < len(tables); visitedCount++ {
		table := tables[sweep.tableIndex]
		var position filter.Position
		var ok bool
		if *table.records != nil {
			position, ok = (*table.records).Next(sweep.position)
		}
		if ok {
			sweep.position = position + 1
			b.sweepRecord(table, position, now)
		} else {
			sweep.tableIndex, sweep.position = sweep.tableIndex+1, 0
		}
	}
	if sweep.tableIndex >= len(tables) {
		*sweep = recordSweep{deadCount: sweep.deadCount}
		b.sweepPage = 0 // to free the rows that those records kept
		b.sweepRecordsIfDue()
	}
}

func (b *Board) sweepRecord(table recordTable, position filter.Position, now int64) {
	records := *table.records
	record := records.Get(position)
	key := filter.Key{Actor: record.Actor, Row: record.Row}
	switch {
	case b.items.IsDeleted(record.Row):
		records.EraseWhere(key, func(filter.Position) bool { return true })
	case table.chunkKind == chunkArrivals && !b.needsArrival(record.At, record.Arrival, now):
		records.EraseWhere(key, func(other filter.Position) bool { return !b.needsArrival(record.At, records.Get(other).Arrival, now) })
	case table.chunkKind == chunkActorRecords && table.eventType.Unique && b.getCountedDay(&record) < b.firstCompleteDay():
		records.EraseWhere(key, func(other filter.Position) bool {
			visit := records.Get(other)
			return b.getCountedDay(&visit) < b.firstCompleteDay() && (other != position || !b.HasAllTime)
		})
	}
}
