package text

import (
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/report"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

// suiteDetail is how many of each thing a suite's report shows.
type suiteDetail struct{ findings, tests, holders, peaks int }

var (
	briefSuite = suiteDetail{findings: 5, tests: 4, holders: 1, peaks: 5}
	fullSuite  = suiteDetail{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
)

var notCountedPhrases = map[report.NotCountedKind]string{
	report.LazyImports:     "modules that tests imported",
	report.Garbage:         "garbage that the next full collection frees",
	report.KeptByPytest:    "pytest's own reports, output and tracebacks",
	report.InBoundedCaches: "in caches that have a maxsize",
	report.InPools:         "in libraries' pools, where whymem cannot tell which test it is from",
	report.Unsampled:       "small objects that were counted but not sampled, so their holder is unknown",
	report.Scattered:       "under holders that each keep too little for a finding",
}

// Suite shows what tests have left behind, and their highest peaks.
func Suite(s *report.Suite, recording string, full bool, style Style) string {
	p, shown := page{Style: style}, briefSuite
	if full {
		shown = fullSuite
	}
	p.suiteHeadline(s)
	for i, finding := range first(s.Findings, shown.findings) {
		p.blank()
		p.suiteFinding(i+1, finding, shown)
	}
	if more := len(s.Findings) - shown.findings; more > 0 {
		p.blank()
		p.line("and %s", units.Plural(more, "more finding", "more findings"))
	}
	p.notCounted(s, full)
	p.testPeaks(first(s.Peaks, shown.peaks))
	p.blank()
	p.remarks(nil, suiteWarnings(s))
	if !full && s.Processes > 0 {
		p.line("for more: whymem tests --full %s", scrub.ShellLine([]string{recording}))
	}
	return p.String()
}

func (p *page) suiteHeadline(s *report.Suite) {
	tests, smallest := units.Plural(s.Tests-s.Unseen, "test", "tests"), units.Bytes(s.SmallestBytes)
	if s.Processes > 1 {
		tests += fmt.Sprintf(" in %d processes", s.Processes)
	}
	switch {
	case s.KeptBytes > 0 && !slices.ContainsFunc(s.Findings, func(f report.SuiteFinding) bool { return !f.IsGuess && !f.IsFreed }):
		p.styled(yellow, "whymem: %s ran, and may have left %s behind", tests, units.Bytes(s.KeptBytes))
	case s.KeptBytes > 0:
		p.styled(red, "whymem: %s ran, and left %s behind", tests, units.Bytes(s.KeptBytes))
	case len(s.Findings) > 0:
		p.styled(yellow, "whymem: memory piled up during %s, and was freed by their end", tests)
	case s.Tests == s.Unseen:
		p.styled(yellow, "whymem: no test could be judged")
	case len(s.Unfinished) > 0:
		p.styled(yellow, "whymem: the tests were not seen to their end, so a leak cannot be ruled out")
	default:
		p.styled(green, "whymem: no leak of %s or more in %s", smallest, tests)
	}
}

func (p *page) suiteFinding(number int, finding report.SuiteFinding, shown suiteDetail) {
	p.styled(bold, "%s", heading(number, finding.Finding))
	var tests []string
	for i, test := range first(finding.Tests, shown.tests) {
		if i > 0 && shown != fullSuite && float64(test.Bytes) < holders.SmallestShare*float64(finding.Tests[0].Bytes) {
			break
		}
		line := fmt.Sprintf("%9s  %s", units.Signed(test.Bytes), testName(test))
		if test.Site != nil && len(finding.Sites) > 0 && test.Site.Place != finding.Sites[0].Place {
			line += ", at " + test.Site.String()
		}
		tests = append(tests, line)
	}
	if rest := finding.Tests[len(tests):]; len(rest) > 0 {
		var bytes int64
		for _, test := range rest {
			bytes += test.Bytes
		}
		tests = append(tests, fmt.Sprintf("%9s  %s", units.Signed(bytes), units.Plural(len(rest), "other test", "other tests")))
	}
	p.item("after", tests...)
	lines := findingLines(finding.Finding, detail{evidence: 1, remedies: 1})
	if len(finding.Holders) > 1 && shown.holders > 1 {
		at := slices.Index(lines, labelled("held", finding.Holders[0])[0])
		lines = slices.Insert(lines, at+1, labelled("", finding.Holders[1:]...)...)
	}
	p.lines("", lines)
}

func testName(test report.TestPart) string {
	switch {
	case test.Scope != "":
		return fmt.Sprintf("the %s fixture %s", test.Scope, test.Name)
	case test.Cases > 1 && (test.MayMissCases || test.CasesSeen >= test.Cases):
		return fmt.Sprintf("%s (%s cases)", test.Name, units.Count(int64(test.Cases)))
	case test.CasesSeen > 1:
		return fmt.Sprintf("%s (%s of %s cases)", test.Name, units.Count(int64(test.CasesSeen)), units.Count(int64(test.Cases)))
	default:
		return test.Name + test.Case
	}
}

func (p *page) notCounted(s *report.Suite, full bool) {
	title := "\nnot counted:\n"
	for _, other := range s.NotCounted {
		if other.Bytes < s.SmallestBytes && !full {
			continue
		}
		p.WriteString(title)
		title = ""
		line := fmt.Sprintf("%10s  %s", units.Bytes(other.Bytes), notCountedPhrases[other.Kind])
		if other.Largest != "" {
			line += "; mostly " + other.Largest
		}
		p.line("%s", line)
	}
}

func (p *page) testPeaks(peaks []report.TestPeak) {
	if len(peaks) == 0 {
		return
	}
	p.blank()
	p.line("highest peaks, above each test's start:")
	for _, peak := range peaks {
		line := fmt.Sprintf("%10s  %s", units.Signed(peak.Bytes), testName(peak.TestPart))
		if peak.Site != nil {
			line += ", at " + peak.Site.String()
		}
		if peak.IsGuess {
			line += " (allocated, but perhaps not all touched)"
		}
		p.line("%s", line)
	}
}

func suiteWarnings(s *report.Suite) (warnings []string) {
	for _, test := range s.Unfinished {
		if test == "" {
			warnings = append(warnings, "the recording of a process stops before its tests do: it was killed, or the file is cut off")
		} else {
			warnings = append(warnings, "a process ended in the middle of "+test)
		}
	}
	if s.Unseen > 0 {
		warnings = append(warnings, units.Plural(s.Unseen, "test", "tests")+" ran in other processes, as with --forked, where whymem does not judge them")
	}
	return warnings
}
