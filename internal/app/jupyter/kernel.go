package jupyter

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"whymem/internal/app/load"
	"whymem/internal/app/session"
	"whymem/internal/capture/launch"
)

// parentPoll is how often ipykernel looks for its parent.
const parentPoll = time.Second

// Kernel says how to start a notebook's kernel.
type Kernel struct {
	// Python runs ipykernel with Arguments, and with the extension from SpecFolder.
	Python, SpecFolder string
	Arguments          []string
	// Recordings is the folder for them, or "" for the default. Keep, if not 0, is how many stay there.
	Recordings string
	Keep       int
}

// Run runs the kernel to its end, and answers its extension meanwhile.
func (k Kernel) Run(job session.Options) (session.Result, error) {
	key := notebookKey(k.Arguments)
	store, err := OpenStore(cmp.Or(k.Recordings, DefaultStore()))
	if err != nil {
		fallback := filepath.Join(os.TempDir(), fmt.Sprintf("whymem-kernels-%d", os.Geteuid()))
		job.Say("the folder for recordings cannot be used (%v), so they go to %s", err, fallback)
		store, err = OpenStore(fallback)
		if err != nil {
			return session.Result{}, err
		}
	}
	s := &server{Recording: store.NewPath(key), Previous: store.Latest(key)}
	if k.Keep > 0 {
		store.Prune(k.Keep-1, func(path string) bool { return path == s.Previous || load.IsBeingWritten(path) })
	}
	if err := s.Start(); err != nil {
		return session.Result{}, err
	}
	parent := os.Getppid()
	job.Output, job.Requests = s.Recording, s.Requests
	// Jupyter sets this unless the kernel is meant to outlive it.
	if os.Getenv("JPY_PARENT_PID") != "" {
		job.OnStart = func(started *launch.Job) { go endWithParent(started, parent) }
	}
	return session.Run(kernelCommand(k.Python, k.SpecFolder, k.Arguments), job)
}

// endWithParent ends the kernel at once when Jupyter dies. ipykernel would do that itself, but its parent is now whymem.
func endWithParent(job *launch.Job, parent int) {
	for os.Getppid() == parent {
		time.Sleep(parentPoll)
	}
	_ = job.Signal(syscall.SIGHUP) // an error means that it has ended
	time.Sleep(parentPoll)
	_ = job.Signal(syscall.SIGKILL)
}
