package system_test

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

// A process has one table, and that goes to the nearest whymem.
func TestWhymemInsideWhymem(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	outer, inner := filepath.Join(folder, "outer.wm"), filepath.Join(folder, "inner.wm")
	command := shell(t, `exec "$@"`, underWhymem(outer, underWhymem(inner, compile(t, "hold.c"))...)...)
	stdin := holdOpen(t, command)
	process := harness.Start(t, command)
	process.Await("ready")
	const more = 5
	_, err := io.WriteString(stdin, strings.Repeat("\n", more))
	harness.Must(t, err)
	harness.Must(t, stdin.Close())
	result := process.Wait()
	if wantFinished(t, result); result.Stderr != "" {
		t.Errorf("stderr: %s", result.Stderr)
	}

	seen, unseen := harness.Finding(t, harness.Report(t, inner), "native-retained"), harness.Finding(t, harness.Report(t, outer), "unexplained")
	if line := harness.LineOf(t, harness.Testdata("hold.c"), holdsLine); len(seen.Sites) == 0 || seen.Sites[0].Line != line {
		t.Errorf("the inner one blames %+v, want line %d", seen.Sites, line)
	}
	if min(seen.Bytes, unseen.Bytes) < more*held/2 || max(seen.Bytes, unseen.Bytes) > (more+2)*held {
		t.Errorf("the inner one found %d MiB, and the outer one %d", seen.Bytes/harness.MiB, unseen.Bytes/harness.MiB)
	}
	harness.WantText(t, strings.Join(unseen.Evidence, "\n"), "another whymem")
}
