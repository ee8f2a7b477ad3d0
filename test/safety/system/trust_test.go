package system_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"whymem/test/harness"
)

func TestJobNeverLoadsAChangedProbe(t *testing.T) {
	t.Parallel()
	embedded, err := os.ReadFile(filepath.Join(harness.Root(), "probe", "bin", "probe-"+runtime.GOARCH+".so"))
	harness.Must(t, err)
	// The first job overwrites the start of a copy of its own, and the second prints the one that it was given.
	const tamper = `"$0" run -q -- sh -c 'cp "$LD_PRELOAD" new && printf JUNK | dd of=new conv=notrunc status=none && exec mv new "$LD_PRELOAD"'`
	folder := t.TempDir()
	setUp := "mount -t tmpfs tmpfs /var/tmp && " + strings.Replace(tamper, "$0", harness.Binary, 1)
	command := harness.Unshared(t, 0, setUp, folder, "run", "-q", "--", "sh", "-c", `cat "$LD_PRELOAD"`)
	if result := harness.Start(t, command).Wait(); !bytes.Equal([]byte(result.Stdout), embedded) || result.Stderr != "" {
		t.Errorf("the job was given %d bytes that begin with %.4q; stderr: %s", len(result.Stdout), result.Stdout, result.Stderr)
	}
}

// watched is a run of hold.c whose table whymem has.
type watched struct {
	*harness.Process
	stdin       io.WriteCloser
	recording   string
	whymem, job int
}

// startWatched runs hold.c twice in a row, under a shell that stays until it is killed.
func startWatched(t *testing.T) *watched {
	t.Helper()
	w := &watched{recording: filepath.Join(t.TempDir(), "job.wm")}
	script := `"$0"; echo first $?; "$0" </dev/null >&-; echo second $?; exec sleep 600`
	command := shell(t, `exec "$@"`, underWhymem(w.recording, "sh", "-c", script, compile(t, "hold.c"))...)
	w.stdin = holdOpen(t, command)
	w.Process = harness.Start(t, command)
	job, err := strconv.Atoi(w.Await("ready"))
	harness.Must(t, err)
	w.whymem, w.job = command.Process.Pid, job
	awaitPart(t, w.recording, holdsLine, held)
	return w
}

// tablesOf lists a process's descriptors that lead to a table.
func tablesOf(pid int) (descriptors []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, "whymem-table") {
			descriptors = append(descriptors, link)
		}
	}
	return descriptors
}

// A file without a name is freed with its last descriptor or mapping, so no kill of the job or of whymem can leave it.
func TestTableHasNoNameAndIsDroppedWithAKilledProcess(t *testing.T) {
	t.Parallel()
	w := startWatched(t)
	tables := tablesOf(w.whymem)
	if len(tables) != 1 || len(tablesOf(w.job)) > 0 {
		t.Fatalf("whymem holds %q and the job %q, want one and none", tables, tablesOf(w.job))
	}
	var status syscall.Stat_t
	if harness.Must(t, syscall.Stat(tables[0], &status)); status.Nlink != 0 {
		t.Errorf("the table has %d names", status.Nlink)
	}
	harness.Must(t, syscall.Kill(w.job, syscall.SIGKILL))
	w.Await("second")
	harness.WaitFor(t, "whymem to let go of the tables", func() bool { return len(tablesOf(w.whymem)) == 0 })
}

func TestAnotherUserCanReadNeitherTableNorRecording(t *testing.T) {
	t.Parallel()
	w := startWatched(t)
	read := func(path string) error {
		const nobody = 65534
		command := exec.Command("head", "-c1", path)
		command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return command.Run()
	}
	if err := read("/dev/zero"); err != nil {
		t.Skipf("cannot run as another user here: %v", err)
	}
	if read(tablesOf(w.whymem)[0]) == nil {
		t.Error("another user can read the table")
	}
	if info, err := os.Stat(w.recording); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the recording is %v (%v)", info, err)
	}
}

func TestJobGoesOnWithoutWhymem(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startWatched(t)
			harness.Must(t, syscall.Kill(w.whymem, signal))
			_, err := io.WriteString(w.stdin, "\n")
			harness.Must(t, err)
			harness.Must(t, w.stdin.Close())
			if first, second := w.Await("first"), w.Await("second"); first != "7" || second != "7" || w.Said() != "" {
				t.Errorf("a process that had a table ended with %s, and a new one with %s; stderr: %s", first, second, w.Said())
			}
		})
	}
}

// The board is the one thing that whymem shares with a job by a number, which other users can see.
func TestBoardIsPrivateAndGoneAfterAKillOfBoth(t *testing.T) {
	t.Parallel()
	command := harness.Command(t.TempDir(), "run", "--limit", "1G", "--", compile(t, "hold.c"))
	holdOpen(t, command)
	process := harness.Start(t, command)
	process.Await("ready")
	modes := func() (found []string) {
		const mode, creator = 2, 4
		segments, _ := os.ReadFile("/proc/sysvipc/shm")
		for line := range strings.Lines(string(segments)) {
			if fields := strings.Fields(line); fields[creator] == strconv.Itoa(command.Process.Pid) {
				found = append(found, fields[mode])
			}
		}
		return found
	}
	if _, err := os.Stat("/proc/sysvipc/shm"); err != nil {
		t.Skipf("this kernel lists no segments: %v", err)
	}
	if found := modes(); len(found) != 1 || !strings.HasSuffix(found[0], "600") {
		t.Errorf("whymem's segments have the modes %q, want one that is private", found)
	}
	harness.Must(t, syscall.Kill(-command.Process.Pid, syscall.SIGKILL))
	harness.WaitFor(t, "the board to go", func() bool { return len(modes()) == 0 })
}
