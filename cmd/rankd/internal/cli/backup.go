package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
	"github.com/rankd/rankd/wal/vfs"
)

// backupNameLayout is the time layout of the files that --keep manages. Their names sort by age.
const backupNameLayout = "rankd-20060102T150405.000Z.backup"

type backupCmd struct {
	clientFlags
	File string      `arg:"" help:"The file to write, - for standard output, or with --keep a directory."`
	Keep positiveInt `placeholder:"N" help:"Write a file named by the time into the directory, and then delete all but the newest N of those files."`
}

func (*backupCmd) Help() string {
	return `The node keeps serving. The backup holds every write acknowledged before it began,
and replaces FILE only once it has been verified and synced. On standard output,
only exit code 0 says that the backup is complete.

Examples:

	rankd backup rankd.backup
	rankd backup /var/backups/rankd --keep 7
	rankd backup - | zstd > rankd.backup.zst`
}

func (c *backupCmd) Run(ctx context.Context, node *client.Client) error {
	switch {
	case c.File == "-":
		return c.writeToStdout(ctx, node)
	case c.Keep == 0:
		return c.writeToFile(ctx, node, c.File)
	}
	if info, err := os.Stat(c.File); err != nil || !info.IsDir() {
		return newFlagError("--keep needs an existing directory, not %q", c.File)
	}
	name := time.Now().UTC().Format(backupNameLayout)
	if err := c.writeToFile(ctx, node, filepath.Join(c.File, name)); err != nil {
		return err
	}
	return pruneBackups(c.File, name, int(c.Keep))
}

func (c *backupCmd) writeToStdout(ctx context.Context, node *client.Client) error {
	switch {
	case c.JSON || c.Keep != 0:
		return newFlagError("--json and --keep do not combine with a backup to standard output")
	case isTerminal(os.Stdout):
		return newFlagError("standard output is a terminal: redirect it, or name a file")
	}
	return copyVerifiedBackup(ctx, node, os.Stdout)
}

func (c *backupCmd) writeToFile(ctx context.Context, node *client.Client, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return api.ErrInvalid.New("not_a_file", "%q is not a regular file: name a file, or a directory with --keep", path)
	}
	var out incrementalSyncFile
	err := vfs.ReplaceFile(path, func(f *os.File) error {
		out.file = f
		return copyVerifiedBackup(ctx, node, &out)
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"file": path, "bytes": out.size})
	}
	fmt.Printf("Wrote and verified %s (%d bytes).\n", escapeControls(path), out.size)
	return nil
}

// copyVerifiedBackup streams a backup to w, and verifies it on the way.
func copyVerifiedBackup(ctx context.Context, node *client.Client, w io.Writer) error {
	return pipe(
		func(to io.Writer) error { return node.Backup(ctx, to) },
		func(from io.Reader) error { return engine.VerifyBackup(io.TeeReader(from, w)) })
}

// pruneBackups deletes the oldest files of backupNameLayout in directory until
// keepCount remain. It keeps currentName even if the clock has been set back.
func pruneBackups(directory, currentName string, keepCount int) error {
	names, err := vfs.OS.List(directory)
	names = slices.DeleteFunc(names, func(name string) bool {
		_, parseErr := time.Parse(backupNameLayout, name)
		return parseErr != nil || name == currentName
	})
	for _, name := range names[:max(len(names)-(keepCount-1), 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(directory, name)))
	}
	return err
}

// An incrementalSyncFile syncs after each MiB. The file may share a disk with the
// node, whose writes would all wait behind one sync of the whole backup.
type incrementalSyncFile struct {
	file             *os.File
	size, syncedSize int64
}

func (f *incrementalSyncFile) Write(p []byte) (int, error) {
	const syncInterval = 1 << 20
	n, err := f.file.Write(p)
	f.size += int64(n)
	if err == nil && f.size-f.syncedSize >= syncInterval {
		f.syncedSize = f.size
		err = f.file.Sync()
	}
	return n, err
}
