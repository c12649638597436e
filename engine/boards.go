package engine

import (
	"context"

	"github.com/rankd/rankd/engine/api"
)

// Board is a handle on the board of one name. Until [Board.Define] has made
// it, every other method returns [ErrNotFound]. Results may be shared between
// readers, and must not be changed.
type Board struct {
	db   *DB
	name string
}

// Board returns a handle, which costs nothing and creates nothing.
func (db *DB) Board(name string) *Board { return &Board{db, name} }

// Name is the name that the handle was made with.
func (b *Board) Name() string { return b.name }

// Boards lists every board, by name.
func (db *DB) Boards(ctx context.Context) ([]Info, error) {
	list, err := db.ListBoards(ctx, ListQuery{})
	return list.Boards, err
}

// ListBoards returns a page of the boards, by name. Its Next is the last name on the page.
func (db *DB) ListBoards(ctx context.Context, q ListQuery) (BoardList, error) {
	if q.Limit < 0 || q.Limit > api.MaxLimit {
		return BoardList{}, ErrInvalid.New("invalid_parameter", "limit %d must be from 1 to %d", q.Limit, api.MaxLimit)
	}
	st, err := db.read(ctx)
	if err != nil {
		return BoardList{}, err
	}
	return st.ListBoards(ctx, q, db.machine.Now())
}

// DeleteActor is [Board.DeleteActor] on every board, in one write.
func (db *DB) DeleteActor(ctx context.Context, actor string) (undone int, err error) {
	outcome, err := db.changeAllBoards(ctx, newDeleteActorEncoder(actor, false))
	return outcome.Undone, err
}

// BanActor is [Board.BanActor] on every board that exists, in one write.
func (db *DB) BanActor(ctx context.Context, actor string) (undone int, err error) {
	outcome, err := db.changeAllBoards(ctx, newDeleteActorEncoder(actor, true))
	return outcome.Undone, err
}
