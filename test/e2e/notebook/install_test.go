package notebook_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"whymem/test/harness"
)

func TestInstallAgainAndRemove(t *testing.T) {
	u := newUser(t)
	spec := u.path("env/share/jupyter/kernels/vision/kernel.json")
	u.install("--prefix", u.path("env"), "--name", "Vision")
	result := u.whymem("kernel", "install", "--python", python(t), "--prefix", u.path("env"), "--name", "vision", "--limit", "2G", "-o", "kept")
	want(t, result.Stderr, "whymem kernel remove --name vision --prefix ")
	written, _ := os.ReadFile(spec)
	want(t, string(written), `"2G"`, `/work/kept"`, `"vision \(whymem\)"`)
	if result := u.whymem("kernel", "remove", "--prefix", u.path("env"), "--name", "vision"); result.Code != 0 {
		t.Errorf("remove: %+v", result)
	}
	if _, err := os.Stat(filepath.Dir(spec)); err == nil {
		t.Error("the kernelspec is still there")
	}
}

func TestRefusals(t *testing.T) {
	u := newUser(t)
	const theirs = `{"argv": ["R"]}`
	spec := u.path(".local/share/jupyter/kernels/ir/kernel.json")
	if os.MkdirAll(filepath.Dir(spec), 0o755) != nil || os.WriteFile(spec, []byte(theirs), 0o644) != nil {
		t.Fatal("cannot write a kernelspec")
	}
	if output, err := exec.Command(python(t), "-m", "venv", "--without-pip", u.path("bare")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for says, words := range map[string][]string{
		"not whymem's, and is left alone; choose": {"install", "--python", python(t), "--name", "ir"},
		"not whymem's, and is left alone\n":       {"remove", "--name", "ir"},
		"there is no kernel in":                   {"remove"},
		"no working ipykernel.*pip install":       {"install", "--python", u.path("bare/bin/python")},
		"is a folder; name the interpreter":       {"install", "--python", u.path("bare")},
		"cannot run no-such-python":               {"install", "--python", "no-such-python"},
		"does not answer as Python":               {"install", "--python", "true"},
		"cannot name a kernel":                    {"install", "--name", "../up"},
		"--limit: .*or none":                      {"install", "--limit", "lots"},
		"--keep cannot be negative":               {"install", "--keep", "-1"},
	} {
		result := u.whymem(append([]string{"kernel"}, words...)...)
		if want(t, result.Stderr, says); result.Code == 0 {
			t.Errorf("%v succeeded", words)
		}
	}
	if left, _ := os.ReadFile(spec); string(left) != theirs {
		t.Errorf("another's kernelspec became %q", left)
	}
}

func TestAPlainKernelSaysHowToGetOurs(t *testing.T) {
	s := newUser(t).open("python3", "PYTHONPATH="+filepath.Join(harness.Root(), "python"), "PYTHONDONTWRITEBYTECODE=1")
	s.run("%load_ext whymem")
	want(t, s.run("%whymem").Stdout, "whymem kernel install --python /")
}
