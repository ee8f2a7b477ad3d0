package diagnose

import (
	"fmt"
	"math"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

var allocatorSlack = Cause{
	Name:  "allocator-slack",
	Brief: "freed memory that the allocator keeps",
	Means: `The job has freed this memory, but the kernel has not got it back. glibc returns only the top of a heap, so one
small block that stays can pin all that was freed below it, and each thread's arena keeps its own free blocks.
pymalloc returns an arena only when every object in it is dead. Nothing leaks, so leak finders see nothing.`,
	Bad: `for i, path in enumerate(paths):
    field = load(path)              # large, freed soon
    peaks[i] = field.max(axis=0)    # small, kept, and placed above it`,
	Fixed: `peaks = np.empty((len(paths), width))   # allocated once
for i, path in enumerate(paths):
    peaks[i] = load(path).max(axis=0)`,
}

func (a *analysis) findSlack() {
	for _, group := range grouped(a.unclaimed(ledger.HeapSlack), func(account *ledger.Account) string { return account.Name }) {
		if t, found := a.judgeSlack(group, "freed memory that "+group[0].Name+" keeps"); found {
			a.add(a.heapSlackFinding(group, t))
			a.claim(group)
		}
	}
	arenas := a.unclaimed(ledger.ArenaSlack)
	if t, found := a.judgeSlack(arenas, "freed memory that pymalloc keeps"); found {
		a.add(a.arenaSlackFinding(arenas, t))
		a.claim(arenas)
	}
}

func (a *analysis) judgeSlack(accounts []*ledger.Account, what string) (trend.Trend, bool) {
	t := a.trendOf(a.Sum(accounts))
	// A job that works through its data and frees it turns live memory into slack, and grows no larger.
	if paid := min(a.released, t.Growth); t.Ongoing && paid > 0 {
		t.Rate *= 1 - paid/t.Growth
		a.released, t.Growth = a.released-paid, t.Growth-paid
	}
	if a.growth += t.Growth; t.Growth <= a.samplingError() {
		return t, false
	}
	if !t.Ongoing || !a.isLarge(t.Growth, t.Steady) {
		a.noteStopped(what, t)
		return t, false
	}
	return t, true
}

// samplingError is three standard errors of the live heap's growth. Slack is the kernel's total less the samples, so
// whatever they miss looks like slack.
func (a *analysis) samplingError() float64 {
	return 3 * math.Sqrt(a.trendOf(a.Sum(a.Select(ledger.Live))).Rise*float64(a.coarsestInterval()))
}

func (a *analysis) coarsestInterval() (interval int64) {
	for _, member := range a.Members {
		interval = max(interval, member.Interval)
	}
	return interval
}

func (a *analysis) heapSlackFinding(accounts []*ledger.Account, t trend.Trend) Finding {
	allocator, sites := accounts[0].Name, newTally()
	blames := a.addBlame(sites, record.FreedBlocks, func(blame record.Blame) bool { return blame.Time <= a.Times[t.Last] })
	finding := Finding{
		Cause: allocatorSlack.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate, Sites: a.sites(sites, t.Growth),
		Summary: "freed, but " + allocator + " keeps it", Holders: []string{allocator + ", main arena"},
		Evidence: []string{fmt.Sprintf("%s of the heap is resident with no live block in it", size(t.To))},
		Remedies: []Remedy{
			remedy("trim", `call ctypes.CDLL("libc.so.6").malloc_trim(0) every few steps`),
			remedy("mmap-threshold", "or set MALLOC_MMAP_THRESHOLD_=131072, which costs some CPU"),
			advice("small results that are kept between large temporaries pin them: allocate those once, up front"),
			remedy("jemalloc", "or preload jemalloc, which returns freed pages wherever they lie"),
			remedy("tcmalloc", "or preload tcmalloc, which keeps small blocks apart from large ones"),
		},
	}
	switch {
	case allocator != "glibc":
		finding.Holders, finding.IsGuess = []string{allocator}, true
		finding.Evidence = append(finding.Evidence, allocator+" serves C++'s new unseen, so this may be live C++ objects")
		finding.Remedies = []Remedy{advice("run once without %s preloaded, to tell freed memory from a C++ leak", allocator)}
	case len(blames) > 0 && blames[0].InThreadArenas > 0.5:
		finding.Holders = []string{"glibc, " + units.Plural(blames[0].ThreadArenas, "thread arena", "thread arenas")}
		finding.Remedies = []Remedy{
			remedy("arena-max", "set MALLOC_ARENA_MAX=2, so that threads reuse each other's freed memory"), finding.Remedies[1],
			remedy("trim", `or call ctypes.CDLL("libc.so.6").malloc_trim(0) every few steps`),
			finding.Remedies[3], finding.Remedies[4],
		}
	}
	return finding
}

func (a *analysis) arenaSlackFinding(accounts []*ledger.Account, t trend.Trend) Finding {
	sites := newTally()
	for _, part := range a.apportion(accounts, t) {
		sites.add(part.Site, part.Stack, part.bytes)
	}
	return Finding{
		Cause: allocatorSlack.Name, Bytes: int64(t.Growth), BytesPerSecond: t.Rate, Sites: a.sites(sites, t.Growth),
		Summary: "freed, but pymalloc keeps it for the few objects that survive", Holders: []string{"pymalloc arenas"},
		Evidence: []string{fmt.Sprintf("%s of pymalloc's arenas is free blocks", size(t.To))},
		Remedies: []Remedy{
			advice("pack the survivors into one string or array, so that their arenas can empty"),
			remedy("system-malloc", "or set PYTHONMALLOC=malloc, which costs some CPU"),
		},
	}
}

func poolFinding(*retention) Finding {
	return Finding{
		Cause: allocatorSlack.Name, Summary: "freed, but Arrow's pool keeps it",
		Evidence: []string{"the pool is larger than what Arrow itself counts as allocated"},
		Remedies: []Remedy{
			remedy("arrow-system-pool", "set ARROW_DEFAULT_MEMORY_POOL=system"),
			advice("or call pyarrow.default_memory_pool().release_unused() every few steps"),
		},
	}
}
