package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

// chartFlags select one of a board's charts.
type chartFlags struct {
	Window string `short:"w" placeholder:"W" help:"hour, day, week, month, year or a season (default: the board's first window that has charts)."`
	At     string `placeholder:"DATE" help:"A date in the period, or an RFC 3339 time for hour (default: the last period that ended)."`
	readFlags
}

type chartCmd struct {
	boardFlags
	chartFlags
	Limit  positiveInt `short:"n" placeholder:"N" help:"How many entries to show (default and most: 1000)."`
	Offset int         `placeholder:"N" help:"How many entries to skip."`
	Item   []string    `sep:"none" placeholder:"ITEM" help:"Show only this item. Repeat it for more."`
}

func (*chartCmd) Help() string {
	return `MOVE is the change since the period before: NEW is a first appearance, and RE-ENTRY a return after a gap. PERIODS counts those on the chart, and STREAK those at No. 1 without a break.

Examples:

	rankd chart songs
	rankd chart songs --window week --at 2025-03-12 --limit 10
	rankd chart game --window spring --item player42`
}

func (c *chartCmd) Run(ctx context.Context, b *client.Board) error {
	chart, err := b.Chart(c.apply(ctx), api.ChartQuery{Window: c.Window, At: c.At, Limit: int(c.Limit), Offset: c.Offset, Items: c.Item})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(chart)
	}
	state := "not final"
	if chart.Final {
		state = "final"
	}
	fmt.Printf("%s: %s, %s\n", formatHeading(c.Name, chart.Window, chart.From, chart.To), formatCount(chart.Total, "item"), state)
	if len(chart.Entries) == 0 {
		return nil
	}
	var t table
	t.addNumberColumns("RANK", "MOVE")
	t.addTextColumns("ITEM")
	t.addNumberColumns("SCORE", "PEAK", "PERIODS", "AT NO. 1", "STREAK")
	if slices.ContainsFunc(chart.Entries, func(e api.ChartEntry) bool { return getChartTitle(e) != "" }) {
		t.addTextColumns("TITLE")
	}
	for _, e := range chart.Entries {
		t.addRow(e.Rank, formatMovement(e), e.Item, e.Score, e.Peak, e.Periods, e.PeriodsAt1, e.Streak, getChartTitle(e))
	}
	return t.print(os.Stdout)
}

func getChartTitle(e api.ChartEntry) string {
	switch {
	case e.Item == "":
		return "(hidden or deleted)"
	case e.Hidden:
		return "(hidden)"
	}
	return getTitle(e.Meta)
}

func formatMovement(e api.ChartEntry) string {
	switch {
	case e.Previous == 0 && e.Periods > 1:
		return "RE-ENTRY"
	case e.Previous == 0:
		return "NEW"
	case int(e.Previous) == e.Rank:
		return "="
	}
	return fmt.Sprintf("%+d", int(e.Previous)-e.Rank)
}
