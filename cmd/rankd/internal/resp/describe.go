package resp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/command"
)

// INFO and COMMAND, which describe the server to clients.

// redisVersion is what clients choose their commands by. Valkey gives the same.
const redisVersion = "7.2.4"

// info calls every node a master, because every node takes writes.
func (c *conn) info(args [][]byte) {
	if err := c.checkAccess(c.srv.localCtx); errors.Is(err, errRevoked) {
		c.localReplies.addError(err.Error())
		return
	}
	s, keys := c.srv, ""
	if n, err := s.db.Do(s.localCtx, "DBSIZE"); err == nil && n != int64(0) {
		keys = fmt.Sprintf("db0:keys=%d\n", n)
	}
	isRequested := func(names ...string) bool {
		return slices.ContainsFunc(args, func(arg []byte) bool { return command.MatchKeyword(arg, names...) != "" })
	}
	var sections []string
	for _, section := range [][2]string{
		{"Server", fmt.Sprintf("redis_version:%s\nserver_name:rankd\nrankd_version:%s\nredis_mode:standalone\nuptime_in_seconds:%d\n",
			redisVersion, s.opt.Version, time.Since(s.started)/time.Second)},
		{"Clients", fmt.Sprintf("connected_clients:%d\nmaxclients:%d\n", s.conns.Len(), s.opt.MaxConnections)},
		{"Persistence", "loading:0\n"},
		{"Replication", "role:master\nconnected_slaves:0\n"},
		{"Cluster", "cluster_enabled:0\n"},
		{"Keyspace", keys},
	} {
		if len(args) == 0 || isRequested(section[0], "all", "default", "everything") {
			sections = append(sections, "# "+section[0]+"\n"+section[1])
		}
	}
	c.localReplies.addVerbatim(strings.ReplaceAll(strings.Join(sections, "\n"), "\n", "\r\n"))
}

// description is a command as COMMAND gives it.
type description struct {
	name              string
	arity             int
	flags             []string
	firstKey, lastKey int
}

func describeCommand(cmd *command.Spec) description {
	first, last, counted := cmd.KeyPositions()
	d := description{cmd.Name(), cmd.Arity(), []string{"readonly"}, first, last}
	if cmd.Writes() {
		d.flags[0] = "write"
	}
	if cmd.Grows() {
		d.flags = append(d.flags, "denyoom")
	}
	if counted {
		d.flags = append(d.flags, "movablekeys")
	}
	return d
}

func describeCommands() (all []description) {
	for cmd := range command.All() {
		if !strings.HasPrefix(cmd.Name(), "rankd.") { // these are for the Go client
			all = append(all, describeCommand(cmd))
		}
	}
	for _, cmd := range commands {
		all = append(all, description{name: cmd.name, arity: cmd.arity})
	}
	return all
}

// maxCommandInfoNames bounds the reply to COMMAND INFO.
const maxCommandInfoNames = 128

func (c *conn) commandInfo(args [][]byte) {
	all := describeCommands()
	switch {
	case len(args) <= 1:
		c.localReplies.beginArray(len(all))
		for _, d := range all {
			c.localReplies.addDescription(d)
		}
	case len(args) > 1+maxCommandInfoNames:
		c.localReplies.addError(fmt.Sprintf("ERR COMMAND INFO takes at most %d names", maxCommandInfoNames))
	default:
		c.localReplies.beginArray(len(args) - 1)
		for _, name := range args[1:] {
			if i := slices.IndexFunc(all, func(d description) bool { return command.IsKeyword(name, d.name) }); i >= 0 {
				c.localReplies.addDescription(all[i])
			} else {
				c.localReplies.addNull(nilString)
			}
		}
	}
}

func (e *encoder) addDescription(d description) {
	e.beginArray(10)
	e.addStrings(d.name)
	e.addInt(int64(d.arity))
	e.beginArray(len(d.flags))
	for _, flag := range d.flags {
		e.addStatus(flag)
	}
	e.addInt(int64(d.firstKey))
	e.addInt(int64(d.lastKey))
	e.addInt(int64(d.firstKey)) // the step between keys
	for range 4 {               // ACL categories, tips, key specifications and subcommands
		e.beginArray(0)
	}
}

func (c *conn) commandCount([][]byte) { c.localReplies.addInt(int64(len(describeCommands()))) }

func (c *conn) commandList([][]byte) {
	all := describeCommands()
	c.localReplies.beginArray(len(all))
	for _, d := range all {
		c.localReplies.addStrings(d.name)
	}
}

func (c *conn) commandDocs([][]byte) { c.localReplies.beginMap(0) }
