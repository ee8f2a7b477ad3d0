package limit

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/cgroup"
	"whymem/internal/units"
)

// Discover returns the limits on a job with this environment and cgroup, in the order
// Slurm, cgroup, RAM, /dev/shm. It reads files under root ("/" in production) and
// leaves out what it cannot read. The group may be nil.
func Discover(root string, getenv func(string) string, group *cgroup.Group) []Limit {
	ram := readRAM(root)
	enforced := readCgroupLimit(group, ram)
	allocation, inSlurm := slurmAllocation(getenv)

	limits := []Limit{}
	add := func(kind Kind, bytes int64, counts Measure) {
		if bytes > 0 {
			limits = append(limits, Limit{Kind: kind, Bytes: bytes, Counts: counts})
		}
	}
	if inSlurm && enforced > 0 && enforcesAllocation(group.Path, enforced, allocation) {
		add(Slurm, enforced, Unreclaimable)
	} else {
		if allocation > 0 {
			add(Slurm, allocation, slurmMeasure(root, getenv))
		}
		add(Cgroup, enforced, Unreclaimable)
	}
	add(RAM, ram, Unreclaimable)
	add(SharedMemory, readTmpfsSize(filepath.Join(root, "dev/shm")), TmpfsFiles)
	return limits
}

// readCgroupLimit returns 0 for a limit that the machine's RAM makes unreachable.
func readCgroupLimit(group *cgroup.Group, ram int64) int64 {
	if group == nil {
		return 0
	}
	reading, err := group.Read()
	if err != nil || (ram > 0 && reading.Limit >= ram) {
		return 0
	}
	return reading.Limit
}

// readRAM reads MemTotal from /proc/meminfo.
func readRAM(root string) int64 {
	meminfo, err := os.ReadFile(filepath.Join(root, "proc/meminfo"))
	if err != nil {
		return 0
	}
	for line := range strings.Lines(string(meminfo)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "MemTotal:" {
			return parseCount(fields[1]) * units.KiB
		}
	}
	return 0
}

// readTmpfsSize returns 0 unless dir is on a tmpfs with a size.
func readTmpfsSize(dir string) int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Type != unix.TMPFS_MAGIC {
		return 0
	}
	return int64(stat.Blocks) * stat.Bsize
}
