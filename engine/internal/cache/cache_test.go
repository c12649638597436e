package cache

import (
	"slices"
	"testing"
)

const kib = 1024

func runUnlocked(_ any, f func()) { f() }

// evictionLog adds entries and records the order in which they are evicted.
type evictionLog []string

func (l *evictionLog) add(a *Account, name string, size, cost int64) *Entry {
	return a.Add(size-entryOverhead, cost, func() { *l = append(*l, name) })
}

func TestEvictionFollowsCostAndRecency(t *testing.T) {
	budget := NewBudget()
	first, second := budget.NewAccount("first"), budget.NewAccount("second")
	var evicted evictionLog
	evicted.add(first, "expensive", kib, 250)
	used := evicted.add(second, "used", kib, 100)
	for range 5 {
		evicted.add(first, "cheap", kib, 90)
		budget.Evict(2*kib, runUnlocked)
		used.Touch()
	}
	if expected := []string{"cheap", "cheap", "expensive", "cheap", "cheap"}; !slices.Equal(evicted, expected) {
		t.Errorf("evicted %v, expected %v", evicted, expected)
	}
	if budget.Size() != 2*kib || budget.EvictionCount() != 5 {
		t.Errorf("size %d after %d evictions", budget.Size(), budget.EvictionCount())
	}
}

func TestRequestReportsWhatEvictionCanFree(t *testing.T) {
	budget := NewBudget()
	budget.SetLimit(8 * kib)
	reader, other := budget.NewAccount("reader"), budget.NewAccount("other")
	var evicted evictionLog
	var pins Pins
	pins.Add(evicted.add(other, "pinned", 3*kib, 1))
	evicted.add(other, "unpinned", 3*kib, 1000)
	for size, expected := range map[int64]Availability{2 * kib: Available, 5 * kib: AfterEviction, 6 * kib: Unavailable} {
		if actual := reader.Request(size); actual != expected {
			t.Errorf("Request(%d) = %d, expected %d", size, actual, expected)
		}
	}
	demand := reader.TakeDemand()
	if budget.Trim(demand, func(any, func()) {}) {
		t.Error("Trim succeeded although no lock was available")
	}
	reader.Deny()
	if actual := reader.Request(demand); actual != Unavailable {
		t.Errorf("Request after Deny = %d", actual)
	}
	if !budget.Trim(demand, runUnlocked) || !slices.Equal(evicted, []string{"unpinned"}) {
		t.Errorf("evicted %v for a demand of %d", evicted, demand)
	}
	pins.Release()
	budget.Evict(0, runUnlocked)
	if budget.Size() != 0 || budget.pinnedSize.Load() != 0 {
		t.Errorf("%d bytes remain, %d of them pinned", budget.Size(), budget.pinnedSize.Load())
	}
}

func TestRemovedEntriesAreNotEvicted(t *testing.T) {
	budget := NewBudget()
	cleared, kept := budget.NewAccount("cleared"), budget.NewAccount("kept")
	var evicted evictionLog
	stale := evicted.add(cleared, "a", kib, 1)
	evicted.add(cleared, "b", kib, 1)
	dependent := evicted.add(kept, "dependent", kib, 1000)
	kept.Add(kib, 1, dependent.Remove)
	cleared.Clear()
	stale.Resize(kib, 1)
	stale.Remove()
	budget.Evict(0, runUnlocked)
	if len(evicted) != 0 || budget.Size() != 0 || len(budget.entries) != 0 {
		t.Errorf("evicted %v; %d bytes in %d entries remain", evicted, budget.Size(), len(budget.entries))
	}
}
