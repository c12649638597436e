package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"

	"github.com/rankd/rankd/engine/api"
)

// Backup writes a backup to w. It tries other nodes only until the first byte
// has been written. Check the result with [engine.VerifyBackup].
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.call(ctx, newReadRequest(ctx, "/v1/backup", nil), copyTo(w))
}

// All yields the whole list as of one moment. It tries other nodes only until
// the first entry. An error, such as a truncated response, is the last element.
func (b *Board) All(ctx context.Context, q api.Query) iter.Seq2[api.Entry, error] {
	return func(yield func(api.Entry, error) bool) {
		for chunk, err := range b.AllJSON(ctx, q) {
			if err != nil {
				yield(api.Entry{}, err)
				return
			}
			for line := range bytes.Lines(chunk) {
				var entry api.Entry
				err := json.Unmarshal(line, &entry)
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

// AllJSON is [Board.All] as JSON Lines, in chunks of whole lines. A chunk is valid until the next.
func (b *Board) AllJSON(ctx context.Context, q api.Query) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		err := b.call(ctx, newAllRequest(ctx, q), func(body io.Reader) error {
			chunks, hasYielded := bufio.NewScanner(body), false
			chunks.Buffer(make([]byte, 64<<10), maxResponseSize)
			chunks.Split(splitWholeLines)
			for ; chunks.Scan(); hasYielded = true {
				if !yield(chunks.Bytes(), nil) {
					return nil
				}
			}
			if chunks.Err() != nil && hasYielded {
				return newTruncationError(chunks.Err())
			}
			return chunks.Err()
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// splitWholeLines is a [bufio.SplitFunc] whose token ends at the last line break in data.
func splitWholeLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

func newAllRequest(ctx context.Context, q api.Query) request {
	query := encodeQuery(q)
	query.Add("limit", "all")
	return newReadRequest(ctx, "/top", query)
}

// copyTo returns a consumer that is retried only while w is untouched.
func copyTo(w io.Writer) func(io.Reader) error {
	return func(body io.Reader) error {
		out := &trackingWriter{Writer: w}
		_, err := io.Copy(out, body)
		switch {
		case out.err != nil:
			return permanentError{out.err}
		case err != nil && out.isUsed:
			return newTruncationError(err)
		}
		return err
	}
}

func newTruncationError(cause error) error {
	return permanentError{api.ErrUnavailable.New("truncated", "the response is truncated: %v", cause)}
}

type trackingWriter struct {
	io.Writer
	isUsed bool
	err    error
}

func (w *trackingWriter) Write(p []byte) (n int, _ error) {
	w.isUsed = true
	n, w.err = w.Writer.Write(p)
	return n, w.err
}
