package fix

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"whymem/internal/analysis/trial"
	"whymem/internal/fault"
	"whymem/internal/record"
)

// serve runs the service under its load. It begins once more if the first start was unfair to the service: its port was
// not yet free, or the load came before it listened.
func (s *series) serve(treatment trial.Treatment, files runFiles, bound time.Duration, line progress) (status int, load *trial.Load, err error) {
	taken := slices.DeleteFunc(slices.Clone(s.listeners), func(address netip.AddrPort) bool { return !isTaken(address) })
	run, err := s.serveOnce(treatment, files, bound, line)
	if err != nil || s.runner.interrupt != 0 {
		return 0, nil, err
	}
	isTooLate := run.listenedTooLate()
	if isTooLate {
		line.remark("the service began to listen only after the load had begun; starting again")
	}
	if isTooLate || run.result.HasServiceEnded && run.result.End != trial.Finished && !run.activity.isListening() && s.awaitPorts(taken, line) {
		files.remove()
		run, err = s.serveOnce(treatment, files, bound, line)
	}
	if err != nil || s.runner.interrupt != 0 {
		return 0, nil, err
	}
	if run.exit != nil {
		status = run.exit.Status()
	}
	run.result.Output = readLog(run.result.Log)
	return status, &run.result, markLoad(files.recording(), run)
}

func (s *series) serveOnce(treatment trial.Treatment, files runFiles, bound time.Duration, line progress) (*service, error) {
	log, err := files.createLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	run := &service{
		Load: s.Load, runner: s.runner, line: line, bound: bound, isListener: len(s.listeners) > 0, result: trial.Load{Log: files.loadLog()},
	}
	err = run.run(s.command(treatment, files.recording(), 0), log)
	if run.activity.isListening() {
		s.listeners = run.activity.listeners
	}
	return run, err
}

// markLoad adds the load's times to a recording, so that its diagnosis leaves out the service's start and stop.
func markLoad(recording string, run *service) error {
	header, err := record.OpenHeader(recording)
	if err != nil || run.result.Attempts == 0 {
		return nil // a run without a recording is reported as that
	}
	file, err := os.OpenFile(recording, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		from, out := max(run.loadBegan.Sub(header.Started), 0), record.NewWriter(file)
		to := from + run.loadEnded.Sub(run.loadBegan)
		out.Add(record.Line{Load: &record.Load{From: roundSeconds(from), To: roundSeconds(to), Stopped: !run.result.HasServiceEnded}})
		err = errors.Join(out.Flush(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", recording, fault.WithoutPath(err))
	}
	return nil
}
