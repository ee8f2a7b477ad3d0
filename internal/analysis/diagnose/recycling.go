package diagnose

import (
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

const (
	// A team is known to be recycled when each of its places has had so many workers that grew.
	fewestLives = 2
	// Lives differ by this factor, through jitter and uneven load. A worker that is larger still is not being bounded.
	lifeSpread = 1.5
)

// noteRecycling tells of workers that grow for as long as they live, and are replaced in time.
func (a *analysis) noteRecycling(team *ledger.Team) {
	places, lastStart := int(team.Count.Peak()), 0
	for _, member := range team.Members {
		lastStart = max(lastStart, member.First)
	}
	var growths, replacedPeaks []float64
	for _, member := range team.Members {
		end := member.First + len(member.Own)
		if t := trend.Of(a.Times[member.First:end], member.Own, 0, noise); t.Ongoing && t.Growth >= smallestFinding {
			if growths = append(growths, t.Growth); end <= lastStart+1 && end < len(a.Times) {
				replacedPeaks = append(replacedPeaks, member.Own.Peak())
			}
		}
	}
	isRepeated := len(growths) >= fewestLives*places
	if len(growths) == 0 || !isRepeated && (len(replacedPeaks) < places || team.Count[a.last] == 0) {
		return
	}
	typical := trend.Median(growths)
	a.note("%s from %s grew by about %s each while they lived; only their being replaced keeps the job level%s",
		units.Plural(len(growths), "worker", "workers"), team.Origin, size(typical), a.recycledSite(team, typical))
	// Their saw-teeth drift in and out of step, so the floor of their sum rises for a while though none of them does.
	if places > 1 && len(replacedPeaks) >= places && !a.death.ofMemory && isBounded(team, replacedPeaks[:places]) {
		heap := a.Select(ledger.Live, ledger.HeapSlack, ledger.ArenaSlack, ledger.Unexplained)
		a.claim(slices.DeleteFunc(heap, func(account *ledger.Account) bool { return account.Team != team }))
	}
}

// isBounded reports whether no worker has outgrown the first that were replaced, and their number has not risen.
func isBounded(team *ledger.Team, firstPeaks []float64) bool {
	most := lifeSpread * slices.Max(firstPeaks)
	return team.Count[:len(team.Count)/2].Peak() >= team.Count.Peak() &&
		!slices.ContainsFunc(team.Members, func(member *ledger.Member) bool { return member.Own.Peak() > most })
}

// recycledSite names the line behind each worker's growth, or gives "". What a worker loads may be as large and comes
// and goes with it too, but rises in few samples.
func (a *analysis) recycledSite(team *ledger.Team, growth float64) string {
	var likeliest *ledger.Account
	most := len(a.Times) / 3 // a leak rises in at least so many
	for _, account := range a.Select(ledger.Live) {
		if account.Team != team || account.Site.File == "" || account.Bytes.Peak() < growth/2 {
			continue
		}
		var rises, falls int
		for i := 1; i < len(a.Times); i++ {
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
