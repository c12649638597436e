package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rankd/rankd/cmd/rankd/internal/cli"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/httpd/client"
)

// writeViewLog writes a CSV of views over a month, in no order, and returns its path and each item's views.
func writeViewLog(t testing.TB, rows, items int) (string, map[string]int64) {
	file, err := os.Create(filepath.Join(t.TempDir(), "views.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	out, random, views := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2)), map[string]int64{}
	fmt.Fprintln(out, "item,at,actor")
	for range rows {
		item := fmt.Sprint("post-", random.IntN(items))
		views[item]++
		fmt.Fprintf(out, "%s,2025-01-%02dT%02d:%02d:00+09:00,u%d\n", item, 1+random.IntN(31), random.IntN(24), random.IntN(60), random.IntN(1e6))
	}
	if err := out.Flush(); err != nil {
		t.Fatal(err)
	}
	return file.Name(), views
}

func startNodeWithBoards(t testing.TB, boards ...string) *nodetest.Node {
	n := nodetest.Start(t, "--test-clock", "2025-02-01T00:00:00Z")
	for _, name := range boards {
		n.OK("PUT", "/v1/boards/"+name, `{"timezone": "Asia/Seoul", "windows": ["all", "day", "7d", "30d"]}`)
	}
	return n
}

func runClient(t testing.TB, n *nodetest.Node, stdin string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := nodetest.Command(t, append(args, "--server", n.URL())...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("rankd %s: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// Importers and the node are killed during an import. The counts are then exported into another board.
func TestImportThroughKillsAndExport(t *testing.T) {
	t.Parallel()
	path, expected := writeViewLog(t, 100_000, 2500)
	n := startNodeWithBoards(t, "views", "copy")
	c, err := client.New([]string{n.URL()}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	getProgress := func() (latest int64) {
		history, _ := c.Board("views").ImportHistory(t.Context(), api.ImportHistoryQuery{}) // an error is no progress
		for _, batch := range history.Batches {
			latest = batch.To
		}
		return latest
	}
	end := time.Date(2025, 1, 31, 14, 0, 0, 0, time.UTC).UnixMilli() // in the file's last hour
	for round := range 4 {
		before := getProgress()
		cmd := nodetest.Command(t, "import", "views", path, "--server", n.URL(), "--retry", poll.Timeout.String())
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "the import makes progress", func() bool { return getProgress() > before || before > end })
		if round%2 == 1 {
			n.Restart()
		}
		if round < 3 {
			_ = cmd.Process.Kill() // it may have finished
		}
		if err := cmd.Wait(); round == 3 && err != nil {
			t.Fatalf("the last importer did not survive the restart: %v", err)
		}
	}

	runClient(t, n, runClient(t, n, "", "export", "counts", "views", "--json"), "import", "copy", "-")
	for _, name := range []string{"views", "copy"} {
		got := map[string]int64{}
		for line := range strings.Lines(runClient(t, n, "", "export", "top", name, "--json")) {
			var e engine.Entry
			if err := json.Unmarshal([]byte(line), &e); err != nil || e.Rank != len(got)+1 {
				t.Fatalf("rank %d is %s (%v)", len(got)+1, line, err)
			}
			got[e.Item] = e.Counts["view"]
		}
		if !maps.Equal(got, expected) {
			t.Errorf("the board %s does not have the file's counts", name)
		}
	}
	if runClient(t, n, "", "export", "top", "views", "-w", "7d") != runClient(t, n, "", "export", "top", "copy", "-w", "7d") {
		t.Error("the copy's last seven days differ")
	}
}

func TestImportInterruptedOnABlockedPipe(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows can't send an interrupt")
	}
	t.Parallel()
	n := startNodeWithBoards(t, "views")
	cmd := nodetest.Command(t, "import", "views", "-", "--server", n.URL())
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil { // more than a pipe holds, so the importer is reading when this returns
		_, err = fmt.Fprint(pipe, "item,at\n", strings.Repeat("a,2025-01-01\n", 100_000))
	}
	if err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(poll.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); cmd.ProcessState.ExitCode() != cli.ExitInterrupted {
		t.Errorf("got %v", err)
	}
	if got := runClient(t, n, "", "top", "views"); !strings.Contains(got, "0 items") {
		t.Errorf("half of the input was sent:\n%s", got)
	}
}

// A proxy with nginx's default limit on a request's body must not have to refuse any.
func TestImportFitsADefaultProxy(t *testing.T) {
	t.Parallel()
	path, _ := writeViewLog(t, 30_000, 1000)
	n := startNodeWithBoards(t, "views")
	proxy := httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: n.Addr}) }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 1<<20 {
			t.Errorf("%s %s has %d bytes", r.Method, r.URL.Path, r.ContentLength)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()
	for _, flag := range []string{"--json", "--items"} {
		if output, err := nodetest.Command(t, "import", "views", path, flag, "--server", server.URL).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	}
}

// TestMoveOntoABoard runs the commands of docs/from-redis.md. The application's table and
// its sorted set get every like, and the board gets those from the cut on.
func TestMoveOntoABoard(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/from-redis.md")
	if err != nil {
		t.Fatal(err)
	}
	steps := regexp.MustCompile("(?s)## 2.*```sh\n(.*)\n# From 16 March on[^\n]*\n(.*?)```").FindStringSubmatch(string(page))
	if steps == nil {
		t.Fatal("the page has no commands for the move")
	}
	env := newMigrationEnv(t)
	env.node = nodetest.Start(t, "--test-clock", "2025-03-16T12:00:00Z")
	directory := t.TempDir()
	runShell := func(script string, expectedCode int) {
		t.Helper()
		cmd := newShellCommand(t, env.node, script)
		cmd.Dir = directory
		if output, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != expectedCode {
			t.Fatalf("%s: %v, expected exit code %d\n%s", script, err, expectedCode, output)
		}
	}
	runShell(steps[1], 0)

	table, live, random := "id,post,created_at\n", "", rand.New(rand.NewPCG(3, 4))
	cut := time.Date(2025, 3, 16, 0, 0, 0, 0, time.UTC)
	for id := range 400 {
		post, at := fmt.Sprint("post-", random.IntN(20)), cut.Add(time.Duration(id-300)*5*time.Minute)
		table += fmt.Sprintf("%d,%s,%s\n", id, post, at.Format(time.RFC3339))
		env.runOnSource("ZINCRBY", "likes", 1, post)
		if !at.Before(cut) {
			live += fmt.Sprintf(`{"id": %d, "item": %q, "at": %d}`+"\n", id, post, at.Unix())
		}
	}
	env.node.OK("POST", "/v1/boards/likes/events", live)
	if err := os.WriteFile(filepath.Join(directory, "likes.csv"), []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	runShell(strings.Replace(steps[2], "--to 2025-03-16", "", 1), cli.ExitConflict)
	for _, script := range []string{steps[2], steps[2], strings.Replace(steps[2], "--to 2025-03-16", "--id id --from 2025-03-16", 1)} {
		runShell(script, 0)
		var top struct{ Entries []engine.Entry }
		if err := json.Unmarshal(env.node.OK("GET", "/v1/boards/likes/top?limit=100", ""), &top); err != nil {
			t.Fatal(err)
		}
		expected := env.source.ZRevRangeWithScores(t.Context(), "likes", 0, -1).Val()
		if len(expected) == 0 || !slices.EqualFunc(top.Entries, expected, func(e engine.Entry, z redis.Z) bool {
			return e.Item == z.Member && string(e.Score) == fmt.Sprint(z.Score)
		}) {
			t.Fatalf("the board has %v, and the sorted set %v", top.Entries, expected)
		}
	}
}

// BenchmarkImport times the real command against a durable node. Run it with -benchtime 10000000x.
func BenchmarkImport(b *testing.B) {
	path, _ := writeViewLog(b, b.N, 100_000)
	n := startNodeWithBoards(b, "views")
	b.ResetTimer()
	runClient(b, n, "", "import", "views", path)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}
