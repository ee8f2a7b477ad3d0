package compare

import (
	"slices"
	"testing"

	"whymem/internal/diagnose"
	"whymem/internal/units"
)

func TestGPUsAreComparedOnlyInWhatBothRunsKnow(t *testing.T) {
	device := func(isPartial bool, gib map[string]int64) []diagnose.GPU {
		gpu := diagnose.GPU{PeakBytes: new(int64(1)), IsPartial: isPartial}
		for name, size := range gib {
			gpu.Ledger = append(gpu.Ledger, diagnose.Part{Name: name, Bytes: size * units.GiB})
		}
		return []diagnose.GPU{gpu}
	}
	first := device(false, map[string]int64{diagnose.LiveTensors: 4, diagnose.ContextPart: 1})
	for name, c := range map[string]struct {
		later []diagnose.GPU
		want  []Difference
	}{
		"by account": {
			device(false, map[string]int64{diagnose.LiveTensors: 4, diagnose.ContextPart: 1, diagnose.TorchSlack: 2}),
			[]Difference{{Name: diagnose.TorchSlack, Bytes: 2 * units.GiB}},
		},
		"without torch": {
			device(false, map[string]int64{diagnose.UnsplitPart: 6}),
			[]Difference{{Name: "device memory", Bytes: units.GiB, FirstBytes: 5 * units.GiB}},
		},
		"without the driver's sizes": {device(true, map[string]int64{diagnose.LiveTensors: 4}), nil},
		"with nothing known":         {[]diagnose.GPU{{IsPartial: true}}, nil},
	} {
		if got := gpuDifferences(first, c.later); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
