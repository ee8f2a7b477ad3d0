// Package fix_test tries `whymem fix` as a person would: the real binary, on real jobs.
package fix_test

import (
	"path/filepath"
	"slices"
	"testing"

	"whymem/internal/analysis/trial"
	"whymem/internal/scrub"
	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// job is the command line of testdata/job.py.
func job(t *testing.T, kind string, more ...string) []string {
	return append([]string{harness.Python(t), harness.Testdata("job.py"), kind}, more...)
}

func variant(name string, command []string) string {
	return "--variant=" + name + "=" + scrub.ShellLine(command)
}

// start runs fix in a new folder.
func start(t *testing.T, flags, job []string, environment ...string) *harness.Process {
	t.Helper()
	command := harness.Command(t.TempDir(), slices.Concat([]string{"fix"}, flags, []string{"--"}, job)...)
	marks := []string{"PYTHONPATH=" + filepath.Join(harness.Root(), "python"), "PYTHONDONTWRITEBYTECODE=1"}
	command.Env = slices.Concat(command.Env, marks, environment)
	return harness.Start(t, command)
}

func decode(t *testing.T, printed harness.Result) (result trial.Result) {
	t.Helper()
	harness.Decode(t, printed, &result)
	t.Log("\n" + printed.Stderr + result.Headline)
	return result
}

func row(t *testing.T, result trial.Result, name string) trial.Row {
	t.Helper()
	at := slices.IndexFunc(result.Trials, func(row trial.Row) bool { return row.Name == name })
	if at < 0 {
		t.Fatalf("%s was not tried: %+v", name, result)
	}
	return result.Trials[at]
}
