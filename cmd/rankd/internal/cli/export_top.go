package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/httpd/client"
)

type exportTopCmd struct {
	boardFlags
	rankingFlags
	Limit positiveInt `short:"n" placeholder:"N" help:"How many entries (default: all of them)."`
	readFlags
}

func (c *exportTopCmd) Run(ctx context.Context, b *client.Board) error {
	limit := cmp.Or(int(c.Limit), math.MaxInt)
	convert := convertEntriesToCSV
	if c.JSON {
		convert = copyLines
	}
	return convert(os.Stdout, readEntries(c.apply(ctx), b, c.buildQuery(), limit), limit)
}

// lineChunks is JSON Lines, in chunks of whole lines.
type lineChunks = iter.Seq2[[]byte, error]

// readEntries yields at least the first limit entries of one snapshot of a ranking.
func readEntries(ctx context.Context, b *client.Board, q api.Query, limit int) lineChunks {
	if limit > api.MaxLimit {
		return b.AllJSON(ctx, q)
	}
	q.Limit = limit // one page spares the node a snapshot of the whole list
	return func(yield func([]byte, error) bool) {
		page, err := b.Top(ctx, q)
		var lines []byte
		for i := 0; err == nil && i < len(page.Entries); i++ {
			lines = append(page.Entries[i].AppendJSON(lines), '\n')
		}
		yield(lines, err)
	}
}

// visitLines calls visit with up to limit lines, each without its newline.
func visitLines(chunks lineChunks, limit int, visit func(line []byte) error) error {
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for line := range bytes.Lines(chunk) {
			err := visit(line[:len(line)-1])
			limit--
			if err != nil || limit == 0 {
				return err
			}
		}
	}
	return nil
}

// copyLines copies up to limit lines to w.
func copyLines(w io.Writer, chunks lineChunks, limit int) error {
	out := newRecordWriter(w, true, nil)
	if err := visitLines(chunks, limit, out.writeLine); err != nil {
		return err
	}
	return out.flush()
}

// convertEntriesToCSV writes up to limit entries to w. Every entry of a list has the same types.
func convertEntriesToCSV(w io.Writer, chunks lineChunks, limit int) error {
	c := entryConverter{destination: w}
	if err := visitLines(chunks, limit, c.convertLine); err != nil {
		return err
	}
	if c.out == nil {
		c.writeHeader(nil)
	}
	return c.out.flush()
}

// An entryConverter turns lines of JSON, each an [api.Entry], into CSV.
type entryConverter struct {
	destination io.Writer
	out         *recordWriter // nil before the header
	types       []string
	// numberPrefixes is the JSON before each number that follows the item, and numberSuffix that after the last.
	numberPrefixes []string
	numberSuffix   string
}

func (c *entryConverter) writeHeader(types []string) {
	c.types, c.out = types, newRecordWriter(c.destination, false, listEntryColumns(types))
	c.numberPrefixes = []string{`","score":`}
	separator := `,"counts":{`
	for _, name := range types {
		c.numberPrefixes = append(c.numberPrefixes, separator+`"`+name+`":`)
		separator, c.numberSuffix = ",", "}"
	}
}

func (c *entryConverter) convertLine(line []byte) error {
	if row, isMatch := c.matchLine(line); isMatch {
		return c.out.writeLine(row)
	}
	var entry api.Entry
	if err := json.Unmarshal(line, &entry); err != nil {
		return err
	}
	if c.out == nil {
		c.writeHeader(listTypes(entry))
	}
	return c.out.write(nil, listEntryCells(entry, c.types))
}

// matchLine converts a line that has exactly the members of the header, and no escape in
// its item. It measured three times faster than a jsontext.Decoder, which limited the export.
func (c *entryConverter) matchLine(line []byte) (row []byte, isMatch bool) {
	if c.out == nil {
		return nil, false
	}
	m := lineMatcher{rest: line}
	row = append(c.out.out.AvailableBuffer(), m.readNumber(`{"rank":`)...)
	m.skip(`,"item":"`)
	item := m.read(bytes.IndexByte(m.rest, '"'))
	row = c.out.appendText(append(row, ','), string(item))
	for _, prefix := range c.numberPrefixes {
		row = append(append(row, ','), m.readNumber(prefix)...)
	}
	m.skip(c.numberSuffix)
	row = append(row, ',')
	if len(m.rest) > len("}") {
		m.skip(`,"meta":`)
		meta := jsontext.Value(m.read(len(m.rest) - len("}")))
		m.hasFailed = m.hasFailed || !meta.IsValid()
		row = c.out.appendText(row, string(meta))
	}
	m.skip("}")
	return row, !m.hasFailed && bytes.IndexByte(item, '\\') < 0
}

// A lineMatcher consumes a line from left to right.
type lineMatcher struct {
	rest      []byte
	hasFailed bool
}

func (m *lineMatcher) read(length int) (text []byte) {
	if length < 0 || length > len(m.rest) {
		m.hasFailed = true
		return nil
	}
	text, m.rest = m.rest[:length], m.rest[length:]
	return text
}

func (m *lineMatcher) skip(expected string) {
	text := m.read(len(expected))
	m.hasFailed = m.hasFailed || string(text) != expected
}

// readNumber skips prefix, and reads a number that has no exponent.
func (m *lineMatcher) readNumber(prefix string) []byte {
	m.skip(prefix)
	length := slices.IndexFunc(m.rest, func(c byte) bool { return (c < '0' || c > '9') && c != '-' && c != '.' })
	return m.read(length)
}
