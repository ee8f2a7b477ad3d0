package peak

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

const (
	// A variable is listed from this share of the peak on.
	variableShare = 0.01
	maxVariables  = 20
	// Censuses that explain the peak this nearly as well as the best are as good, and the nearest in time is taken.
	asGood = 0.95
	// A sample's lines can all be this much too small, since blocks are freed between the readings that it is made of.
	allAlive = 0.85
	// A table's own buffers are at most this many native structures away.
	bufferHops = 5
)

// variable is all of one name in one function, which recursion and threads make several of.
type variable struct {
	record.Variable
	typeName string
	// own is what only it leads to, and freeable the part of that which nothing else refers to.
	own, freeable, numbers float64
	isUnused               bool
}

// holding is some memory with the variables that lead to it.
type holding struct {
	by     []*variable
	bytes  float64
	isPool bool
}

type holdings struct {
	variables []*variable
	all       []holding
	least     float64
}

// stillAlive is the part of each stack's bytes in a census that there was at the peak.
func (a *analysis) stillAlive(census *record.Census) (share map[record.StackID]float64, explained float64) {
	share = map[record.StackID]float64{}
	for _, s := range census.Shares {
		share[s.Stack] += float64(s.Bytes)
	}
	for stack, bytes := range share {
		if share[stack] = a.alive[stack] / max(bytes, 1); share[stack] > allAlive {
			share[stack] = 1
		}
	}
	for _, s := range census.Shares {
		if slices.ContainsFunc(s.Ways, func(way record.Way) bool { return way.Variable > 0 }) {
			explained += share[s.Stack] * float64(s.Bytes)
		}
	}
	return share, explained
}

// nearestCensus is the census of variables that explains most of the peak, or nil.
func (a *analysis) nearestCensus() (nearest *record.Census) {
	explained, most := make([]float64, len(a.censuses)), 0.0
	hasLater := slices.ContainsFunc(a.censuses, func(census record.Census) bool { return census.Time > a.firstStep && len(census.Shares) > 0 })
	for i := range a.censuses {
		if hasLater && a.censuses[i].Time <= a.firstStep {
			continue
		}
		_, explained[i] = a.stillAlive(&a.censuses[i])
		most = max(most, explained[i])
	}
	distance := func(census *record.Census) float64 { return math.Abs(census.Time - a.time) }
	for i := range a.censuses {
		if census := &a.censuses[i]; most > 0 && explained[i] >= asGood*most && (nearest == nil || distance(census) < distance(nearest)) {
			nearest = census
		}
	}
	return nearest
}

// lineIn is the line that a variable's function or module is at in a stack, or 0 unless it is there exactly once.
func lineIn(stack []record.Frame, v record.Variable) (line int) {
	for _, frame := range stack {
		if frame.File != v.File || frame.Function != cmp.Or(v.Function, "<module>") {
			continue
		} else if line > 0 {
			return 0
		}
		line = frame.Line
	}
	return line
}

func (a *analysis) variables() holdings {
	held, census := holdings{least: max(variableShare*a.bytes, 1)}, a.nearestCensus()
	if census == nil {
		return held
	}
	numbered := make([]*variable, len(census.Variables))
	for i, v := range census.Variables {
		isSame := func(other *variable) bool {
			return other.Name == v.Name && other.Function == v.Function && other.File == v.File
		}
		if at := slices.IndexFunc(held.variables, isSame); at >= 0 {
			numbered[i], held.variables[at].isUnused = held.variables[at], false
			continue
		}
		numbered[i] = &variable{Variable: v, isUnused: v.LastUse > 0 && lineIn(a.running, v) > v.LastUse}
		held.variables = append(held.variables, numbered[i])
	}
	alive, _ := a.stillAlive(census)
	for _, share := range census.Shares {
		h := holding{bytes: alive[share.Stack] * float64(share.Bytes), isPool: a.IsInPool(share.Stack)}
		var isHeldElsewhere, isNumbers bool
		for _, way := range believable(census, share, h.isPool) {
			path := ledger.PathTo(census.Links, way.Link)
			if way.Variable < 1 || way.Variable > len(numbered) || len(path) < 2 {
				continue
			}
			v, leaf := numbered[way.Variable-1], path[len(path)-1].Type
			if v.typeName = path[1].ShortType(); v.typeName == "cell" && len(path) > 2 {
				v.typeName = path[2].ShortType()
			}
			isHeldElsewhere, isNumbers = isHeldElsewhere || way.IsHeldElsewhere, (leaf == "float" || leaf == "int") && path[len(path)-2].Type == "list"
			if !slices.Contains(h.by, v) {
				h.by = append(h.by, v)
			}
		}
		if len(h.by) == 1 {
			h.by[0].add(h.bytes, isHeldElsewhere, isNumbers)
		}
		held.all = append(held.all, h)
	}
	slices.SortStableFunc(held.variables, func(x, y *variable) int { return cmp.Compare(y.own, x.own) })
	return held
}

// believable drops the longer ways that only a stale pointer makes.
func believable(census *record.Census, share record.Share, isPool bool) []record.Way {
	share.Ways = slices.DeleteFunc(slices.Clone(share.Ways), func(way record.Way) bool {
		return libraries.IsBeyondOptimizerState(ledger.PathTo(census.Links, way.Link), way.Hops)
	})
	if len(share.Ways) < 2 {
		return share.Ways
	}
	typeOf := func(way record.Way) string {
		if path := ledger.PathTo(census.Links, way.Link); len(path) > 0 {
			return path[len(path)-1].Type
		}
		return ""
	}
	shortest := slices.MinFunc(share.Ways, func(x, y record.Way) int { return x.Hops - y.Hops })
	return slices.DeleteFunc(slices.Clone(share.Ways), func(way record.Way) bool {
		// A graph leads to the parameters, which is no news, and only a stale pointer in it leads to an optimizer's state.
		if roleOf(census, share) <= libraries.OptimizerState && way.Hops > shortest.Hops {
			return true
		}
		// Columns that share a buffer are equally far from it, though an array that was made from it is nearer.
		if isPool {
			return way.Hops > shortest.Hops && (shortest.Hops > 1 || way.Hops > bufferHops)
		}
		return way.Hops > shortest.Hops && typeOf(way) != typeOf(shortest)
	})
}

func (v *variable) add(bytes float64, isHeldElsewhere, isNumbers bool) {
	v.own += bytes
	if !isHeldElsewhere {
		v.freeable += bytes
	}
	if isNumbers {
		v.numbers += bytes
	}
}

// name has the module of a global that is not the main module's.
func (v *variable) name() string {
	if v.Module != "" && !strings.HasPrefix(v.Module, "__") {
		return v.Module + "." + v.Name
	}
	return v.Name
}

// reach is all that a variable leads to.
func (h holdings) reach(v *variable) (bytes float64) {
	for _, holding := range h.all {
		if slices.Contains(holding.by, v) {
			bytes += holding.bytes
		}
	}
	return bytes
}

func (h holdings) listed() (listed []report.Variable) {
	for _, v := range h.variables {
		if h.reach(v) >= h.least && len(listed) < maxVariables {
			listed = append(listed, report.Variable{Name: v.name(), Function: v.Function, Type: v.typeName, Bytes: int64(v.own), IsUnused: v.isUnused})
		}
	}
	return listed
}

func (h holdings) shared() (shared []report.Shared) {
	bytes := map[string]float64{}
	for _, holding := range h.all {
		if len(holding.by) > 1 {
			bytes[strings.Join(namesOf(holding.by), " ")] += holding.bytes
		}
	}
	for _, names := range ledger.Ranked(bytes) {
		if bytes[names] >= h.least && len(shared) < maxVariables {
			shared = append(shared, report.Shared{Names: strings.Fields(names), Bytes: int64(bytes[names])})
		}
	}
	return shared
}

func namesOf(variables []*variable) (names []string) {
	for _, v := range variables {
		if !slices.Contains(names, v.name()) {
			names = append(names, v.name())
		}
	}
	return names
}
