package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/rankd/internal/cli"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
)

// expectExit runs rankd, and requires an exit code and some words in its output.
func expectExit(t *testing.T, code int, substring string, args ...string) {
	t.Helper()
	cmd := nodetest.Command(t, args...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), substring) {
		t.Fatalf("rankd %v: exit code %d and %q; expected %d and %q", args, got, out, code, substring)
	}
}

const allTimeTop = "/v1/boards/posts/top?limit=1000"

// fillBoard gives a node a ranking, and returns it.
func fillBoard(n *nodetest.Node) []byte {
	n.OK("PUT", "/v1/boards/posts", `{"timezone": "UTC", "windows": ["all"]}`)
	for batch := range 10 {
		var events strings.Builder
		for i := range 200 {
			fmt.Fprintf(&events, `{"item": %d, "count": %d}`+"\n", batch*50+i, i+1)
		}
		n.OK("POST", "/v1/boards/posts/events", events.String())
	}
	return n.OK("GET", allTimeTop, "")
}

func TestBackupRestoreAndCheck(t *testing.T) {
	t.Parallel()
	source, restored := nodetest.Start(t), nodetest.New(t)
	expected, file := fillBoard(source), filepath.Join(t.TempDir(), "posts.backup")
	expectExit(t, 0, "verified", "backup", file, "--server", source.URL())
	expectExit(t, cli.ExitInvalid, "not a regular file", "backup", t.TempDir(), "--server", source.URL())
	expectExit(t, 0, "intact backup", "check", file)
	expectExit(t, cli.ExitConflict, "locked", "check", source.Dir)
	expectExit(t, cli.ExitConflict, "not empty", "restore", file, "--data", source.Dir)
	expectExit(t, cli.ExitNotFound, "no rankd database", "check", restored.Dir)

	expectExit(t, 0, "Restored", "restore", file, "--data", restored.Dir)
	expectExit(t, 0, "boards: 1, items: 650", "check", restored.Dir)
	restored.Restart()
	if got := restored.OK("GET", allTimeTop, ""); !bytes.Equal(got, expected) {
		t.Errorf("the restored ranking is %.200s", got)
	}
	source.Kill()
	expectExit(t, 0, `"items":650`, "check", source.Dir, "--json")
}

func TestAFailedBackupLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	source := nodetest.Start(t)
	fillBoard(source)
	intact, dir := source.OK("GET", "/v1/backup", ""), t.TempDir()
	file, truncated := filepath.Join(dir, "posts.backup"), intact[:len(intact)/2]
	if err := os.WriteFile(file, intact, 0o600); err != nil {
		t.Fatal(err)
	}
	for substring, response := range map[string][]byte{"cut short": truncated, "not a rankd backup": []byte("<html>")} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(response) }))
		expectExit(t, cli.ExitFailure, substring, "backup", file, "--server", server.URL)
		server.Close()
		actual, _ := os.ReadFile(file)
		if files, _ := os.ReadDir(dir); len(files) != 1 || !bytes.Equal(actual, intact) {
			t.Fatalf("the old backup changed, or other files were left: %v", files)
		}
	}

	if err := os.WriteFile(file, truncated, 0o600); err != nil {
		t.Fatal(err)
	}
	data := filepath.Join(dir, "data")
	expectExit(t, cli.ExitFailure, "cut short", "check", file)
	expectExit(t, cli.ExitFailure, "cut short", "restore", file, "--data", data)
	expectExit(t, cli.ExitNotFound, "no rankd database", "check", data)
}
