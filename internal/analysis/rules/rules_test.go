package rules_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	rt "whymem/internal/record/recordtest"
	"whymem/internal/units"
)

// Unless a case says otherwise, its job runs for 24 s, has four samples a second, and is small enough that growth
// counts from 32 MiB.

// found is a finding. Its first site is at line, and its first holder contains holder; zero values mean that it has none.
type found struct {
	cause   string
	mib     float64
	line    int
	holder  string
	isGuess bool
}

func (want found) matches(got report.Finding) bool {
	var line int
	if len(got.Sites) > 0 {
		line = got.Sites[0].Line
	}
	hasHolder := len(got.Holders) > 0
	return got.Cause == want.cause && math.Abs(float64(got.Bytes)/units.MiB-want.mib) < 0.01 && line == want.line && got.IsGuess == want.isGuess &&
		hasHolder == (want.holder != "") && (!hasHolder || strings.Contains(got.Holders[0], want.holder))
}

// outcome is the findings, largest first, and the number of the rules' notes.
type outcome struct {
	findings []found
	notes    int
}

var nothing, aNote = outcome{}, outcome{notes: 1}

func finds(findings ...found) outcome { return outcome{findings: findings} }

type hostCases map[string]struct {
	job  rt.Job
	want outcome
}

func (cases hostCases) check(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		r := diagnose.Diagnose(c.job.Record(), diagnose.Liveness{})
		if !slices.EqualFunc(c.want.findings, r.Findings, found.matches) || len(r.RuleNotes.Host) != c.want.notes {
			t.Errorf("%s: want %+v, but the notes are %q and there are %d findings", name, c.want, r.RuleNotes.Host, len(r.Findings))
			for _, f := range r.Findings {
				t.Logf("%s of %.2f MiB, held by %q, guess %t, at %v", f.Cause, float64(f.Bytes)/units.MiB, f.Holders, f.IsGuess, f.Sites)
			}
		}
	}
}

// grows rises evenly through the whole run, and stops through its first half.
func grows(mib float64) curve { return rt.Rise(mib, 0, 24) }
func stops(mib float64) curve { return rt.Rise(mib, 0, 12) }

// loads comes at once, and stays.
func loads(mib, time float64) curve { return rt.Pulse(mib, time, math.Inf(1)) }

func at(line int, mib curve, held ...rt.Held) rt.Block {
	return rt.Block{Site: rt.Site{Line: line}, MiB: mib, Held: held}
}

func holding(blocks ...rt.Block) rt.Process { return rt.Process{Blocks: blocks} }

func jobOf(processes ...rt.Process) rt.Job { return rt.Job{Processes: processes} }

func heapOf(blocks ...rt.Block) rt.Job { return jobOf(holding(blocks...)) }

func TestEveryCauseHasItsHelpAndAnIDOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, cause := range rules.Causes() {
		if slices.Contains([]string{cause.ID, cause.Brief, cause.Means, cause.Bad, cause.Fixed}, "") || cause.Bad == cause.Fixed {
			t.Errorf("%q lacks its ID, its help or an example", cause.ID)
		}
		if named := rules.CausesNamed(cause.ID); len(named) != 1 {
			t.Errorf("%s names %d causes", cause.ID, len(named))
		}
		seen[cause.ID] = true
	}
	// Causes lists each ID once, and so would hide a second cause with the same one.
	byID := map[string]*report.Cause{}
	for _, rule := range rules.All {
		if cause := rule.Cause; cause != nil {
			if !seen[cause.ID] || byID[cause.ID] != nil && byID[cause.ID] != cause {
				t.Errorf("%s is not listed, or is the ID of two causes", cause.ID)
			}
			byID[cause.ID] = cause
		}
	}
}
