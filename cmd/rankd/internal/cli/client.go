package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankd/rankd/cmd/rankd/internal/server"
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

// clientFlags holds the flags of every command that talks to a running node. Embed it.
type clientFlags struct {
	Server    []string      `default:"http://127.0.0.1:7379" placeholder:"URL" group:"Connection" help:"The node's address, or those of a cluster's nodes with commas between (default: ${default})."`
	Token     string        `env:"-" xor:"token" placeholder:"TOKEN" group:"Connection" help:"The token (default: $RANKD_TOKEN, else $RANKD_READ_TOKEN). Prefer the environment or a file, which other users can't see."`
	TokenFile string        `env:"-" xor:"token" placeholder:"FILE" group:"Connection" help:"A file that holds it (default: $RANKD_TOKEN_FILE, else $RANKD_READ_TOKEN_FILE)."`
	Retry     time.Duration `default:"5s" placeholder:"TIME" group:"Connection" help:"How long to retry when no node responds (default: ${default})."`
	JSON      bool          `name:"json" help:"Print JSON, for scripts."`
}

// ProvideClient is how the parser supplies the client that a command's Run takes.
// The client connects lazily, and needs no closing in a process that is about to exit.
func (f *clientFlags) ProvideClient() (*client.Client, error) {
	token, err := f.loadToken()
	if err != nil {
		return nil, err
	}
	opt := client.Options{Token: token, RetryFor: f.Retry}
	if f.Retry == 0 {
		opt.RetryFor = -1
	}
	return client.New(f.Server, &opt)
}

// loadToken returns the token from the first source that is set, or "".
func (f *clientFlags) loadToken() (string, error) {
	for _, source := range []struct{ token, file string }{
		{f.Token, f.TokenFile},
		{os.Getenv("RANKD_TOKEN"), os.Getenv("RANKD_TOKEN_FILE")},
		{os.Getenv("RANKD_READ_TOKEN"), os.Getenv("RANKD_READ_TOKEN_FILE")},
	} {
		if source.token != "" {
			return source.token, nil
		}
		if source.file != "" {
			return server.LoadToken("--token", "", source.file)
		}
	}
	return "", nil
}

// boardFlags is the first argument and the flags of a command on one board. Embed it.
type boardFlags struct {
	Name string `arg:"" name:"board" help:"The board's name."`
	clientFlags
}

// ProvideBoard is how the parser supplies the board that a command's Run takes.
func (f *boardFlags) ProvideBoard() (*client.Board, error) {
	c, err := f.ProvideClient()
	if err != nil {
		return nil, err
	}
	return c.Board(f.Name), nil
}

// printJSON writes v to standard output as one line.
func printJSON(v any) error { return json.NewEncoder(os.Stdout).Encode(v) }

// readFlags select the consistency of a read.
type readFlags struct {
	Consistency string `enum:",local" default:"" placeholder:"local" group:"Connection" help:"Read the node's own copy, which works without a quorum but may be stale."`
}

func (f *readFlags) apply(ctx context.Context) context.Context {
	if f.Consistency != "" {
		return api.Local(ctx)
	}
	return ctx
}

// A positiveInt is a flag that rejects 0, so that 0 means that it was not given.
type positiveInt int

func (n *positiveInt) UnmarshalText(text []byte) error {
	value, err := strconv.Atoi(string(text))
	if err != nil || value < 1 {
		return fmt.Errorf("%q is not a whole number from 1", text)
	}
	*n = positiveInt(value)
	return nil
}

// printResult confirms a write, as {"dropped": "posts"} or as "Dropped posts."
func (f *clientFlags) printResult(verb, object string) error {
	if f.JSON {
		return printJSON(map[string]string{verb: object})
	}
	_, err := fmt.Printf("%s %s.\n", strings.ToUpper(verb[:1])+verb[1:], escapeControls(object))
	return err
}
