package procfs

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"
)

// Meminfo is /proc/meminfo, in bytes.
type Meminfo struct{ Available, Shmem, SwapFree int64 }

// Meminfo reads /proc/meminfo. Before Linux 3.14 it estimates what is available.
func (fs *FS) Meminfo() (Meminfo, error) {
	text, err := fs.readKept("meminfo")
	var info Meminfo
	var estimate int64
	for line := range bytes.Lines(text) {
		switch key, size := keyed(line); string(key) {
		case "MemAvailable":
			info.Available = size
		case "MemFree", "Active(file)", "Inactive(file)":
			estimate += size
		case "Shmem":
			info.Shmem = size
		case "SwapFree":
			info.SwapFree = size
		}
	}
	if info.Available == 0 {
		info.Available = estimate
	}
	return info, err
}

// LastPID is the newest process or thread, from /proc/loadavg. While it stays, nothing has been started.
// It is 0 where the kernel does not say.
func (fs *FS) LastPID() int {
	text, _ := fs.readKept("loadavg")
	return int(number(text[bytes.LastIndexByte(text, ' ')+1:], 10))
}

// OOMKills is the machine's count from /proc/vmstat, or -1 before Linux 4.13.
func (fs *FS) OOMKills() int64 {
	text, _ := fs.readKept("vmstat")
	if _, count, found := bytes.Cut(text, []byte("\noom_kill ")); found {
		return int64(number(count, 10))
	}
	return -1
}

// BootID tells this boot of this machine from any other.
func (fs *FS) BootID() string {
	text, _ := fs.readKept("sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(text))
}

// KernelRelease is what uname -r prints.
func (fs *FS) KernelRelease() string {
	text, _ := fs.readKept("sys/kernel/osrelease")
	return string(bytes.TrimSpace(text))
}

// Tmpfs maps the device of each mounted tmpfs to its mount point, from /proc/self/mountinfo.
func (fs *FS) Tmpfs() map[uint64]string { return fs.tmpfsIn(fs.Root + "/self/mountinfo") }

func (fs *FS) tmpfsIn(mountinfo string) map[uint64]string {
	mounts := map[uint64]string{}
	_ = fs.eachLine(mountinfo, func(line []byte) {
		if fields := bytes.Fields(line); len(fields) > 4 && bytes.Contains(line, []byte(" - tmpfs ")) {
			mounts[device(fields[2], 10)] = strings.ReplaceAll(string(fields[4]), `\040`, " ")
		}
	})
	return mounts
}

func device(text []byte, base uint64) uint64 {
	major, minor, _ := bytes.Cut(text, []byte{':'})
	return unix.Mkdev(uint32(number(major, base)), uint32(number(minor, base)))
}
