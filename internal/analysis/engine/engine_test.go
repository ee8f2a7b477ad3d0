package engine_test

import (
	"maps"
	"slices"
	"testing"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

var someCause = &report.Cause{ID: "some"}

// newPass has two samples, and live accounts that rise from 0 to each size.
func newPass(sizes ...float64) *engine.Pass {
	l := &ledger.Ledger{Times: []float64{0, 1}}
	for _, size := range sizes {
		l.Accounts = append(l.Accounts, &ledger.Account{Key: ledger.Key{Kind: ledger.Live}, Bytes: ledger.Series{0, size}})
	}
	return engine.NewPass(l, engine.Window{Last: 1, Clock: l.Times})
}

func returning(cause *report.Cause, result engine.Result) *engine.Rule {
	return &engine.Rule{Cause: cause, Run: func(*engine.Pass) engine.Result { return result }}
}

func run(p *engine.Pass, rules ...*engine.Rule) engine.Outcome {
	engine.Run(p, rules, engine.Growth)
	return p.Outcome()
}

func TestRulesRunOnceEachInTheirStageAndOrder(t *testing.T) {
	var order string
	rule := func(name string, stage engine.Stage, after ...*engine.Rule) *engine.Rule {
		return &engine.Rule{Stage: stage, After: after, Run: func(*engine.Pass) engine.Result {
			order += name
			return engine.Result{}
		}}
	}
	a := rule("a", engine.Growth)
	b, c := rule("b", engine.Growth, a), rule("c", engine.Growth, a)
	d := rule("d", engine.Growth, b, c)
	rules := []*engine.Rule{rule("p", engine.Peaks, d), d, c, b, a}
	for stage, want := range map[engine.Stage]string{engine.Growth: "abcd", engine.Peaks: "p", engine.Devices: ""} {
		order = ""
		engine.Run(newPass(), rules, stage)
		if order != want {
			t.Errorf("stage %d ran %q, want %q", stage, order, want)
		}
	}
}

func TestAClaimGetsOnlyWhatIsLeft(t *testing.T) {
	p := newPass(100, 40)
	first, second := p.Accounts[0], p.Accounts[1]
	share := func(share float64) engine.Claims {
		return engine.Claims{Accounts: map[*ledger.Account]float64{first: share}}
	}
	for i, c := range []struct {
		result   engine.Result
		bytes    float64
		accounts int
	}{
		{engine.Result{}, 140, 2},
		{engine.Result{Findings: []engine.Finding{{Claims: share(0.25)}}}, 115, 2},
		{engine.Result{Claims: share(0.5)}, 65, 2},
		{engine.Result{Findings: []engine.Finding{{Claims: share(0.5)}}}, 40, 1},
		{engine.Result{Claims: engine.Whole([]*ledger.Account{first, second})}, 0, 0},
	} {
		run(p, returning(someCause, c.result))
		if bytes, left := p.SumUnclaimed(p.Accounts)[1], p.Unclaimed(ledger.Live); bytes != c.bytes || len(left) != c.accounts {
			t.Errorf("after rule %d, %v bytes are left in %d accounts; want %v in %d", i, bytes, len(left), c.bytes, c.accounts)
		}
	}
}

func TestLaterRulesSeeWhatIsTaken(t *testing.T) {
	p, context, cache := newPass(), &ledger.GPUUsage{}, &ledger.GPUUsage{}
	ofThreads := ledger.Holding{ByThreads: &ledger.Threads{}}
	run(p, returning(someCause, engine.Result{Claims: engine.Claims{
		Holdings: func(h ledger.Holding) bool { return h.ByThreads != nil },
		Contexts: []*ledger.GPUUsage{context}, Caches: []*ledger.GPUUsage{cache},
	}}))
	if !p.IsTaken(ofThreads) || !p.IsContextTaken(context) || !p.IsCacheTaken(cache) {
		t.Error("something that was claimed is not taken")
	}
	if p.IsTaken(ledger.Holding{}) || p.IsContextTaken(cache) || p.IsCacheTaken(context) {
		t.Error("something that was not claimed is taken")
	}
}

func TestGrowthIsApportionedByWhatIsLeftOfEachRise(t *testing.T) {
	p := newPass(120, 20, -50)
	run(p, returning(nil, engine.Result{Claims: engine.Claims{Accounts: map[*ledger.Account]float64{p.Accounts[0]: 0.5}}}))
	rise := p.TrendOf(p.NewSeries())
	rise.Growth, rise.Rate = 40, 4
	want := []engine.Part{{Account: p.Accounts[0], Growth: 30, Rate: 3}, {Account: p.Accounts[1], Growth: 10, Rate: 1}}
	if got := p.Apportion(p.Accounts, rise); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheHostsSumsAddUp(t *testing.T) {
	p, unseen := newPass(), &report.Cause{ID: "unseen", Traits: report.Traits{IsUnexplained: true}}
	got := run(p,
		returning(someCause, engine.Result{Growth: 100, Released: 30, Phases: map[string]float64{"train": 60, "eval": 40}}),
		returning(unseen, engine.Result{Growth: 20, Released: -10, Phases: map[string]float64{"train": 20}}),
		returning(nil, engine.Result{Growth: 3}),
	)
	if got.Growth != 123 || got.Unexplained != 20 || p.Released() != 20 || !maps.Equal(got.Phases, map[string]float64{"train": 80, "eval": 40}) {
		t.Errorf("got %+v, with %v released", got, p.Released())
	}
}

func TestDeviceSumsAddUpApartFromTheHosts(t *testing.T) {
	type shares = map[*ledger.GPU]engine.DeviceShare
	a, b := &ledger.GPU{}, &ledger.GPU{}
	got := run(newPass(),
		returning(someCause, engine.Result{
			Findings:     []engine.Finding{{OnDevices: shares{a: {Bytes: 10, Rate: 1}, b: {Bytes: 30, Rate: 3}}}},
			DeviceGrowth: map[*ledger.GPU]float64{a: 15, b: 30},
		}),
		returning(someCause, engine.Result{
			Findings: []engine.Finding{{OnDevices: shares{a: {Bytes: 50, Rate: 5}}}}, DeviceGrowth: map[*ledger.GPU]float64{a: 50},
		}),
	)
	want := map[*ledger.GPU]engine.Device{a: {Growth: 65, Explained: 60, Rate: 6}, b: {Growth: 30, Explained: 30, Rate: 3}}
	if !maps.Equal(got.Devices, want) || got.Growth != 0 {
		t.Errorf("got %v, with %v on the host; want %v and 0", got.Devices, got.Growth, want)
	}
	if f := got.Findings[0]; f.Bytes != 40 || f.Rate != 4 || !slices.Equal(f.Devices(), []*ledger.GPU{b, a}) {
		t.Errorf("got %+v, want 40 bytes at 4 a second, and the larger device first", f)
	}
}

func TestAFindingHasItsRulesCauseUnlessItNamesOne(t *testing.T) {
	other := &report.Cause{ID: "other"}
	got := run(newPass(), returning(someCause, engine.Result{Findings: []engine.Finding{{}, {Cause: other}}})).Findings
	if len(got) != 2 || got[0].Cause != someCause || got[1].Cause != other {
		t.Errorf("got %+v", got)
	}
}

func TestAnAdoptedFindingClaimsNothing(t *testing.T) {
	p := newPass(100)
	engine.Adopt(p, engine.Finding{Cause: someCause, Bytes: 100, Claims: engine.Whole(p.Accounts)})
	if got := p.Outcome(); len(got.Findings) != 1 || got.Growth != 0 || p.Left(p.Accounts[0]) != 1 {
		t.Errorf("got %+v, with %v of the account left", got, p.Left(p.Accounts[0]))
	}
}

func TestAFactIsComputedOnceForEachPass(t *testing.T) {
	var calls int
	count := func(*engine.Pass) int {
		calls++
		return calls
	}
	fact, other, first, second := engine.NewFact(count), engine.NewFact(count), newPass(), newPass()
	got := []int{fact.Of(first), fact.Of(first), fact.Of(second), other.Of(first), fact.Of(first)}
	if want := []int{1, 1, 2, 3, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
