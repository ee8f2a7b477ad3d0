package attach_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestALevelJobIsLeftAloneAndPassesCheck(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "level"))
	v := startVisit(t, harness.Command(t.TempDir(), "attach", "-o", "job.wm", "--for", "11s", j.PIDs[0]))
	status, _ := os.ReadFile("/proc/" + j.PIDs[0] + "/status")
	harness.WantText(t, string(status), "TracerPid:\t0\n")
	result, r := v.finish()
	harness.WantText(t, result.Stdout, "s watched", "left it running", "no start-up is left out", "`whymem run` would")
	if r.Verdict != report.Healthy || r.Job.End != report.Running || r.Job.ExitCode != nil || r.PeakBytes < 60*mib {
		t.Errorf("want a healthy job of over 60 MiB that still runs: %s: %+v", r.Headline, r.Job)
	}
	if check := harness.Whymem(t, "", "check", v.path); check.Code != 0 {
		t.Errorf("check does not pass: %+v", check)
	}
	j.Input.Close()
	if ended := j.Wait(); ended.Code != 0 || strings.Contains(ended.Stdout, "signal") {
		t.Errorf("the job was disturbed: %+v", ended)
	}
}

func TestALeakIsFoundWithTheTargetsOwnSettings(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "leak", "SLURM_MEM_PER_NODE=900", "MALLOC_ARENA_MAX=2", "API_TOKEN=hunter2"))
	command := harness.Command(t.TempDir(), "attach", "-o", "job.wm", j.PIDs[0])
	command.Env = append(command.Env, "SLURM_MEM_PER_NODE=7000", "OMP_NUM_THREADS=5")
	v := startVisit(t, command)
	header := v.await("growth", func(r *record.Recording) bool {
		return r.Duration() > 3 && r.Samples[len(r.Samples)-1].Processes[0].Anon > r.Samples[0].Processes[0].Anon+70*mib
	}).Header
	result, rep := v.interrupt()
	harness.WantText(t, result.Stdout, "memory grows by", "900 MiB Slurm limit", "cannot be split", "whymem run")
	if finding := harness.Finding(t, rep, "unexplained"); len(finding.Sites) > 0 || finding.Bytes < 50*mib || rep.Limit.Kind != limit.Slurm {
		t.Errorf("want growth without a site, against Slurm's limit: %+v, %+v", finding, rep.Limit)
	}
	environment := fmt.Sprint(header.Environment)
	if header.Folder != j.Dir || !slices.Equal(header.Command, j.Args) || !strings.Contains(environment, "MALLOC_ARENA_MAX:2") ||
		strings.Contains(environment, "THREADS:5") || strings.Contains(environment, "hunter2") {
		t.Errorf("the header is not the target's: %+v", header)
	}
	if check := harness.Whymem(t, "", "check", v.path); check.Code != 1 {
		t.Errorf("check does not fail: %+v", check)
	}
}

func TestEarlierForksAgreeWithPSSFromTheFirstSample(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "drifted"))
	v := attach(t, j.PIDs[0])
	l, kernel := ledger.Build(v.watchFor(2.5)), harness.TreePSS(t, j.PIDs)
	notInPSS := l.Sum(l.Select(ledger.Libraries, ledger.DataFiles, ledger.PageTables))
	for _, at := range []int{0, len(l.Times) - 1} {
		counted := l.Total[at] - notInPSS[at]
		t.Logf("PSS %.1f MiB, ledger %.1f MiB (%+.2f%%), summed RSS %.1f MiB", kernel/mib, counted/mib, 100*(counted/kernel-1), l.SummedRSS[at]/mib)
		if len(l.Samples[at].Processes) != len(j.PIDs) || kernel < 400*mib || math.Abs(counted/kernel-1) > 0.02 {
			t.Errorf("at %g s, want all %d processes, and the two within 2%%", l.Times[at], len(j.PIDs))
		}
	}
	if _, r := v.interrupt(); len(r.Findings) > 0 {
		t.Errorf("a still tree has a finding: %s", r.Headline)
	}
}

func TestAnEarlierForksCopiesAreFound(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "copying"))
	v := attach(t, j.PIDs[0])
	proceed(j)
	j.Await("done")
	_, r := v.interrupt()
	if finding := harness.Finding(t, r, "fork-cow"); finding.Bytes < 110*mib || finding.Bytes > 180*mib {
		t.Errorf("want most of the 160 MiB that were copied: %+v", finding)
	}
}

func TestAnOrphanIsFollowedToItsEnd(t *testing.T) {
	t.Parallel()
	j := harness.StartHeld(t, jobCommand(t, "orphan"))
	v := attach(t, j.PIDs[0])
	proceed(j)
	child := j.Await("child")
	v.await("the child", func(r *record.Recording) bool { return len(r.Processes) == 2 })
	proceed(j)
	v.await("the orphan's growth", func(r *record.Recording) bool {
		last := r.Samples[len(r.Samples)-1].Processes
		return len(last) == 1 && strconv.Itoa(r.Processes[last[0].ID].PID) == child && last[0].Anon > 40*mib
	})
	j.Input.Close()
	result, rep := v.finish()
	harness.WantText(t, result.Stderr, "following the 1 process that it left")
	harness.WantText(t, result.Stdout, "only its parent learns its status")
	if rep.Job.End != report.Unknown || rep.Job.ExitCode != nil || rep.Job.OutOfMemory {
		t.Errorf("want an end of unknown status: %+v", rep.Job)
	}
}

func TestWhymemIsLeftOutOfTheTreeThatItIsIn(t *testing.T) {
	t.Parallel()
	command := exec.Command("sh", "-c", `"$0" attach -o job.wm --for 0.5 $$; true`, harness.Binary)
	command.Dir = t.TempDir()
	result := harness.Start(t, command).Wait()
	if r := harness.Report(t, filepath.Join(command.Dir, "job.wm")); r.Job.MostProcesses != 1 || r.Job.Command[0] != "sh" {
		t.Errorf("want the shell alone: %+v\n%+v", r.Job, result)
	}
}

func TestAJobUnderRunNamesItsRecording(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	j := harness.StartHeld(t, harness.Command(folder, append([]string{"run", "-o", "first.wm", "--"}, jobCommand(t, "level").Args...)...))
	for _, pid := range []string{j.PIDs[0], strconv.Itoa(j.Cmd.Process.Pid)} {
		result, r := attach(t, pid).interrupt()
		harness.WantText(t, result.Stderr, "whymem report "+filepath.Join(folder, "first.wm"))
		if r.Job.MostProcesses != 1 || !slices.Contains(r.Job.Command, "level") {
			t.Errorf("want the job without its recorder: %+v", r.Job)
		}
	}
}

func TestGPUsAreNumberedAsTheTargetSeesThem(t *testing.T) {
	t.Parallel()
	driver := harness.FakeNVML(t, harness.GPUs(3))
	j := harness.StartHeld(t, jobCommand(t, "gpu", append(driver.Environment(), "CUDA_VISIBLE_DEVICES=2")...))
	command := driver.Command(t.TempDir(), "attach", "-o", "job.wm", j.PIDs[0])
	command.Env = append(command.Env, "CUDA_VISIBLE_DEVICES=0")
	v := startVisit(t, command)
	v.await("a reading", func(r *record.Recording) bool { return len(r.GPU.Samples) > 0 })
	_, rep := v.interrupt()
	if len(rep.GPUs) != 1 || rep.GPUs[0].UUID != harness.UUID(2, false) || *rep.GPUs[0].PeakBytes != 3*harness.GiB {
		t.Errorf("want 3 GiB on the third GPU alone: %+v", rep.GPUs)
	}
}
