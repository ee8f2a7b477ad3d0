package diagnose

import (
	"slices"

	"whymem/internal/ledger"
	"whymem/internal/trend"
	"whymem/internal/units"
)

var processLeak = Cause{
	Name:  "process-leak",
	Brief: "child processes pile up",
	Means: `Children are started and never stopped: pools, simulators or loaders that are made again and not closed. No
single process grows, so a profiler that looks at one sees nothing. The site is the line that started them.`,
	Bad: `def evaluate(policy):
    envs = SubprocVecEnv(makers)
    return rollout(envs, policy)`,
	Fixed: `def evaluate(policy):
    with contextlib.closing(SubprocVecEnv(makers)) as envs:
        return rollout(envs, policy)`,
}

func (a *analysis) findProcessLeaks() {
	for _, team := range a.Teams {
		count, piling := a.pilesUp(team.Count)
		if !piling {
			a.noteRecycling(team)
			continue
		}
		accounts := slices.DeleteFunc(slices.Clone(a.Accounts), func(account *ledger.Account) bool { return account.Team != team })
		if a.addPile(pile{
			cause: processLeak, what: "child processes", holder: teamName(team, count.To), origin: team.Origin, stack: team.Stack,
			count: count, held: a.Sum(accounts), advice: "stop and join the children when their work is done, or reuse one set",
		}) {
			a.claim(accounts)
		}
	}
}

// noteRecycling tells of workers that grow for as long as they live, and are replaced in time.
func (a *analysis) noteRecycling(team *ledger.Team) {
	const fewestLives = 2
	var growths []float64
	for _, member := range team.Members {
		t := trend.Of(a.Times[member.First:member.First+len(member.Own)], member.Own, 0, noise)
		if t.Ongoing && t.Growth >= smallestFinding {
			growths = append(growths, t.Growth)
		}
	}
	if len(growths) >= fewestLives*int(team.Count.Peak()) && len(growths) > 0 {
		a.note("%s from %s grew by about %s each while they lived; only their being replaced keeps the job level%s",
			units.Plural(len(growths), "worker", "workers"), team.Origin, size(trend.Median(growths)), a.recycledSite(team, trend.Median(growths)))
	}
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
