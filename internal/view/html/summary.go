package html

import (
	"fmt"
	"strings"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// Claim is the headline, less a first word that the badge above it has said.
func (p page) Claim() string { return sentence(strings.TrimPrefix(p.Headline, string(p.Verdict)+": ")) }

// figure is one of the numbers under the verdict.
type figure struct{ Label, Value, Note string }

func figuresOf(report *diagnose.Report) []figure {
	ran := figure{"Ran for", units.Duration(report.Job.DurationSeconds), endingOf(report.Job)}
	if report.Job.Attached != nil {
		ran.Label = "Watched for"
	}
	if len(report.Timeline) == 0 {
		return []figure{ran}
	}
	rss := "summed RSS " + units.Bytes(report.PeakRSSBytes)
	if report.PeakChargedBytes != nil {
		rss += "; cgroup " + units.Bytes(*report.PeakChargedBytes)
	}
	figures := []figure{{"Peak", units.Bytes(report.PeakBytes), rss}, growthOf(report)}
	if len(report.GPUs) > 0 {
		figures[0].Label, figures[1].Label = "Peak on the host", "Growth on the host"
	}
	if limit := report.Limit; limit != nil {
		figures = append(figures, figure{sentence(limit.Name()), units.Bytes(limit.Bytes), units.Bytes(limit.UsedBytes) + " counts against it"})
	}
	if len(report.GPUs) > 0 {
		figures = append(figures, figure{"GPU peak", knownSize(report.GPUPeakBytes), "on " + units.Plural(len(report.GPUs), "GPU", "GPUs")})
	}
	return append(figures, ran)
}

func growthOf(report *diagnose.Report) figure {
	growth := figure{"Growth", units.Signed(report.GrowthBytes), "after start-up"}
	if report.Job.Attached != nil {
		growth.Note = "while whymem watched"
	}
	switch steps := report.Steps; {
	case !report.Course().IsJudged:
		growth.Value, growth.Note = "unknown", "too short to judge"
	case report.GrowthBytes == 0:
		growth.Value = "none"
	case steps != nil && steps.BytesPerStep > 0:
		growth.Note = fmt.Sprintf("%s in each of %s steps", units.Signed(int64(steps.BytesPerStep)), units.Count(steps.Count))
	case report.UnexplainedBytes >= units.MiB:
		growth.Note = units.Bytes(report.UnexplainedBytes) + " of it is unexplained"
	}
	return growth
}

func endingOf(job diagnose.Job) string {
	switch {
	case job.End == diagnose.Running && job.Attached != nil && job.Attached.IsComplete:
		return "left running"
	case job.End == diagnose.Running:
		return "still running"
	case job.End == diagnose.OOMKilled:
		return "killed for its memory"
	case job.End == diagnose.StoppedAtLimit:
		return "stopped by --limit"
	case job.CutShort:
		return "ended by --for"
	case job.End == diagnose.Signaled:
		return "ended by " + job.Signal
	case job.ExitCode != nil:
		return fmt.Sprint("exit status ", *job.ExitCode)
	default:
		return "its end was not recorded"
	}
}

// fact is a line of what a maintainer would ask for.
type fact struct{ Name, Value string }

func factsOf(report *diagnose.Report) (facts []fact) {
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, fact{name, value})
		}
	}
	job, course := report.Job, report.Course()
	add("Command", scrub.ShellLine(job.Command))
	switch began := course.Started.UTC().Format("2006-01-02 15:04:05 UTC"); {
	case job.Attached != nil:
		add("Attached", began+", when it had run for "+units.Duration(job.Attached.AgeSeconds))
	case !course.Started.IsZero():
		add("Started", began)
	}
	add("Outcome", endingOf(job))
	add("Host", job.Host)
	add("Kernel", course.Kernel)
	add("NVIDIA driver", course.Driver)
	add("whymem", course.Whymem)
	add("Remedies", strings.Join(job.Remedies, ", "))
	if report.Steps != nil {
		add("Steps", units.Count(report.Steps.Count))
	}
	if census := report.Census; census.Count > 0 {
		add("Heap census", units.Plural(census.Count, "pause", "pauses")+", "+units.Duration(census.PauseSeconds)+" in all")
	}
	return facts
}
