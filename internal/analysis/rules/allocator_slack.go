package rules

import (
	"fmt"
	"math"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

var allocatorSlack = &report.Cause{
	ID:      "allocator-slack",
	Aliases: []string{"fragmentation", "heap-fragmentation"},
	Brief:   "heap fragmentation: freed memory that the allocator keeps",
	Means: `The job has freed this memory, but the kernel has not got it back. glibc returns only the top of a heap, so one
small block that stays can pin all that was freed below it, and each thread's arena keeps its own free blocks.
pymalloc returns an arena only when every object in it is dead. Nothing leaks, so leak finders see nothing. On a GPU
this is gpu-slack.`,
	Bad: `for i, path in enumerate(paths):
    field = load(path)              # large, freed soon
    peaks[i] = field.max(axis=0)    # small, kept, and placed above it`,
	Fixed: `peaks = np.empty((len(paths), width))   # allocated once
for i, path in enumerate(paths):
    peaks[i] = load(path).max(axis=0)`,
	Traits: report.Traits{IsRelievable: true, SomeIsNormal: true},
}

var allocatorSlackRule = register(engine.Rule{Cause: allocatorSlack, After: []*engine.Rule{nativeRetainedRule}, Run: findSlack})

func findSlack(p *engine.Pass) engine.Result {
	result := engine.Result{Findings: slices.Clone(liveGrowth.Of(p).pool)}
	for _, heap := range ledger.Grouped(p.Unclaimed(ledger.HeapSlack), func(account *ledger.Account) string { return account.Name }) {
		if isLeftByStages(p) {
			continue
		}
		if t, found := judgeSlack(p, &result, heap, heap[0].Name); found {
			result.Add(heapSlackFinding(p, heap, t))
		}
	}
	arenas := p.Unclaimed(ledger.ArenaSlack)
	if t, found := judgeSlack(p, &result, arenas, "pymalloc"); found {
		result.Add(arenaSlackFinding(p, arenas, t))
	}
	for i := range result.Findings {
		markFollower(p, &result.Findings[i])
	}
	return result
}

// isLeftByStages is true if most of the free heap was freed by lines that ran once. Then it cannot go on growing.
func isLeftByStages(p *engine.Pass) bool {
	var once, all int64
	for _, blame := range engine.NewSiteTally().AddBlame(p.Ledger, record.FreedBlocks, func(record.Blame) bool { return true }) {
		for _, site := range blame.Sites {
			if _, isImported := ledger.OriginOf(p.Frames, site.Stack); isImported {
				continue
			}
			if all += site.Bytes; p.Frames[site.Stack].IsSingle {
				once += site.Bytes
			}
		}
	}
	return float64(once) > majority*float64(all)
}

// Kept memory explains this many times as much slack from its own line: the copies of it that were made and freed.
const slackPerKept = 5

// markFollower finds slack that would go with another finding: the blocks that pin it are that one's, or the freed ones were.
func markFollower(p *engine.Pass, slack *engine.Finding) {
	for _, other := range p.Outcome().Findings {
		has := func(site report.Site) bool {
			return slices.ContainsFunc(other.Sites.Listed, func(its report.Site) bool { return its.Place == site.Place })
		}
		reason := "it comes from the same line as the "
		switch {
		case !other.Cause.Traits.IsLive:
		case other.PinsHeap && slack.Bytes <= slackPerKept*other.Bytes:
			slack.IsFollower, reason = true, "it most likely lies between the small blocks of the "
		case len(slack.PinnedBy) > 0:
			slack.IsFollower = has(slack.PinnedBy[0].Site)
		case len(slack.Sites.Listed) > 0:
			slack.IsFollower = has(slack.Sites.Listed[0]) && slack.Bytes <= slackPerKept*other.Bytes
		}
		if slack.IsFollower {
			slack.IsPinnedByFinding = !other.IsBounded && (other.PinsHeap || len(slack.PinnedBy) > 0)
			slack.Evidence = slices.Insert(slack.Evidence, 0, reason+other.Cause.ID+" finding, so mend that first")
			return
		}
	}
}

func judgeSlack(p *engine.Pass, result *engine.Result, accounts []*ledger.Account, allocator string) (trend.Trend, bool) {
	t := p.TrendOf(p.Sum(accounts))
	// A job that works through its data and frees it turns live memory into slack, and grows no larger.
	if paid := min(p.Released()+result.Released, t.Growth); t.Ongoing && paid > 0 {
		t.Rate *= 1 - paid/t.Growth
		result.Released, t.Growth = result.Released-paid, t.Growth-paid
	}
	result.Growth += t.Growth
	if t.Growth <= samplingError(p) {
		return t, false
	}
	noteStopped(p, result, "freed memory that "+allocator+" keeps", t)
	// Each batch that is larger than those before leaves more free heap. Early in a run those are frequent.
	return t, p.IsGrowing(t) && (t.Steady || !p.IsEarly())
}

// samplingError is three standard errors of all that the live heap rose by. Slack is the kernel's total less the samples, so
// whatever they miss looks like slack.
func samplingError(p *engine.Pass) float64 {
	return 3 * math.Sqrt(p.TrendOf(p.Sum(p.Select(ledger.Live))).Rise*float64(p.CoarsestInterval()))
}

// The advice is for the kind of arena that has this share of the freed blocks.
const majority = 0.5

func heapSlackFinding(p *engine.Pass, accounts []*ledger.Account, t trend.Trend) engine.Finding {
	allocator, sites := accounts[0].Name, engine.NewSiteTally()
	blames := sites.AddBlame(p.Ledger, record.FreedBlocks, func(blame record.Blame) bool { return blame.Time <= p.Times[t.Last] })
	// The holes that imports left before the growth began are old, and so get the blame first.
	if p.TrendOf(p.Sum(p.Select(ledger.Imported))).Rise < trend.SmallestSite {
		sites.DropImports(p.Frames)
	}
	const trim = `call ctypes.CDLL("libc.so.6").malloc_trim(0) every few steps`
	threshold := remedy("mmap-threshold", "or set MALLOC_MMAP_THRESHOLD_=131072, which costs some CPU")
	jemalloc := remedy("jemalloc", "or preload jemalloc, which returns freed pages wherever they lie")
	tcmalloc := remedy("tcmalloc", "or preload tcmalloc, which keeps small blocks apart from large ones")
	finding := engine.Finding{
		Bytes: t.Growth, Rate: t.Rate, Claims: engine.Whole(accounts), Sites: p.Sites(sites, t.Growth),
		Summary: "heap fragmentation (freed, but glibc keeps it)", Holders: []string{allocator + ", main arena"},
		Evidence: []string{fmt.Sprintf("%s of the heap is resident with no live block in it", size(t.To))},
		Remedies: []report.Remedy{
			remedy("trim", trim), threshold,
			advice("small results that are kept between large temporaries pin them: allocate those once, up front"),
			jemalloc, tcmalloc,
		},
	}
	switch {
	case allocator != "glibc":
		finding.Summary, finding.Holders, finding.IsGuess = "freed, but "+allocator+" keeps it", []string{allocator}, true
		finding.Evidence = append(finding.Evidence, allocator+" serves C++'s new unseen, so this may be live C++ objects")
		finding.Remedies = []report.Remedy{advice("run once without " + allocator + " preloaded, to tell freed memory from a C++ leak")}
	case len(blames) > 0 && blames[0].InThreadArenas > majority && blames[0].ThreadArenas <= 1:
		finding.Holders = []string{"glibc, 1 thread arena"} // fewer arenas would not help
	case len(blames) > 0 && blames[0].InThreadArenas > majority:
		finding.Holders = []string{fmt.Sprintf("glibc, %d thread arenas", blames[0].ThreadArenas)}
		finding.Remedies = []report.Remedy{
			remedy("arena-max", "set MALLOC_ARENA_MAX=2, so that threads reuse each other's freed memory"),
			threshold, remedy("trim", "or "+trim), jemalloc, tcmalloc,
		}
	}
	if p.Header.Attached != nil {
		finding.IsGuess = true
		finding.Evidence = append(finding.Evidence, "it is a guess: a library that kept the address of malloc before the probe came allocates unseen")
	}
	addPins(p, &finding, blames)
	return finding
}

func arenaSlackFinding(p *engine.Pass, accounts []*ledger.Account, t trend.Trend) engine.Finding {
	sites := engine.NewSiteTally()
	for _, part := range p.Apportion(accounts, t) {
		sites.Add(part.Site, part.Stack, part.Growth)
	}
	return engine.Finding{
		Bytes: t.Growth, Rate: t.Rate, Claims: engine.Whole(accounts), Sites: p.Sites(sites, t.Growth),
		Summary: "heap fragmentation (freed, but pymalloc keeps it for the few objects that survive)", Holders: []string{"pymalloc arenas"},
		Evidence: []string{fmt.Sprintf("%s of pymalloc's arenas is free blocks", size(t.To))},
		Remedies: []report.Remedy{
			advice("pack the survivors into one string or array, so that their arenas can empty"),
			remedy("system-malloc", "or set PYTHONMALLOC=malloc, which costs some CPU"),
		},
	}
}

func poolFinding() engine.Finding {
	pool := libraries.ArrowPool
	return engine.Finding{
		Cause: allocatorSlack, Summary: pool.Summary, Evidence: []string{pool.Evidence},
		Remedies: []report.Remedy{remedy(pool.RemedyID, pool.Remedy), advice(pool.Advice)},
	}
}
