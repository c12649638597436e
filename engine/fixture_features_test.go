package engine

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// featureBoards use what format version 2 added. The fixtures depend on them.
var featureBoards = []struct{ name, definition string }{
	{"game", `{"timezone":"Europe/Berlin", "aggregate":"max", "day_start":"04:00", "windows":["all","hour","day","7d"], "events":{"a":{}},
		"chart_size":5, "seasons":{"opening":{"from":"2025-03-01","to":"2025-03-03"}}}`},
	{"shop", `{"timezone":"UTC", "aggregate":"sum", "windows":["all","day","24h"], "events":{"a":{}}, "dimensions":["country"], "retain":"3d"}`},
	{"stories", `{"timezone":"Asia/Seoul", "ties":"first", "public":true, "windows":["all","day","7d"], "events":{"a":{"unique":true},"b":{"cooldown":"10m"}},
		"formulas":{"front":{"window":"all","score":"score / (age_hours + 2)"}}}`},
}

// The counterpart of TestFixturesOpen for the state that format version 1 cannot hold.
func TestFeatureFixturesOpen(t *testing.T) {
	root := filepath.Join("testdata", "feature-fixtures")
	if *newFixture != "" {
		writeFixture(t, filepath.Join(root, *newFixture), newFeatureWorkload(), dumpFeatureState)
	}
	for _, fixture := range must(os.ReadDir(root)) {
		from := filepath.Join(root, fixture.Name())
		for source, create := range listFixtureSources(from) {
			t.Run(fixture.Name()+"/"+source, func(t *testing.T) {
				dir := t.TempDir()
				create(dir)
				must(Check(dir))
				expectRecorded(t, dumpFeatureState(openForWorkload(t, dir)), string(must(os.ReadFile(filepath.Join(from, "answers.jsonl")))))
			})
		}
	}
}

// newFeatureWorkload repeats every kind of write in each of six rounds, 17 hours apart.
func newFeatureWorkload() (s workload) {
	for _, board := range featureBoards {
		var definition Definition
		mustSucceed(json.Unmarshal([]byte(board.definition), &definition))
		s = append(s, func(ctx context.Context, db *DB) error { return db.Board(board.name).Define(ctx, definition) })
	}
	g := generator{rng: rand.New(rand.NewPCG(2, 0))}
	for round := range 6 {
		now := workloadStart.Add(time.Duration(round) * 17 * time.Hour)
		s = append(s, func(ctx context.Context, db *DB) error {
			return db.SetClock(ctx, now)
		}, func(ctx context.Context, db *DB) error {
			_, err := db.CreateToken(ctx, Token{Name: fmt.Sprint("token", round), Scopes: []Scope{"read"}, Boards: []string{"s*"}})
			return err
		})
		for _, board := range featureBoards {
			var events bytes.Buffer
			for i := range 30 {
				fields := map[string]string{
					"game": `,"value":` + g.pickName("", 20), "shop": fmt.Sprintf(`,"value":%d.25,"dimensions":{"country":%q}`, i, g.pickName("country", 2)),
				}[board.name]
				eventType := "a"
				if i%2 == 1 && board.name == "stories" {
					eventType = "b"
				}
				event := fmt.Sprintf(`{"item":%q,"type":%q,"actor":%q%s`, g.pickName("item", 12), eventType, g.pickName("user", 9), fields)
				events.WriteString(event + "}\n")
				if i%7 == 0 {
					fmt.Fprintf(&events, `%s,"undo":true,"at":%q}`+"\n", event, now.Format(time.RFC3339))
				}
			}
			s = append(s, func(ctx context.Context, db *DB) error {
				_, err := db.Board(board.name).RecordJSON(ctx, RecordOptions{}, events.Bytes())
				return err
			})
		}
		s = append(s, func(ctx context.Context, db *DB) error {
			_, err := db.BanActor(ctx, fmt.Sprint("user", round/2))
			return err
		}, func(ctx context.Context, db *DB) error {
			return db.Board("stories").Patch(ctx, Patch{Item: fmt.Sprint("item", round), CreatedAt: workloadStart.AddDate(0, 0, -round)})
		})
	}
	return s
}

// dumpFeatureState goes on to writes, since bans and remembered events show only in their effects.
func dumpFeatureState(db *DB) string {
	ctx := context.Background()
	var out strings.Builder
	note := func(answer any, err error) {
		mustSucceed(err)
		fmt.Fprintf(&out, "%s\n", must(json.Marshal(answer)))
	}
	note(db.Tokens(ctx))
	for _, actor := range []string{"user7", "user8"} {
		for _, board := range featureBoards {
			b := db.Board(board.name)
			definition := must(b.Info(ctx)).Definition
			note(definition, nil)
			note(b.Counts(ctx, CountsQuery{}))
			note(b.Chart(ctx, ChartQuery{Window: "day", At: "2025-03-02"}))
			for _, window := range definition.Windows {
				note(b.Top(ctx, Query{Window: window, Limit: 20}))
			}
		}
		note(db.Board("game").Chart(ctx, ChartQuery{Window: "opening"}))
		note(db.Board("game").Chart(ctx, ChartQuery{Window: "hour", At: "2025-03-04T05:00:00Z"}))
		note(db.Board("shop").Top(ctx, Query{Dimension: "country:country0", Limit: 20}))
		note(db.Board("stories").Top(ctx, Query{Window: "front", Limit: 20}))
		note(db.Board("stories").Record(ctx, Event{Item: "item0", Type: "a", Actor: "user0"}, Event{Item: "item0", Type: "a", Actor: "user2"}))
		note(db.DeleteActor(ctx, actor))
	}
	return out.String()
}
