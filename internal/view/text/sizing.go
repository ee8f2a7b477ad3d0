package text

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/sizing"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

const shownRuns = 6

var countedAs = map[sizing.Enforcer]string{
	sizing.Real: "real use", sizing.Cgroup: "a cgroup's count", sizing.RSS: "summed RSS", sizing.PSS: "summed PSS",
	sizing.Anonymous: "summed anonymous memory",
}

// Sizing says what to request, how that is made up, and what the recordings did not show.
func Sizing(answer sizing.Answer, style Style) string {
	p := page{Style: style}
	if answer.LargestBatch != nil {
		p.largestBatch(answer)
		return p.String()
	}
	attributes, expected := bold, "a peak of "
	if answer.IsLowerBound {
		attributes, expected = yellow, "a peak of at least "
	}
	p.styled(attributes, "whymem: %s, expect %s%s in %s", sizedJob(answer), expected, peakRange(answer.Estimate), countedAs[answer.Enforcer])
	p.blank()
	p.table("  ", requestRows(answer))
	p.line("  Requests have %.0f%% above the top of the range, and room for whymem.", 100*sizing.Margin)
	p.blank()
	p.table("  ", partRows(answer))
	p.blank()
	if len(answer.GPUs) > 0 {
		for _, gpu := range answer.GPUs {
			p.line("%s", gpuNeed(gpu))
		}
		p.blank()
	}
	p.line("recorded:")
	var rows [][]string
	for _, run := range first(answer.Runs, shownRuns) {
		rows = append(rows, []string{run.Recording, units.Bytes(run.PeakBytes), units.Duration(run.Seconds), workersOf(run)})
	}
	p.table("  ", rows)
	if more := len(answer.Runs) - shownRuns; more > 0 {
		p.line("  and %d more", more)
	}
	p.line("not seen:")
	p.lines("  - ", answer.NotSeen)
	return p.String()
}

func (p *page) largestBatch(answer sizing.Answer) {
	switch {
	case *answer.LargestBatch == 0:
		p.styled(red, "whymem: no batch is sure to fit")
	case slices.ContainsFunc(answer.BatchLimits, func(l sizing.BatchLimit) bool { return l.Grows }):
		p.styled(yellow, "whymem: a batch of up to %d fits at first, but memory grows; mend that with `whymem report`", *answer.LargestBatch)
	default:
		p.styled(bold, "whymem: a batch of up to %d fits, with room for slack", *answer.LargestBatch)
	}
	p.blank()
	rows := [][]string{{"", "has", "fixed", "each item", "largest batch"}}
	for _, l := range answer.BatchLimits {
		perItem := units.Bytes(l.BytesPerItem)
		if !l.IsFromTwoRuns {
			perItem = "at most " + perItem
		}
		rows = append(rows, []string{l.Name, units.Bytes(l.CapacityBytes), units.Bytes(l.FixedBytes), perItem, fmt.Sprint(l.LargestBatch)})
	}
	p.table("  ", rows)
	p.blank()
	if slices.ContainsFunc(answer.BatchLimits, func(l sizing.BatchLimit) bool { return !l.IsFromTwoRuns }) {
		p.line("A larger one may fit: record a larger batch too, and give both runs.")
	}
	p.line("Inputs that are longer than any recorded need a smaller batch.")
}

func sizedJob(answer sizing.Answer) string {
	job := "for " + units.Duration(answer.Hours*3600)
	if answer.Workers == 0 && answer.WorkerBytes == nil {
		return job
	}
	job += " with " + units.Plural(answer.Workers, "worker", "workers")
	if slices.ContainsFunc(answer.Runs, func(run sizing.Recorded) bool { return run.Parents > 1 }) {
		job += " a rank"
	}
	return job
}

func peakRange(e sizing.Estimate) string {
	likely, low, high := units.Bytes(e.ExpectedBytes), units.Bytes(e.LowBytes), units.Bytes(e.HighBytes)
	if low == high {
		return likely
	}
	return fmt.Sprintf("%s (%s to %s)", likely, low, high)
}

func requestRows(answer sizing.Answer) [][]string {
	rows := [][]string{{"", "ask for", "expected peak"}}
	hasLimit := answer.Affords != nil
	if hasLimit {
		rows[0] = append(rows[0], units.Bytes(*answer.LimitBytes)+" affords")
	}
	add := func(name, form string, e sizing.Estimate, mebibytes, gibibytes string) {
		row := []string{name, form + sizing.Quantity(e.RequestBytes, mebibytes, gibibytes), peakRange(e)}
		switch {
		case e.Affords == nil:
		case *e.Affords < 0:
			row = append(row, "not even the fixed part")
		default:
			row = append(row, units.Plural(*e.Affords, "worker", "workers"))
		}
		rows = append(rows, row)
	}
	add("Slurm, by "+countedAs[answer.Slurm.Enforcer], "--mem=", answer.Slurm, "M", "G")
	if !answer.IsSlurmKnown {
		add("Slurm, by "+countedAs[sizing.Cgroup], "--mem=", answer.Kubernetes, "M", "G")
	}
	add("Kubernetes", "limits.memory: ", answer.Kubernetes, "Mi", "Gi")
	if answer.Enforcer != answer.Slurm.Enforcer && answer.Enforcer != sizing.Cgroup {
		add(countedAs[answer.Enforcer], "", answer.Estimate, " MiB", " GiB")
	}
	add("/dev/shm", "--shm-size=", answer.Shm, "m", "g")
	return rows
}

func partRows(answer sizing.Answer) [][]string {
	rows := [][]string{{"", "fixed", "each worker", "growth"}}
	add := func(name string, e sizing.Estimate) {
		if !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == name }) {
			rows = append(rows, []string{name, units.Bytes(e.FixedBytes), wording.Size(e.WorkerBytes), growthOf(e)})
		}
	}
	for _, e := range []sizing.Estimate{answer.Estimate, answer.Slurm, answer.Kubernetes} {
		add(countedAs[e.Enforcer], e)
	}
	if answer.Shm.ExpectedBytes >= units.MiB {
		add("/dev/shm", answer.Shm)
	}
	return rows
}

func growthOf(e sizing.Estimate) string {
	var parts []string
	if e.BytesPerHour > 0 {
		parts = append(parts, units.Bytes(e.BytesPerHour)+"/h")
	}
	if e.WorkerBytesPerHour > 0 {
		parts = append(parts, "of which "+units.Bytes(e.WorkerBytesPerHour)+"/h in each worker")
	}
	if e.BoundedBytes > 0 {
		parts = append(parts, "up to "+units.Bytes(e.BoundedBytes)+" of mapped files or fork copies")
	}
	if len(parts) == 0 {
		return "none seen"
	}
	return strings.Join(parts, ", ")
}

func workersOf(run sizing.Recorded) string {
	workers := "no workers"
	if run.Workers > 0 {
		workers = units.Plural(run.Workers, "worker", "workers") + " from " + run.StartedAt
	}
	if run.Parents > 1 {
		workers += fmt.Sprintf(" in each of %d processes", run.Parents)
	}
	if run.Ranks > 1 {
		workers += fmt.Sprintf("; the sum of %d ranks on %s", run.Ranks, run.Host)
	}
	return workers
}

func gpuNeed(gpu sizing.GPU) string {
	need := "GPU " + gpu.Name + ": a peak of " + wording.Size(gpu.PeakBytes)
	if gpu.RanOut {
		need = "GPU " + gpu.Name + ": it ran out at " + wording.Size(gpu.PeakBytes)
	}
	if gpu.TotalBytes != nil {
		need += " of " + units.Bytes(*gpu.TotalBytes)
	}
	if gpu.GrowthBytes > 0 {
		need += ", after growing by " + units.Bytes(gpu.GrowthBytes)
	}
	if gpu.RanOut {
		need += ", so it needs more"
	}
	return need + "; as recorded, and in none of the requests"
}
