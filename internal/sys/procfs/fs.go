// Package procfs reads what /proc says of memory. It reuses buffers, skips keys that it does not know, and gives
// less detail on an old kernel. A process that has vanished is an ordinary error.
package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// PageSize is the size of the pages that /proc counts.
var PageSize = int64(os.Getpagesize())

// File is an open file of /proc.
type File interface {
	// ReadAt makes one read, which may be short.
	ReadAt(buffer []byte, offset int64) (int, error)
	io.Closer
}

// FS is a mounted /proc. It is not safe for concurrent use.
type FS struct {
	Root string
	// Open can be replaced, to show what another kernel would.
	Open func(path string) (File, error)

	buffer []byte
	pages  [MaxPages]Page
	runs   [maxRuns]pageRun
	kept   map[string]File
}

// New returns the /proc at root.
func New(root string) *FS { return &FS{Root: root, Open: OpenFile, kept: map[string]File{}} }

type descriptor int

// OpenFile opens a file without os.File, whose poller costs more system calls than the read itself.
func OpenFile(path string) (File, error) {
	file, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return descriptor(file), nil
}

func (d descriptor) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(d), buffer, offset)
	return max(n, 0), err
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

// smallFile is room for status, meminfo and the like, which the kernel gives in one read.
const smallFile = 16 << 10

// readSmall returns a file's text, which holds until the next read.
func (fs *FS) readSmall(file File) ([]byte, error) {
	if fs.buffer == nil {
		fs.buffer = make([]byte, smallFile)
	}
	n, err := file.ReadAt(fs.buffer, 0)
	return fs.buffer[:n], err
}

// readKept is readSmall for a file of the whole machine, which stays open.
func (fs *FS) readKept(name string) ([]byte, error) {
	if fs.kept[name] == nil {
		file, err := fs.Open(fs.Root + "/" + name)
		if err != nil {
			return nil, err
		}
		fs.kept[name] = file
	}
	return fs.readSmall(fs.kept[name])
}

// eachLine streams a file of any size.
func (fs *FS) eachLine(path string, visit func(line []byte)) error {
	file, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer, held := make([]byte, smallFile), 0
	for offset := int64(0); ; {
		n, err := file.ReadAt(buffer[held:], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("read %s: %w", path, err)
		}
		if n == 0 {
			return nil
		}
		offset += int64(n)
		rest := buffer[:held+n]
		for end := bytes.IndexByte(rest, '\n'); end >= 0; end = bytes.IndexByte(rest, '\n') {
			visit(rest[:end])
			rest = rest[end+1:]
		}
		held = copy(buffer, rest) % len(buffer) // a line that fills the buffer is dropped
	}
}

// Close closes the files that were kept open.
func (fs *FS) Close() {
	for name, file := range fs.kept {
		_ = file.Close()
		delete(fs.kept, name)
	}
}

// CheckOwn fails unless this /proc numbers processes as we do. Otherwise our PIDs would name other processes in it.
func (fs *FS) CheckOwn() error {
	self, err := os.Readlink(fs.Root + "/self")
	if err != nil || self != strconv.Itoa(os.Getpid()) {
		return fmt.Errorf("%s is not mounted, or is that of another PID namespace; mount it, as unshare --mount-proc does", fs.Root)
	}
	return nil
}

// PIDs lists the processes of the machine.
func (fs *FS) PIDs() ([]int, error) {
	names, err := folderNames(fs.Root)
	var pids []int
	for _, name := range names {
		if name[0] >= '1' && name[0] <= '9' {
			pid, _ := strconv.Atoi(name)
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func folderNames(path string) ([]string, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(-1)
}

// field cuts the first word from text.
func field(text []byte) (word, rest []byte) {
	text = bytes.TrimLeft(text, " \t")
	if end := bytes.IndexByte(text, ' '); end >= 0 {
		return text[:end], text[end+1:]
	}
	return text, nil
}

// number reads the digits at the start of text, after any blanks.
func number(text []byte, base uint64) uint64 {
	var value uint64
	for _, c := range bytes.TrimLeft(text, " \t") {
		switch {
		case c >= '0' && c <= '9':
			value = value*base + uint64(c-'0')
		case base == 16 && c >= 'a' && c <= 'f':
			value = value*base + uint64(c-'a'+10)
		default:
			return value
		}
	}
	return value
}

// keyed splits a line such as "VmRSS:  12 kB", and gives the size in bytes.
func keyed(line []byte) (key []byte, size int64) {
	key, value, _ := bytes.Cut(line, []byte{':'})
	return key, int64(number(value, 10)) << 10
}
