package export_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"whymem/test/harness"
)

func folderWithRecording(t *testing.T) (folder string, recording []byte) {
	folder, recording = t.TempDir(), must(os.ReadFile(recorded("lightning_serve")))
	harness.Write(t, folder, "job.wm", string(recording))
	return folder, recording
}

func TestFormatComesFromTheFlagOrTheName(t *testing.T) {
	t.Parallel()
	folder, _ := folderWithRecording(t)
	harness.Write(t, folder, "a.csv", "an earlier export")
	for arguments, start := range map[string]string{
		"-o a.csv": "seconds,", "-o b.SVG job.wm": "<?xml", "-o c.pb.gz .": "\x1f\x8b", "-o d.txt --format CSV": "seconds,",
	} {
		words := strings.Fields(arguments)
		result := harness.Whymem(t, folder, append([]string{"export"}, words...)...)
		if written, _ := os.ReadFile(filepath.Join(folder, words[1])); result != (harness.Result{}) || !bytes.HasPrefix(written, []byte(start)) {
			t.Errorf("%s: %+v wrote %.20q", arguments, result, written)
		}
	}
	for _, output := range []string{"-", "/dev/stdout"} {
		harness.WantText(t, exported(t, "export", "--format", "csv", "-o", output, folder), "seconds,")
	}
}

func TestRefusalsNameTheCauseAndLeaveNothing(t *testing.T) {
	t.Parallel()
	folder, recording := folderWithRecording(t)
	harness.Write(t, folder, "renamed.csv", string(recording))
	if err := os.Symlink("job.wm", filepath.Join(folder, "link.svg")); err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]struct {
		code int
		says string
	}{
		"job.wm":                        {2, "needs --format"},
		"--format png":                  {2, `"png" is not a format`},
		"-o out.png":                    {2, "out.png does not tell the format"},
		"-o out.html":                   {2, "whymem report --html"},
		"-o out.pprof job.wm job.wm":    {2, "one recording"},
		"-o out.svg job.wm missing.wm":  {1, "cannot read missing.wm"},
		"-o missing/out.svg":            {1, "the folder missing does not exist"},
		"--format svg -o .":             {1, "it is a folder"},
		"--format csv -o job.wm job.wm": {1, "never overwrites"},
		"-o renamed.csv job.wm":         {1, "never overwrites"},
		"-o link.svg job.wm":            {1, "never overwrites"},
	} {
		result := harness.Whymem(t, folder, append([]string{"export"}, strings.Fields(arguments)...)...)
		if result.Code != want.code || !strings.Contains(result.Stderr, want.says) || result.Stdout != "" {
			t.Errorf("%s: %+v, want %+v", arguments, result, want)
		}
	}
	for _, entry := range must(os.ReadDir(folder)) {
		if !bytes.Equal(must(os.ReadFile(filepath.Join(folder, entry.Name()))), recording) {
			t.Errorf("%s was written", entry.Name())
		}
	}
}

func TestAFailedWriteKeepsTheEarlierFile(t *testing.T) {
	t.Parallel()
	folder, _ := folderWithRecording(t)
	earlier := harness.Write(t, folder, "out.csv", "earlier")
	command := exec.Command("sh", "-c", `trap '' XFSZ; ulimit -f 4; exec "$0" export -o out.csv`, harness.Binary)
	command.Dir = folder
	result := harness.Start(t, command).Wait()
	if result.Code != 1 || string(must(os.ReadFile(earlier))) != "earlier" || len(must(os.ReadDir(folder))) != 2 {
		t.Errorf("%+v left %v", result, must(os.ReadDir(folder)))
	}
	harness.WantText(t, result.Stderr, "cannot write out.csv: file too large")
}

func TestNoBinaryGoesToATerminal(t *testing.T) {
	t.Parallel()
	master, terminal, err := pty.Open()
	if err != nil {
		t.Skipf("no terminal can be made here: %v", err)
	}
	defer master.Close()
	defer terminal.Close()
	var said strings.Builder
	command := harness.Command("", "export", "--format", "pprof", recorded("spot_check"))
	command.Stdout, command.Stderr = terminal, &said
	if _ = command.Run(); command.ProcessState.ExitCode() != 2 {
		t.Errorf("it ended with %v", command.ProcessState)
	}
	harness.WantText(t, said.String(), "binary", "-o")
	if piped := exported(t, "export", "--format", "pprof", recorded("spot_check")); !strings.HasPrefix(piped, "\x1f\x8b") {
		t.Errorf("stdout has %.20q", piped)
	}
}
