package probeipc

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Listener receives tables over a socket. Anyone on the machine can connect to it,
// so the caller must check that a table's PID, which the kernel vouches for, is one of the job's.
type Listener struct {
	Name    string
	socket  int
	pending []int // connected, but the table has not come yet; or a snapshot, which dies when its connection closes
}

// maxPending bounds the descriptors that silent peers can take from us.
const maxPending = 256

// Listen opens an abstract socket with a new name, which leaves no file behind.
func Listen() (*Listener, error) { return ListenAt("@whymem-" + rand.Text()) }

// ListenAt opens a socket at a path.
func ListenAt(address string) (*Listener, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open the probe's socket: %w", err)
	}
	listener := &Listener{Name: strings.TrimPrefix(address, "@"), socket: socket}
	err = unix.Bind(socket, &unix.SockaddrUnix{Name: address})
	if err == nil {
		err = unix.Listen(socket, unix.SOMAXCONN)
	}
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("listen for the probe: %w", err)
	}
	return listener, nil
}

// Accept returns the tables that have arrived since the last call. It never waits.
func (l *Listener) Accept() []*Table {
	var tables []*Table
	earlier := l.pending
	l.pending = nil
	take := func(connection int) {
		table, again := receive(connection)
		if again && len(l.pending) < maxPending {
			l.pending = append(l.pending, connection)
			return
		}
		_ = unix.Close(connection)
		if table != nil {
			tables = append(tables, table)
		}
	}
	for _, connection := range earlier {
		take(connection)
	}
	for range maxPending {
		// accept makes a socket before it finds that nobody is there.
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.socket), Events: unix.POLLIN}}, 0); ready == 0 {
			break
		}
		connection, _, err := unix.Accept4(l.socket, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			break
		}
		take(connection)
	}
	return tables
}

func receive(connection int) (table *Table, again bool) {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(connection, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err == unix.EAGAIN
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) == 0 {
		return nil, false
	}
	files, _ := unix.ParseUnixRights(&messages[0])
	peer, err := unix.GetsockoptUcred(connection, unix.SOL_SOCKET, unix.SO_PEERCRED)
	trusted := err == nil && (int(peer.Uid) == os.Geteuid() || os.Geteuid() == 0)
	var system unix.Statfs_t
	if trusted && len(files) == 1 && unix.Fstatfs(files[0], &system) == nil && system.Type == unix.TMPFS_MAGIC {
		return &Table{PID: int(peer.Pid), file: os.NewFile(uintptr(files[0]), "table")}, false
	}
	for _, file := range files {
		_ = unix.Close(file)
	}
	return nil, false
}

// Close stops listening. Processes that start later find nobody, and switch their probe off. Snapshots die.
func (l *Listener) Close() {
	for _, socket := range append(l.pending, l.socket) {
		_ = unix.Close(socket)
	}
	l.pending, l.socket = nil, -1
}
