package diagnose

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/suite"
	"whymem/internal/record"
)

// A case that keeps this many sampling intervals is sure to have a sample.
const surelySampled = 2

// Suite judges a recording of tests by what each has left, and not by its trend: no two tests do the same work.
func Suite(recording *record.Recording) *report.Suite {
	p := engine.NewPass(ledger.Build(recording), engine.Window{})
	s := &report.Suite{Schema: report.Schema, SmallestBytes: suite.SmallestPile, Findings: []report.SuiteFinding{}, Unfinished: []string{}}
	for _, lines := range ledger.Grouped(recording.Suite, func(line record.SuiteLine) int { return line.Process }) {
		var last record.Kept
		for _, line := range lines {
			last = *cmp.Or(line.Kept, &last)
		}
		s.Processes, s.Tests, s.Unseen = s.Processes+1, s.Tests+last.Tests, s.Unseen+last.Elsewhere
		if running := cmp.Or(last.Running, &record.Span{}); last.Moment != record.AfterTests {
			s.Unfinished = append(s.Unfinished, running.Name+running.Case)
		}
	}
	piles, notCounted := suite.Sort(p.Ledger)
	for _, pile := range piles {
		s.Findings = append(s.Findings, describePile(p, pile))
		if !pile.IsFreed {
			s.KeptBytes += suite.Bytes(pile.Parts)
		}
	}
	s.NotCounted, s.Peaks = report.OrEmpty(notCounted), report.OrEmpty(testPeaks(p))
	return s
}

func describePile(p *engine.Pass, pile suite.Pile) report.SuiteFinding {
	finding := report.SuiteFinding{Finding: rules.LeftByTests(p, pile).Report(), IsFreed: pile.IsFreed}
	for _, parts := range ledger.Grouped(pile.Parts, func(left suite.Left) [2]string { return [2]string{left.Span.Name, left.Span.Scope} }) {
		test := testPart(p, parts)
		test.MayMissCases = test.MayMissCases || pile.IsFreed // its census came before the last case
		finding.Tests = append(finding.Tests, test)
	}
	slices.SortStableFunc(finding.Tests, func(a, b report.TestPart) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})

	isMostly := func(matches func(suite.Left) bool) bool {
		return 2*suite.Bytes(slices.DeleteFunc(slices.Clone(pile.Parts), matches)) < finding.Bytes
	}
	// The census's own evidence is the same for every finding. That of a guess comes last, and stays.
	if !finding.IsGuess {
		finding.Evidence = []string{}
	}
	note := func(evidence string) { finding.Evidence = slices.Insert(finding.Evidence, 0, evidence) }
	guess := func(why string) { finding.IsGuess, finding.Evidence = true, append(finding.Evidence, why) }
	switch largest := finding.Tests[0]; {
	case pile.IsFreed:
		note("this is the most that a census saw; it is a leak only if the same holder lives longer outside the tests")
	case isMostly(func(left suite.Left) bool { return left.Thread != 0 }):
		note("a thread allocated it while these ran, and an earlier test may have started that thread")
	case largest.Scope != "" && 2*largest.Bytes > finding.Bytes:
		note("the fixture allocated it, and its teardown did not free it")
	case isLoadedOnce(pile):
		note("it came in one step; if it is meant to be loaded once and kept, nothing is wrong")
	}
	if isMostly(func(left suite.Left) bool { return left.Status == "" && !left.IsUnsampled }) {
		finding.Summary = "it stayed in use, or is garbage that has not been collected yet"
	}
	if isMostly(func(left suite.Left) bool { return left.Span.HasCutStacks }) {
		guess("the probe had no room for more stacks, so the line may be only a caller; run these tests alone to see")
	}
	if isMostly(func(left suite.Left) bool { return left.IsUnsampled }) {
		guess("most is small objects that were counted but not sampled, in room that an earlier test freed; run these tests alone to see")
	}
	if isMostly(func(left suite.Left) bool { return left.IsCutShort }) {
		guess("its process did not get to the end, where a teardown or a collection might have freed it")
	}
	return finding
}

// isLoadedOnce is true if each process has all of its part from one case.
func isLoadedOnce(pile suite.Pile) bool {
	first := map[int]record.Span{}
	return !slices.ContainsFunc(pile.Parts, func(left suite.Left) bool {
		first[left.Process] = cmp.Or(first[left.Process], left.Span)
		return left.Span.Name != first[left.Process].Name || left.Span.Case != first[left.Process].Case
	})
}

func testPart(p *engine.Pass, parts []suite.Left) report.TestPart {
	test := report.TestPart{Test: report.Test{Name: parts[0].Span.Name, Scope: parts[0].Span.Scope}, Bytes: suite.Bytes(parts)}
	sites, byCase := engine.NewSiteTally(), map[string]float64{}
	for _, left := range parts {
		sites.Add(left.Site, left.Stack, float64(left.Bytes))
		byCase[left.Span.Case] += float64(left.Bytes)
		test.Cases = max(test.Cases, left.Span.Cases)
	}
	test.Site = firstSite(p.Sites(sites, float64(test.Bytes)))
	if test.Scope == "" {
		test.Case, test.CasesSeen = ledger.Ranked(byCase)[0], len(byCase)
		// Small objects are sampled only while their arenas grow.
		test.MayMissCases = test.Bytes/int64(len(byCase)) < surelySampled*p.CoarsestInterval() ||
			slices.ContainsFunc(parts, func(left suite.Left) bool { return left.Kind == record.Small })
	}
	return test
}

func firstSite(sites engine.Sites) *report.Site {
	if len(sites.Listed) == 0 {
		return nil
	}
	return &sites.Listed[0]
}

// touched leaves out of a peak what was only reserved. Huge pages take few faults, so few faults alone prove nothing.
func touched(peak *record.TestPeak) (bytes int64, isGuess bool) {
	bytes = min(peak.Bytes, peak.MaxResident)
	switch half := peak.Bytes / 2; {
	case peak.Risen+peak.Free >= half:
		return bytes, false
	case peak.MaxResident < half:
		return min(bytes, peak.Risen), false
	default:
		return bytes, true
	}
}

// testPeaks has the highest case of each test, highest first.
func testPeaks(p *engine.Pass) (peaks []report.TestPeak) {
	lines := slices.DeleteFunc(slices.Clone(p.Suite), func(line record.SuiteLine) bool { return line.Peak == nil })
	bytesOf := func(line record.SuiteLine) int64 { bytes, _ := touched(line.Peak); return bytes }
	for _, cases := range ledger.Grouped(lines, func(line record.SuiteLine) [2]string { return [2]string{line.Peak.Span.Name, line.Peak.Span.Scope} }) {
		highest := slices.MaxFunc(cases, func(a, b record.SuiteLine) int { return cmp.Compare(bytesOf(a), bytesOf(b)) })
		span := highest.Peak.Span
		bytes, isGuess := touched(highest.Peak)
		if bytes < suite.SmallestPile {
			continue
		}
		peak := report.TestPeak{IsGuess: isGuess, TestPart: report.TestPart{
			Test: report.Test{Name: span.Name, Scope: span.Scope, Case: span.Case}, Bytes: bytes, Site: firstSite(p.SiteOf(highest.Peak.Stack, float64(bytes))),
		}}
		peaks = append(peaks, peak)
	}
	slices.SortStableFunc(peaks, func(a, b report.TestPeak) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return peaks
}
