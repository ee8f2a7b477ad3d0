package procfs

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"strings"
)

// Listeners returns the sockets on which some processes of one network namespace accept connections, from
// /proc/PID/fd and /proc/PID/net/{tcp,tcp6,unix}. A Unix socket has the zero address.
func (fs *FS) Listeners(pids []int) (found []netip.AddrPort) {
	owned, net := map[string]bool{}, ""
	for _, pid := range pids {
		path := fs.Process(pid).path
		names, _ := folderNames(path + "fd")
		for _, name := range names {
			target, _ := os.Readlink(path + "fd/" + name)
			if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				owned[strings.TrimSuffix(inode, "]")], net = true, path+"net/"
			}
		}
	}
	if net == "" {
		return nil
	}
	// A table is missing if its process has ended, or if the kernel has no IPv6.
	for _, table := range []string{"tcp", "tcp6"} {
		_ = fs.eachLine(net+table, func(line []byte) {
			const address, state, inode, listening = 1, 3, 9, "0A"
			if f := bytes.Fields(line); len(f) > inode && string(f[state]) == listening && owned[string(f[inode])] {
				found = append(found, parseAddress(f[address]))
			}
		})
	}
	_ = fs.eachLine(net+"unix", func(line []byte) {
		const flags, inode, accepting = 3, 6, 1 << 16
		if f := bytes.Fields(line); len(f) > inode && number(f[flags], 16)&accepting != 0 && owned[string(f[inode])] {
			found = append(found, netip.AddrPort{})
		}
	})
	return found
}

// parseAddress reads the likes of 0100007F:1F40. The address is in words of 32 bits, each in the machine's byte order.
func parseAddress(text []byte) netip.AddrPort {
	const wordDigits = 8
	host, port, _ := bytes.Cut(bytes.ToLower(text), []byte{':'})
	var raw []byte
	for ; len(host) >= wordDigits; host = host[wordDigits:] {
		raw = binary.NativeEndian.AppendUint32(raw, uint32(number(host[:wordDigits], 16)))
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address, uint16(number(port, 16)))
}
