package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankd/rankd/engine/command"
)

// localCommand is a command on the connection or the server, not on the keyspace.
type localCommand struct {
	name        string
	arity       int // as in the keyspace's table
	flags       flags
	run         func(c *conn, args [][]byte) // appends one reply to c.localReplies
	subcommands []localCommand               // chosen by the first argument
}

type flags uint8

const (
	noAuth     flags = 1 << iota // needs no AUTH
	immediate                    // is not queued by MULTI
	needsFlush                   // must see the commands before it
)

// commands is set in init because COMMAND, which is in it, lists it.
var commands []localCommand

func init() {
	commands = []localCommand{
		{name: "multi", arity: 1, flags: immediate, run: (*conn).beginMulti},
		{name: "exec", arity: 1, flags: immediate, run: (*conn).exec},
		{name: "discard", arity: 1, flags: immediate, run: (*conn).discard},
		{name: "hello", arity: -1, flags: noAuth, run: (*conn).hello},
		{name: "auth", arity: -2, flags: noAuth, run: (*conn).auth},
		{name: "quit", arity: -1, flags: noAuth | immediate, run: (*conn).quit},
		{name: "ping", arity: -1, run: (*conn).ping},
		{name: "echo", arity: 2, run: (*conn).ping},
		{name: "select", arity: 2, run: (*conn).selectDB},
		{name: "readonly", arity: 1, run: (*conn).readOnly},
		{name: "time", arity: 1, run: (*conn).time},
		{name: "info", arity: -1, flags: needsFlush, run: (*conn).info},
		{name: "client", arity: -2, subcommands: []localCommand{
			{name: "client|id", arity: 2, run: (*conn).clientID},
			{name: "client|info", arity: 2, run: (*conn).clientInfo},
			{name: "client|getname", arity: 2, run: (*conn).getName},
			{name: "client|setname", arity: 3, run: (*conn).setName},
			{name: "client|setinfo", arity: 4, run: (*conn).setInfo},
			{name: "client|capa", arity: -3, run: (*conn).replyOK},
		}},
		{name: "command", arity: -1, run: (*conn).commandInfo, subcommands: []localCommand{
			{name: "command|info", arity: -2, run: (*conn).commandInfo},
			{name: "command|count", arity: 2, run: (*conn).commandCount},
			{name: "command|list", arity: 2, run: (*conn).commandList},
			{name: "command|docs", arity: -2, run: (*conn).commandDocs},
		}},
	}
}

func findCommand(name []byte) *localCommand {
	if len(name) == 0 || name[0]|0x20 == 'z' { // the most frequent case
		return nil
	}
	for i := range commands {
		if command.IsKeyword(name, commands[i].name) {
			return &commands[i]
		}
	}
	return nil
}

// resolve picks the subcommand, if there is one, and checks the arity.
func (cmd *localCommand) resolve(args [][]byte) (*localCommand, error) {
	if cmd.subcommands != nil && len(args) > 1 {
		i := slices.IndexFunc(cmd.subcommands, func(sub localCommand) bool { return command.IsKeyword(args[1], sub.name[len(cmd.name)+1:]) })
		if i < 0 {
			return cmd, fmt.Errorf("ERR unknown subcommand '%s'. Try %s HELP.", command.Excerpt(args[1]), strings.ToUpper(cmd.name)) //nolint:staticcheck // Redis's text
		}
		cmd = &cmd.subcommands[i]
	}
	if len(args) != cmd.arity && (cmd.arity > 0 || len(args) < -cmd.arity) {
		return cmd, command.NewArityError(cmd.name)
	}
	return cmd, nil
}

const errBadName = "ERR Client names cannot contain spaces, newlines or special characters."

func (c *conn) replyOK([][]byte) { c.localReplies.addStatus("OK") }

func (c *conn) quit([][]byte) {
	c.localReplies.addStatus("OK")
	c.done = true
}

func (c *conn) readOnly([][]byte) {
	c.local = true
	c.localReplies.addStatus("OK")
}

func (c *conn) ping(args [][]byte) {
	switch len(args) {
	case 0:
		c.localReplies.addStatus("PONG")
	case 1:
		c.localReplies.addBytes(args[0])
	default:
		c.localReplies.addError(command.NewArityError("ping").Error())
	}
}

func (c *conn) selectDB(args [][]byte) {
	switch n, ok := command.ParseInt(args[0]); {
	case !ok:
		c.localReplies.addError("ERR value is not an integer or out of range")
	case n != int64(int32(n)):
		c.localReplies.addError("ERR value is out of range, value must between -2147483648 and 2147483647")
	case n != 0:
		c.localReplies.addError("ERR DB index is out of range")
	default:
		c.localReplies.addStatus("OK")
	}
}

func (c *conn) time([][]byte) {
	now := c.srv.db.Now()
	c.localReplies.beginArray(2)
	c.localReplies.addStrings(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
}

func (c *conn) hello(args [][]byte) {
	resp3, name := c.localReplies.resp3, []byte(c.name)
	if len(args) > 0 {
		version, ok := command.ParseInt(args[0])
		if !ok {
			c.localReplies.addError("ERR Protocol version is not an integer or out of range")
			return
		}
		if version != 2 && version != 3 {
			c.localReplies.addError("NOPROTO unsupported protocol version")
			return
		}
		resp3, args = version == 3, args[1:]
	}
	var credentials [][]byte
	for len(args) > 0 {
		switch {
		case command.IsKeyword(args[0], "auth") && len(args) > 2:
			credentials, args = args[1:3], args[3:]
		case command.IsKeyword(args[0], "setname") && len(args) > 1:
			name, args = args[1], args[2:]
			if !isLabel(name) {
				c.localReplies.addError(errBadName)
				return
			}
		default:
			c.localReplies.addError("ERR Syntax error in HELLO option '" + command.Excerpt(args[0]) + "'")
			return
		}
	}
	if credentials != nil && !c.authenticate(credentials[0], credentials[1]) {
		return
	}
	if c.parser.unauthenticated {
		c.localReplies.addError("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
		return
	}
	c.localReplies.resp3, c.name = resp3, string(name)
	c.localReplies.beginMap(7)
	c.localReplies.addStrings("server", "rankd", "version", redisVersion, "proto")
	c.localReplies.addInt(c.getProtocolVersion())
	c.localReplies.addStrings("id")
	c.localReplies.addInt(c.id)
	c.localReplies.addStrings("mode", "standalone", "role", "master", "modules")
	c.localReplies.beginArray(0)
}

func (c *conn) getProtocolVersion() int64 {
	if c.localReplies.resp3 {
		return 3
	}
	return 2
}

// maxLabel bounds what a client can make the server remember about it.
const maxLabel = 1024

func isLabel(b []byte) bool {
	return len(b) <= maxLabel && !bytes.ContainsFunc(b, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (c *conn) clientID([][]byte) { c.localReplies.addInt(c.id) }

func (c *conn) clientInfo([][]byte) {
	c.localReplies.addVerbatim(fmt.Sprintf("id=%d addr=%s laddr=%s name=%s db=0 user=default resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), c.name, c.getProtocolVersion(), c.libName, c.libVersion))
}

func (c *conn) getName([][]byte) {
	if c.name == "" {
		c.localReplies.addNull(nilString)
	} else {
		c.localReplies.addStrings(c.name)
	}
}

func (c *conn) setName(args [][]byte) {
	if !isLabel(args[1]) {
		c.localReplies.addError(errBadName)
		return
	}
	c.name = string(args[1])
	c.localReplies.addStatus("OK")
}

func (c *conn) setInfo(args [][]byte) {
	field := &c.libName
	if command.IsKeyword(args[1], "lib-ver") {
		field = &c.libVersion
	} else if !command.IsKeyword(args[1], "lib-name") {
		c.localReplies.addError("ERR Unrecognized option '" + command.Excerpt(args[1]) + "'")
		return
	}
	if !isLabel(args[2]) {
		c.localReplies.addError("ERR " + string(args[1]) + " cannot contain spaces, newlines or special characters.")
		return
	}
	*field = string(args[2])
	c.localReplies.addStatus("OK")
}
