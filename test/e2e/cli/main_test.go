// Package cli_test tries whymem's commands as a person would: the real binary, on real jobs.
package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

const mib = harness.MiB

func TestMain(m *testing.M) { harness.Main(m) }

// job is a run of whymem whose script goes on until its stdin is closed.
type job struct {
	*harness.Process
	t         *testing.T
	recording string
	stdin     io.Closer
}

// script is the command line for a job of testdata.
func script(t *testing.T, name string, arguments ...string) []string {
	return append([]string{"--", harness.Python(t), harness.Testdata(name)}, arguments...)
}

// start's arguments follow `whymem run -o FILE`.
func start(t *testing.T, arguments []string, environment ...string) *job {
	t.Helper()
	folder := t.TempDir()
	j := &job{t: t, recording: filepath.Join(folder, "job.wm")}
	command := harness.Command(folder, append([]string{"run", "-o", j.recording}, arguments...)...)
	command.Env = append(command.Env, environment...)
	j.stdin = pipeInto(t, command)
	j.Process = harness.Start(t, command)
	return j
}

// pipeInto is unlike StdinPipe in staying open after whymem has ended.
func pipeInto(t *testing.T, command *exec.Cmd) io.Closer {
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	command.Stdin = reader
	return writer
}

// ready waits for the script to say so, and returns its PID.
func (j *job) ready() int {
	j.t.Helper()
	pid, err := strconv.Atoi(j.Await("ready"))
	harness.Must(j.t, err)
	return pid
}

func (j *job) finish() harness.Result {
	j.t.Helper()
	harness.Must(j.t, j.stdin.Close())
	return j.Wait()
}

// awaitRecording waits until what has been written so far meets a condition, and returns it.
func (j *job) awaitRecording(what string, holds func(*record.Recording) bool) (recording *record.Recording) {
	j.t.Helper()
	harness.WaitFor(j.t, what, func() bool {
		recording, _ = record.Open(j.recording)
		return recording != nil && len(recording.Samples) > 0 && holds(recording)
	})
	return recording
}

// awaitSampleAfter waits for a sample that was taken some time from now, or later.
func (j *job) awaitSampleAfter(delay time.Duration) *record.Recording {
	j.t.Helper()
	due := time.Now().Add(delay)
	return j.awaitRecording("a later sample", func(r *record.Recording) bool {
		return r.Samples[len(r.Samples)-1].Time >= due.Sub(r.Header.Started).Seconds()
	})
}

func (j *job) report() *report.Report {
	j.t.Helper()
	return harness.Report(j.t, j.recording)
}

// killAll is what a scheduler does at a limit: whymem gets no chance to see the job end.
func (j *job) killAll(pid int) {
	j.t.Helper()
	harness.Must(j.t, syscall.Kill(j.Process.Process.Pid, syscall.SIGKILL))
	j.Wait()
	harness.Must(j.t, syscall.Kill(pid, syscall.SIGKILL))
	harness.AwaitEnd(j.t, "the job", pid)
}

// wantRefusal checks for one line of whymem's on stderr, and nothing else.
func wantRefusal(t *testing.T, result harness.Result, code int, parts ...string) {
	t.Helper()
	if result.Code != code || result.Stdout != "" || !strings.HasPrefix(result.Stderr, "whymem: ") || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("got %+v, want status %d and one line on stderr", result, code)
	}
	harness.WantText(t, result.Stderr, parts...)
}

func wantMiB(t *testing.T, what string, bytes, least, most int64) {
	t.Helper()
	if bytes < least*mib || bytes > most*mib {
		t.Errorf("%s is %.1f MiB, want %d to %d", what, float64(bytes)/mib, least, most)
	}
}

func wantSite(t *testing.T, finding report.Finding, path, source string) {
	t.Helper()
	if line := harness.LineOf(t, path, source); len(finding.Sites) == 0 || finding.Sites[0].File != path || finding.Sites[0].Line != line {
		t.Errorf("the sites of %s are %+v, want %s:%d first", finding.Cause, finding.Sites, path, line)
	}
}
