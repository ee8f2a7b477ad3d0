package system_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

// onDisk is a run of hold.c, whose program or recording is on a disk that can hang.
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
	harness.Must(d.t, err)
}

// startOnHungDisk has only the program on the disk, so that the collector is held up where it looks for a line.
func startOnHungDisk(t *testing.T) *onDisk {
	t.Helper()
	job := compile(t, "hold.c")
	command := shell(t, `exec "$@"`, compile(t, "hanging_disk.c"), filepath.Dir(job), harness.Write(t, t.TempDir(), "hangs", ""),
		harness.Binary, "run", "--limit", "150M", "--", "env", job)
	d := &onDisk{t: t, stdin: holdOpen(t, command)}
	d.Process = harness.Start(t, command)
	d.Await("a call hangs")
	return d
}

// Most of each case is a wait, so all start before any is awaited.
func TestDiskThatHangs(t *testing.T) {
	t.Parallel()
	forGood, guarded, forAWhile := startOnDisk(t), startOnDisk(t, "--limit", "150M"), startOnDisk(t)
	unreadable := startOnHungDisk(t)
	harness.Must(t, forGood.stdin.Close())
	guarded.grow(20)
	unreadable.grow(20)
	forAWhile.grow(1)

	t.Run("and comes back", func(t *testing.T) {
		harness.WaitFor(t, "word of the disk", func() bool { return strings.Contains(forAWhile.Said(), "disk does not answer") })
		harness.Must(t, os.Remove(forAWhile.toggle))
		awaitPart(t, forAWhile.recording, holdsLine, 2*held)
		harness.Must(t, forAWhile.stdin.Close())
		wantFinished(t, forAWhile.Wait())
		r := harness.Report(t, forAWhile.recording)
		if r.Job.End != report.Exited || len(r.Warnings) > 0 {
			t.Errorf("the recording is not whole: %+v, %q", r.Job, r.Warnings)
		}
	})
	t.Run("for good", func(t *testing.T) {
		result := forGood.Wait()
		wantFinished(t, result)
		harness.WantText(t, result.Stderr, "as when a disk hangs", "no verdict")
	})
	t.Run("under a limit", func(t *testing.T) {
		wantStopped(t, guarded.Process, "150 MiB")
	})
	t.Run("under the job's program", func(t *testing.T) {
		wantStopped(t, unreadable.Process, "as when a disk hangs")
	})
}

func TestLimitGuardsOnAFullDisk(t *testing.T) {
	t.Parallel()
	const setUp = "mkdir -p disk && mount -t tmpfs -o size=64k tmpfs disk && ! cat /dev/zero >disk/filler 2>&-"
	command := harness.Unshared(t, 0, setUp, t.TempDir(), "run", "-o", "disk", "--limit", "150M", "--", compile(t, "hold.c"))
	command.Stdin = strings.NewReader(strings.Repeat("\n", 20))
	wantStopped(t, harness.Start(t, command), "no space left", "150 MiB")
}

func wantStopped(t *testing.T, whymem *harness.Process, says ...string) {
	t.Helper()
	result := whymem.Wait()
	if result.Code != 123 {
		t.Errorf("got %+v, want the status of a job that --limit stopped", result)
	}
	harness.WantText(t, result.Stderr, says...)
}
