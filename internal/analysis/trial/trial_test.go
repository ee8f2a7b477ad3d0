package trial

import (
	"slices"
	"strings"
	"testing"

	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/units"
)

// level is what every job of these tests takes before it grows, in MiB.
const level = 400

func finding(cause string, mib int64, ids ...string) report.Finding {
	found := report.Finding{Cause: cause, Traits: rules.CausesNamed(cause)[0].Traits, Bytes: mib * units.MiB}
	for _, id := range ids {
		found.Remedies = append(found.Remedies, report.Remedy{ID: &id})
	}
	return found
}

func slack(mib int64) report.Finding {
	return finding("allocator-slack", mib, "trim", "mmap-threshold")
}
func garbage(mib int64) report.Finding { return finding("gc-cycles", mib, "gc") }
func leak(mib int64) report.Finding    { return finding("python-retained", mib) }
func mapped(mib int64) report.Finding  { return finding("file-cache", mib, "shed-mapped") }

// grown is a run of 10 s that grows by its findings.
func grown(findings ...report.Finding) Run {
	run := Run{End: Finished, Verdict: report.Healthy, Seconds: 10, Findings: findings}
	for _, finding := range findings {
		run.Verdict, run.GrowthBytes = report.Problem, run.GrowthBytes+finding.Bytes
	}
	return run.peaking(level + run.GrowthBytes/units.MiB)
}

func (r Run) peaking(mib int64) Run {
	r.PeakBytes, r.LatePeakBytes, r.PeakRSSBytes = mib*units.MiB, mib*units.MiB, mib*units.MiB
	return r
}

func (r Run) with(change func(*Run)) Run { change(&r); return r }
func (r Run) taking(seconds float64) Run { r.Seconds = seconds; return r }
func (r Run) ending(end End) Run         { r.End = end; return r }
func (r Run) cutAt(steps int64) Run      { r.End, r.Steps = CutShort, steps; return r }

// world gives the runs that each treatment has, in turn. One that it does not name has no effect.
type world map[string][]Run

// play follows a plan to its end, and returns the judgement and the order of the runs.
func play(t *testing.T, plan Plan, w world) (Result, []string) {
	t.Helper()
	if plan.CanApply == nil {
		plan.CanApply = func([]string) bool { return true }
	}
	var trials []Trial
	var order []string
	for treatment, goesOn := plan.Next(trials); goesOn; treatment, goesOn = plan.Next(trials) {
		if len(trials) > 0 && plan.Left(trials) < 1 || len(order) > 30 {
			t.Fatalf("%d runs are left after %v", plan.Left(trials), order)
		}
		runs, done := w[treatment.Name()], 0
		if runs == nil {
			runs = w[UntreatedName]
		}
		if at := indexOf(trials, treatment); at >= 0 {
			done = len(trials[at].Runs)
		}
		trials, order = Add(trials, treatment, runs[done%len(runs)]), append(order, treatment.Name())
	}
	return Judge(trials, false), order
}

func rowNamed(t *testing.T, result Result, name string) Row {
	t.Helper()
	at := slices.IndexFunc(result.Trials, func(row Row) bool { return row.Name == name })
	if at < 0 {
		t.Fatalf("%s was not tried", name)
	}
	return result.Trials[at]
}

func TestJudgement(t *testing.T) {
	printing := func(lines int64) func(*Run) { return func(r *Run) { r.End, r.OutputLines = CutShort, lines } }
	loading := func(r *Run) { r.PeakBytes = 2000 * units.MiB }
	for name, c := range map[string]struct {
		world     world
		best      string
		outcomes  map[string]Outcome
		remaining string
	}{
		"a wide spread does not hide a cure": {
			world: world{"untreated": {grown(slack(490)), grown(slack(1900))}, "trim": {grown()}}, best: "trim",
		},
		"a lucky run is no win": {
			world:    world{"untreated": {grown(slack(957)), grown(slack(490))}, "trim": {grown(slack(450))}},
			outcomes: map[string]Outcome{"trim": Same}, remaining: "allocator-slack",
		},
		"a remedy must work each time": {
			world: world{"untreated": {grown(slack(500))}, "trim": {grown(), grown(slack(500))}}, remaining: "allocator-slack",
		},
		"worse and failing remedies are shown so": {
			world:    world{"untreated": {grown(slack(340))}, "trim": {grown(slack(1878))}, "mmap-threshold": {grown().ending(Failed)}},
			outcomes: map[string]Outcome{"trim": Worse, "mmap-threshold": Fails}, remaining: "allocator-slack",
		},
		"a lower floor with the same peak is no win": {
			world: world{"untreated": {grown(slack(300))}, "trim": {grown().peaking(level + 295)}}, remaining: "allocator-slack",
		},
		"a peak at start-up does not hide a cure": {
			world: world{"untreated": {grown(slack(300)).with(loading)}, "trim": {grown().with(loading)}}, best: "trim",
		},
		"trimming a little beside a leak is no win": {
			world:    world{"untreated": {grown(leak(500), slack(80))}, "trim": {grown(leak(500))}},
			outcomes: map[string]Outcome{"trim": Lower}, remaining: "python-retained",
		},
		"half a cure is called that": {
			world: world{"untreated": {grown(garbage(300), leak(250))}, "gc": {grown(leak(250))}, "gc,trim": {grown(leak(245))}},
			best:  "gc", outcomes: map[string]Outcome{"gc": Partial}, remaining: "python-retained",
		},
		"a small leak is shown beside a cure": {
			world: world{"untreated": {grown(slack(900), leak(50))}, "trim": {grown(leak(50))}}, best: "trim", remaining: "python-retained",
		},
		"of two equal winners the faster": {
			world: world{"untreated": {grown(slack(900))}, "trim": {grown().taking(12)}, "mmap-threshold": {grown().peaking(level + 30)}},
			best:  "mmap-threshold",
		},
		"a slow winner loses to a somewhat higher one": {
			world: world{"untreated": {grown(slack(900))}, "trim": {grown().peaking(level + 150)}, "mmap-threshold": {grown().taking(15)}},
			best:  "trim",
		},
		"two causes take two remedies": {
			world: world{
				"untreated": {grown(garbage(300), slack(250))}, "gc": {grown(slack(250))}, "mmap-threshold": {grown(garbage(300))},
				"gc,mmap-threshold": {grown()},
			},
			best: "gc,mmap-threshold",
		},
		"a collection may pay only with a trim": {
			world: world{"untreated": {grown(garbage(159))}, "gc": {grown().peaking(level + 150)}, "gc,trim": {grown()}}, best: "gc,trim",
		},
		"a remedy that adds nothing is left out, however its time fell": {
			world: world{
				"untreated": {grown(garbage(150))}, "gc": {grown().peaking(level + 18).taking(11.3)},
				"gc,trim": {grown().peaking(level + 18).taking(9.6)},
			},
			best: "gc",
		},
		"a remedy may uncover a second cause": {
			world: world{"untreated": {grown(mapped(600))}, "shed-mapped": {grown(slack(300))}, "shed-mapped,trim": {grown()}},
			best:  "shed-mapped,trim",
		},
		"mapped files are judged by summed RSS": {
			world: world{
				"untreated":   {grown(mapped(300)).with(func(r *Run) { r.PeakRSSBytes = 3000 * units.MiB })},
				"shed-mapped": {grown(mapped(290)).with(func(r *Run) { r.PeakRSSBytes = 800 * units.MiB })},
			},
			best: "shed-mapped",
		},
		"a job that was killed and now finishes": {
			world: world{"untreated": {grown(slack(500)).ending(OutOfMemory)}, "mmap-threshold": {grown().peaking(level + 495)}},
			best:  "mmap-threshold", outcomes: map[string]Outcome{"trim": Fails, "mmap-threshold": Works},
		},
		"fewer steps explain less growth": {
			world:    world{"untreated": {grown(slack(900)).cutAt(900)}, "trim": {grown(slack(90)).cutAt(90)}},
			outcomes: map[string]Outcome{"trim": Same}, remaining: "allocator-slack",
		},
		"less output explains less growth": {
			world:     world{"untreated": {grown(slack(900)).with(printing(900))}, "trim": {grown(slack(90)).with(printing(90))}},
			remaining: "allocator-slack",
		},
		"with no sign of progress half is not enough": {
			world:    world{"untreated": {grown(slack(900)).cutAt(0)}, "trim": {grown(slack(450)).cutAt(0)}},
			outcomes: map[string]Outcome{"trim": Unproven}, remaining: "allocator-slack",
		},
		"a job that finds its work done": {
			world: world{
				"untreated": {grown(slack(900))},
				"trim":      {grown().taking(0.3).with(func(r *Run) { r.Verdict = report.Inconclusive })},
			},
			outcomes: map[string]Outcome{"trim": Unproven}, remaining: "allocator-slack",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, order := play(t, Plan{Runs: 3}, c.world)
			if best := strings.Join(result.Best, ","); best != c.best || (result.Answer == UseRemedy) != (best != "") {
				t.Fatalf("the best is %q, want %q: %s, after %v", best, c.best, result.Headline, order)
			}
			if c.best != "" && len(rowNamed(t, result, c.best).Runs) != 3 {
				t.Errorf("the best was not repeated: %v", order)
			}
			for name, want := range c.outcomes {
				if got := rowNamed(t, result, name).Outcome; got != want {
					t.Errorf("%s is %s, want %s", name, got, want)
				}
			}
			if got := append(result.Remaining, report.Finding{})[0].Cause; got != c.remaining {
				t.Errorf("%q remains, want %q", got, c.remaining)
			}
		})
	}
}

func TestAVariantThatIsOverAtOnceIsNotTheBest(t *testing.T) {
	result, _ := play(t, Plan{Runs: 2, Variants: []Treatment{{Variant: "empty"}, {Variant: "cured"}}}, world{
		"untreated": {grown(leak(500))}, "cured": {grown()},
		"empty": {grown().taking(0.3).with(func(r *Run) { r.Verdict = report.Inconclusive })},
	})
	if got := rowNamed(t, result, "empty").Outcome; got != Unproven || !rowNamed(t, result, "cured").IsBest {
		t.Errorf("the empty variant is %s: %s", got, result.Headline)
	}
}

func TestPlan(t *testing.T) {
	variants := []Treatment{{Variant: "a", Shell: "a"}, {Variant: "b", Shell: "b"}}
	killed := grown(garbage(500)).ending(OutOfMemory)
	tooShort := grown().with(func(r *Run) { r.Verdict = report.Inconclusive })
	for name, c := range map[string]struct {
		plan   Plan
		world  world
		order  string
		answer Answer
	}{
		"healthy":        {Plan{Runs: 3}, world{"untreated": {grown()}}, "untreated", Healthy},
		"too short":      {Plan{Runs: 3}, world{"untreated": {tooShort}}, "untreated", Inconclusive},
		"no remedy fits": {Plan{Runs: 3}, world{"untreated": {grown(leak(300))}}, "untreated", NothingWorks},
		"failing":        {Plan{Runs: 3, Variants: variants}, world{"untreated": {grown(slack(300)).ending(Failed)}}, "untreated", JobFailed},
		"not repeatable": {
			Plan{Runs: 3}, world{"untreated": {grown(garbage(300)), grown().ending(Failed)}, "gc": {grown().ending(Failed)}},
			"untreated gc untreated", JobFailed,
		},
		"repeats alternate": {
			Plan{Runs: 3}, world{"untreated": {grown(slack(300))}, "trim": {grown()}},
			"untreated trim mmap-threshold untreated trim untreated trim", UseRemedy,
		},
		"one run each": {Plan{Runs: 1}, world{"untreated": {grown(garbage(300))}, "gc": {grown()}}, "untreated gc", UseRemedy},
		"unavailable": {
			Plan{Runs: 1, CanApply: func(ids []string) bool { return !slices.Contains(ids, "trim") }},
			world{"untreated": {grown(garbage(300), slack(300))}}, "untreated gc mmap-threshold gc,mmap-threshold", NothingWorks,
		},
		"variants of a leak": {
			Plan{Runs: 2, Variants: variants}, world{"untreated": {grown(leak(300))}, "b": {grown()}}, "untreated a b untreated b", UseVariant,
		},
		"variants of a healthy job": {
			Plan{Runs: 2, Variants: variants}, world{"untreated": {grown()}, "a": {grown().peaking(100)}}, "untreated a b untreated a", Healthy,
		},
		"stopped at the limit": {Plan{Runs: 2}, world{"untreated": {killed}, "gc": {grown()}}, "untreated gc untreated gc", UseRemedy},
		"killed by the kernel": {
			Plan{Runs: 2}, world{"untreated": {killed.with(func(r *Run) { r.IsUnguarded = true })}, "gc": {grown()}}, "untreated gc gc", UseRemedy,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if result, order := play(t, c.plan, c.world); strings.Join(order, " ") != c.order || result.Answer != c.answer {
				t.Errorf("%s after %v, want %s after %s", result.Answer, order, c.answer, c.order)
			}
		})
	}
}

func TestTimeRatio(t *testing.T) {
	withFindings := grown(garbage(300))
	for name, c := range map[string]struct {
		untreated []Run
		treated   Run
		want      float64 // 0 for unknown
	}{
		"the cold first run is left out": {[]Run{withFindings.taking(60), withFindings, withFindings}, grown().taking(12), 1.2},
		"cut short, with steps":          {[]Run{withFindings.cutAt(100)}, grown().cutAt(50), 2},
		"cut short, without":             {[]Run{withFindings.cutAt(0)}, grown().cutAt(0), 0},
		"against a job that was killed":  {[]Run{withFindings.ending(OutOfMemory)}, grown(), 0},
	} {
		result, _ := play(t, Plan{Runs: 3}, world{"untreated": c.untreated, "gc": {c.treated}})
		if got := rowNamed(t, result, "gc").TimeRatio; (got == nil) != (c.want == 0) || got != nil && *got != c.want {
			t.Errorf("%s: want %v: %s", name, c.want, result.Headline)
		}
	}
}

func TestUnevenTimesAreDoubted(t *testing.T) {
	for seconds, want := range map[float64]bool{10.5: false, 15: true} {
		result, _ := play(t, Plan{Runs: 2}, world{"untreated": {grown(garbage(300)).taking(60), grown(garbage(300))}, "gc": {grown(), grown().taking(seconds)}})
		if strings.Contains(strings.Join(result.Notes, " "), "unequal times") != want {
			t.Errorf("runs of 10 and %v s: %q", seconds, result.Notes)
		}
	}
}

func TestInterruptedTrialsNameNoWinner(t *testing.T) {
	trials := Add(Add(nil, Treatment{}, grown(garbage(300))), Treatment{Remedies: []string{"gc"}}, grown())
	for count := range len(trials) + 1 {
		if result := Judge(trials[:count], true); result.Answer != Interrupted || len(result.Best) > 0 || len(result.Trials) != count {
			t.Errorf("after %d runs: %+v", count, result)
		}
	}
}

func TestMeasure(t *testing.T) {
	exited := func(code int) report.Job { return report.Job{End: report.Exited, ExitCode: &code} }
	for _, c := range []struct {
		job  report.Job
		tail string
		want End
	}{
		{exited(0), "caught a MemoryError", Finished},
		{exited(1), "KeyError: 3", Failed},
		{exited(1), "MemoryError", OutOfMemory},
		{exited(1), "torch.OutOfMemoryError: CUDA out of memory", Failed},
		{report.Job{End: report.OOMKilled}, "", OutOfMemory},
		{report.Job{End: report.StoppedAtLimit}, "", OutOfMemory},
		{report.Job{End: report.Signaled, Signal: "SIGSEGV"}, "", Failed},
		{report.Job{End: report.Signaled, Signal: "SIGTERM", CutShort: true}, "", CutShort},
	} {
		c.job.DurationSeconds = 10
		run := Measure(&report.Report{Job: c.job, Census: report.Census{PauseSeconds: 2}}, Output{Tail: []string{c.tail}})
		if run.End != c.want || run.Seconds != 8 {
			t.Errorf("%+v, %q: %s after %v s, want %s after 8 s", c.job, c.tail, run.End, run.Seconds, c.want)
		}
	}
}
