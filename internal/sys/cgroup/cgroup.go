// Package cgroup reads what the kernel's memory controller, version 1 or 2, charges
// to a process's control group and what it allows.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
)

// ErrNotFound means that no memory controller for the process is visible from here.
var ErrNotFound = errors.New("no memory cgroup is visible")

// Group is the memory cgroup of a process. It holds no descriptors, and is safe for
// concurrent use.
type Group struct {
	Version int    // 1 or 2
	Path    string // as /proc/PID/cgroup shows it

	files fileNames
	dirs  []string // the group, then each visible ancestor whose limit binds it
}

// Reading is the state, in bytes, of the ancestor with least headroom, or of the
// group itself when nothing limits it.
type Reading struct {
	Usage       int64 // all that is charged, page cache included
	Reclaimable int64 // page cache and cached names that the kernel drops before it kills
	Limit       int64 // 0 when unlimited
	OOMKills    int64 // processes killed so far in the group itself; -1 when unknown
}

// fileNames are what one version calls its files and the keys in memory.stat.
type fileNames struct {
	limit, usage, events     string
	activeFile, inactiveFile string
}

var filesByVersion = map[int]fileNames{
	1: {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_active_file", "total_inactive_file"},
	2: {"memory.max", "memory.current", "memory.events", "active_file", "inactive_file"},
}

// Read takes a reading. Limits are read anew, since a container can be resized.
func (g *Group) Read() (Reading, error) {
	reading, err := g.readTightest()
	if err != nil {
		return Reading{OOMKills: -1}, fmt.Errorf("read cgroup %s: %w", g.Path, err)
	}
	reading.OOMKills = g.readOOMKills()
	return reading, nil
}

// ReadHigh reads the ancestor with least headroom under memory.high, above which version 2 throttles a group and kills
// nothing. The reading is empty where none is set.
func (g *Group) ReadHigh() (Reading, error) {
	reading, _, err := g.readLimited("memory.high")
	if err != nil {
		return Reading{}, fmt.Errorf("read cgroup %s: %w", g.Path, err)
	}
	return reading, nil
}

// readLimited reads the group with least headroom of those that have a limit in some file, and the lowest such limit.
func (g *Group) readLimited(file string) (tightest Reading, lowest int64, err error) {
	lowest = math.MaxInt64
	for _, dir := range g.dirs {
		limit, err := readNumber(filepath.Join(dir, file))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return Reading{}, 0, err
		}
		if !isLimit(limit) {
			continue
		}
		reading, _, err := g.readCharge(dir)
		if err != nil {
			return Reading{}, 0, err
		}
		reading.Limit = limit
		tightest = tighter(tightest, reading)
		lowest = min(lowest, limit)
	}
	return tightest, lowest, nil
}

func (g *Group) readTightest() (Reading, error) {
	tightest, lowestVisible, err := g.readLimited(g.files.limit)
	if err != nil || (tightest.Limit != 0 && g.Version == 2) {
		return tightest, err
	}

	own, inheritedLimit, err := g.readCharge(g.dirs[0])
	if err != nil {
		return Reading{}, err
	}
	// Version 1 reveals the limit of an ancestor that a container hides, though not its charge.
	if isLimit(inheritedLimit) && inheritedLimit < lowestVisible {
		own.Limit = inheritedLimit
	}
	return tighter(tightest, own), nil
}

// readCharge reads the usage and memory.stat of one group. The inherited limit is 0 in version 2.
func (g *Group) readCharge(dir string) (reading Reading, inheritedLimit int64, err error) {
	usage, err := readNumber(filepath.Join(dir, g.files.usage))
	if err != nil {
		return Reading{}, 0, err
	}
	stat, err := readKeys(filepath.Join(dir, "memory.stat"), g.files.activeFile, g.files.inactiveFile,
		"slab_reclaimable", "hierarchical_memory_limit")
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // sandboxes such as gVisor have no memory.stat
		return Reading{}, 0, err
	}
	// The two files are not read at one instant, so the cache can appear larger than the whole.
	var reclaimable int64
	for _, part := range []int64{stat[g.files.activeFile], stat[g.files.inactiveFile], stat["slab_reclaimable"], g.readKernelCharge(dir)} {
		reclaimable += min(part, usage-reclaimable)
	}
	return Reading{Usage: usage, Reclaimable: reclaimable}, stat["hierarchical_memory_limit"], nil
}

// readKernelCharge stands in for what version 1 does not list. When it is large, it is cached names and inodes.
func (g *Group) readKernelCharge(dir string) (bytes int64) {
	if g.Version == 1 {
		bytes, _ = readNumber(filepath.Join(dir, "memory.kmem.usage_in_bytes"))
	}
	return bytes
}

// SwapAllowance is how much more the group may move to swap once it is at its limit, if the machine has that much.
func (g *Group) SwapAllowance() int64 {
	allowance := int64(math.MaxInt64)
	for i, dir := range g.dirs {
		number := func(name string, absent int64) int64 {
			if value, err := readNumber(filepath.Join(dir, name)); err == nil {
				return value
			}
			return absent
		}
		if g.Version == 2 {
			allowance = min(allowance, number("memory.swap.max", math.MaxInt64)-number("memory.swap.current", 0))
		} else if i == 0 && number("memory.swappiness", 1) == 0 {
			return 0
		} else if both := number("memory.memsw.limit_in_bytes", 0); isLimit(both) {
			swapped := number("memory.memsw.usage_in_bytes", 0) - number(g.files.usage, 0)
			allowance = min(allowance, both-number(g.files.limit, both)-swapped)
		}
	}
	return max(allowance, 0)
}

// readOOMKills gives -1 before Linux 4.13, which added the counter.
func (g *Group) readOOMKills() int64 {
	events, err := readKeys(filepath.Join(g.dirs[0], g.files.events), "oom_kill")
	if kills, ok := events["oom_kill"]; ok && err == nil {
		return kills
	}
	return -1
}

// isLimit rejects version 1's "unlimited": 2^63, rounded down to a page size that varies.
func isLimit(bytes int64) bool {
	const unlimitedFrom = 1 << 62
	return bytes > 0 && bytes < unlimitedFrom
}

func tighter(a, b Reading) Reading {
	if a.Limit == 0 || (b.Limit != 0 && b.headroom() < a.headroom()) {
		return b
	}
	return a
}

func (r Reading) headroom() int64 {
	return r.Limit - (r.Usage - r.Reclaimable)
}
