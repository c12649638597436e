package board

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

func TestDeletingItemsFreesTheirOnceRecords(t *testing.T) {
	const itemCount = 100
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","events":{"like":{"once":true}}}`)
	baseline := measureHeap()
	h.recordAll(100_000, func(i int) api.Event { return api.Event{Item: strconv.Itoa(i % itemCount), Actor: strconv.Itoa(i)} })
	full := measureHeap() - baseline
	for i := range itemCount * 9 / 10 {
		must(h.apply(EncodeDeleteItem(nil, strconv.Itoa(i))))
	}
	h.tick()
	h.compactAll()
	if remaining := measureHeap() - baseline; remaining > full/3 || h.Summarize().Onces != 10_000 {
		t.Errorf("a tenth of the items keep %d records and %d of %d bytes", h.Summarize().Onces, remaining, full)
	}
}

func TestEstimateCoversNewItemsOnTheWidestBoard(t *testing.T) {
	var types, windows []string
	for i := range api.MaxTypes {
		types = append(types, fmt.Sprintf(`"t%d":{}`, i))
	}
	for i := range api.MaxWindows {
		windows = append(windows, fmt.Sprintf(`"hot%dh"`, i+1))
	}
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","events":{`+strings.Join(types, ",")+`},"windows":[`+strings.Join(windows, ",")+`]}`)
	events := make([]api.Event, 8000)
	for i := range events {
		events[i] = api.Event{Item: strconv.Itoa(i), Type: "t" + strconv.Itoa(i%api.MaxTypes)}
	}
	change := must(EncodeEvents(nil, Key{}, api.RecordOptions{}, events))
	estimate, baseline := h.EstimateGrowth(change), measureHeap()
	must(h.apply(change, nil))
	if growth := measureHeap() - baseline; growth > estimate {
		t.Errorf("the batch took %d bytes, and its estimate was %d", growth, estimate)
	}
	runtime.KeepAlive(h)
}
