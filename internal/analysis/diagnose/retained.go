package diagnose

import (
	"cmp"
	"regexp"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/record"
	"whymem/internal/units"
)

// A site that never reaches this size has too few samples for a trend of its own, and is judged with the others.
const smallestJudgedSite = 8 * units.MiB

// growing is an account with its part of the growth.
type growing struct {
	*ledger.Account
	bytes, rate float64
}

// liveGrowth judges each line by itself, so that one line's saw-tooth or load cannot hide another's leak.
func (a *analysis) liveGrowth() (found []growing, steady bool) {
	var minor []*ledger.Account
	var groups [][]*ledger.Account
	for _, group := range grouped(a.unclaimed(ledger.Live), func(account *ledger.Account) ledger.Place { return account.Site }) {
		if a.sumUnclaimed(group).Peak() >= smallestJudgedSite {
			groups = append(groups, group)
		} else if group[0].Import == "" {
			minor = append(minor, group...)
		}
	}
	for _, group := range append(groups, minor) {
		series := a.sumUnclaimed(group)
		t := a.trendOf(series)
		a.growth += t.Growth
		if !t.Ongoing {
			if len(group) > 0 && group[0].Site.File != "" {
				a.noteStopped("live memory from "+group[0].Site.String(), t)
			}
			a.noteRelease(series)
			continue
		}
		steady = steady || (t.Steady && t.Growth >= smallestFinding)
		found = append(found, a.apportion(group, t)...)
	}
	return found, steady
}

func (a *analysis) noteRelease(series ledger.Series) {
	falling := a.NewSeries()
	falling.AddScaled(series, -1)
	judged := series[a.first : a.last+1]
	peak := a.first + slices.Index(judged, judged.Peak())
	if t := trend.Of(a.clock[:a.last+1], falling[:a.last+1], peak, noise); t.Ongoing && t.Teeth < t.Growth/2 {
		a.released += t.Growth
	}
}

// apportion shares a group's growth among its accounts by what each rose.
func (a *analysis) apportion(group []*ledger.Account, t trend.Trend) []growing {
	var parts []growing
	var sum float64
	for _, account := range group {
		if rise := (account.Bytes[t.Last] - account.Bytes[t.First]) * (1 - a.claimed[account]); rise > 0 {
			parts, sum = append(parts, growing{Account: account, bytes: rise}), sum+rise
		}
	}
	for i := range parts {
		share := parts[i].bytes / sum
		parts[i].bytes, parts[i].rate = share*t.Growth, share*t.Rate
	}
	return parts
}

// retention collects one cause's part of the growing live memory.
type retention struct {
	bytes, rate, guessed float64
	sites                *tally
	holders              *holderTally
	accounts             map[*ledger.Account]float64
}

func newRetention() *retention {
	return &retention{sites: newTally(), holders: newHolderTally(), accounts: map[*ledger.Account]float64{}}
}

func (r *retention) add(part growing, share float64) {
	r.bytes, r.rate = r.bytes+share*part.bytes, r.rate+share*part.rate
	r.sites.add(part.Site, part.Stack, share*part.bytes)
	r.accounts[part.Account] += share
}

// heldByPython matches the libraries whose blocks nearly always belong to a Python object.
var heldByPython = regexp.MustCompile(`^$|python|libc10|libtorch|libarrow|/numpy/|/pandas/|/PIL/`)

func (a *analysis) findRetained() { a.retain(a.liveGrowth()) }

func (a *analysis) retain(parts []growing, steady bool) {
	python, native, pool := newRetention(), newRetention(), newRetention()
	var unsampled []growing
	for _, part := range parts {
		if part.Name == ledger.UnsampledObjects {
			unsampled = append(unsampled, part)
		} else {
			a.splitByCensus(part, python, native, pool)
		}
	}
	for _, part := range unsampled {
		a.addUnsampled(part, python, native)
	}
	total := python.bytes + native.bytes + pool.bytes
	paid := min(a.released, total)
	a.released, a.growth = a.released-paid, a.growth-paid
	if !a.isLarge(total-paid, steady) {
		return
	}
	largest := max(python.bytes, native.bytes, pool.bytes)
	for _, cause := range []struct {
		*retention
		finding func(*retention) Finding
	}{{python, a.pythonFinding}, {native, a.nativeFinding}, {pool, poolFinding}} {
		if cause.bytes < largest && cause.bytes < a.threshold {
			continue
		}
		finding := cause.finding(cause.retention)
		net := 1 - paid/total
		finding.Bytes, finding.BytesPerSecond = int64(cause.bytes*net), cause.rate*net
		finding.Sites, finding.Holders = a.sites(cause.sites, cause.bytes*net), cause.holders.names()
		if finding.IsGuess = cause.guessed > cause.bytes/2; finding.IsGuess {
			finding.Evidence = append(finding.Evidence, "whether Python or native code holds it is a guess: "+a.whyNoCensus())
		}
		a.add(finding)
		for account, share := range cause.accounts {
			a.claimed[account] += share
		}
	}
	for _, part := range parts {
		a.phases[part.Phase] += part.bytes
	}
}

// splitByCensus divides an account's growth as the last census divided its bytes, less garbage and what leaked
// threads hold, which have their own findings.
func (a *analysis) splitByCensus(part growing, python, native, pool *retention) {
	census := latestCensus(part.Account)
	library := a.LibraryOf(part.Stack)
	isLeft := func(h ledger.Holding) bool { return !a.isTaken(h) }
	left := shareOf(census, isLeft)
	if left == 0 {
		a.guess(part, 1, python, native)
		return
	}
	pool.add(part, census.PoolFree)
	for _, holding := range census.Holdings {
		share := float64(holding.Bytes) / census.Bytes / left * (1 - census.PoolFree)
		switch {
		case !isLeft(holding):
		case holding.Reach == record.Rooted || holding.Reach == record.Garbage:
			python.add(part, share)
			python.holders.add(describeHolding(holding), holding, share*part.bytes)
		case holding.Reach == record.External:
			native.add(part, share)
			native.holders.add(describeHolding(holding), holding, share*part.bytes)
		case census.Status == record.PythonOnly:
			a.guess(part, share, python, native)
		default:
			native.add(part, share)
			holder := nativeHolder(cmp.Or(a.LibraryOf(holding.Stack), library))
			if holder == leakedReference && holding.Kind != record.Small && a.Frames[holding.Stack].Library != "" {
				holder = "a library that was not identified"
			}
			native.holders.add(holder, holding, share*part.bytes)
		}
	}
	pool.holders.add("Arrow's memory pool", ledger.Holding{}, census.PoolFree*part.bytes)
}

func (a *analysis) guess(part growing, share float64, python, native *retention) {
	library := a.LibraryOf(part.Stack)
	isPython := slices.ContainsFunc(part.Team.Members, func(m *ledger.Member) bool { return m.Python != "" })
	cause := native
	if isPython && heldByPython.MatchString(library) {
		cause = python
	} else {
		native.holders.add(baseName(library), ledger.Holding{}, share*part.bytes)
	}
	if cause.add(part, share); isPython {
		cause.guessed += share * part.bytes
	}
}

// addUnsampled counts small objects that grew while sampling rested. They go with the sampled ones, and without any,
// to the lines that asked for the arenas.
func (a *analysis) addUnsampled(part growing, python, native *retention) {
	cause := python
	if native.holders.largest().Kind == record.Small && native.bytes > python.bytes {
		cause = native
	}
	if len(cause.sites.bytes) == 0 {
		cause.guessed += part.bytes
		for _, arenas := range a.Select(ledger.ArenaSlack) {
			if arenas.Import == "" {
				cause.sites.add(arenas.Site, arenas.Stack, arenas.Bytes.Peak())
			}
		}
	}
	cause.add(part, 1)
}
