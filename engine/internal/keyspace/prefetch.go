package keyspace

import "github.com/rankd/rankd/engine/command"

// On a set that is too large for the CPU's caches, a command spends most of
// its time waiting for memory. A request knows its later commands, so it can
// wait for many members at once. This changes nothing but speed.

const (
	minPrefetchSetSize = 20_000 // members
	maxPrefetchRun     = 32
)

// getPrefetchMember returns the member that a command names, if it is one of those
// that clients send in long sequences.
func getPrefetchMember(cmd *command.Spec, args [][]byte) ([]byte, bool) {
	switch cmd.Name() {
	case "zincrby", "zadd":
		return args[len(args)-1], len(args) == 3
	case "zrank", "zrevrank", "zrem":
		return args[1], true
	}
	return nil, false
}

// prefetchedRun is a run of commands that prefetch has seen. Each command of a request has
// one reply, even if it is refused or deferred, so replies number the commands.
type prefetchedRun struct {
	from, to int
	ranks    []int // of their members, or -1; nil unless the whole run only reads
}

// getPrefetchedRank returns the rank of the current command's member, if prefetch has
// found it. The set may have expired, which the command must check.
func (c *call) getPrefetchedRank() (rank int, ok bool) {
	if c.prefetchedRun.ranks == nil {
		return 0, false
	}
	rank = c.prefetchedRun.ranks[c.replyCount-c.prefetchedRun.from]
	return rank, rank >= 0
}

// prefetch loads the members of the run of commands that starts with the
// current one and continues in rest.
func (c *call) prefetch(rest command.Reader) {
	c.prefetchedRun = prefetchedRun{from: c.replyCount, to: c.replyCount + 1}
	first, ok := getPrefetchMember(c.cmd, c.args)
	if !ok || !rest.More() {
		return
	}
	key, writes := c.args[0], c.cmd.Writes()
	id, ok := c.ks.keys.Find(key)
	if !ok {
		return
	}
	set := c.ks.entries.getBox(id).paged()
	if set == nil || set.Len() < minPrefetchSetSize {
		return
	}
	members := append(make([][]byte, 0, maxPrefetchRun), first)
	for buffer := make([][]byte, 0, 4); len(members) < maxPrefetchRun && rest.More(); {
		spec, args, err := rest.Next(buffer)
		if err != nil {
			break
		}
		if spec == nil {
			continue
		}
		member, ok := getPrefetchMember(spec, args)
		if !ok || string(args[0]) != string(key) {
			break
		}
		members, writes = append(members, member), writes || spec.Writes()
	}
	c.prefetchedRun.to = c.replyCount + len(members)
	switch {
	case len(members) == 1:
	case writes:
		set.Prefetch(members)
	default:
		c.prefetchedRun.ranks = make([]int, len(members))
		set.RankAll(members, c.prefetchedRun.ranks)
	}
}
