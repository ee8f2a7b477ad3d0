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

func pathTo(links []record.Link, number int) []record.Link {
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

// LibraryOf is the path of the native library that made a stack's allocation, or "".
func (l *Ledger) LibraryOf(stack record.StackID) string {
	return strings.TrimPrefix(l.Frames[stack].Library, "?")
}

func (b *builder) isArrowPool(held record.Held) bool {
	return held.Kind == record.Mapped && libraries.ArrowPool.IsMappedBy(b.LibraryOf(held.Stack))
}

func (b *builder) attachCensuses() {
	for i := range b.Censuses {
		census := &b.Censuses[i]
		group := b.groupOfCensus(census)
		if group == nil {
			continue
		}
		var pools float64
		for _, held := range census.Held {
			if b.isArrowPool(held) {
				pools += float64(held.Bytes)
			}
		}
		for _, held := range census.Held {
			if held.Bytes <= 0 {
				continue
			}
			account := b.accountOf(group, held.Source)
			if n := len(account.Censuses); n == 0 || account.Censuses[n-1].Census != census {
				account.Censuses = append(account.Censuses, Census{Census: census})
			}
			found := &account.Censuses[len(account.Censuses)-1]
			found.Holdings = append(found.Holdings, b.holding(census, held))
			found.Bytes += float64(held.Bytes)
			if census.Arrow != nil && b.isArrowPool(held) && float64(*census.Arrow) < fullPool*pools {
				found.PoolFree = 1 - max(float64(*census.Arrow), 0)/pools
			}
		}
	}
}

func (b *builder) holding(census *record.Census, held record.Held) Holding {
	holding := Holding{Held: held, Path: pathTo(census.Links, held.Link)}
	if len(holding.Path) == 0 {
		return holding
	}
	if len(b.Cells) > 0 && held.Reach == record.Rooted {
		holding.Path = inNotebook(holding.Path)
	}
	root := holding.Path[0]
	if root.Closer != 0 {
		again := root
		again.Edge = root.ClosingEdge
		holding.Cycle = append(pathTo(census.Links, root.Closer), again)
	}
	if root.Thread != 0 {
		holding.ByThreads = b.threadsOf(root.Thread)
		if holding.ByThreads.Target == "" && !strings.Contains(root.Label, "_bootstrap") {
			holding.ByThreads.Target = root.Label
		}
	}
	return holding
}
