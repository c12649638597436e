package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rankd/rankd/engine/api"
)

const (
	maxListedRows = 10 // invalid rows that an error or a report names

	// A block is the rows that pass from the reading goroutine to the mapping one at once.
	blockRows  = 1024
	blockBytes = 1 << 20
	blockCount = 8

	// maxDeferredBytes bounds the rows that wait for a later one to disambiguate their times.
	maxDeferredBytes = 64 << 20
	deferredRowBytes = 256 // the approximate cost of a row besides its text
)

// rowPipeline passes a file's rows that match --where to a mapping, in file order, and collects the invalid ones.
type rowPipeline struct {
	*mapping
	report   *Report
	mapRow   func(*row) error // must not keep the row
	filters  map[int][]string // the accepted values, by column
	accepted int64

	deferred      []row // the first has an ambiguous time
	deferredBytes int
	ambiguity     error // of deferred[0]
}

// readFile reads all of file through mapRow. Unless it returns nil, nothing may be sent.
func readFile(ctx context.Context, file io.Reader, m *mapping, report *Report, mapRow func(*row) error) error {
	p := &rowPipeline{mapping: m, report: report, mapRow: mapRow, filters: map[int][]string{}}
	for _, condition := range m.opt.Where {
		name, value, hasValue := strings.Cut(condition, "=")
		if !hasValue {
			return newFlagError("--where %s must be COL=VALUE", api.Quote(condition))
		}
		index := m.addColumn(name, "--where", true)
		p.filters[index] = append(p.filters[index], strings.TrimSpace(value))
	}
	reader, err := openReader(file, &m.schema, m.opt)
	if err != nil {
		return err
	}
	if err := p.run(ctx, reader); err != nil {
		return err
	}
	report.Columns, report.PassedOver, report.TitleLines = m.listFound(), m.unreadNames, m.titleLines
	if len(p.deferred) > 0 {
		return p.newAmbiguityError()
	}
	// A JSON file has no header, so a key that no row has is detected only now.
	if names := slices.Concat(report.Columns, report.PassedOver); len(names) > 0 {
		if err := m.checkHeader(names); err != nil {
			return err
		}
	}
	if report.InvalidRows > 0 && (!m.opt.SkipInvalid || p.accepted == 0) {
		return p.newInvalidRowsError("")
	}
	return nil
}

type parsedRow struct {
	row
	err error
}

// run parses the file on this goroutine, while another maps the rows.
func (p *rowPipeline) run(ctx context.Context, reader rowReader) error {
	group, groupCtx := errgroup.WithContext(ctx)
	filled, free := make(chan []parsedRow, blockCount), make(chan []parsedRow, blockCount)
	for range blockCount {
		free <- nil
	}
	group.Go(func() error {
		for block := range filled {
			for i := range block {
				if err := p.processRow(&block[i].row, block[i].err); err != nil {
					return err
				}
			}
			free <- block[:0]
		}
		return nil
	})
	for hasMore := true; hasMore && groupCtx.Err() == nil; {
		select {
		case block := <-free:
			block, hasMore = fillBlock(block, reader, len(p.columns))
			filled <- block
		case <-groupCtx.Done():
		}
	}
	close(filled)
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// fillBlock reuses the cells of the rows in block's capacity.
func fillBlock(block []parsedRow, reader rowReader, columnCount int) (_ []parsedRow, hasMore bool) {
	for size := 0; len(block) < blockRows && size < blockBytes; {
		block = slices.Grow(block, 1)[:len(block)+1]
		parsed := &block[len(block)-1]
		parsed.cells = append(parsed.cells[:0], make([]cell, columnCount)...)
		parsed.err = reader.readRow(&parsed.row)
		size += len(parsed.raw)
		switch {
		case parsed.err == nil:
		case errors.Is(parsed.err, io.EOF):
			return block[:len(block)-1], false
		case !isRowError(parsed.err):
			return block, false
		}
	}
	return block, true
}

func isRowError(err error) bool {
	_, ok := errors.AsType[rowError](err)
	return ok
}

func (p *rowPipeline) processRow(r *row, readErr error) error {
	if readErr != nil {
		return p.rejectRow(r, readErr)
	}
	if len(p.filters) > 0 && !p.matchesFilters(r) {
		p.report.FilteredRows++
		return nil
	}
	for i := 0; i < len(r.cells) && len(p.opt.Null) > 0; i++ {
		if slices.Contains(p.opt.Null, r.cells[i].text) {
			r.cells[i].text = ""
		}
	}
	if len(p.deferred) == 0 {
		isMapped, err := p.tryMapRow(r)
		if isMapped {
			return err
		}
	}
	return p.deferRow(r)
}

func (p *rowPipeline) matchesFilters(r *row) bool {
	for index, values := range p.filters {
		if !slices.Contains(values, r.getText(index)) {
			return false
		}
	}
	return true
}

// tryMapRow maps or rejects r, unless its time is ambiguous.
func (p *rowPipeline) tryMapRow(r *row) (isMapped bool, err error) {
	err = p.mapRow(r)
	if err == nil {
		p.accepted++
		return true, nil
	}
	if _, isAmbiguous := errors.AsType[ambiguousTimeError](err); isAmbiguous {
		p.ambiguity = err
		return false, nil
	}
	return true, p.rejectRow(r, err)
}

// deferRow queues r, and if its time excludes a reading, maps the queued rows that are no longer ambiguous.
func (p *rowPipeline) deferRow(r *row) error {
	p.deferred = append(p.deferred, row{r.line, slices.Clone(r.cells), r.raw})
	p.deferredBytes += deferredRowBytes + len(r.raw)
	previous := p.times.readings
	_, _ = p.times.parse(p.getTimeText(r)) // mapRow reports any error
	for p.times.readings != previous && len(p.deferred) > 0 {
		isMapped, err := p.tryMapRow(&p.deferred[0])
		if err != nil {
			return err
		}
		if !isMapped {
			break
		}
		p.deferredBytes -= deferredRowBytes + len(p.deferred[0].raw)
		p.deferred = p.deferred[1:]
	}
	if p.deferredBytes > maxDeferredBytes {
		return p.newAmbiguityError()
	}
	return nil
}

func (p *rowPipeline) newAmbiguityError() error {
	return api.ErrInvalid.New("bad_row", "nothing was sent: line %d: %v", p.deferred[0].line, p.ambiguity)
}

// rejectRow records a rowError, and returns an error if reading must stop.
func (p *rowPipeline) rejectRow(r *row, cause error) error {
	if !isRowError(cause) {
		return cause
	}
	p.report.InvalidRows++
	if len(p.report.Invalid) < maxListedRows {
		p.report.Invalid = append(p.report.Invalid, InvalidRow{r.line, cause.Error()})
	}
	if p.opt.Rejects != nil {
		text := strings.TrimSuffix(r.raw, "\n") + "\n"
		if p.report.InvalidRows == 1 {
			text = p.header + text
		}
		if _, err := io.WriteString(p.opt.Rejects, text); err != nil {
			return fmt.Errorf("write --rejects: %w", err)
		}
	} else if !p.opt.SkipInvalid && p.report.InvalidRows == maxListedRows {
		return p.newInvalidRowsError("at least ")
	}
	return nil
}

func (p *rowPipeline) newInvalidRowsError(qualifier string) error {
	var text strings.Builder
	if p.report.InvalidRows > 1 {
		fmt.Fprintf(&text, " the file has %s%d invalid rows\n ", qualifier, p.report.InvalidRows)
	}
	for i, invalid := range p.report.Invalid {
		if i > 0 {
			text.WriteString("\n ")
		}
		fmt.Fprintf(&text, " line %d: %s", invalid.Line, invalid.Detail)
	}
	if !p.opt.SkipInvalid {
		text.WriteString("\nTo send only the valid rows, add --skip-invalid")
	}
	return api.ErrInvalid.New("bad_row", "nothing was sent:%s", &text)
}
