package system_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"whymem/test/harness"
)

func TestJobInheritsWhatItWouldHave(t *testing.T) {
	t.Parallel()
	job := compile(t, "inherited.c")
	for name, c := range map[string]struct{ script, shows string }{
		"nothing special":  {`exec "$@"`, "descriptor 2"},
		"ignored signals":  {`trap '' TERM PIPE USR1 USR2 ALRM XFSZ TTOU TSTP WINCH 40; exec "$@"`, "ignores 15"},
		"INT without QUIT": {`trap '' INT; exec "$@"`, "ignores 2"},
		"blocked signals":  {`exec env --block-signal "$@"`, "blocks 15"},
		"limits and modes": {`ulimit -Sn 100; ulimit -Ss 4000; umask 027; exec nice -n 3 "$@"`, "umask 027"},
		"descriptors":      {`echo | "$@" 4<&0 7>>log 9</dev/null`, "descriptor 9"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := shell(t, c.script, "true").Run(); err != nil {
				t.Skipf("this machine's tools cannot run %q: %v", c.script, err)
			}
			result := wantSame(t, c.script, job)
			harness.WantText(t, result.Stdout, c.shows)
		})
	}
}

func TestJobGetsOnlyThreeVariablesMore(t *testing.T) {
	t.Parallel()
	given := []string{"Z=last first", "EMPTY=", "LINES=a\nb", "no name for a shell=é\xff", "GOMAXPROCS=1", "PWD=/elsewhere"}
	line := underWhymem(filepath.Join(t.TempDir(), "job.wm"), needTool(t, "env"), "-0")
	command := exec.Command(line[0], line[1:]...)
	command.Env = given
	var added []string
	kept := slices.DeleteFunc(strings.Split(strings.TrimSuffix(harness.Start(t, command).Wait().Stdout, "\x00"), "\x00"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isOurs := !slices.Contains(given, entry)
		if isOurs {
			added = append(added, name)
		}
		return isOurs
	})
	if diff := cmp.Diff([][]string{given, {"LD_PRELOAD", "ASAN_OPTIONS", "WHYMEM_SOCKET"}}, [][]string{kept, added}); diff != "" {
		t.Errorf("the job's own variables, and ours (-want +got):\n%s", diff)
	}
}
