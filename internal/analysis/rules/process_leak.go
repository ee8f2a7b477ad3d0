package rules

import (
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

var processLeak = &report.Cause{
	ID:      "process-leak",
	Aliases: []string{"leak"},
	Brief:   "child processes pile up",
	Means: `Children are started and never stopped: pools, simulators or loaders that are made again and not closed. No
single process grows, so a profiler that looks at one sees nothing. The site is the line that started them.`,
	Bad: `def evaluate(policy):
    envs = SubprocVecEnv(makers)
    return rollout(envs, policy)`,
	Fixed: `def evaluate(policy):
    with contextlib.closing(SubprocVecEnv(makers)) as envs:
        return rollout(envs, policy)`,
	Traits: report.Traits{AddsProcesses: true},
}

// It runs first, since leaked children take all their memory with them, of whatever kind.
var processLeakRule = register(engine.Rule{Cause: processLeak, Run: findProcessLeaks})

func findProcessLeaks(p *engine.Pass) (result engine.Result) {
	var bounded []*ledger.Account
	for _, group := range p.Groups {
		count, isPiling := pilesUp(p, group.Count)
		if !isPiling {
			bounded = append(bounded, noteRecycling(p, &result, group)...)
			continue
		}
		accounts := slices.DeleteFunc(slices.Clone(p.Accounts), func(account *ledger.Account) bool { return account.Group != group })
		addPile(p, &result, pile{
			what: "child processes", holder: groupName(group, count.To), origin: group.Origin, stack: group.Stack, count: count,
			held: p.Sum(accounts), claims: engine.Whole(accounts), advice: "stop and join the children when their work is done, or reuse one set",
		})
	}
	result.Claims = engine.Whole(bounded)
	return result
}
