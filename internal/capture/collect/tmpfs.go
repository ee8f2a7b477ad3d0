package collect

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/record"
)

// mostUnmeasured is how many new files may wait before they are measured, which forgets those that are gone.
const mostUnmeasured = 4096

// tmpfsFile is a file that the job wrote to a tmpfs. It takes memory whether or not anything maps it.
type tmpfsFile struct {
	path  string
	stack record.StackID
	bytes int64
}

func (f *files) created(key fileKey, path string, stack record.StackID) {
	if !strings.Contains(path, tablePrefix) {
		f.written[key] = &tmpfsFile{path: strings.TrimSuffix(path, " (deleted)"), stack: stack}
		f.unmeasured++
	}
}

// tmpfsDrift is for the whole tree, and so is asked of its first process alone.
func (c *Collector) tmpfsDrift(p *process) int64 {
	f := c.files
	if p != c.tree.ordered[0] {
		return 0
	}
	if f.shmemAt == unknown {
		f.shmemAt, f.shmUsedAt = c.machineShmem, c.machine.ShmUsed
	}
	if f.unmeasured > mostUnmeasured {
		return largestDrift
	}
	return max(distance(c.machineShmem, f.shmemAt), distance(c.machine.ShmUsed, f.shmUsedAt))
}

func (c *Collector) tmpfsIsUrgent(*process) bool {
	return len(c.files.written) > 0 && c.machineShmem >= c.files.mostShmem+urgentRise
}

func measureFile(path string) (fileKey, int64, bool) {
	var status unix.Stat_t
	if unix.Stat(path, &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return fileKey{}, 0, false
	}
	return fileKey{status.Dev, status.Ino}, status.Blocks * 512, true
}

func (f *files) mayBeTmpfs(path string) bool {
	for _, mount := range f.tmpfs {
		if strings.HasPrefix(path, strings.TrimSuffix(mount, "/")+"/") && (mount != "/dev" || strings.HasPrefix(path, "/dev/shm/")) {
			return true
		}
	}
	return false
}

// openTmpfsFiles finds the files that are deleted but open, and those of processes without the probe.
func (c *Collector) openTmpfsFiles() map[fileKey]int64 {
	f, sizes := c.files, map[fileKey]int64{}
	isMemfd := func(path string) bool { return strings.HasPrefix(path, "/memfd:") }
	for _, p := range c.tree.ordered {
		for _, open := range p.handle.WritableFiles(func(path string) bool { return isMemfd(path) || f.mayBeTmpfs(path) }) {
			if key, bytes, ok := measureFile(open.Link); ok && (isMemfd(open.Target) || f.tmpfs[key.device] != "") {
				if sizes[key] = bytes; f.written[key] == nil {
					f.created(key, open.Target, 0)
				}
			}
		}
	}
	return sizes
}

func (c *Collector) surveyTmpfs(*process) bool {
	f := c.files
	open := c.openTmpfsFiles()
	f.shmemAt, f.shmUsedAt, f.unmeasured, f.stale = c.machineShmem, c.machine.ShmUsed, 0, true
	f.mostShmem = max(f.mostShmem, c.machineShmem)
	renamed := map[string]map[fileKey]string{}
	var growth int64
	for key, file := range f.written {
		found, bytes, _ := measureFile(file.path)
		if size, isOpen := open[key]; isOpen {
			found, bytes = key, size
		}
		if folder := filepath.Dir(file.path); found != key && folder != "/" {
			if renamed[folder] == nil {
				renamed[folder] = listFiles(folder)
			}
			if path := renamed[folder][key]; path != "" {
				file.path = path
				found, bytes, _ = measureFile(path)
			}
		}
		if found != key {
			bytes = 0
			delete(f.written, key)
		}
		growth += bytes - file.bytes
		file.bytes = bytes
	}
	return growth >= smallestFileGrowth
}

// listFiles lets a file be followed when it is written under one name and then renamed.
func listFiles(folder string) map[fileKey]string {
	paths := map[fileKey]string{}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); entry.Type().IsRegular() {
			if key, _, ok := measureFile(path); ok {
				paths[key] = path
			}
		}
	}
	return paths
}
