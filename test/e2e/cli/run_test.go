package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/test/harness"
)

func TestRunLeavesTheJobItsStreams(t *testing.T) {
	const input = "no newline, \x00 and \xff"
	for _, quiet := range []string{"--quiet=true", "--quiet=false"} {
		command := harness.Command(t.TempDir(), "run", quiet, "--", "sh", "-c", "cat; echo complaint >&2")
		command.Stdin = strings.NewReader(input)
		result := harness.Start(t, command).Wait()
		verdict, found := strings.CutPrefix(result.Stderr, "complaint\n")
		if result.Code != 0 || result.Stdout != input || !found {
			t.Errorf("%s: got %+v", quiet, result)
		}
		if quiet == "--quiet=false" {
			harness.WantText(t, verdict, "\nwhymem: ", "next: whymem report")
		} else if verdict != "" {
			t.Errorf("--quiet printed %q", verdict)
		}
	}
}

func TestRunMirrorsTheEnd(t *testing.T) {
	for _, c := range []struct {
		script         string
		code           int
		signal         syscall.Signal
		recordedSignal string
	}{
		{"exit 0", 0, 0, ""},
		{"exit 42", 42, 0, ""},
		{"exit 255", 255, 0, ""},
		{"kill -TERM $$", -1, syscall.SIGTERM, "SIGTERM"},
		{"kill -KILL $$", 137, 0, "SIGKILL"},
		{"ulimit -c 0; kill -SEGV $$", 139, 0, "SIGSEGV"},
	} {
		t.Run(c.script, func(t *testing.T) {
			j := start(t, []string{"--", "sh", "-c", c.script})
			if result := j.Wait(); result.Code != c.code || result.Signal != c.signal {
				t.Errorf("got %+v, want status %d and signal %d", result, c.code, c.signal)
			}
			got := j.report().Job
			exited := got.End == report.Exited && got.ExitCode != nil && *got.ExitCode == c.code
			signaled := got.End == report.Signaled && got.ExitCode == nil
			if got.Signal != c.recordedSignal || exited != (c.recordedSignal == "") || signaled == exited {
				t.Errorf("reported %+v", got)
			}
		})
	}
}

func TestRunRefusesWhatCannotStart(t *testing.T) {
	folder := t.TempDir()
	harness.Write(t, folder, "notes.txt", "not a program")
	for _, c := range []struct {
		arguments []string
		code      int
		says      string
	}{
		{nil, 125, "needs a command"},
		{[]string{"--"}, 125, "needs a command"},
		{[]string{"--loud", "--", "true"}, 125, "--loud"},
		{[]string{"--max-pause", "soon", "--", "true"}, 125, "--max-pause"},
		{[]string{"--max-pause", "-1s", "--", "true"}, 125, "negative"},
		{[]string{"--", "./notes.txt"}, 126, "notes.txt"},
		{[]string{"--", folder}, 126, folder},
		{[]string{"--", "no-such-program"}, 127, "no-such-program"},
	} {
		wantRefusal(t, harness.Whymem(t, folder, append([]string{"run"}, c.arguments...)...), c.code, c.says)
	}
	if left := harness.Recordings(folder); len(left) > 0 {
		t.Errorf("jobs that never started left %q", left)
	}
}

func TestFlagsAfterTheFirstWordAreTheJobs(t *testing.T) {
	result := harness.Whymem(t, t.TempDir(), "run", "printf", "%s|", "--quiet", "-o", "x", "--", "--help", "")
	if result.Stdout != "--quiet|-o|x|--|--help||" {
		t.Errorf("the job printed %q", result.Stdout)
	}
	harness.WantText(t, result.Stderr, "whymem: ")
}

func TestRecordingGoesOnAfterTERM(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "checkpoint.py"))
	j.Await("ready")
	harness.Must(t, j.Process.Process.Signal(syscall.SIGTERM))
	j.awaitRecording("the checkpoint's memory", func(r *record.Recording) bool { return ledger.Build(r).Total.Peak() > 80*mib })
	if result := j.finish(); result.Code != 3 {
		t.Errorf("got %+v, want the job's status 3", result)
	}
	if got := j.report().Job; got.End != report.Exited || *got.ExitCode != 3 {
		t.Errorf("reported %+v", got)
	}
}

func TestEveryKindOfChildIsRecorded(t *testing.T) {
	t.Parallel()
	j := start(t, script(t, "family.py"))
	j.awaitRecording("four processes of 20 MiB", func(r *record.Recording) bool {
		small := func(usage record.Usage) bool { return usage.Anon < 20*mib }
		return len(slices.DeleteFunc(r.Samples[len(r.Samples)-1].Processes, small)) == 4
	})
	j.awaitSampleAfter(0)
	footprint := j.report().Footprint
	for child, source := range map[string]string{"spawned": `b"s"`, "execed": `b"e"`, "forked": `b"f"`, "orphaned": `b"o"`} {
		at := slices.IndexFunc(footprint, func(part report.Part) bool { return strings.Contains(part.Name, source) })
		if at < 0 {
			t.Fatalf("the %s child's line is not in %+v", child, footprint)
		}
		wantMiB(t, "the "+child+" child's line", footprint[at].Bytes, 19, 21)
	}
	j.finish()
}

func TestExampleGivesItsVerdict(t *testing.T) {
	t.Parallel()
	example := filepath.Join(harness.Root(), "examples", "thumbnails.py")
	recording, result := harness.Record(t, "--", harness.Python(t), example)
	if result.Stdout != "made 150 thumbnails\n" || strings.Count(result.Stderr, "\n") >= 25 {
		t.Errorf("want the job's own stdout, and a verdict under 25 lines: %+v", result)
	}
	harness.WantText(t, result.Stderr, "memory grew by", "1. python-retained", "* PHOTO_BYTES", ".recent -> list[", "summed RSS", "next: whymem")
	if again := harness.Whymem(t, "", "report", recording); "\n"+again.Stdout != result.Stderr || again.Stderr != "" {
		t.Errorf("report differs from run's verdict: %+v", again)
	}
	harness.WantText(t, harness.Whymem(t, "", "report", "--full", recording).Stdout, "python-retained", "download", "main")

	r := harness.Report(t, recording)
	if r.Verdict != report.Problem || len(r.Findings) != 1 {
		t.Errorf("got %s with %+v, want a problem with one finding", r.Verdict, r.Findings)
	}
	finding := harness.Finding(t, r, "python-retained")
	wantSite(t, finding, example, "* PHOTO_BYTES")
	wantMiB(t, "the growth of 286 MiB", finding.Bytes, 230, 300)
	wantContract(t, recording, findingFields...)
}

func TestWithoutTheProbeGrowthIsUnexplained(t *testing.T) {
	t.Parallel()
	j := start(t, append([]string{"--no-probe"}, script(t, "grow.py", "140")...))
	environment, err := os.ReadFile(procPath(j.ready(), "environ"))
	if err != nil || strings.Contains(string(environment), "whymem-probe") || strings.Contains(string(environment), "WHYMEM_SOCKET") {
		t.Errorf("the job's environment names the probe (%v)", err)
	}
	harness.WantText(t, j.finish().Stderr, "1. unexplained", "--no-probe")
	r := j.report()
	finding := harness.Finding(t, r, "unexplained")
	if len(r.Findings) != 1 || len(finding.Sites) != 0 || r.UnexplainedBytes != finding.Bytes {
		t.Errorf("claims more than it saw: %d unexplained, %+v", r.UnexplainedBytes, r.Findings)
	}
	// Without the probe, a slow start of the interpreter is growth too.
	wantMiB(t, "the growth of 140 MiB", finding.Bytes, 110, 155)
}

func TestShortJobIsInconclusive(t *testing.T) {
	recording, result := harness.Record(t, "--", "true")
	if r := harness.Report(t, recording); r.Verdict != report.Inconclusive || len(r.Findings) != 0 {
		t.Errorf("got %s with %+v\n%s", r.Verdict, r.Findings, result.Stderr)
	}
	wantContract(t, recording)

	j := start(t, script(t, "hold.py", "60"))
	j.ready()
	j.awaitSampleAfter(0)
	verdict := j.finish().Stderr
	if r := j.report(); r.Job.DurationSeconds >= 2 {
		t.Skipf("this machine is so busy that the short job took %.1f s", r.Job.DurationSeconds)
	}
	harness.WantText(t, verdict, "too short to judge", "its largest parts", `model = b"m"`)
	wantContract(t, j.recording, "footprint.name:string", "footprint.bytes:integer")
}
