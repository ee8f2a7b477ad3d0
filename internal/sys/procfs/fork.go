package procfs

import (
	"bytes"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// NeverOvercommits reports whether the kernel charges a fork for all that it might copy.
func (fs *FS) NeverOvercommits() bool {
	mode, _ := fs.readKept("sys/vm/overcommit_memory")
	return bytes.HasPrefix(mode, []byte("2"))
}

// SharesPIDsWithUs reports whether the process is known to be in our own PID namespace.
func (p *Process) SharesPIDsWithUs() bool {
	own, err := os.Readlink(p.fs.Root + "/self/ns/pid")
	others, _ := os.Readlink(p.path + "ns/pid")
	return err == nil && own == others
}

// MayHavePinnedPages reports whether a device could be writing into the process's pages: it has locked or pinned some,
// maps a device or a ring of asynchronous I/O, or has a file open for direct I/O.
func (p *Process) MayHavePinnedPages(maps Maps) bool {
	status, _ := p.read("status")
	for line := range bytes.Lines(status) {
		if key, size := keyed(line); size > 0 && (string(key) == "VmPin" || string(key) == "VmLck") {
			return true
		}
	}
	for _, m := range maps {
		isMemory := strings.HasPrefix(m.Path, "/dev/shm/") || strings.HasPrefix(m.Path, "/dev/zero")
		if (strings.HasPrefix(m.Path, "/dev/") && !isMemory) || strings.HasPrefix(m.Path, "/[aio]") || m.Path == "anon_inode:[io_uring]" {
			return true
		}
	}
	descriptors, _ := folderNames(p.path + "fdinfo")
	for _, name := range descriptors {
		info, _ := os.ReadFile(p.path + "fdinfo/" + name)
		_, rest, _ := bytes.Cut(info, []byte("flags:\t"))
		if flags, _, _ := bytes.Cut(rest, []byte("\n")); number(flags, 8)&unix.O_DIRECT != 0 {
			return true
		}
	}
	return false
}
