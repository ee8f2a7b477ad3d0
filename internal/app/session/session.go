// Package session runs a job, or attaches to one, and records it to its end.
package session

import (
	"errors"
	"fmt"
	"os"

	"whymem/internal/app/folder"
	"whymem/internal/app/publish"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/probe"
)

// Run runs a command to its end. An error means that it was not started.
func Run(command []string, options Options) (Result, error) {
	remedies := options.Remedies
	if err := launch.Check(command); err != nil {
		return Result{}, err
	}
	proc := procfs.New("/proc")
	if err := proc.CheckOwn(); err != nil {
		if options.Limit.IsSet() || options.For > 0 || len(remedies.IDs()) > 0 {
			return Result{}, fmt.Errorf("--limit, --for and --remedy need to see the job: %w", err)
		}
		options.Say("the job runs unrecorded: %v", err)
		return RunUnrecorded(command, options)
	}
	publisher, err := publish.Open(options.Publish, options.Say)
	if err != nil {
		return Result{}, err
	}
	defer publisher.Close()
	whyNoProbe := adviseInside(command, options)
	if options.NoProbe {
		whyNoProbe = errors.New("--no-probe was given")
	}
	options.NoProbe = whyNoProbe != nil
	group, _ := cgroup.Open("/", os.Getpid()) // without one there is no limit to read
	header := newHeader(command, os.Getenv, group)
	header.Folder, _ = os.Getwd()
	header.Remedies = remedies.IDs()
	jobGuard := newGuard(options, &header, group)
	needsProbe := remedies.NeedsProbe()
	if options.Limit.IsSet() && !options.NoProbe {
		remedies = remedies.WithRelief()
	}
	environment, err := remedies.Environment(os.Environ())
	if err != nil {
		return Result{}, err
	}
	header.Environment = scrub.Environment(environment)
	environment, tables, err := prepareProbe(environment, whyNoProbe)
	switch {
	case err == nil:
	case needsProbe:
		return Result{}, fmt.Errorf("these remedies need the probe: %w", err)
	case !options.NoProbe:
		options.Say("running without the probe: %v", err)
		fallthrough
	default:
		header.NoProbe = err.Error()
	}

	file, err := folder.CreateRecording(options.Output, ownTask(), options.Say)
	if err != nil {
		return Result{}, err
	}
	defer file.Close()
	header.Locked = folder.Lock(file)
	out := newDiskWriter(file, options.Say)
	s := supervisor{guard: jobGuard, requests: options.Requests, stallCode: options.StallCode, say: options.Say, collector: collect.New(collect.Options{
		Clock: clock.System(), Proc: proc, Cgroup: group, Tables: tables, Out: record.NewWriter(out),
		IsHelper: launch.IsHelper, MaxPause: options.MaxPause, GPUEnvironment: os.Environ(), Remedies: remedies,
		IsSuite: options.IsSuite, IsDense: options.IsDense,
	})}
	defer s.collector.StopListening()
	s.needsCollector = jobGuard != nil || needsProbe
	if jobGuard != nil {
		s.collector.BoundMapped(jobGuard.FirstMappedBound())
	}
	s.job, err = launch.Start(command, s.collector.Environment(environment))
	if err != nil {
		_ = os.Remove(file.Name()) // still empty, and ours
		return Result{}, err
	}
	defer s.job.Close()
	clock.RelaxTimers()
	defer publisher.Follow(file.Name())()
	defer checkEarlierRuns(options, file.Name(), header)()
	if options.OnStart != nil {
		options.OnStart(s.job)
	}
	result := s.supervise(header)
	if err := out.Drain(); err != nil && s.failure == nil {
		s.fail(fmt.Errorf("write the recording: %w", err))
	}
	if s.failure == nil {
		result.Recording = file.Name()
	}
	return result, nil
}

// RunUnrecorded runs a command as Run does, and watches nothing.
func RunUnrecorded(command []string, options Options) (Result, error) {
	job, err := launch.Start(command, nil)
	if err != nil {
		return Result{}, err
	}
	defer job.Close()
	s := supervisor{job: job, stallCode: options.StallCode, say: options.Say}
	return s.supervise(record.Header{}), nil
}

// prepareProbe returns the job's environment. An error says why that is without the probe.
func prepareProbe(environment []string, whyNot error) ([]string, *probeipc.Listener, error) {
	if whyNot != nil {
		return environment, nil, whyNot
	}
	path, err := probe.Install()
	if err != nil {
		return environment, nil, err
	}
	tables, err := probeipc.Listen()
	if err != nil {
		return environment, nil, err
	}
	return probe.Environment(environment, path, tables.Name), tables, nil
}
