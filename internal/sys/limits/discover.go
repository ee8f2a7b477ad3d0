// Package limits finds the memory limits that apply to a job.
package limits

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/limit"
	"whymem/internal/sys/cgroup"
	"whymem/internal/units"
)

// Discover returns the limits on a job with this environment and cgroup, in the order
// Slurm, cgroup, memory.high, RAM, /dev/shm. It reads files under root ("/" in production)
// and leaves out what it cannot read. The group may be nil.
func Discover(root string, getenv func(string) string, group *cgroup.Group) []limit.Limit {
	ram := readRAM(root)
	hard, high := readCgroupLimits(group, ram)
	ofSlurm, isSlurmsGroup := slurmLimits(root, getenv, group, hard)
	limits := append([]limit.Limit{}, ofSlurm...)
	add := func(kind limit.Kind, bytes int64, counts limit.Measure) {
		if bytes > 0 {
			limits = append(limits, limit.Limit{Kind: kind, Bytes: bytes, Counts: counts})
		}
	}
	if isSlurmsGroup {
		add(limit.Slurm, hard, limit.Unreclaimable)
	} else {
		add(limit.Cgroup, hard, limit.Unreclaimable)
	}
	add(limit.High, high, limit.Unreclaimable)
	add(limit.RAM, ram, limit.Unreclaimable)
	add(limit.SharedMemory, readTmpfsSize(filepath.Join(root, "dev/shm")), limit.TmpfsFiles)
	return limits
}

// readCgroupLimits returns 0 for a limit that a lower one makes unreachable. Slurm sets memory.high to the allocation,
// and so below memory.max only where AllowedRAMSpace is above 100.
func readCgroupLimits(group *cgroup.Group, ram int64) (hard, high int64) {
	if group == nil {
		return 0, 0
	}
	below := func(bytes, ceiling int64) int64 {
		if ceiling > 0 && bytes >= ceiling {
			return 0
		}
		return bytes
	}
	// A reading that fails has no limit.
	killing, _ := group.Read()
	throttling, _ := group.ReadHigh()
	hard = below(killing.Limit, ram)
	return hard, below(throttling.Limit, cmp.Or(hard, ram))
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
