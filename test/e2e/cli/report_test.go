package cli_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

func packed(t *testing.T, text string) string {
	encoder, err := zstd.NewWriter(nil)
	harness.Must(t, err)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func TestReportRefusesWhatIsNoRecording(t *testing.T) {
	folder := t.TempDir()
	wantRefusal(t, harness.Whymem(t, folder, "report"), 1, "no recording", "whymem run")
	wantRefusal(t, harness.Whymem(t, folder, "report", "gone.wm"), 1, "gone.wm", "no such file")
	wantRefusal(t, harness.Whymem(t, folder, "report", "--jsno"), 2, "--jsno", "whymem report --help")

	random := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for name, c := range map[string]struct{ content, says string }{
		"empty.wm":  {"", "is empty"},
		"text.wm":   {"epoch,loss\n1,0.5\n", "is not a whymem recording"},
		"random.wm": {string(random), "is not a whymem recording"},
		"csv.zst":   {packed(t, "epoch,loss\n1,0.5\n"), "is not a whymem recording"},
		"jsonl.zst": {packed(t, `{"text":"a corpus"}`+"\n"), "is not a whymem recording"},
		"newer.wm":  {packed(t, `{"header":{"format":99,"command":"reshaped"}}`+"\n"), "upgrade whymem"},
	} {
		path := harness.Write(t, folder, name, c.content)
		for _, arguments := range [][]string{{"report", name}, {"report", "--json", name}, {"diff", name, name}} {
			wantRefusal(t, harness.Whymem(t, folder, arguments...), 1, name, c.says)
		}
		if after, _ := os.ReadFile(path); string(after) != c.content {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestReportOfAClosedRecording(t *testing.T) {
	path := harness.Write(t, openFolder(t), "theirs.wm", "")
	harness.Must(t, os.Chmod(path, 0))
	wantRefusal(t, startUnprivileged(t, harness.Command("/", "report", path)).Wait(), 1, "permission denied", "private to its owner")
}

func TestReportTakesTheNewestRecording(t *testing.T) {
	folder := t.TempDir()
	for age, name := range []string{"b-new", "c-old", "a-oldest"} {
		harness.Whymem(t, folder, "run", "-o", name+".wm", "--", "true", name)
		then := time.Now().Add(-time.Duration(age+1) * time.Hour)
		harness.Must(t, os.Chtimes(filepath.Join(folder, name+".wm"), then, then))
	}
	harness.Write(t, folder, "job.log", "newer, and no recording")
	for _, result := range []harness.Result{harness.Whymem(t, folder, "report", "--json"), harness.Whymem(t, "/", "report", "--json", folder)} {
		var r report.Report
		if harness.Decode(t, result, &r); !slices.Equal(r.Job.Command, []string{"true", "b-new"}) {
			t.Errorf("reported %q", r.Job.Command)
		}
	}
}

func TestReportReadsWhatIsLeftOfADamagedRecording(t *testing.T) {
	t.Parallel()
	recording, _ := harness.Record(t, script(t, "grow.py", "160")...)
	sound, err := os.ReadFile(recording)
	harness.Must(t, err)
	overwritten := func(at int) []byte { return slices.Concat(sound[:at], bytes.Repeat([]byte{0xa5}, 8), sound[at+8:]) }
	lastFrame := bytes.LastIndex(sound, sound[:4])
	for name, c := range map[string]struct {
		content []byte
		warning string
		end     report.Ending
	}{
		"in the middle":    {overwritten(bytes.LastIndex(sound[:lastFrame], sound[:4]) + 20), "is damaged", report.Exited},
		"in the header":    {overwritten(40), "is damaged", report.Exited},
		"at its start":     {overwritten(0), "is damaged", report.Exited},
		"cut off":          {sound[:len(sound)-5], "cut off", report.Unknown},
		"zero-filled tail": {slices.Concat(sound[:lastFrame+20], make([]byte, 4096)), "cut off", report.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			path := harness.Write(t, t.TempDir(), "damaged.wm", string(c.content))
			harness.WantText(t, harness.Whymem(t, "", "report", path).Stdout, "warning: ", c.warning, "kept.append")
			harness.WantText(t, harness.Whymem(t, "", "report", "--json", path).Stderr, "whymem: warning: ", c.warning)
			harness.WantText(t, harness.Whymem(t, "", "diff", recording, path).Stderr, "damaged.wm", c.warning)
			r := harness.Report(t, path)
			if r.Job.End != c.end {
				t.Errorf("the end is %s, want %s", r.Job.End, c.end)
			}
			wantMiB(t, "the peak", r.PeakBytes, 100, 185)
			wantContract(t, path)
		})
	}

	later := harness.Write(t, t.TempDir(), "later.wm", string(sound)+packed(t, `{"weather":{"t":1}}`+"\n"+`{"tick":{"t":0,"wind":3}}`+"\n"))
	if got, want := harness.Whymem(t, "", "report", "--json", later), harness.Whymem(t, "", "report", "--json", recording); got != want {
		t.Errorf("unknown kinds and fields changed the report: %+v", got)
	}
}
