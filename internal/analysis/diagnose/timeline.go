package diagnose

import (
	"cmp"
	"maps"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
)

// The steady kinds lie lowest, so that those which grow show their own shape. What the kernel can drop is on top, so
// that the edge below it is what a cgroup's limit counts.
var layers = []struct {
	kind ledger.Kind
	name string
}{
	{ledger.Earlier, "there before whymem came"},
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

func (d *diagnosis) describeTimeline() *report.Timeline {
	c := &report.Timeline{
		Started: d.Header.Started, Times: d.Times, Total: d.Total, WithBursts: d.WithBursts(), PeakSample: d.Peak.At, Growing: d.growing(), Files: d.describeFiles(),
		SummedRSS: d.SummedRSS, Processes: d.describeProcesses(), Actions: d.Actions, GPUs: d.describeGPUTimelines(),
		Whymem: d.Header.Whymem, Kernel: d.Header.Kernel, Driver: d.GPU.Driver.Version, Phases: d.describePhases(),
		IsJudged: d.CanJudge(), GrowthByStack: d.growthByStack, PeakByStack: d.peakByStack,
	}
	for _, layer := range layers {
		c.Layers = append(c.Layers, report.Layer{Key: string(layer.kind), Name: layer.name, Bytes: d.Sum(d.Select(layer.kind))})
	}
	if len(d.Times) > 0 {
		c.JudgedFrom, c.JudgedTo, c.PeakSeconds = d.Times[d.First], d.Times[d.Last], d.Times[d.Peak.At]
	}
	if d.report.PeakChargedBytes != nil {
		for _, sample := range d.Samples {
			c.Charged = append(c.Charged, float64(sample.Charged))
		}
	}
	if d.report.Limit != nil {
		c.AgainstLimit = d.Usage(d.report.Limit.Counts)
	}
	if d.Steps.Peak() > 0 {
		// The count does not fall when the process that kept it ends.
		c.Steps = slices.Clone(d.Steps)
		for i := 1; i < len(c.Steps); i++ {
			c.Steps[i] = max(c.Steps[i], c.Steps[i-1])
		}
	}
	return c
}

func (d *diagnosis) describePhases() (phases []report.Layer) {
	for _, accounts := range ledger.Grouped(d.Accounts, func(account *ledger.Account) string { return account.Phase }) {
		if name := accounts[0].Phase; name != "" {
			phases = append(phases, report.Layer{Key: name, Name: name, Bytes: d.Sum(accounts)})
		}
	}
	slices.SortStableFunc(phases, func(a, b report.Layer) int { return cmp.Compare(b.Bytes.Peak(), a.Bytes.Peak()) })
	return phases
}

// describeFiles has the largest first.
func (d *diagnosis) describeFiles() (files []report.MappedFile) {
	for _, account := range d.Select(ledger.DataFiles, ledger.Shared) {
		if account.Path == "" || account.Bytes.Peak() < smallestPart {
			continue
		}
		file := report.MappedFile{Name: account.Holder(), PeakBytes: int64(account.Bytes.Peak()), SummedBytes: int64(account.Summed.Peak())}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(account.Mappers))) {
			if member := d.Members[id]; member != nil {
				file.PIDs = append(file.PIDs, member.PID)
			}
		}
		files = append(files, file)
	}
	slices.SortStableFunc(files, func(a, b report.MappedFile) int { return cmp.Compare(b.PeakBytes, a.PeakBytes) })
	return files
}

// describeProcesses lists them in the order in which they began.
func (d *diagnosis) describeProcesses() []report.Process {
	var processes []report.Process
	for _, id := range slices.Sorted(maps.Keys(d.Members)) {
		member := d.Members[id]
		if len(member.Own) == 0 {
			continue
		}
		last := member.First + len(member.Own) - 1
		processes = append(processes, report.Process{
			ID: id, PID: member.PID, ParentID: member.Parent,
			Command: member.Command, Name: member.Group.Command, Target: member.Group.Target, Origin: member.Group.Origin,
			From: d.Times[member.First], To: d.Times[last],
			PeakRSSBytes: member.PeakRSS, First: member.First, Own: member.Own, PeakBytes: int64(member.Own.Peak()), GrowthBytes: int64(d.growthOf(member)),
		})
	}
	shareGrowth(processes, d.report)
	slices.SortStableFunc(processes, func(a, b report.Process) int { return cmp.Compare(a.First, b.First) })
	return processes
}

// shareGrowth makes the processes' growth a split of the job's. Each was judged by itself, and a worker that is replaced
// grows although the job does not.
func shareGrowth(processes []report.Process, r *report.Report) {
	var sum float64
	for _, process := range processes {
		sum += float64(process.GrowthBytes)
	}
	whole := float64(min(r.Host.GrownBytes, r.GrowthBytes))
	for i := range processes {
		processes[i].GrowthBytes = int64(float64(processes[i].GrowthBytes) * min(whole/max(sum, 1), 1))
	}
}

// growthOf is the rise of a process's floor while the job was judged, if that rise had not stopped.
func (d *diagnosis) growthOf(member *ledger.Member) float64 {
	first, end := max(d.First-member.First, 0), min(d.Last+1-member.First, len(member.Own))
	if first >= end {
		return 0
	}
	if t := trend.Of(d.Clock[member.First:member.First+end], member.Own[:end], first, trend.Noise); t.Ongoing {
		return t.Growth
	}
	return 0
}
