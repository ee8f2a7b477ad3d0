package python_test

import (
	"context"
	"encoding/xml"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"whymem/test/harness"
)

const (
	// The longest module takes three minutes on an idle machine.
	suitePatience = 30 * time.Minute
	// Many of these cases race with a clock. One that differs in so many reruns does not do so by chance.
	reruns = 4
	// The exit status is compared like a case: it tells of a crash, and of threads or files that were left behind.
	exitStatus = "exit status"
)

// suite is a part of another project's tests.
type suite struct {
	// command runs the cases with these names, or else all, and writes a JUnit file.
	command   func(junit string, only []string) []string
	variables []string
	// isOffline puts it in a network of its own, which has only loopback.
	isOffline bool
	// isCensused has a censor in whymem's place, which cannot reach into such a network.
	isCensused bool
}

// outcomes maps the name of each case to how it ended, and then to what it said.
type outcomes map[string]map[string]string

func cpythonSuite(python string, arguments ...string) suite {
	return suite{command: func(junit string, only []string) []string {
		command := []string{python, "-m", "test", "--use", "none", "--fail-env-changed", "--junit-xml", junit}
		for _, name := range only {
			command = append(command, "--match", name)
		}
		return append(command, arguments...)
	}}
}

// run runs the suite to its end behind a prefix, and adds to what earlier runs found.
func (s suite) run(t *testing.T, prefix, only []string, into outcomes) {
	t.Helper()
	// Not t.TempDir, whose long name leaves no room for that of a Unix socket.
	folder, err := os.MkdirTemp("", "suite")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	log, err := os.Create(filepath.Join(folder, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	junit := filepath.Join(folder, "junit.xml")
	words := slices.Concat(prefix, s.command(junit, only))
	if s.isOffline {
		words = slices.Concat(offline(t), words)
	}
	deadline, cancel := context.WithTimeout(t.Context(), suitePatience)
	defer cancel()
	command := exec.CommandContext(deadline, words[0], words[1:]...)
	command.Dir, command.Stdout, command.Stderr = folder, log, log
	command.Env = slices.Concat(command.Environ(), s.variables, []string{"TMPDIR=" + folder})
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	_ = command.Wait() // a suite may fail, if it does so both times
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	said, _ := os.ReadFile(log.Name())
	if err := into.read(junit); err != nil {
		t.Fatalf("%q left no results (%v): %v\n%s", words, command.ProcessState, err, said)
	}
	if only == nil {
		into.add(exitStatus, strconv.Itoa(command.ProcessState.ExitCode()), string(said))
	}
}

func (s suite) runWrapped(t *testing.T, only []string, into outcomes) {
	t.Helper()
	if s.isCensused {
		censor := startCensor(t)
		if s.run(t, censor.prefix, only, into); censor.served.Load() == 0 {
			t.Fatal("no census was taken")
		}
		t.Logf("%d censuses", censor.served.Load())
		return
	}
	recording := filepath.Join(t.TempDir(), "job.wm")
	s.run(t, []string{harness.Binary, "run", "--quiet", "-o", recording, "--"}, only, into)
	wantAgent(t, recording)
}

func offline(t *testing.T) []string {
	t.Helper()
	prefix := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		prefix = append(prefix, "--map-root-user")
	}
	prefix = append(prefix, harness.Python(t), harness.Testdata("loopback.py"))
	if output, err := exec.Command(prefix[0], append(prefix[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this needs a network namespace: %v\n%s", err, output)
	}
	return prefix
}

func (o outcomes) add(name, outcome, said string) {
	if o[name] == nil {
		o[name] = map[string]string{}
	}
	o[name][outcome] = said
}

func (o outcomes) read(junit string) error {
	text, err := os.ReadFile(junit)
	if err != nil {
		return err
	}
	var file struct {
		Cases []struct {
			Class string `xml:"classname,attr"`
			Name  string `xml:"name,attr"`
			Parts []struct {
				XMLName xml.Name
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	// Some cases print control characters, which XML does not allow.
	printable := strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' {
			return ' '
		}
		return r
	}, string(text))
	if err := xml.Unmarshal([]byte(printable), &file); err != nil {
		return err
	}
	for _, one := range file.Cases {
		outcome, said := "passed", ""
		for _, part := range one.Parts {
			if kind := part.XMLName.Local; !strings.HasPrefix(kind, "system-") {
				outcome, said = kind, part.Text
			}
		}
		o.add(strings.TrimPrefix(one.Class+"."+one.Name, "."), outcome, said)
	}
	return nil
}

func (o outcomes) count(outcome string) (cases int) {
	for _, seen := range o {
		if _, found := seen[outcome]; found {
			cases++
		}
	}
	return cases
}

// differences names the cases that never ended in the same way on both sides.
func differences(bare, wrapped outcomes) (names []string) {
	all := maps.Clone(bare)
	maps.Copy(all, wrapped)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(bare[name])), func(outcome string) bool {
			_, found := wrapped[name][outcome]
			return found
		}) {
			names = append(names, name)
		}
	}
	return names
}

func (s suite) compare(t *testing.T) {
	t.Helper()
	bare, wrapped := outcomes{}, outcomes{}
	runBoth := func(only []string) {
		s.run(t, nil, only, bare)
		s.runWrapped(t, only, wrapped)
	}
	runBoth(nil)
	if bare.count("passed") == 0 {
		t.Fatalf("no case passed even without whymem: %v", bare)
	}
	t.Logf("%d cases: %d passed and %d were skipped without whymem", len(bare)-1, bare.count("passed"), bare.count("skipped"))
	for name, seen := range wrapped {
		if reason := seen["skipped"]; strings.Contains(reason, "LD_PRELOAD") {
			t.Logf("%s declines to run with any preloaded library: %s", name, reason)
			delete(bare, name)
			delete(wrapped, name)
		}
	}
	differing := differences(bare, wrapped)
	if len(differing) > 1 {
		// The differing cases account for it, and it would take a whole run to see it again.
		delete(bare, exitStatus)
		delete(wrapped, exitStatus)
		differing = differences(bare, wrapped)
	}
	for round := 0; round < reruns && len(differing) > 0; round++ {
		for _, name := range differing {
			t.Logf("running %s again: %q without whymem, %q with it", name,
				slices.Collect(maps.Keys(bare[name])), slices.Collect(maps.Keys(wrapped[name])))
		}
		if slices.Contains(differing, exitStatus) {
			differing = nil
		}
		runBoth(differing)
		differing = differences(bare, wrapped)
	}
	for _, name := range differing {
		t.Errorf("%s differs\nwithout whymem: %v\nwith whymem: %v", name, bare[name], wrapped[name])
	}
}

func TestSomeOfCPythonsOwnTests(t *testing.T) {
	t.Parallel()
	python := harness.Python(t)
	if exec.Command(python, "-c", "import test.test_gc").Run() != nil {
		t.Skipf("%s was installed without its tests", python)
	}
	for _, module := range []string{"test_gc", "test_mmap", "test_thread"} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			cpythonSuite(python, module).compare(t)
		})
	}
}
