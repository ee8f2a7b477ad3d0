package collect

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/probe"
	"whymem/test/harness"
)

func TestReservedRangesAreLeftAloneUntilTheyAreUsed(t *testing.T) {
	tables := need(probeipc.Listen())
	defer tables.Close()
	proc, reads := procfs.New("/proc"), 0
	defer proc.Close()
	proc.Open = func(path string) (procfs.File, error) {
		file, err := procfs.OpenFile(path)
		if strings.HasSuffix(path, "pagemap") {
			file = interrupted{file, func() { reads++ }}
		}
		return file, err
	}
	c := New(Options{Clock: clock.System(), Proc: proc, Tables: tables, Out: record.NewWriter(io.Discard)})
	job := exec.Command(harness.Python(t), harness.Testdata("reserves.py"))
	job.Env = probe.Environment(os.Environ(), need(probe.Install()), tables.Name)
	input := need(job.StdinPipe())
	harness.Start(t, job).Await("reserved")
	defer func() { _ = c.End(0, 0) }()
	count := func(matches func(slot) bool) int {
		need(0, c.WriteOut())
		return len(slices.DeleteFunc(slices.Clone(c.tree.byPID[job.Process.Pid].heap.slots), func(s slot) bool { return !matches(s) }))
	}

	harness.WaitFor(t, "the ranges to be set aside", func() bool { return count(func(s slot) bool { return s.isReserved }) >= 500 })
	reads = 0
	for range 2 * longestWait {
		need(0, c.WriteOut())
	}
	if one := readsFor(256 * harness.MiB); reads > 50*one {
		t.Errorf("%d reads of pagemap, where one look at one range takes %d", reads, one)
	}

	need(input.Write([]byte("\n")))
	harness.WaitFor(t, "the filled range to be measured", func() bool {
		return count(func(s slot) bool {
			return s.Kind == probeipc.Mapped && distance(s.resident, 64*harness.MiB) < 4*harness.MiB
		}) == 1
	})
}
