//go:build system

package system_test

import (
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

func TestSlurmAndTwoTasksOfWhichOneIsKilled(t *testing.T) {
	t.Parallel()
	node := rig.NewSlurm(t, filepath.Join(harness.Root(), "test/e2e/ranks/testdata/rank.py"))
	result := srun(t, node, "-n2 --mem=1000 --kill-on-bad-exit whymem run -- python3 rank.py 1=kill")
	r := harness.Report(t, node.Folder)
	wantText(t, r.Headline, "rank 1 on n1 died first, by SIGKILL; not memory: there was", "left of the 1000 MiB Slurm limit")
	if len(r.Ranks) != 2 || len(r.Findings) > 0 || strings.Count(result.Stderr, "whymem: ") > 1 {
		t.Errorf("got %+v and %+v", r.Ranks, r.Findings)
	}
}

// Neither task is near the limit by itself, and Slurm kills both with their whymems.
func TestSlurmAndALeakThatFillsTheNode(t *testing.T) {
	t.Parallel()
	node := rig.NewSlurm(t, filepath.Join(harness.Root(), "test/e2e/ranks/testdata/rank.py"))
	wantKilledBySlurm(t, node.Run("srun -n2 --mem=360 whymem run -- python3 rank.py 0=large 1=leak steps=600"))
	r := harness.Report(t, node.Folder)
	wantText(t, r.Headline, "rank 1 on n1 died first", "of the 360 MiB Slurm limit, which the node's ranks share")
	if finding := harness.Finding(t, r, "python-retained"); r.Verdict != report.Problem || len(finding.Ranks) != 1 || finding.Ranks[0] != 1 {
		t.Errorf("got %s with %+v", r.Verdict, finding)
	}
}
