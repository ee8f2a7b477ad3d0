package trial

import (
	"math"
	"slices"

	"whymem/internal/analysis/report"
)

// Answer is the result in one word.
type Answer string

// The answers.
const (
	UseRemedy    Answer = "remedy"
	UseVariant   Answer = "variant"
	NothingWorks Answer = "none"
	Healthy      Answer = "healthy"
	Inconclusive Answer = "inconclusive"
	JobFailed    Answer = "failed"
	Interrupted  Answer = "interrupted"
)

// Result is the judgement of all trials. docs/fix.md describes each field.
type Result struct {
	Schema      int      `json:"schema"`
	Answer      Answer   `json:"answer"`
	Headline    string   `json:"headline"`
	Trials      []Row    `json:"trials"`
	Best        []string `json:"best"`
	BestVariant *string  `json:"best_variant"`
	// Remaining is what the best treatment leaves, or the job's findings if there is none.
	Remaining []report.Finding `json:"remaining"`
	Notes     []string         `json:"notes"`
	// Warnings say why the comparison may mislead.
	Warnings []string `json:"warnings"`

	// The rest is not judged; whoever ran the trials fills it in.
	Command []string `json:"command"`
	Load    *string  `json:"load"`
	Line    string   `json:"line"`
	// WithoutWhymem has, for each of Best, what does the same.
	WithoutWhymem []Equivalent  `json:"without_whymem"`
	Unavailable   []Unavailable `json:"unavailable"`
	Folder        string        `json:"folder"`
}

// Equivalent is the lines of code or environment that do what a remedy does.
type Equivalent struct {
	ID    string   `json:"id"`
	Lines []string `json:"lines"`
}

// Unavailable is a remedy that fits the diagnosis, and cannot be used on this machine.
type Unavailable struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// Row is one trial. Its figures are the medians of its runs.
type Row struct {
	Name         string   `json:"name"`
	Remedies     []string `json:"remedies"`
	Variant      *string  `json:"variant"`
	Outcome      Outcome  `json:"outcome"`
	IsBest       bool     `json:"is_best"`
	PeakBytes    int64    `json:"peak_bytes"`
	PeakRSSBytes int64    `json:"peak_summed_rss_bytes"`
	GrowthBytes  int64    `json:"growth_bytes"`
	GPUPeakBytes *int64   `json:"gpu_peak_bytes"`
	Seconds      float64  `json:"seconds"`
	TimeRatio    *float64 `json:"time_ratio"`
	Runs         []Run    `json:"runs"`
	// These are the lowest and the highest peak of its runs.
	MinPeakBytes, MaxPeakBytes int64 `json:"-"`
}

// Failure returns the first of the row's runs that failed, or else that ran out of memory.
func (r Row) Failure() (Run, bool) {
	for _, end := range []End{Failed, OutOfMemory} {
		if at := slices.IndexFunc(r.Runs, func(run Run) bool { return run.End == end }); at >= 0 {
			return r.Runs[at], true
		}
	}
	return Run{}, false
}

// HasMappedFiles is true if summed RSS was judged too.
func (r Result) HasMappedFiles() bool {
	return len(r.Trials) > 0 && hasMappedFiles(Trial{Runs: r.Trials[0].Runs})
}

// Fitting lists the remedies that fit the untreated job's findings.
func Fitting(trials []Trial) []string {
	if len(trials) == 0 {
		return nil
	}
	return trials[0].fitting()
}

// Judge compares each trial with the first, which is the untreated job. Trials that were interrupted name no winner.
func Judge(trials []Trial, wasInterrupted bool) Result {
	result := Result{
		Schema: report.Schema, Answer: Interrupted, Headline: "interrupted before the first run was over",
		Trials: []Row{}, Best: []string{}, Remaining: []report.Finding{}, Notes: []string{}, Warnings: []string{},
		WithoutWhymem: []Equivalent{}, Unavailable: []Unavailable{},
	}
	if len(trials) == 0 {
		return result
	}
	all := compareAll(trials)
	if trials[0].has(Failed) {
		for i := 1; i < len(all); i++ {
			if all[i].outcome != Fails {
				all[i].outcome = Unproven
			}
		}
	}
	for _, c := range all {
		result.Trials = append(result.Trials, rowOf(c))
	}
	switch {
	case wasInterrupted:
		result.Headline = "interrupted, so nothing is proven; these are the runs so far"
	case trials[0].has(Failed):
		result.Answer, result.Headline = JobFailed, failureHeadline(trials[0])
		result.Notes = append(result.Notes, failureNotes(trials[0])...)
	default:
		result.conclude(all)
	}
	return result
}

func rowOf(c comparison) Row {
	row := Row{
		Name: c.Name(), Remedies: append([]string{}, c.Remedies...), Outcome: c.outcome, Runs: c.Runs,
		PeakBytes: int64(c.figure(peak).median()), PeakRSSBytes: int64(c.figure(summedRSS).median()),
		GrowthBytes: int64(c.figure(growth).median()), Seconds: hundredths(c.figure(seconds).median()),
		MinPeakBytes: int64(c.figure(peak).min()), MaxPeakBytes: int64(c.figure(peak).max()),
	}
	if c.outcome == Untreated {
		row.Seconds = hundredths(withoutFirstRun(c.Trial).figure(seconds).median())
	}
	if c.knowsGPU() {
		row.GPUPeakBytes = new(int64(c.figure(gpuPeak).median()))
	}
	if c.Variant != "" {
		row.Variant = &c.Variant
	}
	if c.timeRatio > 0 {
		row.TimeRatio = new(max(hundredths(c.timeRatio), 0.01))
	}
	return row
}

func hundredths(value float64) float64 { return math.Round(value*100) / 100 }

func (r *Result) conclude(all []comparison) {
	untreated := all[0].Trial
	remedy, hasRemedy := bestRemedy(all)
	variant, hasVariant := bestVariant(all)
	hasVariant = hasVariant && variant.outcome != Lower
	if hasVariant {
		r.BestVariant = &variant.Variant
	}
	if hasRemedy {
		r.Best = remedy.Remedies
	}
	for i, c := range all {
		r.Trials[i].IsBest = hasRemedy && c.equals(remedy.Treatment) || hasVariant && c.equals(variant.Treatment)
	}
	switch {
	case hasVariant && (!hasRemedy || remedy.outcome == Partial && variant.outcome == Works):
		r.Answer, r.Headline, r.Remaining = UseVariant, winnerHeadline(untreated, variant), remaining(variant)
	case hasRemedy:
		r.Answer, r.Headline, r.Remaining = UseRemedy, winnerHeadline(untreated, remedy), remaining(remedy)
	case untreated.hasProblem() || untreated.has(OutOfMemory):
		r.Answer, r.Headline = NothingWorks, noRemedyHeadline(all)
		r.Remaining = append(r.Remaining, untreated.problemRun().Findings...)
	case untreated.Runs[0].Verdict == report.Inconclusive:
		r.Answer, r.Headline = Inconclusive, untreated.Runs[0].Headline
		r.Notes = append(r.Notes, tooShortNote(untreated.Runs[0]))
	case untreated.Runs[0].Verdict == report.Problem:
		r.Answer, r.Headline = Inconclusive, "the untreated job showed a problem at first, but not in most of its runs"
	default:
		r.Answer, r.Headline = Healthy, untreated.Runs[0].Headline+"; there is nothing to fix"
	}
	r.Notes = append(r.Notes, append(caveats(all), loadCaveats(all)...)...)
	if warning := clockWarning(all); warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
}

// problemRun is the typical one of the runs that have findings, if any has.
func (t Trial) problemRun() Run {
	if withFindings := filter(t.Runs, func(run Run) bool { return len(run.Findings) > 0 }); len(withFindings) > 0 {
		t.Runs = withFindings
	}
	return t.typicalRun()
}

// remaining leaves out the findings of a remedy that works: some memory still builds up each time before it acts.
func remaining(winner comparison) []report.Finding {
	return report.OrEmpty(filter(winner.problemRun().Findings, func(finding report.Finding) bool {
		return winner.hasProblem() && (winner.outcome != Works || !sharesAny(winner.Remedies, report.RemedyIDs(finding)))
	}))
}
