package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"os"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

type exportCmd struct {
	Top    exportTopCmd    `cmd:"" help:"Export a whole ranking."`
	Chart  exportChartCmd  `cmd:"" help:"Export one period's chart."`
	Counts exportCountsCmd `cmd:"" help:"Export daily counts. With --json, import reads them back."`
}

func (*exportCmd) Help() string {
	return `Writes CSV that is safe to open in a spreadsheet, or with --json, JSON Lines.

Examples:

	rankd export top posts --window month --at 2025-03-01 > march.csv
	rankd export chart songs --window week --json
	rankd export counts posts --json | rankd import copy -`
}

func listEntryColumns(types []string) []string {
	columns := []string{"rank", "item", "score"}
	for _, name := range types {
		columns = append(columns, "counts."+name)
	}
	return append(columns, "meta")
}

func listEntryCells(e api.Entry, types []string) []any {
	cells := []any{e.Rank, e.Item, e.Score}
	for _, name := range types {
		cells = append(cells, e.Counts[name])
	}
	return append(cells, string(e.Meta))
}

type exportChartCmd struct {
	boardFlags
	chartFlags
	Limit positiveInt `short:"n" placeholder:"N" help:"How many entries (default: the whole chart)."`
}

func (c *exportChartCmd) Run(ctx context.Context, b *client.Board) error {
	limit := int(c.Limit)
	ctx = c.apply(ctx)
	q := api.ChartQuery{Window: c.Window, At: c.At, Limit: min(limit, api.MaxLimit)}
	first, err := b.Chart(ctx, q)
	if err != nil {
		return err
	}
	limit = min(cmp.Or(limit, first.Total), first.Total)
	if !first.Final && len(first.Entries) < limit {
		return api.ErrConflict.New("chart_not_final",
			"the chart is not final, so its %d entries could change between pages: add --limit %d, or use rankd export top", first.Total, api.MaxLimit)
	}
	var types []string
	if len(first.Entries) > 0 {
		types = listTypes(first.Entries[0].Entry)
	}
	out := newRecordWriter(os.Stdout, c.JSON, append(listEntryColumns(types), "previous", "peak", "periods", "periods_at_1", "streak", "hidden"))
	for page := first; ; {
		for _, e := range page.Entries {
			if err := out.write(e, listChartCells(e, types)); err != nil {
				return err
			}
		}
		q.Offset += len(page.Entries)
		if q.Offset >= limit {
			return out.flush()
		}
		q.Limit = min(limit-q.Offset, api.MaxLimit)
		page, err = b.Chart(ctx, q)
		if err != nil {
			return err
		}
		if !page.Final || !page.From.Equal(first.From) || page.Total != first.Total || len(page.Entries) == 0 {
			return api.ErrUnavailable.New("chart_changed", "the chart was reopened, or another period ended, during the export: run it again")
		}
	}
}

func listChartCells(e api.ChartEntry, types []string) []any {
	var previous any = ""
	if e.Previous != 0 {
		previous = e.Previous
	}
	return append(listEntryCells(e.Entry, types), previous, e.Peak, e.Periods, e.PeriodsAt1, e.Streak, e.Hidden)
}

type exportCountsCmd struct {
	boardFlags
	From   string `placeholder:"DATE" help:"The first day (default: the oldest kept)."`
	To     string `placeholder:"DATE" help:"The day after the last (default: tomorrow)."`
	Hidden bool   `help:"Include hidden items, which an import of the result would then list."`
	readFlags
}

// countRow has the names that import reads by default.
type countRow struct {
	At    string      `json:"at"`
	Item  string      `json:"item"`
	Type  string      `json:"type"`
	Count int64       `json:"count"`
	Value json.Number `json:"value,omitempty"`
}

func (c *exportCountsCmd) Run(ctx context.Context, b *client.Board) error {
	ctx = c.apply(ctx)
	info, err := b.Info(ctx)
	if err != nil {
		return err
	}
	columns := []string{"at", "item", "type", "count"}
	if cmp.Or(info.Aggregate, "count") != "count" {
		columns = append(columns, "value")
	}
	out := newRecordWriter(os.Stdout, c.JSON, columns)
	for q := (api.CountsQuery{From: c.From, To: c.To}); ; {
		page, err := b.Counts(ctx, q)
		if err != nil {
			return err
		}
		for _, count := range page.Counts {
			if count.Hidden && !c.Hidden {
				continue
			}
			for row := range splitCount(count, info.Aggregate) {
				if err := out.write(row, []any{row.At, row.Item, row.Type, row.Count, row.Value}[:len(columns)]); err != nil {
					return err
				}
			}
		}
		q.Cursor = page.Next
		if q.Cursor == "" {
			return out.flush()
		}
	}
}

// splitCount yields the events that reproduce a day's count, each of at most [api.MaxCount].
func splitCount(count api.Count, aggregate string) iter.Seq[countRow] {
	return func(yield func(countRow) bool) {
		row := countRow{At: count.Day, Item: count.Item, Type: count.Type, Value: count.Value}
		if !count.At.IsZero() {
			row.At = count.At.Format(time.RFC3339Nano) // which breaks ties
		}
		for remaining := count.Count; remaining > 0; remaining -= row.Count {
			row.Count = min(remaining, api.MaxCount)
			if !yield(row) {
				return
			}
			if aggregate == "sum" {
				row.Value = "0" // the first row carries the whole sum
			}
		}
	}
}
