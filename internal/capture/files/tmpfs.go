package files

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/heap"
	"whymem/internal/record"
)

// maxUnmeasured is how many new files may wait before they are measured, which forgets those that are gone.
const maxUnmeasured = 4096

// tmpfsFile is a file that the job wrote to a tmpfs. It takes memory whether or not anything maps it.
type tmpfsFile struct {
	path  string
	stack record.StackID
	bytes int64
}

// Created notes a file that the job opened for writing on a tmpfs.
func (f *Tracker) Created(device, inode uint64, path string, stack record.StackID) {
	if !strings.Contains(path, tablePrefix) {
		f.written[fileKey{device, inode}] = &tmpfsFile{path: strings.TrimSuffix(path, " (deleted)"), stack: stack}
		f.unmeasured++
	}
}

// TmpfsDrift is for the whole tree, and so is asked of its first process alone.
func (f *Tracker) TmpfsDrift(p *heap.Process) int64 {
	if p != f.heap.Processes[0] {
		return 0
	}
	if f.shmemAt == unknown {
		f.shmemAt, f.shmUsedAt = f.MachineShmem, f.ShmUsed
	}
	if f.unmeasured > maxUnmeasured {
		return heap.LargestDrift
	}
	return max(distance(f.MachineShmem, f.shmemAt), distance(f.ShmUsed, f.shmUsedAt))
}

// TmpfsIsUrgent is true when the machine's shared memory is at a new high.
func (f *Tracker) TmpfsIsUrgent(*heap.Process) bool {
	return len(f.written) > 0 && f.MachineShmem >= f.maxShmem+heap.UrgentRise
}

func measureFile(path string) (fileKey, int64, bool) {
	var status unix.Stat_t
	if unix.Stat(path, &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return fileKey{}, 0, false
	}
	return fileKey{status.Dev, status.Ino}, status.Blocks * 512, true
}

func (f *Tracker) mayBeTmpfs(path string) bool {
	for _, mount := range f.Tmpfs {
		if strings.HasPrefix(path, strings.TrimSuffix(mount, "/")+"/") && (mount != "/dev" || strings.HasPrefix(path, "/dev/shm/")) {
			return true
		}
	}
	return false
}

// openTmpfsFiles finds the files that are deleted but open, and those of processes without the probe.
func (f *Tracker) openTmpfsFiles() map[fileKey]int64 {
	sizes := map[fileKey]int64{}
	isMemfd := func(path string) bool { return strings.HasPrefix(path, "/memfd:") }
	for _, p := range f.heap.Processes {
		for _, open := range p.Handle.WritableFiles(func(path string) bool { return isMemfd(path) || f.mayBeTmpfs(path) }) {
			if key, bytes, ok := measureFile(open.Link); ok && (isMemfd(open.Target) || f.Tmpfs[key.device] != "") {
				sizes[key] = bytes
				if f.written[key] == nil {
					f.Created(key.device, key.inode, open.Target, 0)
				}
			}
		}
	}
	return sizes
}

// SurveyTmpfs measures the tmpfs files of the whole tree, and reports whether they grew.
func (f *Tracker) SurveyTmpfs(*heap.Process) bool {
	open := f.openTmpfsFiles()
	f.shmemAt, f.shmUsedAt, f.unmeasured, f.stale = f.MachineShmem, f.ShmUsed, 0, true
	f.maxShmem = max(f.maxShmem, f.MachineShmem)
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
