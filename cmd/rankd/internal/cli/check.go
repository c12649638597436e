package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/rankd/rankd/cluster"
	"github.com/rankd/rankd/engine"
)

type checkCmd struct {
	Path string `arg:"" help:"The data directory of a stopped node, or a backup, which - reads from standard input."`
	JSON bool   `name:"json" help:"Print JSON, for scripts."`
}

func (*checkCmd) Help() string {
	return `Verifies every checksum and changes no data. For a directory it also loads the
checkpoint and replays the log, which takes as much memory as serving it.
The exit code is 0 only if no corruption is found.

Examples:
  rankd check rankd-data
  rankd check rankd.backup`
}

func (c *checkCmd) Run(ctx context.Context) error {
	if info, err := os.Stat(c.Path); c.Path == "-" || err == nil && !info.IsDir() {
		return c.checkBackup(ctx)
	}
	report, err := engine.Check(c.Path)
	if err == nil && report.Member {
		err = cluster.Check(c.Path, report.Checkpointed)
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}
	fmt.Printf("%s is intact.\n", escapeControls(c.Path))
	fmt.Printf("  checkpoint  entry %d, state hash %s\n", report.Checkpointed, report.Hash)
	switch {
	case report.Member:
		fmt.Println("  log         a cluster member's; the contents below are the checkpoint's")
	case report.TornTail:
		fmt.Printf("  log         to entry %d, then an incomplete write that the next start drops\n", report.Applied)
	default:
		fmt.Printf("  log         to entry %d\n", report.Applied)
	}
	fmt.Printf("  contents    boards: %d, items: %d, keys: %d\n", report.Boards, report.Items, report.Keys)
	return nil
}

func (c *checkCmd) checkBackup(ctx context.Context) error {
	if err := withInput(ctx, c.Path, engine.VerifyBackup); err != nil {
		return fmt.Errorf("%s: %w", describeInput(c.Path), err)
	}
	if c.JSON {
		return printJSON(map[string]bool{"backup": true})
	}
	fmt.Printf("%s is an intact backup.\n", describeInput(c.Path))
	return nil
}
