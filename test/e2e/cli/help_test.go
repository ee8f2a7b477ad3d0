package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"whymem/test/harness"
)

func TestExplainKnowsEachCause(t *testing.T) {
	list := harness.Whymem(t, "", "explain").Stdout
	for _, cause := range strings.Fields(`python-retained gc-cycles native-retained allocator-slack file-cache fork-cow
		shared-memory thread-leak process-leak spike over-capacity unexplained`) {
		harness.WantText(t, list, cause)
		result := harness.Whymem(t, "", "explain", cause)
		if result.Code != 0 || result.Stderr != "" || !strings.HasPrefix(result.Stdout, cause) {
			t.Errorf("explain %s: %+v", cause, result)
		}
		harness.WantText(t, strings.ToLower(result.Stdout), "bad", "fixed")
	}
	harness.WantText(t, harness.Whymem(t, "", "explain", "GC_Cycles").Stdout, "gc-cycles")
	wantRefusal(t, harness.Whymem(t, "", "explain", "bloat"), 2, `"bloat" is not a cause`, "thread-leak")
}

func TestExplainTakesTheWordsThatPeopleKnow(t *testing.T) {
	for word, cause := range map[string]string{
		"fragmentation": "allocator-slack", "Heap fragmentation": "allocator-slack", "COW": "fork-cow", "copy-on-write": "fork-cow",
	} {
		harness.WantText(t, harness.Whymem(t, "", "explain", word).Stdout, cause+": ", "Fixed:")
	}
	leaks := harness.Whymem(t, "", "explain", "leak").Stdout
	harness.WantText(t, leaks, "python-retained", "native-retained", "thread-leak", "process-leak", "gpu-retained")
	if strings.Contains(leaks, "spike") {
		t.Errorf("a spike is no leak:\n%s", leaks)
	}
}

func TestDoctor(t *testing.T) {
	for python, rows := range map[string][]string{
		harness.Python(t): {`ok +probe +/.*\.so`, `ok +Python lines +Python 3\.`, `ok +limits .*the assumed 300 MiB Slurm limit`},
		"no-such-python":  {`ok +probe`, `no +Python +cannot run no-such-python; .*--python`},
		"true":            {`no +Python +true did not start as a Python does`},
	} {
		command := harness.Command("", "doctor", "--python", python)
		command.Env = append(command.Env, "SLURM_MEM_PER_NODE=300")
		result := harness.Start(t, command).Wait()
		for _, row := range rows {
			if result.Code != 0 || !regexp.MustCompile(`(?m)^`+row).MatchString(result.Stdout) {
				t.Errorf("no row %q: %+v", row, result)
			}
		}
	}
}

func TestUsage(t *testing.T) {
	harness.WantText(t, harness.Whymem(t, "").Stdout, "whymem run -- python train.py", "report", "diff", "explain", "doctor")
	harness.WantText(t, harness.Whymem(t, "", "run", "--help").Stdout, "--no-probe", "125")
	harness.WantText(t, harness.Whymem(t, "", "--version").Stdout, "whymem version ")
	wantRefusal(t, harness.Whymem(t, "", "python", "train.py"), 2, `"python"`, "whymem --help")
}
