package fix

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
	"whymem/internal/app/folder"
	"whymem/internal/app/load"
	"whymem/internal/fault"
	"whymem/internal/units"
)

const (
	// typicalRemedies is how many remedies and combinations a diagnosis calls for, to estimate with before there is one.
	typicalRemedies = 4
	// A remedy under which the job takes this many times as long, and this much more, is useless or has hung it.
	timeoutFactor, timeoutExtra = 5, time.Minute
	maxFileStem                 = 40
)

var notInFileNames = regexp.MustCompile(`[^\w,.+-]+`)

// series runs the trials of one job, each as a `whymem run` of its own, and reports their progress.
type series struct {
	Options
	job          []string
	self, folder string
	runner       *runner
}

func newSeries(job []string, options Options) (s *series, err error) {
	s = &series{Options: options, job: job}
	s.self, err = os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find whymem's own program to run the trials with: %w", err)
	}
	s.runner, err = newRunner()
	if err != nil {
		return nil, err
	}
	s.folder, err = createTrialFolder(options.Output)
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
		return "", fmt.Errorf("cannot make a folder in %s: %w; give -o one that exists and can be written", cmp.Or(parent, os.TempDir()), fault.WithoutPath(err))
	}
	return filepath.Clean(folder), nil
}

func (s *series) runAll() (trials []trial.Trial, err error) {
	s.announce()
	for number := 1; ; number++ {
		treatment, goesOn := s.Plan.Next(trials)
		if !goesOn {
			return trials, nil
		}
		label := fmt.Sprintf("run %d, %s:", number, treatment.Name())
		if number > 1 {
			label = fmt.Sprintf("run %d of about %d, %s:", number, number-1+s.Plan.Left(trials), treatment.Name())
		}
		started, line := time.Now(), startProgress(s.Stderr, s.IsTerminal, label)
		run, err := s.runOnce(number, treatment, trials, line.waiting)
		if err != nil || s.runner.interrupt != 0 {
			line.finish("stopped")
			return trials, err
		}
		took := time.Since(started).Seconds()
		line.finish(strings.TrimSuffix(fmt.Sprintf("peak %s in %s, %s", units.Bytes(run.PeakBytes), units.Duration(took), run.Failure), ", "))
		trials = trial.Add(trials, treatment, run)
		if number == 1 && s.Plan.Left(trials) > 0 {
			s.forecast(trials, took)
		}
	}
}

func (s *series) announce() {
	runs := 2*s.Plan.Runs - 1 + typicalRemedies
	if variants := len(s.Plan.Variants); variants > 0 {
		runs += variants + s.Plan.Runs - 1
	}
	long := fmt.Sprintf("%d times as long as one run", runs)
	if s.For > 0 {
		long = units.Duration(float64(runs) * s.For.Seconds())
	}
	s.Say("the command will run several times, so it must be safe to repeat; that may take about %s", long)
	s.Say("each run's recording and output go to %s", s.folder)
	if dropsInput() {
		s.Say("the runs get no input, since a pipe cannot be read twice; redirect from a file if the job needs it")
	}
}

func (s *series) forecast(trials []trial.Trial, took float64) {
	first, left := trials[0].Runs[0], s.Plan.Left(trials)
	s.Say("%s", first.Headline)
	if first.End == trial.OutOfMemory && s.For == 0 {
		s.Say("about %s to go; one that does not run out of memory takes the job's whole time", units.Plural(left, "run", "runs"))
		return
	}
	if first.End == trial.OutOfMemory {
		took = s.For.Seconds()
	}
	s.Say("about %s to go, or %s; Ctrl-C stops them and prints the results so far", units.Plural(left, "run", "runs"), units.Duration(float64(left)*took))
}

// runOnce returns an error only if no further trial can be run.
func (s *series) runOnce(number int, treatment trial.Treatment, trials []trial.Trial, waiting func(time.Duration)) (trial.Run, error) {
	name := notInFileNames.ReplaceAllString(treatment.Name(), "_")
	stem := filepath.Join(s.folder, fmt.Sprintf("%02d-%s", number, name[:min(len(name), maxFileStem)]))
	recording, timeout := stem+folder.Extension, s.timeout(treatment, trials)
	log, err := folder.CreateNew(stem + ".log")
	if err != nil {
		return trial.Run{}, fmt.Errorf("cannot write %s.log: %w", stem, fault.WithoutPath(err))
	}
	defer log.Close()
	status, err := s.runner.Run(s.command(treatment, recording, cmp.Or(s.For, timeout)), log, waiting)
	if err != nil || s.runner.interrupt != 0 {
		return trial.Run{}, err
	}
	output := readLog(log.Name())
	run := trial.Run{End: trial.Failed, Failure: fmt.Sprintf("not recorded, exit status %d", status), Output: output}
	if report, err := load.File(recording); err == nil {
		run = trial.Measure(report, output)
	} else if number == 1 && len(output.Tail) > 0 {
		return run, fmt.Errorf("the first run could not be recorded: %s", strings.TrimPrefix(output.Tail[len(output.Tail)-1], "whymem: "))
	}
	if run.End == trial.CutShort && s.For == 0 {
		run.End, run.Failure = trial.Failed, "still running after "+units.Duration(timeout.Seconds())
	}
	run.Recording, run.Log = recording, log.Name()
	return run, nil
}

// timeout is how long a remedy's run may take, or 0 where the job's own time is not known.
func (s *series) timeout(treatment trial.Treatment, trials []trial.Trial) time.Duration {
	if len(treatment.Remedies) == 0 || trials[0].Runs[0].End != trial.Finished {
		return 0
	}
	return (time.Duration(timeoutFactor*trials[0].Runs[0].Seconds*float64(time.Second)) + timeoutExtra).Round(time.Second)
}

func (s *series) command(treatment trial.Treatment, recording string, bound time.Duration) *exec.Cmd {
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
	command := exec.Command(s.self, slices.Concat(flags, s.limitFlag(), []string{"--"}, job)...)
	if s.For > 0 {
		// The log shows how far a run got, and Python would lose the end of it to TERM.
		command.Env = append([]string{"PYTHONUNBUFFERED=1"}, os.Environ()...)
	}
	return command
}
