package session

import (
	"os"

	"golang.org/x/sys/unix"

	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/limits"
	"whymem/python"
)

func newHeader(command []string, getenv func(string) string, group *cgroup.Group) record.Header {
	header := record.Header{
		Whymem: python.Version(), Command: scrub.Command(command), Limits: limits.Discover("/", getenv, group), Kernel: KernelRelease(),
	}
	header.Host, _ = os.Hostname()
	return header
}

// KernelRelease is what uname -r prints.
func KernelRelease() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	return unix.ByteSliceToString(system.Release[:])
}

// ownTask has no size unless a launcher started this whymem as one of its ranks.
func ownTask() record.Task {
	task, _ := record.TaskOf(scrub.Environment(os.Environ()))
	return task
}
