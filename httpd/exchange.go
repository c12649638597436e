package httpd

import (
	"context"
	"io"
	"net/http"
)

// Exchange is one request and its response, in terms that any HTTP server can
// supply. After [Exchange.Release] it may be used again, which saves allocation.
type Exchange struct {
	Request  Request
	Response Response
	// Abort makes the client's pending and later I/O fail. It is called, from
	// another goroutine and never after Release, when a stalled client's
	// large buffer is evicted from the budget. It must not block.
	Abort func()

	call call
}

// Request is an HTTP request.
type Request struct {
	Method string
	Target string // the path and query as they were sent, not decoded
	Header Header
	Length int64 // of Body; negative if unknown
	Body   io.Reader
}

// Header looks up a request's headers, Host included.
type Header interface {
	// Peek returns the first value of the header with this canonical name, or nothing.
	// The handler neither keeps nor changes it.
	Peek(name string) []byte
}

// Response is the result of a [Request]. For HEAD it is the response to GET, and the server leaves out the body.
type Response struct {
	Status      int
	ContentType string // empty if there is no body
	Header      []Field
	Body        []byte // shared: do not change it, or keep it past Release
	// Stream, unless nil, writes the body. If it fails, the server must abort
	// the connection, so that the client detects the truncation.
	Stream func(w io.Writer) error
	// Live, unless nil, writes a body that has no natural end. The server must send each
	// write at once, and cancel ctx when the client disconnects or a shutdown begins.
	Live func(ctx context.Context, w io.Writer)
}

// Field is one header of a [Response], with its name in canonical form.
type Field struct{ Name, Value string }

func (r *Response) reset() {
	*r = Response{Status: http.StatusOK, ContentType: "application/json", Header: r.Header[:0]}
	r.addHeader("X-Content-Type-Options", "nosniff")
}

func (r *Response) addHeader(name, value string) { r.Header = append(r.Header, Field{name, value}) }

// IsAnonymous reports whether the last request read a public board without a token. At
// its connection limit, a server should close such a connection before any other.
func (x *Exchange) IsAnonymous() bool { return x.call.isAnonymous }

// Release frees the buffers of the last response. It may be called more than once.
func (x *Exchange) Release() {
	if x.call.Handler == nil {
		return
	}
	if x.call.onRelease != nil {
		x.call.onRelease()
	}
	x.call.budget.Release(&x.call.reservation)
	putBuffer(&x.call.out)
	x.call.Handler, x.call.ctx, x.call.requestCtx = nil, nil, nil
	x.Response.Body, x.Response.Stream, x.Response.Live = nil, nil, nil
}
