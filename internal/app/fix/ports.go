package fix

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// timeWait covers the minute for which Linux keeps a closed connection, and with it the port of a server that did not
// set SO_REUSEADDR.
const timeWait = 70 * time.Second

// isTaken binds the address as a server would, but does not listen.
func isTaken(address netip.AddrPort) bool {
	if !address.IsValid() {
		return false
	}
	family, port := syscall.AF_INET6, int(address.Port())
	var target syscall.Sockaddr = &syscall.SockaddrInet6{Port: port, Addr: address.Addr().As16()}
	if address.Addr().Is4() {
		family, target = syscall.AF_INET, &syscall.SockaddrInet4{Port: port, Addr: address.Addr().As4()}
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = syscall.Close(socket) }()
	_ = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) // it cannot fail on a new socket
	return errors.Is(syscall.Bind(socket, target), syscall.EADDRINUSE)
}

// awaitPorts waits for the ports of the last run that were taken when this one began, and reports whether they came free.
func (s *series) awaitPorts(taken []netip.AddrPort, line progress) bool {
	if len(taken) == 0 {
		return false
	}
	line.remark(fmt.Sprintf("port %d is still in use; waiting up to a minute, which a service that sets SO_REUSEADDR need not", taken[0].Port()))
	for started := time.Now(); slices.ContainsFunc(taken, isTaken); time.Sleep(pollInterval) {
		if s.runner.isInterrupted() || time.Since(started) > timeWait {
			return false
		}
		line.waiting(time.Since(started))
	}
	return true
}
