package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" help:"Create a token, and print it once."`
	List   tokenListCmd   `cmd:"" help:"List the tokens, without their secrets."`
	Revoke tokenRevokeCmd `cmd:"" help:"Revoke a token at once, on every node."`
}

func (*tokenCmd) Help() string {
	return `Only the node's own RANKD_TOKEN manages tokens.

Examples:

	rankd token create shop --scopes read,write --boards 'shop.*' > shop.token
	rankd token create prometheus --scopes metrics
	rankd token revoke shop`
}

type tokenCreateCmd struct {
	Name   string      `arg:"" help:"A name by which to list and revoke it."`
	Scopes []api.Scope `required:"" placeholder:"SCOPE" help:"On boards: read, write, admin. On the node: keyspace, metrics, backup."`
	Boards []string    `placeholder:"PATTERN" help:"The boards that it reaches, where * matches any text (default: all)."`
	clientFlags
}

func (c *tokenCreateCmd) Run(ctx context.Context, node *client.Client) error {
	if c.Boards != nil && len(c.Boards) == 0 {
		return newFlagError("--boards is empty: name the boards, or omit it to allow all of them")
	}
	secret, err := node.CreateToken(ctx, api.Token{Name: c.Name, Scopes: c.Scopes, Boards: c.Boards})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]string{"token": secret})
	}
	_, err = fmt.Println(escapeControls(secret))
	return err
}

type tokenListCmd struct{ clientFlags }

func (c *tokenListCmd) Run(ctx context.Context, node *client.Client) error {
	tokens, err := node.Tokens(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"tokens": tokens})
	}
	var t table
	t.addTextColumns("NAME", "SCOPES", "BOARDS", "CREATED")
	for _, token := range tokens {
		scopes := make([]string, len(token.Scopes))
		for i, scope := range token.Scopes {
			scopes[i] = string(scope)
		}
		t.addRow(token.Name, strings.Join(scopes, ","), cmp.Or(strings.Join(token.Boards, ","), "*"), token.CreatedAt.Format(time.RFC3339))
	}
	return t.print(os.Stdout)
}

type tokenRevokeCmd struct {
	Name string `arg:"" help:"The token's name."`
	clientFlags
}

func (c *tokenRevokeCmd) Run(ctx context.Context, node *client.Client) error {
	if err := node.RevokeToken(ctx, c.Name); err != nil {
		return err
	}
	return c.printResult("revoked", c.Name)
}
