package rules

import (
	"cmp"
	"fmt"
	"slices"

	"whymem/internal/analysis/engine"
	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
)

// liveGrowth is the growth of live memory, which the rules for Python, for native code and for slack share out.
var liveGrowth = engine.NewFact(func(p *engine.Pass) (live retained) {
	parts, isSteady := growingLines(p, &live.Result)
	// Under an injected probe a full cache seems to grow, as new entries take the place of those that it never saw.
	for _, earlier := range p.Select(ledger.Earlier) {
		live.replaced += steadyFall(p, earlier.Bytes)
	}
	live.Released += live.replaced
	live.split(p, parts, isSteady)
	return live
})

// growingLines judges each line by itself, so that one line's saw-tooth or load cannot hide another's leak.
func growingLines(p *engine.Pass, result *engine.Result) (found []engine.Part, isSteady bool) {
	var minor []*ledger.Account
	var lines [][]*ledger.Account
	repeated := slices.DeleteFunc(p.Unclaimed(ledger.Live), func(account *ledger.Account) bool { return account.IsSingle })
	for _, line := range ledger.Grouped(repeated, func(account *ledger.Account) ledger.Place { return account.Site }) {
		if p.SumUnclaimed(line).Peak() >= trend.SmallestSite {
			lines = append(lines, line)
		} else if line[0].Import == "" {
			minor = append(minor, line...)
		}
	}
	for _, line := range append(lines, minor) {
		series := p.SumUnclaimed(line)
		t := p.TrendOf(series)
		result.Growth += t.Growth
		if !t.Ongoing && !isFreedPool(p, line, t) {
			// Under an injected probe, such a rise is mostly new entries in the place of old ones.
			if len(line) > 0 && line[0].Site.File != "" && p.Header.Attached == nil {
				noteStopped(p, result, "live memory from "+line[0].Site.String(), t)
			}
			result.Released += steadyFall(p, series)
			continue
		}
		isSteady = isSteady || (t.Steady && t.Growth >= trend.SmallestFinding)
		found = append(found, p.Apportion(line, t)...)
	}
	return found, isSteady
}

// isFreedPool is true of a pool that rose for over half of the run and is nearly empty. That it has stopped does not
// make it a warm-up, since nothing uses it.
func isFreedPool(p *engine.Pass, line []*ledger.Account, t trend.Trend) bool {
	const nearlyEmpty = 0.75
	if t.Growth < p.Threshold || t.Settled < p.Clock[p.First]+p.JudgedSeconds()/2 {
		return false
	}
	census := slices.MaxFunc(line, func(a, b *ledger.Account) int { return cmp.Compare(a.Bytes.Peak(), b.Bytes.Peak()) }).FullCensus()
	return census != nil && census.PoolFree >= nearlyEmpty
}

// steadyFall is what a series has lost since its peak, if it is still falling bit by bit.
func steadyFall(p *engine.Pass, series ledger.Series) float64 {
	falling := p.NewSeries()
	falling.AddScaled(series, -1)
	judged := series[p.First : p.Last+1]
	peak := p.First + slices.Index(judged, judged.Peak())
	if t := trend.Of(p.Clock[:p.Last+1], falling[:p.Last+1], peak, trend.Noise); t.Ongoing && t.Teeth < t.Growth/2 {
		return t.Growth
	}
	return 0
}

// retained is growing live memory, split by what keeps it. Its Result has the sums, and no findings.
type retained struct {
	engine.Result
	// Each has one finding, or none.
	python, native, pool []engine.Finding
	// replaced is the part of Released that is older than the probe.
	replaced float64
}

// retention is one cause's part of it.
type retention struct {
	bytes, rate, guessed float64
	sites                *engine.SiteTally
	holders              *holders.Tally
	// shares are of what earlier rules have left of each account.
	shares map[*ledger.Account]float64
}

func newRetention() *retention {
	return &retention{sites: engine.NewSiteTally(), holders: holders.NewTally(), shares: map[*ledger.Account]float64{}}
}

func (r *retention) add(part engine.Part, share float64) {
	r.bytes, r.rate = r.bytes+share*part.Growth, r.rate+share*part.Rate
	r.sites.Add(part.Site, part.Stack, share*part.Growth)
	r.shares[part.Account] += share
}

func (live *retained) split(p *engine.Pass, parts []engine.Part, isSteady bool) {
	s := splitter{p, newRetention(), newRetention(), newRetention()}
	s.python.sites.IsByAccount, s.native.sites.IsByAccount = true, true
	isUnsampled := func(part engine.Part) bool { return part.Name == ledger.UnsampledObjects }
	for _, part := range parts {
		if !isUnsampled(part) {
			s.splitByCensus(part)
		}
	}
	for _, part := range parts {
		if isUnsampled(part) {
			s.addUnsampled(part)
		}
	}
	total := s.python.bytes + s.native.bytes + s.pool.bytes
	paid := min(live.Released, total)
	live.Released, live.Growth = live.Released-paid, live.Growth-paid
	if !p.IsLarge(total-paid, isSteady) {
		return
	}
	// The largest is a finding since their sum is; the others only if they are large by themselves.
	least := min(max(s.python.bytes, s.native.bytes, s.pool.bytes), p.Threshold)
	finish := func(r *retention, finding engine.Finding) []engine.Finding {
		if r.bytes < least {
			return nil
		}
		if live.replaced > total/2 {
			finding.IsGuess = true
			finding.Evidence = append(finding.Evidence, fmt.Sprintf(
				"the line is a guess: %s more only took the place of older memory, as in a cache; watch for longer", size(live.replaced)))
		}
		return []engine.Finding{r.complete(p, finding, 1-paid/total)}
	}
	live.python, live.native = finish(s.python, pythonFinding(p, s.python)), finish(s.native, nativeFinding(p, s.native))
	live.pool = finish(s.pool, poolFinding())
	for _, part := range parts {
		live.AddToPhase(part.Phase, part.Growth)
	}
}

// complete adds the figures to a finding. Only the unpaid share of the growth is new to the job.
func (r *retention) complete(p *engine.Pass, finding engine.Finding, unpaid float64) engine.Finding {
	finding.Bytes, finding.Rate = r.bytes*unpaid, r.rate*unpaid
	finding.Sites, finding.Holders = p.Sites(r.sites, finding.Bytes), r.holders.Names()
	finding.Holdings = r.holders.Holdings()
	finding.Claims.Accounts = map[*ledger.Account]float64{}
	for account, share := range r.shares {
		finding.Claims.Accounts[account] = share * p.Left(account)
	}
	if r.guessed > r.bytes/2 {
		finding.IsGuess = true
		finding.Evidence = append(finding.Evidence, "whether Python or native code holds it is a guess: "+whyNoCensus(p))
	}
	return finding
}

type splitter struct {
	*engine.Pass
	python, native, pool *retention
}

// splitByCensus divides an account's growth as the last census divided its bytes, less the holdings that have
// findings of their own.
func (s splitter) splitByCensus(part engine.Part) {
	census := part.FullCensus()
	left := census.Share(func(h ledger.Holding) bool { return !s.IsTaken(h) })
	if left == 0 {
		s.guess(part, 1)
		return
	}
	s.pool.add(part, census.PoolFree)
	s.pool.holders.Add(libraries.ArrowPool.Name, ledger.Holding{}, census.PoolFree*part.Growth)
	for _, holding := range census.Holdings {
		share := float64(holding.Bytes) / census.Bytes / left * (1 - census.PoolFree)
		add := func(r *retention, holder string) {
			r.add(part, share)
			r.holders.Add(holder, holding, share*part.Growth)
		}
		switch kept := s.keptByAllocator(census, holding); {
		case s.IsTaken(holding):
		case kept != nil:
			holding = *kept
			add(s.python, holders.Describe(holding))
		case holding.Reach == record.Rooted || holding.Reach == record.Garbage:
			add(s.python, holders.Describe(holding))
		case holding.Reach == record.External:
			add(s.native, holders.Describe(holding))
		case census.Status == record.PythonOnly:
			s.guess(part, share)
		default:
			add(s.native, nativeHolder(s.Pass, part.Account, holding))
		}
	}
}

// A library that keeps this share of a line's memory in its globals is known to keep what it allocates there.
const keptShare = 0.25

// keptByAllocator finds the holder of memory that a stale pointer got to first, and so hid its true path. That is the
// largest path from the globals of the library that allocated it, if those keep much of the same line. Otherwise it is nil.
func (s splitter) keptByAllocator(census *ledger.Census, holding ledger.Holding) *ledger.Holding {
	if !holding.HadStalePath {
		return nil
	}
	owner := allocatingOwner(s.Pass, holding.Stack)
	if owner == nil {
		return nil
	}
	isOwners := func(h ledger.Holding) bool {
		return h.Reach == record.Rooted && len(h.Path) > 0 && rootOwner(s.Pass, h.Path[0]) != nil && *rootOwner(s.Pass, h.Path[0]) == *owner
	}
	if census.Share(isOwners) < keptShare {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(census.Holdings), func(h ledger.Holding) bool { return !isOwners(h) })
	return new(slices.MaxFunc(kept, func(a, b ledger.Holding) int { return cmp.Compare(a.Bytes, b.Bytes) }))
}

// guess goes by the library that allocated, where no census says what holds the memory.
func (s splitter) guess(part engine.Part, share float64) {
	library := s.LibraryOf(part.Stack)
	isPython := slices.ContainsFunc(part.Group.Members, func(m *ledger.Member) bool { return m.Python != "" })
	cause := s.native
	if isPython && libraries.ServesPython(library) {
		cause = s.python
	} else {
		s.native.holders.Add(ledger.BaseName(library), ledger.Holding{}, share*part.Growth)
	}
	cause.add(part, share)
	if isPython {
		cause.guessed += share * part.Growth
	}
}

// addUnsampled counts small objects that grew while they were not being sampled. They go with the sampled ones, and
// without any, to the lines that asked for the arenas.
func (s splitter) addUnsampled(part engine.Part) {
	cause := s.python
	if s.native.holders.Largest().Kind == record.Small && s.native.bytes > s.python.bytes {
		cause = s.native
	}
	if len(cause.sites.Bytes) == 0 {
		cause.guessed += part.Growth
		for _, arenas := range s.Select(ledger.ArenaSlack) {
			if arenas.Import == "" {
				cause.sites.Add(arenas.Site, arenas.Stack, arenas.Bytes.Peak())
			}
		}
	}
	cause.add(part, 1)
}
