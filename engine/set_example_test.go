package engine_test

import (
	"context"
	"fmt"
	"time"

	"github.com/rankd/rankd/engine"
)

func ExampleSet() {
	ctx := context.Background()
	db := must(engine.OpenMemory(nil))
	defer db.Close()

	best := db.Set("best")
	must(best.Add(ctx, engine.Scored{Name: "ann", Score: 70}, engine.Scored{Name: "bob", Score: 90}))
	must(best.AddIf(ctx, engine.IfGreater, engine.Scored{Name: "bob", Score: 40})) // not a personal best
	must(best.Incr(ctx, "cho", 80))

	fmt.Println(must(best.Range(ctx, engine.Highest(2))))
	fmt.Println(must(best.RevRank(ctx, "ann")))
	fmt.Println(must(best.Count(ctx, engine.ByScore(70, 90).ExcludeHigh())))
	// Output:
	// [{bob 90} {cho 80}]
	// 2
	// 2
}

func ExampleSet_StoreUnion() {
	ctx := context.Background()
	db := must(engine.OpenMemory(nil))
	defer db.Close()
	must(db.Set("views").Add(ctx, engine.Scored{Name: "a", Score: 10}, engine.Scored{Name: "b", Score: 4}))
	must(db.Set("likes").Incr(ctx, "b", 3))

	popular := db.Set("popular")
	must(popular.StoreUnion(ctx, engine.Sum, engine.Weighted("views", 1), engine.Weighted("likes", 3)))
	fmt.Println(must(popular.Range(ctx, engine.Highest(10))))
	// Output: [{b 13} {a 10}]
}

func ExampleBatch() {
	db := must(engine.OpenMemory(nil))
	defer db.Close()

	b := db.Batch()
	today := b.Set("likes:today")
	score := today.Incr("song:7", 1)
	today.RemoveRange(engine.ByRank(0, -11)) // keep the top ten
	today.Expire(72 * time.Hour)
	total := b.Do("INCR", "likes:total")
	check(b.Run(context.Background()))

	fmt.Println(must(score.Get()), must(total.Get()))
	// Output: 1 1
}

func ExampleDB_Do() {
	ctx := context.Background()
	db := must(engine.OpenMemory(nil))
	defer db.Close()

	must(db.Do(ctx, "LPUSH", "recent", 41, 42))
	fmt.Println(db.Do(ctx, "LRANGE", "recent", 0, -1))
	fmt.Println(db.Do(ctx, "INCR", "recent"))
	// Output:
	// [42 41] <nil>
	// <nil> WRONGTYPE Operation against a key holding the wrong kind of value
}
