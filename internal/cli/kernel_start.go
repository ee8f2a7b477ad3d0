package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"whymem/internal/app/jupyter"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/remedy"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
)

// parentPoll is how often ipykernel looks for its parent.
const parentPoll = time.Second

// kernelStartCommand is what the kernelspec runs: run, with a line to the extension and a place for the recording.
func kernelStartCommand() *cobra.Command {
	var options kernelOptions
	var folder string
	command := &cobra.Command{
		Use:     "start --folder KERNELSPEC --python INTERPRETER [flags] -- ARGUMENT...",
		Short:   "Run ipykernel under whymem, for Jupyter",
		Example: "  whymem kernel start --folder ~/.local/share/jupyter/kernels/whymem --python python3 -- -f kernel.json",
		Hidden:  true,
		RunE: func(_ *cobra.Command, arguments []string) error {
			limit, remedies, err := options.check()
			if err != nil {
				return err
			}
			job := jobOptions{limit: limit, interrupts: limit.isSet(), maxPause: defaultMaxPause}
			ran, err := runKernel(jupyter.Command(options.python, folder, arguments), jupyter.NotebookKey(arguments), options, job, remedies)
			if err != nil {
				return failed(fmt.Errorf("the kernel did not start: %w", err))
			}
			launch.Mirror(ran.status())
			return nil
		},
	}
	options.declare(command.Flags())
	command.Flags().StringVar(&folder, "folder", "", "the kernelspec's `folder`")
	_ = command.MarkFlagRequired("folder")
	_ = command.MarkFlagRequired("python")
	return command
}

func runKernel(command []string, key string, options kernelOptions, job jobOptions, remedies remedy.Set) (outcome, error) {
	shelf, err := jupyter.OpenShelf(cmp.Or(options.output, jupyter.DefaultShelf()))
	if err != nil {
		spare := filepath.Join(os.TempDir(), fmt.Sprintf("whymem-kernels-%d", os.Geteuid()))
		say("the folder for recordings cannot be used (%v), so they go to %s", err, spare)
		if shelf, err = jupyter.OpenShelf(spare); err != nil {
			return outcome{}, err
		}
	}
	server := &jupyter.Server{Recording: shelf.NewPath(key), Previous: shelf.Latest(key), Diagnose: diagnoseLean}
	if options.keep > 0 {
		shelf.Prune(options.keep-1, func(path string) bool { return path == server.Previous || isBeingWritten(path) })
	}
	if err := server.Start(); err != nil {
		return outcome{}, err
	}
	parent := os.Getppid()
	job.output, job.visits = server.Recording, server.Visits
	// Jupyter sets this unless the kernel is meant to outlive it.
	if os.Getenv("JPY_PARENT_PID") != "" {
		job.onStart = func(started *launch.Job) { go endWithParent(started, parent) }
	}
	return runJob(command, job, remedies)
}

func isBeingWritten(path string) bool {
	recording, err := record.OpenWithin(path, record.Lean)
	if err != nil {
		return false
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	return recording.End == nil && livenessOf(proc, recording).Recorder
}

// endWithParent stands in for ipykernel's own watch, which sees only us. That ends a kernel at once, whatever it does.
func endWithParent(job *launch.Job, parent int) {
	for os.Getppid() == parent {
		time.Sleep(parentPoll)
	}
	_ = job.Signal(syscall.SIGHUP) // an error means that it has ended
	time.Sleep(parentPoll)
	_ = job.Signal(syscall.SIGKILL)
}
