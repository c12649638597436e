package main

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/internal/need"
	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
)

var rewriteManual = flag.Bool("rewrite-manual", false, "put what the manual's examples print into its pages")

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n.*?```")
	// A command, its indented further lines, and what it prints.
	consoleStep = regexp.MustCompile("(?m)^\\$ (.*\n(?:    [\"{].*\n)*)((?:(?:[^$`\n].*)?\n)*)")
)

// TestManualExamples runs the console examples of each page, in order, on a new node.
func TestManualExamples(t *testing.T) {
	t.Parallel()
	need.Programs(t, "curl")
	for _, page := range []string{"README.md", "docs/recipes.md", "docs/charts.md", "docs/http.md"} {
		t.Run(page, func(t *testing.T) {
			node := nodetest.Start(t, "--test-clock", "2025-03-16T12:00:00+09:00")
			text, err := os.ReadFile("../../" + page)
			if err != nil || !consoleBlock.Match(text) {
				t.Fatalf("no examples: %v", err)
			}
			rewritten := consoleBlock.ReplaceAllStringFunc(string(text), func(block string) string {
				return consoleStep.ReplaceAllStringFunc(block, func(step string) string {
					parts := consoleStep.FindStringSubmatch(step)
					out, err := newShellCommand(t, node, parts[1]).CombinedOutput()
					if err != nil || string(out) != parts[2] && !*rewriteManual {
						t.Errorf("$ %s%s%v\nThe page has:\n%s", parts[1], out, err, parts[2])
					}
					return "$ " + parts[1] + string(out)
				})
			})
			if *rewriteManual && !t.Failed() {
				if err := os.WriteFile("../../"+page, []byte(rewritten), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// TestCommandLineExamples runs the shell blocks of docs/cli.md, in order, on a node that has one event.
func TestCommandLineExamples(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../docs/cli.md")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1)
	if len(blocks) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	node, directory := nodetest.Start(t), t.TempDir()
	for _, block := range blocks {
		cmd := newShellCommand(t, node, block[1])
		cmd.Dir = directory
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s%s%v", block[1], output, err)
		}
		node.OK("POST", "/v1/boards/news/events", `{"item":1,"type":"like","actor":"u1"}`)
	}
}

// newShellCommand runs a script from the manual with this checkout's rankd, against node. It stops at the first failure.
func newShellCommand(t *testing.T, node *nodetest.Node, script string) *exec.Cmd {
	need.Programs(t, "sh")
	replacer := strings.NewReplacer("localhost:7379", node.Addr, "curl ", "curl --fail ", "go run ./cmd/rankd ", `"$BINARY" `, "rankd ", `"$BINARY" `)
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", replacer.Replace(script))
	cmd.Env = append(nodetest.Command(t).Env, "BINARY="+nodetest.Binary(t), "RANKD_SERVER="+node.URL())
	return cmd
}
