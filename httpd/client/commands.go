package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/command"
)

// result is one command's response.
type result struct {
	Result any
	Error  *string
}

// Set returns a handle on a sorted set, and creates nothing. Its key and members must be UTF-8.
func (c *Client) Set(key string) *command.Set { return command.NewSet(c, key) }

// Batch returns an empty transaction, which runs as one request.
func (c *Client) Batch() *command.Batch { return command.NewBatch(c) }

// Run is Exec for commands that are already encoded. It stops at the first transaction boundary.
func (c *Client) Run(ctx context.Context, b *command.Request) ([]command.Reply, error) {
	return c.Exec(ctx, b.Commands())
}

// Do runs one Redis command, given as strings, byte slices and numbers. It
// returns nil, an int64, a string or an []any of these. JSON carries only
// UTF-8, so binary keys and members need the Redis port.
func (c *Client) Do(ctx context.Context, args ...any) (any, error) {
	argv, err := command.Args(args...)
	if err != nil {
		return nil, err
	}
	response, err := c.fetch[result](ctx, newCommandRequest(ctx, toStrings(argv), argv))
	return convertIntegers(response.Result), err
}

// Exec runs Redis commands as one transaction, and returns a reply for each.
// The replies' kinds are those of [command.ReplyOf].
func (c *Client) Exec(ctx context.Context, commands [][][]byte) ([]command.Reply, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	body := make([][]string, len(commands))
	for i, args := range commands {
		body[i] = toStrings(args)
	}
	response, err := c.fetch[struct{ Results []result }](ctx, newCommandRequest(ctx, body, commands...))
	if err != nil {
		return nil, err
	}
	if len(response.Results) != len(commands) {
		return nil, fmt.Errorf("%d commands got %d results", len(commands), len(response.Results))
	}
	replies := make([]command.Reply, len(commands))
	for i, r := range response.Results {
		if r.Error != nil {
			r.Result = errors.New(*r.Error)
		}
		replies[i] = command.ReplyOf(convertIntegers(r.Result))
	}
	return replies, nil
}

// newCommandRequest gives commands that only read no key, which would make the server log them.
func newCommandRequest(ctx context.Context, body any, commands ...[][]byte) request {
	r := newReadRequest(ctx, "/v1/commands", nil)
	r.method = http.MethodPost
	r.body, _ = encodeJSON(body) // strings cannot fail
	r.isReadOnly = api.KeyFrom(ctx) == "" && !slices.ContainsFunc(commands, func(args [][]byte) bool {
		spec, err := command.Lookup(args)
		return err != nil || spec.Writes()
	})
	return r
}

func toStrings(args [][]byte) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = string(arg)
	}
	return texts
}

// convertIntegers turns a reply's JSON numbers, which are all whole, into int64.
func convertIntegers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
	case []any:
		for i := range v {
			v[i] = convertIntegers(v[i])
		}
	}
	return value
}
