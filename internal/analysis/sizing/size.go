package sizing

import (
	"cmp"
	"slices"
	"sort"

	"whymem/internal/limit"
)

const (
	// Schema is the version of the JSON. Fields are added without changing it.
	Schema = 1
	// MaxWorkers is more than any node runs.
	MaxWorkers = 65536

	hour = 3600.0
	// By this time all bounded growth has stopped.
	farFuture = 1e9
)

// Question is the job to size. What is left out is as recorded.
type Question struct {
	Workers  *int
	Hours    *float64
	Enforcer Enforcer
	// LimitBytes is the limit to fit workers into.
	LimitBytes int64
	// GPUBytes is the size of another device to fit a batch into.
	GPUBytes int64
}

// Answer is what to request. docs/sizing.md describes each field.
type Answer struct {
	Schema int `json:"schema"`
	// Estimate is by the chosen enforcer.
	Estimate
	Workers      int     `json:"workers"`
	Hours        float64 `json:"hours"`
	IsLowerBound bool    `json:"is_lower_bound"`
	LimitBytes   *int64  `json:"limit_bytes"`
	// Slurm is by the recordings' Slurm if IsSlurmKnown, and else by the one that asks for most, which sums RSS.
	Slurm        Estimate   `json:"slurm"`
	IsSlurmKnown bool       `json:"is_slurm_known"`
	Kubernetes   Estimate   `json:"kubernetes"`
	Shm          Estimate   `json:"shm"`
	GPUs         []GPU      `json:"gpus"`
	Runs         []Recorded `json:"runs"`
	NotSeen      []string   `json:"not_seen"`
	// LargestBatch is the least of BatchLimits. Both are there only if AddBatch was called.
	LargestBatch *int         `json:"largest_batch,omitempty"`
	BatchLimits  []BatchLimit `json:"batch_limits,omitempty"`
}

// Estimate is the job as one enforcer counts it.
type Estimate struct {
	Enforcer      Enforcer `json:"enforcer,omitempty"`
	ExpectedBytes int64    `json:"expected_bytes"`
	LowBytes      int64    `json:"low_bytes"`
	HighBytes     int64    `json:"high_bytes"`
	RequestBytes  int64    `json:"request_bytes"`
	FixedBytes    int64    `json:"fixed_bytes"`
	// WorkerBytes is nil if no run had workers.
	WorkerBytes *int64 `json:"worker_bytes"`
	// BytesPerHour is all the growth that has no end, and WorkerBytesPerHour what one more worker adds to it.
	BytesPerHour       int64 `json:"growth_bytes_per_hour"`
	WorkerBytesPerHour int64 `json:"worker_growth_bytes_per_hour"`
	// BoundedBytes is what mapped files and fork copies can still add.
	BoundedBytes int64 `json:"bounded_growth_bytes"`
	// Affords is the most workers whose request is within the limit: -1 if the job does not fit with none.
	Affords *int `json:"affordable_workers"`
}

// Recorded is one of the runs that an answer rests on.
type Recorded struct {
	Recording string  `json:"recording"`
	Host      string  `json:"host"`
	Ranks     int     `json:"ranks"`
	Workers   int     `json:"workers"`
	Parents   int     `json:"parents"`
	StartedAt string  `json:"started_at"`
	Seconds   float64 `json:"duration_seconds"`
	PeakBytes int64   `json:"peak_bytes"`
}

// sizer is a question with its defaults filled in.
type sizer struct {
	runs []Run
	// widest is the run with the most workers.
	widest  Run
	workers int
	seconds float64
	limit   int64
}

// Size answers a question from one or more runs of a job.
func Size(runs []Run, question Question) Answer {
	s := sizer{runs: withoutLoneChildren(runs), limit: question.LimitBytes}
	s.widest = slices.MaxFunc(s.runs, func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.Workers, b.Workers), cmp.Compare(a.Ranks, b.Ranks))
	})
	s.workers, s.seconds = *cmp.Or(question.Workers, &s.widest.Workers), s.longest()
	if question.Hours != nil {
		s.seconds = *question.Hours * hour
	}
	slurm, chosen := RSS, question.Enforcer
	underSlurm := recordedLimit(runs, limit.Slurm)
	if underSlurm != nil {
		slurm = enforcerOf(underSlurm.Counts)
	}
	if under := recordedLimit(runs, limit.Slurm, limit.Cgroup, limit.Given); under != nil {
		chosen, s.limit = cmp.Or(chosen, enforcerOf(under.Counts)), cmp.Or(s.limit, under.Bytes)
	}
	chosen = cmp.Or(chosen, Real)
	if chosen == Slurm {
		chosen = slurm
	}
	answer := Answer{
		Schema: Schema, Estimate: s.by(chosen), Workers: s.workers, Hours: s.seconds / hour, GPUs: s.gpus(),
		Slurm: s.by(slurm), IsSlurmKnown: underSlurm != nil && !underSlurm.IsAssumed, Kubernetes: s.by(Cgroup), Shm: s.estimate(limit.TmpfsFiles),
	}
	if s.limit > 0 {
		answer.LimitBytes = &s.limit
	}
	for _, run := range s.runs {
		demand := run.Demands[counting[chosen]]
		answer.Runs = append(answer.Runs, Recorded{
			run.Name, run.Host, run.Ranks, run.Workers, run.Parents, run.StartedAt, run.Seconds, whole(max(demand.Busy, demand.Idle)),
		})
	}
	answer.NotSeen, answer.IsLowerBound = s.notSeen(question, answer), s.isLowerBound(answer.Enforcer)
	return answer
}

// withoutLoneChildren takes a lone child for a worker only if another run has more from the same place.
func withoutLoneChildren(runs []Run) []Run {
	settled := slices.Clone(runs)
	for i, run := range runs {
		hasMore := func(other Run) bool { return other.Workers > 1 && other.StartedAt == run.StartedAt }
		if run.IsLone && !slices.ContainsFunc(runs, hasMore) {
			settled[i].Workers, settled[i].Parents, settled[i].StartedAt, settled[i].Demands = 0, 0, "", map[limit.Measure]Demand{}
			for counts, demand := range run.Demands {
				settled[i].Demands[counts] = Demand{Busy: max(demand.Busy, demand.Idle), Growths: demand.Growths}
			}
		}
	}
	return settled
}

func (s sizer) longest() float64 {
	return slices.MaxFunc(s.runs, func(a, b Run) int { return cmp.Compare(a.Seconds, b.Seconds) }).Seconds
}

func (s sizer) by(enforcer Enforcer) Estimate {
	estimate := s.estimate(counting[enforcer])
	estimate.Enforcer = enforcer
	return estimate
}

func (s sizer) estimate(counts limit.Measure) Estimate {
	m, workers := modelOf(s.runs, counts), float64(s.workers)
	request := func(workers int) int64 {
		return requestFor(m.peak(float64(workers), s.seconds).atLeast(s.maxFatalLimit(counts, workers)), counts, s.widest, workers)
	}
	perHour := func(workers float64) float64 {
		return m.growth(workers, farFuture+hour).Likely - m.growth(workers, farFuture).Likely
	}
	peak, worker := m.peak(workers, s.seconds), m.worker().Likely
	e := Estimate{
		ExpectedBytes: whole(peak.Likely), LowBytes: whole(peak.Low), HighBytes: whole(peak.High), RequestBytes: request(s.workers),
		FixedBytes:   whole(max(m.base(workers).Likely-workers*worker, 0)),
		BytesPerHour: whole(perHour(workers)), BoundedBytes: whole(m.widest().room(workers)),
	}
	if s.widest.Workers == 0 {
		return e
	}
	e.WorkerBytes, e.WorkerBytesPerHour = new(whole(worker)), whole(max(perHour(workers+1)-perHour(workers), 0))
	if s.limit > 0 && counts != limit.TmpfsFiles {
		e.Affords = new(sort.Search(MaxWorkers+1, func(workers int) bool { return request(workers) > s.limit }) - 1)
	}
	return e
}

// maxFatalLimit is the largest limit that such a job has died at. Its last sample can be far below that.
func (s sizer) maxFatalLimit(counts limit.Measure, workers int) (bytes float64) {
	for _, run := range s.runs {
		if run.FatalLimit == nil || run.Workers > workers || run.Seconds > s.seconds {
			continue
		}
		if run.FatalLimit.Counts == counts || (run.FatalLimit.Counts == limit.Unreclaimable && counts == limit.PSS) {
			bytes = max(bytes, float64(run.FatalLimit.Bytes))
		}
	}
	return bytes
}

// gpus are those of the run with the most workers that used any.
func (s sizer) gpus() []GPU {
	gpus, maxWorkers := []GPU{}, -1
	for _, run := range s.runs {
		if len(run.GPUs) > 0 && run.Workers > maxWorkers {
			gpus, maxWorkers = run.GPUs, run.Workers
		}
	}
	return gpus
}
