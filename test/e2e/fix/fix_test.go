package fix_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/trial"
	"whymem/test/harness"
)

func TestFindsTheRemedy(t *testing.T) {
	fix := start(t, []string{"--json", "--runs", "2"}, job(t, "cycles", "two words", "--token", "hunter2hunter2"))
	printed := fix.Wait()
	result := decode(t, printed)
	if !slices.Contains(result.Best, "gc") {
		t.Fatalf("the best is %v: %s", result.Best, printed.Stdout)
	}
	untreated, best := result.Trials[0], row(t, result, strings.Join(result.Best, ","))
	if len(untreated.Runs) != 2 || len(best.Runs) != 2 || best.PeakBytes > untreated.PeakBytes/2 || best.TimeRatio == nil {
		t.Errorf("untreated %+v, best %+v", untreated, best)
	}
	harness.WantText(t, printed.Stderr, "will run several times", "runs to go", "run 2 of about")
	harness.WantText(t, result.Line, "whymem run --remedy "+best.Name+" -- ", " 'two words' --token '***'")
	harness.WantText(t, fmt.Sprint(result.WithoutWhymem), "gc.collect()")
	if strings.Contains(printed.Stdout+printed.Stderr, "hunter2") || strings.Contains(printed.Stderr, "started") {
		t.Errorf("a secret or the job's output was printed: %+v", printed)
	}
	if diff := harness.Whymem(t, fix.Dir, "diff", untreated.Runs[0].Recording, best.Runs[0].Recording); diff.Code != 0 {
		t.Errorf("the recordings were not kept: %+v", diff)
	}
	verdict := harness.Whymem(t, fix.Dir, "report", untreated.Runs[0].Recording).Stdout
	harness.WantText(t, verdict, "--remedy gc", "next: whymem fix -- COMMAND ")
}

func TestPointsToTheCodeAndTriesVariants(t *testing.T) {
	printed := start(t, []string{"--runs=1", "--variant=broken=echo no such data >&2; exit 3"}, job(t, "leak")).Wait()
	line := harness.LineOf(t, harness.Testdata("job.py"), "kept.append")
	harness.WantText(t, printed.Stdout, "the code must change", fmt.Sprintf("job.py:%d", line), "kept", "fails: exit status 3", "   no such data\n")
	if printed.Code != 0 || strings.Contains(printed.Stdout, "whymem run") {
		t.Errorf("%+v", printed)
	}
}

func TestHealthyJobIsRunOnce(t *testing.T) {
	printed := start(t, []string{"--json"}, job(t, "level")).Wait()
	if result := decode(t, printed); result.Answer != trial.Healthy || len(result.Trials) != 1 || len(result.Trials[0].Runs) != 1 {
		t.Errorf("%+v", result)
	}
	// The contract is spelled out, so that renaming a Go field's tag fails a test.
	var contract struct {
		Trials []map[string]any
		Best   json.RawMessage
	}
	harness.Decode(t, printed, &contract)
	first := contract.Trials[0]
	if string(contract.Best) != "[]" || fmt.Sprint(first["remedies"]) != "[]" || first["time_ratio"] != 1.0 ||
		first["peak_bytes"] == nil || first["growth_bytes"] == nil {
		t.Errorf("%s", printed.Stdout)
	}
}

func TestForBoundsAJobThatNeverEnds(t *testing.T) {
	flags := []string{"--json", "--runs=1", "--for=4s", variant("level", job(t, "level"))}
	result := decode(t, start(t, flags, job(t, "leak"), "STEPS=-1").Wait())
	level := row(t, result, "level")
	if result.Answer != trial.UseVariant || len(result.Best) > 0 || level.Runs[0].End != trial.CutShort || level.TimeRatio == nil {
		t.Errorf("%+v", result)
	}
}

func TestARemedyUnderWhichTheJobStaysBelowItsLimit(t *testing.T) {
	flags := []string{"--runs=1", "--limit=150M", variant("level", job(t, "level"))}
	printed := start(t, flags, job(t, "leak"), "STEPS=200").Wait()
	harness.WantText(t, printed.Stdout, "your variant level works: the job finishes", "stopped at the limit", "run it like this:\n   ")
}

func TestJobsThatCannotBeJudged(t *testing.T) {
	for _, c := range []struct {
		job    []string
		code   int
		phrase string
	}{
		{[]string{"true"}, 0, "give the job more work"},
		{[]string{"sh", "-c", `printf 'bad \033[31minput\n'; exit 4`}, 1, "   bad \\x1b[31minput\n"},
		{[]string{"no-such-program"}, 127, "cannot run no-such-program"},
	} {
		printed := start(t, nil, c.job).Wait()
		if harness.WantText(t, printed.Stdout+printed.Stderr, c.phrase); printed.Code != c.code || strings.Contains(printed.Stderr, "run 2") {
			t.Errorf("%q: %+v", c.job, printed)
		}
	}
}

func TestWrongCommandLines(t *testing.T) {
	for line, phrase := range map[string]string{
		"":                                     "needs a command",
		"--runs 0 true":                        "1 or more",
		"--for 0s true":                        "above zero",
		"--limit 8 true":                       "needs a unit",
		"--load= true":                         "takes a shell line",
		"--ready true true":                    "need --load",
		"--load a --ready-timeout 0 true":      "above zero",
		"--variant python true":                "a name and a command",
		"--variant a=true --variant a=ls true": "is taken",
	} {
		printed := harness.Whymem(t, t.TempDir(), strings.Fields("fix "+line)...)
		if harness.WantText(t, printed.Stderr, phrase); printed.Code != 2 || printed.Stdout != "" {
			t.Errorf("fix %s: %+v", line, printed)
		}
	}
}
