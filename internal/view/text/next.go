package text

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
)

const (
	// longestCommand keeps the line of next commands short.
	longestCommand = 100
	// The --for that is suggested covers the run that showed the problem, in round steps. fix makes about ten runs, so
	// an hour each is as much as fits in a night.
	secondsStep, longestTrialMinutes = 10, 60
)

func nextCommands(r *report.Report, recording string) []string {
	recording = scrub.ShellLine([]string{recording})
	page := "whymem report --html report.html " + recording
	switch {
	case len(report.RemedyIDs(r.Findings...)) > 0:
		return []string{"whymem fix " + fixFlag(r.Job) + "-- " + pasteable(r.Job.Command), page}
	case len(r.Findings) > 0:
		return []string{"whymem explain " + r.Findings[0].Cause, page}
	default:
		return []string{"whymem report --full " + recording}
	}
}

// fixFlag ends each trial of a job that does not end by itself.
func fixFlag(job report.Job) string {
	seconds := max(math.Ceil(math.Floor(job.DurationSeconds)/secondsStep), 1) * secondsStep
	switch {
	case job.Load != nil || libraries.IsServer(job.Command):
		return "--load 'YOUR CLIENT' "
	case !job.WasStopped && job.End != report.Running:
		return ""
	case seconds < 2*60:
		return fmt.Sprintf("--for %.0fs ", seconds)
	default:
		return fmt.Sprintf("--for %.0fm ", min(math.Ceil(seconds/60), longestTrialMinutes))
	}
}

// pasteable gives a placeholder for a command that is long, or that would run with a mask in place of a secret.
func pasteable(command []string) string {
	line := scrub.ShellLine(command)
	if line == "" || utf8.RuneCountInString(line) > longestCommand || strings.Contains(line, scrub.Mask) {
		return "COMMAND"
	}
	return line
}
