package cgroup

import (
	"bytes"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// bufferSize holds memory.stat, the longest file read, without growing.
const bufferSize = 4096

// readNumber reads a file with one value, such as memory.max.
func readNumber(path string) (int64, error) {
	content, err := readFile(path, make([]byte, 0, bufferSize))
	if err != nil {
		return 0, err
	}
	return parseNumber(path, content)
}

// readKeys reads the wanted lines of a "key value" file, such as memory.stat.
func readKeys(path string, wanted ...string) (map[string]int64, error) {
	content, err := readFile(path, make([]byte, 0, bufferSize))
	if err != nil {
		return nil, err
	}
	values := make(map[string]int64, len(wanted))
	for line := range bytes.Lines(content) {
		key, value, _ := bytes.Cut(line, []byte(" "))
		if !slices.Contains(wanted, string(key)) {
			continue
		}
		values[string(key)], err = parseNumber(path, value)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func parseNumber(path string, text []byte) (int64, error) {
	word := string(bytes.TrimSpace(text))
	if word == "max" {
		return math.MaxInt64, nil
	}
	number, err := strconv.ParseUint(word, 10, 64) // some old kernels write "unlimited" as 2^64-1
	if err != nil {
		return 0, fmt.Errorf("parse %s: %w", path, err)
	}
	return int64(min(number, math.MaxInt64)), nil
}

// readFile appends the file to buffer. It avoids os.File, which would also register
// each of these pollable files with the runtime's poller, and remove it again.
func readFile(path string, buffer []byte) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	for {
		buffer = slices.Grow(buffer, 1)
		n, err := unix.Read(fd, buffer[len(buffer):cap(buffer)])
		if err != nil {
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		}
		if n == 0 {
			return buffer, nil
		}
		buffer = buffer[:len(buffer)+n]
	}
}
