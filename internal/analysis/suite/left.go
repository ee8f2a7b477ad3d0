// Package suite sorts the memory that a suite's tests have left: what piles up, under which holder, and what is no
// leak of theirs.
package suite

import (
	"cmp"
	"slices"

	"whymem/internal/analysis/holders"
	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// Left is some memory that one span allocated, and that was live at a later moment.
type Left struct {
	ledger.Holding
	Span record.Span
	Site ledger.Place
	Role libraries.PytestRole
	// Process ran the span. Status is that of the census which found the holder, or "".
	Process int
	Status  record.CensusStatus
	// IsUnsampled is set for small objects that were only counted. Their line and holder, if any, are a guess.
	IsUnsampled bool
	// IsCutShort is set if its process was not seen to the end of its tests.
	IsCutShort bool

	// notCounted is "" for what may be a leak, and holder names what keeps it.
	notCounted report.NotCountedKind
	holder     string
}

// leftIn describes each part of one line of the recording. Where that had no census, the largest holder that the same
// line of code has in censused stands in.
func leftIn(l *ledger.Ledger, line record.SuiteLine, censused []Left) (all []Left) {
	kept, holderOfSite := line.Kept, map[ledger.Place]Left{}
	for _, left := range censused {
		if left.Bytes > holderOfSite[left.Site].Bytes {
			holderOfSite[left.Site] = left
		}
	}
	for _, held := range kept.Held {
		if held.Bytes <= 0 || held.Span < 0 || held.Span > len(kept.Spans) {
			continue
		}
		origin, _ := ledger.OriginOf(l.Frames, held.Stack, held.Thread)
		holding := l.WithoutStalePath(ledger.HoldingOf(&record.Census{Links: kept.Links}, held.Held))
		left := Left{Holding: holding, Site: origin.Site, Process: line.Process, Status: kept.Status}
		if held.Span > 0 {
			left.Span = kept.Spans[held.Span-1]
		}
		if like, found := holderOfSite[left.Site]; found && kept.Status == "" {
			left.Reach, left.Path, left.Cycle, left.Role, left.Status = like.Reach, like.Path, like.Cycle, like.Role, like.Status
		} else if left.Reach != record.Garbage {
			left.Role, left.Path = withoutPytest(left.Path, kept.Fixtures)
		}
		if left.Role != libraries.NotPytests {
			left.Reach = record.Rooted // whatever holds pytest's objects is no longer in the path
		}
		if left.Role == libraries.FixtureValue && kept.Moment == record.AfterTests { // as after Ctrl-C
			left.Role = libraries.ForItself
		}
		left.notCounted, left.holder = classify(l, left, origin)
		all = append(all, left)
	}
	return withUnsampled(all, line)
}

func classify(l *ledger.Ledger, left Left, origin ledger.Origin) (kind report.NotCountedKind, holder string) {
	library := ledger.BaseName(l.Allocator(left.Stack).Library)
	known := libraries.OfPath(left.Held, left.Path)
	switch {
	case left.Reach == record.Garbage:
		return report.Garbage, ""
	case left.Span.Name == "":
		return report.InPools, holders.Describe(left.Holding)
	case origin.Import != "":
		return report.LazyImports, origin.Import
	case left.Role == libraries.ForItself:
		return report.KeptByPytest, holders.Describe(left.Holding)
	case left.Kind == record.Mapped && len(left.Path) == 0:
		return report.InPools, library
	case known != nil && known.IsBounded:
		return report.InBoundedCaches, holders.Root(left.Holding)
	case len(left.Path) > 0:
		return "", holders.Root(left.Holding)
	case isMadeByPytest(l.Frames.Stack(left.Stack)) && !left.Span.HasCutStacks:
		return report.KeptByPytest, ""
	case left.Status == record.Complete:
		return "", "native code in " + library
	default:
		return "", "the line " + left.Site.String()
	}
}

// isMadeByPytest is for memory whose holder is unknown. It goes by the last frame outside the standard library.
func isMadeByPytest(stack []record.Frame) bool {
	for _, frame := range slices.Backward(stack) {
		if _, _, isInstalled := frame.Installed(); frame.IsUser() || isInstalled && frame.IsPython() {
			return libraries.IsPytestFrame(frame)
		}
	}
	return false
}

// withoutPytest cuts pytest's own objects from the start of a path, and names the rest as the user knows it.
func withoutPytest(path []record.Link, fixtures []record.Fixture) (libraries.PytestRole, []record.Link) {
	role, last, from := libraries.PytestRoleIn(path)
	switch role {
	case libraries.NotPytests:
		return role, path
	case libraries.ForItself:
		return role, path[last:]
	}
	// Between pytest's attribute and the user's object lies a tuple, a dict, a bound method or a finalizer's call.
	start := slices.IndexFunc(path[from:], func(link record.Link) bool { return link.Type == "generator" || link.Type == "function" })
	if start < 0 || path[from].Edge != "_finalizers" {
		start = 1
	}
	if role == libraries.TestInstance && path[from].Type != "method" {
		start = 0
	}
	rest := slices.Clone(path[min(from+start, len(path)-1):])
	rest[0].Edge = "self"
	if role == libraries.FixtureValue {
		rest[0].Edge = fixtureOf(rest[0], fixtures)
	}
	return role, append([]record.Link{{Kind: record.ModuleLink, Label: "__main__"}}, rest...)
}

// fixtureOf names the fixture that a value or a generator belongs to, if only one fits.
func fixtureOf(link record.Link, fixtures []record.Fixture) string {
	fitting := slices.DeleteFunc(slices.Clone(fixtures), func(f record.Fixture) bool {
		return f.Name != link.Label && f.Type != cmp.Or(link.Label, link.ShortType())
	})
	if len(fitting) != 1 {
		return "a fixture"
	}
	return fitting[0].Name + " (a " + fitting[0].Scope + " fixture)"
}
