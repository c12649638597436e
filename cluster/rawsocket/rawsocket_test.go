package rawsocket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConnPair(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { client.Close(); server.Close() })
	return Wrap(client), Wrap(server)
}

func TestWriteLongerThanTheSocketBuffersArrivesWhole(t *testing.T) {
	client, server := newConnPair(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	writeErr := make(chan error)
	go func() {
		_, err := client.Write(sent)
		writeErr <- errors.Join(err, client.(interface{ CloseWrite() error }).CloseWrite())
	}()
	received, err := io.ReadAll(server)
	must(t, errors.Join(err, <-writeErr))
	if !bytes.Equal(received, sent) {
		t.Errorf("received %d bytes that differ from the %d sent", len(received), len(sent))
	}
}

func TestFailuresAreThoseOfPackageNet(t *testing.T) {
	client, server := newConnPair(t)
	buffer := make([]byte, 1)
	must(t, server.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := server.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline returned %v", err)
	}
	must(t, server.SetReadDeadline(time.Time{}))
	go server.Close()
	if _, err := server.Read(buffer); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read during Close returned %v", err)
	}
	var err error
	for err == nil { // until the peer's reset arrives
		_, err = client.Write(buffer)
	}
	if _, isOpError := errors.AsType[*net.OpError](err); !isOpError {
		t.Errorf("a write to a closed peer returned %v", err)
	}
}
