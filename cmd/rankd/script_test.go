package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine/api"
)

type scriptNode struct{}

// TestScripts runs testdata/script, each file against a node of its own whose
// clock is frozen at noon in Seoul on Sunday 16 March 2025. Besides testscript's commands there are:
//
//	exits CODE PROGRAM ARG...    like exec, for an exact exit code
//	http METHOD PATH [BODY]      a request that must succeed
//	post PATH FILE               a POST of a file that must succeed
//	ranking BOARD ITEMS FLAG...  rankd top must list exactly these items, which spaces separate
//	capture NAME REGEXP          set a variable to the first group's match in the last output
//	restart [NAME=value...]      kill -9 the node, and start it with these variables
//	stopnode                     kill -9 the node
func TestScripts(t *testing.T) {
	t.Parallel()
	nodeOf := func(ts *testscript.TestScript) *nodetest.Node { return ts.Value(scriptNode{}).(*nodetest.Node) }
	testscript.Run(t, testscript.Params{
		Dir:           "testdata/script",
		WorkdirRoot:   t.TempDir(),
		UpdateScripts: os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			n := nodetest.Start(env.T().(testing.TB), "--test-clock", "2025-03-16T12:00:00+09:00")
			env.Values[scriptNode{}] = n
			env.Setenv("RANKD_SERVER", n.URL())
			env.Setenv("PATH", filepath.Dir(nodetest.Binary(t))+string(filepath.ListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, expected exit code %s", err, args[0])
				}
			},
			"http": func(ts *testscript.TestScript, _ bool, args []string) {
				_, err := ts.Stdout().Write(nodeOf(ts).OK(args[0], args[1], strings.Join(args[2:], " ")))
				ts.Check(err)
			},
			"post": func(ts *testscript.TestScript, _ bool, args []string) {
				nodeOf(ts).OK("POST", args[0], ts.ReadFile(args[1]))
			},
			"ranking": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("rankd", append([]string{"top", args[0], "--json"}, args[2:]...)...))
				var page api.Page
				ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &page))
				if !slices.EqualFunc(page.Entries, strings.Fields(args[1]), func(e api.Entry, item string) bool { return e.Item == item }) {
					ts.Fatalf("expected the items %s", args[1])
				}
			},
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
				if match == nil {
					ts.Fatalf("no match for %s", args[1])
				}
				ts.Setenv(args[0], match[1])
			},
			"restart": func(ts *testscript.TestScript, _ bool, args []string) {
				nodeOf(ts).Kill()
				nodeOf(ts).Env = args
				nodeOf(ts).Restart()
			},
			"stopnode": func(ts *testscript.TestScript, _ bool, _ []string) { nodeOf(ts).Kill() },
		},
	})
}
