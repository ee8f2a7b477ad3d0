// Package ranks_test tries jobs of many ranks. test/system has them under a real Slurm.
package ranks_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// launch starts each rank under a whymem of its own, as a launcher would, and returns all that they printed on stderr.
func launch(t *testing.T, folder string, size int, fates string, environment ...string) (log string) {
	t.Helper()
	var running []*harness.Process
	for rank := range size {
		job := append([]string{"run", "-o", folder, "--", harness.Python(t), harness.Testdata("rank.py")}, strings.Fields(fates)...)
		command := harness.Command(folder, job...)
		command.Env = append(append(command.Env, environment...), fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", size))
		running = append(running, harness.Start(t, command))
	}
	for _, process := range running {
		log += process.Wait().Stderr
	}
	return log
}

// wantLeakIn checks a report of ranks of which one leaks.
func wantLeakIn(t *testing.T, r *report.Report, leaking, size int) {
	t.Helper()
	if len(r.Ranks) != size {
		t.Fatalf("the ranks are %+v", r.Ranks)
	}
	for number, rank := range r.Ranks {
		if leaks := rank.Verdict == report.Problem && rank.GrowthBytes > 50*harness.MiB; rank.Rank != number || leaks != (number == leaking) || (!leaks && rank.Verdict != report.Healthy) {
			t.Errorf("got %+v", rank)
		}
	}
	harness.WantText(t, r.Headline, fmt.Sprintf("rank %d on ", leaking), "differs")
	if site := harness.Finding(t, r, "python-retained").Sites[0]; site.Line != harness.LineOf(t, harness.Testdata("rank.py"), "# the batch") {
		t.Errorf("the site is %+v", site)
	}
}

func wantOneVerdict(t *testing.T, log string) {
	t.Helper()
	if count := strings.Count(log, "whymem: "); count != 1 {
		t.Errorf("whymem spoke %d times:\n%s", count, log)
	}
}

func TestTheRankThatDiffersIsNamedOnce(t *testing.T) {
	folder := t.TempDir()
	wantOneVerdict(t, launch(t, folder, 4, "2=leak 0=large"))
	r := harness.Report(t, folder)
	wantLeakIn(t, r, 2, 4)
	if !slices.Equal(r.Findings[0].Ranks, []int{2}) || len(r.Nodes) != 1 || r.Nodes[0].UsedBytes < 330*harness.MiB {
		t.Errorf("the finding is in %v, and the nodes are %+v", r.Findings[0].Ranks, r.Nodes)
	}
	verdict := harness.Whymem(t, folder, "report").Stdout
	harness.WantText(t, verdict, "python-retained at rank.py:", "ranks 1, 3: healthy", "rank 0 on ", "its 4 ranks took")
	t.Log(verdict)

	files, _ := filepath.Glob(filepath.Join(folder, "*-rank[13].wm"))
	harness.WantText(t, harness.Whymem(t, "", append([]string{"report"}, files...)...).Stdout, "no lasting growth in 2 ranks", "no recording of ranks 0, 2")
	if result := harness.Whymem(t, "", "check", folder); result.Code != 1 {
		t.Errorf("check gave %+v", result)
	}

	whole, _ := os.ReadFile(files[0])
	if err := os.WriteFile(files[0], whole[:len(whole)*2/3], 0o600); err != nil {
		t.Fatal(err)
	}
	harness.Write(t, folder, filepath.Base(files[1]), "")
	verdict = harness.Whymem(t, folder, "report").Stdout
	harness.WantText(t, verdict, "rank 2 on ", "differs", "no recording of rank 3", "the recording of rank 1 stops without an end")
}

func TestARequeuedJobThatDiedOfSomethingElse(t *testing.T) {
	folder := t.TempDir()
	launch(t, folder, 2, "0=leak", "SLURM_JOB_ID=9")
	launch(t, folder, 2, "1=crash", "SLURM_JOB_ID=9", "SLURM_RESTART_COUNT=1")
	r := harness.Report(t, folder)
	harness.WantText(t, r.Headline, "rank 1 on ", "died first, with exit status 3", "not memory: there was", "left of")
	harness.WantText(t, strings.Join(r.Notes, "\n"), "the latest of 2 attempts")
	if len(r.Ranks) != 2 || len(r.Findings) > 0 {
		t.Errorf("the first attempt shows in %+v", r.Ranks)
	}
}

func TestARankThatWasRefusedMemoryIsNotAcquitted(t *testing.T) {
	folder := t.TempDir()
	harness.WantText(t, launch(t, folder, 2, "1=refused"), "whymem: rank 1: the job failed when a request for 64 TiB was refused")
	r := harness.Report(t, folder)
	site := harness.Finding(t, r, "over-capacity").Sites[0]
	if strings.Contains(r.Headline, "not memory") || site.Line != harness.LineOf(t, harness.Testdata("rank.py"), "table = ") {
		t.Errorf("%s, at %+v", r.Headline, site)
	}
}

func TestARankWithAFolderOfItsOwnGivesItsVerdict(t *testing.T) {
	command := harness.Command(t.TempDir(), "run", "--", harness.Python(t), harness.Testdata("rank.py"), "steps=1")
	command.Env = append(command.Env, "RANK=3", "WORLD_SIZE=4")
	harness.WantText(t, harness.Start(t, command).Wait().Stderr, "whymem: ", "next: ")
}

// bothWays runs a launcher of two ranks, of which rank 1 leaks, under one whymem and then with one for each rank.
func bothWays(t *testing.T, launcher []string, python string) {
	job := []string{python, harness.Testdata("rank.py"), "1=leak"}
	for name, words := range map[string][]string{
		"one whymem":        slices.Concat([]string{harness.Binary, "run", "--"}, launcher, job),
		"one for each rank": slices.Concat(launcher, []string{harness.Binary, "run", "--"}, job),
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.Command(words[0], words[1:]...)
			command.Dir = t.TempDir()
			result := harness.Start(t, command).Wait()
			if result.Code != 0 {
				t.Fatalf("%+v", result)
			}
			wantOneVerdict(t, result.Stderr)
			wantLeakIn(t, harness.Report(t, command.Dir), 1, 2)
			t.Log(result.Stderr)
		})
	}
}

func TestCaseTorchrun(t *testing.T) {
	python := harness.CasesPython(t)
	bothWays(t, []string{python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"}, python)
}

func TestMpirun(t *testing.T) {
	if _, err := exec.LookPath("mpirun.openmpi"); err != nil {
		t.Skip("this needs Open MPI: apt install openmpi-bin")
	}
	bothWays(t, []string{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "2"}, harness.Python(t))
}
