package html

import (
	"math"
	"slices"

	"whymem/internal/analysis/ledger"
)

// selection is the samples that a chart keeps. They are whole samples and not averages, so its layers still add up.
type selection []int

// downsample cuts a run into spans, and keeps of each the samples where the total is lowest and highest, and where any
// of peaked is highest. No peak is lost, and a saw-tooth keeps its floor.
func downsample(spans int, total ledger.Series, peaked ...ledger.Series) selection {
	kept := selection{0, len(total) - 1}
	for span := range spans {
		from, to := span*len(total)/spans, (span+1)*len(total)/spans
		if from == to {
			continue
		}
		kept = append(kept, from+slices.Index(total[from:to], slices.Min(total[from:to])), from+total[from:to].PeakIndex())
		for _, series := range peaked {
			if series != nil {
				kept = append(kept, from+series[from:to].PeakIndex())
			}
		}
	}
	return kept.with()
}

func (s selection) with(samples ...int) selection {
	s = append(s, samples...)
	slices.Sort(s)
	return slices.Compact(s)
}

// of returns the kept values of a series in some unit, or nil for nil.
func (s selection) of(series ledger.Series, unit float64) (values []int64) {
	if series == nil {
		return nil
	}
	for _, at := range s {
		values = append(values, int64(math.Round(series[at]/unit)))
	}
	return values
}

func milliseconds(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }
