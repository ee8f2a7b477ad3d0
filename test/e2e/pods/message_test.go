package pods_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestAKilledPodLeavesItsVerdictAndTheRestartTellsOfIt(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	message := harness.Write(t, t.TempDir(), "termination-log", "")
	before, _ := os.Stat(message)
	pod := harness.StartHeld(t, harness.Command("", "run", "-o", folder, "--termination-log", message, "--", harness.Python(t), harness.Testdata("leak.py")))
	harness.WaitFor(t, "the holder", func() bool { return strings.Contains(read(message), "held  KEPT") })
	kill(pod)
	t.Log(read(message))
	harness.WantText(t, read(message), "whymem at 20", "into the run", "python-retained", "leak.py:", harness.Recordings(folder)[0])
	if after, _ := os.Stat(message); !os.SameFile(before, after) {
		t.Error("the file was replaced, which a mount cannot be")
	}

	dead := harness.Recordings(folder)[0]
	restart := harness.Whymem(t, "", "run", "-q", "-o", folder, "--", "true")
	t.Log(restart.Stderr)
	harness.WantText(t, restart.Stderr, "unfinished", "python-retained", "leak.py:", "whymem report "+dead)
	if again := harness.Whymem(t, "", "run", "-q", "-o", folder, "--", "true"); again.Stderr != "" {
		t.Errorf("the next start says %q", again.Stderr)
	}
}

func TestWhatIsLeftInTheMessage(t *testing.T) {
	t.Parallel()
	const afterOurs = `until [ -s "$0" ]; do sleep 0.05; done; `
	for name, c := range map[string]struct {
		before, script string
		holds          func(string) bool
	}{
		"the job's own":       {"", afterOurs + `echo mine >"$0"`, func(s string) bool { return s == "mine\n" }},
		"the job's, appended": {"", afterOurs + `echo mine >>"$0"`, func(s string) bool { return strings.HasSuffix(s, "\nmine\n") }},
		"the job's, slowly":   {"", afterOurs + `{ sleep 0.4; echo mine; } >"$0"`, func(s string) bool { return s == "mine\n" }},
		"an earlier step's":   {"mine", "true", func(s string) bool { return s == "mine" }},
		"none, for the log":   {"", afterOurs + "exit 3", func(s string) bool { return s == "" }},
		"ours, over an earlier whymem's": {
			"whymem at noon\n" + strings.Repeat("old\n", 900) + "next: whymem report\n", "true",
			func(s string) bool { return strings.Contains(s, "when the job ended") && strings.HasSuffix(s, ".wm\n") },
		},
	} {
		message := harness.Write(t, t.TempDir(), "termination-log", c.before)
		harness.Whymem(t, t.TempDir(), "run", "--termination-log", message, "--", "sh", "-c", c.script, message)
		if !c.holds(read(message)) {
			t.Errorf("want %s, and got %q", name, read(message))
		}
	}
}

func TestAMessageFileMustExist(t *testing.T) {
	t.Parallel()
	for _, path := range []string{filepath.Join(t.TempDir(), "missing"), t.TempDir(), os.DevNull} {
		result := harness.Whymem(t, t.TempDir(), slices.Concat([]string{"run", "--termination-log", path}, idle)...)
		if harness.WantText(t, result.Stderr, "cannot keep the verdict in "+path); result.Code != 125 || result.Stdout != "" {
			t.Errorf("%+v", result)
		}
	}
}
