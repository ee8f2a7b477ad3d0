// Package pytest_test runs real pytest on the suites in testdata, with the plugin as `pip install ./python` installs it.
package pytest_test

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// suite is a folder with the tests of testdata, and an environment in which pytest finds the plugin and the binary.
type suite struct {
	t              *testing.T
	python, folder string
	environment    []string
}

func newSuite(t *testing.T) *suite {
	t.Helper()
	s := &suite{t: t, python: harness.PackagingPython(t), folder: t.TempDir()}
	if err := os.CopyFS(s.folder, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	packages := filepath.Join(t.TempDir(), "site-packages")
	install := exec.Command(s.python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", packages, "./python")
	install.Dir = harness.Root()
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("pip install ./python: %v\n%s", err, output)
	}
	s.environment = []string{"PYTHONPATH=" + packages, "PATH=" + filepath.Dir(harness.Binary), "TMPDIR=" + t.TempDir()}
	return s
}

// outcome is a test's entry in the JUnit file: its kind is "passed", "failure", "error" or "skipped".
type outcome struct{ kind, text string }

type run struct {
	harness.Result
	t        *testing.T
	outcomes map[string]outcome
}

func (s *suite) pytest(arguments ...string) run {
	s.t.Helper()
	return s.pytestUnder(nil, arguments...)
}

func (s *suite) pytestUnder(prefix []string, arguments ...string) run {
	s.t.Helper()
	junit := filepath.Join(s.t.TempDir(), "junit.xml")
	words := append(append(prefix, s.python, "-m", "pytest", "--tb=short", "--junitxml", junit), arguments...)
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env = s.folder, append(os.Environ(), s.environment...)
	r := run{Result: harness.Start(s.t, command).Wait(), t: s.t, outcomes: map[string]outcome{}}
	var parsed struct {
		Cases []struct {
			Name    string `xml:"name,attr"`
			Details []struct {
				XMLName xml.Name
				Message string `xml:"message,attr"`
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	if text, err := os.ReadFile(junit); err != nil || xml.Unmarshal(text, &parsed) != nil {
		s.t.Fatalf("pytest left no JUnit file:\n%s%s", r.Stdout, r.Stderr)
	}
	for _, test := range parsed.Cases {
		r.outcomes[test.Name] = outcome{kind: "passed"}
		for _, detail := range test.Details {
			r.outcomes[test.Name] = outcome{detail.XMLName.Local, detail.Message + "\n" + detail.Text}
		}
	}
	return r
}

func (r run) want(test, kind string, texts ...string) {
	r.t.Helper()
	got := r.outcomes[test]
	if got.kind != kind {
		r.t.Errorf("%s: got %q, want %q\n%s%s", test, got.kind, kind, r.Stdout, r.Stderr)
		return
	}
	for _, text := range texts {
		if !strings.Contains(got.text, text) {
			r.t.Errorf("%s lacks %q:\n%s", test, text, got.text)
		}
	}
}
