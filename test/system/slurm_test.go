//go:build system

package system_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

// slurmKilled is what slurmstepd says when it enforces the allocation.
const slurmKilled = "exceeded memory limit"

func wantKilledBySlurm(t *testing.T, result harness.Result) {
	t.Helper()
	if result.Code == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, slurmKilled) {
		t.Fatal("Slurm did not kill the job")
	}
}

// srun runs a step that Slurm must have no reason to kill.
func srun(t *testing.T, node *rig.Slurm, arguments string) harness.Result {
	t.Helper()
	result := node.Run("srun " + arguments)
	if strings.Contains(result.Stderr, slurmKilled) {
		t.Fatal("Slurm killed the job")
	}
	return result
}

func reportOn(t *testing.T, node *rig.Slurm, recording string) *report.Report {
	t.Helper()
	return harness.Report(t, filepath.Join(node.Folder, recording))
}

func TestSlurmAndAMappedFile(t *testing.T) {
	t.Parallel()
	reader := compile(t, "read_mapped")
	data, sum := writeData(t, 300)

	for name, c := range map[string]struct{ readers, allocation int }{
		"one reader": {1, 200},
		// The file would fit, but Slurm counts it once for each reader.
		"two forked readers": {2, 400},
	} {
		job := fmt.Sprintf("read_mapped data.bin %d 100", c.readers)
		t.Run(name+" bare", func(t *testing.T) {
			t.Parallel()
			wantKilledBySlurm(t, rig.NewSlurm(t, reader, data).Run(fmt.Sprintf("srun --mem=%d %s", c.allocation, job)))
		})
		t.Run(name+" under limit auto", func(t *testing.T) {
			t.Parallel()
			node := rig.NewSlurm(t, reader, data)
			result := srun(t, node, fmt.Sprintf("--mem=%d whymem run -o job.wm --limit auto -- %s", c.allocation, job))
			wantFinished(t, result, reportOn(t, node, "job.wm"), strings.Repeat(sum, c.readers))
		})
	}

	t.Run("the recording outlives the kill", func(t *testing.T) {
		t.Parallel()
		node := rig.NewSlurm(t, reader, data)
		wantKilledBySlurm(t, node.Run("srun --mem=200 whymem run -o job.wm -- read_mapped data.bin 1 60"))
		r := reportOn(t, node, "job.wm")
		wantProblemAt(t, r, limit.Slurm)
		wantText(t, r.Headline, "killed", "the 200 MiB Slurm limit")
		wantText(t, strings.Join(harness.Finding(t, r, "file-cache").Holders, " "), "data.bin")
	})

	t.Run("limit auto stops a reader whose pages cannot be shed", func(t *testing.T) {
		t.Parallel()
		node := rig.NewSlurm(t, reader, data)
		result := srun(t, node, "--mem=200 whymem run -o job.wm --no-probe --limit auto -- read_mapped data.bin 1 60")
		r := reportOn(t, node, "job.wm")
		wantStopped(t, result, r)
		wantProblemAt(t, r, limit.Slurm)
		wantPeak(t, r, 100, 200)
	})

	t.Run("NoShared counts none of it against limit auto", func(t *testing.T) {
		t.Parallel()
		node := rig.NewSlurm(t, reader, data)
		node.Gather = "NoShared"
		// Without the probe nothing can be shed, so only counting as Slurm does lets the job finish.
		result := srun(t, node, "--mem=200 whymem run -o job.wm --no-probe --limit auto -- read_mapped data.bin 1 100")
		r := reportOn(t, node, "job.wm")
		wantFinished(t, result, r, sum)
		wantPeak(t, r, 200, 320)
	})
}

func TestSlurmAndALeakUnderLimitAuto(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ arguments, stdout string }{
		"a job that ends when asked": {"-- python3 train.py", "checkpoint on SIGTERM\n"},
		"a job that goes on": {
			"--limit-signal USR1 --limit-grace 1s -- python3 train.py stubborn", "checkpoint on SIGUSR1\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := rig.NewSlurm(t, harness.Testdata("train.py"))
			result := srun(t, node, "--mem=300 whymem run -o job.wm --limit auto "+c.arguments)
			r := reportOn(t, node, "job.wm")
			wantStopped(t, result, r)
			wantText(t, result.Stdout, c.stdout)
			wantProblemAt(t, r, limit.Slurm)
			wantPeak(t, r, 100, 300)
			wantText(t, strings.Join(harness.Finding(t, r, "python-retained").Holders, " "), "history")
		})
	}
}

// Each task's environment names the whole allocation, and neither task alone would reach it.
func TestSlurmTasksShareTheAllocationUnderLimitAuto(t *testing.T) {
	t.Parallel()
	const step = `-n2 --mem=400 sh -c 'exec whymem run -o $SLURM_PROCID.wm --limit auto -- %s'`

	t.Run("two readers finish", func(t *testing.T) {
		t.Parallel()
		data, sum := writeData(t, 300)
		node := rig.NewSlurm(t, compile(t, "read_mapped"), data)
		result := srun(t, node, fmt.Sprintf(step, "read_mapped data.bin 1 100"))
		for _, recording := range []string{"0.wm", "1.wm"} {
			wantFinished(t, result, reportOn(t, node, recording), sum+sum)
		}
	})

	t.Run("of two leaks one at least is stopped", func(t *testing.T) {
		t.Parallel()
		node := rig.NewSlurm(t, compile(t, "grow"))
		result := srun(t, node, fmt.Sprintf(step, "grow 280 40 3"))
		r := reportOn(t, node, "0.wm")
		if r.Job.End == report.Exited { // the other's end left it room
			r = reportOn(t, node, "1.wm")
		}
		wantStopped(t, result, r)
		wantProblemAt(t, r, limit.Slurm)
	})

	t.Run("a large task and a small one fit", func(t *testing.T) {
		t.Parallel()
		node := rig.NewSlurm(t, compile(t, "grow"))
		result := srun(t, node, fmt.Sprintf(step, "grow $((SLURM_PROCID ? 10 : 230)) 40 2"))
		for _, recording := range []string{"0.wm", "1.wm"} {
			wantFinished(t, result, reportOn(t, node, recording), "grown\ngrown\n")
		}
	})
}

func TestSlurmStepWithItsOwnMemory(t *testing.T) {
	t.Parallel()
	node := rig.NewSlurm(t, compile(t, "grow"))
	// The other step alone holds more than this one may, and is no part of its limit.
	result := node.Run(`mkfifo /tmp/said; salloc -n2 --mem=1000 sh -c '
		srun -n1 --exact --mem=500 -u grow 300 1000 600 >/tmp/said &
		read grown </tmp/said
		srun -n1 --exact --mem=200 whymem run -o job.wm --limit auto -- grow 1000 40 0'`)
	r := reportOn(t, node, "job.wm")
	wantStopped(t, result, r)
	wantText(t, r.Headline, "the 200 MiB Slurm limit")
	wantPeak(t, r, 100, 200)
}

// On both nodes SLURM_MEM_PER_NODE and SLURM_JOB_ID are the first component's.
func TestSlurmHeterogeneousJob(t *testing.T) {
	t.Parallel()
	node := rig.NewSlurm(t, compile(t, "grow"))
	node.Nodes = 2
	harness.Write(t, node.Folder, "batch", `#!/bin/sh
		srun --het-group=1 -n1 whymem run -o fits.wm --limit auto -- grow 250 200 1
		srun --het-group=1 -n2 sh -c 'exec whymem run -o $SLURM_PROCID.wm --limit auto -- grow 280 40 3'`)
	result := node.Run("sbatch --quiet --wait -o out -n1 --mem=100 : -n2 --mem=400 batch; cat out")
	if strings.Contains(result.Stdout, slurmKilled) {
		t.Fatal("Slurm killed the job")
	}
	if fits := reportOn(t, node, "fits.wm"); fits.Job.End != report.Exited || fits.Limit.Bytes != 400*mib {
		t.Errorf("a job that fits its component ended %s, under %+v", fits.Job.End, fits.Limit)
	}
	if reportOn(t, node, "0.wm").Job.End != report.StoppedAtLimit && reportOn(t, node, "1.wm").Job.End != report.StoppedAtLimit {
		t.Error("two tasks that together pass their component's limit were not stopped")
	}
}
