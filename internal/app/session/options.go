package session

import (
	"io"
	"syscall"
	"time"

	"whymem/internal/app/publish"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/remedy"
	"whymem/internal/record"
)

// DefaultMaxPause is well under the timeouts of heartbeats and of collective operations.
const DefaultMaxPause = 2 * time.Second

// Options says how to run and record a job.
type Options struct {
	// Output is a new file, a folder, or "" for the working folder. Keep, if not 0, is how many recordings stay there.
	Output   string
	Keep     int
	NoProbe  bool
	MaxPause time.Duration
	Remedies remedy.Set
	Publish  publish.Options

	// Signal and Grace say how the job is stopped at Limit. Interrupts sends SIGINT instead, and lets the job live.
	Limit      Limit
	Signal     syscall.Signal
	Grace      *time.Duration
	Interrupts bool
	// For, if not 0, ends the job after this long.
	For time.Duration

	// StallCode, if not 0, is whymem's exit code when it hangs after the job's end. Otherwise that is Result.Status.
	StallCode int
	// Words is whymem's own command line without the output and the job, to show how to run it inside a container.
	Words []string
	// Requests and OnStart are for a job that talks to whymem: a notebook's kernel, or with IsSuite pytest. They may be nil.
	Requests <-chan Request
	OnStart  func(*launch.Job)
	IsSuite  bool
	// IsDense is for a caller that looks for growth of a few MiB.
	IsDense bool

	// Say prints one line of whymem's own, and Stderr takes longer text.
	Say    func(format string, arguments ...any)
	Stderr io.Writer
}

// Limit is the size that a job must stay under: Bytes, or with IsAuto the limits that apply to it.
type Limit struct {
	IsAuto bool
	Bytes  int64
}

// IsSet is false for the zero Limit, which guards nothing.
func (l Limit) IsSet() bool { return l.IsAuto || l.Bytes > 0 }

// The exit codes for a job that whymem stopped. The second is that of timeout.
const (
	exitStoppedAtLimit = 123
	exitOutOfTime      = 124
)

// Result is how a job's run went.
type Result struct {
	Exit launch.Exit
	// Recording is "" unless it is complete, and Stop nil unless whymem ended the job.
	Recording string
	Stop      *record.Action
}

// Status is how whymem should exit. It is never success for a job that was stopped, even if the job exited with 0.
func (r Result) Status() launch.Exit {
	switch {
	case r.Stop == nil:
		return r.Exit
	case r.Stop.Limit == nil:
		return launch.Exit{Code: exitOutOfTime}
	default:
		return launch.Exit{Code: exitStoppedAtLimit}
	}
}
