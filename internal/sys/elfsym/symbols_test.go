package elfsym

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"

	"whymem/test/harness"
)

// build returns a program, and the offsets that its calls from grow and reserve return to.
func build(t testing.TB, flags ...string) (program string, grow, reserve uint64) {
	t.Helper()
	program = harness.Compile(t, harness.Testdata("calls.c"), flags...)
	output, err := exec.Command(program).Output()
	if _, scanErr := fmt.Sscan(string(output), &grow, &reserve); err != nil || scanErr != nil {
		t.Fatalf("got %q: %v, %v", output, err, scanErr)
	}
	return program, grow, reserve
}

func TestLookup(t *testing.T) {
	source := harness.Testdata("calls.c")
	growWithLine := Location{"grow", source, harness.LineOf(t, source, "from grow")}
	reserveWithLine := Location{"cache::Pool::reserve", source, harness.LineOf(t, source, "from reserve")}
	growAlone, reserveAlone := Location{Function: "grow"}, Location{Function: "cache::Pool::reserve"}
	for name, c := range map[string]struct {
		flags         []string
		withLine      bool
		grow, reserve Location
	}{
		"debug info":     {[]string{"-g"}, true, growWithLine, reserveWithLine},
		"fixed address":  {[]string{"-g", "-no-pie"}, true, growWithLine, reserveWithLine},
		"no line wanted": {[]string{"-g"}, false, growAlone, reserveAlone},
		"symbols only":   {nil, true, growAlone, reserveAlone},
		// A function with no symbol must not take its neighbour's name.
		"exports only": {[]string{"-s", "-rdynamic"}, true, Location{}, reserveAlone},
	} {
		program, grow, reserve := build(t, c.flags...)
		want := []Location{c.grow, {}, c.reserve}
		if got := Lookup(program, []uint64{grow, 0, reserve}, c.withLine); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestLookupOfNothing(t *testing.T) {
	program, grow, _ := build(t, "-g")
	whole, err := os.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	cut := harness.Write(t, t.TempDir(), "cut", string(whole[:len(whole)/2]))
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // the collector would close a leaked file
	before, _ := os.ReadDir("/proc/self/fd")
	for _, c := range []struct {
		path   string
		offset uint64
	}{{program, 0}, {program, 1 << 40}, {program + " (deleted)", grow}, {harness.Testdata("calls.c"), 10}, {cut, grow}} {
		if got := Lookup(c.path, []uint64{c.offset}, true)[0]; got != (Location{}) {
			t.Errorf("%s at %d: got %+v", c.path, c.offset, got)
		}
	}
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) > len(before) {
		t.Errorf("%d files were left open", len(after)-len(before))
	}
}
