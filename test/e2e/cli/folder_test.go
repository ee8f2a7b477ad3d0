package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"whymem/test/harness"
)

func TestAFIFOInAFolderIsNoRecording(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	runRank := func(rank string) harness.Result {
		command := harness.Command(folder, "run", "-o", ".", "--", "sh", "-c", "exit 7")
		command.Env = append(command.Env, "RANK="+rank, "WORLD_SIZE=2")
		return harness.Start(t, command).Wait()
	}
	addFIFO := func(name string) {
		harness.Must(t, unix.Mkfifo(filepath.Join(folder, name+".wm"), 0o600))
		harness.Must(t, os.Symlink(name+".wm", filepath.Join(folder, "link-to-"+name+".wm")))
	}
	addFIFO("older")
	wantRefusal(t, harness.Whymem(t, folder, "report", "."), 1, "no recording")

	runRank("1")
	merged := runRank("0")
	if harness.WantText(t, merged.Stderr, "died first"); merged.Code != 7 {
		t.Errorf("got %+v, want the job's status 7", merged)
	}
	addFIFO("newest")
	for _, arguments := range [][]string{{"report"}, {"report", "."}, {"diff", ".", "."}} {
		if result := harness.Whymem(t, folder, arguments...); result.Code != 0 || result.Stdout == "" {
			t.Errorf("%q: got %+v", arguments, result)
		}
	}
}
