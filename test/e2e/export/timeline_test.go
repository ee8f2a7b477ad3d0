package export_test

import (
	"math"
	"slices"
	"testing"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
)

func wantStacked(t *testing.T, layers []report.Layer, total ledger.Series) {
	t.Helper()
	for at, left := range total {
		for _, layer := range layers {
			left -= layer.Bytes[at]
		}
		if math.Abs(left) > 1 {
			t.Fatalf("the layers of sample %d lack %.0f bytes", at, left)
		}
	}
}

func TestTimelineAgreesWithTheReport(t *testing.T) {
	t.Parallel()
	eachRun(t, func(t *testing.T, run compare.Input) {
		r, timeline := run.Report, run.Report.Timeline()
		wantStacked(t, timeline.Layers, timeline.Total)
		for _, gpu := range timeline.GPUs {
			wantStacked(t, gpu.Layers, gpu.Held)
		}
		if peak := int64(timeline.WithBursts.Peak()); peak != r.PeakBytes {
			t.Errorf("the peak is %d, and the report's %d", peak, r.PeakBytes)
		}
		if r.GPUPeakBytes != nil && int64(timeline.OnGPUs().Bytes.Peak()) != *r.GPUPeakBytes {
			t.Errorf("the GPUs' peak is not the report's %d", *r.GPUPeakBytes)
		}
		var atPeak float64
		for _, share := range timeline.AtPeak() {
			atPeak += float64(share.Bytes)
		}
		if at := slices.Index(timeline.Times, timeline.PeakSeconds); at >= 0 && math.Abs(atPeak-timeline.WithBursts[at]) > 1 {
			t.Errorf("the stacks at the peak have %.0f bytes of %.0f", atPeak, timeline.WithBursts[at])
		}
	})
}

func TestGrowthAddsUpToEachFindingAndItsSites(t *testing.T) {
	t.Parallel()
	eachRun(t, func(t *testing.T, run compare.Input) {
		growth := run.Report.Timeline().Growth()
		sum := func(counts func(report.Share) bool) (bytes int64) {
			for _, share := range growth {
				if counts(share) {
					bytes += share.Bytes
				}
			}
			return bytes
		}
		found := map[string]int64{}
		for _, finding := range run.Report.Findings {
			found[finding.Cause] += finding.Bytes
			for _, site := range finding.Sites {
				under := sum(func(share report.Share) bool {
					return share.Key == finding.Cause && slices.ContainsFunc(share.Stack, func(f report.Frame) bool { return f.Place == site.Place })
				})
				if under < site.Bytes-2 {
					t.Errorf("%s has %d bytes of %s, and its stacks %d", site, site.Bytes, finding.Cause, under)
				}
			}
		}
		for _, share := range growth {
			found[share.Key] -= share.Bytes
		}
		for cause, left := range found {
			if left != 0 {
				t.Errorf("%d bytes of %s are in no stack", left, cause)
			}
		}
	})
}

// The ledger has one account for a line, whatever called it.
func TestGrowthTellsTheCallersOfALineApart(t *testing.T) {
	t.Parallel()
	r := &record.Recording{
		Frames: record.Frames{}, Packages: map[string]string{},
		Processes: map[int]record.Process{1: {ID: 1, PID: 7, Probed: true, Python: "3.12"}},
	}
	for id, frame := range []record.Frame{
		{Function: "train", Line: 1}, {Function: "load", Line: 9, Parent: 1}, {Function: "test", Line: 2}, {Function: "load", Line: 9, Parent: 3},
	} {
		frame.ID, frame.File = record.StackID(id+1), "/src/job.py"
		r.Frames[frame.ID] = frame
	}
	for second := range int64(60) {
		heap := []record.Amount{
			{Source: record.Source{Kind: record.Malloc, Stack: 2}, Bytes: second * 3 << 20},
			{Source: record.Source{Kind: record.Malloc, Stack: 4}, Bytes: second << 20},
		}
		r.Samples = append(r.Samples, record.Sample{Time: float64(second), Processes: []record.Usage{{ID: 1, Anon: second * 4 << 20, Heap: heap}}})
	}
	timeline := load.Report(r, diagnose.Liveness{}).Timeline()
	for _, shares := range [][]report.Share{timeline.Growth(), timeline.AtPeak()} {
		if len(shares) != 2 || shares[0].Stack[0].Function != "train" || math.Abs(float64(shares[0].Bytes)/float64(shares[1].Bytes)-3) > 0.01 {
			t.Errorf("want three parts under train to one under test, got %+v", shares)
		}
	}
}

func TestTimelineListsWorkersWithTheirParentAndLine(t *testing.T) {
	t.Parallel()
	processes := diagnosed(recorded("lmdb_loader")).Timeline().Processes
	main, worker := processes[0], processes[len(processes)-1]
	if worker.ParentID != main.ID || worker.Origin.File != "/src/lmdb_loader.py" || worker.From <= main.From || worker.To >= main.To ||
		worker.PeakBytes == 0 {
		main.Own, worker.Own = nil, nil
		t.Errorf("main: %+v\nworker: %+v", main, worker)
	}
}
