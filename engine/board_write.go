package engine

import (
	"context"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/state"
)

// A changeEncoder appends a change to a board.
type changeEncoder = func(dst []byte, key board.Key) ([]byte, error)

func (b *Board) change(ctx context.Context, encode changeEncoder) (Outcome, error) {
	if err := api.CheckName(b.name); err != nil {
		return Outcome{}, err
	}
	return b.db.writeChange(ctx, state.KindBoard, b.name, encode)
}

// Define makes the board, or changes its definition. The same definition again
// changes nothing, so a program can call it at every start. A change that would
// lose data is an [ErrConflict]. It honours [api.WithPrecondition].
func (b *Board) Define(ctx context.Context, def Definition) error { return b.define(ctx, def, false) }

// Redefine is [Board.Define], but discards whatever the new definition does not keep.
func (b *Board) Redefine(ctx context.Context, def Definition) error { return b.define(ctx, def, true) }

func (b *Board) define(ctx context.Context, def Definition, discard bool) error {
	_, err := b.change(ctx, func(dst []byte, _ board.Key) ([]byte, error) {
		return board.EncodeDefine(dst, def, discard, api.PreconditionFrom(ctx))
	})
	return err
}

// Drop deletes the board and all that it holds. It honours [api.WithPrecondition].
func (b *Board) Drop(ctx context.Context) error {
	if err := api.CheckName(b.name); err != nil {
		return err
	}
	return b.db.logControlOp(ctx, state.Op{Kind: state.KindDrop, Board: b.name, Body: board.EncodePrecondition(nil, api.PreconditionFrom(ctx))})
}

// Record counts events, all and in order. One invalid event refuses them all.
func (b *Board) Record(ctx context.Context, events ...Event) (Outcome, error) {
	return b.RecordWith(ctx, RecordOptions{}, events...)
}

// RecordWith is [Board.Record] with options.
func (b *Board) RecordWith(ctx context.Context, options RecordOptions, events ...Event) (Outcome, error) {
	return b.record(ctx, options, func(dst []byte, key board.Key) ([]byte, error) { return board.EncodeEvents(dst, key, options, events) })
}

// RecordJSON is [Board.RecordWith] for one JSON event, an array of them, or
// JSON Lines. It keeps no reference to text.
func (b *Board) RecordJSON(ctx context.Context, options RecordOptions, text []byte) (Outcome, error) {
	return b.record(ctx, options, func(dst []byte, key board.Key) ([]byte, error) {
		return board.EncodeEventsJSON(dst, key, options, text)
	})
}

func (b *Board) record(ctx context.Context, options RecordOptions, encode changeEncoder) (Outcome, error) {
	if !options.ReturnRanks && options.Window != "" {
		return Outcome{}, ErrInvalid.New("invalid_parameter", "window %s chooses the standings to return, so it needs return=ranks", api.Quote(options.Window))
	}
	if !options.ReturnRanks {
		return b.change(ctx, encode)
	}
	// The window is checked first, so that its refusal means that nothing was applied.
	q := ItemQuery{Window: options.Window}
	if _, err := b.read(ctx, func(bd *board.Board, _ *board.Read) (struct{}, error) { return struct{}{}, bd.CheckItemQuery(q) }); err != nil {
		return Outcome{}, err
	}
	var ids []string
	outcome, err := b.change(ctx, func(dst []byte, key board.Key) ([]byte, error) {
		change, err := encode(dst, key)
		if err == nil {
			ids = board.ListItems(change[len(dst):])
		}
		return change, err
	})
	if err != nil {
		return outcome, err
	}
	outcome.Items, err = b.read(ctx, func(bd *board.Board, r *board.Read) ([]Item, error) { return bd.Standings(r, ids, q) })
	if err != nil {
		return outcome, ErrUnknown.New("outcome_unknown", "the events were applied, but their ranks could not be read (%v); retry with the same ids or key", err)
	}
	return outcome, nil
}

// Patch sets items' meta, tags, creation times or hidden flags, all or none. An item need not have had an event.
func (b *Board) Patch(ctx context.Context, patches ...Patch) error {
	_, err := b.change(ctx, func(dst []byte, _ board.Key) ([]byte, error) { return board.EncodePatches(dst, patches) })
	return err
}

// DeleteItem erases an item's id, counts, meta, tags and actors. It stays
// hidden, and ignores events, until a [Patch] sets Hidden to false.
func (b *Board) DeleteItem(ctx context.Context, item string) error {
	_, err := b.change(ctx, func(dst []byte, _ board.Key) ([]byte, error) { return board.EncodeDeleteItem(dst, item) })
	return err
}

func newDeleteActorEncoder(actor string, ban bool) changeEncoder {
	return func(dst []byte, key board.Key) ([]byte, error) { return board.EncodeDeleteActor(dst, key, actor, ban) }
}

// DeleteActor undoes an actor's once, unique and remembered events, says how
// many there were, forgets the actor, and lifts its ban.
func (b *Board) DeleteActor(ctx context.Context, actor string) (undone int, err error) {
	outcome, err := b.change(ctx, newDeleteActorEncoder(actor, false))
	return outcome.Undone, err
}

// BanActor is [Board.DeleteActor], after which the actor's events are ignored until it is deleted again.
func (b *Board) BanActor(ctx context.Context, actor string) (undone int, err error) {
	outcome, err := b.change(ctx, newDeleteActorEncoder(actor, true))
	return outcome.Undone, err
}

// DeleteDimensionValue erases one value of a dimension. Its events go on counting for their items.
func (b *Board) DeleteDimensionValue(ctx context.Context, dimension, value string) error {
	_, err := b.change(ctx, func(dst []byte, _ board.Key) ([]byte, error) {
		return board.EncodeDeleteDimensionValue(dst, dimension, value)
	})
	return err
}

// Reopen makes a window's final charts follow the counts again, from one local
// date up to but not including another.
func (b *Board) Reopen(ctx context.Context, window, from, to string) error {
	_, err := b.change(ctx, func(dst []byte, _ board.Key) ([]byte, error) { return board.EncodeReopen(dst, window, from, to) })
	return err
}
