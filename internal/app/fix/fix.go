// Package fix runs a job several times, as it is and with each remedy that fits, and says which remedies work.
package fix

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"whymem/internal/analysis/trial"
	"whymem/internal/capture/remedy"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// Options says what to try on a job.
type Options struct {
	Plan trial.Plan
	// Load, if it has a Command, makes the job a service.
	Load Load
	// For, if not 0, ends each run or its load after this long. Limit is a value for run's --limit, or "".
	For   time.Duration
	Limit string
	// Output is where the folder of recordings and logs is made.
	Output string

	// Say prints one line of whymem's own. Stderr takes the progress, which counts the time if IsTerminal is set.
	Say        func(format string, arguments ...any)
	Stderr     io.Writer
	IsTerminal bool
}

func (o Options) hasLoad() bool { return o.Load.Command != "" }

func (o Options) limitFlag() []string {
	if o.Limit == "" {
		return nil
	}
	return []string{"--limit", o.Limit}
}

// Result is what the trials showed.
type Result struct {
	trial.Result
	// Interrupt is the signal that stopped the trials, or 0.
	Interrupt syscall.Signal
}

// Run runs the trials. If an error stops them after the first, it returns both the error and the result so far.
func Run(job []string, options Options) (*Result, error) {
	s, err := newSeries(job, options)
	if err != nil {
		return nil, err
	}
	trials, err := s.runAll()
	if err != nil && len(trials) == 0 {
		return nil, err
	}
	result := trial.Judge(trials, s.runner.interrupt != 0 || err != nil)
	result.Command, result.Folder = scrub.Command(job), s.folder
	if options.hasLoad() {
		result.Load = &scrub.Command([]string{options.Load.Command})[0]
	}
	addAdvice(&result, trials, options)
	return &Result{result, s.runner.interrupt}, err
}

// CheckRemedies says why some remedies cannot be used here, or together.
func CheckRemedies(ids []string) error {
	set, err := remedy.Parse(ids)
	if err == nil {
		_, err = set.Environment(os.Environ())
	}
	return err
}

// addAdvice adds the line to paste, and what this machine lacks.
func addAdvice(result *trial.Result, trials []trial.Trial, options Options) {
	for _, id := range trial.Fitting(trials) {
		if err := CheckRemedies([]string{id}); err != nil {
			result.Unavailable = append(result.Unavailable, trial.Unavailable{ID: id, Reason: err.Error()})
		}
	}
	switch result.Answer {
	case trial.UseVariant:
		at := slices.IndexFunc(trials, func(t trial.Trial) bool { return t.Variant == *result.BestVariant })
		result.Line = scrub.Command([]string{trials[at].Shell})[0]
	case trial.UseRemedy:
		line := []string{"whymem", "run", "--remedy", strings.Join(result.Best, ",")}
		result.Line = scrub.ShellLine(slices.Concat(line, options.limitFlag(), []string{"--"}, result.Command))
		for _, id := range result.Best {
			known, _ := remedy.Lookup(id)
			result.WithoutWhymem = append(result.WithoutWhymem, trial.Equivalent{ID: id, Lines: known.Without})
		}
		if slices.Contains(result.Best, remedy.ShedMapped) {
			result.Notes = append(result.Notes, fmt.Sprintf("%s lets up to %s of mapped pages stay; %[1]s=SIZE sets another bound",
				remedy.ShedMapped, units.Bytes(remedy.DefaultMapped)))
		}
	}
}
