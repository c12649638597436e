package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

// listingFlags select a page of one of a board's listings. Embed it.
type listingFlags struct {
	boardFlags
	Limit  positiveInt `short:"n" placeholder:"N" help:"How many rows to show, up to 1000 (default: 100)."`
	Cursor string      `placeholder:"NEXT" help:"Continue after a page."`
	readFlags
}

// printPage prints page as JSON, or else t and, on standard error, the cursor of the next page.
func (f *listingFlags) printPage(page any, t *table, next string) error {
	if f.JSON {
		return printJSON(page)
	}
	if next != "" {
		defer fmt.Fprintf(os.Stderr, "For the next page, add --cursor=%s\n", escapeControls(next))
	}
	return t.print(os.Stdout)
}

type itemsCmd struct {
	listingFlags
	Search string `short:"q" placeholder:"TEXT" help:"Only items whose id, title or name contains this, in any letter case."`
	Hidden bool   `help:"Only hidden items."`
}

func (c *itemsCmd) Run(ctx context.Context, b *client.Board) error {
	page, err := b.Items(c.apply(ctx), api.ItemsQuery{Search: c.Search, Hidden: c.Hidden, Limit: int(c.Limit), Cursor: c.Cursor})
	if err != nil {
		return err
	}
	var t table
	t.addTextColumns("ITEM", "HIDDEN", "TAGS", "TITLE")
	for _, item := range page.Items {
		t.addRow(item.Item, item.Hidden, strings.Join(item.Tags, ","), getTitle(item.Meta))
	}
	return c.printPage(page, &t, page.Next)
}

type tagsCmd struct {
	listingFlags
	Prefix string `placeholder:"TEXT" help:"Only tags that begin with this."`
}

func (c *tagsCmd) Run(ctx context.Context, b *client.Board) error {
	page, err := b.Tags(c.apply(ctx), api.ListQuery{Prefix: c.Prefix, Limit: int(c.Limit), Cursor: c.Cursor})
	if err != nil {
		return err
	}
	var t table
	t.addTextColumns("TAG")
	t.addNumberColumns("ITEMS")
	for _, tag := range page.Tags {
		t.addRow(tag.Tag, tag.Items)
	}
	return c.printPage(page, &t, page.Next)
}

type dimensionCmd struct {
	List   dimensionListCmd   `cmd:"" help:"List the values of a dimension."`
	Delete dimensionDeleteCmd `cmd:"" help:"Erase one value of a dimension. Its events still count on the whole board."`
}

func (*dimensionCmd) Help() string {
	return `Examples:

	rankd dimension list sales country --prefix K
	rankd dimension delete plays user u42`
}

type dimensionListCmd struct {
	listingFlags
	Dimension string `arg:"" help:"The dimension's name."`
	Prefix    string `placeholder:"TEXT" help:"Only values that begin with this."`
}

func (c *dimensionListCmd) Run(ctx context.Context, b *client.Board) error {
	page, err := b.DimensionValues(c.apply(ctx), c.Dimension, api.ListQuery{Prefix: c.Prefix, Limit: int(c.Limit), Cursor: c.Cursor})
	if err != nil {
		return err
	}
	var t table
	t.addTextColumns("VALUE")
	for _, value := range page.Values {
		t.addRow(value)
	}
	return c.printPage(page, &t, page.Next)
}

type dimensionDeleteCmd struct {
	boardFlags
	Dimension string `arg:"" help:"The dimension's name."`
	Value     string `arg:"" help:"The value to erase."`
}

func (c *dimensionDeleteCmd) Run(ctx context.Context, b *client.Board) error {
	if err := b.DeleteDimensionValue(ctx, c.Dimension, c.Value); err != nil {
		return err
	}
	return c.printResult("deleted", c.Dimension+":"+c.Value)
}
