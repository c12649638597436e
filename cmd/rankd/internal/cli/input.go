package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// openInput opens a file that the user named, where - is standard input.
func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, api.ErrInvalid.New("bad_file", "%v", err)
	}
	return file, nil
}

// describeInput names the file at path in a message.
func describeInput(path string) string {
	if path == "-" {
		return "standard input"
	}
	return escapeControls(path)
}

// exitOnInterrupt ends the process a second after ctx, for a command that
// may be waiting on standard input, which no context can interrupt.
func exitOnInterrupt(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		time.AfterFunc(time.Second, func() { os.Exit(ExitInterrupted) })
	})
}

// withInput calls read with the file at path, which is closed when ctx ends.
func withInput(ctx context.Context, path string, read func(io.Reader) error) error {
	defer exitOnInterrupt(ctx)()
	file, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if err := read(file); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// pipe runs produce and consume concurrently. consume reads what produce writes,
// followed by its error, and may stop early. The result is that of consume.
func pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	reader, writer := io.Pipe()
	var producer sync.WaitGroup
	producer.Go(func() { writer.CloseWithError(produce(writer)) })
	defer producer.Wait()
	defer reader.Close()
	return consume(reader)
}
