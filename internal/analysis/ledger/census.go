package ledger

import (
	"slices"
	"strings"

	"whymem/internal/record"
)

// fullPool is the share of a pool that live blocks can fill: the rest is their rounding to size classes, and theirs.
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

// longestPath is above the 24 links that the probe gives.
const longestPath = 32

func pathTo(links []record.Link, number int) []record.Link {
	numbers := make([]int, 0, longestPath)
	for below := len(links) + 1; number >= 1 && number < below && len(numbers) < longestPath; number = links[number-1].Parent {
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
	return held.Kind == record.Mapped && strings.Contains(b.LibraryOf(held.Stack), "libarrow")
}

func (b *builder) attachCensuses() {
	for i := range b.Censuses {
		census := &b.Censuses[i]
		team := b.teamOfCensus(census)
		if team == nil {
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
			account := b.accountOf(team, held.Source)
			if n := len(account.Censuses); n == 0 || account.Censuses[n-1].Census != census {
				account.Censuses = append(account.Censuses, Census{Census: census})
			}
			found := &account.Censuses[len(account.Censuses)-1]
			found.Holdings, found.Bytes = append(found.Holdings, b.holding(census, held)), found.Bytes+float64(held.Bytes)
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
