package rules

import (
	"fmt"
	"maps"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/record"
	"whymem/internal/units"
)

// CensusFailure says why a census is not complete, or gives "".
func CensusFailure(census record.Census) string {
	var where string
	if census.Culprit != "" {
		where = " in the tp_traverse of " + census.Culprit
	}
	switch census.Status {
	case record.OutOfTime:
		if census.Beside > 0 {
			return "the heap census gave up after " + units.Duration(census.Beside)
		}
		return fmt.Sprintf("the heap census gave up after %s; allow more with --max-pause", units.Duration(census.Pause))
	case record.OutOfMemory:
		return "the heap census had too little memory left to run; a run with a higher limit would tell"
	case record.Crashed:
		return "the heap census crashed" + where
	case record.Stuck:
		return "the heap census got stuck" + where
	case record.NotStarted:
		return "the system refused to start a process for the heap census"
	case record.Abandoned:
		return "the heap census was stopped before it had finished"
	case record.PythonOnly:
		return "the heap census could not follow all memory, which needs glibc's malloc, /proc and a single interpreter"
	default:
		return ""
	}
}

func whyNoCensus(p *engine.Pass) string {
	for _, census := range slices.Backward(p.Censuses) {
		if failure := CensusFailure(census); failure != "" && !census.IsOfVariables && !census.IsOfEarlier {
			return failure
		}
	}
	var python record.Process
	for _, id := range slices.Sorted(maps.Keys(p.Processes)) {
		if process := p.Processes[id]; process.HasCensus {
			return "no heap census saw it"
		} else if process.Python != "" {
			python = process
		}
	}
	return WhyNoCensusOn(python.Python, python.HasStacks)
}

// WhyNoCensusOn explains why a version of Python, such as "3.7.16", got no census.
func WhyNoCensusOn(version string, hasStacks bool) string {
	const oldestMinor = 8
	var major, minor int
	switch _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); {
	case err != nil || (major == 3 && minor < oldestMinor):
		return "the heap census needs CPython 3.8 or later"
	case !hasStacks:
		return "the heap census cannot read this build of Python " + version + " (it needs one with the GIL)"
	default:
		return "the heap census does not know Python " + version + " (a newer whymem may)"
	}
}
