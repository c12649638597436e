package keyspace

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

func TestKeysAreAddedAndRemovedAcrossPages(t *testing.T) {
	s, keyCount := newTestKeyspace(t), 0
	getValue := func(i int) string { return fmt.Sprint(strings.Repeat("v", i*7%(2*maxInlineData)), i) }
	for _, target := range []int{entriesPerPage, entriesPerPage + 1, entriesPerPage, 3*entriesPerPage - 1, 1, 2 * entriesPerPage, 0, 5} {
		for ; keyCount < target; keyCount++ {
			s.do("SET", fmt.Sprint("k", keyCount), getValue(keyCount))
		}
		for ; keyCount > target; keyCount-- {
			s.do("DEL", fmt.Sprint("k", keyCount-1))
		}
		s.check()
		for range 2 {
			for i := range keyCount {
				s.expect(fmt.Sprint("GET k", i), getValue(i))
			}
			s.restart()
		}
	}
}

func TestRecordsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	scores := []float64{
		0, 1, -1, 0.5, -4.35, 1e-6, 1e-7, 1.0 / 3, 1<<52 - 1, 1<<52 - 0.5, -1 << 52, -1 << 63, 1 << 63, 1e308,
		math.Inf(1), math.Inf(-1), math.SmallestNonzeroFloat64,
	}
	for range 2000 {
		e := entry{id: 7, form: formPackedSet, expiry: []int64{0, 1, math.MaxInt64}[random.IntN(3)]}
		for maxLength := 1 + random.IntN(maxSmallName); ; e.count++ {
			name := make([]byte, random.IntN(maxLength+1))
			for i := range name {
				name[i] = "\x00\x00\x00a\xff"[random.IntN(5)]
			}
			if len(e.data)+len(name)+packedOverhead > maxInlineData {
				break
			}
			e.data = e.packed().insert(name, scores[random.IntN(len(scores))])
		}
		record := appendRecord(nil, &e)
		if got := decodeRecord(e.id, record, nil); !reflect.DeepEqual(got, e) || len(record) > maxRecordSize {
			t.Fatalf("%+v has a record of %d bytes that decodes as %+v", e, len(record), got)
		}
	}
}

func TestShortDecimalScoresHaveShortRecords(t *testing.T) {
	for score, expectedSize := range map[float64]int{3: 1, 4.5: 2, -19.99: 3, 0.000123: 2, math.Pi: 9} {
		if size := len(appendRecordScore(nil, score)); size != expectedSize {
			t.Errorf("%v takes %d bytes, expected %d", score, size, expectedSize)
		}
	}
}

func TestDeletesFreeMemory(t *testing.T) {
	const count = 20_000
	for _, formats := range [][2]string{
		{"ZADD user:%d 1 post:1 2 post:2 3 post:3", "DEL user:%d"},
		{"SET key:%d " + strings.Repeat("v", 300), "DEL key:%d"},
		{"ZADD set 1 member:%d", "ZREM set member:%d"},
		{"RPUSH list %d", "LPOP list%.0s"},
	} {
		s, base := newTestKeyspace(t), measureLiveHeap()
		for i := range count {
			s.do(splitArgs(fmt.Sprintf(formats[0], i))...)
		}
		full := measureLiveHeap() - base
		for i := range count {
			if i%10 != 0 { // one in ten remains, so that no page is emptied
				s.do(splitArgs(fmt.Sprintf(strings.Replace(formats[1], "%d", "%s", 1), strconv.Itoa(i)))...)
			}
		}
		if remaining := measureLiveHeap() - base; remaining > full/2 {
			t.Errorf("%.20s: %d of %d bytes remain after 90%% were deleted", formats[0], remaining, full)
		}
	}
}
