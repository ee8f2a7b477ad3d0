// Package probe holds the library that whymem preloads into a job, and puts it where the loader can find it.
// The C source is in src, and the Python agent that it embeds is agent.py.
package probe

//go:generate ./build.sh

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

const filePrefix = "whymem-probe-"

// Install returns the path of a copy of the probe, writing one if needed. The path depends on the content and is
// never removed, since a daemon may go on starting children long after whymem has ended.
func Install() (string, error) {
	var failures []string
	for _, folder := range folders() {
		path, err := installIn(folder)
		if err == nil {
			return path, nil
		}
		failures = append(failures, err.Error())
	}
	return "", fmt.Errorf("no safe place for the probe (%s); set XDG_CACHE_HOME to a folder of your own",
		strings.Join(failures, "; "))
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

func installIn(folder string) (string, error) {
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
	sum := sha256.Sum256(library)
	path := filepath.Join(folder, fmt.Sprintf("%s%x.so", filePrefix, sum[:8]))
	if found, err := os.ReadFile(path); err == nil && bytes.Equal(found, library) && checkPrivate(path) == nil {
		return path, nil
	}
	return path, replace(path)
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

func replace(path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(library)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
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

// Environment returns environ with what makes a job load the probe at path and report to the named socket.
// The job's own preloads stay, behind the probe, which forwards to them.
func Environment(environ []string, path, socket string) []string {
	preloads := []string{path}
	// AddressSanitizer refuses to start unless it comes first. The job's own options follow ours, and so win.
	const anyLinkOrder = "verify_asan_link_order=0"
	sanitizer := anyLinkOrder
	var result []string
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "LD_PRELOAD":
			for _, other := range strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ':' }) {
				if !IsProbe(other) {
					preloads = append(preloads, other)
				}
			}
		case "ASAN_OPTIONS":
			if own := strings.TrimPrefix(strings.TrimPrefix(value, anyLinkOrder), ":"); own != "" {
				sanitizer += ":" + own
			}
		case "WHYMEM_SOCKET":
		default:
			result = append(result, entry)
		}
	}
	return append(result, "LD_PRELOAD="+strings.Join(preloads, ":"), "ASAN_OPTIONS="+sanitizer, "WHYMEM_SOCKET="+socket)
}

// IsProbe reports whether path names a copy of the probe, of any version.
func IsProbe(path string) bool { return strings.HasPrefix(filepath.Base(path), filePrefix) }
