package rules_test

import (
	"strings"
	"testing"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/record"
	rt "whymem/internal/record/recordtest"
)

func TestCopiesOfReplacedWorkers(t *testing.T) {
	epochs := func(copied float64, blame rt.Blame) rt.Job {
		blame.Topic = record.CopiedPages
		job := rt.Job{Processes: []rt.Process{holding(at(2, level(400)))}}
		for from := 0.0; from < 24; from += 4 {
			worker := rt.Process{From: from, To: from + 3.5, StartedBy: 5, Inherited: level(400), Copied: rt.Rise(copied, 0, 3), Blames: []rt.Blame{blame}}
			job.Processes = append(job.Processes, worker, worker)
		}
		return job
	}
	hostCases{
		"much of the data":     {epochs(100, rt.Blame{Line: 2}), finds(found{"fork-cow", 200, 2, "2 processes", false})},
		"a little of the data": {epochs(30, rt.Blame{Line: 2}), nothing},
		"much of the imports":  {epochs(100, rt.Blame{Line: 1, Import: "torch"}), aNote},
	}.check(t)
}

func TestReplacedWorkers(t *testing.T) {
	// Six workers live for 4 s each, one after another.
	inTurn := func(site rt.Site, kept, copied float64) rt.Job {
		job := rt.Job{Processes: []rt.Process{{}}}
		for from := 0.0; from < 24; from += 4 {
			job.Processes = append(job.Processes, rt.Process{
				From: from, To: from + 4, StartedBy: 5, Inherited: rt.Level(200), Copied: rt.Rise(copied, 0, 4),
				Blocks: []rt.Block{{Site: site, MiB: rt.Rise(kept, 0, 4)}},
			})
		}
		return job
	}
	hostCases{
		"each keeps memory":         {inTurn(rt.Site{Line: 7}, 50, 0), aNote},
		"each imports and warms up": {inTurn(rt.Site{Line: 7, Import: "sympy"}, 50, 40), nothing},
	}.check(t)
	for _, copied := range []float64{0, 150} {
		r := diagnose.Diagnose(inTurn(rt.Site{Line: 7}, 150-copied, copied).Record(), diagnose.Liveness{})
		if notes := strings.Join(r.RuleNotes.Host, "\n"); strings.Contains(notes, "explain fork-cow") != (copied > 0) {
			t.Errorf("with %v MiB of copies the notes are %q", copied, notes)
		}
	}
}
