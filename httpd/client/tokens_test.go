package client_test

import (
	"fmt"
	"testing"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd"
	"github.com/rankd/rankd/httpd/client"
)

func TestTokens(t *testing.T) {
	db, _ := newNodeWithBoard(t)
	n, ctx := newNode(t, db, httpd.Options{Token: "root"}), t.Context()
	root := connect(t, client.Options{Token: "root"}, n)
	secret, err := root.CreateToken(ctx, api.Token{Name: "app", Scopes: []api.Scope{api.ScopeRead}})
	must(t, err)
	app := connect(t, client.Options{Token: secret}, n)
	identity, err := app.WhoAmI(ctx)
	must(t, err)
	tokens, err := root.Tokens(ctx)
	must(t, err)
	if identity.Root || identity.Name != "app" || fmt.Sprint(tokens) != fmt.Sprint([]api.Token{identity.Token}) {
		t.Errorf("got %+v and %+v", identity, tokens)
	}
	var last error
	for _, last = range app.Board("b").Watch(ctx, engine.Query{}) {
		if last == nil {
			must(t, root.RevokeToken(ctx, "app"))
		}
	}
	assertKind(t, last, client.ErrDenied)
	assertKind(t, root.RevokeToken(ctx, "app"), engine.ErrNotFound)
}
