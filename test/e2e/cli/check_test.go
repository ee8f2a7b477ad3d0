package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestCheckHoldsAJobToItsBudgets(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check := func(code int, words string, job ...string) harness.Result {
		t.Helper()
		result := harness.Whymem(t, folder, append(strings.Fields("check "+words), job...)...)
		if result.Code != code {
			t.Errorf("check %s: got %+v, want status %d", words, result, code)
		}
		return result
	}
	sick := check(1, "-o sick.wm", script(t, "litter.py")...)
	harness.WantText(t, sick.Stderr, "whymem check: FAILED", "gc-cycles", "can kill the job", "litter.py:6")
	cured := check(0, "-o cured.wm --remedy gc,trim --max-growth 60M", script(t, "litter.py")...)
	harness.WantText(t, cured.Stderr, "whymem check: passed", "within --max-growth 60 MiB")
	if sick.Stdout != "finished\n" || cured.Stdout != sick.Stdout {
		t.Errorf("stdout is the job's, and has %q and %q", sick.Stdout, cured.Stdout)
	}

	harness.WantText(t, check(0, "sick.wm --max-peak 1G").Stdout, "within --max-peak 1 GiB", "note: gc-cycles")
	harness.WantText(t, check(1, "--max-peak 1G --max-growth 100m sick.wm").Stdout, "ok    the peak", "FAIL  the growth", "over --max-growth 100 MiB")
	harness.WantText(t, check(1, "--baseline cured.wm sick.wm").Stdout, "the baseline's", "what takes more", "litter.py:6")
	check(0, "--baseline sick.wm cured.wm")
	check(0, "--baseline cured.wm --tolerance 1G sick.wm")
	check(0, "--baseline sick.wm --tolerance 0% sick.wm")
}

func TestCheckNeverPassesWhatItCannotJudge(t *testing.T) {
	t.Parallel()
	for words, says := range map[string]string{
		"-- sleep 0.3": "too short", "--max-peak 1G -- false": "status 1", "-- no-such-program": "not found",
		"missing.wm": "missing.wm", "--baseline missing.wm -- touch started": "the baseline", "": "one recording",
		"python train.py": "-- python", "--remedy gc job.wm": "is a recording", "--max-peak 800 job.wm": "800M",
		"--tolerance 5% job.wm": "needs --baseline", "--baseline a.wm --tolerance 5 job.wm": "5%", "--": "one recording",
	} {
		folder := t.TempDir()
		result := harness.Whymem(t, folder, strings.Fields("check "+words)...)
		if _, err := os.Stat(filepath.Join(folder, "started")); result.Code != 2 || !strings.Contains(result.Stderr, says) || err == nil {
			t.Errorf("check %s: got %+v, want status 2 and %q", words, result, says)
		}
	}
}
