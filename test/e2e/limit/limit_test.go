// Package limit_test tries --limit and --for on real jobs. test/system has the limits that Slurm and the kernel enforce.
package limit_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
)

const (
	mib            = harness.MiB
	stoppedAtLimit = 123
	outOfTime      = 124
)

func TestMain(m *testing.M) { harness.Main(m) }

type run struct {
	harness.Result
	t      *testing.T
	folder string
	report *report.Report
}

func python(t *testing.T, script string, arguments ...string) []string {
	return append([]string{harness.Python(t), harness.Testdata(script)}, arguments...)
}

func guarded(t *testing.T, flags string, job []string, environment ...string) run {
	t.Helper()
	folder := t.TempDir()
	command := harness.Command(folder, append(strings.Fields("run -o job.wm "+flags+" --"), job...)...)
	command.Env = append(command.Env, environment...)
	result := harness.Start(t, command).Wait()
	return run{result, t, folder, harness.Report(t, filepath.Join(folder, "job.wm"))}
}

func (r run) wantStopped() {
	r.t.Helper()
	if job := r.report.Job; r.Code != stoppedAtLimit || job.End != report.StoppedAtLimit || job.ExitCode != nil || r.report.Verdict != report.Problem {
		r.t.Fatalf("want a stop at the limit, got %s and %+v", job.End, r.Result)
	}
}

// wantGone checks the processes that the job listed on its first line.
func (r run) wantGone(count int) {
	r.t.Helper()
	line, _, _ := strings.Cut(r.Stdout, "\n")
	pids := strings.Fields(line)
	if len(pids) != count+1 {
		r.t.Fatalf("want %d PIDs, got %q", count, line)
	}
	for _, word := range pids[1:] {
		if pid, _ := strconv.Atoi(word); !harness.HasEnded(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			r.t.Errorf("process %s was left running", word)
		}
	}
}

// ownPeak is the highest RSS that the job saw of itself.
func (r run) ownPeak() int64 {
	text, _ := os.ReadFile(filepath.Join(r.folder, "peak"))
	peak, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return peak
}

func TestAFastLeakThatIgnoresTheSignalIsKilledBelowTheLimit(t *testing.T) {
	r := guarded(t, "--limit 2G", python(t, "leak.py", "500", "ignore", "2"))
	r.wantStopped()
	r.wantGone(3)
	if peak := r.ownPeak(); peak >= 2048*mib || peak < 1800*mib || r.report.PeakBytes >= 2048*mib {
		t.Errorf("the job saw %d MiB and whymem %d; want a little under 2048", peak/mib, r.report.PeakBytes/mib)
	}
	if got := r.report.Limit; got == nil || got.Kind != limit.Given || got.Bytes != 2048*mib {
		t.Errorf("the limit is %+v", got)
	}
	site := harness.Finding(t, r.report, "python-retained").Sites[0]
	if site.Line != harness.LineOf(t, harness.Testdata("leak.py"), "kept.append") {
		t.Errorf("the site is %+v", site)
	}
	harness.WantText(t, r.Stderr, "sent it SIGTERM", "killed the job", "before it reached the 2 GiB limit", "went on growing")
}

func TestTheSignalComesEarlyEnoughForTheGrace(t *testing.T) {
	r := guarded(t, "--limit 600M --limit-signal usr1 --limit-grace 3", python(t, "leak.py", "70", "2", "2"))
	r.wantStopped()
	r.wantGone(3)
	harness.WantText(t, r.Stdout, "saved on SIGUSR1 with 2 workers")
	harness.WantText(t, r.Stderr, "exited with status 0")
}

func TestTheProgramBehindAWrapperIsToldToo(t *testing.T) {
	wrapper := append([]string{"sh", "-c", `"$@"; echo unreachable`, "sh"}, python(t, "leak.py", "60", "0.1")...)
	r := guarded(t, "--quiet --limit 300M --limit-grace 2s", wrapper)
	r.wantStopped()
	harness.WantText(t, r.Stdout, "saved on SIGTERM")
	if strings.Count(r.Stderr, "\n") != 1 {
		t.Errorf("want one line under --quiet, got:\n%s", r.Stderr)
	}
}

func TestALimitWorksWithoutTheProbe(t *testing.T) {
	r := guarded(t, "--no-probe --limit 300M", python(t, "leak.py", "200", "die"))
	if r.wantStopped(); r.ownPeak() >= 300*mib {
		t.Errorf("the job reached %d MiB", r.ownPeak()/mib)
	}
}

func TestALimitHoldsWhenTheRecordingCannotBeWritten(t *testing.T) {
	folder := t.TempDir()
	command := harness.Command(folder, append([]string{"run", "--limit", "300M", "--"}, python(t, "leak.py", "100", "die")...)...)
	process := harness.Start(t, command)
	process.Await("pids")
	if err := unix.Prlimit(command.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2000, Max: 2000}, nil); err != nil {
		t.Fatal(err)
	}
	r := run{Result: process.Wait(), t: t, folder: folder}
	if harness.WantText(t, r.Stderr, "the recording is incomplete"); r.Code != stoppedAtLimit || r.ownPeak() >= 300*mib {
		t.Errorf("the job reached %d MiB: %+v", r.ownPeak()/mib, r.Result)
	}
}

func TestNoJobIsStoppedForWhatCanBeReclaimedOrIsShared(t *testing.T) {
	data := filepath.Join(harness.DiskDir(t), "data")
	if output, err := exec.Command("truncate", "-s", "700M", data).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	for _, kind := range []string{"forks", "shared", "mapped", "reserved", "garbage"} {
		t.Run(kind, func(t *testing.T) {
			r := guarded(t, "--limit 320M", python(t, "fits.py", kind, data))
			if r.Code != 0 || r.Stdout != "done\n" || r.report.Job.End != report.Exited || r.report.Limit.UsedBytes >= 320*mib {
				t.Errorf("got %+v at %+v", r.Result, r.report.Limit)
			}
			if relieved := strings.Contains(strings.Join(r.report.Notes, "\n"), "came near the 320 MiB limit"); relieved != (kind == "garbage") {
				t.Errorf("the notes are %q", r.report.Notes)
			}
		})
	}
}

func TestNoJobIsStoppedForWhatOnlySeemsToBeItsOwn(t *testing.T) {
	for _, kind := range []string{"daemon", "many_daemons", "slow_spawn", "lazily_freed", "brief_workers", "brief_forks"} {
		t.Run(kind, func(t *testing.T) {
			if r := guarded(t, "--limit 320M", python(t, "fits.py", kind)); r.Code != 0 || r.Stdout != "done\n" {
				t.Errorf("got %+v", r.Result)
			} else if used := r.report.Limit.UsedBytes; used >= 320*mib && (strings.Contains(kind, "daemon") || kind == "slow_spawn") {
				t.Errorf("the report counts %d MiB", used/mib)
			}
		})
	}
}

func TestMemoryThatRSSHidesIsCounted(t *testing.T) {
	for _, kind := range []string{"copies", "left_to_a_fork", "without_main_thread", "tmpfs", "children"} {
		t.Run(kind, func(t *testing.T) {
			var shm unix.Statfs_t
			if kind == "tmpfs" && (unix.Statfs("/dev/shm", &shm) != nil || int64(shm.Bavail)*shm.Bsize < 900*mib) {
				t.Skip("/dev/shm has under 900 MiB free")
			}
			r := guarded(t, "--limit 500M", python(t, "hides.py", kind))
			if r.wantStopped(); r.report.PeakBytes > 510*mib {
				t.Errorf("the job reached %d MiB", r.report.PeakBytes/mib)
			}
		})
	}
}

func TestAutoTakesSlurmsLimit(t *testing.T) {
	conf := harness.Write(t, t.TempDir(), "slurm.conf", "JobAcctGatherParams=OverMemoryKill\n")
	r := guarded(t, "--limit auto", python(t, "leak.py", "100", "die"), "SLURM_JOB_ID=7", "SLURM_MEM_PER_NODE=300", "SLURM_CONF="+conf)
	if r.wantStopped(); r.ownPeak() >= 300*mib || r.report.Limit.Kind != limit.Slurm {
		t.Errorf("the job reached %d MiB of %+v", r.ownPeak()/mib, r.report.Limit)
	}
}

func TestSlurmsSumCountsLastingForksAndNotTheStartOfAProgram(t *testing.T) {
	conf := harness.Write(t, t.TempDir(), "slurm.conf", "JobAcctGatherParams=OverMemoryKill\n")
	slurm := []string{"SLURM_JOB_ID=7", "SLURM_MEM_PER_NODE=350", "SLURM_CONF=" + conf}
	if r := guarded(t, "--limit auto", python(t, "fits.py", "commands"), slurm...); r.Code != 0 {
		t.Errorf("got %+v", r.Result)
	}
	guarded(t, "--limit auto", python(t, "hides.py", "left_to_a_fork"), slurm...).wantStopped()
}

func TestForEndsTheWholeTree(t *testing.T) {
	r := guarded(t, "--for 3s", python(t, "leak.py", "1", "die", "2"))
	r.wantGone(3)
	if job := r.report.Job; r.Code != outOfTime || !job.CutShort || job.DurationSeconds < 3 || r.report.Verdict == report.Problem {
		t.Errorf("got %+v and %+v", job, r.Result)
	}
	harness.WantText(t, r.Stderr, "as --for asked")
}

func TestAStopSparesWhatAShellLeftToWhymem(t *testing.T) {
	folder := t.TempDir()
	shell := exec.Command("sh", "-c", `sleep 100 & echo "left $!"; exec "$0" run --for 0.2 -- sleep 100`, harness.Binary)
	shell.Dir = folder
	process := harness.Start(t, shell)
	left := process.Await("left")
	if result := process.Wait(); result.Code != outOfTime {
		t.Fatalf("got %+v", result)
	}
	if stat, _ := os.ReadFile("/proc/" + left + "/stat"); !strings.Contains(string(stat), ") S ") {
		t.Errorf("the shell's own child is %q", stat)
	}
}

func TestAJobThatEndsInTimeKeepsItsStatus(t *testing.T) {
	if r := guarded(t, "--limit auto --for 1h", []string{"sh", "-c", "exit 7"}); r.Code != 7 || r.report.Job.CutShort {
		t.Errorf("got %+v", r.Result)
	}
}

func TestWrongFlagsStartNothing(t *testing.T) {
	for flags, want := range map[string]string{
		"--limit 8000": "8000M", "--limit 1,5G": "1.5G", "--limit 0": "no job fits", "--limit much": "or auto",
		"--limit 1G --limit-signal STOPP": "TERM", "--limit 1G --limit-grace soon": "30s", "--limit-grace 5": "need --limit",
		"--for 0": "more than 0", "--for -1s": "negative", "--remedy trimm": "trim", "--no-probe --remedy gc": "--no-probe",
	} {
		folder := t.TempDir()
		result := harness.Whymem(t, folder, strings.Fields("run "+flags+" -- touch started")...)
		if left, _ := os.ReadDir(folder); result.Code != 125 || !strings.Contains(result.Stderr, want) || len(left) > 0 {
			t.Errorf("%s: got %+v and %v, want %q", flags, result, left, want)
		}
	}
}
