package heap

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/internal/capture/proctree"
	"whymem/internal/capture/stacks"
	"whymem/internal/record"
	"whymem/internal/sys/procfs"
	"whymem/probe"
	"whymem/test/harness"
)

func need[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type countedFile struct {
	procfs.File
	reads *int
}

func (f countedFile) ReadAt(buffer []byte, offset int64) (int, error) {
	*f.reads++
	return f.File.ReadAt(buffer, offset)
}

func TestReservedRangesAreLeftAloneUntilTheyAreUsed(t *testing.T) {
	tables := need(probeipc.Listen())
	defer tables.Close()
	proc, reads := procfs.New("/proc"), 0
	defer proc.Close()
	proc.Open = func(path string) (procfs.File, error) {
		file, err := procfs.OpenFile(path)
		if strings.HasSuffix(path, "pagemap") {
			file = countedFile{file, &reads}
		}
		return file, err
	}
	tree, out := proctree.New(proc, time.Now()), record.NewWriter(io.Discard)
	r := New(Reader{Tree: tree, Stacks: stacks.New(out), Out: out})
	job := exec.Command(harness.Python(t), harness.Testdata("reserves.py"))
	job.Env = probe.Environment(os.Environ(), need(probe.Install()), tables.Name)
	input := need(job.StdinPipe())
	harness.Start(t, job).Await("reserved")
	tree.Add(proc.Process(job.Process.Pid), procfs.Stat{}, nil)
	r.Sync()
	p := r.ByPID(job.Process.Pid)
	defer p.Close()
	table := tables.Accept()[0]
	need(0, table.Refresh())
	r.SetTable(p, table)
	tick := func() {
		p.Stat = need(p.Handle.Stat())
		need(0, table.Refresh())
		r.Read(p)
		if r.LayoutDrift(p) >= SmallestDrift {
			r.SurveyLayout(p)
		}
	}
	count := func(matches func(slot) bool) int {
		tick()
		return len(slices.DeleteFunc(slices.Clone(p.heap.slots), func(s slot) bool { return !matches(s) }))
	}

	harness.WaitFor(t, "the ranges to be set aside", func() bool { return count(func(s slot) bool { return s.isReserved }) >= 500 })
	reads = 0
	for range 2 * longestWait {
		tick()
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
