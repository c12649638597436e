// Package consumer runs every Go name that the documentation shows, or has shown
// in a release, as a program in another module does. Add to it, and remove nothing.
package consumer

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rankd/rankd/cluster"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest"
	"github.com/rankd/rankd/httpd"
	"github.com/rankd/rankd/httpd/client"
)

// These errors need faults, which the tests of their own packages inject.
var _ = []error{engine.ErrFull, engine.ErrUnknown, engine.ErrCorrupt, engine.ErrTooLarge}

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// expect compares the default formats of two values.
func expect(t *testing.T, actual, expected any) {
	t.Helper()
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func expectError(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Errorf("got error %v, expected %v", err, expected)
	}
}

var definition = engine.Definition{
	Timezone: "Asia/Seoul",
	Events:   map[string]engine.EventType{"view": {}, "like": {Weight: new(3.0), Once: true}},
	Windows:  []string{"7d", "all"},
}

func TestBoardThroughHTTPAndBackup(t *testing.T) {
	ctx, metrics := t.Context(), httpd.NewMetrics()
	db := must(engine.Open(t.TempDir(), &engine.Options{Clock: time.Now, AcceptClock: true, MaxMemory: -1, Logger: slog.New(slog.DiscardHandler), Observe: metrics.Observer()}))
	defer db.Close()
	posts := db.Board("posts")
	mustSucceed(errors.Join(posts.Define(ctx, definition), db.Ready(), db.CanBackup(ctx)))
	must(posts.Record(engine.WithKey(ctx, "request"), engine.Event{Item: "intro", Type: "like", Actor: "ann", ID: "1"}))

	mux := http.NewServeMux()
	mux.Handle("/", httpd.New(db, httpd.Options{Token: "token", Metrics: metrics}))
	server := httptest.NewServer(mux)
	defer server.Close()
	c := must(client.New([]string{server.URL}, &client.Options{Token: "token", Timeout: time.Minute, RetryFor: time.Minute}))
	defer c.Close()
	views := c.Board("posts").Batcher(nil)
	mustSucceed(views.Add(ctx, engine.Event{Item: "intro", Type: "view"}))
	must(views.Flush(ctx))
	must(views.Close(ctx))
	if first := must(posts.Top(ctx, engine.Query{Window: "7d"})).Entries[0]; first.Rank != 1 || first.Item != "intro" || first.Score != "4" {
		t.Errorf("the first entry is %+v", first)
	}

	secret := must(db.CreateToken(ctx, engine.Token{Name: "app", Scopes: []engine.Scope{"read"}}))
	expect(t, must(db.Tokens(ctx))[0].Name, "app")
	mustSucceed(db.RevokeToken(ctx, "app"))
	revoked := must(client.New([]string{server.URL}, &client.Options{Token: secret}))
	defer revoked.Close()
	_, err := revoked.Board("posts").Info(ctx)
	expectError(t, err, client.ErrDenied)

	var backup bytes.Buffer
	restored := t.TempDir()
	mustSucceed(db.Backup(ctx, &backup))
	mustSucceed(errors.Join(engine.VerifyBackup(bytes.NewReader(backup.Bytes())), engine.Restore(&backup, restored)))
	if report := must(engine.Check(restored)); report.Items != db.Stats().Items || report.Applied != db.Status().Applied {
		t.Errorf("the restored directory has %+v", report)
	}
}

func TestKeyspaceAndClock(t *testing.T) {
	ctx := t.Context()
	db, clock := enginetest.New(t)
	best := db.Set("best")
	must(best.AddIf(ctx, engine.IfGreater, engine.Scored{Name: "ann", Score: 70}))
	must(best.Incr(ctx, "bob", 1))
	b := db.Batch()
	today := b.Set("likes:today")
	score := today.Incr("song:7", 1)
	today.Expire(72 * time.Hour)
	mustSucceed(b.Run(ctx))
	clock.Advance(7 * 24 * time.Hour)
	top, keyCount := must(best.Range(ctx, engine.Highest(10))), must(db.Do(ctx, "EXISTS", "likes:today"))
	if len(top) != 2 || must(score.Get()) != 1 || keyCount != int64(0) {
		t.Errorf("top %v, %v expired keys", top, keyCount)
	}

	_, err := db.Board("none").Info(ctx)
	if e, ok := errors.AsType[*engine.Error](err); !ok || !errors.Is(err, engine.ErrNotFound) || e.Code != "board_not_found" || e.Detail == "" {
		t.Errorf("a missing board gave %v", err)
	}
}

func TestBoardMethods(t *testing.T) {
	ctx, start := t.Context(), time.Date(2025, 3, 16, 12, 0, 0, 0, time.UTC)
	db := must(engine.OpenMemory(&engine.Options{TestClock: start}))
	posts, all := db.Board("posts"), engine.Query{Window: "all"}
	mustSucceed(posts.Define(ctx, engine.Definition{Timezone: "UTC", Windows: []string{"day", "all"}, Dimensions: []string{"country"}}))
	must(posts.RecordWith(ctx, engine.RecordOptions{Import: engine.Import{Name: "feed", To: 7}},
		engine.Event{Item: "a", Count: 9, Tags: []string{"go"}, Dimensions: map[string]string{"country": "KR"}}))
	must(posts.RecordJSON(ctx, engine.RecordOptions{}, []byte(`{"item":"b","actor":"ann"} {"item":"b","actor":"bot"} {"item":"c"}`)))
	mustSucceed(posts.Patch(ctx, engine.Patch{Item: "c", Hidden: new(true)}))
	mustSucceed(db.SetClock(ctx, start.AddDate(0, 0, 1)))

	expect(t, must(posts.Imports(ctx))["feed"], 7)
	expect(t, must(posts.ImportKey(ctx)) != "", true)
	expect(t, len(must(posts.ImportHistory(ctx, engine.ImportHistoryQuery{})).Batches), 0)
	expect(t, must(posts.Item(ctx, "b", engine.ItemQuery{})).Windows["all"].Score, 2)
	expect(t, must(posts.Chart(ctx, engine.ChartQuery{})).Final, true)
	expect(t, must(posts.History(ctx, "a", engine.HistoryQuery{})).Periods[1].Rank, 1)
	expect(t, len(must(posts.Counts(ctx, engine.CountsQuery{})).Counts), 3)
	expect(t, must(posts.Items(ctx, engine.ItemsQuery{Hidden: true})).Items[0].Item, "c")
	expect(t, must(posts.Tags(ctx, engine.ListQuery{})).Tags[0].Tag, "go")
	expect(t, must(posts.DimensionValues(ctx, "country", engine.ListQuery{})).Values, "[KR]")
	expect(t, len(must(db.ListBoards(ctx, engine.ListQuery{})).Boards), 1)
	for page, err := range posts.Watch(ctx, all) {
		expect(t, must(page, err).Total, 2)
		break
	}

	mustSucceed(errors.Join(posts.Reopen(ctx, "day", "2025-03-16", "2025-03-17"), posts.DeleteDimensionValue(ctx, "country", "KR"), posts.DeleteItem(ctx, "c")))
	expect(t, must(posts.DeleteActor(ctx, "ann"))+must(db.BanActor(ctx, "bot")), 2)
	var items []string
	for entry, err := range posts.All(ctx, all) {
		items = append(items, must(entry, err).Item)
	}
	expect(t, items, "[a]")
	for lines, err := range posts.AllJSON(ctx, all) {
		expect(t, bytes.Contains(must(lines, err), []byte(`"item":"a"`)), true)
	}

	expectError(t, posts.Define(ctx, engine.Definition{}), engine.ErrInvalid)
	expectError(t, posts.Define(ctx, engine.Definition{Timezone: "UTC"}), engine.ErrConflict)
	mustSucceed(errors.Join(posts.Redefine(ctx, engine.Definition{Timezone: "UTC"}), posts.Drop(ctx)))
	expect(t, len(must(db.Boards(ctx))), 0)
	mustSucceed(errors.Join(db.Err(), db.Close()))
	<-db.Done()
	expectError(t, posts.Drop(ctx), engine.ErrUnavailable)
}

func TestSetMethods(t *testing.T) {
	ctx := t.Context()
	db, clock := enginetest.New(t)
	set, result := db.Set("set"), db.Set("result")
	must(set.Add(ctx, engine.Scored{Name: "a", Score: 1}, engine.Scored{Name: "b", Score: 2}, engine.Scored{Name: "c", Score: 3}, engine.Scored{Name: "d", Score: 4}))
	expect(t, []any{must(set.Score(ctx, "b")), must(set.Rank(ctx, "b")), must(set.RevRank(ctx, "b")), must(set.Len(ctx))}, "[2 1 2 4]")
	expect(t, must(set.Range(ctx, engine.ByScore(1, math.Inf(1)).ExcludeLow().Reverse().Limit(1, 1))), "[{c 3}]")
	expect(t, must(set.Count(ctx, engine.ByName("a", "c").ExcludeHigh())), 2)
	expect(t, must(result.StoreRange(ctx, "set", engine.Lowest(3))), 3)
	expect(t, must(result.StoreInter(ctx, engine.Sum, engine.Sources("set", "result")...)), 3)
	expect(t, must(result.StoreDiff(ctx, "set", "result")), 1)
	expect(t, must(result.StoreUnion(ctx, engine.Sum, engine.Sources("set", "result")...)), 4)
	expect(t, append(must(result.PopLowest(ctx, 1)), must(result.PopHighest(ctx, 1))...), "[{a 1} {d 8}]")
	expect(t, must(set.Remove(ctx, "a"))+must(set.RemoveRange(ctx, engine.ByRank(0, -2))), 3)
	expect(t, must(set.Range(ctx, engine.Range{})), "[{d 4}]")

	tomorrow := clock.Now().Add(24 * time.Hour)
	must(set.ExpireAt(ctx, tomorrow))
	expect(t, must(set.ExpiresAt(ctx)).Equal(tomorrow) && must(set.Persist(ctx)) && must(set.Delete(ctx)), true)
	expect(t, len(must(db.Exec(ctx, [][][]byte{{[]byte("DBSIZE")}}))), 1)
}

func TestClusterMember(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	mustSucceed(listener.Close())
	var db *engine.DB = must(cluster.Open(t.TempDir(), cluster.Options{Listen: address, Peers: []string{address}, Secret: "a secret of at least thirty-two bytes"}))
	defer db.Close()
	expect(t, len(must(db.Boards(engine.Local(t.Context())))), 0)
}
