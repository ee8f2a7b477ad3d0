// Package peak explains the job at its highest: the line that was running, what was alive, which variables held it,
// and what would lower it.
package peak

import (
	"maps"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

const (
	// The library's own lines are listed beneath a line of the user's that has this share of the peak.
	dominantShare = 0.3
	// They begin where no one call has this share of that line, and are listed down to the second share.
	oneCallShare, listedShare = 0.9, 0.05
)

type analysis struct {
	*engine.Pass
	// level is nil on a device. The peak came at time, and was so many bytes high.
	level       ledger.Series
	time, bytes float64
	censuses    []record.Census
	// alive has the bytes of each stack at the peak, and running the stack that reached it.
	alive   map[record.StackID]float64
	running []record.Frame
	// firstStep is when an optimizer made its state, if the peak has that state. An earlier census would give it no size.
	firstStep float64
}

// Describe returns the peak, and the remedies that are worth a trial although nothing is known to come of them.
func Describe(p *engine.Pass) (peak report.Peak, worthTrying []report.Remedy) {
	if len(p.Times) > 0 {
		a := &analysis{Pass: p, level: p.WithBursts(), time: p.Times[p.Peak.Reached], censuses: p.Censuses, alive: map[record.StackID]float64{}}
		a.bytes = a.level[p.Peak.At]
		a.running = p.Frames.Stack(a.runningAt(p.Peak.Reached))
		peak = report.Peak{AtSeconds: a.time, Site: lastOfUser(a.running), Stages: a.stages()}
		peak.Sites, peak.Beneath = a.sites()
		held := a.variables()
		peak.Variables, peak.Shared, peak.Parts = held.listed(), held.shared(), a.tensors()
		peak.Advice, worthTrying = a.advice(&peak, held), a.poolRemedies()
	}
	return withEmptyLists(peak), worthTrying
}

func withEmptyLists(peak report.Peak) report.Peak {
	peak.Sites, peak.Beneath, peak.Variables = report.OrEmpty(peak.Sites), report.OrEmpty(peak.Beneath), report.OrEmpty(peak.Variables)
	peak.Shared, peak.Parts = report.OrEmpty(peak.Shared), report.OrEmpty(peak.Parts)
	peak.Stages, peak.Advice = report.OrEmpty(peak.Stages), report.OrEmpty(peak.Advice)
	return peak
}

func lastOfUser(stack []record.Frame) *ledger.Place {
	for _, frame := range slices.Backward(stack) {
		if frame.IsUser() {
			return new(ledger.PlaceOf(frame))
		}
	}
	return nil
}

// runningAt is the stack that brought the job to a sample's level. A brief line is over by the time of the sample, and
// is known by what it allocated.
func (a *analysis) runningAt(at int) record.StackID {
	stack, most := a.Running(at), float64(trend.SmallestSite)
	if last := a.LastOfBurst(at); a.Burst[at] >= most && lastOfUser(a.Frames.Stack(last)) != nil {
		return last
	}
	if at == 0 || (stack != 0 && stack == a.Running(at-1)) {
		return stack
	}
	running, line := stack, lastOfUser(a.Frames.Stack(stack))
	for _, account := range a.Accounts {
		switch rise := account.Bytes[at] - account.Bytes[at-1]; {
		case account.Kind != ledger.Live && account.Kind != ledger.Imported, account.Stack == 0:
		case rise >= trend.SmallestSite && line != nil && account.Site == *line:
			return running // it came last
		case rise > most && lastOfUser(a.Frames.Stack(account.Stack)) != nil:
			stack, most = account.Stack, rise
		}
	}
	return stack
}

// sites also fills in alive.
func (a *analysis) sites() ([]report.Site, []report.Part) {
	tally, weights := engine.NewSiteTally(), a.StacksAt(a.Peak.At)
	for _, account := range a.Peak.Accounts {
		stacks, bytes := weights[account], account.Bytes[a.Peak.At]
		if account.Kind != ledger.Live {
			continue
		} else if len(stacks) == 0 {
			stacks = map[record.StackID]float64{account.Stack: 1}
		}
		sum := sumOf(stacks)
		for _, stack := range ledger.Ranked(stacks) {
			tally.Add(account.Site, stack, bytes*stacks[stack]/sum)
			a.alive[stack] += bytes * stacks[stack] / sum
		}
	}
	return a.sitesIn(tally)
}

func (a *analysis) sitesIn(tally *engine.SiteTally) ([]report.Site, []report.Part) {
	sites := a.Sites(tally, tally.Sum()).Listed
	if len(sites) == 0 || float64(sites[0].Bytes) < dominantShare*a.bytes {
		return sites, nil
	}
	return sites, a.beneath(tally.Stacks[sites[0].Place])
}

// sumOf adds in a fixed order, so that the result is the same in every run.
func sumOf[K comparable](bytes map[K]float64) (sum float64) {
	for _, value := range slices.Sorted(maps.Values(bytes)) {
		sum += value
	}
	return sum
}

// beneath follows one line's stacks into the library, to the first function in which they part.
func (a *analysis) beneath(stacks map[record.StackID]float64) (parts []report.Part) {
	whole, tails := sumOf(stacks), map[record.StackID][]record.Frame{}
	for id := range stacks {
		stack := slices.DeleteFunc(a.Frames.Stack(id), func(frame record.Frame) bool { return !frame.IsPython() })
		for at := slices.IndexFunc(stack, record.Frame.IsUser); at >= 0; at = slices.IndexFunc(stack, record.Frame.IsUser) {
			stack = stack[at+1:]
		}
		tails[id] = stack
	}
	for depth := 0; ; depth++ {
		bytes := map[ledger.Place]float64{}
		for _, id := range ledger.Ranked(stacks) {
			if tail := tails[id]; depth < len(tail) {
				bytes[ledger.PlaceOf(tail[depth])] += stacks[id]
			}
		}
		places := ledger.Ranked(bytes)
		if len(places) > 0 && bytes[places[0]] >= oneCallShare*whole {
			maps.DeleteFunc(tails, func(_ record.StackID, tail []record.Frame) bool {
				return depth >= len(tail) || ledger.PlaceOf(tail[depth]) != places[0]
			})
			continue
		}
		for _, place := range places {
			if bytes[place] >= listedShare*whole {
				parts = append(parts, report.Part{Name: place.String() + " in " + place.Function + calleeOf(tails, stacks, depth, place), Bytes: int64(bytes[place])})
			}
		}
		if len(parts) < 2 {
			return nil
		}
		return parts
	}
}

// calleeOf names the function that a library's line calls, since a recording does not have that line's source.
func calleeOf(tails map[record.StackID][]record.Frame, stacks map[record.StackID]float64, depth int, place ledger.Place) string {
	for _, id := range ledger.Ranked(stacks) {
		if tail := tails[id]; depth+1 < len(tail) && ledger.PlaceOf(tail[depth]) == place {
			return ", calling " + tail[depth+1].Function
		}
	}
	return ""
}
