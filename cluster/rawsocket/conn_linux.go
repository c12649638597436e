package rawsocket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCallBytes bounds the duration of one system call, during which the garbage
// collector cannot stop the goroutine.
const maxCallBytes = 256 << 10

// Wrap returns a connection that behaves as conn does, deadlines and CloseWrite
// included. Any other than a [net.TCPConn] is returned unchanged.
func Wrap(conn net.Conn) net.Conn {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return conn
	}
	raw, _ := tcp.SyscallConn() // fails only for a zero TCPConn
	c := &tcpConn{TCPConn: tcp}
	c.receiver.init("recvfrom", unix.SYS_RECVFROM, 0, raw.Read)
	c.sender.init("sendto", unix.SYS_SENDTO, unix.MSG_NOSIGNAL, raw.Write)
	return c
}

type tcpConn struct {
	*net.TCPConn
	receiver, sender direction
}

func (c *tcpConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.receiver.mu.Lock()
	defer c.receiver.mu.Unlock()
	n, err := c.receiver.transfer(p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *tcpConn) Write(p []byte) (written int, err error) {
	c.sender.mu.Lock()
	defer c.sender.mu.Unlock()
	for written < len(p) && err == nil {
		var n int
		n, err = c.sender.transfer(p[written:])
		written += n
	}
	return written, err
}

// A direction is the receiving or the sending half of a connection. Its fields
// pass a call's arguments and results, because a closure would allocate.
type direction struct {
	name        string
	trap, flags uintptr
	poll        func(attempt func(fd uintptr) bool) error // repeats attempt whenever the socket becomes ready
	attempt     func(fd uintptr) bool

	mu     sync.Mutex
	buffer []byte
	count  uintptr
	errno  syscall.Errno
}

func (d *direction) init(name string, trap, flags uintptr, poll func(func(uintptr) bool) error) {
	d.name, d.trap, d.flags, d.poll = name, trap, flags, poll
	d.attempt = func(fd uintptr) bool {
		d.count, _, d.errno = unix.RawSyscall6(d.trap, fd, uintptr(unsafe.Pointer(&d.buffer[0])), uintptr(len(d.buffer)), d.flags, 0, 0)
		return d.errno != unix.EAGAIN // EINTR needs a call that blocks
	}
}

// transfer waits until it can receive or send a prefix of p, which is not empty. It requires d.mu.
func (d *direction) transfer(p []byte) (int, error) {
	d.buffer = p[:min(len(p), maxCallBytes)]
	err := d.poll(d.attempt)
	d.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, &net.OpError{Op: d.name, Net: "tcp", Err: os.NewSyscallError(d.name, d.errno)}
	}
	return int(d.count), nil
}
