// Package trial decides which remedies to try on a job, and judges what the runs show. It runs nothing itself: both
// the plan and the judgement are pure functions of the runs so far.
package trial

import (
	"cmp"
	"slices"
	"strings"

	"whymem/internal/analysis/report"
)

// UntreatedName is the name of the first trial, with which all others are compared.
const UntreatedName = "untreated"

// Treatment is one way to run the job: with remedies, as one of the user's variants, or as it is.
type Treatment struct {
	Remedies []string
	// Variant is the user's name for the shell line Shell, which runs in place of the job.
	Variant, Shell string
}

// Name is what --remedy takes, or the variant's name.
func (t Treatment) Name() string {
	return cmp.Or(t.Variant, strings.Join(t.Remedies, ","), UntreatedName)
}

func (t Treatment) equals(other Treatment) bool {
	sorted := func(ids []string) []string { return slices.Sorted(slices.Values(ids)) }
	return t.Variant == other.Variant && slices.Equal(sorted(t.Remedies), sorted(other.Remedies))
}

// Trial is the runs of one treatment.
type Trial struct {
	Treatment
	Runs []Run
}

// Add returns the trials with one more run.
func Add(trials []Trial, treatment Treatment, run Run) []Trial {
	at := indexOf(trials, treatment)
	if at < 0 {
		return append(trials, Trial{treatment, []Run{run}})
	}
	trials[at].Runs = append(trials[at].Runs, run)
	return trials
}

func indexOf(trials []Trial, treatment Treatment) int {
	return slices.IndexFunc(trials, func(t Trial) bool { return t.equals(treatment) })
}

func (t Trial) has(ends ...End) bool {
	return slices.ContainsFunc(t.Runs, func(run Run) bool { return slices.Contains(ends, run.End) })
}

func (t Trial) always(end End) bool {
	return !slices.ContainsFunc(t.Runs, func(run Run) bool { return run.End != end })
}

// typicalRun is the one with the middle peak.
func (t Trial) typicalRun() Run {
	byPeak := func(a, b Run) int { return cmp.Compare(a.PeakBytes, b.PeakBytes) }
	return slices.SortedStableFunc(slices.Values(t.Runs), byPeak)[len(t.Runs)/2]
}

// hasProblem is true if at least half of the runs have a problem.
func (t Trial) hasProblem() bool {
	return 2*len(filter(t.Runs, func(run Run) bool { return run.Verdict == report.Problem })) >= len(t.Runs)
}

// findings are those of all runs, the first run's first. A cause near its threshold shows in only some.
func (t Trial) findings() (all []report.Finding) {
	for _, run := range t.Runs {
		all = append(all, run.Findings...)
	}
	return all
}

// fitting lists the remedies that are worth a run.
func (t Trial) fitting() []string {
	return report.RemedyIDs(append(t.findings(), report.Finding{Remedies: t.Runs[0].Suggestions})...)
}

// knowsGPU is true if every run has a figure for device memory.
func (t Trial) knowsGPU() bool {
	return !slices.ContainsFunc(t.Runs, func(run Run) bool { return run.GPUPeakBytes == nil })
}

// figure is one measure of each of a trial's runs, smallest first.
type figure []float64

func (t Trial) figure(of func(Run) float64) figure {
	values := make(figure, len(t.Runs))
	for i, run := range t.Runs {
		values[i] = of(run)
	}
	slices.Sort(values)
	return values
}

func (f figure) min() float64    { return f[0] }
func (f figure) max() float64    { return f[len(f)-1] }
func (f figure) spread() float64 { return f.max() - f.min() }
func (f figure) median() float64 { return (f[(len(f)-1)/2] + f[len(f)/2]) / 2 }

func peak(run Run) float64        { return float64(run.PeakBytes) }
func latePeak(run Run) float64    { return float64(run.LatePeakBytes) }
func summedRSS(run Run) float64   { return float64(run.PeakRSSBytes) }
func gpuPeak(run Run) float64     { return float64(*run.GPUPeakBytes) }
func growth(run Run) float64      { return float64(run.GrowthBytes) }
func seconds(run Run) float64     { return run.Seconds }
func wallSeconds(run Run) float64 { return run.WallSeconds }
func steps(run Run) float64       { return float64(run.Steps) }
func lines(run Run) float64       { return float64(run.OutputLines) }

func sharesAny(a, b []string) bool {
	return slices.ContainsFunc(a, func(id string) bool { return slices.Contains(b, id) })
}
