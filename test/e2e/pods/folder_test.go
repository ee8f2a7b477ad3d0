package pods_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/record"
	"whymem/test/harness"
)

func runIn(t *testing.T, folder string, variables []string, flags ...string) harness.Result {
	t.Helper()
	command := harness.Command("", slices.Concat([]string{"run", "-q", "-o", folder}, flags, []string{"--", "true"})...)
	command.Env = append(command.Env, variables...)
	return harness.Start(t, command).Wait()
}

// inContainer makes whymem PID 1, as every start of a container does.
func inContainer(t *testing.T, folder string) *exec.Cmd {
	t.Helper()
	unshare := []string{"--pid", "--fork", "--mount-proc"}
	if output, err := exec.Command("unshare", append(unshare, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this needs a PID namespace: %v: %s", err, output)
	}
	return exec.Command("unshare", slices.Concat(unshare, []string{harness.Binary, "run", "-q", "--keep", "1", "-o", folder}, idle)...)
}

func TestAReplicaWithTheSamePIDIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	replica := harness.StartHeld(t, inContainer(t, folder))
	awaitRecordings(t, folder)
	theirs := harness.Recordings(folder)[0]
	_ = syscall.Kill(-replica.Cmd.Process.Pid, syscall.SIGSTOP) // a paused container writes nothing
	if result := harness.StartHeld(t, inContainer(t, folder)).Finish(); result.Stderr != "" || len(harness.Recordings(folder)) != 2 {
		t.Fatalf("beside a live replica: %+v, leaving %v", result, harness.Recordings(folder))
	}
	kill(replica)
	var said string
	harness.WaitFor(t, "the replica's end to be seen", func() bool {
		said += harness.StartHeld(t, inContainer(t, folder)).Finish().Stderr
		return !slices.Contains(harness.Recordings(folder), theirs)
	})
	if strings.Count(said, "unfinished") != 1 || strings.Contains(said, theirs) || len(harness.Recordings(folder)) != 1 {
		t.Errorf("after its death: %q, leaving %v", said, harness.Recordings(folder))
	}
}

// fromElsewhere makes up an unfinished recording that another machine last wrote some time ago.
func fromElsewhere(t *testing.T, folder, host string, age time.Duration) string {
	t.Helper()
	file, err := os.Create(filepath.Join(folder, "whymem-20200101-000000-"+host+"-1.wm"))
	harness.Must(t, err)
	defer file.Close()
	w := record.NewWriter(file)
	w.Add(record.Line{Header: &record.Header{Format: record.Format, Host: host, Boot: host, Locked: true}})
	harness.Must(t, w.Flush())
	harness.Must(t, os.Chtimes(file.Name(), time.Time{}, time.Now().Add(-age)))
	return file.Name()
}

func TestAnotherMachinesRecordingIsJudgedByItsSilence(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	live, quiet := fromElsewhere(t, folder, "live", 30*time.Second), fromElsewhere(t, folder, "quiet", 5*time.Minute)
	gone := fromElsewhere(t, folder, "gone", time.Hour)
	harness.WantText(t, runIn(t, folder, nil, "--keep", "1").Stderr, "begun on quiet", "1 older recording is unfinished")
	if left := harness.Recordings(folder); !slices.Contains(left, live) || !slices.Contains(left, quiet) || slices.Contains(left, gone) {
		t.Errorf("left: %v", left)
	}
}

func TestKeepDeletesOnlyOurOldestAndOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var ours []string
	for range 4 {
		runIn(t, folder, nil)
		ours = append(ours, slices.DeleteFunc(harness.Recordings(folder), func(path string) bool { return slices.Contains(ours, path) })...)
	}
	old := func(n int) string { return fmt.Sprintf("whymem-20200101-000000-host-%d.wm", n) }
	target, link := harness.Write(t, t.TempDir(), old(0), read(ours[0])), filepath.Join(folder, old(1))
	harness.Must(t, os.Symlink(target, link))
	harness.Must(t, os.Mkdir(filepath.Join(folder, old(2)), 0o700))
	harness.Must(t, syscall.Mkfifo(filepath.Join(folder, old(3)), 0o600))
	harness.Write(t, folder, old(4), "no recording")
	harness.Write(t, folder, "baseline.wm", read(ours[0]))
	if anothers := harness.Write(t, folder, old(5), read(ours[0])); os.Chown(anothers, 65534, 65534) != nil {
		harness.Must(t, os.Remove(anothers)) // only root can make one
	}
	before := harness.Recordings(folder)
	if result := runIn(t, folder, nil, "--keep", "3"); result.Code != 0 || result.Stderr != "" {
		t.Errorf("%+v", result)
	}
	deleted := slices.DeleteFunc(before, func(path string) bool { return slices.Contains(harness.Recordings(folder), path) })
	if len(deleted) != 2 || !slices.Contains(deleted, ours[0]) || !slices.Contains(deleted, ours[1]) || read(target) == "" {
		t.Errorf("of %v it deleted %v", ours, deleted)
	}
}

func TestKeepSparesTheRanksOfThisAttempt(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	for attempt := range 2 {
		for _, rank := range []string{"2", "1", "0"} {
			runIn(t, folder, []string{"WORLD_SIZE=3", "RANK=" + rank, fmt.Sprint("TORCHELASTIC_RESTART_COUNT=", attempt)}, "--keep", "1")
		}
	}
	left := harness.Recordings(folder)
	for _, path := range left {
		if header, _ := record.OpenHeader(path); len(left) != 3 || header.Environment["TORCHELASTIC_RESTART_COUNT"] != "1" {
			t.Errorf("%s is left, of %d", path, len(left))
		}
	}
	if len(left) == 0 {
		t.Error("nothing is left")
	}
}

func TestKeepNeedsAFolderAndACount(t *testing.T) {
	t.Parallel()
	harness.WantText(t, runIn(t, t.TempDir(), nil, "--keep", "0").Stderr, "1 or more")
	harness.WantText(t, runIn(t, filepath.Join(t.TempDir(), "job.wm"), nil, "--keep", "2").Stderr, "name a folder")
}
