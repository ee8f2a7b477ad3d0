package probe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"whymem/internal/capture/probeipc"
	"whymem/test/harness"
)

type place struct {
	file, function string
	line           int
}

func innermostFrame(of *probeipc.Table, stack uint32) place {
	for node, ok := of.Node(stack); ok; node, ok = of.Node(node.Parent) {
		if node.File != 0 {
			return place{of.Text(node.File), of.Text(node.Function), int(node.Line)}
		}
	}
	return place{}
}

func liveByPlace(of *probeipc.Table, kind probeipc.Kind) map[place]float64 {
	live := map[place]float64{}
	for _, block := range of.Blocks(nil) {
		if block.Kind == kind {
			live[innermostFrame(of, block.Stack)] += float64(block.Weight)
		}
	}
	return live
}

func TestLeaksGetTheirLines(t *testing.T) {
	source, err := os.ReadFile(harness.Testdata("leaks.py"))
	if err != nil {
		t.Fatal(err)
	}
	eachPython(t, withStacks, func(t *testing.T, python string) {
		// A Python string has one, two or four bytes to a character.
		for name, flags := range map[string][]string{
			"job.py": nil, "isolated.py": {"-I", "-S"}, "données.py": nil, "数据.py": {"-E"}, "🧪.py": {"-X", "dev"},
		} {
			script := harness.Write(t, t.TempDir(), name, string(source))
			job := start(t, slices.Concat([]string{python}, flags, []string{script})...)
			smallBytes, _ := strconv.ParseFloat(job.Await("ready"), 64)
			large, small := liveByPlace(job.table(), probeipc.Malloc), liveByPlace(job.table(), probeipc.Small)
			at := func(function, mark string) place { return place{script, function, harness.LineOf(t, script, mark)} }
			wantNear(t, name+": first line", large[at("<module>", "# first")], 3e6, 0.01)
			wantNear(t, name+": main thread", large[at("in_main", "# main")], 10e6, 0.01)
			wantNear(t, name+": other thread", large[at("in_thread", "# thread")], 8e6, 0.01)
			wantNear(t, name+": without the GIL", large[at("without_gil", "# ctypes")], 6e6, 0.01)
			wantNear(t, name+": freed again", large[at("in_main", "# freed")], 0, 0)
			// 450 samples have a standard error near 2%. With -X dev, headers below the hook change every size.
			if !slices.Contains(flags, "dev") {
				wantNear(t, name+": small objects", small[at("small_objects", "# small")], smallBytes, 0.15)
			}
			if churn := small[at("small_objects", "# churn")]; churn > harness.MiB {
				t.Errorf("%s: a line of temporaries holds %.0f bytes", name, churn)
			}
			job.finish()
		}
	})
}

func TestAWorkersSmallObjectsAreWeighedWithoutBias(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		script := harness.Testdata("worker_objects.py")
		job := start(t, python, script)
		var worker int
		var fewBytes float64
		if _, err := fmt.Sscan(job.Await("ready"), &worker, &fewBytes); err != nil {
			t.Fatal(err)
		}
		small := liveByPlace(job.tableOf(worker), probeipc.Small)
		many, few := small[place{script, "<module>", harness.LineOf(t, script, "# many")}], small[place{script, "<module>", harness.LineOf(t, script, "# few")}]
		// Hooking random arenas shifts the sum by a few of its 150. The smaller line has 150 samples, and a standard error of 7%.
		wantNear(t, "both lines", many+few, 4*fewBytes, 0.15)
		wantNear(t, "the smaller line", few, fewBytes, 0.4)
		job.finish()
	})
}

// What a library's import keeps is all charged to its top package, so deeper frames would only fill the table.
func TestALibrarysImportLeavesNoInnerFrames(t *testing.T) {
	eachPython(t, withStacks, func(t *testing.T, python string) {
		library := filepath.Join(t.TempDir(), "site-packages", "tiles")
		if err := os.MkdirAll(library, 0o755); err != nil {
			t.Fatal(err)
		}
		top := harness.Write(t, library, "__init__.py", "from . import atlas")
		harness.Write(t, library, "atlas.py", "kept = list(map(lambda size: bytes(size), [5_000_000]))")
		job := startWith(t, []string{"PYTHONPATH=" + filepath.Dir(library)}, python, "-c", "import os, tiles; os._exit(0)")
		job.finish()
		wantNear(t, "the import", liveByPlace(job.table(), probeipc.Malloc)[place{top, "<module>", 1}], 5e6, 0.2)
	})
}

func TestThinningIsUnbiased(t *testing.T) {
	t.Parallel()
	allocator := compileLibrary(t, "addresses_only.c")
	job := startWith(t, []string{"LD_PRELOAD=" + allocator}, harness.Compile(t, harness.Testdata("many_blocks.c")))
	job.finish()
	bySize, samples := map[uint64]float64{}, 0
	for _, block := range job.table().Blocks(nil) {
		if block.Kind == probeipc.Malloc {
			bySize[block.Size] += float64(block.Weight)
			samples++
		}
	}
	if header := job.table().Header; header.Interval < 512<<10 || samples > 32768 || header.Flags&probeipc.BlocksFull != 0 {
		t.Errorf("%d samples at an interval of %d, flags %b: want two thinnings", samples, header.Interval, header.Flags)
	}
	// Each size keeps over 5,000 samples, so 7% is more than five standard errors.
	for size, count := range map[uint64]float64{100_000: 60_000, 200_000: 40_000, 300_000: 40_000} {
		wantNear(t, "blocks of "+strconv.Itoa(int(size)), bySize[size], float64(size)*count, 0.07)
	}
	wantNear(t, "blocks too large to thin", bySize[10_000_000], 100*10e6, 0.001)
}

func TestSparseSamplesAreFewerBoundedAndUnbiased(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, harness.Testdata("loop_then_leak.c"))
	// In full the loop takes 15,000 samples and the leak 4,800. Sparsely they take 1,900 and 950, with an error of 4% a size.
	for allowed, want := range map[uint32]struct{ samples, live, tolerance float64 }{0: {20_000, 0, 0.05}, 8: {6_700, 8, 0.05}, 10_000: {2_850, 950, 0.25}} {
		job := start(t, program)
		job.table().AllowSparse(allowed)
		harness.Write(t, job.Dir, "go", "")
		job.Await("ready")
		of, bySize := job.table(), map[uint64]float64{}
		for _, block := range of.Blocks(nil) {
			if block.Kind == probeipc.Malloc {
				bySize[block.Size] += float64(block.Weight)
			}
		}
		name := fmt.Sprint("with ", allowed, " allowed, ")
		wantNear(t, name+"samples taken", float64(of.Header.Serial), want.samples, 0.1)
		wantNear(t, name+"sparse samples", float64(of.Header.SparseSamples), want.live, want.tolerance)
		wantNear(t, name+"large blocks", bySize[1_000_000], 1e9, want.tolerance)
		wantNear(t, name+"small blocks", bySize[100_000], 1e9, want.tolerance)
		job.finish()
	}
}

func TestNativeLeaksGetTheirSymbolAndLine(t *testing.T) {
	t.Parallel()
	for compiler, source := range map[string]string{"cc": "leak.c", "g++": "leak.cc"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			recording, _ := harness.Record(t, "--", compileWith(t, compiler, source, "-g", "-O0"))
			sites := harness.Finding(t, harness.Report(t, recording), "native-retained").Sites
			line := harness.LineOf(t, harness.Testdata(source), "// leaks")
			if len(sites) == 0 || filepath.Base(sites[0].File) != source || sites[0].Line != line ||
				sites[0].Function != "load_tile" {
				t.Errorf("got %+v, want load_tile at %s:%d", sites, source, line)
			}
		})
	}
}

func TestReallocSamplesByWhatABlockGrows(t *testing.T) {
	t.Parallel()
	job := start(t, harness.Compile(t, harness.Testdata("resizes.c")))
	job.Await("ready")
	of := job.table()
	weights, total := map[string]float64{}, 0.0
	for _, block := range of.Blocks(nil) {
		if block.Kind == probeipc.Malloc {
			weights[fmt.Sprint(block.Address)] = float64(block.Weight)
			total += float64(block.Weight)
		}
	}
	wantNear(t, "a block that could not grow", weights[job.Await("refused")], 5e6, 0.01)
	wantNear(t, "a block that grew in steps", weights[job.Await("grown")], 20e6, 0.02)
	wantNear(t, "all blocks", total, 125e6, 0.2)
	// One sample for each call would be over a million. The large block may move at each of its 5,000 pages.
	if of.Header.Serial > 30_000 {
		t.Errorf("three million calls took %d samples", of.Header.Serial)
	}
	job.finish()
}
