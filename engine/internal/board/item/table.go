// Package item stores what a board knows of its items apart from their counts:
// names, flags, meta, tags and creation times, and the values of dimensions.
//
// Each item has a row, a small integer that indexes everything else. A row is
// reused after its item is removed, so nothing may refer to it by then.
package item

import "github.com/rankd/rankd/engine/internal/board/counter"

// Table is a board's items.
type Table struct {
	Names
	Meta Blobs
	Tags Blobs // as [TagList] encodes them

	// CreationTimes holds (Unix seconds + 1) << 1, plus 1 if a patch set it. 0 is unknown.
	CreationTimes counter.Column

	// References counts the filter records and dimension pairs that name each row. It is derived.
	References counter.Grid[uint32]
	// Changed receives each row whose flags, meta, tags or creation time changed.
	Changed counter.DirtyRing

	postings map[string]*tagPosting // derived
}

// NewTable returns an empty table.
func NewTable() Table { return Table{Names: newNames(), References: counter.NewGrid[uint32](1)} }

// IsHidden reports whether an item is hidden or deleted.
func (t *Table) IsHidden(row uint32) bool { return t.Flags(row)&Hidden != 0 }

// IsDeleted reports whether an item is deleted.
func (t *Table) IsDeleted(row uint32) bool { return t.Flags(row)&Deleted != 0 }

// SetFlags replaces a row's flags, and reports whether that changed them.
func (t *Table) SetFlags(row uint32, flags Flags) (isChange bool) {
	if flags == t.Flags(row) {
		return false
	}
	t.countVisible(row, -1)
	t.setFlags(row, flags)
	t.countVisible(row, 1)
	t.Changed.Add(row)
	return true
}

// SetMeta replaces a row's meta with a copy.
func (t *Table) SetMeta(row uint32, meta []byte) {
	if t.Meta.set(row, meta) {
		t.Changed.Add(row)
	}
}

// CreatedAt returns an item's creation time in Unix seconds.
func (t *Table) CreatedAt(row uint32) (seconds int64, isKnown bool) {
	stored := t.CreationTimes.Get(row)
	return max(stored>>1-1, 0), stored != 0
}

// LowerCreatedAt makes seconds the creation time, unless the stored one is earlier or a patch has set it.
func (t *Table) LowerCreatedAt(row uint32, seconds int64) {
	stored, candidate := t.CreationTimes.Get(row), (seconds+1)<<1
	if stored != 0 && (stored&1 != 0 || stored <= candidate) {
		return
	}
	t.CreationTimes.Set(row, candidate)
	if stored != 0 { // an item without one is on no list, and its first event will put it there
		t.Changed.Add(row)
	}
}

// SetCreatedAt sets the creation time, which events then no longer change.
func (t *Table) SetCreatedAt(row uint32, seconds int64) {
	t.CreationTimes.Set(row, (seconds+1)<<1|1)
	t.Changed.Add(row)
}

// ClearProperties erases a row's meta, tags and creation time.
func (t *Table) ClearProperties(row uint32) {
	t.SetMeta(row, nil)
	t.SetTags(row, nil)
	t.CreationTimes.Set(row, 0)
}

// IsNeeded reports whether anything in this table keeps a row from being removed.
func (t *Table) IsNeeded(row uint32) bool {
	return t.Flags(row) != 0 && !isOrphan(t.Name(row)) || t.References.Get(row) > 0 ||
		len(t.Meta.Get(row)) > 0 || len(t.Tags.Get(row)) > 0 || t.CreationTimes.Get(row)&1 != 0
}

// Remove frees a row that is not needed.
func (t *Table) Remove(row uint32) {
	t.CreationTimes.Set(row, 0)
	t.remove(row)
}

// KeepCreatedAfter removes from rows those of a page that were not created after a time in Unix seconds.
func (t *Table) KeepCreatedAfter(page int, seconds int64, rows *counter.RowSet) {
	t.CreationTimes.KeepAtLeast(page, (seconds+2)<<1, rows)
}
