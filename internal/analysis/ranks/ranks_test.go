package ranks

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/internal/view/wording"
)

var began = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func header(rank int, after float64, more ...string) record.Header {
	h := record.Header{
		Format: record.Format, Started: began.Add(time.Duration(after * float64(time.Second))), Host: fmt.Sprint("n", rank/2),
		Environment: map[string]string{"SLURM_PROCID": fmt.Sprint(rank), "SLURM_NTASKS": "4", "SLURM_STEP_ID": "0"},
		Limits:      []limit.Limit{{Kind: limit.Slurm, Bytes: 2000 * units.MiB, Counts: limit.SummedRSS}},
	}
	for _, entry := range more {
		name, value, _ := strings.Cut(entry, "=")
		h.Environment[name] = value
	}
	return h
}

func TestAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		headers []record.Header
		want    string
	}{
		"a slow node":                {[]record.Header{header(0, 0), header(1, 0), header(2, 300)}, "[2 0 1]"},
		"requeued":                   {[]record.Header{header(0, 0), header(1, 0), header(1, 5, "SLURM_RESTART_COUNT=1")}, "[2][0 1]"},
		"run again":                  {[]record.Header{header(0, 0), header(1, 1), header(1, 60), header(0, 61)}, "[3 2][1 0]"},
		"run again, without a rank":  {[]record.Header{header(0, 0), header(1, 1), header(0, 60)}, "[2][1 0]"},
		"two jobs at once":           {[]record.Header{header(0, 0, "SLURM_JOB_ID=1"), header(1, 1, "SLURM_JOB_ID=2"), header(1, 2, "SLURM_JOB_ID=1")}, "[2 0][1]"},
		"runs that have no launcher": {[]record.Header{{Started: began}, {Started: began.Add(time.Hour)}}, "[1][0]"},
	} {
		var sources []Source
		for i, h := range c.headers {
			sources = append(sources, Source{fmt.Sprint(i), h})
		}
		var got string
		for _, attempt := range Attempts(sources) {
			var paths []string
			for _, source := range attempt {
				paths = append(paths, source.Path)
			}
			got += fmt.Sprint(paths)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// life is a rank that starts at some MiB, grows by some each second, and ends after some seconds.
type life struct {
	mib, rate, seconds float64
	end                *record.End
}

func merged(lives ...life) *report.Report {
	var tasks []*Task
	for rank, l := range lives {
		r := &record.Recording{
			Header: header(rank, 0), Frames: record.Frames{1: {ID: 1, File: "/src/job.py", Line: 7}}, Packages: map[string]string{},
			Processes: map[int]record.Process{1: {ID: 1, PID: 100, Probed: true, Python: "3.12.0"}},
		}
		for now := 0.1; now <= l.seconds; now += 0.1 {
			bytes := int64((l.mib + l.rate*now) * units.MiB)
			live := record.Amount{Source: record.Source{Kind: record.Malloc, Stack: 1}, Bytes: bytes}
			r.Add(record.Line{Sample: &record.Sample{Time: now, Processes: []record.Usage{{ID: 1, Anon: bytes, Heap: []record.Amount{live}}}}})
		}
		if l.end != nil {
			r.End = &record.End{Time: l.seconds, Code: l.end.Code, Signal: l.end.Signal}
		}
		tasks = append(tasks, &Task{Source{fmt.Sprint(rank), r.Header}, Diagnose(r, diagnose.Liveness{})})
	}
	job := NewJob(tasks)
	return wording.Complete(job.Report(job.Lead.Report))
}

func TestTheVerdictOfManyRanks(t *testing.T) {
	well, failed := &record.End{}, &record.End{Code: 1}
	termed, killed := &record.End{Signal: int(syscall.SIGTERM)}, &record.End{Signal: int(syscall.SIGKILL)}
	level := func(seconds float64, end *record.End) life { return life{300, 0, seconds, end} }
	for name, c := range map[string]struct {
		lives       []life
		says, cause string
	}{
		"all well": {[]life{level(20, well), level(20, well), level(20, well), level(20, well)}, "no lasting growth in 4 ranks", ""},
		"all leak": {[]life{{300, 9, 20, well}, {300, 9, 20, well}}, "in all 2 ranks, memory grew by 178 MiB, at 540 MiB/min; if the job ran on, the ranks on n0 would reach the 2 GiB Slurm limit in about 58 s", "python-retained"},
		"an error, and the launcher's TERM in the same second": {
			[]life{level(20, termed), level(20, termed), level(20, termed), level(20.2, failed)}, "rank 3 on n1 died first, with exit status 1; not memory: there was 1.3 GiB left", "",
		},
		"the others time out later": {[]life{level(50, failed), level(20, killed), level(50, failed)}, "rank 1 on n0 died first, by SIGKILL; not memory", ""},
		"a crash beside a leak":     {[]life{{300, 9, 30, termed}, level(20, failed)}, "rank 1 on n0 died first, with exit status 1; not memory", "python-retained"},
		"a crash near the limit":    {[]life{{900, 0, 30, termed}, {900, 0, 20, failed}}, "memory cannot be ruled out, with only 172 MiB left", ""},
		"the time limit":            {[]life{level(20, termed), level(20.3, termed)}, "all ranks ended together, each by SIGTERM; not memory", ""},
		"a node goes down":          {[]life{level(40, failed), level(40, failed), level(20, nil)}, "rank 2 on n1 died first, with its whymem; most likely not memory", ""},
		"only cut off":              {[]life{level(40, well), level(20, nil)}, "no lasting growth in 2 ranks", ""},
		"one rank's leak fills its node": {
			[]life{level(22, termed), level(22, termed), {900, 0, 20.4, nil}, {300, 38, 20, nil}}, "rank 3 on n1 died first, with 0 B left of the 2 GiB Slurm limit, which the node's ranks share", "python-retained",
		},
		"too large together":       {[]life{{980, 0, 20, nil}, {980, 0, 20, nil}}, "which the node's ranks share", "over-capacity"},
		"as large, on a node each": {[]life{{980, 0, 20, nil}, {1, 0, 20, nil}, {980, 0, 20, nil}}, "most likely not memory", ""},
	} {
		r := merged(c.lives...)
		var causes string
		for _, finding := range r.Findings {
			causes += finding.Cause
		}
		if !strings.Contains(r.Headline, c.says) || causes != c.cause || (r.Verdict == report.Problem) != (c.cause != "") {
			t.Errorf("%s: %s with %q: %s", name, r.Verdict, causes, r.Headline)
		}
	}
}

func TestLabel(t *testing.T) {
	if got := wording.Ranks([]int{0, 1, 2, 5, 7, 8, 10, 12, 13, 14}); got != "ranks 0-2, 5, 7-8, 10 and 3 more" {
		t.Errorf("got %q", got)
	}
}
