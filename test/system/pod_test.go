//go:build system

package system_test

import (
	"strings"
	"testing"

	"whymem/test/harness"
	"whymem/test/system/rig"
)

// The kubelet sets memory.oom.group, and mounts an empty file at /dev/termination-log.
func TestAPodThatIsKilledWhole(t *testing.T) {
	t.Parallel()
	guest := rig.Boot(t, 2, compile(t, "grow"))
	killed := guest.Run(t, `set -e; group=/sys/fs/cgroup/pod; mkdir $group volume
		echo 128M >$group/memory.max; echo 1 >$group/memory.oom.group
		touch message /dev/termination-log; mount --bind message /dev/termination-log
		echo $$ >$group/cgroup.procs; exec whymem run -o volume -- grow 1000 15 0`)
	message := guest.Run(t, "cat message").Stdout
	if t.Log(message); killed.Code != exitKilled || strings.Contains(message, "when the job ended") {
		t.Fatalf("whymem was not killed with the job: %+v", killed)
	}
	harness.WantText(t, message, "of the 128 MiB cgroup limit in use", "native-retained")
	// The kubelet too waits until the whole container is gone.
	// whymem reads the earlier recording beside the job, which therefore stays until that is reported.
	restart := guest.Run(t, `until grep -q 'populated 0' /sys/fs/cgroup/pod/cgroup.events; do sleep 0.1; done
		whymem run -q -o volume -- sh -c 'for _ in $(seq 60); do grep -q unfinished log && break; sleep 1; done' 2>log; cat log`)
	t.Log(restart.Stdout)
	harness.WantText(t, restart.Stdout, "unfinished", "most likely killed for it", "native-retained")
	if t.Failed() {
		t.Log(guest.Run(t, `ls -la volume; for file in volume/*.wm; do whymem report "$file" 2>&1; done`).Stdout)
	}
}
