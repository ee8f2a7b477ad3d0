package html

import (
	"fmt"
	"strings"

	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// Claim is the headline, less a first word that the badge above it has said.
func (p page) Claim() string { return sentence(wording.Claim(p.Report)) }

// figure is one of the numbers under the verdict.
type figure struct{ Label, Value, Note string }

func figuresOf(r *report.Report) []figure {
	ran := figure{"Ran for", units.Duration(r.Job.DurationSeconds), endingOf(r.Job)}
	if r.Job.Attached != nil {
		ran.Label = "Watched for"
	}
	if len(r.Totals) == 0 {
		return []figure{ran}
	}
	figures := []figure{{"Peak", units.Bytes(r.PeakBytes), wording.OtherPeaks(r)}, growthOf(r)}
	if len(r.GPUs) > 0 {
		figures[0].Label, figures[1].Label = "Peak on the host", "Growth on the host"
	}
	if limit := r.Limit; limit != nil {
		figures = append(figures, figure{sentence(limit.Name()), units.Bytes(limit.Bytes), units.Bytes(limit.UsedBytes) + " counts against it"})
	}
	if len(r.GPUs) > 0 {
		figures = append(figures, figure{"GPU peak", wording.Size(r.GPUPeakBytes), "on " + units.Plural(len(r.GPUs), "GPU", "GPUs")})
	}
	return append(figures, ran)
}

func growthOf(r *report.Report) figure {
	growth := figure{"Growth", units.Signed(r.GrowthBytes), "after start-up"}
	if r.Job.Attached != nil {
		growth.Note = "while whymem watched"
	}
	switch steps := r.Steps; {
	case !r.Timeline().IsJudged:
		growth.Value, growth.Note = "unknown", "too short to judge"
	case len(r.Findings) == 0 && r.StayedBytes > 0:
		growth = figure{"Rise that stayed", units.Signed(r.StayedBytes), "it has ended"}
	case len(r.Findings) == 0 || r.GrowthBytes == 0:
		growth.Value = "none"
	case steps != nil && steps.BytesPerStep > 0:
		growth.Note = wording.StepGrowth(*steps)
	case r.UnexplainedBytes >= units.MiB:
		growth.Note = units.Bytes(r.UnexplainedBytes) + " of it is unexplained"
	}
	return growth
}

func endingOf(job report.Job) string {
	switch {
	case job.End == report.Running && job.Attached != nil && job.Attached.IsComplete:
		return "left running"
	case job.End == report.Running:
		return "still running"
	case job.End == report.OOMKilled:
		return "killed for its memory"
	case job.End == report.StoppedAtLimit:
		return "stopped by --limit"
	case job.Death.Kind == report.LoadOver:
		return "stopped after its load"
	case job.CutShort:
		return "ended by --for"
	case job.End == report.Signaled:
		return "ended by " + job.Signal
	case job.ExitCode != nil:
		return fmt.Sprint("exit status ", *job.ExitCode)
	default:
		return "its end was not recorded"
	}
}

// fact is a line of what a maintainer would ask for.
type fact struct{ Name, Value string }

func factsOf(r *report.Report) (facts []fact) {
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, fact{name, value})
		}
	}
	job, timeline := r.Job, r.Timeline()
	add("Command", scrub.ShellLine(job.Command))
	switch began := timeline.Started.UTC().Format("2006-01-02 15:04:05 UTC"); {
	case job.Attached != nil:
		add("Attached", began+", when it had run for "+units.Duration(job.Attached.AgeSeconds))
	case !timeline.Started.IsZero():
		add("Started", began)
	}
	add("Outcome", endingOf(job))
	add("Host", job.Host)
	add("Kernel", timeline.Kernel)
	add("NVIDIA driver", timeline.Driver)
	add("whymem", timeline.Whymem)
	add("Remedies", strings.Join(job.Remedies, ", "))
	if r.Steps != nil {
		add("Steps", units.Count(r.Steps.Count))
	}
	if r.Census.Count > 0 {
		add("Heap census", wording.CensusCost(r.Census))
	}
	return facts
}
