package system_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/diagnose"
	"whymem/test/harness"
)

// onDisk is a run of hold.c, whose program and recording are on a disk that can hang.
type onDisk struct {
	*harness.Process
	t                 *testing.T
	stdin             io.WriteCloser
	recording, toggle string
}

func startOnDisk(t *testing.T, flags ...string) *onDisk {
	t.Helper()
	wrapper, job := compile(t, "hanging_disk.c"), compile(t, "hold.c")
	disk := filepath.Dir(job)
	d := &onDisk{t: t, recording: filepath.Join(disk, "job.wm"), toggle: filepath.Join(t.TempDir(), "hangs")}
	if err := exec.Command(wrapper, disk, d.toggle, "true").Run(); err != nil {
		t.Skipf("a disk that hangs needs seccomp's notifications: %v", err)
	}
	line := append([]string{wrapper, disk, d.toggle, harness.Binary, "run", "-o", d.recording}, flags...)
	command := shell(t, `exec "$@"`, append(line, "--", job)...)
	d.stdin = holdOpen(t, command)
	d.Process = harness.Start(t, command)
	d.Await("ready")
	awaitPart(t, d.recording, holdsLine, held)
	harness.Write(t, filepath.Dir(d.toggle), filepath.Base(d.toggle), "")
	return d
}

func (d *onDisk) grow(times int) {
	_, err := io.WriteString(d.stdin, strings.Repeat("\n", times))
	must(d.t, err)
}

// Most of each case is a wait, so all start before any is awaited.
func TestDiskThatHangs(t *testing.T) {
	t.Parallel()
	forGood, guarded, forAWhile := startOnDisk(t), startOnDisk(t, "--limit", "150M"), startOnDisk(t)
	must(t, forGood.stdin.Close())
	guarded.grow(20)
	forAWhile.grow(1)

	t.Run("and comes back", func(t *testing.T) {
		harness.WaitFor(t, "word of the disk", func() bool { return strings.Contains(forAWhile.Said(), "disk does not answer") })
		must(t, os.Remove(forAWhile.toggle))
		awaitPart(t, forAWhile.recording, holdsLine, 2*held)
		must(t, forAWhile.stdin.Close())
		wantFinished(t, forAWhile.Wait())
		report := harness.Report(t, forAWhile.recording)
		if report.Job.End != diagnose.Exited || len(report.Warnings) > 0 {
			t.Errorf("the recording is not whole: %+v, %q", report.Job, report.Warnings)
		}
	})
	t.Run("for good", func(t *testing.T) {
		result := forGood.Wait()
		wantFinished(t, result)
		wantText(t, result.Stderr, "as when a disk hangs", "no verdict")
	})
	t.Run("under a limit", func(t *testing.T) {
		result := guarded.Wait()
		if result.Code != 123 {
			t.Errorf("got %+v, want the status of a job that --limit stopped", result)
		}
		wantText(t, result.Stderr, "150 MiB")
	})
}

func TestLimitGuardsOnAFullDisk(t *testing.T) {
	t.Parallel()
	const setUp = "mkdir -p disk && mount -t tmpfs -o size=64k tmpfs disk && ! cat /dev/zero >disk/filler 2>&-"
	command := harness.Unshared(t, 0, setUp, t.TempDir(), "run", "-o", "disk", "--limit", "150M", "--", compile(t, "hold.c"))
	command.Stdin = strings.NewReader(strings.Repeat("\n", 20))
	result := harness.Start(t, command).Wait()
	if result.Code != 123 {
		t.Errorf("got %+v, want the status of a job that --limit stopped", result)
	}
	wantText(t, result.Stderr, "no space left", "150 MiB")
}
