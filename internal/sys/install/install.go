// Package install puts the code that whymem embeds where the loader can find it, and no other user can replace it.
// A path depends on the content and is never removed, since a daemon may go on starting children long after whymem
// has ended.
package install

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Library returns the path of a copy of a shared library, writing one if needed. An error lists the places tried.
func Library(prefix string, content []byte) (string, error) {
	return install(prefix, ".so", content, 0o644)
}

// Program is Library for an executable.
func Program(prefix string, content []byte) (string, error) {
	return install(prefix, "", content, 0o755)
}

func install(prefix, suffix string, content []byte, mode os.FileMode) (string, error) {
	sum := sha256.Sum256(content)
	name := fmt.Sprintf("%s%x%s", prefix, sum[:8], suffix)
	var failures []string
	for _, folder := range folders() {
		path, err := installIn(folder, name, content, mode)
		if err == nil {
			return path, nil
		}
		failures = append(failures, err.Error())
	}
	return "", errors.New(strings.Join(failures, "; "))
}

// folders lists the places to try. A home is often shared between nodes, which suits jobs that pass their
// environment on; root's is closed to the users that a job may change to.
func folders() []string {
	own := fmt.Sprintf("whymem-%d", os.Geteuid())
	places := []string{filepath.Join("/var/tmp", own), filepath.Join(os.TempDir(), own), filepath.Join("/dev/shm", own)}
	cache, err := os.UserCacheDir()
	if err != nil {
		return places
	}
	at := 0
	if os.Geteuid() == 0 {
		at = 1
	}
	return slices.Insert(places, at, filepath.Join(cache, "whymem"))
}

func installIn(folder, name string, content []byte, mode os.FileMode) (string, error) {
	if err := makeFolder(folder); err != nil {
		return "", err
	}
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return "", err
	}
	if err := checkUsable(folder); err != nil {
		return "", err
	}
	path := filepath.Join(folder, name)
	if checkPrivate(path) == nil && holds(path, content) && isRunnable(path, mode) {
		return path, nil
	}
	return path, replace(path, content, mode)
}

// holds looks before it reads, since opening a pipe would wait for ever.
func holds(path string, content []byte) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, content)
}

func isRunnable(path string, mode os.FileMode) bool {
	return mode&0o111 == 0 || unix.Access(path, unix.X_OK) == nil
}

func makeFolder(folder string) error {
	info, err := os.Lstat(folder)
	if err == nil {
		// Another user's link could lead to any folder of ours, which would pass every later check.
		if !isTrusted(info) {
			return fmt.Errorf("%s belongs to another user", folder)
		}
		return nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	// Whatever the umask: a job that changes to another user has to load the probe too.
	made, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer made.Close()
	_ = made.Chmod(0o755) // some network file systems have no modes to set
	return nil
}

func isTrusted(info os.FileInfo) bool {
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == 0 || owner == os.Geteuid()
}

func replace(path string, content []byte, mode os.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func checkUsable(folder string) error {
	if !filepath.IsAbs(folder) || strings.ContainsAny(folder, " :\t\n$") {
		return fmt.Errorf("%s cannot be named in LD_PRELOAD", folder)
	}
	var system unix.Statfs_t
	if err := unix.Statfs(folder, &system); err == nil && system.Flags&unix.ST_NOEXEC != 0 {
		return fmt.Errorf("%s is mounted noexec", folder)
	}
	// Being sticky is not enough here: once a cleaner had removed our file, anyone could put theirs under its name.
	if info, err := os.Lstat(folder); err == nil && info.Mode()&0o022 != 0 {
		return fmt.Errorf("other users can write to %s", folder)
	}
	for path := folder; ; path = filepath.Dir(path) {
		if err := checkPrivate(path); err != nil || path == "/" {
			return err
		}
	}
}

// systemFolders are the administrator's whoever they seem to belong to: in a user namespace, as in a rootless
// container, the real root shows as nobody.
var systemFolders = []string{"/", "/home", "/tmp", "/var", "/var/tmp", "/dev", "/dev/shm"}

// checkPrivate fails if another user could replace what is at path, and so run code in the job.
func checkPrivate(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	shared := info.Mode()&0o022 != 0 && (!info.IsDir() || info.Mode()&os.ModeSticky == 0)
	if shared || (!isTrusted(info) && !slices.Contains(systemFolders, path)) {
		return fmt.Errorf("other users can write to %s", path)
	}
	return nil
}
