package cli_test

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/limit"
	"whymem/test/harness"
)

// slurm is the environment of a job whose cluster polls RSS, whatever this machine's slurm.conf says.
func slurm(t *testing.T, request ...string) []string {
	const settings = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherParams=OverMemoryKill\n"
	return append(request, "SLURM_JOB_ID=4711", "SLURM_CONF="+harness.Write(t, t.TempDir(), "slurm.conf", settings))
}

func wantLimit(t *testing.T, report *diagnose.Report, kind limit.Kind, bytes int64) {
	t.Helper()
	if report.Verdict != diagnose.Problem || report.Limit == nil || report.Limit.Kind != kind || report.Limit.Bytes != bytes {
		t.Fatalf("got %s at %+v, want a problem at the %s limit of %d: %s", report.Verdict, report.Limit, kind, bytes, report.Headline)
	}
}

func TestTimeLeftUntilTheSlurmLimit(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "grow.py", "140"), slurm(t, "SLURM_MEM_PER_CPU=128", "SLURM_CPUS_ON_NODE=4")...)
	j.ready()
	harness.WantText(t, j.finish().Stderr, "at this rate it meets the 512 MiB Slurm limit in", "counts against the 512 MiB Slurm limit")
	report := j.report()
	wantLimit(t, report, limit.Slurm, 512*mib)
	wantMiB(t, "the RSS that Slurm sees", report.Limit.UsedBytes, 135, 165)
	want := float64(512*mib-report.Limit.UsedBytes) / (140 * mib) * report.Job.DurationSeconds
	if left := report.Limit.SecondsLeft; left == nil || *left < 0.6*want || *left > 1.6*want {
		t.Errorf("got %+v, want about %.0f s left", report.Limit, want)
	}
}

func TestLevelJobKilledAtTheSlurmLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kill func(j *job, pid int)
		end  diagnose.Ending
	}{
		"the job":            {func(j *job, pid int) { harness.Must(j.t, syscall.Kill(pid, syscall.SIGKILL)); j.Wait() }, diagnose.Signaled},
		"the job and whymem": {(*job).killAll, diagnose.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := start(t, script(t, "hold.py", "198"), slurm(t, "SLURM_MEM_PER_NODE=200")...)
			pid := j.ready()
			j.awaitSampleAfter(time.Second)
			c.kill(j, pid)
			report := j.report()
			wantLimit(t, report, limit.Slurm, 200*mib)
			harness.WantText(t, report.Headline, "killed", "the 200 MiB Slurm limit")
			finding := harness.Finding(t, report, "over-capacity")
			if report.Job.End != c.end || len(report.Findings) != 1 {
				t.Errorf("got %s with %+v", report.Job.End, report.Findings)
			}
			wantSite(t, finding, harness.Testdata("hold.py"), `model = b"m"`)
			wantMiB(t, "the need", finding.Bytes, 198, 205)
			harness.WantText(t, finding.Holders[0], "Slurm limit")
			wantContract(t, j.recording, findingFields...)
		})
	}
}

func TestGrowingJobKilledAtTheSlurmLimit(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "grow.py", "160"), slurm(t, "SLURM_MEM_PER_NODE=165")...)
	j.killAll(j.ready())
	report := j.report()
	wantLimit(t, report, limit.Slurm, 165*mib)
	harness.WantText(t, report.Headline, "the 165 MiB Slurm limit", "had been growing")
	if wantSite(t, harness.Finding(t, report, "python-retained"), harness.Testdata("grow.py"), "kept.append"); len(report.Findings) != 1 {
		t.Errorf("the growth explains the kill, but the findings are %+v", report.Findings)
	}
}

func TestJobThatFinishesNearTheLimitIsNoProblem(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "hold.py", "198"), slurm(t, "SLURM_MEM_PER_NODE=200")...)
	j.ready()
	j.awaitSampleAfter(0)
	harness.WantText(t, j.finish().Stderr, "counts against the 200 MiB Slurm limit")
	if report := j.report(); report.Verdict == diagnose.Problem {
		t.Errorf("a false alarm: %s", report.Headline)
	}
}

func TestJobThatFillsASmallDevShm(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	command := harness.Unshared(t, 0, "mount -t tmpfs -o size=24m tmpfs /dev/shm", folder, append([]string{"run", "-o", "job.wm"}, script(t, "fill_shm.py")...)...)
	result := harness.Start(t, command).Wait()
	if result.Code != 1 {
		t.Errorf("got %+v, want the job's status 1", result)
	}
	harness.WantText(t, result.Stderr, "No space left on device", "the job failed with /dev/shm full", "--shm-size")
	report := harness.Report(t, filepath.Join(folder, "job.wm"))
	wantLimit(t, report, limit.SharedMemory, 24*mib)
	finding := harness.Finding(t, report, "over-capacity")
	wantSite(t, finding, harness.Testdata("fill_shm.py"), "with open")
	wantMiB(t, "the need", finding.Bytes, 24, 25)
}
