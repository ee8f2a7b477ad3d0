package diagnose

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/rules"
	"whymem/internal/analysis/trend"
	"whymem/internal/limit"
	"whymem/internal/record"
)

// judgeRun applies the rules for growth to the whole run, or to the part of it that tells more.
func judgeRun(l *ledger.Ledger, job report.Job) *engine.Pass {
	whole := judge(l, windowFrom(l, job, startupEnd(l)))
	if len(whole.Outcome().Findings) > 0 {
		return whole
	}
	for _, other := range []func(*engine.Pass) *engine.Pass{beforeRelief, closerLook, lateRise, beforePause, amongImports} {
		if p := other(whole); p != nil {
			return p
		}
	}
	return whole
}

func judge(l *ledger.Ledger, window engine.Window) *engine.Pass {
	p := engine.NewPass(l, window)
	if p.CanJudge() {
		engine.Run(p, rules.All, engine.Growth)
	}
	return p
}

// windowFrom goes from a sample to the job's teardown.
func windowFrom(l *ledger.Ledger, job report.Job, first int) engine.Window {
	clock := l.WithoutPauses(l.Times)
	return engine.Window{
		First: first, Last: min(teardownStart(l, clock, first), stallStart(l, job.Death, first)), Clock: clock,
		Threshold: max(trend.SmallestFinding, trend.FindingShare*trend.Usual(l.Times[first:], l.Total[first:])), Job: job,
	}
}

// beforeRelief judges a job that relief has kept level by what it did until then: it is not healthy for having been
// saved. Only what relief removes counts, since a load that ends near the limit would pass for any other growth.
func beforeRelief(whole *engine.Pass) *engine.Pass {
	relief, window := whole.FirstAction(record.Relieved), whole.Window
	if relief == nil || !whole.CanJudge() || relief.Time-whole.Times[whole.First] < trend.ShortestJudged {
		return nil
	}
	window.Last = min(window.Last, whole.Index(relief.Time))
	before := judge(whole.Ledger, window)
	findings := before.Outcome().Findings
	if len(findings) == 0 || slices.ContainsFunc(findings, func(f engine.Finding) bool { return !f.Cause.Traits.IsRelievable }) {
		return nil
	}
	return before
}

// closerLook finds a blow-up at the end of a job that died of it. To the whole of a long run, that is one step.
func closerLook(whole *engine.Pass) *engine.Pass {
	l := whole.Ledger
	for span := l.Duration() / trend.Zoom; whole.Job.Death.OfMemory; span /= trend.Zoom {
		first := l.Index(l.Duration() - span)
		if first <= whole.First || len(l.Times)-first < trend.MinZoomedSamples {
			break
		}
		if closer := judge(l, windowFrom(l, whole.Job, first)); len(closer.Outcome().Findings) > 0 {
			return closer
		}
		if span < 1 {
			break
		}
	}
	return nil
}

// startupEnd returns the sample at which the imports that begin the job are over, and the load of a service has begun.
func startupEnd(l *ledger.Ledger) int {
	// Imports pause for this long at most: a share of the run, since slow file systems make both longer.
	const shortestGap, gapShare = 0.7, 0.05
	imported, gap := l.Sum(l.Select(ledger.Imported)), max(shortestGap, gapShare*l.Duration())
	end, _ := ranksSpan(l)
	for i, level := end, 0.0; i < len(imported); i++ {
		if level > 0 && l.Times[i]-l.Times[end] > gap || l.Times[i] > l.Duration()/2 && level == 0 {
			break
		}
		if imported[i] >= level+trend.Noise {
			end, level = i, imported[i]
		}
	}
	if l.Load != nil {
		return max(end, l.Index(l.Load.From))
	}
	return end
}

// teardownStart returns the last sample before the memory in use falls for good. What is freed after that turns
// into slack, and must not pass for growth.
func teardownStart(l *ledger.Ledger, clock []float64, first int) int {
	inUse := l.Sum(l.Select(ledger.Live, ledger.Imported))
	end := len(inUse)
	if _, last := ranksSpan(l); last > first {
		end = last + 1
	}
	return first + trend.BeforeTeardown(clock[first:end], inUse[first:end], trend.SmallestSite)
}

// stopStart returns the sample at which whymem or the kernel told the job to stop, or else the last. A job that then
// saves its state, or is slow to die, has not stopped growing of itself.
func stopStart(l *ledger.Ledger, death report.Death, first int) int {
	if stop := l.FirstAction(record.Signaled); stop != nil {
		return max(l.Index(stop.Time), first)
	}
	if l.Load != nil && l.Load.Stopped {
		return max(l.Index(l.Load.To), first)
	}
	if victim := death.Fatal; victim != nil {
		return max(l.Index(victim.KilledAt), first)
	}
	return max(len(l.Times)-1, 0)
}

// stallStart returns the sample at which a job that the kernel killed had reached its limit, or else stopStart. The kernel
// first evicts the job's own code, and the job then crawls, which is not its growth having stopped. The same goes for a
// job that passes memory.high.
func stallStart(l *ledger.Ledger, death report.Death, first int) int {
	// A job that stood for longer than this many times its rise was level, and a level within this share is a stall.
	const longestStall, stallShare = 2, 0.02
	reached, last := death.Reached(), stopStart(l, death, first)
	if high := slices.IndexFunc(l.Header.Limits, func(applied limit.Limit) bool { return applied.Kind == limit.High }); reached == nil && high >= 0 {
		reached = &l.Header.Limits[high]
	}
	if reached == nil || reached.Counts != limit.Unreclaimable || reached.Kind == limit.Given || len(l.Times) == 0 {
		return last
	}
	usage := l.Usage(reached.Counts)
	full := (1 - stallShare) * usage[first:].Peak()
	at := first + slices.IndexFunc(usage[first:], func(bytes float64) bool { return bytes >= full })
	rise, isAtLimit := l.Times[at]-l.Times[first], l.Headroom(*reached, usage, at) <= limit.NearShare*float64(reached.Bytes)
	// Just below memory.high nothing holds a job back, so one that stands there has stopped of itself.
	isHeldBack := reached.CanKill() || usage.Peak() >= (1-stallShare)*float64(reached.Bytes)
	if isAtLimit && isHeldBack && rise >= trend.ShortestJudged && l.Times[last]-l.Times[at] <= longestStall*rise {
		return at
	}
	return last
}
