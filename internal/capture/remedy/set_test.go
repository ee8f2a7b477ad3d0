package remedy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestParseNamesWhatIsWrong(t *testing.T) {
	for words, want := range map[string]string{
		"shed":                          "did you mean shed-mapped?",
		"":                              "the remedies are gc, trim",
		"gc=1G":                         "gc takes no value",
		"shed-mapped=100":               "needs a unit",
		"shed-mapped=1M":                "at least 8M",
		"shed-mapped=1G,shed-mapped=2G": "two sizes",
		"tcmalloc,jemalloc":             "each replace malloc",
		"jemalloc,trim":                 "trim acts on glibc's malloc, which jemalloc replaces",
	} {
		if _, err := Parse(strings.Split(words, ",")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", words, err, want)
		}
	}
}

func TestEnvironmentReplacesOnlyItsOwnVariables(t *testing.T) {
	set, err := Parse([]string{"shed-mapped=1 G", "arena-max", "gc", "gc"})
	if want := []string{"gc", "arena-max", "shed-mapped=1G"}; err != nil || !slices.Equal(set.IDs(), want) {
		t.Fatalf("got %q, %v", set.IDs(), err)
	}
	got, err := set.WithRelief().Environment([]string{"MALLOC_ARENA_MAX=8", "A=b"})
	want := []string{"A=b", "MALLOC_ARENA_MAX=2", "WHYMEM_REMEDIES=gc,shed-mapped=1073741824,relief"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnAllocatorIsFoundOrExplained(t *testing.T) {
	defer func(folders []string) { systemFolders = folders }(systemFolders)
	systemFolders = nil
	set, _ := Parse([]string{"jemalloc"})
	library := filepath.Join(t.TempDir(), "libjemalloc.so.2")
	environ := []string{"LD_PRELOAD=own.so", "LD_LIBRARY_PATH=" + filepath.Dir(library)}
	if _, err := set.Environment(environ); err == nil || !strings.Contains(err.Error(), "conda install") {
		t.Errorf("without it: %v", err)
	}
	if output, err := exec.Command("cc", "-shared", "-xc", "-o", library, os.DevNull).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if got, err := set.Environment(environ); err != nil || valueOf(got, "LD_PRELOAD") != library+":own.so" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEveryRemedyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/remedies.md")
	for _, r := range All {
		if !strings.Contains(string(page), "\n| `"+r.ID) {
			t.Errorf("docs/remedies.md has no row for %s (%v)", r.ID, err)
		}
	}
}
