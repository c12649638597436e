package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/rankd/rankd/cmd/rankd/internal/importer"
	"github.com/rankd/rankd/httpd/client"
)

type importCmd struct {
	boardFlags
	File string `arg:"" help:"CSV, TSV, JSON or a web server's log, plain or in gzip, or - for standard input."`

	Items bool `help:"The rows are items' meta, tags, hidden and created_at, not events."`
	importer.Options
	RejectsFile string `name:"rejects" group:"Rows" placeholder:"FILE" help:"Save the invalid rows in this file."`
}

func (*importCmd) Help() string {
	return `The whole file is checked before anything is sent, and rows are applied in time order. Rows that are on the board already are passed over, and if that can't be decided, nothing is sent.

Examples:

	rankd import movies ratings.csv --item movie --at time --actor user
	rankd import posts likes.csv.gz --as like --timezone Asia/Seoul --dry-run
	rankd import pages access.log --where status=200 --to 2025-03-16
	psql -c "\copy views to stdout csv header" | rankd import posts - --as view
	rankd import movies titles.jsonl --items`
}

func (c *importCmd) Run(ctx context.Context, node *client.Client) error {
	defer exitOnInterrupt(ctx)()
	file, err := openInput(c.File)
	if err != nil {
		return err
	}
	defer file.Close()

	opt := c.Options
	opt.Now = node.Now
	if c.RejectsFile != "" {
		rejects, err := createRejectsFile(c.RejectsFile, file)
		if err != nil {
			return err
		}
		defer rejects.Close() // writes are unbuffered, so each has reported its own error
		opt.Rejects = rejects
	}
	importFile := importer.Events
	if c.Items {
		importFile = importer.Items
	}
	var input io.Reader = file
	var bars importBars
	if isTerminal(os.Stderr) {
		input, opt.Progress = bars.trackReading(file), bars.trackSending
	}
	report, err := importFile(ctx, node.Board(c.Name), input, opt)
	bars.clear()
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(report)
	}
	_, err = fmt.Print(c.formatSummary(&report))
	return err
}

// createRejectsFile refuses to truncate the file that is being imported.
func createRejectsFile(path string, input *os.File) (*os.File, error) {
	inputInfo, _ := input.Stat() // SameFile is false for nil
	if existing, err := os.Stat(path); err == nil && os.SameFile(existing, inputInfo) {
		return nil, newFlagError("--rejects %q is the file that is being imported", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, newFlagError("--rejects: %v", err)
	}
	return file, nil
}
