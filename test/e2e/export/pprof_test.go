package export_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/pprof/profile"

	"whymem/internal/analysis/compare"
	"whymem/internal/view/pprof"
	"whymem/test/harness"
)

func TestEveryProfileIsValid(t *testing.T) {
	t.Parallel()
	eachRun(t, func(t *testing.T, run compare.Input) {
		var out bytes.Buffer
		if err := pprof.Write(&out, run.Report); err != nil {
			t.Fatal(err)
		}
		if _, err := profile.Parse(&out); err != nil {
			t.Error(err)
		}
	})
}

func TestGoToolPprofReadsIt(t *testing.T) {
	t.Parallel()
	profileOf := func(recording string) string {
		path := filepath.Join(t.TempDir(), "job.pprof")
		exported(t, "export", "-o", path, recording)
		return path
	}
	read := func(arguments ...string) string {
		output, err := exec.Command("go", append([]string{"tool", "pprof", "-unit=B"}, arguments...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("pprof %q: %v\n%s", arguments, err, output)
		}
		return string(output)
	}
	sick, healthy := profileOf(recorded("lightning_serve")), profileOf(recorded("lightning_serve_fixed"))
	finding := diagnosed(recorded("lightning_serve")).Findings[0]
	harness.WantText(t, read("-top", "-lines", "-tagfocus=cause=gc-cycles", sick), "Type: growth", fmt.Sprintf("for %dB,", finding.Bytes),
		"main (lightning_serve.py) /src/lightning_serve.py:46", "Linear.forward (torch/nn/modules/linear.py)", "c10::alloc_cpu in libc10.so")
	harness.WantText(t, read("-top", healthy), "Type: peak", "<module> (lightning/__init__.py)")
	if tags := read("-tags", "-sample_index=peak", sick); !regexp.MustCompile(`\d{9}B .*: heap-slack`).MatchString(tags) {
		t.Errorf("no slack among the accounts:\n%s", tags)
	}
	harness.WantText(t, read("-top", "-sample_index=peak", "-diff_base", healthy, sick), "freed, but kept by glibc")

	gpus := withGPUs(t, 1)
	harness.WantText(t, read("-top", profileOf(gpus)), "Type: gpu_growth", fmt.Sprintf("of %dB total", diagnosed(gpus).Findings[0].Bytes))
	traces := read("-traces", profileOf(withText(t, "lightning_serve", awkward)))
	harness.WantText(t, traces, `<script>alert(1)</script> ]]> &amp; \x1b[31m`)
	wantNoControls(t, traces)
}
