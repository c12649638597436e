package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/rankd/rankd/engine"
)

type restoreCmd struct {
	File string `arg:"" help:"A file from rankd backup or GET /v1/backup, or - for standard input."`
	Data string `required:"" placeholder:"DIR" help:"The data directory to make. It must be new or empty."`
}

func (*restoreCmd) Help() string {
	return `Needs no running node. Serve the directory alone, or start it as one member of a
new cluster whose other members are empty.

Examples:
  rankd restore rankd.backup --data restored
  zstd -dc rankd.backup.zst | rankd restore - --data restored`
}

func (c *restoreCmd) Run(ctx context.Context) error {
	err := withInput(ctx, c.File, func(r io.Reader) error { return engine.Restore(r, c.Data) })
	if err != nil {
		return fmt.Errorf("restore %s: %w", describeInput(c.File), err)
	}
	fmt.Printf("Restored %s into %s.\n", describeInput(c.File), escapeControls(c.Data))
	return nil
}
