package httpd

import (
	"bytes"
	"context"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/engine/api"
)

// What a route may require besides the scopes that a token can be given.
const (
	scopeNone     api.Scope = "none"   // no token
	scopePublic   api.Scope = "public" // no token on a public board, and otherwise read
	scopeAnyToken api.Scope = "token"  // any valid token
	scopeRoot     api.Scope = "root"   // rootToken
)

// The built-in tokens. Their names are not valid for stored tokens.
var (
	rootToken = &api.Token{Name: "$RANKD_TOKEN", Scopes: api.ListScopes(), Boards: []string{api.AllBoards}}
	readToken = &api.Token{Name: "$RANKD_READ_TOKEN", Scopes: []api.Scope{api.ScopeRead}, Boards: []string{api.AllBoards}}
)

// builtinSecrets are the secrets of the built-in tokens. An empty one matches nothing.
type builtinSecrets struct{ root, read []byte }

func (s *builtinSecrets) isEmpty() bool { return len(s.root) == 0 && len(s.read) == 0 }

// SetTokens replaces [Options.Token] and [Options.ReadToken], for open streams and uploads too.
func (h *Handler) SetTokens(token, readToken string) {
	h.secrets.Store(&builtinSecrets{root: []byte(token), read: []byte(readToken)})
}

// Authenticate returns the built-in or stored token that has this secret, or
// nil if there is none. The token is shared and must not be changed.
func (h *Handler) Authenticate(ctx context.Context, secret string) (*api.Token, error) {
	if token := h.findBuiltinToken([]byte(secret)); token != nil {
		return token, nil
	}
	if len(h.secrets.Load().root) == 0 || !strings.HasPrefix(secret, engine.TokenPrefix) {
		return nil, nil
	}
	if err := h.waitForDB(ctx, nil); err != nil {
		return nil, err
	}
	return h.db.LookupToken(ctx, secret)
}

func (h *Handler) findBuiltinToken(secret []byte) *api.Token {
	switch secrets := h.secrets.Load(); {
	case len(secret) == 0:
	case subtle.ConstantTimeCompare(secret, secrets.root) == 1:
		return rootToken
	case subtle.ConstantTimeCompare(secret, secrets.read) == 1:
		return readToken
	}
	return nil
}

// getSecret returns the request's bearer token, or nothing.
func (c *call) getSecret() []byte {
	scheme, secret, _ := bytes.Cut(c.req.Header.Peek("Authorization"), []byte(" "))
	if !bytes.EqualFold(scheme, []byte("Bearer")) {
		return nil
	}
	return bytes.TrimLeft(secret, " ")
}

// authorize decides who the caller is, and refuses a request that needs more rights.
//
// Stored tokens and a board's public flag are replicated, so a write checks them
// with a linearizable read. A read checks this node's copy and, to save a second
// round trip to the leader, checks it again after its own read barrier: see [call.reauthorize].
func (c *call) authorize() error {
	isRead := c.route == nil || c.route.method == http.MethodGet
	err := c.checkAccess(isRead)
	if err != nil && isRead && c.isAccessReplicated {
		return c.checkAccess(false) // this node may not have applied a grant yet
	}
	return err
}

// reauthorize returns an error if the caller's right has been revoked since [call.authorize].
func (c *call) reauthorize() error {
	if !c.isAccessReplicated && c.secrets.Load() == c.checkedSecrets {
		return nil
	}
	previousName := c.getCallerName()
	err := c.checkAccess(true)
	if err == nil && c.getCallerName() != previousName {
		return api.ErrUnavailable.New("cancelled", "the board's public field or the node's tokens changed during the request: retry")
	}
	return err
}

// getCallerName returns "" if the call has no token.
func (c *call) getCallerName() string {
	if c.token == nil {
		return ""
	}
	return c.token.Name
}

// checkAccess sets c.token, or c.isAnonymous for a read of a public board.
func (c *call) checkAccess(isLocal bool) error {
	c.token, c.isAnonymous, c.checkedSecrets = nil, false, c.secrets.Load()
	scope := scopeAnyToken // a request needs a token to learn that it has no route
	if c.route != nil {
		scope = c.route.scope
	}
	isPublicRead := scope == scopePublic && !c.query.has(pDimension) && c.query.text[pLimit] != limitAll && !c.query.isPreview()

	if c.checkedSecrets.isEmpty() {
		refusal := checkLocalRequest(c.req)
		// A page from another origin can read a public board's responses, so it must not be root.
		if isPublicRead && (refusal != nil || isCrossOriginFetch(c.req.Header)) {
			if err := c.checkPublic(isLocal, refusal); err != nil || c.isAnonymous {
				return err
			}
		}
		c.token = rootToken
		return refusal
	}
	if scope == scopeNone {
		return nil
	}

	var refusal error
	if secret := c.getSecret(); len(secret) == 0 {
		refusal = errNoToken
	} else {
		token, err := c.findToken(secret, isLocal)
		if err != nil {
			return err
		}
		if scope == scopePublic {
			scope = api.ScopeRead
		}
		c.token = token
		refusal = c.checkScope(scope)
	}
	if refusal != nil && isPublicRead {
		return c.checkPublic(isLocal, refusal)
	}
	return refusal
}

func (c *call) findToken(secret []byte, isLocal bool) (*api.Token, error) {
	if token := c.findBuiltinToken(secret); token != nil {
		return token, nil
	}
	token, err := c.Authenticate(c.getAccessContext(isLocal), string(secret))
	if err == nil && token == nil {
		return nil, errUnknownToken
	}
	return token, err
}

// checkPublic makes the call anonymous if its board is public, and otherwise returns refusal.
func (c *call) checkPublic(isLocal bool, refusal error) error {
	isPublic, err := c.isPublicBoard(c.getAccessContext(isLocal), c.name)
	if err != nil {
		return err
	}
	if !isPublic {
		return refusal
	}
	c.token, c.isAnonymous = nil, true
	return nil
}

// getAccessContext returns the context for reading replicated rights, and records that they were needed.
func (c *call) getAccessContext(isLocal bool) context.Context {
	c.isAccessReplicated = true
	if isLocal {
		return api.Local(c.ctx)
	}
	return c.ctx
}

// checkScope refuses the call unless c.token has scope for its route. The refusal is the same whether or not the board exists.
func (c *call) checkScope(scope api.Scope) error {
	switch {
	case c.token == rootToken || scope == scopeAnyToken:
		return nil
	case scope == scopeRoot:
		return newProblem(http.StatusForbidden, "forbidden", "%s %s needs RANKD_TOKEN", c.route.method, c.route.path)
	case c.route.hasBoard && !c.token.Allows(scope, c.name):
		return newProblem(http.StatusForbidden, "forbidden", "token %q lacks the scope %s on board %s", c.token.Name, scope, api.Quote(c.name))
	case !c.route.hasBoard && scope == api.ScopeAdmin && !c.token.Allows(scope, api.AllBoards):
		return newProblem(http.StatusForbidden, "forbidden", "token %q lacks the scope admin on all boards", c.token.Name)
	case !c.token.HasScope(scope):
		return newProblem(http.StatusForbidden, "forbidden", "token %q lacks the scope %s", c.token.Name, scope)
	}
	return nil
}

// isBoardAdmin reports whether the caller may see the hidden items of the route's board.
func (c *call) isBoardAdmin() bool {
	return c.token == rootToken || c.token != nil && c.token.Allows(api.ScopeAdmin, c.name)
}

var (
	errNoToken      = newUnauthorizedProblem("this server needs a token: send it as Authorization: Bearer TOKEN")
	errUnknownToken = newUnauthorizedProblem("the token is unknown or revoked")
)

func newUnauthorizedProblem(detail string) error {
	return newProblem(http.StatusUnauthorized, "unauthorized", "%s", detail).withHeader("Www-Authenticate", `Bearer realm="rankd"`)
}
