//go:build !linux

package rawsocket

import "net"

// Wrap returns conn.
func Wrap(conn net.Conn) net.Conn { return conn }
