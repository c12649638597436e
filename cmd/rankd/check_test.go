package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankd/rankd/cmd/rankd/internal/nodetest"
	"github.com/rankd/rankd/engine/enginetest/poll"
)

// listCorruptions returns a file deleted (nil), emptied, truncated, and with a bit flipped at each of several offsets.
func listCorruptions(content []byte) map[string][]byte {
	used := len(bytes.TrimRight(content, "\x00"))
	corruptions := map[string][]byte{"deleted": nil, "emptied": {}, "truncated": content[:used/2]}
	const page, txid = 4096, 64
	offsets := []int{txid, page + txid}
	for i := range 8 {
		offsets = append(offsets, used*i/8+8, used*i/8&^(page-1)+10)
	}
	for _, at := range offsets {
		if at < used {
			corrupted := bytes.Clone(content)
			corrupted[at] ^= 1
			corruptions[fmt.Sprint("flipped at ", at)] = corrupted
		}
	}
	return corruptions
}

func startMembers(t *testing.T, args ...string) []*nodetest.Node {
	peers := []string{nodetest.FreeAddr(t), nodetest.FreeAddr(t), nodetest.FreeAddr(t)}
	var members []*nodetest.Node
	for _, addr := range peers {
		n := nodetest.New(t, append([]string{"--raft", addr, "--peers", strings.Join(peers, ",")}, args...)...)
		n.Env = []string{"RANKD_CLUSTER_SECRET=" + strings.Repeat("s", 32)}
		n.Launch()
		members = append(members, n)
	}
	for _, n := range members {
		n.WaitReady()
	}
	return members
}

func TestAMemberWithADamagedFileIsRightOrRefusesToStart(t *testing.T) {
	t.Parallel()
	members := startMembers(t)
	target, intactDir := members[0], t.TempDir()
	expected := fillBoard(target)
	// With the others down it cannot vote or catch up, so each start finds the cluster as it was left.
	for _, n := range members {
		n.Stop()
	}
	if err := os.CopyFS(intactDir, os.DirFS(target.Dir)); err != nil {
		t.Fatal(err)
	}
	expectExit(t, 0, "member", "check", target.Dir)

	caseCount, refusedCount := 0, 0
	for _, name := range []string{"FORMAT", "checkpoint.db", filepath.Join("raft", "raft.db")} {
		content, err := os.ReadFile(filepath.Join(intactDir, name))
		if err != nil {
			t.Fatal(err)
		}
		for corruption, corrupted := range listCorruptions(content) {
			path := filepath.Join(target.Dir, name)
			err := errors.Join(os.RemoveAll(target.Dir), os.CopyFS(target.Dir, os.DirFS(intactDir)), os.Remove(path))
			if corrupted != nil {
				err = errors.Join(err, os.WriteFile(path, corrupted, 0o600))
			}
			if err != nil {
				t.Fatal(err)
			}
			caseCount++
			checked, checkErr := nodetest.Command(t, "check", target.Dir).CombinedOutput()
			got, output := startAndReadLocal(t, target)
			if got == nil {
				refusedCount++
				if checkErr == nil || !strings.Contains(string(checked), path) || !strings.Contains(output, path) ||
					!strings.Contains(output, "empty") && !strings.Contains(output, "newer") || strings.Contains(output, "goroutine ") {
					t.Fatalf("%s %s:\ncheck said %s\nserve said %s", name, corruption, checked, output)
				}
			} else if !bytes.Equal(got, expected) || checkErr != nil {
				t.Fatalf("%s %s: it served %.200s, and check said %s", name, corruption, got, checked)
			}
		}
	}
	t.Logf("3 files corrupted in %d ways; %d refused, and the rest gave the right answer", caseCount, refusedCount)

	// The recovery that the messages describe.
	if err := os.RemoveAll(target.Dir); err != nil {
		t.Fatal(err)
	}
	for _, n := range members {
		n.Launch()
	}
	target.WaitReady()
	if got := target.OK("GET", allTimeTop, ""); !bytes.Equal(got, expected) {
		t.Errorf("the emptied member serves %.200s", got)
	}
}

// startAndReadLocal starts a node, and returns its own copy of the ranking or else its output before exiting.
func startAndReadLocal(t *testing.T, n *nodetest.Node) (response []byte, output string) {
	before := len(n.Output())
	n.Launch()
	defer n.Kill()
	poll.Until(t, "the node responds or exits", func() bool {
		status, body, err := n.Call(http.MethodGet, allTimeTop+"&consistency=local", "")
		if err == nil && status != http.StatusServiceUnavailable {
			response = body
		}
		return response != nil || !n.Running()
	})
	return response, n.Output()[before:]
}
