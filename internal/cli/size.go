package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/sizing"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/view/text"
)

func sizeCommand() *cobra.Command {
	var asJSON bool
	var question sizing.Question
	var within sizeFlag
	command := &cobra.Command{
		Use:   "size [flags] RECORDING|FOLDER...",
		Short: "Say how much memory to request, and how many workers a limit affords",
		Long: `Say how much memory to request from Slurm or Kubernetes, and how many workers a limit affords.
Runs with two different counts of workers give the narrowest range. Ranks that share a node are summed.`,
		Example: `  whymem size job.wm
  whymem size --workers 16 --hours 12 two.wm four.wm
  whymem size --limit 32G --enforcer kubernetes two.wm four.wm`,
		DisableFlagsInUseLine: true,
		RunE: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("size needs a recording, or a folder of them")
			}
			if within.bytes != nil {
				if question.LimitBytes = *within.bytes; question.LimitBytes == 0 {
					return errors.New("no job fits in a --limit of 0")
				}
			}
			runs, err := observeRuns(paths)
			if err != nil {
				return failed(err)
			}
			answer := sizing.Size(runs, question)
			if asJSON {
				return failed(writeJSON(os.Stdout, answer))
			}
			_, err = fmt.Print(text.Sizing(answer, styleFor(os.Stdout)))
			return failed(err)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the answer as JSON")
	flags.Func("workers", "size for `N` workers in each rank (default: the most recorded)", func(typed string) (err error) {
		question.Workers, err = parseWorkers(typed)
		return err
	})
	flags.Func("hours", "size for a run of `H` hours (default: the longest recorded)", func(typed string) (err error) {
		question.Hours, err = parseHours(typed)
		return err
	})
	flags.Func("enforcer", "count as `NAME` does: slurm, kubernetes, cgroup, rss, pss, anonymous or real (default: as recorded)",
		func(typed string) (err error) {
			question.Enforcer, err = sizing.ParseEnforcer(typed)
			return err
		})
	flags.Var(&within, "limit", "say how many workers fit in `SIZE` (default: the recorded limit)")
	return command
}

func parseWorkers(typed string) (*int, error) {
	count, err := strconv.Atoi(typed)
	if err != nil || count < 0 || count > sizing.MostWorkers {
		return nil, fmt.Errorf("give a whole number from 0 to %d", sizing.MostWorkers)
	}
	return &count, nil
}

func parseHours(typed string) (*float64, error) {
	const tenYears = 87660
	hours, err := strconv.ParseFloat(typed, 64)
	if length := new(timeFlag); err != nil && length.Set(typed) == nil {
		hours, err = length.value.Hours(), nil
	}
	if err == nil && hours > 0 && hours <= tenYears {
		return &hours, nil
	}
	return nil, errors.New("give a number of hours above 0 and under ten years, such as 12 or 0.5")
}

// observeRuns gives a run for each node of each attempt. It fails on any recording that it cannot read, since a rank
// that is left out makes the request too small.
func observeRuns(given []string) (runs []sizing.Run, err error) {
	sources, unread, err := listSources(given)
	if err != nil {
		return nil, err
	}
	if len(unread) > 0 {
		return nil, unread[0]
	}
	proc := procfs.New("/proc")
	defer proc.Close()
	warned := map[string]bool{}
	for _, attempt := range ranks.Attempts(sources) {
		tasks := make([]sizing.Run, len(attempt))
		for i, source := range attempt {
			if tasks[i], err = observeRun(proc, source.Path, warned); err != nil {
				return nil, err
			}
		}
		if task, _ := record.TaskOf(attempt[0].Header.Environment); task.Size > len(attempt) {
			tasks[0].Remarks = append(tasks[0].Remarks, fmt.Sprintf("%d of the job's %d ranks; add any that share the node", task.Size-len(attempt), task.Size))
		}
		runs = append(runs, sizing.Nodes(tasks)...)
	}
	return runs, nil
}

// observeRun gives each warning once, however many ranks have it.
func observeRun(proc *procfs.FS, path string, warned map[string]bool) (sizing.Run, error) {
	recording, err := record.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		err = errPrivate(path)
	}
	if err != nil {
		return sizing.Run{}, err
	}
	report := load.Report(recording, livenessOf(proc, recording))
	for _, warning := range report.Warnings {
		if !warned[warning] {
			say("warning: %s: %s", path, warning)
		}
		warned[warning] = true
	}
	return sizing.Observe(path, recording, report, dataSize)
}

// dataSize adds up the files beside one that are named like it, since a recording holds only what was resident.
func dataSize(path, pattern string) (bytes int64) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if matches, _ := filepath.Match(filepath.Base(pattern), entry.Name()); matches || entry.Name() == filepath.Base(path) {
			if info, err := os.Stat(filepath.Join(filepath.Dir(path), entry.Name())); err == nil && info.Mode().IsRegular() {
				bytes += info.Size()
			}
		}
	}
	return bytes
}
