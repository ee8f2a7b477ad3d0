package collect_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"testing"
	"time"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/capture/collect"
	"whymem/internal/capture/probeipc"
	"whymem/internal/record"
	"whymem/internal/sys/clock"
	"whymem/internal/sys/procfs"
	"whymem/probe"
	"whymem/test/harness"
)

// oldKernel shows of /proc only what Linux 3.10 has, and notes the files that were asked for.
type oldKernel struct{ opened map[string]bool }

var laterLines = regexp.MustCompile(`(?m)^(RssAnon:|RssFile:|RssShmem:|MemAvailable:|oom_kill ).*\n`)

func (k oldKernel) open(name string) (procfs.File, error) {
	base := path.Base(name)
	k.opened[base] = true
	if base == "smaps_rollup" {
		return nil, fs.ErrNotExist
	}
	file, err := procfs.OpenFile(name)
	switch {
	case err != nil:
		return nil, err
	case base == "pagemap":
		return withoutExclusiveBit{file}, nil
	case base == "status" || base == "meminfo" || base == "vmstat":
		return withoutLaterLines{file}, nil
	default:
		return file, nil
	}
}

// withoutLaterLines is for files that are read whole.
type withoutLaterLines struct{ procfs.File }

func (f withoutLaterLines) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(buffer, offset)
	return copy(buffer, laterLines.ReplaceAll(buffer[:n], nil)), err
}

type withoutExclusiveBit struct{ procfs.File }

func (f withoutExclusiveBit) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(buffer, offset)
	for top := 7; top < n; top += 8 {
		buffer[top] &^= 1 // bit 56 of a little-endian entry
	}
	return n, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// diagnoseOnOldKernel records a script with no cgroup and no memfd, and checks that the fallbacks were reached.
// The collector takes every child of this process for the job, so its tests cannot run in parallel.
func diagnoseOnOldKernel(t *testing.T, script string, fallbacks ...string) *report.Report {
	t.Helper()
	launcher := harness.Compile(t, harness.Testdata("without_memfd.c"))
	if output, err := exec.Command(launcher, "true").CombinedOutput(); err != nil {
		t.Skipf("seccomp filters are not permitted here: %s", output)
	}
	kernel, proc := oldKernel{map[string]bool{}}, procfs.New("/proc")
	proc.Open = kernel.open
	defer proc.Close()
	if readable, exclusive := proc.PagemapSupport(); !readable {
		t.Skip("this kernel has no readable pagemap, which Linux 3.10 does")
	} else if exclusive || proc.OOMKills() >= 0 {
		t.Fatal("the newer kernel shows through")
	}
	library, err := probe.Install()
	must(t, err)
	tables, err := probeipc.Listen()
	must(t, err)
	defer tables.Close()

	job := exec.CommandContext(t.Context(), launcher, harness.Python(t), script)
	job.Env, job.Stderr = probe.Environment(os.Environ(), library, tables.Name), os.Stderr
	var file bytes.Buffer
	watch(t, job, collect.Options{Clock: clock.System(), Proc: proc, Tables: tables, Out: record.NewWriter(&file), MaxPause: 2 * time.Second})
	for _, name := range fallbacks {
		if !kernel.opened[name] {
			t.Errorf("%s was never read", name)
		}
	}
	recording, err := record.Read(&file)
	must(t, err)
	return load.Report(recording, diagnose.Liveness{})
}

func watch(t *testing.T, job *exec.Cmd, options collect.Options) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	collector := collect.New(options)
	must(t, job.Start())
	must(t, collector.Begin(record.Header{Command: job.Args}, job.Process.Pid))
	ended := make(chan error, 1)
	go func() { ended <- job.Wait() }()
	for wait := time.Duration(0); ; {
		var err error
		select {
		case err = <-ended:
			must(t, err)
			must(t, collector.End(0, 0))
			return
		case <-time.After(wait):
			wait, err = collector.Tick()
			must(t, err)
		}
	}
}

// wantOnly checks a report's one finding: its cause, its line, and its size to within 15%.
func wantOnly(t *testing.T, r *report.Report, cause, script, source string, mebibytes float64) {
	t.Helper()
	finding := harness.Finding(t, r, cause)
	got := float64(finding.Bytes) / harness.MiB
	t.Logf("%s: %.1f MiB of %.0f", cause, got, mebibytes)
	if len(r.Findings) != 1 || got < 0.85*mebibytes || got > 1.15*mebibytes {
		t.Errorf("want %s of %.0f MiB alone: %+v", cause, mebibytes, r.Findings)
	}
	if line := harness.LineOf(t, script, source); len(finding.Sites) == 0 || finding.Sites[0].File != script || finding.Sites[0].Line != line {
		t.Errorf("the sites are %+v, want line %d first", finding.Sites, line)
	}
}

func TestAllocatorSlackOnLinux310(t *testing.T) {
	script := harness.Testdata("trimmed_pages.py")
	wantOnly(t, diagnoseOnOldKernel(t, script, "statm"), "allocator-slack", script, "bytearray(", 146)
}

func TestForkCopiesOnLinux310(t *testing.T) {
	script := harness.Testdata("forked_readers.py")
	wantOnly(t, diagnoseOnOldKernel(t, script, "statm", "smaps"), "fork-cow", script, "records = [", 200)
}
