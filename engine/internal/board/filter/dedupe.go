package filter

import (
	"math"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/counter"
)

// A DedupeKey is 96 bits of an id's hash, or an actor's hash and a row.
type DedupeKey [3]uint32

// NewDedupeKey returns the key whose Hash is hash and whose Rest is rest.
func NewDedupeKey(hash uint64, rest uint32) DedupeKey {
	return DedupeKey{uint32(hash), uint32(hash >> 32), rest}
}

// Hash returns the first 64 bits of the key.
func (k DedupeKey) Hash() uint64 { return uint64(k[0]) | uint64(k[1])<<32 }

// Rest returns the last 32 bits of the key.
func (k DedupeKey) Rest() uint32 { return k[2] }

func (k DedupeKey) indexHash() uint32 { return hashKey(k.Hash(), k.Rest()) }

// A dedupeRecord is a key and two 48-bit numbers: at, which is 0 once the
// record is erased, and a stamp.
type dedupeRecord struct {
	key     DedupeKey
	numbers [3]uint32
}

func newDedupeRecord(key DedupeKey, at, stamp int64) dedupeRecord {
	return dedupeRecord{key, [3]uint32{uint32(at), uint32(stamp), uint32(at>>32) | uint32(stamp>>32)<<16}}
}

func (r *dedupeRecord) at() int64    { return int64(r.numbers[0]) | int64(r.numbers[2]&0xFFFF)<<32 }
func (r *dedupeRecord) stamp() int64 { return int64(r.numbers[1]) | int64(r.numbers[2]>>16)<<32 }

type dedupePage struct {
	records   []dedupeRecord // nil if the page is full and every record is erased
	liveCount int32
	isDirty   bool
	shared    bool // a checkpoint may be reading records, so they must be copied before a change
}

func (p *dedupePage) isFull() bool { return p.records == nil || len(p.records) == pageSize }

// Dedupe maps each key to a time, at, and a stamp. Where records expire, the
// stamp is the time of arrival. It holds event ids, and in format version 1 the
// records of once and cooldown. The zero value is an empty table of ids.
type Dedupe struct {
	pages     []dedupePage
	firstPage uint64 // the number of pages[0]
	floor     int64

	index      hashIndex             // the position of each key's newest record, modulo 2^32
	references *counter.Grid[uint32] // nil unless a key's Rest is a row
	dirty      dirtyChunks
}

// NewDedupe returns an empty table. Unless references is nil, each stored record
// adds 1 to the row in references that is its key's Rest.
func NewDedupe(references *counter.Grid[uint32]) *Dedupe { return &Dedupe{references: references} }

// Len returns the number of distinct keys, including expired ones that are not yet dropped.
func (d *Dedupe) Len() int { return d.index.count }

func (d *Dedupe) getAddress(page, offset int) uint32 {
	return uint32((d.firstPage+uint64(page))*pageSize) + uint32(offset)
}

func (d *Dedupe) locateAddress(address uint32) (page, offset int) {
	distance := address - d.getAddress(0, 0)
	return int(distance / pageSize), int(distance % pageSize)
}

func (d *Dedupe) getRecord(address uint32) *dedupeRecord {
	page, offset := d.locateAddress(address)
	return &d.pages[page].records[offset]
}

func (d *Dedupe) findAddress(key DedupeKey) (address uint32, found bool) {
	return d.index.find(key.indexHash(), func(address uint32) bool { return d.getRecord(address).key == key })
}

// Find returns the newest record of key, expired or not.
func (d *Dedupe) Find(key DedupeKey) (at, stamp int64, ok bool) {
	address, found := d.findAddress(key)
	if !found {
		return 0, 0, false
	}
	record := d.getRecord(address)
	return record.at(), record.stamp(), true
}

// FindSince is Find for a record whose stamp is after both cutoff and Floor.
func (d *Dedupe) FindSince(key DedupeKey, cutoff int64) (at, stamp int64, ok bool) {
	at, stamp, ok = d.Find(key)
	if !ok || stamp <= max(cutoff, d.floor) {
		return 0, 0, false
	}
	return at, stamp, true
}

// Prefetch overlaps the cache misses of coming lookups and puts of up to [counter.BlockSize] keys.
func (d *Dedupe) Prefetch(keys []DedupeKey) {
	var hashes [counter.BlockSize]uint32
	for i, key := range keys {
		hashes[i] = key.indexHash()
	}
	d.index.prefetch(hashes[:len(keys)])
}

// prefetchRecords is Prefetch for the block of records that starts at offset, if one does.
func (d *Dedupe) prefetchRecords(records []dedupeRecord, offset int) {
	if offset%counter.BlockSize != 0 {
		return
	}
	var buffer [counter.BlockSize]DedupeKey
	keys := buffer[:min(counter.BlockSize, len(records)-offset)]
	for i := range keys {
		keys[i] = records[offset+i].key
	}
	d.Prefetch(keys)
}

// Put appends a record, which shadows any older one of key. at is above 0, and
// both at and stamp are below 2^48.
func (d *Dedupe) Put(key DedupeKey, at, stamp int64) {
	page := len(d.pages) - 1
	if page < 0 || d.pages[page].isFull() {
		var records []dedupeRecord // the only page grows by doubling, which keeps a small table small
		if page >= 0 {
			records = make([]dedupeRecord, 0, pageSize)
		}
		d.pages, d.dirty.header = append(d.pages, dedupePage{records: records}), true
		page++
	}
	p := &d.pages[page]
	p.records = append(p.records, newDedupeRecord(key, at, stamp))
	d.indexRecord(page, len(p.records)-1)
	d.markDirty(page)
}

// PutExpiring is Put, and expires two pages for each that it starts, so that
// expiry keeps pace with batches of any size.
func (d *Dedupe) PutExpiring(key DedupeKey, at, stamp, cutoff int64) {
	d.Put(key, at, stamp)
	if len(d.pages[len(d.pages)-1].records) == 1 {
		d.Expire(cutoff, 2)
	}
}

func (d *Dedupe) indexRecord(page, offset int) {
	p := &d.pages[page]
	record := &p.records[offset]
	if record.at() == 0 {
		return
	}
	d.index.put(record.key.indexHash(), d.getAddress(page, offset),
		func(address uint32) bool { return d.getRecord(address).key == record.key })
	p.liveCount++
	if d.references != nil {
		d.references.Edit(record.key.Rest())[0]++
	}
}

// releaseRecord reverses indexRecord.
func (d *Dedupe) releaseRecord(page, offset int) {
	p := &d.pages[page]
	record := &p.records[offset]
	if record.at() == 0 {
		return
	}
	d.index.remove(record.key.indexHash(), d.getAddress(page, offset))
	p.liveCount--
	if d.references != nil {
		d.references.Edit(record.key.Rest())[0]--
	}
}

func (d *Dedupe) markDirty(page int) {
	if p := &d.pages[page]; !p.isDirty {
		p.isDirty = true
		d.dirty.addPage(d.firstPage + uint64(page))
	}
}

func (d *Dedupe) overwriteRecord(page, offset int, record dedupeRecord) {
	p := &d.pages[page]
	if p.shared {
		p.records, p.shared = slices.Clone(p.records), false
	}
	p.records[offset] = record
	d.markDirty(page)
}

// SetStamp changes the stamp of the newest record of key, if there is one.
func (d *Dedupe) SetStamp(key DedupeKey, stamp int64) {
	address, found := d.findAddress(key)
	if !found {
		return
	}
	page, offset := d.locateAddress(address)
	d.overwriteRecord(page, offset, newDedupeRecord(key, d.getRecord(address).at(), stamp))
}

// Each calls visit for every stored record in order of arrival, including
// shadowed and expired ones. visit must not change the table.
func (d *Dedupe) Each(visit func(key DedupeKey, at, stamp int64)) {
	for _, p := range d.pages {
		for _, record := range p.records {
			if record.at() != 0 {
				visit(record.key, record.at(), record.stamp())
			}
		}
	}
}

// EraseActor erases the records whose key has the Hash actor, in order of
// arrival. It first passes each to visit, which may call SetStamp. It reads every record.
func (d *Dedupe) EraseActor(actor uint64, visit func(key DedupeKey, at, stamp int64)) {
	d.eraseMatching(NewDedupeKey(actor, 0), NewDedupeKey(math.MaxUint64, 0), visit)
}

// EraseRow erases the records whose key has the Rest row. It reads every record.
func (d *Dedupe) EraseRow(row uint32) {
	d.eraseMatching(NewDedupeKey(0, row), NewDedupeKey(0, math.MaxUint32), func(DedupeKey, int64, int64) {})
}

// eraseMatching erases the records whose key, under mask, equals pattern. An
// erased record keeps the stamp that it has after visit, which expiry reads.
func (d *Dedupe) eraseMatching(pattern, mask DedupeKey, visit func(key DedupeKey, at, stamp int64)) {
	hash, hashMask := pattern.Hash(), mask.Hash()
	for page := range d.pages {
		p := &d.pages[page]
		for offset := range p.records {
			record := &p.records[offset]
			if record.key.Hash()&hashMask != hash || record.key.Rest()&mask.Rest() != pattern.Rest() || record.at() == 0 {
				continue
			}
			visit(record.key, record.at(), record.stamp())
			d.releaseRecord(page, offset)
			d.overwriteRecord(page, offset, newDedupeRecord(DedupeKey{}, 0, p.records[offset].stamp()))
		}
		if p.liveCount == 0 && p.isFull() {
			p.records = nil
		}
	}
}

// Floor returns the greatest cutoff that ForgetBefore has recorded, or 0.
func (d *Dedupe) Floor() int64 { return d.floor }

// ForgetBefore makes the expiry of records with stamps up to cutoff permanent,
// so that a longer duration does not bring them back.
func (d *Dedupe) ForgetBefore(cutoff int64) {
	if len(d.pages) > 0 {
		d.floor, d.dirty.header = max(d.floor, cutoff), true
	}
}

// Oldest returns the least cutoff at which Expire drops a page, or math.MaxInt64 if there is no page.
func (d *Dedupe) Oldest() int64 {
	if len(d.pages) == 0 {
		return math.MaxInt64
	}
	if records := d.pages[0].records; len(records) > 0 && records[len(records)-1].stamp() > d.floor {
		return records[len(records)-1].stamp()
	}
	return 0
}

// Expire drops up to pageLimit leading pages whose last stamp is at most cutoff.
func (d *Dedupe) Expire(cutoff int64, pageLimit int) {
	for ; pageLimit > 0 && len(d.pages) > 0 && d.Oldest() <= cutoff; pageLimit-- {
		d.dropFirstPage()
	}
}

func (d *Dedupe) dropFirstPage() {
	records := d.pages[0].records
	for offset := range records {
		d.prefetchRecords(records, offset)
		d.releaseRecord(0, offset)
	}
	d.markDirty(0)
	d.pages[0] = dedupePage{}
	d.pages, d.firstPage, d.dirty.header = d.pages[1:], d.firstPage+1, true
	if len(d.pages) == 0 {
		d.pages = nil
	}
}

// Clear erases every record and resets Floor. The next Save deletes every chunk.
func (d *Dedupe) Clear() {
	if d.references != nil {
		d.Each(func(key DedupeKey, _, _ int64) { d.references.Edit(key.Rest())[0]-- })
	}
	for page := range d.pages {
		d.markDirty(page)
	}
	d.dirty.header = true
	*d = Dedupe{references: d.references, dirty: d.dirty}
}
