package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Open finds the memory cgroup of pid by joining /proc/PID/cgroup with
// /proc/self/mountinfo, both under root ("/" in production). The error wraps
// ErrNotFound where there is none to read, as in version 2's root group.
func Open(root string, pid int) (*Group, error) {
	group, err := locate(root, pid)
	if err != nil {
		return nil, fmt.Errorf("open cgroup of pid %d: %w", pid, err)
	}
	return group, nil
}

func locate(root string, pid int) (*Group, error) {
	membership, err := os.ReadFile(filepath.Join(root, "proc", strconv.Itoa(pid), "cgroup"))
	if err != nil {
		return nil, err
	}
	version, path := parseMembership(string(membership))
	if version == 0 {
		return nil, ErrNotFound
	}
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil, err
	}
	// Our mounts, not the process's: the kernel writes both paths for the reader's namespace.
	mounts, err := proc.GetMounts()
	if err != nil {
		return nil, fmt.Errorf("read mounts: %w", err)
	}

	group := &Group{Version: version, Path: path, files: filesByVersion[version]}
	for _, mount := range mounts {
		if !hasMemoryHierarchy(mount, version) {
			continue
		}
		mountPoint := filepath.Join(root, unescape(mount.MountPoint))
		below, ok := pathBelow(unescape(mount.Root), path)
		if !ok {
			below, ok = searchBelow(mountPoint, mount.Root, path, pid)
		}
		if !ok {
			continue
		}
		// Of several mounts, the one that shows most ancestors shows most limits.
		if dirs := group.lineage(mountPoint, below); len(dirs) > len(group.dirs) {
			group.dirs = dirs
		}
	}
	if len(group.dirs) == 0 {
		return nil, fmt.Errorf("%s: %w", path, ErrNotFound)
	}
	return group, nil
}

// parseMembership reads /proc/PID/cgroup. On a hybrid host the memory controller is
// in version 1 if it is listed there. The version is 0 if there is no candidate.
func parseMembership(content string) (version int, path string) {
	for line := range strings.SplitSeq(content, "\n") {
		fields := strings.SplitN(line, ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return 1, fields[2]
		case fields[0] == "0":
			version, path = 2, fields[2]
		}
	}
	return version, path
}

func hasMemoryHierarchy(mount *procfs.MountInfo, version int) bool {
	if version == 2 {
		return mount.FSType == "cgroup2"
	}
	_, hasMemory := mount.SuperOptions["memory"]
	return mount.FSType == "cgroup" && hasMemory
}

// pathBelow returns path relative to a mount's root. It does not clean them first:
// a leading "/.." means a group outside our cgroup namespace.
func pathBelow(mountRoot, path string) (string, bool) {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(path, "/")+"/", strings.TrimSuffix(mountRoot, "/")+"/")
	rest = filepath.Clean(rest)
	return rest, ok && filepath.IsLocal(rest)
}

// searchBelow finds a group in a mount that begins above our cgroup namespace. enroot mounts the task's parent, so the
// mount's root is "/.." and the path is "/". The names between the two are hidden, and only cgroup.procs can tell.
func searchBelow(mountPoint, mountRoot, path string, pid int) (string, bool) {
	mountLevels, named := levelsUp(mountRoot)
	pathLevels, rest := levelsUp(path)
	if named != "" || mountLevels <= pathLevels {
		return "", false
	}
	candidates := []string{"."}
	for range mountLevels - pathLevels {
		var children []string
		for _, parent := range candidates {
			entries, _ := os.ReadDir(filepath.Join(mountPoint, parent))
			for _, entry := range entries {
				if entry.IsDir() {
					children = append(children, filepath.Join(parent, entry.Name()))
				}
			}
		}
		candidates = children
	}
	for _, candidate := range candidates {
		members, _ := os.ReadFile(filepath.Join(mountPoint, candidate, rest, "cgroup.procs"))
		if slices.Contains(strings.Fields(string(members)), strconv.Itoa(pid)) {
			return filepath.Join(candidate, rest), true
		}
	}
	// The mount's root is an ancestor in any case, so its limit binds.
	return ".", true
}

// levelsUp splits "/../../a" into 2 and "a".
func levelsUp(path string) (levels int, rest string) {
	names := strings.Split(strings.Trim(path, "/"), "/")
	for levels < len(names) && names[levels] == ".." {
		levels++
	}
	return levels, strings.Join(names[levels:], "/")
}

// lineage lists the directories that account for the group, from its own up to the mount point.
func (g *Group) lineage(mountPoint, below string) []string {
	if !exists(filepath.Join(mountPoint, below)) {
		return nil // another mount covers this one
	}
	var dirs []string
	for ; ; below = filepath.Dir(below) {
		dir := filepath.Join(mountPoint, below)
		if len(dirs) > 0 && ignoresChildren(dir) {
			return dirs
		}
		// In version 2, a group without the controller is charged to its nearest ancestor with it.
		if exists(filepath.Join(dir, g.files.usage)) {
			dirs = append(dirs, dir)
		}
		if below == "." {
			return dirs
		}
	}
}

// ignoresChildren reports version 1's flat mode, which Linux 5.11 removed.
func ignoresChildren(dir string) bool {
	hierarchical, err := readNumber(filepath.Join(dir, "memory.use_hierarchy"))
	return err == nil && hierarchical == 0
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// unescape undoes mountinfo's escapes. systemd's unit names often hold a backslash.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
