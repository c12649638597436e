package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/rankd/rankd/engine"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "rankd"))
	defer os.RemoveAll(dir)

	db := must(engine.Open(dir, nil))
	defer db.Close()

	posts := db.Board("posts")
	check(posts.Define(ctx, engine.Definition{
		Timezone: "Asia/Seoul",
		Events:   map[string]engine.EventType{"view": {}, "like": {Weight: new(3.0), Once: true}},
		Windows:  []string{"7d", "all"},
	}))
	must(posts.Record(ctx,
		engine.Event{Item: "intro", Type: "view", Count: 2},
		engine.Event{Item: "recipes", Type: "like", Actor: "ann"},
		engine.Event{Item: "recipes", Type: "like", Actor: "ann"},
	))
	for _, e := range must(posts.Top(ctx, engine.Query{Window: "7d"})).Entries {
		fmt.Println(e.Rank, e.Item, e.Score)
	}
	// Output:
	// 1 recipes 3
	// 2 intro 2
}

func ExampleWithKey() {
	ctx := context.Background()
	db := must(engine.OpenMemory(nil))
	defer db.Close()
	posts := db.Board("posts")
	check(posts.Define(ctx, engine.Definition{Timezone: "UTC", Windows: []string{"all"}}))

	once := engine.WithKey(ctx, "request-17")
	must(posts.Record(once, engine.Event{Item: "intro"}))
	must(posts.Record(once, engine.Event{Item: "intro"}))
	_, err := posts.Record(once, engine.Event{Item: "recipes"})

	fmt.Println(must(posts.Top(ctx, engine.Query{})).Entries[0].Score, errors.Is(err, engine.ErrConflict))
	// Output: 1 true
}

func ExampleDB_SetClock() {
	ctx := context.Background()
	start := time.Date(2025, time.March, 16, 23, 0, 0, 0, time.UTC)
	db := must(engine.OpenMemory(&engine.Options{TestClock: start}))
	defer db.Close()
	posts := db.Board("posts")
	check(posts.Define(ctx, engine.Definition{Timezone: "UTC", Windows: []string{"day", "7d"}}))
	must(posts.Record(ctx, engine.Event{Item: "intro"}))

	check(db.SetClock(ctx, start.Add(time.Hour)))
	for _, window := range []string{"day", "7d"} {
		fmt.Println(window, must(posts.Top(ctx, engine.Query{Window: window})).Total)
	}
	// Output:
	// day 0
	// 7d 1
}

func ExampleError() {
	db := must(engine.OpenMemory(nil))
	defer db.Close()

	_, err := db.Board("posts").Top(context.Background(), engine.Query{})
	if e, ok := errors.AsType[*engine.Error](err); ok {
		fmt.Println(errors.Is(err, engine.ErrNotFound), e.Code)
	}
	// Output: true board_not_found
}
