package keyspace

import "github.com/rankd/rankd/engine/command"

const lowFirst, highFirst = false, true

// A handler executes the current command of a call.
type handler func(*call) error

// handlersByName implements each row of package command's table.
var handlersByName = map[string]handler{
	"get":    (*call).get,
	"set":    (*call).set,
	"setnx":  (*call).setnx,
	"setex":  setWithTTL(seconds),
	"psetex": setWithTTL(milliseconds),
	"getex":  (*call).getex,
	"getdel": (*call).getdel,
	"mget":   (*call).mget,
	"incr":   increment(+1),
	"incrby": increment(+1),
	"decr":   increment(-1),
	"decrby": increment(-1),

	"del":      (*call).del,
	"unlink":   (*call).del,
	"exists":   (*call).exists,
	"type":     (*call).typeOf,
	"rename":   (*call).rename,
	"keys":     (*call).keys,
	"scan":     (*call).scan,
	"dbsize":   (*call).dbsize,
	"flushdb":  (*call).flush,
	"flushall": (*call).flush,

	"expire":      expire(seconds),
	"pexpire":     expire(milliseconds),
	"expireat":    expire(unixSeconds),
	"pexpireat":   expire(unixMilliseconds),
	"ttl":         timeToLive(seconds),
	"pttl":        timeToLive(milliseconds),
	"expiretime":  timeToLive(unixSeconds),
	"pexpiretime": timeToLive(unixMilliseconds),
	"persist":     (*call).persist,

	"lpush":  push(front),
	"rpush":  push(back),
	"lpop":   pop(front),
	"rpop":   pop(back),
	"llen":   (*call).llen,
	"lrange": (*call).lrange,
	"ltrim":  (*call).ltrim,

	"zadd":             zadd(false),
	"zincrby":          zadd(true),
	"zrem":             withSet((*call).zrem),
	"zcard":            withSet((*call).zcard),
	"zscore":           withSet((*call).zscore),
	"zmscore":          withSet((*call).zmscore),
	"zrank":            zrank(lowFirst),
	"zrevrank":         zrank(highFirst),
	"zrange":           listRange(anyAxis, lowFirst),
	"zrevrange":        listRange(byRank, highFirst),
	"zrangebyscore":    listRange(byScore, lowFirst),
	"zrevrangebyscore": listRange(byScore, highFirst),
	"zrangebylex":      listRange(byLex, lowFirst),
	"zrevrangebylex":   listRange(byLex, highFirst),
	"zrangestore":      (*call).zrangestore,
	"zcount":           countRange(byScore),
	"zlexcount":        countRange(byLex),
	"zremrangebyrank":  countRange(byRank),
	"zremrangebyscore": countRange(byScore),
	"zremrangebylex":   countRange(byLex),
	"zpopmin":          zpop(lowFirst),
	"zpopmax":          zpop(highFirst),
	"zmpop":            (*call).zmpop,
	"zrandmember":      (*call).zrandmember,
	"zscan":            (*call).zscan,
	"zunion":           combine(union),
	"zunionstore":      combine(union),
	"zinter":           combine(inter),
	"zinterstore":      combine(inter),
	"zintercard":       combine(interCard),
	"zdiff":            combine(diff),
	"zdiffstore":       combine(diff),

	"rankd.range":  (*call).replyScoredRange,
	"rankd.count":  countRange(anyAxis),
	"rankd.remove": countRange(anyAxis),
}

var handlersByOpcode = func() (handlers [256]handler) {
	for spec := range command.All() {
		handlers[spec.Opcode()] = handlersByName[spec.Name()]
	}
	return handlers
}()
