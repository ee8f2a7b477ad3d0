package system_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

// Each case closes every place for the probe, in a mount namespace of its own, and then opens some in some way.
const closeAll = `mkdir -p home temp && for place in home temp /var/tmp /dev/shm; do mount -t tmpfs -o ro,mode=755 tmpfs $place; done &&
over() { mount -t tmpfs -o mode=755,$2 tmpfs $1; } && fill() { over $1 size=64k && ! cat /dev/zero >$1/filler 2>&-; } && `

func TestJobRunsWhereverTheProbeCanOrCannotBeKept(t *testing.T) {
	t.Parallel()
	job := compile(t, "hold.c")
	for name, c := range map[string]struct{ setUp, whyNoProbe string }{
		"a read-only home":     {"over temp rw", ""},
		"a noexec temp folder": {"over /var/tmp noexec && over temp noexec && over home rw", ""},
		"a full temp folder":   {"fill /var/tmp && fill temp && over /dev/shm rw", ""},
		"a full /dev/shm":      {"fill /dev/shm && over home rw", ""},
		"no /dev/shm":          {"over /dev rw && over home rw", ""},
		"all read-only":        {"true", "read-only file system"},
		"all noexec":           {"over home noexec && over temp noexec", "mounted noexec"},
		"all full":             {"fill home && fill temp", "no space left"},
		"all open to others":   {"over home mode=777 && over temp mode=775", "other users can write"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			recording := filepath.Join(folder, "job.wm")
			command := harness.Unshared(t, 0, closeAll+c.setUp, folder, underWhymem(recording, job)[1:]...)
			command.Env = append(command.Env, "HOME="+folder+"/home", "XDG_CACHE_HOME=", "TMPDIR="+folder+"/temp")
			stdin := holdOpen(t, command)
			process := harness.Start(t, command)
			process.Await("ready")
			if c.whyNoProbe == "" {
				awaitPart(t, recording, holdsLine, held)
			}
			harness.Must(t, stdin.Close())
			result := process.Wait()
			wantFinished(t, result)
			if c.whyNoProbe != "" {
				harness.WantText(t, result.Stderr, "running without the probe", c.whyNoProbe, "XDG_CACHE_HOME")
			} else if result.Stderr != "" {
				t.Errorf("stderr: %s", result.Stderr)
			}
		})
	}
}

func TestOddNamesInEveryPath(t *testing.T) {
	t.Parallel()
	built, err := os.ReadFile(compile(t, "hold.c"))
	harness.Must(t, err)
	for _, name := range []string{"my données", "12:30", "José", "$LIB", "caf\xe9"} {
		t.Run(strings.ToValidUTF8(name, "?"), func(t *testing.T) {
			t.Parallel()
			folder := filepath.Join(t.TempDir(), name)
			harness.Must(t, os.Mkdir(folder, 0o755))
			job, recording := filepath.Join(folder, name), filepath.Join(folder, name+".wm")
			harness.Must(t, os.WriteFile(job, built, 0o755))
			// Root would otherwise keep the probe in /var/tmp.
			command := harness.Unshared(t, 0, "mount -t tmpfs -o ro tmpfs /var/tmp && mount -t tmpfs tmpfs /dev/shm", folder,
				underWhymem(recording, job)[1:]...)
			command.Env = append(command.Env, "HOME="+folder, "XDG_CACHE_HOME=", "TMPDIR="+folder)
			stdin := holdOpen(t, command)
			process := harness.Start(t, command)
			process.Await("ready")
			awaitPart(t, recording, holdsLine, held)
			harness.Must(t, stdin.Close())
			if result := process.Wait(); result.Code != jobStatus || result.Stderr != "" {
				t.Fatalf("got %+v", result)
			}
		})
	}
}
