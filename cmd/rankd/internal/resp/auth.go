package resp

import (
	"context"
	"errors"

	"github.com/rankd/rankd/engine/api"
)

//nolint:staticcheck // the texts are Redis's
var (
	errNoAuth    = errors.New("NOAUTH Authentication required.")
	errWrongPass = errors.New("WRONGPASS invalid username-password pair or user is disabled.")
)

var (
	errNoScope = errors.New("WRONGPASS the token lacks the scope keyspace")
	// redis-py takes NOAUTH for a lost connection, and would resend the pipeline.
	errRevoked = errors.New("NOPERM the token of this connection has been revoked")
)

func (c *conn) auth(args [][]byte) {
	user := []byte("default")
	if len(args) == 2 {
		user = args[0]
	}
	switch {
	case len(args) > 2:
		c.localReplies.addError("ERR syntax error")
	case len(args) == 1 && c.srv.opt.Authenticate == nil:
		c.localReplies.addError("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	case c.authenticate(user, args[len(args)-1]):
		c.localReplies.addStatus("OK")
	}
}

// authenticate makes password the connection's secret, or else replies with an error and returns false.
func (c *conn) authenticate(user, password []byte) bool {
	err := errWrongPass
	if string(user) == "default" {
		err = c.srv.checkSecret(c.srv.ctx, string(password))
	}
	switch {
	case err == nil:
		c.secret, c.parser.unauthenticated = string(password), false
	case isAccessDenied(err):
		c.localReplies.addError(err.Error())
	case c.parser.unauthenticated: // so nothing that follows is applied
		c.localReplies.addError(codeTryAgain + err.Error())
	default:
		c.localReplies.addError(codeTryAgainEach + err.Error())
	}
	return err == nil
}

// checkAccess returns errRevoked if the connection's secret no longer grants the keyspace.
func (c *conn) checkAccess(ctx context.Context) error {
	err := c.srv.checkSecret(ctx, c.secret)
	if isAccessDenied(err) {
		return errRevoked
	}
	return err
}

// checkSecret returns nil, errWrongPass, errNoScope, or an [api.ErrUnavailable] if tokens cannot be read.
func (s *Server) checkSecret(ctx context.Context, secret string) error {
	if s.opt.Authenticate == nil {
		return nil
	}
	token, err := s.opt.Authenticate(ctx, secret)
	switch {
	case err != nil:
		return api.ErrUnavailable.New("unavailable", "cannot check the token: %v", err)
	case token == nil:
		return errWrongPass
	case !token.HasScope(api.ScopeKeyspace):
		return errNoScope
	}
	return nil
}

func isAccessDenied(err error) bool {
	return errors.Is(err, errWrongPass) || errors.Is(err, errNoScope)
}
