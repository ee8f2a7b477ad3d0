package inject

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"whymem/internal/capture/probeipc"
	"whymem/internal/fault"
	"whymem/probe"
)

const socketName = "socket"

// folder holds the probe and our socket within the job's own mounts, which in a container are not ours.
type folder struct {
	root *os.Root
	// name is below the job's root.
	name     string
	listener *probeipc.Listener
	// mustStay is set if a request that we cannot cancel names it. Another user could make a folder of that name.
	mustStay bool
}

func newFolder(jobRoot string) (*folder, error) {
	root, err := os.OpenRoot(jobRoot)
	if err != nil {
		return nil, err
	}
	var failures []string
	for _, place := range []string{"tmp", "var/tmp", "dev/shm", "run"} {
		f := &folder{root: root, name: path.Join(place, "whymem-"+rand.Text()[:12])}
		if err = root.Mkdir(f.name, 0o700); err == nil {
			if err = f.fill(); err == nil {
				return f, nil
			}
			_ = root.RemoveAll(f.name)
		}
		failures = append(failures, fmt.Sprintf("/%s: %v", place, fault.WithoutPath(err)))
	}
	root.Close()
	return nil, fmt.Errorf("it has no folder that can take the probe (%s)", strings.Join(failures, "; "))
}

// fill opens the folder to everyone, since the job's workers may be other users.
func (f *folder) fill() error {
	opened, err := f.root.Open(f.name)
	if err != nil {
		return err
	}
	defer opened.Close()
	if system := (unix.Statfs_t{}); unix.Fstatfs(int(opened.Fd()), &system) == nil && system.Flags&unix.ST_NOEXEC != 0 {
		return errors.New("mounted noexec")
	}
	library := path.Join(f.name, probe.InjectedName())
	if err := f.root.WriteFile(library, probe.Library(), 0o600); err != nil {
		return err
	}
	if f.listener, err = probeipc.ListenAt(fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), socketName)); err != nil {
		return err
	}
	err = errors.Join(f.root.Chmod(library, 0o644), f.root.Chmod(path.Join(f.name, socketName), 0o666), opened.Chmod(0o755))
	if err != nil {
		f.listener.Close()
	}
	return err
}

// pathOf is a file's path as the job sees it.
func (f *folder) pathOf(file string) string { return path.Join("/", f.name, file) }

func (f *folder) remove() {
	f.listener.Close()
	if !f.mustStay {
		_ = f.root.RemoveAll(f.name) // gone already, if the container has ended
	}
	f.root.Close()
}
