package resp

import (
	"errors"
	"strings"
	"time"

	"github.com/rankd/rankd/engine"
)

// No reply may cause a client with default settings to resend a command that was applied.
//
//	client             resends by itself
//	go-redis           a whole pipeline, if its first reply starts with "TRYAGAIN ", or after
//	                   a closed connection or a read timeout (5 s; 3 s in older releases)
//	redis-py           a whole pipeline, after a closed connection or a timeout (5 s; none before 8.0)
//	ioredis, Lettuce   unanswered commands, after a closed connection
//	node-redis, Jedis  nothing that it has sent
//
// So a failure is an error reply, never a closed connection. And because RESP does not
// mark where a pipeline ends, "TRYAGAIN " is sent only where no other command can follow.
const (
	codeTryAgain     = "TRYAGAIN "      // not applied, and alone
	codeTryAgainEach = "TRYAGAIN_EACH " // not applied, but others of its pipeline may have been
	codeUnknown      = "UNKNOWN "       // may have been applied
	codeApplied      = "APPLIED "       // applied, and its reply was dropped
)

// maxLoneCommandSize is below TCP's minimum segment size. Had a command of this size
// been the first of a pipeline, part of the next would have arrived with it.
const maxLoneCommandSize = 512

// A long pipeline is several requests, and each could wait seconds for a leader. The
// client would time out and resend, and the rest of the first copy could still be applied.
// So after a request has taken longer than failFastPeriod to fail, pipelined commands
// are refused without waiting, for failFastPeriod.
const failFastPeriod = 250 * time.Millisecond

// replyTimeout is below the default timeout of the clients that resend after one. A write can wait
// longer, for a leader, the disk or a long command, so those clients get an error reply first.
const replyTimeout = 2500 * time.Millisecond

// needsReplyTimeout reports whether a late reply to c.joined could make the client resend a write.
// Z*STORE is exempt, because it can take longer than replyTimeout on a healthy node.
func (c *conn) needsReplyTimeout(now time.Time) bool {
	resendsOnTimeout := strings.HasPrefix(c.libName, "go-redis") || strings.HasPrefix(c.libName, "redis-py")
	return resendsOnTimeout && now.Sub(c.lastWriteAt) < replyTimeout && !c.joined.CopiesValues()
}

var (
	errPipelineInterrupted = engine.ErrUnavailable.New("pipeline_interrupted", "an earlier command of the pipeline timed out")
	errBuffersFull         = engine.ErrUnavailable.New("buffers_full", "the server's buffers for large commands and replies are full")
	errReplyDropped        = errors.New("the command was applied, but the server's buffers for large replies are full")
)

// isLoneCommand reports whether the one pending command is all that the client has in flight.
func (c *conn) isLoneCommand() bool {
	return len(c.pending) == 1 && c.size == len(c.in) && c.size <= maxLoneCommandSize && len(c.ahead) == 0
}

// encodeFailure encodes err as the reply to t.
func (c *conn) encodeFailure(t *transaction, err error) {
	var prefix string
	switch notApplied := errors.Is(err, engine.ErrUnavailable) || !t.request.Writes(); {
	case errors.Is(err, errRevoked): // it has its own code
	case errors.Is(err, engine.ErrFull):
		prefix = "OOM command not allowed: "
	case errors.Is(err, engine.ErrTooLarge), errors.Is(err, engine.ErrInvalid):
		prefix = "ERR "
	case errors.Is(err, errReplyDropped):
		prefix = codeApplied
	case !notApplied:
		prefix = codeUnknown
	case t.exec || c.isLoneCommand(): // the reply to EXEC is never a pipeline's first
		prefix = codeTryAgain
	default:
		prefix = codeTryAgainEach
	}
	c.encodeLocalReplies(t.localOffset)
	c.out.addError(prefix + err.Error())
}
