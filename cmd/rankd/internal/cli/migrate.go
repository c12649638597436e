package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/rankd/rankd/cmd/rankd/internal/migrate"
)

type migrateCmd struct {
	Source      string `arg:"" env:"RANKD_SOURCE" help:"The Redis or Valkey to read, as redis://user:password@host:6379/0, or rediss:// for TLS."`
	Match       string `default:"*" placeholder:"PATTERN" help:"Copy only the keys that match this glob (default: all)."`
	Destination string `placeholder:"URL" help:"Write to rankd's Redis port at this redis:// URL in place of --server, for data that is not UTF-8."`
	clientFlags
}

func (*migrateCmd) Help() string {
	return `Copies sorted sets, strings and lists with their expiry, replacing keys of the same name, and then compares both sides. Stop the source's writers first. It names each key that it could not copy, and then exits with 1. It can be run again.

Examples:

	rankd migrate redis://127.0.0.1:6379 --match 'rank:*'
	RANKD_SOURCE=rediss://:password@redis.internal:6379/2 rankd migrate`
}

func (c *migrateCmd) Run(ctx context.Context) error {
	debug.SetGCPercent(400) // the live heap is a few pages, so the default spends a third of the CPU time collecting
	source, err := migrate.OpenRedis(c.Source, false)
	if err != nil {
		return err
	}
	destination, err := c.openDestination()
	if err != nil {
		return err
	}
	progress := migrationProgress{isTerminal: isTerminal(os.Stderr)}
	report, err := migrate.Run(ctx, source, destination, migrate.Options{Match: c.Match, Progress: progress.print})
	progress.clear()
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(report)
	} else {
		printMigrationReport(&report)
	}
	if err == nil && len(report.NotCopied) > 0 {
		return fmt.Errorf("could not copy %s; --match selects the others", formatCount(len(report.NotCopied), "key"))
	}
	return err
}

// openDestination connects lazily, and its result needs no closing in a process that is about to exit.
func (c *migrateCmd) openDestination() (migrate.Store, error) {
	if c.Destination != "" {
		return migrate.OpenRedis(c.Destination, true)
	}
	node, err := c.ProvideClient()
	return migrate.HTTPStore{Client: node}, err
}

func printMigrationReport(report *migrate.Report) {
	fmt.Printf("Copied %s, equal on both sides.\n", formatCount(report.Copied, "key"))
	for _, failure := range report.NotCopied {
		fmt.Printf("Not copied: %s: %s.\n", escapeControls(failure.Key), escapeControls(failure.Reason))
	}
	for _, key := range report.OnlyInRankd {
		fmt.Printf("Only in rankd, and left unchanged: %s\n", escapeControls(key))
	}
}

// migrationProgress rewrites one line on a terminal, and otherwise prints a line at intervals.
type migrationProgress struct {
	isTerminal   bool
	wasComparing bool
	printedAt    time.Time
}

func (m *migrationProgress) print(p migrate.Progress) {
	interval, ending := 5*time.Second, "\n"
	if m.isTerminal {
		interval, ending = 100*time.Millisecond, ""
	}
	if time.Since(m.printedAt) < interval && p.IsComparing == m.wasComparing {
		return
	}
	m.printedAt, m.wasComparing = time.Now(), p.IsComparing
	m.clear()
	if p.IsComparing {
		fmt.Fprintf(os.Stderr, "Comparing: %d of %s%s", p.Keys, formatCount(p.TotalKeys, "key"), ending)
	} else {
		fmt.Fprintf(os.Stderr, "Copying: %d of %s, %s%s", p.Keys, formatCount(p.TotalKeys, "key"), formatCount(p.Elements, "element"), ending)
	}
}

func (m *migrationProgress) clear() {
	if m.isTerminal {
		fmt.Fprintf(os.Stderr, "\r%79s\r", "")
	}
}
