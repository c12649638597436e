package board

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
)

// TestPipelinedBatchEqualsItsParts also lets the race detector check that the stages share no state.
func TestPipelinedBatchEqualsItsParts(t *testing.T) {
	for _, c := range []struct{ definition, fields string }{
		{`"events":{"a":{"cooldown":"1m"},"b":{"once":true}},"dimensions":["d"],"windows":["day","24h","last50","hot1h"]`, `"dimensions":{"d":"x"}`},
		{`"events":{"a":{"unique":true},"b":{}},"retain":"30d"`, `"tags":["t"]`},
		{`"aggregate":"max","events":{"a":{}}`, `"value":5`},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		events := make([]string, 20*minPipelinedBlocks*blockSize)
		for i := range events {
			typeName := "a"
			if strings.Contains(c.definition, `"b"`) && i%3 == 0 {
				typeName = "b"
			}
			events[i] = fmt.Sprintf(`{"item":%d,"type":%q,"actor":%d,"id":%d,"undo":%t,"at":%q,%s}`,
				random.IntN(i/8+1), typeName, random.IntN(4), random.IntN(8), random.IntN(5) == 0, noon, c.fields)
		}
		record := func(batchSize int) (total api.Outcome, chunks map[string][]byte) {
			h := newDefinedBoard(t, noon, `{"timezone":"UTC",`+c.definition+`}`)
			must(h.apply(EncodeDeleteItem(nil, "3")))
			must(h.apply(EncodeDeleteActor(nil, Key{}, "3", true)))
			for batch := range slices.Chunk(events, batchSize) {
				total.Add(must(h.post(strings.Join(batch, "\n"))))
			}
			h.checkpoint()
			return total, h.chunks
		}
		expected, expectedChunks := record(blockSize - 1)
		actual, chunks := record(len(events))
		if ignored := expected.Ignored; min(expected.Undone, ignored.Duplicate, ignored.Deleted, ignored.Banned, ignored.NothingToUndo) == 0 {
			t.Fatalf("%s: the events miss a case: %+v", c.definition, expected)
		}
		if !reflect.DeepEqual(actual, expected) || !reflect.DeepEqual(chunks, expectedChunks) {
			t.Errorf("%s: one batch gave %+v and its parts %+v, or their chunks differ", c.definition, actual, expected)
		}
	}
}

func TestPipelinePropagatesPanic(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the caller, and not the helper, starts the first stage
	const expected = "stage failed"
	defer func() {
		if actual := recover(); actual != expected {
			t.Errorf("recovered %v, expected %q", actual, expected)
		}
	}()
	panicInCaller := func(int) {
		if bytes.Contains(debug.Stack(), []byte("testing.tRunner")) { // a panic in the helper cannot be recovered
			panic(expected)
		}
	}
	runPipeline(minPipelinedBlocks, panicInCaller, panicInCaller)
}
