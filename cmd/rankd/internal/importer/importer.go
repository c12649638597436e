// Package importer loads a file of events, or of item details, into a board.
//
//	file -> rowReader -> row -> mapping -> spool -> plan -> sender -> board
//
// There is one rowReader for each format. The mapping validates each row as the
// board would, and the spool sorts the events by time in bounded memory. The
// plan compares them with the board's import history: each row must be proven
// imported or proven new, or nothing is sent. Each batch adds its own
// description to that history atomically, so resuming an interrupted import is
// only another plan.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// Board is the destination of an import. The embedded and the remote handle both implement it.
type Board interface {
	Info(context.Context) (api.Info, error)
	Counts(context.Context, api.CountsQuery) (api.Counts, error)
	Imports(context.Context) (map[string]int64, error)
	ImportHistory(context.Context, api.ImportHistoryQuery) (api.ImportHistory, error)
	ImportKey(context.Context) (string, error)
	RecordJSON(context.Context, api.RecordOptions, []byte) (api.Outcome, error)
	Patch(context.Context, ...api.Patch) error
}

// Options holds the flags of rankd import, which docs/import.md describes and error messages name.
// A nil column selects the default one.
type Options struct {
	DryRun bool `help:"Check the file and say what would be sent, but send nothing."`

	From         string   `group:"Rows" placeholder:"TIME" help:"Only rows at or after this time."`
	To           string   `group:"Rows" placeholder:"TIME" help:"Only rows before this time."`
	Where        []string `group:"Rows" placeholder:"COL=VALUE" sep:"none" help:"Only matching rows. Repeat it for another column, or another accepted value."`
	SkipInvalid  bool     `group:"Rows" help:"Send the valid rows, and report the others."`
	AllowOverlap bool     `group:"Rows" help:"The file holds other events than the board: count them even if they look the same."`

	Item       []string `group:"Columns" placeholder:"COL" sep:"none" help:"What each event happened to (default: item). Repeat it to join columns."`
	At         []string `group:"Columns" placeholder:"COL" sep:"none" xor:"time" help:"When it happened (default: at). Repeat it for a date and a time."`
	Date       string   `group:"Columns" placeholder:"DATE" xor:"time" help:"Give every row this day."`
	Type       *string  `group:"Columns" placeholder:"COL" xor:"type" help:"Its type (default: type). Here and below, an empty COL reads no column."`
	As         string   `group:"Columns" placeholder:"TYPE" xor:"type" help:"Give every row this type."`
	MapTypes   []string `name:"map-type" group:"Columns" placeholder:"TEXT=TYPE" sep:"none" help:"Rename a type; TYPE:undo makes its rows undo events. Repeatable."`
	Actor      *string  `group:"Columns" placeholder:"COL" help:"Who did it (default: actor)."`
	Count      *string  `group:"Columns" placeholder:"COL" help:"How many times (default: count)."`
	Value      string   `group:"Columns" placeholder:"COL" help:"Its value, on a board of values (default: value)."`
	Undo       *string  `group:"Columns" placeholder:"COL" help:"Whether it reverses an event (default: undo)."`
	ID         *string  `group:"Columns" placeholder:"COL" name:"id" help:"Its id, so that a row which also came over HTTP counts once."`
	Dimensions []string `name:"dimension" group:"Columns" placeholder:"NAME=COL" sep:"none" help:"One of the board's dimensions. Repeatable."`
	Tags       *string  `name:"tag" group:"Columns" placeholder:"COL" help:"The item's tags (default: tags, unless --item is given)."`
	Meta       []string `group:"Columns" placeholder:"COL" help:"With --items, the columns that become public meta (default: meta, or else title and name)."`
	Columns    []string `group:"Columns" placeholder:"NAME" help:"Name the columns of a file that has no header."`

	Timezone      string   `group:"Spelling" placeholder:"ZONE" help:"The zone of times that name none, such as Asia/Seoul."`
	DateOrder     string   `group:"Spelling" placeholder:"ORDER" enum:",dmy,mdy,ymd" default:"" help:"How to read 01/02/03: dmy, mdy or ymd (default: what the other dates prove)."`
	DecimalMark   string   `group:"Spelling" placeholder:"CHAR" help:"How to read 1,200 and 1.200: a point or a comma."`
	Encoding      string   `group:"Spelling" placeholder:"NAME" help:"Such as euc-kr or windows-1252 (default: UTF-8, or UTF-16 with its BOM)."`
	TagSeparators string   `group:"Spelling" placeholder:"CHARS" default:",;|" help:"The characters between tags; empty for one tag a row (default: ${default})."`
	Null          []string `group:"Spelling" placeholder:"TEXT" sep:"none" help:"A text that means absent, such as NA. Repeatable."`
	ExactIDs      bool     `group:"Spelling" name:"exact-ids" help:"Accept ids such as NA or 2.0 that look absent, or changed by a spreadsheet."`
	Backslashes   string   `group:"Spelling" placeholder:"HOW" enum:",escapes,text" default:"" help:"Read backslashes as escapes, as from MySQL or Postgres's text format, or as text."`
	EmptyCount    string   `group:"Spelling" placeholder:"N" enum:",0,1" default:"" help:"What an empty count means: 0 or 1."`

	// Rejects, if not nil, receives the header and the invalid rows.
	Rejects io.Writer `kong:"-"`
	// Now reads the server's clock. It is required.
	Now func(context.Context) (time.Time, error) `kong:"-"`
	// Progress, if not nil, is called after each batch with a count of rows.
	Progress func(done, total int64) `kong:"-"`

	// Tests lower these to get many batches, and days without fingerprints.
	maxBatchBytes   int
	maxFingerprints int64
}

// Report says what an import found and did.
type Report struct {
	Rows    int64     `json:"rows"`             // valid and selected
	Already int64     `json:"already_imported"` // by an earlier or a concurrent import
	Sent    int64     `json:"sent"`             // or would be, in a dry run
	First   time.Time `json:"first,omitzero"`   // the earliest row's time, in the board's zone
	Last    time.Time `json:"last,omitzero"`

	Columns    []string `json:"columns,omitempty"`     // that were read
	PassedOver []string `json:"passed_over,omitempty"` // the first of the other columns
	InMeta     []string `json:"in_meta,omitempty"`     // columns that became items' meta
	TitleLines int      `json:"title_lines,omitempty"` // above a table's header

	// These are not among Rows.
	ZeroRows     int64        `json:"zero_rows,omitempty"`     // with a count of 0
	FilteredRows int64        `json:"filtered_rows,omitempty"` // by Where, From or To
	InvalidRows  int64        `json:"invalid_rows,omitempty"`
	Invalid      []InvalidRow `json:"invalid,omitempty"` // the first of those

	DryRun bool `json:"dry_run,omitempty"`
	api.Outcome
}

// InvalidRow is a row that [Options.SkipInvalid] skipped.
type InvalidRow struct {
	Line   int    `json:"line"`
	Detail string `json:"detail"`
}

// Events imports a file of events. It validates the whole file before it sends
// any. After an error, running it again sends only the missing rows.
func Events(ctx context.Context, board Board, input io.Reader, opt Options) (report Report, err error) {
	report.DryRun = opt.DryRun
	opt.maxBatchBytes, opt.maxFingerprints = cmp.Or(opt.maxBatchBytes, maxBatchBytes), cmp.Or(opt.maxFingerprints, maxFingerprints)
	base, err := newMapping(ctx, board, &opt)
	if err != nil {
		return report, err
	}
	m, err := newEventMapping(base)
	if err != nil {
		return report, err
	}
	key, err := board.ImportKey(ctx)
	if err != nil {
		return report, err
	}
	file := newEventFile(key)
	defer func() { err = errors.Join(err, file.close()) }()
	if err := readFile(ctx, input, base, &report, func(r *row) error { return m.mapRow(ctx, r, file, &report) }); err != nil {
		return report, err
	}
	if err := file.seal(); err != nil || file.count == 0 {
		return report, err
	}
	report.Rows, report.First, report.Last = file.count, m.calendar.toTime(file.period.start), m.calendar.toTime(file.lastAt)
	s := sender{board: board, file: file, m: base, report: &report, batchBytes: opt.maxBatchBytes}
	err = s.planAndSend(ctx)
	return report, err
}

// planAndSend plans again for as long as a plan becomes stale and something has changed.
func (s *sender) planAndSend(ctx context.Context) error {
	type attempt struct {
		markPosition int64
		batchBytes   int
	}
	var previous attempt
	var sendErr error
	for {
		p, err := makePlan(ctx, s.board, s.file, s.m)
		switch {
		case errors.Is(err, api.ErrConflict) && s.report.Sent == 0:
			return fmt.Errorf("nothing was sent: %w", err)
		case err != nil && s.report.Sent > 0:
			return fmt.Errorf("the import stopped after %d of %d rows: %w", s.report.Already+s.report.Sent, s.report.Rows, err)
		case err != nil:
			return err
		}
		s.report.Already = p.importedCount - s.report.Sent
		if s.m.opt.DryRun {
			s.report.Sent = s.report.Rows - s.report.Already
			return nil
		}
		if p.importedCount == s.file.count {
			return nil
		}
		if current := (attempt{p.markPosition, s.batchBytes}); current != previous {
			previous, sendErr = current, s.send(ctx, p)
			if sendErr == nil {
				return nil
			}
			if errors.Is(sendErr, errStalePlan) {
				continue
			}
		}
		return fmt.Errorf("%w\nThe import stopped after %d of %d rows. Run it again to continue: nothing will count twice",
			sendErr, s.report.Already+s.report.Sent, s.report.Rows)
	}
}
