package sizing

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	// From one run, a worker's cost is uncertain by at least this share either way.
	ownMargin = 0.15
	// What the rest of the job gained once workers ran may be their results, or have nothing to do with them. It
	// widens the range by no more than this share of their own cost.
	maxParentShare = 0.5
)

// observer reads one recording.
type observer struct {
	*ledger.Ledger
	report *report.Report
	pools  []*pool
	// isWorker is by process ID, and running counts those at each sample.
	isWorker map[int]bool
	running  ledger.Series
	dataSize DataSize
}

// DataSize gives the bytes in the files that a job maps, from the first one's path and their pattern, or 0.
type DataSize func(path, pattern string) int64

// Observe reduces a recording and its report to what sizing needs.
func Observe(name string, recording *record.Recording, r *report.Report, dataSize DataSize) (Run, error) {
	if len(recording.Samples) == 0 {
		return Run{}, fmt.Errorf("%s has no measurement, since the job ended at once; record a longer run", name)
	}
	l := ledger.Build(recording)
	o := &observer{Ledger: l, report: r, isWorker: map[int]bool{}, running: l.NewSeries(), dataSize: dataSize}
	run := Run{
		Name: name, Host: l.Header.Host, Command: r.Job.Command, Seconds: l.Duration(), Ranks: 1,
		Processes: r.Job.MostProcesses, Limits: l.Header.Limits, Demands: map[limit.Measure]Demand{},
		Code: l.Sum(l.Select(ledger.Libraries)).Peak(), Remarks: remarksOn(r),
	}
	var others []*pool
	o.pools, others = findPools(l, o.isLeaked)
	for _, p := range o.pools {
		o.running.Add(p.running)
		for _, worker := range p.workers {
			o.isWorker[worker.ID] = true
		}
	}
	if len(o.pools) > 0 {
		main := o.pools[0]
		run.Workers, run.Parents, run.IsLone, run.StartedAt = main.size, main.parents, main.isLone, main.startedAt()
	}
	for _, p := range others {
		run.Remarks = append(run.Remarks, fmt.Sprintf("another number of the %d processes of %s, which count as fixed", p.size, p.startedAt()))
	}
	for _, counts := range measures {
		run.Demands[counts] = o.demand(counts)
	}
	run.Unfinished, run.IsBroken = endOf(r)
	// The machine's RAM may have been filled by others.
	if reached := r.Limit; r.Job.OutOfMemory && reached != nil && reached.Kind != limit.RAM {
		run.FatalLimit = &reached.Limit
	}
	run.UnconfirmedRate, run.Unsized = o.unconfirmedRate(), o.unsized()
	run.HasReusableGrowth = slices.ContainsFunc(r.HostFindings(), func(f report.Finding) bool { return f.BytesPerSecond > 0 && !f.GoesOn() })
	for _, gpu := range r.GPUs {
		var others int64
		for _, other := range gpu.Others {
			if other.Bytes != nil && !other.IsUnattributed {
				others += *other.Bytes
			}
		}
		run.GPUs = append(run.GPUs, GPU{gpu.Name, gpu.PeakBytes, gpu.TotalBytes, gpu.GrowthBytes, gpu.RanOut, onDevice(gpu), others})
	}
	run.OnHost = o.onHost()
	return run, nil
}

func (p *pool) startedAt() string {
	if p.Origin == (ledger.Place{}) {
		return p.Command
	}
	return p.Origin.String()
}

// isLeaked is true of processes that pile up, which are growth and not workers.
func (o *observer) isLeaked(group *ledger.SpawnGroup) bool {
	return slices.ContainsFunc(o.report.Findings, func(finding report.Finding) bool {
		return finding.Traits.AddsProcesses && (len(finding.Sites) == 0 || finding.Sites[0].Place == group.Origin)
	})
}

func endOf(r *report.Report) (unfinished string, isBroken bool) {
	switch job := r.Job; {
	case job.OutOfMemory:
		return "ran out of memory", true
	case r.RanOutOfGPU():
		return "ran out of GPU memory", true
	case job.Death.Kind == report.LoadOver:
		return "was stopped after its load", false
	case job.CutShort:
		return "was cut short by --for", false
	case job.End == report.Running:
		return "has not ended", false
	case job.Attached != nil:
		return "covers only a part of the job", false
	case job.End == report.Signaled:
		return "was ended by " + job.Signal, false
	case job.ExitCode == nil:
		return "stops without an end", false
	case *job.ExitCode != 0:
		return fmt.Sprintf("failed with exit code %d", *job.ExitCode), true
	default:
		return "", false
	}
}

func remarksOn(r *report.Report) (remarks []string) {
	if r.Verdict == report.Inconclusive {
		remarks = append(remarks, "whether it grows: "+units.Duration(r.Job.DurationSeconds)+" was too short to judge")
	}
	if remedies := r.Job.Remedies; len(remedies) > 0 {
		remarks = append(remarks, "the job without --remedy "+strings.Join(remedies, ","))
	}
	return remarks
}

// sumOver adds up a figure of the workers, or of the other processes.
func (o *observer) sumOver(workers bool, figure func(at int, usage record.Usage) float64) ledger.Series {
	sum := o.NewSeries()
	for at, sample := range o.Samples {
		for _, usage := range sample.Processes {
			if o.isWorker[usage.ID] == workers {
				sum[at] += figure(at, usage)
			}
		}
	}
	return sum
}

// inDevShm is the job's own files in /dev/shm. The samples' figure for that is the whole machine's.
func (o *observer) inDevShm() ledger.Series {
	return o.Sum(slices.DeleteFunc(o.Select(ledger.Shared), func(account *ledger.Account) bool {
		return !strings.HasPrefix(account.Path, "/dev/shm/")
	}))
}

// split gives the job's memory by a measure, the part that is the workers' alone, and the shared memory beside that.
func (o *observer) split(counts limit.Measure) (total, own, shared ledger.Series) {
	switch counts {
	case limit.TmpfsFiles:
		return o.inDevShm(), o.NewSeries(), o.inDevShm()
	case limit.Anonymous:
		own, shared = o.sumOver(true, func(_ int, u record.Usage) float64 { return float64(u.Anon) }), o.NewSeries()
	case limit.SummedRSS:
		own = o.sumOver(true, func(_ int, u record.Usage) float64 { return float64(u.RSS()) })
		shared = o.NewSeries()
	default:
		own = o.sumOver(true, func(at int, u record.Usage) float64 {
			return o.Members[u.ID].Own[at-o.Members[u.ID].First] + float64(u.Tables)
		})
		shared = o.Sum(o.Select(ledger.Shared))
	}
	return o.Usage(counts), own, shared
}

// orphanedAt is the sample from which the workers' parents are gone, and what they inherited has become their own.
func (o *observer) orphanedAt(began int) (at int) {
	for id := range o.isWorker {
		parent := o.Members[o.Members[id].Parent]
		at = max(at, parent.First+len(parent.Own))
	}
	// A parent that leaves at once, as a daemon's does, says nothing of the workers' time.
	if o.Times[max(at-1, 0)]-o.Times[began] < (o.Duration()-o.Times[began])/2 {
		return len(o.Times)
	}
	return at
}

func (o *observer) demand(counts limit.Measure) Demand {
	total, own, shared := o.split(counts)
	d := Demand{Growths: o.growths(counts)}
	if len(o.pools) == 0 {
		d.Busy = total.Peak()
		return d
	}
	began := slices.IndexFunc(o.running, func(count float64) bool { return count > 0 })
	peak := began
	for at, bytes := range total {
		if o.running[at] == 0 {
			d.Idle = max(d.Idle, bytes)
		} else if bytes >= total[peak] {
			peak = at
		}
	}
	d.Busy = total[peak]
	// Shared memory that came with the workers is batches in flight. What was there before is data that all share.
	before, size := max(began-1, 0), float64(o.pools[0].size)
	ownPeak := own[:o.orphanedAt(began)].Peak()
	likely := min(ownPeak+max(shared[peak]-shared[before], 0), d.Busy)
	inParent := min(d.Busy-total[before]-likely, maxParentShare*likely)
	d.Worker = Range{ownPeak * (1 - ownMargin), likely, likely + max(inParent, ownMargin*likely)}.times(1 / size)
	return d
}
