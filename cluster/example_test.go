package cluster_test

import (
	"context"
	"log"
	"os"

	"github.com/rankd/rankd/cluster"
	"github.com/rankd/rankd/engine"
)

// The same program runs on app1, app2 and app3.
func ExampleOpen() {
	db, err := cluster.Open("/var/lib/myapp", cluster.Options{
		Listen: ":7380",
		Peers:  []string{"app1:7380", "app2:7380", "app3:7380"},
		Secret: os.Getenv("RANKD_CLUSTER_SECRET"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	// Any member takes a write, and a local read needs no other member.
	ctx, posts := context.Background(), db.Board("posts")
	if _, err := posts.Record(ctx, engine.Event{Item: "42", ID: "e81"}); err != nil {
		log.Print(err)
	}
	if page, err := posts.Top(engine.Local(ctx), engine.Query{}); err == nil {
		log.Print(page.Entries)
	}
}
