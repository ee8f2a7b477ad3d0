package procfs

import (
	"bytes"
	"os"
	"strings"
)

// Owner says whose a process or a thread is.
type Owner struct {
	// Group is the PID of the process, which differs from a thread's ID.
	Group, UID int
	Program    string
}

// Owner reads /proc/PID/status, which exists for a thread's ID too.
func (p *Process) Owner() (Owner, error) {
	text, err := p.read("status")
	var owner Owner
	for line := range bytes.Lines(text) {
		switch key, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte{'\n'}), []byte(":\t")); string(key) {
		case "Name":
			owner.Program = string(value)
		case "Tgid":
			owner.Group = int(number(value, 10))
		case "Uid":
			owner.UID = int(number(value, 10))
		}
	}
	return owner, err
}

// Environment is the one that the program started with, or nil if it is hidden or gone.
func (p *Process) Environment() []string {
	text, _ := os.ReadFile(p.path + "environ")
	text = bytes.TrimRight(text, "\x00 ")
	if len(text) == 0 {
		return nil
	}
	return strings.Split(string(text), "\x00")
}

// HostPID is the PID outside every namespace, or 0. Only kernels before 4.14 let it slip, as in "python (123, #threads: 1)".
func (p *Process) HostPID() int {
	text, _ := os.ReadFile(p.path + "sched")
	line, _, _ := bytes.Cut(text, []byte{'\n'})
	if pid := int(number(line[bytes.LastIndexByte(line, '(')+1:], 10)); pid != p.PID {
		return pid
	}
	return 0
}

// HasHostPIDs reports whether this is the first PID namespace, whose inode is fixed, or a kernel without others.
func (fs *FS) HasHostPIDs() bool {
	namespace, err := os.Readlink(fs.Root + "/self/ns/pid")
	return namespace == "pid:[4026531836]" || os.IsNotExist(err)
}
