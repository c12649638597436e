//go:build unix

package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/enginetest/poll"
	"github.com/rankd/rankd/httpd/client"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	addr := nodetest.FreeAddr(t)
	cmd := nodetest.Command(t, "demo", "--http", addr)
	cmd.Dir = t.TempDir()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })

	// Every request that the banner offers returns a ranking or count.
	curl := regexp.MustCompile(`^  curl '?(http[^' ]+)'?(?: -d '(.*)')?$`)
	lines, requestCount := bufio.NewScanner(stdout), 0
	for requestCount < 7 && lines.Scan() {
		match := curl.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		requestCount++
		method, expected := http.MethodGet, `"rank":3`
		if match[2] != "" {
			method, expected = http.MethodPost, `"counted":1`
		}
		request, _ := http.NewRequest(method, match[1], strings.NewReader(match[2]))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if !strings.Contains(string(body), expected) {
			t.Errorf("%s: %s", lines.Text(), body)
		}
	}
	if requestCount == 0 {
		t.Fatal("the demo offered no requests")
	}

	ctx := t.Context()
	node, err := client.New([]string{"http://" + addr}, nil)
	if err != nil {
		t.Fatal(err)
	}

	// Traffic continues after a user drops one of the boards.
	if err := node.Board("posts").Drop(ctx); err != nil {
		t.Fatal(err)
	}
	getTopScore := func() string {
		page, err := node.Board("songs").Top(ctx, engine.Query{Window: "all", Limit: 1})
		if err != nil {
			t.Fatal(err)
		}
		return page.Entries[0].Score.String()
	}
	before := getTopScore()
	poll.Until(t, "live traffic", func() bool { return getTopScore() != before })

	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("after Ctrl-C: %v", err)
	}
	if files, _ := os.ReadDir(cmd.Dir); len(files) > 0 {
		t.Errorf("the demo left %v", files)
	}
}
