package ranks

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

// slowDeath records some of two ranks. Rank 1 is killed at 20 s and takes until 30 s to go; rank 0 fails at 23 s.
func slowDeath(h record.Header, ranks ...int) *record.Recording {
	const ram, killAt = 64 * units.GiB, 20
	sizes, ends := []int64{units.GiB, 60 * units.GiB}, []float64{23, 30}
	h.Limits = []limit.Limit{{Kind: limit.RAM, Bytes: ram, Counts: limit.Unreclaimable}}
	r := &record.Recording{Header: h, Processes: map[int]record.Process{}, Packages: map[string]string{}}
	machine := func(now float64) record.Machine {
		if now < killAt {
			return record.Machine{Available: units.GiB}
		}
		return record.Machine{Available: units.GiB + int64((now-killAt)/(ends[1]-killAt)*float64(sizes[1])), OOMKills: 1}
	}
	last := ranks[len(ranks)-1]
	for now := 0.5; now < ends[last]; now++ {
		sample := record.Sample{Time: now, Machine: machine(now)}
		for _, rank := range ranks {
			r.Processes[rank+1] = record.Process{ID: rank + 1, PID: 100 + rank, Rank: &rank}
			if now < ends[rank] {
				sample.Processes = append(sample.Processes, record.Usage{ID: rank + 1, Anon: sizes[rank], Faults: int64(min(now, ends[0]-float64(3*rank)))})
			}
		}
		r.Add(record.Line{Sample: &sample})
	}
	r.End = &record.End{Time: ends[last], Code: 1, Machine: machine(ends[last])}
	if last == 1 {
		r.End.Code, r.End.Signal = 0, int(syscall.SIGKILL)
	}
	return r
}

func TestASlowOOMKillComesBeforeTheRanksThatItBringsDown(t *testing.T) {
	var tasks []*Task
	for rank := range 2 {
		r := slowDeath(header(rank, 0), rank)
		tasks = append(tasks, &Task{Source{fmt.Sprint(rank), r.Header}, Diagnose(r, diagnose.Liveness{})})
	}
	job := NewJob(tasks)
	merged := wording.Complete(job.Report(job.Lead.Report)).Headline
	if !strings.HasPrefix(merged, "rank 1 on n0 died first, with 1 GiB left") || !strings.Contains(merged, "the kernel killed the job") {
		t.Errorf("a recording for each rank gives %q", merged)
	}
	inner := wording.Complete(Diagnose(slowDeath(header(0, 0), 0, 1), diagnose.Liveness{})).Headline
	if !strings.HasPrefix(inner, "rank 1 on n0 ended first") || !strings.Contains(inner, "the kernel killed the job") {
		t.Errorf("one recording of both gives %q", inner)
	}
}
