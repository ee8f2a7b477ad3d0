package rules

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/suite"
	"whymem/internal/record"
)

// LeftByTests gives what tests have left with one holder the cause, the words and the advice of any other live memory.
func LeftByTests(p *engine.Pass, pile suite.Pile) engine.Finding {
	var parts []engine.Part
	for _, left := range pile.Parts {
		member := &ledger.Member{Process: p.Processes[left.Process]}
		account := &ledger.Account{Stack: left.Stack, Key: ledger.Key{
			Kind: ledger.Live, Origin: ledger.Origin{Site: left.Site}, Group: &ledger.SpawnGroup{Members: []*ledger.Member{member}},
		}}
		if left.Status != "" {
			account.Censuses = []ledger.Census{{Census: &record.Census{Status: left.Status}, Holdings: []ledger.Holding{left.Holding}, Bytes: float64(left.Bytes)}}
		}
		parts = append(parts, engine.Part{Account: account, Growth: float64(left.Bytes)})
	}
	// A pile has one holder, so any second cause is a part that was guessed otherwise.
	finding := slices.MaxFunc(findingsOf(p, parts), func(a, b engine.Finding) int { return cmp.Compare(a.Bytes, b.Bytes) })
	finding.Bytes = float64(suite.Bytes(pile.Parts))
	switch role := pile.Parts[0].Role; {
	case pile.IsFreed && role == libraries.FixtureValue:
		finding.Summary = "it piled up from test to test, until the fixture's teardown freed it"
	case pile.IsFreed:
		finding.Summary = "it piled up from test to test, and was freed before the end"
	case role == libraries.TestInstance:
		finding.Summary, finding.Remedies = libraries.KeptInstances.Summary, []report.Remedy{advice(libraries.KeptInstances.Advice)}
	}
	return finding
}
