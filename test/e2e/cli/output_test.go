package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestWhereTheRecordingGoes(t *testing.T) {
	for name, c := range map[string]struct {
		flags   []string
		pattern string
	}{
		"by default":     {nil, "whymem-*.wm"},
		"a file":         {[]string{"-o", "out/first"}, "out/first"},
		"a folder":       {[]string{"-o", "out"}, "out/whymem-*.wm"},
		"with its slash": {[]string{"--output", "out/"}, "out/whymem-*.wm"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			harness.Must(t, os.Mkdir(filepath.Join(folder, "out"), 0o755))
			result := harness.Whymem(t, folder, append(append([]string{"run"}, c.flags...), "--", "true")...)
			paths, _ := filepath.Glob(filepath.Join(folder, c.pattern))
			if result.Code != 0 || len(paths) != 1 {
				t.Fatalf("%s matches %q: %+v", c.pattern, paths, result)
			}
			harness.WantText(t, result.Stderr, filepath.Base(paths[0]))
			if info, err := os.Stat(paths[0]); err != nil || info.Mode() != 0o600 {
				t.Errorf("the recording is %v (%v), want mode 0600", info, err)
			}
		})
	}
}

func TestBadOutputStopsBeforeTheJob(t *testing.T) {
	folder := t.TempDir()
	precious := harness.Write(t, folder, "results.csv", "a week of work")
	harness.Must(t, os.Symlink("elsewhere", filepath.Join(folder, "dangling")))
	for output, says := range map[string]string{
		"results.csv":        "never overwrites",
		"dangling":           "never overwrites",
		"missing/job.wm":     "the folder missing does not exist",
		"missing/":           "the folder missing does not exist",
		"results.csv/job.wm": "not a directory",
	} {
		wantRefusal(t, harness.Whymem(t, folder, "run", "-o", output, "--", "echo", "started"), 125, output, says)
	}
	text, _ := os.ReadFile(precious)
	if entries, _ := os.ReadDir(folder); string(text) != "a week of work" || len(entries) != 2 {
		t.Errorf("the folder now has %v, and the file %q", entries, text)
	}
}

func TestUnwritableFolder(t *testing.T) {
	closed, temporary := openFolder(t), openFolder(t)
	harness.Must(t, os.Chmod(closed, 0o555))
	run := func(arguments ...string) harness.Result {
		command := harness.Command(closed, arguments...)
		command.Env = append(command.Env, "TMPDIR="+temporary)
		return startUnprivileged(t, command).Wait()
	}
	wantRefusal(t, run("run", "-o", "job.wm", "--", "echo", "started"), 125, "job.wm", "permission denied", "give -o another place")
	wantRefusal(t, run("run", "-o", closed, "--", "echo", "started"), 125, closed, "permission denied")

	result := run("run", "--", "echo", "started")
	if paths := harness.Recordings(temporary); result.Code != 0 || result.Stdout != "started\n" || len(paths) != 1 {
		t.Fatalf("without -o, want the job run and recorded elsewhere: %q, %+v", paths, result)
	}
	harness.WantText(t, result.Stderr, "cannot write here", temporary)
}

func TestRecordingHoldsNoSecret(t *testing.T) {
	t.Parallel()
	source := harness.Write(t, t.TempDir(), "serve.py", `import subprocess, sys
model = b"m" * 30_000_000; client = dict(password="hidden-in-source")
table = b"t" * 30_000_000; url = "postgres://ana:hidden-in-url@db/sales"
index = b"i" * 30_000_000; store = dict(key="hidden0123456789abcdef")
subprocess.run(["sh", "-c", "echo ready; cat; :", "child", "--token=hidden-in-child"])
`)
	j := start(t, []string{"--", harness.Python(t), source, "--api-key", "hidden-in-flag", "--epochs", "3"},
		"HF_TOKEN=hidden-in-environment", "PLAIN=hidden-as-irrelevant", "MALLOC_ARENA_MAX=3")
	j.Await("ready")
	j.awaitSampleAfter(0)
	verdict := j.finish().Stderr

	text := harness.Unpacked(t, j.recording)
	for line := range strings.Lines(string(text) + verdict) {
		if strings.Contains(line, "hidden") {
			t.Errorf("a secret is in: %s", line)
		}
	}
	harness.WantText(t, string(text), `"--api-key","***","--epochs","3"`, "--token=***", `password=\"***\"`, "ana:***@db", `key=\"***\"`, `"MALLOC_ARENA_MAX":"3"`)
}

func TestTerminalEscapesStayText(t *testing.T) {
	t.Parallel()
	const escape = "\x1b[2J\x07\u009b\r"
	folder := t.TempDir()
	source := harness.Write(t, folder, "job"+escape+".py", "import sys\nmodel = b'm' * 30_000_000  # \x1b[2J\nprint('ready', flush=True)\nsys.stdin.read()\n")
	j := start(t, []string{"--", harness.Python(t), source, escape}, "MALLOC_NOTE="+escape)
	j.Await("ready")
	j.awaitSampleAfter(0)
	results := map[string]harness.Result{"run": j.finish()}
	recording := filepath.Join(folder, escape+".wm")
	harness.Must(t, os.Rename(j.recording, recording))
	plain, _ := harness.Record(t, "--", "true")
	for name, arguments := range map[string][]string{
		"report": {"report", recording}, "full": {"report", "--full", recording}, "json": {"report", "--json", recording},
		"diff": {"diff", plain, recording}, "no recording": {"report", escape}, "no program": {"run", "--", escape},
		"no cause": {"explain", escape}, "no command": {escape}, "no python": {"doctor", "--python", escape},
	} {
		results[name] = harness.Whymem(t, folder, arguments...)
	}
	for name, result := range results {
		if text := result.Stdout + result.Stderr; strings.ContainsAny(text, "\x1b\x07\u009b\r") || !strings.Contains(text, "[2J") {
			t.Errorf("%s: want the escape shown as text: %q", name, text)
		}
	}
	if command := harness.Report(t, recording).Job.Command; command[len(command)-1] != escape {
		t.Errorf("the JSON decodes to %q", command)
	}
}
