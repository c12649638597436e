package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A workload is a seeded run of writes that reaches every kind of stored state.
// The tests of power loss, damage and backups run it, corrupt the files, and
// compare what the database then answers with what an intact one did.
type workload []func(context.Context, *DB) error

var workloadStart = time.Date(2025, time.March, 1, 9, 0, 0, 0, time.UTC)

// must is for a test's own set-up, which is not expected to fail.
func must[T any](v T, err error) T {
	mustSucceed(err)
	return v
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

var workloadBoard = Definition{
	Timezone: "Asia/Seoul",
	Events: map[string]EventType{
		"view": {Cooldown: "10m"},
		"like": {Weight: new(2.5), Once: true},
		"play": {Weight: new(0.1)},
	},
	Windows:   []string{"day", "week", "month", "year", "7d", "24h", "60m", "all", "last20", "hot6h"},
	ChartSize: 5,
}

func newWorkload(seed uint64, steps int) workload {
	g := generator{rng: rand.New(rand.NewPCG(seed, 0)), now: workloadStart}
	s := workload{func(ctx context.Context, db *DB) error { return db.Board("posts").Define(ctx, workloadBoard) }}
	kinds := []func() func(context.Context, *DB) error{
		g.generateEvents, g.generateCommands, g.generateClockMove, g.generateEvents, g.generatePatch, g.generateCommands, g.generateEvents, g.generateSideBoardChange, g.generateClockMove, g.generateDeletion, g.generateImport,
	}
	for i := 0; len(s) < steps; i++ {
		s = append(s, kinds[i%len(kinds)]())
	}
	return s
}

// runStep sends one write, under an idempotency key so that it may be sent again.
func (s workload) runStep(db *DB, i int) error {
	return s[i](WithKey(context.Background(), fmt.Sprint("step ", i)), db)
}

func (s workload) run(db *DB, from, to int) {
	for i := from; i < to; i++ {
		mustSucceed(s.runStep(db, i))
	}
}

// computeSnapshots returns what a database answers after each number of steps.
func (s workload) computeSnapshots() []string {
	db := must(OpenMemory(&Options{TestClock: workloadStart}))
	defer db.Close()
	snapshots := []string{dumpState(db)}
	for i := range s {
		s.run(db, i, i+1)
		snapshots = append(snapshots, dumpState(db))
	}
	return snapshots
}

type generator struct {
	rng             *rand.Rand
	now             time.Time
	importedCount   int64
	sideChangeCount int
}

func (g *generator) pickName(prefix string, n int) string { return fmt.Sprint(prefix, g.rng.IntN(n)) }

func (g *generator) generateEvents() func(context.Context, *DB) error {
	events := make([]Event, 5+g.rng.IntN(30))
	for i := range events {
		e := Event{Item: g.pickName("item", 12), Type: []string{"view", "like", "play"}[g.rng.IntN(3)], Actor: g.pickName("user", 6)}
		switch g.rng.IntN(6) {
		case 0:
			e.ID = g.pickName("event", 10)
		case 1:
			e.At = g.now.Add(-time.Duration(g.rng.IntN(100)) * time.Hour)
		case 2:
			e.Tags = []string{g.pickName("tag", 2)}
		case 3:
			e.Undo = e.Type == "like"
		}
		events[i] = e
	}
	return func(ctx context.Context, db *DB) error {
		_, err := db.Board("posts").Record(ctx, events...)
		return err
	}
}

func (g *generator) generateImport() func(context.Context, *DB) error {
	g.importedCount++
	opt := RecordOptions{Import: Import{Name: "file", From: g.importedCount - 1, To: g.importedCount}}
	e := Event{Item: g.pickName("item", 12), Type: "play", Count: 7}
	return func(ctx context.Context, db *DB) error {
		_, err := db.Board("posts").RecordWith(ctx, opt, e)
		return err
	}
}

func (g *generator) generateCommands() func(context.Context, *DB) error {
	lines := []string{
		"ZINCRBY set 1.5 " + g.pickName("m", 9), "INCR counter", "RPUSH list " + g.pickName("v", 99), "LTRIM list -5 -1",
		"SET " + g.pickName("cached", 3) + " text EX 40000", "ZADD " + g.pickName("daily", 3) + " 1 a", "EXPIRE daily0 90000",
	}
	big := "ZADD big"
	for range 60 {
		big += " " + g.pickName("", 1000) + " " + g.pickName("a-member-with-a-long-name-", 1000)
	}
	return func(ctx context.Context, db *DB) error {
		_, err := db.Exec(ctx, parseCommands(append(lines, big)...))
		return err
	}
}

func parseCommands(lines ...string) (commands [][][]byte) {
	for _, line := range lines {
		var args [][]byte
		for arg := range strings.FieldsSeq(line) {
			args = append(args, []byte(arg))
		}
		commands = append(commands, args)
	}
	return commands
}

func (g *generator) generateClockMove() func(context.Context, *DB) error {
	g.now = g.now.Add([]time.Duration{3 * time.Minute, 20 * time.Minute, 7 * time.Hour, 50 * time.Hour}[g.rng.IntN(4)])
	now := g.now
	return func(ctx context.Context, db *DB) error { return db.SetClock(ctx, now) }
}

func (g *generator) generatePatch() func(context.Context, *DB) error {
	p := Patch{Item: g.pickName("item", 12), Meta: json.RawMessage(`{"n":` + g.pickName("", 99) + `}`), Hidden: new(g.rng.IntN(3) == 0)}
	return func(ctx context.Context, db *DB) error { return db.Board("posts").Patch(ctx, p) }
}

func (g *generator) generateDeletion() func(context.Context, *DB) error {
	item, actor, ofItem := g.pickName("item", 12), g.pickName("user", 6), g.rng.IntN(2) == 0
	return func(ctx context.Context, db *DB) error {
		if ofItem {
			return db.Board("posts").DeleteItem(ctx, item)
		}
		_, err := db.Board("posts").DeleteActor(ctx, actor)
		return err
	}
}

// generateSideBoardChange defines a board with a short retain, writes to it and drops it, in turn.
func (g *generator) generateSideBoardChange() func(context.Context, *DB) error {
	turn := g.sideChangeCount % 3
	g.sideChangeCount++
	return func(ctx context.Context, db *DB) (err error) {
		switch b := db.Board("side"); turn {
		case 0:
			err = b.Define(ctx, Definition{Timezone: "Europe/Berlin", Windows: []string{"day", "all"}, Retain: "3d"})
		case 1:
			_, err = b.Record(ctx, Event{Item: "a"}, Event{Item: "b", Count: 2})
		default:
			err = b.Drop(ctx)
		}
		return err
	}
}

// dumpState asks a database about all that a workload can change, a line for each answer.
func dumpState(db *DB) string {
	ctx := context.Background()
	var out strings.Builder
	appendResult := func(answer any, err error) {
		mustSucceed(err)
		fmt.Fprintf(&out, "%s\n", must(json.Marshal(answer)))
	}
	appendResult(db.Now().UTC(), nil)
	for _, info := range must(db.Boards(ctx)) {
		b := db.Board(info.Name)
		appendResult([]any{info.Name, info.Definition}, nil)
		appendResult(b.Imports(ctx))
		appendResult(b.Counts(ctx, CountsQuery{}))
		appendResult(b.Top(ctx, Query{Window: "all", Tag: "tag0"}))
		for _, window := range info.Windows {
			appendResult(b.Top(ctx, Query{Window: window, Limit: 20}))
			if window == "day" || window == "week" {
				appendResult(b.Chart(ctx, ChartQuery{Window: window}))
			}
		}
	}
	for _, reply := range must(db.Exec(ctx, parseCommands(
		"ZRANGE set 0 -1 WITHSCORES", "ZRANGE big 0 9 WITHSCORES", "ZCARD big", "LRANGE list 0 -1",
		"MGET counter cached0 cached1 cached2", "PTTL cached0", "PTTL daily0", "EXISTS daily0 daily1 daily2",
	))) {
		appendResult(reply.Value(), reply.Err())
	}
	return out.String()
}

// findFirstDifference describes the first line at which two results of dumpState differ.
func findFirstDifference(actual, expected string) string {
	actualLines, expectedLines := strings.Split(actual+"(end)", "\n"), strings.Split(expected+"(end)", "\n")
	for i := range min(len(actualLines), len(expectedLines)) {
		if actualLines[i] != expectedLines[i] {
			return fmt.Sprintf("answer %d\n  actual %s\nexpected %s", i+1, actualLines[i], expectedLines[i])
		}
	}
	return "no difference"
}
