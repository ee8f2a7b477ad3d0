package session

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/folder"
	"whymem/internal/app/load"
	"whymem/internal/fault"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/internal/view/text"
)

// earlierRunsWait bounds what earlier recordings add to the end of a job that was over before they had been read.
const earlierRunsWait = 2 * time.Second

// checkEarlierRuns reports a recording that an earlier run left unfinished, and deletes the oldest if Keep is set.
// It works in the background, and the function that it returns waits for it.
func checkEarlierRuns(options Options, recording string, header record.Header) (wait func()) {
	path := filepath.Clean(cmp.Or(options.Output, "."))
	if filepath.Dir(recording) != path { // -o named a file, or the folder cannot be written
		return func() {}
	}
	done := make(chan struct{})
	pass := func() (isUnsure bool) {
		defer fault.Handle(func(cause error) { options.Say("cannot read the earlier recordings: %v", cause) })
		here := &folder.Folder{Path: path, Own: filepath.Base(recording), Header: header, Proc: procfs.New("/proc")}
		defer here.Proc.Close()
		return reportAndPrune(here, options)
	}
	go func() {
		isUnsure := pass()
		close(done)
		if isUnsure {
			time.Sleep(folder.Silence + earlierRunsWait)
			pass()
		}
	}()
	return func() {
		select {
		case <-done:
		case <-time.After(earlierRunsWait):
		}
	}
}

func reportAndPrune(here *folder.Folder, options Options) (isUnsure bool) {
	dead, isUnsure := here.CutOff()
	// A working folder has the recordings of all sorts of jobs, and only the same one is a restart.
	dead = slices.DeleteFunc(dead, func(e *folder.Entry) bool {
		return options.Output == "" && !slices.Equal(e.Header.Command, here.Header.Command)
	})
	var r *report.Report
	if len(dead) > 0 {
		if recording, err := record.OpenWithin(dead[0].Path, record.Lean); err == nil && !recording.IsComplete() {
			r = load.Report(recording, diagnose.Liveness{}).Bare()
		}
		defer debug.FreeOSMemory()
	}
	// The ranks of a job die together, so only rank 0 and those that ran out of memory report it.
	isReporter := r != nil && dead[0].Claim() && (ownTask().Rank == 0 || r.Job.OutOfMemory)
	for _, entry := range dead {
		entry.Claim()
	}
	if options.Keep > 0 {
		if err := here.Prune(options.Keep); err != nil {
			options.Say("--keep: %v; the job is unaffected", err)
		}
	}
	if isReporter {
		path := dead[0].Path
		if _, err := os.Lstat(path); err != nil {
			path = ""
		}
		fmt.Fprint(options.Stderr, text.Unfinished(r, dead[0].Header.Started, path, len(dead)-1))
	}
	return isUnsure
}
