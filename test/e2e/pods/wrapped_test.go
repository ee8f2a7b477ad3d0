package pods_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/test/harness"
)

// image builds a SIF file from this machine's files, and returns the command that runs something in it.
func image(t *testing.T) []string {
	t.Helper()
	apptainer, root, sif := harness.Service(t, "apptainer"), t.TempDir(), filepath.Join(t.TempDir(), "job.sif")
	t.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Dir(apptainer))
	t.Setenv("APPTAINER_CONFIGDIR", t.TempDir())
	const furnish = `set -e; mkdir bin etc; touch etc/passwd etc/group; cp /bin/sh "$0" bin
		ldd bin/* | grep -o '/[^ ]*/[^ :]*' | sort -u | xargs cp --parents -L -t .
		libc=$(find . -name libc.so.6); folder=${libc%/*}
		for rest in libdl.so.2 libpthread.so.0; do cp "${folder#.}/$rest" "$folder"; done`
	command := exec.Command("sh", "-c", furnish, harness.Compile(t, harness.Testdata("grow.c"), "-g"))
	command.Dir = root
	harness.Must(t, command.Run())
	// Root would otherwise ask for every capability, and may not have them all.
	run := []string{apptainer, "exec", "--no-privs", "--no-home", sif}
	for _, words := range [][]string{{apptainer, "build", sif, root}, append(run, "/bin/sh", "-c", ":")} {
		if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Skipf("Apptainer cannot run here: %v\n%s", err, output)
		}
	}
	return run
}

func TestApptainerWrappedAndThenAsAdvised(t *testing.T) {
	job := append(image(t), "/bin/grow")
	recording, wrapped := harness.Record(t, append([]string{"--max-pause", "1s", "--"}, job...)...)
	t.Log(wrapped.Stderr)
	if !strings.HasPrefix(wrapped.Stderr, "whymem: whymem belongs inside apptainer") || strings.Contains(wrapped.Stderr, "ld.so") || wrapped.Stdout != "grown\n" {
		t.Errorf("%+v", wrapped)
	}
	harness.Finding(t, harness.Report(t, recording), "unexplained")

	harness.Must(t, os.Remove(recording))
	advised := regexp.MustCompile(`(?m)^  (.*--max-pause 1s.*)$`).FindStringSubmatch(wrapped.Stderr)
	if advised == nil {
		t.Fatal("no command was printed")
	}
	inside := harness.Start(t, exec.Command("sh", "-c", advised[1])).Wait()
	t.Log(inside.Stderr)
	if inside.Code != 0 || strings.Contains(inside.Stderr, "ld.so") {
		t.Errorf("%+v", inside)
	}
	harness.Finding(t, harness.Report(t, recording), "native-retained")
	harness.WantText(t, inside.Stderr, "remember")
}

// A client is all that whymem ever sees of these programs, so a program that waits stands for each.
func TestAJobOutOfSightIsNeverHealthy(t *testing.T) {
	client := harness.Compile(t, harness.Testdata("client.c"))
	for name, line := range map[string]string{"docker": "run --rm image job", "podman": "run image job", "srun": "-n 2 job"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := filepath.Join(t.TempDir(), name)
			harness.Must(t, os.Symlink(client, program))
			job := append([]string{"--", program}, strings.Fields(line)...)
			if name == "podman" {
				job = []string{"--", "sh", "-c", program + " " + line + "; true"}
			}
			recording, result := harness.Record(t, job...)
			if name != "podman" {
				harness.WantText(t, result.Stderr, "belongs inside "+name, "whymem run -o ", " -- job\n")
				harness.WantText(t, result.Stdout, "no probe")
			}
			harness.WantText(t, result.Stderr, "the job was not seen: "+name)
			gate := harness.Whymem(t, "", "check", "--max-peak", "1G", recording)
			if verdict := harness.Report(t, recording).Verdict; verdict != report.Inconclusive || gate.Code != 2 {
				t.Errorf("the verdict is %s, and check gives %+v", verdict, gate)
			}
		})
	}
}
