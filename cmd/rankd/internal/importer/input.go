package importer

import (
	"errors"
	"io"
	"strings"
)

const maxRowBytes = 16 << 20

// rawInput retains what a parser has read until it is taken. That gives every
// format its rows' original text and line numbers, and bounds the size of a row.
type rawInput struct {
	in      io.Reader
	buffer  strings.Builder // ends with pending
	pending string          // read but not taken
	offset  int64           // of pending in the input
	line    int             // of pending, from 1
}

func (r *rawInput) Read(p []byte) (int, error) {
	if len(r.pending) > maxRowBytes {
		return 0, newFileError("the row at line %d is longer than %d MiB: is a quote left open?", r.line, maxRowBytes>>20)
	}
	n, err := r.in.Read(p)
	if r.buffer.Len()+n > r.buffer.Cap() { // taken text still points into the old buffer
		r.buffer.Reset()
		r.buffer.Grow(2*(len(r.pending)+n) + 64<<10)
		r.buffer.WriteString(r.pending)
	}
	r.buffer.Write(p[:n])
	r.pending = r.buffer.String()[r.buffer.Len()-len(r.pending)-n:]
	if err != nil && !errors.Is(err, io.EOF) {
		err = wrapReadError(err)
	}
	return n, err
}

// takeUntil consumes the input up to offset. It returns that text without any
// leading characters in cutset, and the line on which the result starts.
func (r *rawInput) takeUntil(offset int64, cutset string) (text string, line int) {
	taken := r.pending[:offset-r.offset]
	text = strings.TrimLeft(taken, cutset)
	line = r.line + strings.Count(taken[:len(taken)-len(text)], "\n")
	r.pending, r.offset, r.line = r.pending[len(taken):], offset, line+strings.Count(text, "\n")
	return text, line
}

// takeLine consumes one line, with its line ending. The last line need not have one.
func (r *rawInput) takeLine() (text string, line int, err error) {
	size := strings.IndexByte(r.pending, '\n') + 1
	for size == 0 {
		scanned := len(r.pending)
		_, err := io.CopyN(io.Discard, r, 32<<10)
		switch index := strings.IndexByte(r.pending[scanned:], '\n'); {
		case err != nil && !errors.Is(err, io.EOF), r.pending == "":
			return "", 0, err
		case index >= 0:
			size = scanned + index + 1
		case err != nil:
			size = len(r.pending)
		}
	}
	text, line = r.takeUntil(r.offset+int64(size), "")
	return text, line, nil
}

// takeRow consumes the next line that is not blank as a row, and returns it trimmed.
func (r *rawInput) takeRow(into *row) (text string, err error) {
	for text == "" && err == nil {
		into.raw, into.line, err = r.takeLine()
		text = strings.TrimSpace(strings.TrimPrefix(into.raw, "\ufeff"))
	}
	return text, err
}
