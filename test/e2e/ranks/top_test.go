package ranks_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"whymem/test/harness"
)

func topOf(t *testing.T, arguments ...string) string {
	t.Helper()
	command := harness.Command("", append([]string{"top"}, arguments...)...)
	command.Env = append(command.Env, "COLUMNS=500")
	result := harness.Start(t, command).Wait()
	if result.Code != 0 {
		t.Fatalf("top gave %+v", result)
	}
	return result.Stdout
}

func TestTopGivesReportsVerdictOfAFolder(t *testing.T) {
	folder := writeRanks(t, 8)
	harness.Write(t, folder, "notes.wm", "some text\n")
	r := harness.Report(t, folder)
	harness.WantText(t, r.Headline, "rank 5 on n0 differs")
	harness.WantText(t, topOf(t, folder), r.Headline, "left out 1 file", "whymem report "+folder)
}

func TestTopFollowsRanksUntilTheLastEnds(t *testing.T) {
	folder := t.TempDir()
	var running []*harness.Held
	for rank := range 2 {
		job := []string{harness.Python(t), filepath.Join(harness.Root(), "test/e2e/attach/testdata/jobs.py"), "level"}
		command := harness.Command(folder, append([]string{"run", "-q", "-o", folder, "--"}, job...)...)
		command.Env = append(command.Env, fmt.Sprint("RANK=", rank), "WORLD_SIZE=2")
		running = append(running, harness.StartHeld(t, command))
	}
	harness.WantText(t, topOf(t, folder), "running for")
	running[1].Input.Close()
	running[1].Wait()
	harness.WantText(t, topOf(t, folder), "running for")
	time.AfterFunc(time.Second, func() { running[0].Input.Close() })
	frames := topOf(t, "--interval", "0.2", folder)
	harness.WantText(t, frames, "running for", "ended: exit status 0", harness.Report(t, folder).Headline)
}

func TestTopGivesReportsVerdictOfALauncher(t *testing.T) {
	folder := t.TempDir()
	const launcher = `for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 "$0" "$1" 2=leak & done; wait`
	harness.Whymem(t, folder, "run", "-q", "-o", "job.wm", "--", "sh", "-c", launcher, harness.Python(t), harness.Testdata("rank.py"))
	r := harness.Report(t, folder)
	harness.WantText(t, r.Headline, "rank 2")
	harness.WantText(t, topOf(t, folder), r.Headline)
}
