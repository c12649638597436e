package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

func TestAllJSONEncodesTheEntriesOfAll(t *testing.T) {
	t.Parallel()
	db, openErr := OpenMemory(nil)
	if openErr != nil {
		t.Fatal(openErr)
	}
	defer db.Close()
	ctx, b := t.Context(), db.Board("b")
	events := make([]Event, 3000) // several chunks
	for i := range events {
		events[i] = Event{Item: fmt.Sprint(`<"`[:i%3], i), Type: []string{"view", "like"}[i%2], Count: int64(1 + i%7)}
	}
	defineErr := b.Define(ctx, Definition{Timezone: "UTC", Windows: []string{"all"}, Events: map[string]EventType{"view": {}, "like": {}}})
	_, recordErr := b.Record(ctx, events...)
	patchErr := b.Patch(ctx, Patch{Item: events[5].Item, Meta: json.RawMessage(`{"title":"<b>"}`)})
	if err := errors.Join(defineErr, recordErr, patchErr); err != nil {
		t.Fatal(err)
	}
	for q, expectedCount := range map[*Query]int{{Window: "all"}: len(events), {Window: "all", Tag: "none"}: 0} {
		var expected, actual bytes.Buffer
		for entry, err := range b.All(ctx, *q) {
			if err := errors.Join(err, json.NewEncoder(&expected).Encode(entry)); err != nil {
				t.Fatal(err)
			}
		}
		for chunk, err := range b.AllJSON(ctx, *q) {
			if !bytes.HasSuffix(chunk, []byte("\n")) {
				t.Fatalf("a chunk ends within a line: %v", err)
			}
			actual.Write(chunk)
		}
		if lineCount := bytes.Count(actual.Bytes(), []byte("\n")); lineCount != expectedCount || actual.String() != expected.String() {
			t.Errorf("%+v: got %d lines\n%.300s\nexpected %d\n%.300s", q, lineCount, &actual, expectedCount, &expected)
		}
	}
}
