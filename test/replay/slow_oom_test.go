package replay

import (
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/limit"
	"whymem/internal/record"
)

// slow_oom.wm is of a job that the kernel killed at 20 GiB. The kill is counted at 240.5 s, and the job goes at 243.8 s.
func TestASlowOOMKillIsNamed(t *testing.T) {
	const killedAt = 240.5
	for name, c := range map[string]struct {
		change func(*record.Recording)
		end    report.Ending
		says   string
	}{
		"as recorded": {func(*record.Recording) {}, report.OOMKilled, "the kernel killed the job for lack of memory; it had been growing"},
		"a hundred times as slow": {func(r *record.Recording) {
			slower := func(time float64) float64 { return time + 99*max(time-killedAt, 0) }
			for i := range r.Samples {
				r.Samples[i].Time = slower(r.Samples[i].Time)
			}
			r.End.Time = slower(r.End.Time)
		}, report.OOMKilled, "the kernel killed the job for lack of memory; it had been growing"},
		"cut off as it dies": {func(r *record.Recording) { r.End = nil }, report.Unknown, "most likely killed for it"},
		"attached": {func(r *record.Recording) {
			r.Header.Attached, r.Departure, r.End = &record.Attachment{}, &record.Departure{Time: r.End.Time, Machine: r.End.Machine}, nil
		}, report.OOMKilled, "the kernel most likely killed process"},
	} {
		recording := open(t, "slow_oom")
		c.change(recording)
		rep := load.Report(recording, diagnose.Liveness{})
		if job := rep.Job; job.End != c.end || !job.OutOfMemory || !strings.Contains(rep.Headline, c.says) {
			t.Errorf("%s: ended %s, saying %q", name, job.End, rep.Headline)
		}
		if met := rep.Limit; met.Kind != limit.RAM || met.SecondsLeft != nil || rep.Findings[0].Cause != "allocator-slack" {
			t.Errorf("%s: met %+v, with %+v", name, met, rep.Findings)
		}
	}
}

func TestAJobThatLivesAtItsLimitIsNotToldOfZeroSeconds(t *testing.T) {
	recording := open(t, "slow_oom")
	for i := range recording.Samples {
		recording.Samples[i].OOMKills = 0
	}
	recording.End = &record.End{Time: recording.End.Time}
	if got := load.Report(recording, diagnose.Liveness{}).Headline; !strings.HasSuffix(got, "RAM in about 1 s") {
		t.Errorf("got %q", got)
	}
}
