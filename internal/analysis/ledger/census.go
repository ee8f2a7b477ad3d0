package ledger

import (
	"slices"
	"strings"

	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
)

// fullPool is the share of a pool that live blocks can fill: the rest is lost in rounding to size classes.
const fullPool = 0.75

// Census is what one census found of one account.
type Census struct {
	*record.Census
	Holdings []Holding
	Bytes    float64
	// PoolFree is the share of the account that Arrow's pool held with nothing in it.
	PoolFree float64
}

// Holding is the part of an account that one path leads to.
type Holding struct {
	record.Held
	// Path goes from the root to the last Python object. Cycle, for garbage, goes from the root round to it again.
	Path, Cycle []record.Link
	// ByThreads is set when the root is a frame of one of those threads.
	ByThreads *Threads
	// HadStalePath is set if the census found a path that is not to be believed.
	HadStalePath bool
}

// FullCensus returns the last census that saw at least half as much of the account as any other, or nil. One that
// came just after a collection or an epoch's end saw only a small part.
func (a *Account) FullCensus() *Census {
	var maxBytes float64
	for _, census := range a.Censuses {
		maxBytes = max(maxBytes, census.Bytes)
	}
	for i, census := range slices.Backward(a.Censuses) {
		if census.Bytes >= maxBytes/2 {
			return &a.Censuses[i]
		}
	}
	return nil
}

// Share is the part of a census's bytes in the holdings that match. It is 0 for a nil census.
func (c *Census) Share(matches func(Holding) bool) (share float64) {
	if c == nil {
		return 0
	}
	for _, holding := range c.Holdings {
		if matches(holding) {
			share += float64(holding.Bytes) / c.Bytes
		}
	}
	return share
}

// LastCensus returns the last census that saw any of the account, or nil.
func (a *Account) LastCensus() *Census {
	if len(a.Censuses) == 0 {
		return nil
	}
	return &a.Censuses[len(a.Censuses)-1]
}

// WithoutPauses returns times less the censuses' pauses, in which a growing job would seem to have stopped.
func (l *Ledger) WithoutPauses(times []float64) []float64 {
	clock := slices.Clone(times)
	for _, census := range l.Censuses {
		for i, time := range times {
			// Nearly all of the pause, so that its samples stay in order.
			clock[i] -= 0.99 * min(max(time-(census.Time-census.Pause), 0), max(census.Pause, 0))
		}
	}
	// The pauses of two processes can overlap.
	for i := 1; i < len(clock); i++ {
		clock[i] = max(clock[i], clock[i-1])
	}
	return clock
}

// maxPathLinks is above the 24 links that the probe gives.
const maxPathLinks = 32

// PathTo returns the links from a root to the one with a number.
func PathTo(links []record.Link, number int) []record.Link {
	numbers := make([]int, 0, maxPathLinks)
	for below := len(links) + 1; number >= 1 && number < below && len(numbers) < maxPathLinks; number = links[number-1].Parent {
		numbers, below = append(numbers, number), number
	}
	path := slices.Grow([]record.Link(nil), len(numbers))
	for _, number := range slices.Backward(numbers) {
		path = append(path, links[number-1])
	}
	return path
}

// poolUse is one library's mappings at a census. All that is resident counts as live unless the library says otherwise.
type poolUse struct{ resident, live, reached float64 }

// isExplained is true if the buffers that the census found are most of what is live. It cannot size every buffer,
// and far more than is live means that it followed stale pointers.
func (p poolUse) isExplained() bool {
	return p.reached > 0 && p.reached >= p.live/2 && p.reached <= 2*p.live
}

func (b *builder) poolsOf(census *record.Census) map[string]poolUse {
	pools := map[string]poolUse{}
	for _, held := range census.Held {
		if held.Kind != record.Mapped {
			continue
		}
		library := b.LibraryOf(held.Stack)
		pool := pools[library]
		pool.resident += float64(held.Bytes)
		pool.live = pool.resident
		if held.Reach != record.Unreached {
			pool.reached += float64(held.Bytes)
		}
		if census.Arrow != nil && libraries.ArrowPool.IsMappedBy(library) {
			pool.live = min(max(float64(*census.Arrow), 0), pool.resident)
		}
		pools[library] = pool
	}
	return pools
}

// freeShare is the part of a pool's growth since an earlier census that is not live. What a job holds for a moment
// is live at every census, and is no growth.
func (p poolUse) freeShare(earlier poolUse) float64 {
	live := p.live / max(p.resident, 1)
	if earlier.resident > 0 && earlier.resident <= p.resident/2 {
		live = min(live, max(p.live-earlier.live, 0)/(p.resident-earlier.resident))
	}
	switch {
	case live >= fullPool:
		return 0
	case live <= 1-fullPool && !p.isExplained(): // the buffers of a call that is under way
		return 1
	default:
		return 1 - live
	}
}

func (b *builder) attachCensuses() {
	firstPools := map[int]map[string]poolUse{}
	for i := range b.Censuses {
		census := &b.Censuses[i]
		group := b.groupOfCensus(census)
		if group == nil {
			continue
		}
		pools := b.poolsOf(census)
		if len(firstPools[census.Process]) == 0 {
			firstPools[census.Process] = pools
		}
		for _, held := range census.Held {
			pool := pools[b.LibraryOf(held.Stack)]
			if held.Kind != record.Mapped {
				pool = poolUse{}
			}
			if held.Bytes <= 0 || (held.Reach == record.Unreached && pool.isExplained()) {
				continue
			}
			account := b.accountOf(group, held.Source)
			if n := len(account.Censuses); n == 0 || account.Censuses[n-1].Census != census {
				account.Censuses = append(account.Censuses, Census{Census: census})
			}
			found := &account.Censuses[len(account.Censuses)-1]
			found.Holdings = append(found.Holdings, b.holding(census, held))
			found.Bytes += float64(held.Bytes)
			if pool.live < pool.resident {
				found.PoolFree = pool.freeShare(firstPools[census.Process][b.LibraryOf(held.Stack)])
			}
		}
	}
}

// HoldingOf follows the links of a census.
func HoldingOf(census *record.Census, held record.Held) Holding {
	holding := Holding{Held: held, Path: PathTo(census.Links, held.Link)}
	if len(holding.Path) > 0 && holding.Path[0].Closer != 0 {
		again := holding.Path[0]
		again.Edge = again.ClosingEdge
		holding.Cycle = append(PathTo(census.Links, again.Closer), again)
	}
	return holding
}

// WithoutStalePath drops a path that is not to be believed.
func (l *Ledger) WithoutStalePath(holding Holding) Holding {
	if len(holding.Path) > 0 && l.restsOnStalePointer(holding) {
		holding.Reach, holding.Path, holding.Cycle, holding.HadStalePath = record.Unreached, nil, nil, true
	}
	return holding
}

func (b *builder) holding(census *record.Census, held record.Held) Holding {
	holding := b.WithoutStalePath(HoldingOf(census, held))
	if len(holding.Path) == 0 {
		return holding
	}
	if len(b.Cells) > 0 && held.Reach == record.Rooted {
		holding.Path = inNotebook(holding.Path)
	}
	root := holding.Path[0]
	if root.Thread != 0 {
		holding.ByThreads = b.threadsOf(root.Thread)
		if holding.ByThreads.Target == "" && !strings.Contains(root.Label, "_bootstrap") {
			holding.ByThreads.Target = root.Label
		}
	}
	return holding
}

// A path this long, from at most this many objects, may rest on a single word.
const weakHops, weakOwners = 3, 2

// RestsOnFewObjects is true if so few objects end the path that one word may have made it.
func (h Holding) RestsOnFewObjects() bool { return h.Path[len(h.Path)-1].Count <= weakOwners }

// restsOnStalePointer is true if a lone object leads deep into the memory of a library that has nothing to do with it.
// A leak takes over every address that was freed, so any dangling pointer leads into it, and on to all of it.
func (l *Ledger) restsOnStalePointer(holding Holding) bool {
	library := l.LibraryOf(holding.Stack)
	owner, last := l.OwnerOfFile(library), holding.Path[len(holding.Path)-1]
	if holding.Hops < weakHops || !holding.RestsOnFewObjects() || owner == nil || libraries.ServesPython(BaseName(library)) {
		return false
	}
	// Nothing is known of a type that does not name its module.
	module, _, hasModule := strings.Cut(last.Type, ".")
	if !hasModule || module == "builtins" {
		return holding.Reach == record.External
	}
	its := l.OwnerOfModule(last.Type)
	return its == nil || *its != *owner
}
