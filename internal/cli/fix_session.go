package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"whymem/internal/analysis/trial"
	"whymem/internal/app/fix"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const (
	// usualRemedies is how many remedies and combinations a diagnosis calls for, to estimate with before there is one.
	usualRemedies = 4
	// A remedy under which the job takes this many times as long, and this much more, is useless or has hung it.
	slowestRemedy, slowestExtra = 5, time.Minute
	longestFileStem             = 40
)

var notInFileNames = regexp.MustCompile(`[^\w,.+-]+`)

// fixSession runs the trials of one job, each as a `whymem run` of its own, and reports their progress on stderr.
type fixSession struct {
	job          []string
	plan         trial.Plan
	duration     time.Duration
	limit        []string
	self, folder string
	runner       *fix.Runner
}

func newFixSession(job []string, plan trial.Plan, options fixOptions) (s *fixSession, err error) {
	s = &fixSession{job: job, plan: plan, duration: options.duration.orZero(), limit: options.limit.arguments()}
	if s.self, err = os.Executable(); err != nil {
		return nil, fmt.Errorf("cannot find whymem's own program to run the trials with: %w", err)
	}
	if s.runner, err = fix.New(); err != nil {
		return nil, err
	}
	s.folder, err = createTrialFolder(options.output)
	return s, err
}

// createTrialFolder makes a private folder. Where none was asked for, a read-only one does not stop the trials.
func createTrialFolder(parent string) (string, error) {
	pattern := "whymem-fix-" + time.Now().Format("20060102-150405") + "-"
	folder, err := os.MkdirTemp(cmp.Or(parent, "."), pattern)
	if err != nil && parent == "" {
		folder, err = os.MkdirTemp("", pattern)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make a folder in %s: %w; give -o one that exists and can be written", cmp.Or(parent, os.TempDir()), cause(err))
	}
	return filepath.Clean(folder), nil
}

func (s *fixSession) runAll() (trials []trial.Trial, err error) {
	s.announce()
	for number := 1; ; number++ {
		treatment, goesOn := s.plan.Next(trials)
		if !goesOn {
			return trials, nil
		}
		label := fmt.Sprintf("run %d, %s:", number, treatment.Name())
		if number > 1 {
			label = fmt.Sprintf("run %d of about %d, %s:", number, number-1+s.plan.Left(trials), treatment.Name())
		}
		started, line := time.Now(), startProgress(label)
		run, err := s.runOnce(number, treatment, trials, line.waiting)
		if err != nil || s.runner.Interrupt != 0 {
			line.finish("stopped")
			return trials, err
		}
		took := time.Since(started).Seconds()
		line.finish(strings.TrimSuffix(fmt.Sprintf("peak %s in %s, %s", units.Bytes(run.PeakBytes), units.Duration(took), run.Failure), ", "))
		if trials = trial.Add(trials, treatment, run); number == 1 && s.plan.Left(trials) > 0 {
			s.forecast(trials, took)
		}
	}
}

func (s *fixSession) announce() {
	runs := 2*s.plan.Runs - 1 + usualRemedies
	if variants := len(s.plan.Variants); variants > 0 {
		runs += variants + s.plan.Runs - 1
	}
	long := fmt.Sprintf("%d times as long as one run", runs)
	if s.duration > 0 {
		long = units.Duration(float64(runs) * s.duration.Seconds())
	}
	say("the command will run several times, so it must be safe to repeat; that may take about %s", long)
	say("each run's recording and output go to %s", s.folder)
	if fix.DropsInput() {
		say("the runs get no input, since a pipe cannot be read twice; redirect from a file if the job needs it")
	}
}

func (s *fixSession) forecast(trials []trial.Trial, took float64) {
	first, left := trials[0].Runs[0], s.plan.Left(trials)
	say("%s", first.Headline)
	if first.End == trial.OutOfMemory && s.duration == 0 {
		say("about %s to go; one that does not run out of memory takes the job's whole time", units.Plural(left, "run", "runs"))
		return
	}
	if first.End == trial.OutOfMemory {
		took = s.duration.Seconds()
	}
	say("about %s to go, or %s; Ctrl-C stops them and prints the results so far", units.Plural(left, "run", "runs"), units.Duration(float64(left)*took))
}

// runOnce returns an error only if no further trial can be run.
func (s *fixSession) runOnce(number int, treatment trial.Treatment, trials []trial.Trial, waiting func(time.Duration)) (trial.Run, error) {
	name := notInFileNames.ReplaceAllString(treatment.Name(), "_")
	stem := filepath.Join(s.folder, fmt.Sprintf("%02d-%s", number, name[:min(len(name), longestFileStem)]))
	recording, patience := stem+extension, s.patience(treatment, trials)
	log, err := createNew(stem + ".log")
	if err != nil {
		return trial.Run{}, fmt.Errorf("cannot write %s.log: %w", stem, cause(err))
	}
	defer log.Close()
	status, err := s.runner.Run(s.command(treatment, recording, cmp.Or(s.duration, patience)), log, waiting)
	if err != nil || s.runner.Interrupt != 0 {
		return trial.Run{}, err
	}
	output := fix.ReadLog(log.Name())
	run := trial.Run{End: trial.Failed, Failure: fmt.Sprintf("not recorded, exit status %d", status), Output: output}
	if report, err := diagnoseFile(recording); err == nil {
		run = trial.Measure(report, output)
	} else if number == 1 && len(output.Tail) > 0 {
		return run, fmt.Errorf("the first run could not be recorded: %s", strings.TrimPrefix(output.Tail[len(output.Tail)-1], "whymem: "))
	}
	if run.End == trial.CutShort && s.duration == 0 {
		run.End, run.Failure = trial.Failed, "still running after "+units.Duration(patience.Seconds())
	}
	run.Recording, run.Log = recording, log.Name()
	return run, nil
}

// patience is how long a remedy's run may take, or 0 where the job's own time is not known.
func (s *fixSession) patience(treatment trial.Treatment, trials []trial.Trial) time.Duration {
	if len(treatment.Remedies) == 0 || trials[0].Runs[0].End != trial.Finished {
		return 0
	}
	return (time.Duration(slowestRemedy*trials[0].Runs[0].Seconds*float64(time.Second)) + slowestExtra).Round(time.Second)
}

func (s *fixSession) command(treatment trial.Treatment, recording string, bound time.Duration) *exec.Cmd {
	flags, job := []string{"run", "--quiet", "--output", recording}, s.job
	if len(treatment.Remedies) > 0 {
		flags = append(flags, "--remedy", strings.Join(treatment.Remedies, ","))
	}
	if bound > 0 {
		flags = append(flags, "--for", bound.String())
	}
	if treatment.Variant != "" {
		job = []string{"/bin/sh", "-c", treatment.Shell}
	}
	command := exec.Command(s.self, slices.Concat(flags, s.limit, []string{"--"}, job)...)
	if s.duration > 0 {
		// The log shows how far a run got, and Python would lose the end of it to TERM.
		command.Env = append([]string{"PYTHONUNBUFFERED=1"}, os.Environ()...)
	}
	return command
}

// progress is one line of stderr. On a terminal it counts the time.
type progress struct {
	label      string
	isTerminal bool
}

func startProgress(label string) progress {
	p := progress{"  " + scrub.Text(label) + " ", isScreen(os.Stderr)}
	fmt.Fprint(os.Stderr, p.label)
	return p
}

func (p progress) waiting(elapsed time.Duration) {
	if p.isTerminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K"+p.label+units.Duration(elapsed.Round(time.Second).Seconds()))
	}
}

func (p progress) finish(outcome string) {
	if p.isTerminal {
		outcome = "\r\x1b[K" + p.label + outcome
	}
	fmt.Fprintln(os.Stderr, outcome)
}
