package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	// Item n is named firstItem+n. Names are then of one length and sort as numbers do.
	firstItem = 50_000_000

	batchSize = 1000
	day       = 24 * time.Hour
)

var (
	firstDay = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC) // a Monday

	types   = [...]string{"view", "like", "join"}
	weights = [...]int{1, 3, 5}
)

// An event omits each of id, actor, tag, value and country that is 0.
type event struct {
	item, id, actor, tag, value, country int32
	kind                                 uint8
}

func formatItem(item int32) string { return strconv.Itoa(firstItem + int(item)) }

// generateEvents draws n events, nine in ten of them views, for items that pick chooses.
func (t *trial) generateEvents(n int, pick func() int) []event {
	events := make([]event, n)
	for i := range events {
		events[i] = event{item: int32(pick()), kind: [20]uint8{18: 1, 19: 2}[t.rand.IntN(20)]}
	}
	return events
}

func (t *trial) generateUniform(n int) []event {
	return t.generateEvents(n, func() int { return t.rand.IntN(t.size) })
}

// generateSkewed draws from a Zipf distribution whose most frequent items are scattered over the ids.
func (t *trial) generateSkewed(n int) []event {
	const prime = 1_000_000_007
	zipf := rand.NewZipf(t.rand, 1.01, 1, uint64(t.size-1))
	return t.generateEvents(n, func() int { return int((zipf.Uint64() + 1) * prime % uint64(t.size)) })
}

// generateOnePerItem has one event for each item, in random order.
func (t *trial) generateOnePerItem() []event {
	order, i := t.rand.Perm(t.size), -1
	return t.generateEvents(t.size, func() int { i++; return order[i] })
}

// getStreamLength is how many events a load goes through before it repeats itself.
func (t *trial) getStreamLength() int {
	return min(max(t.size, t.getMinStreamLength()), 2_000_000) / batchSize * batchSize
}

// getMinStreamLength is 10,000 events for each second of a phase.
func (t *trial) getMinStreamLength() int {
	return max(int(10_000*t.phaseLength.Seconds()), 2*batchSize)
}

// referenceScores is the naive recount that answers are checked against: a score for each
// item, where 0 means unlisted.
type referenceScores []int

// add counts the first n of the events, cycling through them.
func (s referenceScores) add(events []event, n int) {
	for i, e := range events {
		s[e.item] += weights[e.kind] * ((n + len(events) - 1 - i) / len(events))
	}
}

// A scoredItem is an item and its score, as text so that every protocol can give it.
type scoredItem struct{ item, score string }

func (s referenceScores) getScoredItem(item int32) scoredItem {
	return scoredItem{formatItem(item), strconv.Itoa(s[item])}
}

// compare orders items best first.
func (s referenceScores) compare(a, b int32) int { return cmp.Or(s[b]-s[a], int(b-a)) }

func (s referenceScores) getTopTen() (entries []scoredItem) {
	var best []int32
	for item := int32(len(s) - 1); item >= 0; item-- {
		if s[item] > 0 && (len(best) < 10 || s.compare(item, best[9]) < 0) {
			at, _ := slices.BinarySearchFunc(best, item, s.compare)
			best = slices.Insert(best, at, item)[:min(len(best)+1, 10)]
		}
	}
	for _, item := range best {
		entries = append(entries, s.getScoredItem(item))
	}
	return entries
}

// getRank counts from 1.
func (s referenceScores) getRank(item int32) int {
	rank := 1
	for other := range int32(len(s)) {
		if s.compare(other, item) < 0 {
			rank++
		}
	}
	return rank
}
