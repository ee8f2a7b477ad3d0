package diagnose

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// These windows are tried when the whole run shows no growth. Only live memory counts in them: a part of a run can
// always be found in which the slack rises.

const (
	// A late rise must be this many times as tall as any that the job has given back.
	aboveTeeth = 1.5
	// A job that still runs may be in a burst of load, so its late rise must have lasted this many seconds.
	shortestLateRise = 60
	// A job is idle while it uses less than this share of a core.
	idleShare = 0.02
)

func judgeLive(l *ledger.Ledger, window engine.Window) *engine.Pass {
	if window.Last <= window.First || l.Times[window.Last]-l.Times[window.First] < trend.ShortestJudged {
		return nil
	}
	p := judge(l, window)
	findings := p.Outcome().Findings
	if !slices.ContainsFunc(findings, func(f engine.Finding) bool { return f.Cause.Traits.IsLive }) {
		return nil
	}
	return p
}

func repeatedLive(l *ledger.Ledger) ledger.Series {
	return l.Sum(slices.DeleteFunc(l.Select(ledger.Live), func(account *ledger.Account) bool { return account.IsSingle }))
}

// lateRise finds a leak that began late and was still rising at the end. To the whole run, that is one step.
func lateRise(whole *engine.Pass) *engine.Pass {
	if !whole.CanJudge() {
		return nil
	}
	window, live := whole.Window, repeatedLive(whole.Ledger)[:whole.Last+1]
	floor := trend.FloorOf(live)
	window.First = whole.First + trend.Onset(whole.Clock[whole.First:whole.Last+1], floor[whole.First:])
	var teeth float64
	for i := whole.First; i < window.First; i++ {
		teeth = max(teeth, live[i]-floor[i])
	}
	t := trend.Of(whole.Clock[:whole.Last+1], live, window.First, trend.Noise)
	seconds := whole.Times[whole.Last] - whole.Times[window.First]
	if window.First == whole.First || !t.Steady || t.Outlook.Shape != trend.Lasting || t.Growth < aboveTeeth*teeth ||
		(!whole.Job.HasEnded() && seconds < shortestLateRise) {
		return nil
	}
	return judgeLive(whole.Ledger, window)
}

// beforePause judges a job that ends by waiting in one line, for no longer than it had worked.
func beforePause(whole *engine.Pass) *engine.Pass {
	l, window := whole.Ledger, whole.Window
	if !whole.CanJudge() || !whole.Job.HasEnded() {
		return nil
	}
	// The very last samples may be of its exit.
	end := l.Index(l.Times[window.Last] - trend.ShortestJudged/2)
	waiting, from := l.Running(end), end
	for from > window.First && l.Running(from-1) == waiting {
		from--
	}
	cpu := func(at int) (seconds float64) {
		for _, usage := range l.Samples[at].Processes {
			seconds += float64(usage.CPU) / record.CPUTicks
		}
		return seconds
	}
	pause := l.Times[end] - l.Times[from]
	if !l.Frames[waiting].IsSingle || pause <= 0 || pause > l.Times[from]-l.Times[window.First] || cpu(end)-cpu(from) > idleShare*pause {
		return nil
	}
	window.Last = from
	return judgeLive(l, window)
}

// hasOnlyPaused is true of a running job that was growing a third of its run ago. Under uneven load it may go on, so it
// is called healthy only once it has been level for longer than it grew.
func hasOnlyPaused(whole *engine.Pass) bool {
	if whole.Job.End != report.Running || !whole.CanJudge() || whole.Outcome().Growth < whole.Threshold {
		return false
	}
	window := whole.Window
	window.Last = whole.Index(whole.Times[whole.First] + whole.JudgedSeconds()*2/3)
	return judgeLive(whole.Ledger, window) != nil
}

// amongImports judges a job that went on importing while it worked, so that start-up took most of the run.
func amongImports(whole *engine.Pass) *engine.Pass {
	l, window := whole.Ledger, whole.Window
	if len(l.Times) == 0 || l.Load != nil || whole.JudgedSeconds() > l.Duration()/2 {
		return nil
	}
	live := repeatedLive(l)
	window.First = slices.IndexFunc(live, func(bytes float64) bool { return bytes >= trend.SmallestSite })
	if window.First < 0 || window.First >= whole.First {
		return nil
	}
	return judgeLive(l, window)
}
