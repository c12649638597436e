// Package need is for tests that depend on more than Go. Such a test skips
// where the thing is missing, except that with CI=true it fails.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Programs needs each of them on PATH.
func Programs(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		skipIfMissing(t, err)
	}
}

// File needs a file or a directory.
func File(t testing.TB, path string) {
	t.Helper()
	_, err := os.Stat(path)
	skipIfMissing(t, err)
}

// Commit needs a commit in the checkout's history, which a shallow clone may lack.
func Commit(t testing.TB, hash string) {
	t.Helper()
	if err := exec.Command("git", "cat-file", "-e", hash+"^{commit}").Run(); err != nil {
		skipIfMissing(t, fmt.Errorf("find commit %s (a shallow clone needs git fetch --unshallow): %w", hash, err))
	}
}

func skipIfMissing(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatal(err)
	default:
		t.Skipf("%v (bash .ci/run install gets what the tests need)", err)
	}
}
