package rules

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

const (
	// A group is known to be recycled when it has had this many times as many growing workers as ever ran at once.
	minLives = 2
	// Lives differ by this factor, through jitter and uneven load. A worker that is larger still is not being bounded.
	lifeSpread = 1.5
)

// noteRecycling tells of workers that grow for as long as they live, and are replaced in time. It returns the
// accounts that this keeps bounded.
func noteRecycling(p *engine.Pass, result *engine.Result, group *ledger.SpawnGroup) []*ledger.Account {
	places, lastStart := int(group.Count.Peak()), 0
	for _, member := range group.Members {
		lastStart = max(lastStart, member.First)
	}
	var growths, replacedPeaks []float64
	for _, member := range group.Members {
		if member.Own.Peak()-member.WarmUp < trend.SmallestFinding {
			continue // it would have levelled off
		}
		end := member.First + len(member.Own)
		if t := trend.Of(p.Times[member.First:end], member.Own, 0, trend.Noise); t.Ongoing && t.Growth >= trend.SmallestFinding {
			growths = append(growths, t.Growth)
			if end <= lastStart+1 && end < len(p.Times) {
				replacedPeaks = append(replacedPeaks, member.Own.Peak())
			}
		}
	}
	isRepeated := len(growths) >= minLives*places
	if len(growths) == 0 || !isRepeated && (len(replacedPeaks) < places || group.Count[p.Last] == 0) {
		return nil
	}
	typical := trend.Median(growths)
	site, copies := recycledSite(p, group, typical), recycledCopies(p, group, typical)
	if _, isFinding := passingCopies(p); !isFinding || site != "" || copies == "" {
		why := "; only their being replaced keeps the job level" + site
		if site == "" && copies != "" {
			why = copies // these end when there is nothing left to copy
		}
		result.Note("%s from %s grew by about %s each while they lived%s", units.Plural(len(growths), "worker", "workers"), group.Origin, size(typical), why)
	}
	// Their saw-teeth drift in and out of step, so the floor of their sum rises for a while though none of them does.
	if places > 1 && len(replacedPeaks) >= places && !p.Job.Death.OfMemory && isBounded(group, replacedPeaks[:places]) {
		heap := p.Select(ledger.Live, ledger.HeapSlack, ledger.ArenaSlack, ledger.Unexplained)
		return slices.DeleteFunc(heap, func(account *ledger.Account) bool { return account.Group != group })
	}
	return nil
}

// isBounded reports whether no worker has outgrown the first that were replaced, and their number has not risen.
func isBounded(group *ledger.SpawnGroup, firstPeaks []float64) bool {
	most := lifeSpread * slices.Max(firstPeaks)
	return group.Count[:len(group.Count)/2].Peak() >= group.Count.Peak() &&
		!slices.ContainsFunc(group.Members, func(member *ledger.Member) bool { return member.Own.Peak() > most })
}

// recycledCopies says so if copy-on-write is most of each worker's growth, or gives "".
func recycledCopies(p *engine.Pass, group *ledger.SpawnGroup, growth float64) string {
	for _, account := range p.Select(ledger.Copied) {
		if account.Group == group && account.Bytes.Peak() >= growth*group.Count.Peak()/2 {
			what := "copy their parent's data as they read it"
			if copiesAt(p, []*ledger.Account{account}, p.Last).areOfImports() {
				what = copyingImports
			}
			return "; they " + what + " (whymem explain " + forkCow.ID + ")"
		}
	}
	return ""
}

// recycledSite names the line behind each worker's growth, or gives "". What a worker loads may be as large and comes
// and goes with it too, but rises in few samples.
func recycledSite(p *engine.Pass, group *ledger.SpawnGroup, growth float64) string {
	var likeliest *ledger.Account
	most := len(p.Times) / 3 // a leak rises in at least so many
	for _, account := range p.Select(ledger.Live) {
		if account.Group != group || account.Site.File == "" || account.Bytes.Peak() < growth/2 {
			continue
		}
		var rises, falls int
		for i := 1; i < len(p.Times); i++ {
			if account.Bytes[i] > account.Bytes[i-1] {
				rises++
			} else if account.Bytes[i] < account.Bytes[i-1] {
				falls++
			}
		}
		// Buffers that come and go with each request rise about as often as they fall.
		if rises > most && rises > 2*falls {
			likeliest, most = account, rises
		}
	}
	if likeliest == nil {
		return ""
	}
	return "; the growth is from " + likeliest.Site.String()
}
