//go:build system

package system_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/limit"
	"whymem/test/harness"
	"whymem/test/system/rig"
)

const (
	groupMiB = 128
	// leak would take more than the guest has.
	leak = "grow 1000 30 0"
)

// machine is a guest whose scenarios run one after another.
type machine struct {
	*rig.Guest
	// groups is where cgroups are made, and limitFile what sets their limit.
	groups, limitFile string
	made              int
}

// outcome is what a scenario left.
type outcome struct {
	harness.Result
	report   *report.Report
	oomKills int
}

// run runs a script that records to job.wm, in a new cgroup whose folder is $group. A limit of 0 sets none.
func (m *machine) run(t *testing.T, limitMiB int, script string) outcome {
	t.Helper()
	m.made++
	setUp := fmt.Sprintf("set -e; rm -f job.wm /dev/shm/*; group=%s/job%d; mkdir $group\n", m.groups, m.made)
	if limitMiB > 0 {
		setUp += fmt.Sprintf("echo %dM >$group/%s\n", limitMiB, m.limitFile)
	}
	before := m.oomKills(t)
	o := outcome{Result: m.Run(t, setUp+"echo $$ >$group/cgroup.procs\n"+script)}
	o.oomKills = m.oomKills(t) - before
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("status %d, %d OOM kills\n%s%s", o.Code, o.oomKills, o.Stdout, o.Stderr)
		}
	})
	harness.Decode(t, m.Run(t, "whymem report --json job.wm"), &o.report)
	return o
}

// oomKills is the kernel's own count, of the cgroups' kills and the machine's.
func (m *machine) oomKills(t *testing.T) int {
	t.Helper()
	kills, err := strconv.Atoi(strings.TrimSpace(m.Run(t, "sed -n 's/^oom_kill //p' /proc/vmstat").Stdout))
	if err != nil {
		t.Fatal(err)
	}
	return kills
}

func (o outcome) wantStoppedAt(t *testing.T, kind limit.Kind) {
	t.Helper()
	if o.oomKills > 0 {
		t.Fatal("the kernel got there first")
	}
	wantStopped(t, o.Result, o.report)
	wantProblemAt(t, o.report, kind)
}

func (m *machine) testOOMKill(t *testing.T) {
	o := m.run(t, groupMiB, "whymem run -o job.wm -- "+leak)
	if o.Code != exitKilled || o.oomKills != 1 || o.report.Job.End != report.OOMKilled {
		t.Errorf("the job's end is %s, want one OOM kill", o.report.Job.End)
	}
	wantProblemAt(t, o.report, limit.Cgroup)
	wantText(t, o.Stderr, "the kernel killed", "the 128 MiB cgroup limit")
	harness.Finding(t, o.report, "native-retained")
}

func (m *machine) testGuardIsFirst(t *testing.T) {
	o := m.run(t, groupMiB, "whymem run -o job.wm --limit auto -- "+leak)
	o.wantStoppedAt(t, limit.Cgroup)
	wantPeak(t, o.report, groupMiB/3, groupMiB)
}

func TestCgroupV1(t *testing.T) {
	t.Parallel()
	guest := rig.Boot(t, 1, compile(t, "grow"))
	m := &machine{Guest: guest, groups: "/sys/fs/cgroup/memory", limitFile: "memory.limit_in_bytes"}
	t.Run("an OOM kill is named", m.testOOMKill)
	t.Run("limit auto gets there first", m.testGuardIsFirst)
}

func TestCgroupV2(t *testing.T) {
	t.Parallel()
	data, sum := writeData(t, 2*groupMiB)
	guest := rig.Boot(t, 2, compile(t, "grow"), compile(t, "read_mapped"), compile(t, "enter"), data)
	m := &machine{Guest: guest, groups: "/sys/fs/cgroup", limitFile: "memory.max"}
	t.Run("an OOM kill is named", m.testOOMKill)
	t.Run("limit auto gets there first", m.testGuardIsFirst)

	t.Run("the recording outlives a kill of the whole group", func(t *testing.T) {
		o := m.run(t, groupMiB, "echo 1 >$group/memory.oom.group; exec whymem run -o job.wm -- "+leak)
		if o.Code != exitKilled || o.oomKills < 2 || o.report.Job.End != report.Unknown {
			t.Errorf("the job's end is %s, want whymem killed with it", o.report.Job.End)
		}
		wantProblemAt(t, o.report, limit.Cgroup)
		wantText(t, o.report.Headline, "killed", "the 128 MiB cgroup limit")
		harness.Finding(t, o.report, "native-retained")
	})

	for name, flags := range map[string]string{"with the probe": "", "with nothing to shed it": "--no-probe"} {
		t.Run("limit auto lets a mapped file be reclaimed "+name, func(t *testing.T) {
			// Cached pages stay charged to whoever read them first.
			o := m.run(t, groupMiB, `echo 1 >/proc/sys/vm/drop_caches
				whymem run -o job.wm --limit auto `+flags+` -- read_mapped data.bin 1 200
				grep -q '^max [1-9]' $group/memory.events || echo 'the cgroup never met its limit'`)
			wantFinished(t, o.Result, o.report, sum)
		})
	}

	t.Run("limit auto stops a job that fills tmpfs", func(t *testing.T) {
		o := m.run(t, groupMiB, "whymem run -o job.wm --limit auto -- "+leak+" /dev/shm/spool")
		o.wantStoppedAt(t, limit.Cgroup)
		wantText(t, strings.Join(harness.Finding(t, o.report, "shared-memory").Holders, " "), "/dev/shm/spool")
	})

	t.Run("limit auto allows for a neighbour in the cgroup", func(t *testing.T) {
		const neighbourMiB = 100
		o := m.run(t, groupMiB+neighbourMiB, fmt.Sprintf(`mkfifo /dev/shm/said
			grow %d 1000 600 >/dev/shm/said &
			read grown </dev/shm/said
			whymem run -o job.wm --limit auto -- %s || status=$?
			grep -q '^State:.*sleeping' /proc/$!/status && echo 'the neighbour lives'
			exit $status`, neighbourMiB, leak))
		o.wantStoppedAt(t, limit.Cgroup)
		wantPeak(t, o.report, groupMiB/3, groupMiB)
		wantText(t, o.Stdout, "the neighbour lives")
	})

	t.Run("limit auto finds the step's cgroup as enroot mounts it", func(t *testing.T) {
		o := m.run(t, groupMiB, fmt.Sprintf(`mkdir $group/task_0 $group/task_1
			echo $$ >$group/task_1/cgroup.procs
			echo +memory >$group/cgroup.subtree_control
			export SLURM_JOB_ID=1 SLURM_MEM_PER_NODE=%d
			enter $group sh -c 'cat /proc/self/cgroup /proc/self/mountinfo; exec whymem run -o job.wm --limit auto -- %s'`, groupMiB, leak))
		o.wantStoppedAt(t, limit.Slurm)
		wantText(t, o.Stdout, "0::/\n", " /.. /sys/fs/cgroup ")
		if got := o.report.Limit; got.IsAssumed || got.Counts != limit.Unreclaimable {
			t.Errorf("the limit is %+v, want the cgroup's", got)
		}
	})

	t.Run("limit auto stops nothing at memory.high", func(t *testing.T) {
		// Above it a leak only crawls, so the job ends once the kernel has held it back.
		o := m.run(t, 2*groupMiB, fmt.Sprintf(`echo %dM >$group/memory.high
			whymem run -o job.wm --limit auto -- sh -c 'grow 1000 40 0 >/dev/null &
				until [ $(sed -n "s/^anon //p" $0/memory.stat) -ge $(cat $0/memory.high) ]; do sleep 0.1; done
				kill -KILL $!; echo done' $group`, groupMiB))
		wantFinished(t, o.Result, o.report, "done\n")
		wantProblemAt(t, o.report, limit.High)
	})

	t.Run("limit auto keeps the machine from an OOM kill", func(t *testing.T) {
		o := m.run(t, 0, "whymem run -o job.wm --limit auto -- grow 1000 50 0")
		o.wantStoppedAt(t, limit.RAM)
		wantPeak(t, o.report, rig.GuestRAM/mib/3, rig.GuestRAM/mib)
	})
}
