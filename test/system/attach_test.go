//go:build system

package system_test

import (
	"fmt"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

func TestAttachSeesAnOOMKillInAnotherCgroup(t *testing.T) {
	t.Parallel()
	guest := rig.Boot(t, 2, compile(t, "grow"))
	// The job waits for the first sample, and its cgroup goes with it, as a container's does.
	result := guest.Run(t, fmt.Sprintf(`group=/sys/fs/cgroup/job; mkdir $group; echo %dM >$group/memory.max
		sh -c 'until [ -s job.wm ]; do sleep 0.1; done; exec %s' &
		job=$!
		echo $job >$group/cgroup.procs
		whymem attach -o job.wm $job &
		wait $job; rmdir $group; wait $!`, groupMiB, leak))
	var r *report.Report
	harness.Decode(t, guest.Run(t, "whymem report --json job.wm"), &r)
	if result.Code != 0 || r.Job.End != report.OOMKilled {
		t.Errorf("the job's end is %s, want an OOM kill: %+v", r.Job.End, result)
	}
	wantProblemAt(t, r, limit.Cgroup)
	wantText(t, result.Stdout, "for lack of memory", "the 128 MiB cgroup limit")
}
