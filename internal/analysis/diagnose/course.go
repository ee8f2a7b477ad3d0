package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// Course is the run over time. Every view that plots draws from it, so that no two can disagree.
// Each series has one value for each of Times, in bytes unless it says otherwise. Views must not change it.
type Course struct {
	Started time.Time
	// Whymem, Kernel and Driver are the versions of the recorder, Linux and NVIDIA's driver, where known.
	Whymem, Kernel, Driver string
	// Times are seconds since Started. Growth was judged from JudgedFrom to JudgedTo: after start-up, before teardown.
	Times                []float64
	JudgedFrom, JudgedTo float64
	// IsJudged is false of a run that was too short to judge its growth on the host.
	IsJudged bool
	// Layers has every kind of account, empty ones too, from the bottom of the stack up. They add up to Total.
	Layers []Layer
	// Phases has what each whymem.phase() allocated and is still held, the largest peak first.
	Phases []Layer
	// WithBursts is the most that the job held since the sample before. Its largest value is the report's PeakBytes.
	Total, WithBursts ledger.Series
	// SummedRSS counts shared pages once for each process, as top and Slurm's polling do.
	SummedRSS ledger.Series
	// Charged is the cgroup's charge, or nil without a cgroup limit. A sample at which it was not read has 0.
	Charged ledger.Series
	// AgainstLimit is the job's memory as the report's Limit counts it, or nil.
	AgainstLimit ledger.Series
	// Steps is the count of whymem.step() so far, or nil.
	Steps     ledger.Series
	Processes []Process
	// Actions are what --limit and --for did to the job.
	Actions []record.Action
	GPUs    []GPUCourse
	// PeakSeconds is the time of AtPeak, and of the report's footprint.
	PeakSeconds float64

	growth, atPeak func() []Share
}

// Layer is the memory in one kind of account. Key never changes; Name is for people.
type Layer struct {
	Key, Name string
	Bytes     ledger.Series
}

// Process is one program run by one process; an exec begins another with the same PID.
type Process struct {
	// ID is unique in the recording, as a PID is not. ParentID and ParentPID are 0 if the parent is not the job's.
	ID, PID, ParentID, ParentPID int
	Command                      []string
	// Name is short: "python train.py". Target is the Python function that a worker runs, if known.
	Name, Target string
	// Origin is the line that started it, or zero.
	Origin ledger.Place
	// From and To are the times of its first and last samples. IsLast is set if it is in the recording's last.
	From, To float64
	IsLast   bool
	// Own is the anonymous memory that it added to the job, from Times[First] on. The sizes are of Own.
	First                               int
	Own                                 ledger.Series
	PeakBytes, GrowthBytes, LatestBytes int64
}

// The steady kinds lie lowest, so that those which grow show their own shape. What the kernel can drop is on top, so
// that the edge below it is what a cgroup's limit counts.
var layers = []struct {
	kind ledger.Kind
	name string
}{
	{ledger.Imported, "allocated by imports"},
	{ledger.LibraryData, "libraries' data"},
	{ledger.PageTables, "page tables"},
	{ledger.Stacks, "thread stacks"},
	{ledger.Live, "live objects and buffers"},
	{ledger.HeapSlack, "freed, but kept by malloc"},
	{ledger.ArenaSlack, "freed, but kept by pymalloc"},
	{ledger.Copied, "pages copied after a fork"},
	{ledger.Shared, "shared memory"},
	{ledger.Unexplained, "unexplained"},
	{ledger.Libraries, "libraries' code"},
	{ledger.DataFiles, "mapped data files"},
}

// Course is built when it is first asked for. It is empty for a report that Diagnose did not make.
func (r *Report) Course() *Course {
	if r.course == nil {
		return &Course{}
	}
	return r.course()
}

func (a *analysis) describeCourse() *Course {
	c := &Course{
		Started: a.Header.Started, Times: a.Times, Total: a.Total, WithBursts: slices.Clone(a.Total),
		SummedRSS: a.SummedRSS, Processes: a.describeProcesses(), Actions: a.Actions, GPUs: a.describeGPUCourses(),
		Whymem: a.Header.Whymem, Kernel: a.Header.Kernel, Driver: a.GPU.Driver.Version, Phases: a.describePhases(),
		IsJudged: a.canJudge(), growth: a.growthByStack, atPeak: a.peakByStack,
	}
	c.WithBursts.Add(a.Burst)
	for _, layer := range layers {
		c.Layers = append(c.Layers, Layer{string(layer.kind), layer.name, a.Sum(a.Select(layer.kind))})
	}
	if len(a.Times) > 0 {
		c.JudgedFrom, c.JudgedTo, c.PeakSeconds = a.Times[a.first], a.Times[a.last], a.Times[a.peakSample()]
	}
	if a.report.PeakChargedBytes != nil {
		for _, sample := range a.Samples {
			c.Charged = append(c.Charged, float64(sample.Charged))
		}
	}
	if a.report.Limit != nil {
		c.AgainstLimit = a.usage(a.report.Limit.Limit)
	}
	if a.Steps.Peak() > 0 {
		// The count does not fall when the process that kept it ends.
		c.Steps = slices.Clone(a.Steps)
		for i := 1; i < len(c.Steps); i++ {
			c.Steps[i] = max(c.Steps[i], c.Steps[i-1])
		}
	}
	return c
}

func (a *analysis) describePhases() (phases []Layer) {
	for _, accounts := range grouped(a.Accounts, func(account *ledger.Account) string { return account.Phase }) {
		if name := accounts[0].Phase; name != "" {
			phases = append(phases, Layer{name, name, a.Sum(accounts)})
		}
	}
	slices.SortStableFunc(phases, func(a, b Layer) int { return cmp.Compare(b.Bytes.Peak(), a.Bytes.Peak()) })
	return phases
}

// describeProcesses lists them in the order in which they began.
func (a *analysis) describeProcesses() []Process {
	var processes []Process
	for _, id := range slices.Sorted(maps.Keys(a.Members)) {
		member := a.Members[id]
		if len(member.Own) == 0 {
			continue
		}
		last := member.First + len(member.Own) - 1
		processes = append(processes, Process{
			ID: id, PID: member.PID, ParentID: member.Parent, ParentPID: a.Processes[member.Parent].PID,
			Command: member.Command, Name: member.Team.Command, Target: member.Team.Target, Origin: member.Team.Origin,
			From: a.Times[member.First], To: a.Times[last], IsLast: last == len(a.Times)-1,
			First: member.First, Own: member.Own, PeakBytes: int64(member.Own.Peak()),
			GrowthBytes: int64(a.growthOf(member)), LatestBytes: int64(member.Own[len(member.Own)-1]),
		})
	}
	slices.SortStableFunc(processes, func(a, b Process) int { return cmp.Compare(a.First, b.First) })
	return processes
}

// growthOf is the rise of a process's floor while the job was judged, if that rise had not stopped.
func (a *analysis) growthOf(member *ledger.Member) float64 {
	first, end := max(a.first-member.First, 0), min(a.last+1-member.First, len(member.Own))
	if first >= end {
		return 0
	}
	if t := trend.Of(a.clock[member.First:member.First+end], member.Own[:end], first, noise); t.Ongoing {
		return t.Growth
	}
	return 0
}
