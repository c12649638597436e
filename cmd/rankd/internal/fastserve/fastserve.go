// Package fastserve serves an [httpd.Handler] through fasthttp, which handles
// a small request at much less cost than net/http does.
//
// fasthttp only parses and frames. This package owns the connections: it caps
// them, ends those that keep the server waiting, and drains them at shutdown.
package fastserve

import (
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/rankd/rankd/httpd"
)

// MaxHead is the limit on a request's line and headers together, in bytes.
const MaxHead = 64 << 10

func (s *Server) newHTTPServer() *fasthttp.Server {
	return &fasthttp.Server{
		Handler:      s.handle,
		ErrorHandler: rejectMalformed,
		ConnState:    func(c net.Conn, state fasthttp.ConnState) { c.(*conn).trackState(state) },
		Logger:       discardLogger{},

		ReadBufferSize:               MaxHead,
		StreamRequestBody:            true, // the handler reads a body, within its budget and only for a client that it has authorized
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		LazyRequestTime:              true,
		SecureErrorLogMessage:        true, // keeps tokens out of errors
	}
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*conn)
	c.nextWait = waitBody
	header, req := &ctx.Request.Header, &c.exchange.Request
	copyIfChanged(&req.Method, header.Method())
	copyIfChanged(&req.Target, header.RequestURI())
	req.Header, req.Length, req.Body = requestHeader{header}, int64(header.ContentLength()), ctx.RequestBodyStream()
	if req.Body == nil {
		req.Length = 0
	}
	if req.Target[0] != '/' { // as sent to a proxy, with a scheme and a host
		req.Target = string(ctx.URI().PathOriginal()) + "?" + string(ctx.URI().QueryString())
	}
	s.handler.Serve(s.ctx, &c.exchange)
	c.isAnonymous.Store(c.exchange.IsAnonymous())
	writeResponse(ctx, &c.exchange.Response)
	if ctx.IsHead() {
		c.exchange.Response.Live = nil
	}
	if s.draining.Load() {
		ctx.SetConnectionClose()
	}
}

// requestHeader implements [httpd.Header] without normalizing each name again.
type requestHeader struct{ parsed *fasthttp.RequestHeader }

func (h requestHeader) Peek(name string) []byte { return h.parsed.PeekCanonical([]byte(name)) }

// copyIfChanged copies text out of fasthttp's buffers, unless the connection's last request left the same.
func copyIfChanged(dst *string, text []byte) {
	if *dst != string(text) {
		*dst = string(text)
	}
}

func writeResponse(ctx *fasthttp.RequestCtx, res *httpd.Response) {
	ctx.SetStatusCode(res.Status)
	ctx.SetContentType(res.ContentType)
	for _, field := range res.Header {
		ctx.Response.Header.SetCanonical([]byte(field.Name), []byte(field.Value))
	}
	switch {
	case res.Live != nil: // see [conn.serveLive]
		const untilClose = -2
		ctx.Response.Header.SetContentLength(untilClose)
		ctx.Response.SkipBody = true
	case res.Stream != nil:
		ctx.SetBodyStream(stream(res.Stream), -1)
	default:
		ctx.Response.SetBodyRaw(res.Body)
	}
}

// stream is a body that writes itself. If it fails, fasthttp closes the connection without the final chunk.
type stream func(io.Writer) error

func (s stream) SupportsBodyWriteTo() bool          { return true }
func (s stream) WriteTo(w io.Writer) (int64, error) { return 0, s(w) }
func (s stream) Read([]byte) (int, error)           { return 0, errors.ErrUnsupported }

func rejectMalformed(ctx *fasthttp.RequestCtx, err error) {
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		writeResponse(ctx, httpd.Problem(http.StatusRequestEntityTooLarge, "head_too_large",
			"the request's line and headers are over the limit of 64 KiB: ask for fewer items at a time"))
		return
	}
	writeResponse(ctx, httpd.Problem(http.StatusBadRequest, "bad_request",
		"the request is not whole, well-formed HTTP/1.1: check that spaces in its path and query are written %20"))
}

// discardLogger drops fasthttp's reports, which are all of clients' mistakes.
type discardLogger struct{}

func (discardLogger) Printf(string, ...any) {}
