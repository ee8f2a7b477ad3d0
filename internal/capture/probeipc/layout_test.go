package probeipc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"whymem/internal/sys/procfs"
)

var structNames = map[reflect.Type]string{
	reflect.TypeFor[Block](): "wm_block", reflect.TypeFor[Node](): "wm_node", reflect.TypeFor[Freed](): "wm_freed",
	reflect.TypeFor[Event](): "wm_event", reflect.TypeFor[CodeRange](): "wm_code_range",
	reflect.TypeFor[Link](): "wm_link", reflect.TypeFor[Label](): "wm_label", reflect.TypeFor[Census](): "wm_census",
	reflect.TypeFor[Header](): "wm_header", reflect.TypeFor[control](): "wm_control", reflect.TypeFor[layout](): "wm_table",
	reflect.TypeFor[StackCopy](): "wm_stack_copy", reflect.TypeFor[Variable](): "wm_variable", reflect.TypeFor[Rise](): "wm_rise", reflect.TypeFor[Watched](): "wm_watched",
	reflect.TypeFor[slot](): "wm_slot", reflect.TypeFor[board](): "wm_job_control",
	reflect.TypeFor[Frames](): "wm_frames", reflect.TypeFor[GPU](): "wm_gpu", reflect.TypeFor[GPUDevice](): "wm_gpu_device",
	reflect.TypeFor[Tensor](): "wm_tensor", reflect.TypeFor[GPUPeak](): "wm_gpu_peak",
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func cName(field string) string {
	irregular := map[string]string{
		"ASCIIData": "ascii_data", "RawPath": "path", "RawCulprit": "culprit", "maxWork": "max_work_nanoseconds",
		"GPULooks": "gpu_looks", "maxPause": "max_pause_nanoseconds", "maxScratch": "max_scratch_bytes",
	}
	if name, found := irregular[field]; found {
		return name
	}
	return strings.ToLower(wordStart.ReplaceAllString(field, "${1}_$2"))
}

// expressions gives C expressions over table.h, each with the value that layout.go implies.
func expressions() map[string]uint64 {
	want := map[string]uint64{
		"WM_MAGIC": magic, "WM_SPARSE_WEIGHT": SparseWeight, "WM_UNUSED": uint64(Unused), "WM_MALLOC": uint64(Malloc), "WM_SMALL": uint64(Small),
		"WM_MAPPED": uint64(Mapped), "WM_ARENA": uint64(Arena), "WM_FILE": uint64(File), "WM_THREAD": uint64(Thread),
		"WM_LIBRARY": uint64(Library), "WM_FORKED": Forked, "WM_SPAWNED": Spawned, "WM_TMPFS_FILE": TmpfsFile,
		"WM_HAS_PYTHON": HasPython, "WM_HAS_STACKS": HasStacks, "WM_HAS_CENSUS": HasCensus,
		"WM_CONTEXT": Context, "WM_REFUSED": Refused, "WM_CUDA_FAILURE": CUDAFailure,
		"WM_LIVE": Live, "WM_FREED_SINCE_PEAK": FreedSincePeak, "WM_MADE_IN_BACKWARD": MadeInBackward, "WM_FREED_IN_BACKWARD": FreedInBackward,
		"WM_STACKS_FULL": StacksFull, "WM_BLOCKS_FULL": BlocksFull, "WM_ADOPTS_ORPHANS": AdoptsOrphans,
		"WM_COMPLETE": uint64(Complete), "WM_PYTHON_ONLY": uint64(PythonOnly), "WM_OUT_OF_TIME": uint64(OutOfTime),
		"WM_OUT_OF_MEMORY": uint64(OutOfMemory), "WM_CRASHED": uint64(Crashed), "WM_STUCK": uint64(Stuck), "WM_NOT_STARTED": uint64(NotStarted),
		"WM_SAMPLING": Sampling, "WM_IN_AGENT": InAgent, "WM_IN_CENSUS": InCensus, "WM_COLLECTING": Collecting,
		"WM_TRIMMING": Trimming, "WM_ASKING_CUDA": AskingCUDA,
	}
	for mirror, name := range structNames {
		want["sizeof(struct "+name+")"] = uint64(mirror.Size())
		for i := range mirror.NumField() {
			if field := mirror.Field(i); field.Name != "_" {
				want[fmt.Sprintf("offsetof(struct %s, %s)", name, cName(field.Name))] = uint64(field.Offset)
				want[fmt.Sprintf("sizeof(((struct %s *)0)->%s)", name, cName(field.Name))] = uint64(field.Type.Size())
			}
		}
	}
	return want
}

func TestLayoutMatchesTheHeader(t *testing.T) {
	want := expressions()
	want[fmt.Sprintf("!strcmp(WM_CENSUS_NAME,%q)", procfs.CensusName)] = 1
	source := "#include <stddef.h>\n#include <stdio.h>\n#include <string.h>\n#include \"job_control.h\"\n#include \"table.h\"\nint main(void) {\n"
	for expression := range want {
		source += fmt.Sprintf("printf(\"%%s=%%llu\\n\", %q, (unsigned long long)%[1]s);\n", expression)
	}
	program := filepath.Join(t.TempDir(), "layout")
	if err := os.WriteFile(program+".c", []byte(source+"}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("cc", "-I../../../probe/src/core", "-o", program, program+".c").CombinedOutput(); err != nil {
		t.Fatalf("compile: %v\n%s", err, output)
	}
	output, err := exec.Command(program).Output()
	if err != nil || strings.Count(string(output), "\n") != len(want) {
		t.Fatalf("run: %v\n%s", err, output)
	}
	for line := range strings.Lines(string(output)) {
		if expression, got, _ := strings.Cut(strings.TrimSpace(line), "="); got != fmt.Sprint(want[expression]) {
			t.Errorf("%s is %s in C and %d in Go", expression, got, want[expression])
		}
	}
}
