package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/units"
)

type mibRange [2]int64

type peakTruth struct {
	Lines            []int
	Imports          *mibRange           `json:"imports_mib"`
	Allocated        map[string]mibRange `json:"allocated_mib"`
	Variables, Parts map[string]mibRange
	Unused           []string
}

func (r mibRange) want(t *testing.T, parts []report.Part, prefix string) {
	t.Helper()
	var bytes int64
	for _, part := range parts {
		if strings.HasPrefix(part.Name+" ", prefix+" ") {
			bytes += part.Bytes
		}
	}
	if mib := bytes / units.MiB; mib < r[0] || mib > r[1] {
		t.Errorf("%s has %d MiB, want %v", prefix, mib, r)
	}
}

func checkPeak(t *testing.T, script string, want *peakTruth, r *report.Report) {
	t.Helper()
	if site := r.Peak.Site; len(want.Lines) > 0 && (site == nil || !slices.Contains(want.Lines, site.Line)) {
		t.Errorf("the peak came at %v, want lines %v", site, want.Lines)
	}
	if want.Imports != nil {
		want.Imports.want(t, r.Footprint, "import")
	}
	for line, mib := range want.Allocated {
		mib.want(t, r.Footprint, fmt.Sprint(script, ":", line))
	}
	for name, mib := range want.Parts {
		mib.want(t, r.Peak.Parts, name)
	}
	var variables []report.Part
	for _, v := range r.Peak.Variables {
		variables = append(variables, report.Part{Name: v.Name, Bytes: v.Bytes})
		if _, isKnown := want.Variables[v.Name]; isKnown && v.IsUnused != slices.Contains(want.Unused, v.Name) {
			t.Errorf("is_unused is wrong in %+v", v)
		}
	}
	for name, mib := range want.Variables {
		mib.want(t, variables, name)
	}
}

// Every view shows these lists, so they must be of one moment.
func TestEveryAccountOfThePeakAddsUpToIt(t *testing.T) {
	for _, job := range readTruth(t) {
		r := load.Report(open(t, job.Name), diagnose.Liveness{})
		for name, parts := range map[string][]report.Part{"the footprint": r.Footprint, "the accounts": r.Accounts} {
			var sum int64
			for _, part := range parts {
				sum += part.Bytes
			}
			if sum > r.PeakBytes+units.KiB || sum < r.PeakBytes*98/100 {
				t.Errorf("%s: %s add up to %d, and the peak is %d", job.Name, name, sum, r.PeakBytes)
			}
		}
	}
}
