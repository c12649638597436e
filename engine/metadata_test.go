package engine

import (
	"context"
	"slices"
	"testing"

	"github.com/rankd/rankd/engine/internal/board"
)

func TestMetadataSurvivesRestarts(t *testing.T) {
	r := newTestEnv(t, t.TempDir(), Options{})
	if version := r.Status().FormatVersion; version != 2 {
		t.Fatalf("a new database has format version %d", version)
	}
	for _, key := range []string{"token/b", "token/a", "other", "token/c"} {
		r.must(r.createMetadata(r.ctx, key, []byte(key)))
	}
	r.expectError(r.createMetadata(r.ctx, "token/a", []byte("x")), ErrConflict, "metadata_exists")
	r.reopen()
	r.must(r.deleteMetadata(r.ctx, "token/c"))
	r.expectError(r.deleteMetadata(r.ctx, "token/c"), ErrNotFound, "metadata_not_found")
	for _, restart := range []func(){r.crash, r.reopen} {
		restart()
		metadata, err := r.readMetadata(r.ctx)
		r.must(err)
		value, _ := metadata.Get("token/a")
		if keys := metadata.ListKeys("token/"); !slices.Equal(keys, []string{"token/a", "token/b"}) || string(value) != "token/a" {
			t.Errorf("keys %q, value %q", keys, value)
		}
	}
}

func TestChangeToAllBoardsSumsOutcomes(t *testing.T) {
	r := newTestEnv(t, "", Options{})
	for _, name := range []string{"a", "b"} {
		r.must(r.Board(name).Define(r.ctx, Definition{Timezone: "UTC", Events: map[string]EventType{"like": {Once: true}}}))
		_, err := r.Board(name).Record(r.ctx, Event{Item: "x", Type: "like", Actor: "ann"})
		r.must(err)
	}
	outcome, err := r.changeAllBoards(context.Background(), func(dst []byte, key board.Key) ([]byte, error) {
		return board.EncodeDeleteActor(dst, key, "ann", false)
	})
	if err != nil || outcome.Undone != 2 {
		t.Errorf("outcome %+v, error %v", outcome, err)
	}
}
