package engine

import (
	"context"
	"iter"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
	"github.com/rankd/rankd/engine/internal/state"
)

// read is the path of every read of a board.
func (b *Board) read[T any](ctx context.Context, attempt func(*board.Board, *board.Read) (T, error)) (result T, err error) {
	st, err := b.db.read(ctx)
	if err != nil {
		return result, err
	}
	return b.readState(ctx, st, b.db.machine.Now(), attempt)
}

func (b *Board) readState[T any](ctx context.Context, st *state.State, now int64, attempt func(*board.Board, *board.Read) (T, error)) (result T, err error) {
	err = st.Read(ctx, b.name, now, func(bd *board.Board, r *board.Read) (err error) {
		result, err = attempt(bd, r)
		return err
	})
	return result, err
}

// advanceAndRead first logs the work that is due, so that a chart which a
// reader sees as final stays so after a crash or on another member. If the log
// refuses, the read proceeds without that entry.
func (b *Board) advanceAndRead[T any](ctx context.Context, attempt func(*board.Board, *board.Read) (T, error)) (result T, err error) {
	st, err := b.db.read(ctx)
	if err != nil {
		return result, err
	}
	now := b.db.machine.Now()
	dueBy := max(now, st.Now())
	for !api.IsLocal(ctx) && st.Due(b.name) <= dueBy {
		if err := b.db.logTick(ctx, state.AdvanceOp(b.name)); err != nil {
			break
		}
		st = b.db.machine.State()
		dueBy = min(dueBy, st.Now()) // the leader's clock may be behind this one
	}
	return b.readState(ctx, st, now, attempt)
}

// Info returns the board's definition, with its defaults filled in.
func (b *Board) Info(ctx context.Context) (Info, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (Info, error) { return bd.Info(r.Now), nil })
}

// IsPublic returns the Public field of the board's definition, without the cost of [Board.Info].
func (b *Board) IsPublic(ctx context.Context) (bool, error) {
	return b.read(ctx, func(bd *board.Board, _ *board.Read) (bool, error) { return bd.IsPublic(), nil })
}

// Top returns a page of a ranking.
func (b *Board) Top(ctx context.Context, q Query) (*Page, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (*Page, error) { return bd.Top(r, q) })
}

// All yields a whole ranking as of one moment, whatever is written meanwhile.
// q must not choose a page. A refusal is the first and only element. The copy
// counts against the cache budget until the loop ends.
func (b *Board) All(ctx context.Context, q Query) iter.Seq2[Entry, error] {
	return b.readSnapshot(ctx, q, (*board.Snapshot).Entries)
}

// AllJSON is [Board.All] as JSON Lines, in chunks of whole lines. A chunk is valid until the next.
func (b *Board) AllJSON(ctx context.Context, q Query) iter.Seq2[[]byte, error] {
	return b.readSnapshot(ctx, q, (*board.Snapshot).JSONLines)
}

func (b *Board) readSnapshot[T any](ctx context.Context, q Query, iterate func(*board.Snapshot, func(T) bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		snapshot := new(board.Snapshot)
		defer b.releaseSnapshot(snapshot)
		_, err := b.read(ctx, func(bd *board.Board, r *board.Read) (struct{}, error) {
			return struct{}{}, bd.FillSnapshot(r, q, snapshot)
		})
		if err != nil {
			yield(*new(T), err)
			return
		}
		iterate(snapshot, func(element T) bool { return yield(element, nil) })
	}
}

func (b *Board) releaseSnapshot(snapshot *board.Snapshot) {
	snapshot.Unpin()
	// This fails only if the board or the database is gone, and its charges with it.
	_, _ = b.read(api.Local(context.Background()), func(bd *board.Board, _ *board.Read) (struct{}, error) {
		bd.Release(snapshot)
		return struct{}{}, nil
	})
}

// Item returns an item's standings. One that was never seen is an [ErrNotFound].
func (b *Board) Item(ctx context.Context, item string, q ItemQuery) (Item, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (Item, error) { return bd.Item(r, item, q) })
}

// Chart returns a page of the chart of one period or season.
func (b *Board) Chart(ctx context.Context, q ChartQuery) (Chart, error) {
	return b.advanceAndRead(ctx, func(bd *board.Board, r *board.Read) (Chart, error) { return bd.Chart(r, q) })
}

// History returns an item's score and chart rank in consecutive periods, newest first.
func (b *Board) History(ctx context.Context, item string, q HistoryQuery) (History, error) {
	return b.advanceAndRead(ctx, func(bd *board.Board, r *board.Read) (History, error) { return bd.History(r, item, q) })
}

// Counts returns a page of the per-day counts. Repeat it with its Next until that is empty.
func (b *Board) Counts(ctx context.Context, q CountsQuery) (Counts, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (Counts, error) { return bd.Counts(r, q) })
}

// Items lists or searches the board's items.
func (b *Board) Items(ctx context.Context, q ItemsQuery) (ItemList, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (ItemList, error) { return bd.Items(r, q) })
}

// Tags lists the tags in use, and how many items have each.
func (b *Board) Tags(ctx context.Context, q ListQuery) (TagList, error) {
	return b.read(ctx, func(bd *board.Board, r *board.Read) (TagList, error) { return bd.Tags(r, q) })
}

// DimensionValues lists the values of a dimension that have not expired.
func (b *Board) DimensionValues(ctx context.Context, dimension string, q ListQuery) (ValueList, error) {
	return b.advanceAndRead(ctx, func(bd *board.Board, r *board.Read) (ValueList, error) { return bd.DimensionValues(r, dimension, q) })
}

// Imports returns the position of each [Import] mark.
func (b *Board) Imports(ctx context.Context) (map[string]int64, error) {
	return b.read(ctx, func(bd *board.Board, _ *board.Read) (map[string]int64, error) { return bd.Imports(), nil })
}

// ImportHistory says where the board's events came from, so that an importer can tell which rows are new.
func (b *Board) ImportHistory(ctx context.Context, q ImportHistoryQuery) (ImportHistory, error) {
	return b.read(ctx, func(bd *board.Board, _ *board.Read) (ImportHistory, error) { return bd.ImportHistory(q) })
}
