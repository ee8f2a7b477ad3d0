package browser_test

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/record/recordtest"
	"whymem/test/harness"
)

func recordedCases(browser context.Context, t *testing.T) {
	for name, says := range map[string][]string{
		"policy_search":   {"PROBLEM", "process-leak", "At once"},
		"lmdb_loader":     {"file-cache", "data.mdb", "mapped data files", "summed RSS", "Mapped by"},
		"orders_pandas":   {"The peak", "To lower it", "joined (DataFrame; not read again)", "Line by line", "Peak RSS"},
		"orders_history":  {"one call is too large"},
		"format1":         {"python-retained", "native-retained"},
		"leaf_classifier": {"HEALTHY", "the whole job"},
	} {
		t.Run(name, func(t *testing.T) {
			tab := open(browser, t, replayed(name))
			tab.inspect()
			tab.wantText("main", says...)
		})
	}
}

const leak = `
import time
kept = []
for _ in range(%s):
    kept.append(b"x" * 2_000_000)
    time.sleep(0.03)
`

func liveJobs(browser context.Context, t *testing.T) {
	python := harness.Python(t)
	leaking := func(rounds string) string { return strings.Replace(leak, "%s", rounds, 1) }
	jobs := []struct {
		name      string
		arguments []string
		says      []string
	}{
		{"instant", []string{"--", "true"}, []string{"INCONCLUSIVE", "exit status 0"}},
		{"no-probe", []string{"--no-probe", "--", python, "-c", leaking("110")}, []string{"without the probe", "unexplained"}},
		{"killed", []string{"--", python, "-c", leaking("110") + "import os; os.kill(os.getpid(), 9)"}, []string{"ended by SIGKILL"}},
		{"limit", []string{"--limit", "250M", "--", python, "-c", leaking("1000")}, []string{"stopped by --limit", "sent the job SIGTERM"}},
		{"marks", []string{"--", python, "-B", testdata("marks.py")}, []string{"By phase", "load", "train", "steps so far", "120 steps"}},
	}
	// The jobs mostly sleep, so they run side by side.
	folder, running := t.TempDir(), map[string]*harness.Process{}
	for _, job := range jobs {
		command := harness.Command(folder, append([]string{"run", "-o", job.name + ".wm"}, job.arguments...)...)
		command.Env = append(command.Env, "PYTHONPATH="+filepath.Join(harness.Root(), "python"))
		running[job.name] = harness.Start(t, command)
	}
	for _, job := range jobs {
		running[job.name].Wait()
	}
	for _, job := range jobs {
		t.Run(job.name, func(t *testing.T) {
			tab := open(browser, t, filepath.Join(folder, job.name+".wm"))
			tab.inspect()
			tab.wantText("main", job.says...)
		})
	}
	for name, broken := range breakings(string(read(t, filepath.Join(folder, "killed.wm")))) {
		t.Run(name, func(t *testing.T) {
			tab := open(browser, t, harness.Write(t, t.TempDir(), "job.wm", broken.content))
			tab.inspect()
			tab.wantText("main", broken.says)
		})
	}
}

type breaking struct{ content, says string }

func breakings(sound string) map[string]breaking {
	const magic = "\x28\xb5\x2f\xfd"
	second := 1 + strings.Index(sound[1:], magic)
	withinSecond, withinLast := second+2*len(magic), strings.LastIndex(sound, magic)+2*len(magic)
	return map[string]breaking{
		"cut-off":     {sound[:withinLast], "cut off or damaged"},
		"damaged":     {sound[:withinSecond] + "damage" + sound[withinSecond:], "the recording is damaged"},
		"no-header":   {sound[second:], "Timeline"},
		"first-frame": {sound[:second], "its end was not recorded"},
	}
}

func attachedJob(browser context.Context, t *testing.T) {
	folder := t.TempDir()
	job := harness.Start(t, exec.Command("sleep", "600"))
	if result := harness.Whymem(t, folder, "attach", "--for", "1s", "-o", "job.wm", strconv.Itoa(job.Process.Pid)); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	tab := open(browser, t, filepath.Join(folder, "job.wm"))
	tab.inspect()
	tab.wantText("main", "Watched for", "left running", "when it had run for")
}

func ranks(browser context.Context, t *testing.T) {
	folder := t.TempDir()
	var running []*harness.Process
	for rank, code := range []string{"import time; time.sleep(3)", strings.Replace(leak, "%s", "110", 1)} {
		command := harness.Command(folder, "run", "-o", ".", "--", harness.Python(t), "-c", code)
		command.Env = append(command.Env, "WORLD_SIZE=2", "RANK="+strconv.Itoa(rank))
		running = append(running, harness.Start(t, command))
	}
	for _, job := range running {
		job.Wait()
	}
	tab := open(browser, t, folder)
	tab.inspect()
	tab.wantText("#ranks", "rank 0", "rank 1", "python-retained")
	tab.wantText("#timeline h2", "of rank 1")
}

func testdata(name string) string {
	return filepath.Join(harness.Root(), "test/e2e/browser/testdata", name)
}

func gpus(browser context.Context, t *testing.T) {
	double := harness.FakeNVML(t, harness.GPUs(2))
	const nobodysPID = 4_900_000
	double.Stranger(0, nobodysPID, 2*harness.GiB)
	recording, _ := double.Record(nil, "--", harness.Python(t), "-B", testdata("ranks.py"))
	tab := open(browser, t, recording)
	tab.inspect()
	tab.wantText("#verdict", "gpu-stray-context", "GPU peak")
	tab.wantText("#gpus", "cuda:0", "cuda:1", "Tesla T4", "of 16 GiB", "stray context", "process 4900000", "in use by anyone")
	if charts := tab.count("#gpus .plot canvas"); charts != 2 {
		t.Errorf("two GPUs have %d charts", charts)
	}
	tab.hover("#gpus .u-over", 0.02)
	tab.wantText("#gpus .moment", "At 0")
	if tab.drag("#gpus .u-over", 0.25, 0.5); tab.text("#gpus .view") == "" || tab.text("#timeline .view") != "" {
		t.Error("a drag does not zoom the GPU's chart alone")
	}
}

func cgroupLine(browser context.Context, t *testing.T) {
	job := recordtest.Job{
		Limits: []limit.Limit{recordtest.Container}, Charged: recordtest.Rise(600, 0, 24),
		Processes: []recordtest.Process{{Blocks: []recordtest.Block{{Site: recordtest.Site{Line: 3}, MiB: recordtest.Rise(400, 0, 24)}}}},
	}
	var file bytes.Buffer
	recording, writer := job.Record(), record.NewWriter(&file)
	writer.Add(record.Line{Header: &recording.Header})
	for _, sample := range recording.Samples {
		writer.Add(record.Line{Sample: &sample})
	}
	harness.Must(t, writer.Flush())
	tab := open(browser, t, harness.Write(t, t.TempDir(), "job.wm", file.String()))
	tab.inspect()
	tab.wantText(".legend", "the cgroup's charge", "600 MiB", "1 GiB")
	drawn := tab.picture()
	evaluate[bool](tab, `[...document.querySelectorAll(".legend label")].find((label) => label.innerText.includes("charge")).click(), true`)
	if tab.settle(); tab.picture() == drawn {
		t.Error("the cgroup's line is not drawn")
	}
}

func textStaysText(browser context.Context, t *testing.T) {
	const (
		hostile = "<img src=x onerror=alert(1)>\"'&amp;<!--\x1b[31m\u202e"
		shown   = `<img src=x onerror=alert(1)>"'&amp;<!--\x1b[31m\u202e`
	)
	// A file's name cannot hold a slash, but its path can.
	folder := filepath.Join(t.TempDir(), "<", "script>")
	script := harness.Write(t, mkdir(t, folder), hostile+"\xff.py", "import runpy, sys; runpy.run_path(sys.argv[-1])")
	leaking := harness.Write(t, folder, hostile+".py", string(read(t, testdata("hostile.py"))))
	command := harness.Command(folder, "run", "-o", "job.wm", "--",
		harness.Python(t), script, "</script>"+hostile, "\xff</style>", leaking)
	command.Env = append(command.Env, "PYTHONPATH="+filepath.Join(harness.Root(), "python"), "PYTHONDONTWRITEBYTECODE=1")
	harness.Start(t, command).Wait()

	page := render(t, filepath.Join(folder, "job.wm"))
	tab := newTab(browser, t)
	tab.load(page)
	tab.inspect()
	tab.wantText("#environment", "</script><img src=x", "</style>")
	tab.wantText("#findings", shown, "# </script><script>alert(2)</script>", "Type</script>"+shown)
	tab.wantText("#timeline", "</script>"+shown)
	tab.wantText("#growth", "phase </script>"+shown, shown+"\ufffd.py")
	if tab.count("img") != 0 || tab.count("script") != 2 || tab.count("style") != 1 {
		t.Error("text from the job became an element")
	}
	if source := string(read(t, page)); strings.ContainsAny(source, "\x1b\u202e") || strings.ToValidUTF8(source, "") != source {
		t.Error("the page's source has an escape, a bidirectional override or invalid UTF-8")
	}
}
