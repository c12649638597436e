package filter

import (
	"cmp"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// A Record is one remembered event. A field takes no memory in a page whose
// records agree on it, so leave an unused one 0, and an unused Arrival equal to At.
type Record struct {
	Actor       uint64 // a keyed hash, or 0 for none
	Row         uint32
	At, Arrival int64
	Generation  uint32
	Count       int64
	Value       int64
	Sequence    uint64 // smallest if it rises with the record's position
	Dimensions  [4]int64
	Undone      bool
	InOrder     bool
}

// A Key identifies a chain: the records of one actor and row, newest first.
type Key struct {
	Actor uint64
	Row   uint32
}

func (k Key) hash() uint32 { return hashKey(k.Actor, k.Row) }

// A Position is the number of records that were appended before a record. A
// method that takes a Position needs that of a stored record, unless it says otherwise.
type Position uint64

// Records is a log of [Record] values with an index by [Key].
type Records struct {
	first, end Position
	count      int
	pages      []*recordPage // those with a live record, by ascending number

	// An address names a page by a reusable handle rather than by its number,
	// so that 32 bits limit the pages in memory and not the length of the log.
	heads           chainHeads
	pagesByHandle   []*recordPage
	numbersByHandle []uint64 // of those pages; reading a page for its number would miss the cache
	freeHandles     []uint32

	references *counter.Grid[uint32]
	dirty      dirtyChunks
}

// NewRecords returns an empty table. Each stored record adds 1 to its row in references.
func NewRecords(references *counter.Grid[uint32]) *Records {
	t := &Records{references: references}
	t.heads.getKeyAt = t.getKeyAt
	return t
}

// Len returns the number of stored records.
func (t *Records) Len() int { return t.count }

// First returns the position before which every record has been dropped.
func (t *Records) First() Position { return t.first }

// End returns the position of the next record to be appended.
func (t *Records) End() Position { return t.end }

// searchPages returns the index in t.pages of the first page whose number is at least number.
func (t *Records) searchPages(number uint64) int {
	count := len(t.pages)
	if count == 0 || number <= t.pages[0].number {
		return 0
	}
	lastNumber := t.pages[count-1].number
	if number > lastNumber {
		return count
	}
	// Numbers are distinct, so the bounds meet unless pages are missing.
	low := count - 1 - int(min(lastNumber-number, uint64(count-1)))
	high := int(min(number-t.pages[0].number, uint64(count-1)))
	if low == high {
		return low
	}
	i, _ := slices.BinarySearchFunc(t.pages[low:high], number, func(p *recordPage, number uint64) int {
		return cmp.Compare(p.number, number)
	})
	return low + i
}

// findPage returns the page with number, or nil if it has no live record.
func (t *Records) findPage(number uint64) *recordPage {
	i := t.searchPages(number)
	if i == len(t.pages) || t.pages[i].number != number {
		return nil
	}
	return t.pages[i]
}

func (t *Records) locatePosition(position Position) (p *recordPage, offset int) {
	return t.findPage(uint64(position / pageSize)), int(position % pageSize)
}

func (t *Records) locateAddress(address uint32) (p *recordPage, offset int) {
	return t.pagesByHandle[address/pageSize], int(address % pageSize)
}

func (t *Records) getKeyAt(address uint32) Key {
	p, offset := t.locateAddress(address)
	return p.getKey(offset)
}

func (t *Records) getPositionAt(address uint32) Position {
	return Position(t.numbersByHandle[address/pageSize]*pageSize) + Position(address%pageSize)
}

// Get returns the record at position.
func (t *Records) Get(position Position) Record {
	p, offset := t.locatePosition(position)
	return p.getRecord(offset)
}

// TimeOf returns At and InOrder of the record at position, more cheaply than Get.
func (t *Records) TimeOf(position Position) (at int64, inOrder bool) {
	p, offset := t.locatePosition(position)
	cell := p.getCell(offset)
	return int64(p.columns[atColumn].get(cell)), p.columns[flagsColumn].get(cell)&inOrderFlag != 0
}

// Newest returns the last appended of the stored records with key.
func (t *Records) Newest(key Key) (Position, bool) {
	address, found := t.heads.find(key)
	if !found {
		return 0, false
	}
	return t.getPositionAt(address), true
}

// Older returns the next record in the chain of the record at position.
func (t *Records) Older(position Position) (Position, bool) {
	p, offset := t.locatePosition(position)
	distance := p.getLink(offset)
	if distance == 0 || position-distance < t.first {
		return 0, false
	}
	return position - distance, true
}

// Next returns the first stored record at or after from, which may be any position.
func (t *Records) Next(from Position) (Position, bool) {
	for _, p := range t.pages[t.searchPages(uint64(from/pageSize)):] {
		offset := p.live.findNext(int(max(from, p.getPosition(0)) % pageSize))
		if offset < pageSize {
			return p.getPosition(offset), true
		}
	}
	return 0, false
}

// KeysOf returns the keys of an actor that is not 0, sorted by Row. It reads 1/2048 of the index and of the records.
func (t *Records) KeysOf(actor uint64) []Key {
	var keys []Key
	for address := range t.heads.byHash.scanActor(actor) {
		p, offset := t.locateAddress(address)
		if p.columns[actorColumn].get(p.getCell(offset)) == actor {
			keys = append(keys, p.getKey(offset))
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Compare(a.Row, b.Row) })
	return keys
}

// Append stores record as the newest of its chain.
func (t *Records) Append(record *Record) Position {
	position := t.end
	p, offset := t.locatePosition(position)
	if p == nil {
		p = &recordPage{number: uint64(position / pageSize)}
		p.resetGaps(t.end)
		t.addPage(p)
	}
	p.appendRecord(offset, record)
	t.linkRecord(p, offset, Key{record.Actor, record.Row})
	t.end++
	t.markDirty(p)
	if offset == pageSize-1 {
		p.compact(t.end)
	}
	return position
}

func (t *Records) addPage(p *recordPage) {
	t.pages = append(t.pages, p)
	if last := len(t.freeHandles) - 1; last >= 0 {
		p.handle, t.freeHandles = t.freeHandles[last], t.freeHandles[:last]
		t.pagesByHandle[p.handle], t.numbersByHandle[p.handle] = p, p.number
		return
	}
	p.handle = uint32(len(t.pagesByHandle))
	t.pagesByHandle, t.numbersByHandle = append(t.pagesByHandle, p), append(t.numbersByHandle, p.number)
}

// linkRecord makes the record at offset the newest of key's chain.
func (t *Records) linkRecord(p *recordPage, offset int, key Key) {
	previous, replaced := t.heads.put(key, p.getAddress(offset))
	if replaced {
		p.setLink(offset, p.getPosition(offset)-t.getPositionAt(previous))
	}
	t.references.Edit(key.Row)[0]++
	t.count++
}

// Update overwrites the record at position. record must have the same Actor and Row.
func (t *Records) Update(position Position, record *Record) {
	p, offset := t.locatePosition(position)
	if p.getKey(offset) != (Key{record.Actor, record.Row}) {
		panic("filter: Update changes the key of a record")
	}
	p.setRecord(offset, record)
	t.markDirty(p)
}

// EraseWhere calls shouldErase for each record of key, newest first, and erases
// those for which it returns true. shouldErase may read the table but not change it.
func (t *Records) EraseWhere(key Key, shouldErase func(Position) bool) {
	var newer Position // the last record kept, if hasNewer
	hasNewer := false
	position, exists := t.Newest(key)
	for exists {
		older, hasOlder := t.Older(position)
		if shouldErase(position) {
			t.unlinkRecord(key, position, newer, hasNewer)
		} else {
			newer, hasNewer = position, true
		}
		position, exists = older, hasOlder
	}
}

// unlinkRecord erases the record at position, which follows newer in key's chain, or is its newest.
func (t *Records) unlinkRecord(key Key, position, newer Position, hasNewer bool) {
	p, offset := t.locatePosition(position)
	older, hasOlder := t.Older(position)
	switch {
	case hasNewer:
		var distance Position
		if hasOlder {
			distance = newer - older
		}
		newerPage, newerOffset := t.locatePosition(newer)
		newerPage.setLink(newerOffset, distance)
	case hasOlder:
		olderPage, olderOffset := t.locatePosition(older)
		t.heads.put(key, olderPage.getAddress(olderOffset))
	default:
		t.heads.remove(key, p.getAddress(offset))
	}
	t.releaseRecord(p, offset, key.Row)
	if p.liveCount > 0 && p.liveCount <= p.cellCount*2/3 {
		p.compact(t.end)
	}
}

// DropBefore erases every record before limit, which may be any position, and
// raises First to limit, or to End if that is less.
func (t *Records) DropBefore(limit Position) {
	limit = min(limit, t.end)
	if limit <= t.first {
		return
	}
	for len(t.pages) > 0 {
		p := t.pages[0]
		offset := p.live.findNext(int(max(t.first, p.getPosition(0)) % pageSize))
		if p.getPosition(offset) >= limit {
			break
		}
		if offset%counter.BlockSize == 0 {
			t.prefetchPage(p, offset)
		}
		// A link to this record stays: Older compares it with t.first.
		key := p.getKey(offset)
		t.heads.remove(key, p.getAddress(offset))
		t.releaseRecord(p, offset, key.Row)
	}
	t.first, t.dirty.header = limit, true
}

// releaseRecord marks the record at offset as erased, and frees p if it was the last.
func (t *Records) releaseRecord(p *recordPage, offset int, row uint32) {
	p.live.remove(offset)
	p.liveCount--
	t.count--
	t.references.Edit(row)[0]--
	t.markDirty(p)
	if p.liveCount == 0 {
		t.removePage(p)
	}
}

func (t *Records) removePage(p *recordPage) {
	switch i := t.searchPages(p.number); {
	case len(t.pages) == 1:
		t.pages, t.pagesByHandle, t.numbersByHandle, t.freeHandles = nil, nil, nil, nil
		return
	case i == 0:
		t.pages[0] = nil
		t.pages = t.pages[1:]
	default:
		t.pages = slices.Delete(t.pages, i, i+1)
	}
	t.pagesByHandle[p.handle] = nil
	t.freeHandles = append(t.freeHandles, p.handle)
}

func (t *Records) markDirty(p *recordPage) {
	t.dirty.header = true
	if !p.isDirty {
		p.isDirty = true
		t.dirty.addPage(p.number)
	}
}

// Clear erases every record and resets First and End to 0. The next Save deletes every chunk.
func (t *Records) Clear() {
	for _, p := range t.pages {
		for offset := range p.live.all() {
			t.references.Edit(uint32(p.columns[rowColumn].get(p.getCell(offset))))[0]--
		}
		t.markDirty(p)
	}
	t.dirty.header = true
	*t = Records{references: t.references, dirty: t.dirty, heads: chainHeads{getKeyAt: t.getKeyAt}}
}
