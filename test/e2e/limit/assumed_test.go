package limit_test

import (
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
)

// The job takes 313 MiB, and its summed RSS is 1.5 GiB.
func sharedTable(t *testing.T, slurmConf string) run {
	return guarded(t, "--limit auto", python(t, "shared_table.py"),
		"SLURM_JOB_ID=1", "SLURM_MEM_PER_NODE=1024", "SLURM_CONF="+harness.Write(t, t.TempDir(), "slurm.conf", slurmConf))
}

func TestALimitThatIsOnlyAssumedStopsNothing(t *testing.T) {
	for name, slurmConf := range map[string]string{"no settings": "", "only accounting": "JobAcctGatherType=jobacct_gather/linux\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := sharedTable(t, slurmConf)
			if r.Code != 0 || r.Stdout != "finished\n" || r.report.Verdict == report.Problem || strings.Count(r.Stderr, "warning: cannot see") != 1 {
				t.Fatalf("want the job to finish, with one warning; got %s and %+v", r.report.Verdict, r.Result)
			}
			harness.WantText(t, r.Stderr, "--limit 1024M", "the assumed 1 GiB Slurm limit")
			if got := r.report.Limit; got.Kind != limit.Slurm || !got.IsAssumed || got.UsedBytes < got.Bytes {
				t.Errorf("the limit is %+v, want an assumed one that the job passed", got)
			}
		})
	}
}

func TestTheSameLimitStopsTheJobWhereItIsEnforced(t *testing.T) {
	r := sharedTable(t, "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherParams=OverMemoryKill\n")
	if r.wantStopped(); r.report.Limit.IsAssumed || strings.Contains(r.Stderr, "assumed") {
		t.Errorf("the limit is %+v:\n%s", r.report.Limit, r.Stderr)
	}
}
