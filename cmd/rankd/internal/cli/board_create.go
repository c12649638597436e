package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

const maxDefinitionBytes = 1 << 20

type boardCreateCmd struct {
	boardFlags
	File string `arg:"" optional:"" help:"The definition as JSON, or - for standard input. Flags override its fields."`

	Timezone            string   `placeholder:"ZONE" help:"The IANA zone in which days begin, such as Asia/Seoul. Required."`
	Event               []string `sep:"none" placeholder:"TYPE" help:"An event type, as NAME[=WEIGHT][,once][,unique][,cooldown=TIME]. Repeat it for more (default: view, or value on a value board)."`
	Windows             []string `placeholder:"W" help:"The rankings to keep (default: day,7d,30d,all)."`
	WeekStart           string   `placeholder:"DAY" help:"The first day of a week (default: monday)."`
	Retain              string   `placeholder:"DAYS" help:"How long to keep per-day counts, such as 90d (default: forever)."`
	ChartSize           int      `placeholder:"N" help:"Entries on a chart (default: 100)."`
	CloseAfter          string   `placeholder:"TIME" help:"How long after its period a chart becomes final (default: 1h)."`
	RememberIDs         string   `name:"remember-ids" placeholder:"TIME" help:"How long an event's id is remembered (default: 1h)."`
	DayStart            string   `placeholder:"HH:MM" help:"The local time at which days begin (default: 00:00)."`
	RememberEvents      string   `placeholder:"TIME" help:"How long an event with an actor can be found again, for undo and deletion (default: 2d)."`
	MaxRememberedEvents int      `placeholder:"N" help:"The most such events to keep (default: 5000000)."`
	Aggregate           string   `placeholder:"FUNC" help:"count, or sum, max, min or last of each event's value (default: count)."`
	Order               string   `placeholder:"ORDER" help:"desc or asc (default: asc for min, else desc)."`
	Ties                string   `placeholder:"RULE" help:"id, or first for whichever reached the score first (default: first for max, min and last, else id)."`
	Season              []string `sep:"none" placeholder:"SEASON" help:"A named range of days, as NAME=FROM,TO with TO exclusive. Repeat it for more."`
	Formula             []string `sep:"none" placeholder:"FORMULA" help:"A ranking by an expression, as NAME=WINDOW,EXPRESSION. Repeat it for more."`
	Dimensions          []string `placeholder:"NAME" help:"Up to 4 attributes that an event may have, such as country,device."`
	Public              *bool    `help:"Serve the board's rankings without a token. --public=false overrides FILE."`

	IfMatch string `placeholder:"ETAG" help:"Replace the definition only if it still has this etag, from rankd board show."`
	Replace bool   `help:"Replace the definition of a board that exists. What is not given goes back to its default."`
	Discard bool   `help:"Like --replace, even if that loses counts or charts."`
}

func (*boardCreateCmd) Help() string {
	return `Examples:

	rankd board create views --timezone Asia/Seoul
	rankd board create posts --timezone UTC --windows day,week,7d,all \
	    --event view,cooldown=10m --event like=3,once
	rankd board create laps --timezone UTC --aggregate min --season spring=2025-03-01,2025-06-01
	rankd board create news --timezone UTC --windows all --dimensions country \
	    --formula 'front=all,score / pow(age_hours + 2, 1.8)'
	rankd board show posts --json > posts.json    # edit it, and then:
	rankd board create posts posts.json --replace`
}

func (c *boardCreateCmd) Run(ctx context.Context, b *client.Board) error {
	defer exitOnInterrupt(ctx)()
	def, err := c.buildDefinition()
	if err != nil {
		return err
	}
	var precondition api.Precondition
	switch {
	case c.IfMatch != "":
		precondition.IfMatch = `"` + strings.Trim(c.IfMatch, `"`) + `"`
	case !c.Replace && !c.Discard:
		precondition.IfNoneMatch = "*" // in case it is created after the check
		// A forgotten flag would otherwise re-weight a live board.
		switch _, err := b.Info(ctx); {
		case err == nil:
			return api.ErrConflict.New("board_exists", "board %q exists: add --replace to change its definition", c.Name)
		case !errors.Is(err, api.ErrNotFound):
			return err
		}
	}
	define := b.Define
	if c.Discard {
		define = b.Redefine
	}
	err = define(api.WithPrecondition(ctx, precondition), def)
	if errors.Is(err, api.ErrConflict) && strings.Contains(err.Error(), "discard") {
		return fmt.Errorf("%w\nOn the command line that is --discard", err)
	}
	if err != nil {
		return err
	}
	return c.printDefinition(ctx, b)
}

func (c *boardCreateCmd) buildDefinition() (def api.Definition, err error) {
	if c.File != "" {
		def, err = readDefinition(c.File)
		if err != nil {
			return def, err
		}
	}
	override(&def.Timezone, c.Timezone)
	override(&def.WeekStart, c.WeekStart)
	override(&def.Retain, c.Retain)
	override(&def.ChartSize, c.ChartSize)
	override(&def.CloseAfter, c.CloseAfter)
	override(&def.RememberIDs, c.RememberIDs)
	override(&def.DayStart, c.DayStart)
	override(&def.RememberEvents, c.RememberEvents)
	override(&def.MaxRememberedEvents, c.MaxRememberedEvents)
	override(&def.Aggregate, c.Aggregate)
	override(&def.Order, c.Order)
	override(&def.Ties, c.Ties)
	if def.Timezone == "" {
		return def, newFlagError("--timezone is required: name the zone in which the board's days begin, such as Asia/Seoul or UTC")
	}
	if len(c.Windows) > 0 {
		def.Windows = c.Windows
	}
	if len(c.Dimensions) > 0 {
		def.Dimensions = c.Dimensions
	}
	if c.Public != nil {
		def.Public = *c.Public
	}
	return def, cmp.Or(
		eventSyntax.override(&def.Events, c.Event),
		seasonSyntax.override(&def.Seasons, c.Season),
		formulaSyntax.override(&def.Formulas, c.Formula))
}

func override[T comparable](field *T, flag T) {
	if flag != *new(T) {
		*field = flag
	}
}

func readDefinition(path string) (api.Definition, error) {
	file, err := openInput(path)
	if err != nil {
		return api.Definition{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxDefinitionBytes))
	if err != nil {
		return api.Definition{}, err
	}
	def, err := api.ParseDefinition(text)
	if err != nil {
		return def, fmt.Errorf("%s: %w", path, err)
	}
	return def, nil
}
