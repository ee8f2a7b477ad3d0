package cli_test

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"whymem/test/harness"
)

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func TestJobOutlastsAFullDisk(t *testing.T) {
	const setUp = "mkdir -p disk && mount -t tmpfs -o size=64k tmpfs disk && { cat /dev/zero >disk/filler 2>&-; test -s disk/filler; }"
	command := harness.Unshared(t, 0, setUp, t.TempDir(), append([]string{"run", "-o", "disk"}, script(t, "hold.py", "60")...)...)
	result := harness.Start(t, command).Wait()
	if result.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", result)
	}
	harness.WantText(t, result.Stdout, "finished")
	harness.WantText(t, result.Stderr, "the job is unaffected", "no space left")
}

// A limit on whymem's file size stands in for a disk that fills in mid-frame, and needs no privileges.
func TestJobOutlastsADiskThatFills(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "hold.py", "60"))
	j.ready()
	j.awaitSampleAfter(0)
	sizeNow := func() uint64 {
		info, err := os.Stat(j.recording)
		harness.Must(t, err)
		return uint64(info.Size())
	}
	room := sizeNow() + 20
	harness.Must(t, unix.Prlimit(j.Process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: room}, nil))
	harness.WaitFor(t, "the disk to fill", func() bool { return sizeNow() >= room })
	result := j.finish()
	if result.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", result)
	}
	harness.WantText(t, result.Stderr, "the recording is incomplete", "the job is unaffected")
	wantMiB(t, "the peak in what was written", j.report().PeakBytes, 57, 65)
}

// Batch systems set this limit, and a file that passes it raises SIGXFSZ.
func TestJobRunsUnderALimitOnFileSize(t *testing.T) {
	command := harness.Command(t.TempDir(), "run", "--quiet", "--", "sh", "-c", "exit 7")
	command.Path, command.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 1024 && exec "$@"`, "sh"}, command.Args...)
	if result := harness.Start(t, command).Wait(); result.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", result)
	}
}

// As in `whymem run -- job 2>&1 | head`.
func TestStatusSurvivesAnUnreadVerdict(t *testing.T) {
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	defer writer.Close()
	harness.Must(t, reader.Close())
	command := harness.Command(t.TempDir(), "run", "--", "sh", "-c", "exit 7")
	command.Stderr = writer
	if err := command.Run(); command.ProcessState.ExitCode() != 7 {
		t.Errorf("got %v, want the job's status 7", err)
	}
}

func TestJobOutlastsItsRecordingsRemoval(t *testing.T) {
	j := start(t, script(t, "hold.py", "20"))
	j.ready()
	harness.Must(t, os.Remove(j.recording))
	result := j.finish()
	if result.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", result)
	}
	harness.WantText(t, result.Stderr, "no verdict", "job.wm")
}

func TestJobKeepsItsDescriptors(t *testing.T) {
	list := []string{harness.Python(t), "-c", "import os; print(sorted(os.listdir('/proc/self/fd')))"}
	bare, err := exec.Command(list[0], list[1:]...).Output()
	harness.Must(t, err)
	if _, result := harness.Record(t, append([]string{"--"}, list...)...); result.Stdout != string(bare) {
		t.Errorf("the job has %s, and bare it has %s", result.Stdout, bare)
	}
}
