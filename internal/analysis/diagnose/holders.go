package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	arrow = " -> "
	// longestPath is what fits on a line.
	longestPath = 8
	mostHolders = 5
)

func shortType(link record.Link) string { return link.Type[strings.LastIndex(link.Type, ".")+1:] }

func isArray(link record.Link) bool { return strings.HasSuffix(link.Type, "ndarray") }

func stepName(link record.Link) string {
	name := shortType(link)
	switch {
	case link.Kind == record.ViewLink:
		return name + " (a view)"
	case link.Type == "function":
		return functionName(link.Label) + "()"
	case link.Type == "generator" || link.Type == "coroutine" || link.Type == "frame":
		return strings.TrimSuffix(name+" of "+functionName(link.Label), " of ")
	case link.Label != "":
		return link.Label
	case link.Length > 0 && !isArray(link):
		return fmt.Sprintf("%s[%s]", name, units.Count(link.Length))
	default:
		return name
	}
}

// functionName drops the scope that only newer Pythons give.
func functionName(qualified string) string {
	_, inner, nested := strings.Cut(qualified, "<locals>.")
	if nested {
		return functionName(inner)
	}
	return qualified
}

func rootName(root record.Link, variable string) string {
	switch {
	case root.Kind == record.InterpreterLink:
		return "the interpreter"
	case root.Kind == record.CStackLink:
		return "a local of compiled code"
	case root.Kind == record.FrameLink:
		return fmt.Sprintf("%s (local of %s)", cmp.Or(variable, "a temporary"), functionName(root.Label))
	case root.Label == "__main__" || root.Label == "__mp_main__":
		return cmp.Or(variable, "a global")
	default:
		return strings.TrimSuffix(root.Label+"."+variable, ".")
	}
}

// describePath writes a path as a person would: "trainer -> Trainer.history -> list[4,100] -> Tensor".
func describePath(path []record.Link) string {
	// An instance's __dict__ and a closure's tuple of cells are how Python does it, and not what the code says.
	path = slices.DeleteFunc(slices.Clone(path), func(link record.Link) bool { return link.Kind == record.NamespaceLink })
	var steps []string
	var largest int64
	container := 0
	for i, link := range path {
		if !isArray(link) && link.Length > largest {
			largest, container = link.Length, len(steps)
		}
		var edge string
		if i+1 < len(path) {
			edge = path[i+1].Edge
		}
		switch {
		case i == 0 && link.Kind != "" && link.Kind != record.ViewLink:
			steps = append(steps, rootName(link, edge))
		case link.Edge == "__closure__":
			steps = append(steps, "its closure")
		case link.Type == "cell" && len(path) > 1:
		case edge != "" && edge != "__closure__":
			steps = append(steps, stepName(link)+"."+edge)
		default:
			steps = append(steps, stepName(link))
		}
	}
	return strings.Join(slices.Compact(shortened(steps, container)), arrow)
}

// shortened keeps a long path's root, its end, and the steps around its largest container, which is what grows.
func shortened(steps []string, container int) []string {
	if len(steps) <= longestPath {
		return steps
	}
	for i := 2; i < len(steps)-2; i++ {
		if i < container-2 || i > container+1 {
			steps[i] = "..."
		}
	}
	return steps
}

// tellingCycle turns a cycle so that it starts at a function, if it would start at one of Python's own parts.
func tellingCycle(cycle []record.Link) []record.Link {
	ring := cycle[1:]
	at := slices.IndexFunc(ring, func(link record.Link) bool { return link.Type == "function" })
	if root := cycle[0].Type; at < 0 || (root != "cell" && root != "tuple" && root != "dict") {
		return cycle
	}
	turned := slices.Concat(ring[at:], ring[:at+1])
	turned[0].Count = cycle[0].Count
	return turned
}

func describeHolding(holding ledger.Holding) string {
	switch {
	case holding.Reach == record.Garbage && len(holding.Cycle) > 1:
		return describePath(tellingCycle(holding.Cycle)) + " (a cycle)"
	case holding.Reach == record.External:
		return "a reference in native code" + arrow + describePath(holding.Path)
	default:
		return describePath(holding.Path)
	}
}

// holderTally adds up bytes by holder, and keeps one holding of each for the advice.
type holderTally struct {
	bytes    map[string]float64
	examples map[string]ledger.Holding
}

func newHolderTally() *holderTally {
	return &holderTally{bytes: map[string]float64{}, examples: map[string]ledger.Holding{}}
}

func (t *holderTally) add(name string, holding ledger.Holding, bytes float64) {
	if name == "" {
		return
	}
	if t.bytes[name] += bytes; holding.Bytes >= t.examples[name].Bytes {
		t.examples[name] = holding
	}
}

func (t *holderTally) names() []string {
	names := ranked(t.bytes)
	minor := func(name string) bool { return t.bytes[name] < smallestSiteShare*t.bytes[names[0]] }
	if at := slices.IndexFunc(names, minor); at >= 0 {
		names = names[:at]
	}
	return names[:min(len(names), mostHolders)]
}

func (t *holderTally) largest() ledger.Holding {
	if names := ranked(t.bytes); len(names) > 0 {
		return t.examples[names[0]]
	}
	return ledger.Holding{}
}

// latestCensus returns the last census that saw much of an account, or nil. One that came just after a collection
// or an epoch's end saw only a remnant.
func latestCensus(account *ledger.Account) *ledger.Census {
	var most float64
	for _, census := range account.Censuses {
		most = max(most, census.Bytes)
	}
	for i, census := range slices.Backward(account.Censuses) {
		if census.Bytes >= most/2 {
			return &account.Censuses[i]
		}
	}
	return nil
}

// shareOf is the share of a census's bytes in the holdings that match.
func shareOf(census *ledger.Census, matches func(ledger.Holding) bool) (share float64) {
	if census == nil {
		return 0
	}
	for _, holding := range census.Holdings {
		if matches(holding) {
			share += float64(holding.Bytes) / census.Bytes
		}
	}
	return share
}
