package probe_test

import (
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"whymem/test/harness"
)

const childOutput = "sum 4000000\n"

func TestChildrenThatTheProbeCannotServe(t *testing.T) {
	t.Parallel()
	for name, compiler := range map[string][]string{
		"static": {"cc", "-static"}, "musl": {"musl-gcc"}, "asan": {"cc", "-fsanitize=address"},
		"tsan": {"cc", "-fsanitize=thread"}, "lsan": {"cc", "-fsanitize=leak"},
	} {
		t.Run(name, func(t *testing.T) {
			program := compileWith(t, compiler[0], "child.c", compiler[1:]...)
			if output, err := exec.Command(program).CombinedOutput(); err != nil {
				t.Skipf("it fails here even without the probe: %v\n%s", err, output)
			}
			if got := start(t, "sh", "-c", `"$0" && echo ended`, program).finish(); got != childOutput+"ended\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func openELF(t *testing.T, path string) *elf.File {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func dynamicSymbols(t *testing.T, path string) []elf.Symbol {
	t.Helper()
	symbols, err := openELF(t, path).DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	return symbols
}

func TestProbeImportsOnlyWhatMuslHas(t *testing.T) {
	t.Parallel()
	// musl's loader is its libc.
	loader, err := io.ReadAll(openELF(t, compileWith(t, "musl-gcc", "child.c")).Section(".interp").Open())
	if err != nil {
		t.Fatal(err)
	}
	inMusl := map[string]bool{}
	for _, symbol := range dynamicSymbols(t, strings.TrimRight(string(loader), "\x00")) {
		inMusl[symbol.Name] = symbol.Section != elf.SHN_UNDEF
	}
	for _, name := range []string{"probe-amd64.so", "probe-arm64.so"} {
		for _, symbol := range dynamicSymbols(t, filepath.Join(harness.Root(), "probe", "bin", name)) {
			if symbol.Section == elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_WEAK && !inMusl[symbol.Name] {
				t.Errorf("%s imports %s", name, symbol.Name)
			}
		}
	}
}

func TestDlopenSearchesItsCallersRunPath(t *testing.T) {
	t.Parallel()
	outer := compileLibrary(t, "plugin.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")
	plugins := filepath.Join(filepath.Dir(outer), "plugins")
	if err := os.Mkdir(plugins, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"by_run_path.so", "by_origin.so"} {
		if err := os.Rename(compileLibrary(t, "plugin.c"), filepath.Join(plugins, name)); err != nil {
			t.Fatal(err)
		}
	}
	job := start(t, harness.Python(t), "-c", `import ctypes, sys
loads = ctypes.CDLL(sys.argv[1]).loads
print(loads(b"by_run_path.so"), loads(b"$ORIGIN/plugins/by_origin.so"), loads(b"absent.so"))`, outer)
	if got := job.finish(); got != "1 1 0\n" {
		t.Errorf("got %q", got)
	}
	wantStacks(t, job)
}
