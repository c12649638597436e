//go:build unix

package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rankd/rankd/cmd/internal/need"
)

// releaseCommit is the last release, whose data has format version 1.
const releaseCommit = "f1aea88"

// buildRelease builds it from git history once, and caches the binary in the user's cache directory.
var buildRelease = sync.OnceValues(func() (string, error) {
	userCacheDir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cacheDir := filepath.Join(userCacheDir, "rankd", releaseCommit)
	binary := filepath.Join(cacheDir, "rankd")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return "", err
	}
	sourceDir, err := os.MkdirTemp(cacheDir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(sourceDir)
	for _, args := range [][]string{
		{"git", "-C", "../../../..", "archive", "--output", filepath.Join(sourceDir, "source.tar"), releaseCommit},
		{"tar", "-C", sourceDir, "-xf", filepath.Join(sourceDir, "source.tar")},
		{"go", "-C", sourceDir, "build", "-buildvcs=false", "-o", "rankd", "./cmd/rankd"},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%q: %w\n%s", args, err, output)
		}
	}
	return binary, os.Rename(filepath.Join(sourceDir, "rankd"), binary)
})

// getReleaseBinary needs a clone with full history.
func getReleaseBinary(t testing.TB) string {
	t.Helper()
	need.Programs(t, "git", "tar")
	need.Commit(t, releaseCommit)
	binary, err := buildRelease()
	if err != nil {
		t.Fatalf("build the release %s: %v", releaseCommit, err)
	}
	return binary
}
