package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"whymem/internal/app/folder"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/guard"
	"whymem/internal/capture/launch"
	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/remedy"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/sys/cgroup"
	"whymem/internal/sys/limits"
	"whymem/internal/sys/procfs"
	"whymem/internal/units"
	"whymem/probe"
)

// outcome is how a job's run went.
type outcome struct {
	exit launch.Exit
	// recording is "" unless it is whole, and stop nil unless whymem ended the job.
	recording string
	stop      *record.Action
}

// runJob runs a command to its end. An error means that it was not started.
func runJob(command []string, options jobOptions, remedies remedy.Set) (outcome, error) {
	if err := launch.Check(command); err != nil {
		return outcome{}, err
	}
	proc := procfs.New("/proc")
	if err := proc.CheckOwn(); err != nil {
		if options.limit.isSet() || options.timeBound.orZero() > 0 || len(remedies.IDs()) > 0 {
			return outcome{}, fmt.Errorf("--limit, --for and --remedy need to see the job: %w", err)
		}
		say("the job runs unrecorded: %v", err)
		return runUnrecorded(command, options)
	}
	shown, err := openOutlets(options.metrics, options.messagePath)
	if err != nil {
		return outcome{}, err
	}
	defer shown.close()
	whyNoProbe := adviseInside(command, options.output)
	if options.noProbe {
		whyNoProbe = errors.New("--no-probe was given")
	}
	options.noProbe = whyNoProbe != nil
	group, _ := cgroup.Open("/", os.Getpid()) // without one there is no limit to read
	header := newHeader(command, os.Getenv, group)
	header.Folder, _ = os.Getwd()
	header.Remedies = remedies.IDs()
	watchman := newGuard(options, &header, group)
	needsProbe := remedies.NeedsProbe()
	if options.limit.isSet() && !options.noProbe {
		remedies = remedies.WithRelief()
	}
	environment, err := remedies.Environment(os.Environ())
	if err != nil {
		return outcome{}, err
	}
	header.Environment = scrub.Environment(environment)
	environment, tables, err := prepareProbe(environment, whyNoProbe)
	switch {
	case err == nil:
	case needsProbe:
		return outcome{}, fmt.Errorf("these remedies need the probe: %w", err)
	case !options.noProbe:
		say("running without the probe: %v", err)
		fallthrough
	default:
		header.NoProbe = err.Error()
	}

	file, err := createRecording(options.output)
	if err != nil {
		return outcome{}, err
	}
	defer file.Close()
	header.Locked = folder.Hold(file)
	runtime.LockOSThread()
	out := newBacklog(file)
	s := supervisor{guard: watchman, visits: options.visits, statusAfterStall: options.statusAfterStall, collector: collect.New(collect.Options{
		Proc: proc, Cgroup: group, Tables: tables, Out: record.NewWriter(out),
		IsHelper: launch.IsHelper, MaxPause: options.maxPause, GPUEnvironment: os.Environ(), Remedies: remedies,
	})}
	defer s.collector.StopListening()
	s.isTreating = watchman != nil || needsProbe
	if watchman != nil {
		s.collector.BoundMapped(watchman.FirstMappedBound())
	}
	if s.job, err = launch.Start(command, s.collector.Environment(environment)); err != nil {
		_ = os.Remove(file.Name()) // still empty, and ours
		return outcome{}, err
	}
	defer s.job.Close()
	defer shown.follow(file.Name())()
	defer tendFolder(options, file.Name(), header)()
	if options.onStart != nil {
		options.onStart(s.job)
	}
	result := s.supervise(header)
	if err := out.Drain(); err != nil && s.failure == nil {
		s.fail(fmt.Errorf("write the recording: %w", err))
	}
	if s.failure == nil {
		result.recording = file.Name()
	}
	return result, nil
}

func runUnrecorded(command []string, options jobOptions) (outcome, error) {
	job, err := launch.Start(command, nil)
	if err != nil {
		return outcome{}, err
	}
	defer job.Close()
	s := supervisor{job: job, statusAfterStall: options.statusAfterStall}
	return s.supervise(record.Header{}), nil
}

func newHeader(command []string, getenv func(string) string, group *cgroup.Group) record.Header {
	header := record.Header{
		Whymem: version(), Command: scrub.Command(command), Limits: limits.Discover("/", getenv, group), Kernel: kernelRelease(),
	}
	header.Host, _ = os.Hostname()
	return header
}

func kernelRelease() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	return unix.ByteSliceToString(system.Release[:])
}

// newGuard returns nil where there is nothing to guard, and adds a given size to the header's limits.
func newGuard(options jobOptions, header *record.Header, group *cgroup.Group) *guard.Guard {
	guarding := guard.Options{
		Cgroup: group, SlurmJob: limits.SlurmJobID(os.Getenv), SlurmStep: os.Getenv("SLURM_STEP_ID"), IsHelper: launch.IsHelper,
		Signal: unix.Signal(options.signal), Grace: options.grace.value, For: options.timeBound.orZero(),
		Interrupts: options.interrupts,
	}
	switch given := options.limit.bytes; {
	case options.limit.isAuto:
		guarding.Limits = header.Limits
		warnOfUnguarded(header.Limits)
	case given > 0:
		guarding.Limits = []limit.Limit{{Kind: limit.Given, Bytes: given, Counts: limit.Unreclaimable}}
		isLower := func(other limit.Limit) bool { return other.CanKill() && !other.IsAssumed && other.Bytes < given }
		if at := slices.IndexFunc(header.Limits, isLower); at >= 0 {
			say("warning: the job would meet %s first; --limit auto guards that", header.Limits[at].Phrase())
		}
		header.Limits = slices.Concat(guarding.Limits, header.Limits)
	case guarding.For == 0:
		return nil
	}
	header.Guarded = options.limit.isSet()
	return guard.New(guarding)
}

// warnOfUnguarded says what --limit auto will not stop the job for. Of many ranks, only the first speaks.
func warnOfUnguarded(limits []limit.Limit) {
	for _, applied := range limits {
		switch {
		case ownTask().Size > 1 && ownTask().Rank > 0:
		case applied.IsAssumed:
			say("warning: cannot see that Slurm enforces the %s that was asked for, so --limit auto will not stop the job there; "+
				"to guard it anyway, give a size such as --limit %dM", units.Bytes(applied.Bytes), applied.Bytes/units.MiB)
		case applied.Counts == limit.Charged:
			say("warning: from Slurm 23.11 the page cache counts against %s, and --limit auto guards only anonymous memory; "+
				"Slurm may kill a job that reads or writes large files", applied.Phrase())
		}
	}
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
