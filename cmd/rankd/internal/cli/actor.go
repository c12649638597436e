package cli

import (
	"context"
	"fmt"

	"github.com/rankd/rankd/httpd/client"
)

type actorCmd struct {
	Delete actorDeleteCmd `cmd:"" help:"Undo an actor's remembered, once and unique events, forget the actor, and lift any ban."`
	Ban    actorBanCmd    `cmd:"" help:"Delete an actor, and ignore its later events."`
}

func (*actorCmd) Help() string {
	return `Examples:

	rankd actor ban bot-17 --board posts
	rankd actor delete u42 --all-boards`
}

type actorFlags struct {
	Actor     string `arg:"" help:"The actor, as events name it."`
	Board     string `xor:"boards" required:"" placeholder:"BOARD" help:"The board."`
	AllBoards bool   `xor:"boards" required:"" help:"Every board, in one write."`
	clientFlags
}

// An actorStore is one board, or all of a node's.
type actorStore interface {
	DeleteActor(ctx context.Context, actor string) (undone int, err error)
	BanActor(ctx context.Context, actor string) (undone int, err error)
}

type (
	actorDeleteCmd struct{ actorFlags }
	actorBanCmd    struct{ actorFlags }
)

func (c *actorDeleteCmd) Run(ctx context.Context, node *client.Client) error {
	return c.removeActor(ctx, node, "Deleted", actorStore.DeleteActor)
}

func (c *actorBanCmd) Run(ctx context.Context, node *client.Client) error {
	return c.removeActor(ctx, node, "Banned", actorStore.BanActor)
}

func (f *actorFlags) removeActor(ctx context.Context, node *client.Client, verb string, remove func(actorStore, context.Context, string) (int, error)) error {
	var store actorStore = node.Board(f.Board)
	if f.AllBoards {
		store = node
	}
	undone, err := remove(store, ctx, f.Actor)
	if err != nil {
		return err
	}
	if f.JSON {
		return printJSON(map[string]int{"undone": undone})
	}
	_, err = fmt.Printf("%s %s, and undid %s.\n", verb, escapeControls(f.Actor), formatCount(undone, "event"))
	return err
}
