package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

// Store is one side of a migration.
type Store interface {
	// run returns a reply for each command, in RESP2's shapes: nil, an int64,
	// a string, an []any, or an error that affected only that command.
	run(ctx context.Context, commands [][]string) ([]any, error)
	isBinarySafe() bool
}

// RedisStore is a server that speaks the Redis protocol. The client is redigo because
// go-redis adds 16 MB to the binary, and 5 MB to the resident memory of every server.
type RedisStore struct {
	pool          redis.Pool
	host          string
	isDestination bool
}

const redisTimeout = time.Minute

var databasePath = regexp.MustCompile(`^(/\d*)?$`)

// OpenRedis connects lazily to a redis:// or rediss:// URL. A destination
// gets transactions, and no retries that could repeat a write.
func OpenRedis(address string, isDestination bool) (*RedisStore, error) {
	parsed, err := url.Parse(address) // err is not shown, since it may contain a password
	if err != nil || parsed.Scheme != "redis" && parsed.Scheme != "rediss" ||
		parsed.Opaque != "" || parsed.RawQuery != "" || !databasePath.MatchString(parsed.Path) {
		return nil, api.ErrInvalid.New("bad_flag", "the address is not a URL of the form redis://user:password@host:6379/0, or rediss:// for TLS")
	}
	dial := func(ctx context.Context) (redis.Conn, error) {
		return redis.DialURLContext(ctx, address, redis.DialReadTimeout(redisTimeout), redis.DialWriteTimeout(redisTimeout))
	}
	return &RedisStore{redis.Pool{DialContext: dial, MaxIdle: 1}, parsed.Host, isDestination}, nil
}

func (*RedisStore) isBinarySafe() bool { return true }

func (s *RedisStore) run(ctx context.Context, commands [][]string) ([]any, error) {
	send := s.sendPipeline
	if s.isDestination {
		send = s.sendTransaction
	}
	replies, err := send(ctx, commands)
	if err != nil && !s.isDestination { // the source may have closed an idle connection
		replies, err = send(ctx, commands)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case isAuthError(err):
		return nil, errors.Join(client.ErrDenied, errors.New(s.host+": "+err.Error()))
	case err != nil:
		return nil, api.ErrUnavailable.New("unreachable", "no answer from %s: %v", s.host, err)
	}
	return replies, nil
}

// sendPipeline fails if the connection does, or if the server demands a password.
func (s *RedisStore) sendPipeline(ctx context.Context, commands [][]string) ([]any, error) {
	conn, err := s.pool.GetContext(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, command := range commands {
		if err := conn.Send(command[0], redis.Args{}.AddFlat(command[1:])...); err != nil {
			return nil, err
		}
	}
	replies, err := redis.Values(redis.DoContext(conn, ctx, "")) // an empty command receives every pending reply
	for _, reply := range replies {
		if failure, hasFailed := reply.(error); hasFailed && isAuthError(failure) {
			return nil, failure
		}
	}
	convertBulkStrings(replies)
	return replies, err
}

// sendTransaction gives each command the error of EXEC, if that fails and the command has no error of its own.
func (s *RedisStore) sendTransaction(ctx context.Context, commands [][]string) ([]any, error) {
	replies, err := s.sendPipeline(ctx, slices.Concat([][]string{{"MULTI"}}, commands, [][]string{{"EXEC"}}))
	if err != nil {
		return nil, err
	}
	replies, execReply := replies[1:len(replies)-1], replies[len(replies)-1]
	if results, isArray := execReply.([]any); isArray && len(results) == len(commands) {
		return results, nil
	}
	for i, reply := range replies {
		if _, hasFailed := reply.(error); !hasFailed {
			replies[i] = fmt.Errorf("%v", execReply)
		}
	}
	return replies, nil
}

func isAuthError(err error) bool {
	reply, _ := errors.AsType[redis.Error](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return code == "NOAUTH" || code == "WRONGPASS"
}

// convertBulkStrings replaces each []byte in replies with a string, at any depth.
func convertBulkStrings(replies []any) {
	for i, reply := range replies {
		switch reply := reply.(type) {
		case []byte:
			replies[i] = string(reply)
		case []any:
			convertBulkStrings(reply)
		}
	}
}

// HTTPStore is a rankd node's HTTP port, which carries only UTF-8.
type HTTPStore struct{ *client.Client }

func (HTTPStore) isBinarySafe() bool { return false }

func (s HTTPStore) run(ctx context.Context, commands [][]string) ([]any, error) {
	encoded := make([][][]byte, len(commands))
	for i, command := range commands {
		encoded[i] = make([][]byte, len(command))
		for j := range command {
			encoded[i][j] = []byte(command[j])
		}
	}
	results, err := s.Exec(ctx, encoded)
	replies := make([]any, len(results))
	for i, result := range results {
		replies[i] = result.Value()
	}
	return replies, err
}
