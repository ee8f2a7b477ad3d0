package diagnose

import (
	"slices"

	"whymem/internal/analysis/ledger"
)

var processLeak = Cause{
	Name:  CauseProcessLeak,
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
