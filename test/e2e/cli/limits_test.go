package cli_test

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
)

// slurm is the environment of a job whose cluster polls RSS, whatever this machine's slurm.conf says.
func slurm(t *testing.T, request ...string) []string {
	const settings = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherParams=OverMemoryKill\n"
	return append(request, "SLURM_JOB_ID=4711", "SLURM_CONF="+harness.Write(t, t.TempDir(), "slurm.conf", settings))
}

func wantLimit(t *testing.T, r *report.Report, kind limit.Kind, bytes int64) {
	t.Helper()
	if r.Verdict != report.Problem || r.Limit == nil || r.Limit.Kind != kind || r.Limit.Bytes != bytes {
		t.Fatalf("got %s at %+v, want a problem at the %s limit of %d: %s", r.Verdict, r.Limit, kind, bytes, r.Headline)
	}
}

func TestTimeLeftUntilTheSlurmLimit(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "grow.py", "140"), slurm(t, "SLURM_MEM_PER_CPU=128", "SLURM_CPUS_ON_NODE=4")...)
	harness.WantText(t, j.finish().Stderr, "it would reach the 512 MiB Slurm limit in", "counts against the 512 MiB Slurm limit")
	r := j.report()
	wantLimit(t, r, limit.Slurm, 512*mib)
	wantMiB(t, "the RSS that Slurm sees", r.Limit.UsedBytes, 135, 165)
	want := float64(512*mib-r.Limit.UsedBytes) / (140 * mib) * r.Job.DurationSeconds
	if left := r.Limit.SecondsLeft; left == nil || *left < 0.6*want || *left > 1.6*want {
		t.Errorf("got %+v, want about %.0f s left", r.Limit, want)
	}
}

func TestLevelJobKilledAtTheSlurmLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kill func(j *job, pid int)
		end  report.Ending
	}{
		"the job":            {func(j *job, pid int) { harness.Must(j.t, syscall.Kill(pid, syscall.SIGKILL)); j.Wait() }, report.Signaled},
		"the job and whymem": {(*job).killAll, report.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := start(t, script(t, "hold.py", "198"), slurm(t, "SLURM_MEM_PER_NODE=200")...)
			pid := j.ready()
			j.awaitSampleAfter(time.Second)
			c.kill(j, pid)
			r := j.report()
			wantLimit(t, r, limit.Slurm, 200*mib)
			harness.WantText(t, r.Headline, "killed", "the 200 MiB Slurm limit")
			finding := harness.Finding(t, r, "over-capacity")
			if r.Job.End != c.end || len(r.Findings) != 1 {
				t.Errorf("got %s with %+v", r.Job.End, r.Findings)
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
	r := j.report()
	wantLimit(t, r, limit.Slurm, 165*mib)
	harness.WantText(t, r.Headline, "the 165 MiB Slurm limit", "had been growing")
	if wantSite(t, harness.Finding(t, r, "python-retained"), harness.Testdata("grow.py"), "kept.append"); len(r.Findings) != 1 {
		t.Errorf("the growth explains the kill, but the findings are %+v", r.Findings)
	}
}

func TestJobThatFinishesNearTheLimitIsNoProblem(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "hold.py", "198"), slurm(t, "SLURM_MEM_PER_NODE=200")...)
	j.ready()
	j.awaitSampleAfter(0)
	harness.WantText(t, j.finish().Stderr, "counts against the 200 MiB Slurm limit")
	if r := j.report(); r.Verdict == report.Problem {
		t.Errorf("a false alarm: %s", r.Headline)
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
	r := harness.Report(t, filepath.Join(folder, "job.wm"))
	wantLimit(t, r, limit.SharedMemory, 24*mib)
	finding := harness.Finding(t, r, "over-capacity")
	wantSite(t, finding, harness.Testdata("fill_shm.py"), "with open")
	wantMiB(t, "the need", finding.Bytes, 24, 25)
}
