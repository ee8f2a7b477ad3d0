package compare

import (
	"slices"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

func TestGPUsAreComparedOnlyInWhatBothRunsKnow(t *testing.T) {
	device := func(isPartial bool, gib map[string]int64) []report.GPU {
		gpu := report.GPU{PeakBytes: new(int64(1)), IsPartial: isPartial}
		for name, size := range gib {
			gpu.Ledger = append(gpu.Ledger, report.Part{Name: name, Bytes: size * units.GiB})
		}
		return []report.GPU{gpu}
	}
	first := device(false, map[string]int64{report.LiveTensors: 4, report.ContextPart: 1})
	for name, c := range map[string]struct {
		later []report.GPU
		want  []Difference
	}{
		"by account": {
			device(false, map[string]int64{report.LiveTensors: 4, report.ContextPart: 1, report.TorchSlack: 2}),
			[]Difference{{Name: report.TorchSlack, Bytes: 2 * units.GiB}},
		},
		"without torch": {
			device(false, map[string]int64{report.UnsplitPart: 6}),
			[]Difference{{Name: "device memory", Bytes: units.GiB, FirstBytes: 5 * units.GiB}},
		},
		"without the driver's sizes": {device(true, map[string]int64{report.LiveTensors: 4}), nil},
		"with nothing known":         {[]report.GPU{{IsPartial: true}}, nil},
	} {
		if got := gpuDifferences(first, c.later); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhatOnlyNamesARunIsNoDifference(t *testing.T) {
	run := func(value string) Input {
		environment := map[string]string{}
		for _, name := range []string{"SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "MALLOC_ARENA_MAX"} {
			environment[name] = value
		}
		return Input{Report: &report.Report{Job: report.Job{Environment: environment}}}
	}
	got := Runs([]Input{run("1"), run("2")}).Runs[1].Environment
	if want := []Change{{"MALLOC_ARENA_MAX", "1", "2"}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
