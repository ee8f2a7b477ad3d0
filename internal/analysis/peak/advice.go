package peak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

const (
	// A `del` or an array is worth the change from this share of the peak on, and anything harder from the second.
	easyShare, hardShare = 0.05, 0.15
	// With more than this share in a pool, the saving depends on when the pool gives pages back.
	poolShare = 0.25
)

type savings []report.Saving

func (s *savings) add(bytes, least float64, id, format string, arguments ...any) {
	if bytes < max(least, trend.SmallestFinding) {
		return
	}
	saving := report.Saving{Remedy: report.Remedy{Text: fmt.Sprintf(format, arguments...)}, Bytes: int64(bytes)}
	if id != "" {
		saving.ID = &id
	}
	*s = append(*s, saving)
}

// listed is "a, b and c".
func listed(items []string) string {
	last := len(items) - 1
	return strings.TrimPrefix(strings.Join(items[:last], ", ")+" and ", " and ") + items[last]
}

func size(bytes float64) string { return units.Bytes(int64(bytes)) }

func (a *analysis) advice(peak *report.Peak, held holdings) []report.Saving {
	var all savings
	easy, hard, at := easyShare*a.bytes, hardShare*a.bytes, a.Peak.At
	a.addUnused(&all, held)
	for _, v := range held.variables {
		all.add(v.numbers, easy, "", "`%s` holds Python numbers in lists; an array (numpy, or array.array) would save about %s", v.name(), size(v.numbers))
	}
	a.addForTensors(&all, peak.Parts)
	if len(peak.Parts) == 0 && peak.Site != nil {
		bytes := a.temporaries(*peak.Site)
		all.add(bytes, hard, "", "%s makes temporary copies; in chunks or in place it would save up to %s", peak.Site, size(bytes))
	}
	slack := a.Sum(slices.DeleteFunc(a.Select(ledger.HeapSlack), func(account *ledger.Account) bool { return account.Name != "glibc" }))[at]
	slack = max(slack-a.Burst[at], 0) // a burst fills the free heap first
	all.add(slack, hard, "mmap-threshold", "glibc keeps freed memory; MALLOC_MMAP_THRESHOLD_=131072 would save up to %s, for some CPU", size(slack))
	for _, group := range a.Groups {
		bytes := a.Sum(slices.DeleteFunc(slices.Clone(a.Accounts), func(account *ledger.Account) bool { return account.Group != group }))[at]
		if count := group.Count[at]; count >= 2 && group.Origin.Line > 0 {
			all.add(bytes/2, hard, "", "each of the %.0f workers from %s takes %s; half as many would save about %s", count, group.Origin, size(bytes/count), size(bytes/2))
		}
	}
	slices.SortStableFunc(all, func(x, y report.Saving) int { return cmp.Compare(y.Bytes, x.Bytes) })
	return all
}

func (a *analysis) addForTensors(all *savings, parts []report.Part) {
	for _, part := range parts {
		known := libraries.TensorAdvice[part.Name]
		bytes := known.Share * float64(part.Bytes)
		all.add(bytes, easyShare*a.bytes, "", "%s: %s, to save about %s", part.Name, known.Text, size(bytes))
	}
}

// addUnused gives one piece of advice for each function, since its variables may share memory.
func (a *analysis) addUnused(all *savings, held holdings) {
	// A census from before the last use may have seen another value.
	unused := slices.DeleteFunc(slices.Clone(held.variables), func(v *variable) bool {
		return !v.isUnused || v.HasFinalizer || (v.Line > 0 && v.Line <= v.LastUse) || v.freeable < v.own/2 || held.reach(v) < held.least
	})
	for len(unused) > 0 {
		first := unused[0]
		isBeside := func(v *variable) bool { return v.File == first.File && v.Function == first.Function }
		together := slices.DeleteFunc(slices.Clone(unused), func(v *variable) bool { return !isBeside(v) })
		unused = slices.DeleteFunc(unused, isBeside)
		var bytes, uncertain float64
		for _, h := range held.all {
			if len(h.by) == 0 || slices.ContainsFunc(h.by, func(v *variable) bool { return !slices.Contains(together, v) }) {
				continue
			}
			freed := h.bytes
			if len(h.by) == 1 {
				freed *= h.by[0].freeable / max(h.by[0].own, 1)
			}
			if bytes += freed; h.isPool || len(h.by) > 1 {
				uncertain += freed
			}
		}
		about := "about"
		if uncertain > poolShare*bytes || a.level == nil { // a device's other steps may come as high
			about = "up to"
		}
		slices.SortStableFunc(together, func(x, y *variable) int { return x.LastUse - y.LastUse })
		var steps []string
		for _, same := range ledger.Grouped(together, func(v *variable) int { return v.LastUse }) {
			where := "line"
			if same[0].EndsBlock {
				where = "the block that ends at line"
			}
			steps = append(steps, fmt.Sprintf("`del %s` after %s %d", strings.Join(namesOf(same), ", "), where, same[0].LastUse))
		}
		bytes = min(bytes, a.bytes-a.highestWhileUsed(together))
		all.add(bytes, easyShare*a.bytes, "", "in %s, %s would lower the peak by %s %s", ledger.BaseName(first.File), listed(steps), about, size(bytes))
	}
}

// highestWhileUsed is the level below which no `del` of some variables can bring the peak.
func (a *analysis) highestWhileUsed(variables []*variable) (highest float64) {
	for at := range min(a.Peak.Reached, len(a.level)) {
		stack, level := a.Frames.Stack(a.runningAt(at)), a.level[at]
		if lastOfUser(stack) == nil {
			continue
		}
		isUsed := false
		for _, v := range variables {
			if lineIn(stack, v.Variable) > v.LastUse {
				level -= v.freeable
			} else {
				isUsed = true
			}
		}
		if isUsed {
			highest = max(highest, level)
		}
	}
	return highest
}

// temporaries is how much of the peak a line frees before it ends, as far as no other line comes as high.
func (a *analysis) temporaries(line ledger.Place) float64 {
	isRunning := func(at int) bool {
		place := lastOfUser(a.Frames.Stack(a.Running(at)))
		return place != nil && *place == line
	}
	after := a.Peak.At
	for after < len(a.Times) && isRunning(after) {
		after++
	}
	if after == len(a.Times) || a.Running(after) == 0 {
		return 0
	}
	var bytes, elsewhere float64
	for _, account := range a.Peak.Accounts {
		if account.Kind == ledger.Live && account.Site == line {
			bytes += account.Bytes[a.Peak.At]
			if !slices.Contains(a.Peak.Burst, account) {
				bytes -= account.Bytes[after]
			}
		}
	}
	slack := a.Sum(a.Select(ledger.HeapSlack))
	for at := range a.Times {
		if !isRunning(at) {
			elsewhere = max(elsewhere, a.Total[at]-slack[at])
		}
	}
	return min(bytes, a.bytes-elsewhere)
}

// poolRemedies are for the pools that have much of the peak. Only a trial tells how much of that is freed memory.
func (a *analysis) poolRemedies() (remedies []report.Remedy) {
	bytes := map[string]float64{}
	for _, stack := range ledger.Ranked(a.alive) {
		if a.IsInPool(stack) {
			bytes[a.LibraryOf(stack)] += a.alive[stack]
		}
	}
	for _, library := range ledger.Ranked(bytes) {
		id, text := libraries.PurgeOf(ledger.BaseName(library))
		if libraries.ArrowPool.IsMappedBy(library) {
			id, text = libraries.ArrowPool.RemedyID, libraries.ArrowPool.Remedy
		}
		if id != "" && bytes[library] >= max(hardShare*a.bytes, trend.SmallestFinding) {
			remedies = append(remedies, report.Remedy{ID: &id, Text: text})
		}
	}
	return remedies
}
