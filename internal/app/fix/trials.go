package fix

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"whymem/internal/analysis/trial"
	"whymem/internal/app/load"
	"whymem/internal/fault"
	"whymem/internal/units"
)

const (
	// typicalRemedies is how many remedies and combinations a diagnosis calls for, to estimate with before there is one.
	typicalRemedies = 4
	// A remedy under which the job takes this many times as long, and this much more, is useless or has hung it.
	timeoutFactor, timeoutExtra = 5, time.Minute
)

// series runs the trials of one job, each as a `whymem run` of its own, and reports their progress.
type series struct {
	Options
	job          []string
	self, folder string
	runner       *runner
	// listeners are the sockets that a service last listened on.
	listeners []netip.AddrPort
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
		run, err := s.runOnce(number, treatment, trials, line)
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
	if s.For > 0 && !s.hasLoad() {
		long = units.Duration(float64(runs) * s.For.Seconds())
	}
	if s.hasLoad() {
		s.Say("the service and its load will run several times, so both must be safe to repeat; that may take about %s", long)
	} else {
		s.Say("the command will run several times, so it must be safe to repeat; that may take about %s", long)
	}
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
func (s *series) runOnce(number int, treatment trial.Treatment, trials []trial.Trial, line progress) (trial.Run, error) {
	if s.runner.isInterrupted() {
		return trial.Run{}, nil
	}
	files, timeout := filesOf(s.folder, number, treatment), s.timeout(treatment, trials)
	status, served, err := s.execute(treatment, files, cmp.Or(s.For, timeout), line)
	if err != nil || s.runner.interrupt != 0 {
		return trial.Run{}, err
	}
	output := readLog(files.log())
	run := trial.Run{End: trial.Failed, Failure: fmt.Sprintf("not recorded, exit status %d", status), Output: output}
	switch report, err := load.File(files.recording()); {
	case err == nil && served != nil:
		run = trial.MeasureService(report, output, *served)
	case err == nil:
		run = trial.Measure(report, output)
	case number == 1 && len(output.Tail) > 0:
		return run, fmt.Errorf("the first run could not be recorded: %s", strings.TrimPrefix(output.Tail[len(output.Tail)-1], "whymem: "))
	}
	if run.End == trial.CutShort && s.For == 0 {
		run.End, run.Failure = trial.Failed, "still running after "+units.Duration(timeout.Seconds())
	}
	run.Recording, run.Log = files.recording(), files.log()
	return run, nil
}

// execute returns the recorder's exit status, and for a service how its load went.
func (s *series) execute(treatment trial.Treatment, files runFiles, bound time.Duration, line progress) (int, *trial.Load, error) {
	if s.hasLoad() {
		return s.serve(treatment, files, bound, line)
	}
	log, err := files.createLog()
	if err != nil {
		return 0, nil, err
	}
	defer log.Close()
	status, err := s.runner.Run(s.command(treatment, files.recording(), bound), log, line.waiting)
	return status, nil, err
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
	if s.For > 0 || s.hasLoad() {
		command.Env = unbufferedEnvironment()
	}
	return command
}

// unbufferedEnvironment is for a command that we may stop. Its log shows how far it got, and Python would lose the end
// of that to TERM.
func unbufferedEnvironment() []string { return append([]string{"PYTHONUNBUFFERED=1"}, os.Environ()...) }
