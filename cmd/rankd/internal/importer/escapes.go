package importer

import (
	"bufio"
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// MySQL's INTO OUTFILE and batch mode, and Postgres's text format, protect a
// character with a backslash where CSV would quote the cell.

const escapesAdvice = "if MySQL or Postgres's text format wrote the file, add --backslashes escapes"

var (
	escapeSequence = regexp.MustCompile(`(?s)\\(x[0-9a-f]{2}|.)`)
	// likelyEscape is what those databases write for a backslash, a tab or a line break.
	likelyEscape = regexp.MustCompile(`\\[\\tnr]`)
)

// escapeReader rewrites as \xNN each escaped byte that package csv would
// interpret, so that it reaches unescape inside its cell.
type escapeReader struct {
	in          *bufio.Reader
	separator   byte
	out         bytes.Buffer
	isEscaped   bool // the previous byte was a backslash that escapes this one
	hiddenLines int  // line breaks escaped in this row, emitted after it as empty lines to preserve line numbers
}

func (s *escapeReader) Read(p []byte) (int, error) {
	for s.out.Len() < len(p) {
		c, err := s.in.ReadByte()
		if err != nil {
			n, _ := s.out.Read(p) // less than p holds, so all of it
			return n, err
		}
		switch {
		case s.isEscaped && (c == s.separator || c == '"' || c == '\n' || c == '\r'):
			fmt.Fprintf(&s.out, "x%02x", c)
			if c == '\n' {
				s.hiddenLines++
			}
		case c == '"' && s.separator == '\t': // these databases don't quote tab-separated text
			s.out.WriteString(`\x22`)
		case c == '\n':
			s.out.WriteString(strings.Repeat("\n", 1+s.hiddenLines))
			s.hiddenLines = 0
		default:
			s.out.WriteByte(c)
		}
		s.isEscaped = c == '\\' && !s.isEscaped
	}
	return s.out.Read(p)
}

func unescape(cell string) string {
	return escapeSequence.ReplaceAllStringFunc(cell, func(e string) string {
		if i := strings.IndexByte("0bfnrtvZ", e[1]); i >= 0 {
			return "\x00\b\f\n\r\t\v\x1a"[i : i+1]
		}
		if e[1] == 'x' && len(e) == 4 {
			c, _ := strconv.ParseUint(e[2:], 16, 8) // two hex digits, by the pattern
			return string([]byte{byte(c)})
		}
		return e[1:]
	})
}
