package top_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// script is one of attach's jobs.
func script(t *testing.T, name string) []string {
	t.Helper()
	return []string{harness.Python(t), filepath.Join(harness.Root(), "test/e2e/attach/testdata/jobs.py"), name}
}

func run(t *testing.T, name string) *harness.Held {
	t.Helper()
	return harness.StartHeld(t, harness.Command(t.TempDir(), append([]string{"run", "-o", "job.wm", "--"}, script(t, name)...)...))
}

// top is without the variables that change what it draws.
func top(folder string, arguments ...string) *exec.Cmd {
	command := harness.Command(folder, append([]string{"top"}, arguments...)...)
	command.Env = slices.DeleteFunc(command.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"TERM", "NO_COLOR", "COLUMNS", "LINES"}, name)
	})
	return command
}

func missing(text string, parts ...string) []string {
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return strings.Contains(text, part) })
}

func fits(lines []string, width, height int) bool {
	return len(lines) > 0 && len(lines) <= height && !slices.ContainsFunc(lines, func(line string) bool { return utf8.RuneCountInString(line) > width })
}

func TestALeakIsFollowedThroughAResizeToItsEnd(t *testing.T) {
	t.Parallel()
	j := run(t, "leak")
	term := open(t, top(j.Dir), 80, 24)
	lines := term.await("running for", "memory grows by", "too early", "live objects", j.PIDs[0], "python-retained", "kept.append", "q quits")
	if !fits(lines, 80, 24) || !colour.MatchString(term.written()) {
		t.Errorf("want 80x24, in colour:\n%s", strings.Join(lines, "\n"))
	}
	term.resize(40, 8)
	harness.WaitFor(t, "a small frame", func() bool { return fits(term.screen(), 40, 8) })
	term.resize(100, 30)
	j.Input.Close()
	harness.WantText(t, term.awaitExit("whymem report job.wm"), "ended: exit status 0", "jobs.py leak")
}

func TestEachWayOfQuittingRestoresTheTerminalAndSparesTheJob(t *testing.T) {
	t.Parallel()
	words := script(t, "level")
	j := harness.StartHeld(t, exec.Command(words[0], words[1:]...))
	for name, quit := range map[string]func(*terminal){
		"q":       func(term *terminal) { _, _ = term.master.WriteString("q") },
		"Ctrl-C":  func(term *terminal) { _, _ = term.master.WriteString("\x03") },
		"SIGTERM": func(term *terminal) { _ = term.command.Process.Signal(syscall.SIGTERM) },
		"SIGQUIT": func(term *terminal) { _ = term.command.Process.Signal(syscall.SIGQUIT) },
	} {
		t.Run(name, func(t *testing.T) {
			command := top(t.TempDir(), j.PIDs[0])
			command.Env = append(command.Env, "NO_COLOR=1", "TMPDIR="+command.Dir)
			term := open(t, command, 80, 24)
			term.await("watched for", "heap, not split", j.PIDs[0])
			quit(term)
			term.awaitExit("")
			if left, _ := os.ReadDir(command.Dir); len(left) > 0 || colour.MatchString(term.written()) {
				t.Errorf("want no file and no colour; got %v and %q", left, term.written())
			}
		})
	}
	j.Input.Close()
	if ended := j.Wait(); ended.Code != 0 || strings.Contains(ended.Stdout, "signal") {
		t.Errorf("the job was disturbed: %+v", ended)
	}
}

func TestAPIDUnderRunIsShownFromItsRecordingUntilTheRecorderIsKilled(t *testing.T) {
	t.Parallel()
	j := run(t, "level")
	term := open(t, top(t.TempDir(), j.PIDs[0]), 200, 40)
	term.await("running for", filepath.Join(j.Dir, "job.wm"), "live objects")
	_ = j.Cmd.Process.Kill()
	harness.WantText(t, term.awaitExit("whymem report"), "the recording ended", "whymem was killed, and the job runs on")
}

func TestWithoutATerminalFramesArePlain(t *testing.T) {
	t.Parallel()
	j := run(t, "level")
	log := harness.Start(t, top("", "--interval", "0.2", j.Dir))
	log.Await("      now")
	watch := top(j.Dir)
	watch.Env = append(watch.Env, "COLUMNS=60", "LINES=14")
	if one := harness.Start(t, watch).Wait(); !fits(strings.Split(one.Stdout, "\n"), 60, 12) || strings.Count(one.Stdout, "running for") != 1 {
		t.Errorf("want one frame that fits under watch's title: %+v", one)
	}
	head := exec.Command("sh", "-c", `"$0" top --interval 0.1 "$1" | head -n 1`, harness.Binary, j.Dir)
	if cut := harness.Start(t, head).Wait(); cut.Stderr != "" || !strings.Contains(cut.Stdout, "running for") {
		t.Errorf("want a quiet end when the reader goes: %+v", cut)
	}
	j.Input.Close()
	frames := log.Wait()
	harness.WantText(t, frames.Stdout, "running for", "ended: exit status 0")
	if frames.Code != 0 || strings.Contains(frames.Stdout, "\x1b") {
		t.Errorf("want plain text: %+v", frames)
	}
}

func TestGPUsAreShown(t *testing.T) {
	t.Parallel()
	driver, words := harness.FakeNVML(t, harness.GPUs(2)), script(t, "gpu")
	command := exec.Command(words[0], words[1:]...)
	command.Env = driver.Command("").Env
	j := harness.StartHeld(t, command)
	viewer := top(t.TempDir(), j.PIDs[0])
	viewer.Env = append(viewer.Env, driver.Environment()...)
	term := open(t, viewer, 80, 24)
	term.await("cuda:0", "3 GiB of 16 GiB")
	j.Input.Close()
	harness.WantText(t, term.awaitExit("watched from outside"), "ended, status unknown", "3 GiB of 16 GiB")
}

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	harness.Write(t, folder, "notes.txt", "some text\n")
	for arguments, says := range map[string]string{
		"": "no recording", "gone.wm": "cannot read gone.wm", "notes.txt": "is not a whymem recording", "5000000": "no process 5000000",
		"a b": "one recording or PID", "--interval 0": "100ms or more", "--once --interval 1": "exclude each other",
	} {
		if result := harness.Start(t, top(folder, strings.Fields(arguments)...)).Wait(); result.Code == 0 || !strings.Contains(result.Stderr, says) {
			t.Errorf("top %s: want %q, got %+v", arguments, says, result)
		}
	}
}
