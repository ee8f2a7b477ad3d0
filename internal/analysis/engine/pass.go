package engine

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
)

// Window is the part of a run that is judged: the whole of it, a closer look at its end, what came before a relief,
// a test that is repeated, or a notebook's cell.
type Window struct {
	// First and Last are samples: the first after start-up, and the last before teardown.
	First, Last int
	// Clock has a time for each sample, in which the job's work goes on evenly.
	Clock []float64
	// Threshold is the growth, in bytes, that makes a finding.
	Threshold float64
	// Job is zero where the job's end says nothing of the window.
	Job report.Job
	// IsRepeatedWork is set when the samples are of the same work, done again and again.
	IsRepeatedWork bool
	// Cells are set for a whole notebook.
	Cells []report.Cell
}

// Pass is what a rule reads: the ledger, the window, and what earlier rules have left.
type Pass struct {
	*ledger.Ledger
	Window

	outcome                    Outcome
	claimed                    map[*ledger.Account]float64
	takenHoldings              []func(ledger.Holding) bool
	takenContexts, takenCaches []*ledger.GPUUsage
	released                   float64
	facts                      map[any]any
}

// NewPass returns one in which no rule has run.
func NewPass(l *ledger.Ledger, window Window) *Pass {
	return &Pass{
		Ledger: l, Window: window, claimed: map[*ledger.Account]float64{}, facts: map[any]any{},
		outcome: Outcome{Phases: map[string]float64{}, Devices: map[*ledger.GPU]Device{}},
	}
}

// Outcome is what has been found so far. It must not be changed.
func (p *Pass) Outcome() Outcome { return p.outcome }

// JudgedSeconds is the time from the window's start to the last sample.
func (p *Pass) JudgedSeconds() float64 {
	if len(p.Times) == 0 {
		return 0
	}
	return p.Times[len(p.Times)-1] - p.Times[p.First]
}

// CanJudge is true of any job that died for memory, however briefly it ran.
func (p *Pass) CanJudge() bool {
	return p.JudgedSeconds() >= trend.ShortestJudged || (p.Job.Death.OfMemory && len(p.Times) > 0)
}

// TrendOf judges a series of bytes within the window.
func (p *Pass) TrendOf(series ledger.Series) trend.Trend { return p.TrendWithin(series, trend.Noise) }

// TrendWithin is TrendOf for a series with a noise of its own, such as a count.
func (p *Pass) TrendWithin(series ledger.Series, noise float64) trend.Trend {
	end := min(p.Last+1, len(p.Times)) // there may be no sample
	return trend.Of(p.Clock[:end], series[:end], p.First, noise)
}

// IsEarly is true of a running job that has not had the time to show what is usual for it.
func (p *Pass) IsEarly() bool {
	return p.Job.End == report.Running && p.JudgedSeconds() < trend.LongRun
}

// Usual is the level that a series is at or under for half of the time since start-up.
func (p *Pass) Usual(series ledger.Series) float64 {
	return trend.Usual(p.Times[p.First:], series[p.First:])
}

// IsLarge reports whether growth is enough for a finding.
func (p *Pass) IsLarge(growth float64, isSteady bool) bool {
	return growth >= p.Threshold || (isSteady && growth >= trend.SmallestFinding && p.JudgedSeconds() >= trend.LongRun)
}

// IsGrowing reports whether a trend is large, and has not stopped.
func (p *Pass) IsGrowing(t trend.Trend) bool { return t.Ongoing && p.IsLarge(t.Growth, t.Steady) }

// Left is the share of an account that no rule has claimed.
func (p *Pass) Left(account *ledger.Account) float64 { return 1 - p.claimed[account] }

// Unclaimed returns the accounts of some kinds of which something is left.
func (p *Pass) Unclaimed(kinds ...ledger.Kind) []*ledger.Account {
	return slices.DeleteFunc(p.Select(kinds...), func(account *ledger.Account) bool { return p.Left(account) <= 0 })
}

// SumUnclaimed adds up what is left of some accounts.
func (p *Pass) SumUnclaimed(accounts []*ledger.Account) ledger.Series {
	sum := p.NewSeries()
	for _, account := range accounts {
		sum.AddScaled(account.Bytes, p.Left(account))
	}
	return sum
}

// IsTaken reports whether an earlier finding has counted a holding.
func (p *Pass) IsTaken(holding ledger.Holding) bool {
	return slices.ContainsFunc(p.takenHoldings, func(matches func(ledger.Holding) bool) bool { return matches(holding) })
}

// IsContextTaken reports whether a process's whole use of a GPU is in a finding.
func (p *Pass) IsContextTaken(usage *ledger.GPUUsage) bool {
	return slices.Contains(p.takenContexts, usage)
}

// IsCacheTaken reports whether torch's cache in it is.
func (p *Pass) IsCacheTaken(usage *ledger.GPUUsage) bool {
	return slices.Contains(p.takenCaches, usage)
}

// Released is the freed live memory that no growth has been set against yet.
func (p *Pass) Released() float64 { return p.released }

// Part is an account with its part of some growth.
type Part struct {
	*ledger.Account
	Growth, Rate float64
}

// Apportion shares the growth of some accounts' sum among them, by what each rose.
func (p *Pass) Apportion(accounts []*ledger.Account, t trend.Trend) []Part {
	var parts []Part
	var sum float64
	for _, account := range accounts {
		if rise := (account.Bytes[t.Last] - account.Bytes[t.First]) * p.Left(account); rise > 0 {
			parts, sum = append(parts, Part{Account: account, Growth: rise}), sum+rise
		}
	}
	for i := range parts {
		share := parts[i].Growth / sum
		parts[i].Growth, parts[i].Rate = share*t.Growth, share*t.Rate
	}
	return parts
}
