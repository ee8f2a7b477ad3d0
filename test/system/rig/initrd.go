package rig

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// writeInitrd packs a tree in cpio's "newc" format, which the kernel unpacks as its root.
func writeInitrd(archive, tree string) error {
	file, err := os.Create(archive)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = filepath.Walk(tree, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == tree {
			return err
		}
		content, err := contentOf(path, info)
		writeMember(out, path[len(tree)+1:], info.Sys().(*syscall.Stat_t).Mode, content)
		return err
	})
	writeMember(out, "TRAILER!!!", 0, nil)
	return errors.Join(err, out.Flush(), file.Close())
}

func contentOf(path string, info fs.FileInfo) ([]byte, error) {
	switch info.Mode().Type() {
	case fs.ModeDir:
		return nil, nil
	case fs.ModeSymlink:
		target, err := os.Readlink(path)
		return []byte(target), err
	default:
		return os.ReadFile(path)
	}
}

func writeMember(out io.Writer, name string, mode uint32, content []byte) {
	header := "070701"
	// The inode, mode, user, group, links, time, size, four numbers of devices, the name's size, and a checksum.
	for _, field := range []int{0, int(mode), 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		header += fmt.Sprintf("%08x", field)
	}
	for _, part := range []string{header + name + "\x00", string(content)} {
		fmt.Fprint(out, part, "\x00\x00\x00"[:-len(part)&3])
	}
}
