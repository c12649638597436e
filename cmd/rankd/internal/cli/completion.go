package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
)

// Each script passes the words typed so far to "rankd complete", and offers file names when that prints nothing.
var completionScripts = map[string]string{
	"bash": `_rankd() {
  local words word line
  read -ra words <<< "${COMP_LINE:0:COMP_POINT}_"
  words[${#words[@]}-1]=${words[${#words[@]}-1]%_}
  word=${words[${#words[@]}-1]}
  COMPREPLY=()
  while IFS= read -r line; do
    COMPREPLY+=("${line#"${word%"$2"}"}")
  done < <("$1" complete -- "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _rankd rankd
`,
	"zsh": `#compdef rankd
_rankd() {
  local -a found
  found=(${(f)"$("${words[1]}" complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _rankd rankd
`,
	"fish": `function __rankd_complete
    set -l word (commandline -ct)
    set -l words (commandline -opc)
    set -e words[1]
    set -l found (rankd complete -- $words "$word" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$word"
    end
end
complete -c rankd -f -a '(__rankd_complete)'
`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return `Completes commands and flags, and the names of boards and windows from the running node. Add one of these to your shell's start-up file:

	source <(rankd completion bash)
	source <(rankd completion zsh)
	rankd completion fish | source`
}

func (c *completionCmd) Run() error {
	_, err := fmt.Print(completionScripts[c.Shell])
	return err
}

// completeCmd prints what could finish the last of its words, one to a line.
type completeCmd struct {
	Words []string `arg:"" optional:""`
	clientFlags
}

func (c *completeCmd) Run(ctx context.Context, parsed *kong.Context) error {
	if len(c.Words) == 0 {
		return nil
	}
	last := len(c.Words) - 1
	for _, choice := range c.listChoices(ctx, parsed.Model.Node, c.Words[:last], c.Words[last]) {
		if strings.HasPrefix(choice, c.Words[last]) {
			fmt.Fprintln(os.Stdout, choice)
		}
	}
	return nil
}

func (c *completeCmd) listChoices(ctx context.Context, node *kong.Node, before []string, word string) (choices []string) {
	var args []string
	var pendingFlag *kong.Flag // awaits its value
	for _, w := range before {
		child := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == w })
		switch {
		case pendingFlag != nil:
			if pendingFlag.Name == "server" {
				c.Server = strings.Split(w, ",")
			}
			pendingFlag = nil
		case strings.HasPrefix(w, "--server="):
			c.Server = strings.Split(strings.TrimPrefix(w, "--server="), ",")
		case len(w) > 1 && w[0] == '-':
			pendingFlag = findValueFlag(node, w)
		case child >= 0:
			node = node.Children[child]
		default:
			args = append(args, w)
		}
	}
	switch {
	case pendingFlag != nil:
		return c.listValues(ctx, pendingFlag.Value, args)
	case strings.HasPrefix(word, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			choices = append(choices, "--"+flag.Name)
		}
	case len(args) < len(node.Positional):
		return c.listValues(ctx, node.Positional[len(args)], args)
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				choices = append(choices, child.Name)
			}
		}
	}
	return choices
}

func findValueFlag(node *kong.Node, word string) *kong.Flag {
	for _, flag := range slices.Concat(node.AllFlags(false)...) {
		if (word == "--"+flag.Name || word == "-"+string(flag.Short)) && !flag.IsBool() {
			return flag
		}
	}
	return nil
}

func (c *completeCmd) listValues(ctx context.Context, value *kong.Value, args []string) (choices []string) {
	if value.Enum != "" {
		return slices.DeleteFunc(value.EnumSlice(), func(s string) bool { return s == "" })
	}
	if value.Name != "board" && value.Name != "window" {
		return nil
	}
	for _, b := range c.listBoards(ctx) {
		if value.Name == "board" {
			choices = append(choices, b.Name)
		} else if len(args) > 0 && b.Name == args[0] {
			choices = listWindows(b)
		}
	}
	// The shell puts these on the command line unquoted.
	return slices.DeleteFunc(choices, func(name string) bool { return api.CheckName(name) != nil })
}

// listBoards has a short timeout and ignores errors, because it blocks a shell prompt.
func (c *completeCmd) listBoards(ctx context.Context) []engine.Info {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	c.Retry = 0
	node, err := c.ProvideClient()
	if err != nil {
		return nil
	}
	boards, _ := node.Boards(engine.Local(ctx))
	return boards
}
