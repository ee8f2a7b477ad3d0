package notebook_test

import (
	"encoding/base64"
	"os"
	"regexp"
	"testing"

	"whymem/test/harness"
)

const helpers = `import time
MIB = 1 << 20
def load(count):
    rows = []
    for _ in range(count):
        rows.append(b"x" * MIB)
        time.sleep(0.025)
    return rows`

func TestTheVerdict(t *testing.T) {
	u := newUser(t)
	u.install()
	s := u.open("whymem")
	s.run(helpers)
	s.run("data = load(100)")
	want(t, s.run("%whymem").Text, "no cell shows a leak", `MiB  data -> list\[100\]`, `In\[2\] +\+10\d MiB`)

	s.run("\nhistory = []\nfor step in range(100):\n    history.append(b'<script>' * (MIB // 8))\n    time.sleep(0.025)")
	s.run("class Big:\n    def __init__(self): self.cells = b'z' * (60 * MIB)\nbig = Big()")
	s.run("big")
	shown := s.run("%whymem")
	want(t, shown.Text, `1\. python-retained, (9\d|10\d) MiB`, `at +In\[4\]:3 +history\.append`, `held +history -> list\[100\]`, "MiB  big -> Big")
	wantNo(t, shown.Text, `2\. |Out\[|ipykernel_`)
	want(t, shown.HTML, "&lt;script&gt;")
	wantNo(t, shown.HTML, "<script|<style")
	picture, _ := base64.StdEncoding.DecodeString(regexp.MustCompile(`base64,([^"]*)`).FindStringSubmatch(shown.HTML)[1])
	want(t, string(picture), `>In\[2\]<`, `>In\[4\]<`, "held now")

	s.fail("ZeroDivisionError", "del big, history\ndef fail():\n    scratch = b's' * (70 * MIB)\n    1 / 0\nfail()")
	shown = s.run("%whymem")
	want(t, shown.Text, `held +the last traceback -> frame of fail`, `held +Out\[6\] -> Big`, "%whymem --free")
	wantNo(t, shown.Text, "history ->|InteractiveShell")
	shown = s.run("%whymem --free")
	// The class itself lives on, and now and then one of its objects is sampled.
	want(t, shown.Text, "no cell shows a leak", `In\[5\] .*MiB +(0 B|\d+ KiB) .* class Big`)
	wantNo(t, shown.Text, "Big.cells|traceback")

	s.run("seen = []")
	for range 3 {
		s.run("%%time\nseen.append(b'r' * (20 * MIB))")
	}
	want(t, s.run("%whymem --full").Text, `at +In\[1[234]\]:2 +seen\.append`, `each of In\[12\], In\[13\], In\[14\] added`)
	want(t, s.run("%whymem --no").Stderr, "takes --full and --free")

	s.do("shutdown")
	want(t, u.whymem("report", u.recordings()[0]).Stdout, "the kernel held .* at its end", `held +seen -> list`)
}

func TestItBehavesAsAPlainKernel(t *testing.T) {
	u := newUser(t)
	u.install("--keep", "2")
	s := u.open("whymem")
	caught := s.order(map[string]string{"do": "run", "interrupt_at": "waiting", "code": `import signal, time
got = []
signal.signal(signal.SIGINT, lambda *_: got.append(1))
print("waiting", flush=True)
while not got: time.sleep(0.01)
time.sleep(0.3)  # a relayed one would come by now
len(got)`})
	if caught.Text != "1" || caught.Stderr != "" {
		t.Errorf("one interrupt came as %+v", caught)
	}
	for range 2 {
		before := s.pid()
		s.do("restart")
		harness.AwaitEnd(t, "the old kernel", before)
		if got := s.fail("NameError", "got"); got.Stderr != "" {
			t.Errorf("after a restart: %s", got.Stderr)
		}
	}
	if litter, _ := os.ReadDir(u.path("work")); len(litter) > 0 || len(u.recordings()) != 2 {
		t.Errorf("the notebook's folder has %v, and the recordings are %v", litter, u.recordings())
	}
	last := s.pid()
	s.do("crash")
	harness.AwaitEnd(t, "the kernel with its server", last)
}

func TestAtALimit(t *testing.T) {
	const leak = "while True:\n    kept.append(b'x' * (2 * MIB))\n    time.sleep(0.01)"
	u := newUser(t)
	u.install("--limit", "400M")
	s := u.open("whymem")
	s.run(helpers + "\nkept, precious = [], 42")
	want(t, s.fail("KeyboardInterrupt", leak).Stderr, "whymem interrupted this cell: memory had reached .* of the 400 MiB")
	shown := s.run("%whymem")
	want(t, shown.Text, `at +In\[2\]:2 +kept\.append`, `held +kept -> list`, "interrupted by whymem")
	want(t, s.run("kept.clear(); precious").Text, "^42$")
	want(t, s.fail("KeyboardInterrupt", leak).Stderr, "whymem interrupted this cell")

	s.fail("died", "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"+leak)
	s.do("restart")
	want(t, s.run("1").Stderr, `last kernel ran out of memory: .*400 MiB.*, while In\[6\] ran`, `kept\.append`)
	wantNo(t, s.run("2").Stderr, "whymem")
}

func TestAThreadThatLeaksBetweenCells(t *testing.T) {
	u := newUser(t)
	u.install("--limit", "none")
	s := u.open("whymem")
	s.run(helpers + `
import threading
backlog = []
def work():
    for count in range(10000):
        backlog.append(b"t" * MIB)
        time.sleep(0.04)
        if count == 80:
            open("enough", "w").close()
threading.Thread(target=work, daemon=True).start()`)
	harness.WaitFor(t, "the thread's growth", func() bool { _, err := os.Stat(u.path("work/enough")); return err == nil })
	want(t, s.run("%whymem").Text, `at +In\[1\]:13 +backlog\.append`, "held +backlog -> list", "grows between cells")
}

func TestRunInterruptsAnyJob(t *testing.T) {
	const job = `import time
for _ in range(2):
    kept = []
    try:
        while True:
            kept.append(b"x" * (1 << 20))
            time.sleep(0.005)
    except KeyboardInterrupt:
        print("lives")`
	u := newUser(t)
	result := u.whymem("run", "--limit", "200M", "--limit-interrupt", "--", python(t), "-c", job)
	if result.Code != 0 || result.Stdout != "lives\nlives\n" {
		t.Errorf("%+v", result)
	}
	want(t, result.Stderr, "of the 200 MiB limit; interrupted it", "note: .* whymem interrupted it")
	want(t, u.whymem("run", "--limit-interrupt", "--", "true").Stderr, "--limit-interrupt needs --limit")
}
