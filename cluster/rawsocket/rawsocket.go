// Package rawsocket lowers the CPU cost of small reads and writes on a TCP
// connection. It is importable only because the cluster's transport and the
// server's ports share it, and its API may change in any release.
//
// Package net announces each system call to the Go scheduler, in case it blocks.
// That wakes the runtime's monitor thread, which then polls every 20 µs and moves
// the processor of a slow call to another thread. A call on a non-blocking socket
// cannot block, so on Linux this package makes it directly.
package rawsocket
