package resp

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/rankd/rankd/engine/command"
)

// protocolError is input after which the stream cannot be parsed. The texts are Redis's.
type protocolError string

func (e protocolError) Error() string { return "ERR Protocol error: " + string(e) }

// errCommandTooLarge is a well-formed command that the caller must discard with [parser.skip].
var errCommandTooLarge = errors.New("ERR command is over the limit of 16 MiB")

const (
	// maxLine bounds an inline command, and a line that gives a length.
	maxLine = 64 << 10
	// minArgument is the size of an empty argument: "$0\r\n\r\n".
	minArgument = 6

	// maxBulkLength is Redis's limit on an argument, beyond which a length is a protocol error.
	maxBulkLength = 512 << 20

	// A client that has yet to authenticate may send little more than HELLO.
	maxUnauthenticatedArgs    = 10
	maxUnauthenticatedArgSize = 16 << 10
)

// parser finds commands in a buffer that its caller fills. It allocates
// nothing for a length whose bytes have not arrived, and keeps its position,
// so a command costs time linear in its size however it is fragmented.
type parser struct {
	unauthenticated bool
	args            [][]byte // the latest command; valid until the buffer changes

	// Progress through an incomplete command.
	offset        int // of the first element that is incomplete
	remainingArgs int // arguments from there on
	searched      int // bytes past offset that hold no end of line
	bytesToSkip   int // bytes that skip must discard before the next argument
}

// next parses the command at the start of buf into p.args, and returns its
// size. A size of 0 asks for another call with more bytes after these. A blank
// line or an empty array gives no arguments.
func (p *parser) next(buf []byte) (size int, err error) {
	p.args = p.args[:0]
	switch {
	case len(buf) == 0:
		return 0, nil
	case buf[0] != '*':
		return p.parseInline(buf)
	}
	resumed := p.offset > 0
	size, err = p.parseArray(buf, !resumed)
	if size > 0 && resumed {
		return p.parseArray(buf, true)
	}
	return size, err
}

func (p *parser) parseArray(buf []byte, collect bool) (int, error) {
	if p.offset == 0 {
		n, start, err := p.readLength(buf, "too big mbulk count string", "invalid multibulk length")
		switch {
		case start == 0:
			return 0, err
		case n > math.MaxInt32:
			return 0, protocolError("invalid multibulk length")
		case n > maxUnauthenticatedArgs && p.unauthenticated:
			return 0, protocolError("unauthenticated multibulk length")
		}
		p.offset, p.remainingArgs = start, int(max(n, 0))
		if n > command.MaxRequest/minArgument {
			return 0, errCommandTooLarge
		}
	}
	if collect && p.remainingArgs <= len(buf)/minArgument { // enough has arrived for the count to be true
		p.args = slices.Grow(p.args, p.remainingArgs)
	}
	for ; p.remainingArgs > 0; p.remainingArgs-- {
		rest := buf[p.offset:]
		n, start, err := p.readBulkHeader(rest)
		switch {
		case start == 0:
			return 0, err
		case n > maxUnauthenticatedArgSize && p.unauthenticated:
			return 0, protocolError("unauthenticated bulk length")
		case n > int64(command.MaxRequest-p.offset-start-2):
			return 0, errCommandTooLarge
		}
		end := start + int(n)
		if len(rest) < end+2 {
			return 0, nil
		}
		if rest[end] != '\r' || rest[end+1] != '\n' {
			return 0, protocolError("invalid CRLF in request")
		}
		if collect {
			p.args = append(p.args, rest[start:end:end])
		}
		p.offset += end + 2
	}
	size := p.offset
	p.offset = 0
	return size, nil
}

// startSkipping abandons the incomplete array at the start of the buffer. Call skip until it is done.
func (p *parser) startSkipping() { p.bytesToSkip, p.offset, p.searched = p.offset, 0, 0 }

func (p *parser) isSkipping() bool { return p.offset == 0 && p.bytesToSkip+p.remainingArgs > 0 }

// skip returns how many bytes of buf belong to the abandoned command, and whether it ends there.
func (p *parser) skip(buf []byte) (size int, done bool, err error) {
	for {
		discarded := min(p.bytesToSkip, len(buf)-size)
		size, p.bytesToSkip = size+discarded, p.bytesToSkip-discarded
		if p.bytesToSkip > 0 || p.remainingArgs == 0 {
			return size, p.bytesToSkip == 0, nil
		}
		n, start, err := p.readBulkHeader(buf[size:])
		if start == 0 {
			return size, false, err
		}
		p.bytesToSkip, p.remainingArgs = start+int(n)+len("\r\n"), p.remainingArgs-1
	}
}

// readBulkHeader is readLength for the header of an argument.
func (p *parser) readBulkHeader(b []byte) (n int64, size int, err error) {
	if len(b) > 0 && b[0] != '$' {
		return 0, 0, protocolError("expected '$', got '" + command.Excerpt(b[:1]) + "'")
	}
	n, size, err = p.readLength(b, "too big bulk count string", "invalid bulk length")
	if n < 0 || n > maxBulkLength {
		return 0, 0, protocolError("invalid bulk length")
	}
	return n, size, err
}

// readLength reads a line such as "$5\r\n", and returns the number and the line's
// size. The size is 0 if the line is incomplete or invalid.
func (p *parser) readLength(b []byte, tooBig, invalid protocolError) (n int64, size int, err error) {
	if len(b) >= 4 && b[1]-'0' <= 9 && b[2] == '\r' && b[3] == '\n' {
		p.searched = 0
		return int64(b[1] - '0'), 4, nil
	}
	line, size, err := p.readLine(b, tooBig)
	if size == 0 {
		return 0, 0, err
	}
	digits, crlf := bytes.CutSuffix(line[1:], []byte("\r"))
	n, ok := command.ParseInt(digits)
	if !ok || !crlf {
		return 0, 0, invalid
	}
	return n, size, nil
}

// readLine returns what comes before the first line feed, and the size with it.
func (p *parser) readLine(b []byte, tooBig protocolError) (line []byte, size int, err error) {
	b = b[:min(len(b), maxLine+1)]
	if i := bytes.IndexByte(b[p.searched:], '\n'); i >= 0 {
		i, p.searched = i+p.searched, 0
		return b[:i], i + 1, nil
	}
	p.searched = len(b)
	if len(b) > maxLine {
		return nil, 0, tooBig
	}
	return nil, 0, nil
}

// parseInline parses a command as typed at a terminal: words between spaces, which
// may be in double quotes, with escapes, or in single quotes.
func (p *parser) parseInline(buf []byte) (int, error) {
	line, size, err := p.readLine(buf, "too big inline request")
	for line = bytes.TrimLeft(line, spaces); len(line) > 0; line = bytes.TrimLeft(line, spaces) {
		var word []byte
		word, line, err = cutWord(line)
		if err != nil {
			return 0, err
		}
		p.args = append(p.args, word)
	}
	return size, err
}

const spaces = " \t\r\v\f"

func cutWord(line []byte) (word, rest []byte, err error) {
	var quote byte
	for ; len(line) > 0; line = line[1:] {
		switch b := line[0]; {
		case quote == 0 && (b == ' ' || b == '\t' || b == '\r'):
			return word, line, nil
		case quote == 0 && (b == '"' || b == '\''):
			quote = b
		case quote != 0 && b == quote:
			quote = 0
		case b == '\\' && len(line) > 1 && (quote == '"' || quote == '\'' && line[1] == '\''):
			b, width := unescape(line[1:])
			word, line = append(word, b), line[width:]
		default:
			word = append(word, b)
		}
	}
	if quote != 0 {
		return nil, nil, protocolError("unbalanced quotes in request")
	}
	return word, nil, nil
}

// unescape reads what follows a backslash.
func unescape(b []byte) (value byte, width int) {
	if b[0] == 'x' && len(b) >= 3 {
		if n, err := strconv.ParseUint(string(b[1:3]), 16, 8); err == nil {
			return byte(n), 3
		}
	}
	if i := bytes.IndexByte([]byte("nrtba"), b[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return b[0], 1
}
