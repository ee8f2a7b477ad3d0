// Package output writes a view to the file that the user named, and never over a recording.
package output

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"whymem/internal/app/folder"
	"whymem/internal/fault"
	"whymem/internal/record"
)

// zstdMagic begins every recording that whymem writes, and nothing else that it does.
var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// Write writes a view to a file, whole or not at all, or to stdout for "" and "-". It replaces an earlier
// file, but never a recording.
func Write(path string, stdout io.Writer, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		if err := writeBuffered(stdout, write); err != nil {
			return fmt.Errorf("cannot write the output: %w", fault.WithoutPath(err))
		}
		return nil
	}
	if err := Check(path); err != nil {
		return err
	}
	err := replaceFile(path, write)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot write %s: the folder %s does not exist; create it first", path, filepath.Dir(path))
	default:
		return fmt.Errorf("cannot write %s: %w", path, fault.WithoutPath(err))
	}
}

// Check refuses a path that is a folder or a recording, or is named like one.
func Check(path string) error {
	info, err := os.Stat(path)
	_, isNamedSo := folder.OriginalName(path)
	switch {
	case err == nil && info.IsDir(), strings.HasSuffix(path, "/"):
		return fmt.Errorf("cannot write %s: it is a folder; name a file", path)
	case err == nil && info.Mode().IsRegular() && isRecording(path):
		return fmt.Errorf("%s looks like a recording, and whymem never overwrites one; name another file", path)
	case isNamedSo:
		return fmt.Errorf("%s is a recording's name, and whymem never overwrites one; name another file", path)
	default:
		return nil
	}
}

// isRecording knows a damaged one by its first bytes, and a gzipped or decompressed one by its header.
func isRecording(path string) bool {
	if beginsWith(path, zstdMagic) {
		return true
	}
	_, err := record.OpenHeader(path)
	return err == nil
}

// WouldLoseData reports whether Write would replace a file that does not begin with signature. An empty file, as
// mktemp makes, has nothing to lose.
func WouldLoseData(path, signature string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0 && !IsDescriptor(path) && !beginsWith(path, []byte(signature))
}

func beginsWith(path string, prefix []byte) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(prefix))
	_, err = io.ReadFull(file, start)
	return err == nil && bytes.Equal(start, prefix)
}

func replaceFile(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	// A rename would replace a device or a pipe itself, or take /dev/stdout's file away from the shell.
	if err == nil && (!old.Mode().IsRegular() || IsDescriptor(path)) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(writeBuffered(file, write), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	draft := filepath.Join(filepath.Dir(path), fmt.Sprintf(".whymem-%016x.tmp", rand.Uint64()))
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft) }() // it is gone if all went well
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	if err := errors.Join(writeBuffered(file, write), file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// IsDescriptor reports whether a path names an open file descriptor, such as /dev/stdout.
func IsDescriptor(path string) bool {
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
}

func writeBuffered(out io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriter(out)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}
