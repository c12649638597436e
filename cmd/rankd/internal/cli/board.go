package cli

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

type boardCmd struct {
	List   boardListCmd   `cmd:"" help:"List the boards."`
	Show   boardShowCmd   `cmd:"" help:"Show a board's definition."`
	Create boardCreateCmd `cmd:"" help:"Create a board, or replace its definition."`
	Drop   boardDropCmd   `cmd:"" help:"Erase a board and all of its history."`
}

type boardListCmd struct {
	Prefix string `placeholder:"TEXT" help:"Only boards whose name begins with this."`
	clientFlags
	readFlags
}

func (c *boardListCmd) Run(ctx context.Context, node *client.Client) error {
	list, err := node.ListBoards(c.apply(ctx), api.ListQuery{Prefix: c.Prefix})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(list)
	case len(list.Boards) == 0 && c.Prefix == "":
		_, err := fmt.Println("There are no boards. Make one with: rankd board create posts --timezone UTC")
		return err
	}
	var t table
	t.addTextColumns("BOARD")
	t.addNumberColumns("ITEMS")
	t.addTextColumns("TIMEZONE", "TYPES", "WINDOWS")
	for _, b := range list.Boards {
		t.addRow(b.Name, b.Items, b.Timezone, strings.Join(slices.Sorted(maps.Keys(b.Events)), ","), strings.Join(listWindows(b), ","))
	}
	return t.print(os.Stdout)
}

// listWindows returns every name that --window accepts.
func listWindows(info api.Info) []string {
	return slices.Concat(info.Windows, slices.Sorted(maps.Keys(info.Seasons)), slices.Sorted(maps.Keys(info.Formulas)))
}

type boardShowCmd struct {
	boardFlags
	readFlags
}

func (c *boardShowCmd) Run(ctx context.Context, b *client.Board) error {
	return c.printDefinition(c.apply(ctx), b)
}

func (f *clientFlags) printDefinition(ctx context.Context, b *client.Board) error {
	info, err := b.Info(ctx)
	if err != nil {
		return err
	}
	if f.JSON {
		return printJSON(info)
	}
	var t table
	t.addTextColumns("board", info.Name)
	t.addRow("items", info.Items)
	t.addRow("timezone", info.Timezone)
	t.addRow("week start", info.WeekStart)
	t.addRow("day start", info.DayStart)
	t.addRow("aggregate", info.Aggregate)
	t.addRow("order", info.Order)
	t.addRow("ties", info.Ties)
	eventSyntax.addRows(&t, info.Events)
	t.addRow("windows", strings.Join(info.Windows, ","))
	seasonSyntax.addRows(&t, info.Seasons)
	formulaSyntax.addRows(&t, info.Formulas)
	if len(info.Dimensions) > 0 {
		t.addRow("dimensions", strings.Join(info.Dimensions, ","))
	}
	t.addRow("retain", info.Retain)
	t.addRow("chart size", info.ChartSize)
	t.addRow("close after", info.CloseAfter)
	t.addRow("remember ids", info.RememberIDs)
	t.addRow("remember events", info.RememberEvents)
	t.addRow("max remembered events", info.MaxRememberedEvents)
	t.addRow("public", info.Public)
	t.addRow("etag", strings.Trim(info.ETag(), `"`))
	return t.print(os.Stdout)
}

type boardDropCmd struct {
	boardFlags
	Yes bool `short:"y" help:"Don't ask first. Required when there is no terminal to ask on."`
}

func (c *boardDropCmd) Run(ctx context.Context, b *client.Board) error {
	defer exitOnInterrupt(ctx)()
	if !c.Yes {
		info, err := b.Info(ctx)
		if err != nil {
			return err
		}
		if !confirmDrop(info) || ctx.Err() != nil {
			return api.ErrInvalid.New("not_confirmed", "board %q was not dropped: add --yes to erase it and all of its history", c.Name)
		}
	}
	if err := b.Drop(ctx); err != nil {
		return err
	}
	return c.printResult("dropped", c.Name)
}

func confirmDrop(info engine.Info) bool {
	if !isTerminal(os.Stdin) {
		return false
	}
	fmt.Fprintf(os.Stderr, "This erases %s, with %s, permanently. Type its name to confirm: ", escapeControls(info.Name), formatCount(info.Items, "item"))
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	return err == nil && strings.TrimSpace(answer) == info.Name
}
