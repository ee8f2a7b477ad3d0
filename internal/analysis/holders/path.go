// Package holders names the paths by which memory is held, and ranks them.
package holders

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
	"whymem/internal/units"
)

const (
	arrow = " -> "
	// SmallestShare is the least part of a finding that is more than sampling error.
	SmallestShare = 0.02
	// longestPath is what fits on a line.
	longestPath = 8
	// MaxNamed bounds the holders of one finding.
	MaxNamed = 5
)

// StepName names one object of a path.
func StepName(link record.Link) string {
	name := link.ShortType()
	switch {
	case link.Kind == record.ViewLink:
		return name + " (a view)"
	case link.Kind == record.InternedLink && name == "dict":
		return "the table of interned strings"
	case link.Kind == record.InternedLink:
		return "interned " + name
	case link.Type == "function":
		return functionName(link.Label) + "()"
	case link.Type == "generator" || link.Type == "coroutine" || link.Type == "frame":
		return strings.TrimSuffix(name+" of "+functionName(link.Label), " of ")
	case link.Label != "":
		return link.Label
	case link.Length > 0 && !libraries.IsArray(link):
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

// methodName names a frame by the class of its self, which the user knows better than the base class that defines it.
func methodName(frame record.Link) string {
	name := functionName(frame.Label)
	if frame.Type == "" {
		return name
	}
	return frame.ShortType() + "." + name[strings.LastIndex(name, ".")+1:]
}

func rootName(root record.Link, variable string) string {
	switch {
	case root.Kind == record.InterpreterLink:
		return "the interpreter"
	case root.Kind == record.CStackLink:
		return "a local of compiled code"
	case root.Kind == record.FrameLink:
		return fmt.Sprintf("%s (local of %s)", cmp.Or(variable, "a temporary"), methodName(root))
	case root.Label == "__main__" || root.Label == "__mp_main__":
		return cmp.Or(variable, "a global")
	default:
		return strings.TrimSuffix(root.Label+"."+variable, ".")
	}
}

// DescribePath writes a path as a person would: "trainer -> Trainer.history -> list[4,100] -> Tensor".
func DescribePath(path []record.Link) string {
	// An instance's __dict__ and a closure's tuple of cells are how Python does it, and not what the code says.
	path = slices.DeleteFunc(slices.Clone(path), func(link record.Link) bool { return link.Kind == record.NamespaceLink })
	var steps []string
	var largest int64
	container := 0
	for i, link := range path {
		if !libraries.IsArray(link) && link.Length > largest {
			largest, container = link.Length, len(steps)
		}
		var edge string
		if i+1 < len(path) {
			edge = path[i+1].Edge
		}
		switch {
		case i == 0 && link.Kind != "" && link.Kind != record.ViewLink && link.Kind != record.InternedLink:
			steps = append(steps, rootName(link, edge))
		case link.Edge == "__closure__":
			steps = append(steps, "its closure")
		case link.Type == "cell" && len(path) > 1:
		case edge != "" && edge != "__closure__":
			steps = append(steps, StepName(link)+"."+edge)
		default:
			steps = append(steps, StepName(link))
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

// FromItsFunction turns a cycle so that it starts at a function, if it would start at one of Python's own parts.
func FromItsFunction(cycle []record.Link) []record.Link {
	ring := cycle[1:]
	at := slices.IndexFunc(ring, func(link record.Link) bool { return link.Type == "function" })
	if root := cycle[0].Type; at < 0 || (root != "cell" && root != "tuple" && root != "dict") {
		return cycle
	}
	turned := slices.Concat(ring[at:], ring[:at+1])
	turned[0].Count = cycle[0].Count
	return turned
}

// Describe names what holds some memory.
func Describe(holding ledger.Holding) string {
	switch {
	case holding.Reach == record.Garbage && len(holding.Cycle) > 1:
		return DescribePath(FromItsFunction(holding.Cycle)) + " (a cycle)"
	case holding.Reach == record.External && len(holding.Cycle) > 1:
		return DescribePath(holding.Cycle) + " (a cycle that the collector cannot see)"
	case holding.Reach == record.External && (len(holding.Path) == 0 || holding.Path[0].Kind != record.InternedLink):
		return "a reference in native code" + arrow + DescribePath(holding.Path)
	default:
		return DescribePath(holding.Path)
	}
}

// Root is the first step of what Describe gives.
func Root(holding ledger.Holding) string { return FirstStep(Describe(holding)) }

// FirstStep is the start of a holder's name, such as its variable.
func FirstStep(name string) string {
	root, _, _ := strings.Cut(name, arrow)
	return root
}
