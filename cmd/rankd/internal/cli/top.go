package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

// rankingFlags select one of a board's rankings.
type rankingFlags struct {
	Window    string `short:"w" placeholder:"W" help:"One of the board's windows, seasons or formulas (default: its first window)."`
	At        string `placeholder:"DATE" help:"The period that holds, or the window of days that ends on, this date; an RFC 3339 time for hour."`
	From      string `placeholder:"DATE" help:"With --to, a range of days instead of a window."`
	To        string `placeholder:"DATE" help:"The day after that range's last."`
	Type      string `placeholder:"TYPE" help:"Score by this type's count, unweighted."`
	Dimension string `placeholder:"NAME:VALUE" help:"Use only the events that had this value, such as country:KR."`
	GroupBy   string `placeholder:"NAME" help:"Rank the values of the NAME:... tags by the sum of their items."`
	Ranks     string `enum:",shared" default:"" placeholder:"shared" help:"Give equal scores the same rank: 1, 1, 3."`

	Tag         []string `group:"Filters" sep:"none" placeholder:"TAG" help:"Only items that have this tag. Repeat it to require all."`
	AnyTag      []string `group:"Filters" sep:"none" placeholder:"TAG" help:"Only items that have at least one of the tags given by this flag."`
	ExcludeTag  []string `group:"Filters" sep:"none" placeholder:"TAG" help:"Omit items that have this tag. Repeat it for more."`
	ExcludeItem []string `group:"Filters" sep:"none" placeholder:"ITEM" help:"Omit this item. Repeat it for more."`
	MaxAge      string   `group:"Filters" placeholder:"TIME" help:"Only items created less than this long ago, such as 7d."`
	LimitPer    string   `group:"Filters" placeholder:"NAME:N" help:"At most N items for each NAME:... tag, such as author:2."`

	Weight  []string `group:"Preview" sep:"none" placeholder:"TYPE:WEIGHT" help:"Rank as if the type had this weight. Repeat it for more."`
	Formula string   `group:"Preview" placeholder:"EXPRESSION" help:"Rank the window by this expression, without storing it."`
}

func (f *rankingFlags) buildQuery() api.Query {
	return api.Query{
		Window: f.Window, At: f.At, From: f.From, To: f.To, Type: f.Type, Dimension: f.Dimension, GroupBy: f.GroupBy, SharedRanks: f.Ranks != "",
		Tags: f.Tag, AnyTags: f.AnyTag, ExcludeTags: f.ExcludeTag, ExcludeItems: f.ExcludeItem, MaxAge: f.MaxAge, LimitPer: f.LimitPer,
		Weights: f.Weight, Formula: f.Formula,
	}
}

type topCmd struct {
	boardFlags
	rankingFlags
	Limit  positiveInt `short:"n" placeholder:"N" help:"How many entries to show, up to 1000 (default: 10)."`
	Offset int         `placeholder:"N" help:"How many entries to skip."`
	Cursor string      `placeholder:"NEXT" help:"Continue after a page, from the next in its --json output."`
	Around string      `placeholder:"ITEM" help:"Show the page that has this item in the middle."`
	Item   []string    `sep:"none" placeholder:"ITEM" help:"Show only this item, with its rank on the whole list. Repeat it for more."`
	Watch  bool        `help:"Show the page again whenever it changes, until Ctrl-C."`
	readFlags
}

func (*topCmd) Help() string {
	return `Examples:

	rankd top posts
	rankd top posts --window 7d --tag backend --limit 20
	rankd top posts --from 2025-03-01 --to 2025-04-01 --type like
	rankd top posts --max-age 7d --limit-per author:2 --watch
	rankd top sales --dimension country:KR
	rankd top posts --around 42 --json`
}

func (c *topCmd) Run(ctx context.Context, b *client.Board) error {
	q := c.buildQuery()
	q.Limit, q.Offset, q.Cursor, q.Around, q.Items = int(c.Limit), c.Offset, c.Cursor, c.Around, c.Item
	ctx = c.apply(ctx)
	if c.Watch {
		return c.watchPage(ctx, b, q)
	}
	page, err := b.Top(ctx, q)
	if err != nil {
		return err
	}
	if err := c.printPage(page); err != nil {
		return err
	}
	isUnfiltered := len(q.Tags)+len(q.AnyTags)+len(q.Items) == 0 && q.Dimension+q.MaxAge+q.GroupBy == ""
	if page.Total == 0 && !page.From.IsZero() && isUnfiltered && !c.JSON {
		// This is common right after importing history. A failure to print the hint is ignored.
		if info, err := b.Info(ctx); err == nil && info.Items > 0 {
			fmt.Fprintf(os.Stderr, "The board has %s. Try another --window (%s), or other days with --from and --to.\n",
				formatCount(info.Items, "item"), escapeControls(strings.Join(listWindows(info), ", ")))
		}
	}
	return nil
}

// watchPage prints each version of the page. An interrupt is its normal end.
func (c *topCmd) watchPage(ctx context.Context, b *client.Board, q api.Query) error {
	const clearScreen = "\x1b[H\x1b[2J"
	for page, err := range b.Watch(ctx, q) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		if !c.JSON && isTerminal(os.Stdout) {
			fmt.Print(clearScreen)
		}
		if err := c.printPage(page); err != nil {
			return err
		}
	}
	return nil
}

func (c *topCmd) printPage(page *api.Page) error {
	if c.JSON {
		return printJSON(page)
	}
	noun, column := "item", "ITEM"
	if c.GroupBy != "" {
		noun, column = "group", strings.ToUpper(c.GroupBy)
	}
	_, err := fmt.Printf("%s: %s\n", formatHeading(c.Name, page.Window, page.From, page.To), formatCount(page.Total, noun))
	if len(page.Entries) == 0 {
		return err
	}
	var t table
	t.addNumberColumns("RANK")
	t.addTextColumns(column)
	t.addNumberColumns("SCORE")
	types := listTypes(page.Entries[0])
	if len(types) == 1 && !slices.ContainsFunc(page.Entries, func(e api.Entry) bool { return fmt.Sprint(e.Counts[types[0]]) != string(e.Score) }) {
		types = nil // the count would only repeat the score
	}
	t.addNumberColumns(types...)
	if slices.ContainsFunc(page.Entries, func(e api.Entry) bool { return getTitle(e.Meta) != "" }) {
		t.addTextColumns("TITLE")
	}
	for _, e := range page.Entries {
		cells := []any{e.Rank, e.Item, e.Score}
		for _, name := range types {
			cells = append(cells, e.Counts[name])
		}
		t.addRow(append(cells, getTitle(e.Meta))...)
	}
	return t.print(os.Stdout)
}

func listTypes(e api.Entry) []string { return slices.Sorted(maps.Keys(e.Counts)) }
