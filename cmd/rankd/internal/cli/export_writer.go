package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const bufferSize = 64 << 10

// recordWriter writes rows as CSV or as JSON Lines. It does not use encoding/csv,
// which needs a string for each cell and took a third of the time of an export.
type recordWriter struct {
	out        *bufio.Writer
	json       *json.Encoder // nil for CSV
	isTerminal bool
}

func newRecordWriter(w io.Writer, asJSON bool, columns []string) *recordWriter {
	s := &recordWriter{out: bufio.NewWriterSize(w, bufferSize), isTerminal: w == os.Stdout && isTerminal(os.Stdout)}
	if asJSON {
		s.json = json.NewEncoder(s.out)
		s.json.SetEscapeHTML(false)
		return s
	}
	header := strings.Join(columns, ",") + "\n" // names of event types need no quoting
	if !s.isTerminal {
		header = "\ufeff" + header // without it Excel reads UTF-8 as the local code page
	}
	_, _ = s.out.WriteString(header) // flush returns the error
	return s
}

// write takes one row in both of its forms. Cells of type string are users' text.
func (s *recordWriter) write(object any, cells []any) error {
	if s.json != nil {
		return s.json.Encode(object)
	}
	line := s.out.AvailableBuffer()
	for _, cell := range cells {
		if text, isText := cell.(string); isText {
			line = append(s.appendText(line, text), ',')
		} else {
			line = append(fmt.Append(line, cell), ',')
		}
	}
	return s.writeLine(line[:len(line)-1])
}

func (s *recordWriter) writeLine(line []byte) error {
	_, _ = s.out.Write(line) // WriteByte returns the error
	return s.out.WriteByte('\n')
}

// appendText appends a user's text as a CSV field (RFC 4180) that no spreadsheet or terminal executes.
func (s *recordWriter) appendText(line []byte, text string) []byte {
	if isPlainWord(text) {
		return append(line, text...)
	}
	text = escapeFormula(text)
	if s.isTerminal {
		text = escapeControls(text)
	}
	if !strings.ContainsAny(text, ",\"\r\n") && text == strings.TrimSpace(text) {
		return append(line, text...)
	}
	line = append(append(line, '"'), strings.ReplaceAll(text, `"`, `""`)...)
	return append(line, '"')
}

// isPlainWord reports whether text is like most ids: printable ASCII that needs no quotes and no escape.
func isPlainWord(text string) bool {
	for i := range len(text) {
		if c := text[i]; c <= ',' || c == ';' || c > '~' {
			return false
		}
	}
	return text == "" || strings.IndexByte(formulaFirstBytes, text[0]) < 0
}

func (s *recordWriter) flush() error { return s.out.Flush() }

// formulaStart finds where a spreadsheet could begin a formula: at the start of
// a cell, or after a character at which it may split cells in another locale.
var formulaStart = regexp.MustCompile(`(^|[;\t\r\n])([\s"]*[-=+@＝＋－＠])`)

// formulaFirstBytes holds the first byte of every character that formulaStart's second group matches.
const formulaFirstBytes = "\t\n\f\r \"-=+@\xef"

// escapeFormula puts an apostrophe before whatever a spreadsheet would run as a formula.
func escapeFormula(text string) string {
	if text == "" || strings.IndexByte(formulaFirstBytes, text[0]) < 0 && !strings.ContainsAny(text, ";\t\r\n") {
		return text
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}
