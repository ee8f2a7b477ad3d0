package diagnose

import (
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

// oomCase is a machine of 64 GiB whose count of OOM kills rises at killAt. The job has a small parent and a worker.
type oomCase struct {
	// gib is the worker's size, and others what other programs hold before and after the kill.
	gib    float64
	others [2]float64
	// The worker's memory goes back from freeFrom to freeTo, and it is listed until goneAt.
	freeFrom, freeTo, goneAt float64
	isBusy                   bool
}

const killAt = 20.0

func (c oomCase) machine(time float64) (m record.Machine) {
	used := c.others[0]
	if time >= killAt {
		m.OOMKills, used = 1, c.others[1]
	}
	used += c.gib * min(max((c.freeTo-time)/(c.freeTo-c.freeFrom), 0), 1)
	m.Available = ram.Bytes - int64(used*units.GiB)
	return m
}

func (c oomCase) record(seconds float64, end record.End) *record.Recording {
	r := job(0, nil)
	r.Processes[2] = record.Process{ID: 2, PID: 101, Parent: 1, Command: []string{"worker"}}
	for time := 0.5; time < seconds; time++ {
		sample := record.Sample{Time: time, Machine: c.machine(time), Processes: []record.Usage{{ID: 1, Anon: 10 * units.MiB}}}
		if time < c.goneAt {
			worker := record.Usage{ID: 2, Anon: int64(c.gib * units.GiB)}
			if c.isBusy {
				worker.Faults = int64(1000 * min(time, c.freeFrom))
			}
			sample.Processes = append(sample.Processes, worker)
		}
		r.Add(record.Line{Sample: &sample})
	}
	end.Time, end.Machine = seconds, c.machine(seconds)
	r.End = &end
	return r
}

func TestAKillIsTheJobsOnlyIfItWasDyingThen(t *testing.T) {
	for name, c := range map[string]struct {
		oomCase
		isOurs bool
	}{
		"slow to free its memory":             {oomCase{40, [2]float64{23, 23}, killAt, 50, 50, true}, true},
		"asleep when it was killed":           {oomCase{20, [2]float64{43, 43}, killAt, 30, 30, false}, true},
		"stuck in a driver afterwards":        {oomCase{20, [2]float64{43, 43}, killAt, 23, 600, true}, true},
		"stuck before it frees anything":      {oomCase{20, [2]float64{43, 43}, 200, 204, 204, false}, true},
		"killed at a limit that is hidden":    {oomCase{8, [2]float64{20, 20}, killAt, 28, 28, true}, true},
		"asleep through a large one's kill":   {oomCase{2, [2]float64{61, 21}, 60, 60.1, 60.1, false}, false},
		"asleep through a like one's kill":    {oomCase{20, [2]float64{43, 23}, 60, 66, 66, false}, false},
		"asleep through a small one's kill":   {oomCase{20, [2]float64{4, 3.9}, 30, 36, 36, false}, false},
		"at work on a machine that is full":   {oomCase{20, [2]float64{43, 43}, 60, 66, 66, true}, false},
		"its own memory is taken as it comes": {oomCase{1, [2]float64{62, 22}, 900, 901, 60, false}, false},
	} {
		killed := worded(c.record(c.goneAt, record.End{Signal: int(syscall.SIGKILL)}))
		if (killed.Job.End == report.OOMKilled) != c.isOurs || strings.Contains(killed.Headline, "the kernel killed the job") != c.isOurs {
			t.Errorf("%s: the job ended %s, saying %q", name, killed.Job.End, killed.Headline)
		}
		failed := worded(c.record(c.goneAt+30, record.End{Code: 1}))
		if failed.Job.OutOfMemory != c.isOurs || strings.Contains(failed.Headline, "the kernel killed process 101 (worker") != c.isOurs {
			t.Errorf("%s: when only the worker goes, the headline is %q", name, failed.Headline)
		}
	}
}

func TestASIGKILLLongAfterAWorkersOOMKillIsAnother(t *testing.T) {
	worker := oomCase{20, [2]float64{4, 4}, killAt, 24, 24, true}
	r := worded(worker.record(300, record.End{Signal: int(syscall.SIGKILL)}))
	if r.Job.End != report.Signaled || !strings.Contains(r.Headline, "the kernel killed process 101") {
		t.Errorf("the job ended %s, saying %q", r.Job.End, r.Headline)
	}
}
