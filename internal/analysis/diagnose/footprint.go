package diagnose

import (
	"cmp"
	"path"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/trend"
	"whymem/internal/units"
)

const (
	// Parts under this size are listed as one.
	smallestPart = 1 * units.MiB
	otherParts   = "smaller parts"
	// Slack that does not grow is worth a note from this share of the job.
	wasteShare = 0.2
)

// peakSample is the last sample before teardown at which the job was about its largest. The last has had the most
// time to be surveyed.
func (a *analysis) peakSample() int {
	const about = 0.99
	at := a.last
	for peak := a.Total[:min(at+1, len(a.Total))].Peak(); at > 0 && a.Total[at] < about*peak; {
		at--
	}
	return at
}

var kindNames = map[ledger.Kind]string{
	ledger.ArenaSlack: "freed, but kept by pymalloc", ledger.Copied: "pages copied after a fork",
	ledger.Stacks: "thread stacks", ledger.PageTables: "page tables",
}

// partOf charges an account to what brought it in: an import, a call in the user's code, or else what it is.
func (a *analysis) partOf(account *ledger.Account) Part {
	isLibrary := account.Kind == ledger.Libraries || account.Kind == ledger.LibraryData
	var name string
	switch {
	case account.Kind == ledger.HeapSlack:
		name = "freed, but kept by " + account.Name
	case account.Kind == ledger.Unexplained:
		name = "unexplained, in " + account.Team.Command
	case account.Import != "":
		name = "import " + account.Import
	case kindNames[account.Kind] != "":
		name = kindNames[account.Kind]
	case account.Path != "" && !isLibrary:
		return Part{Name: fileHolder(account), Identity: path.Base(account.Name)}
	case account.Site.Line > 0:
		part := Part{Name: account.Site.String() + "  " + cmp.Or(account.Site.Source, account.Site.Function)}
		part.Identity = path.Base(account.Site.File) + " " + account.Site.Function + " " + cmp.Or(account.Site.Source, part.Name)
		return part
	case isLibrary && account.Name != ledger.UnsurveyedFiles:
		name = "the program and its libraries"
	case account.Site.File != "":
		name = account.Site.String()
	default:
		name = cmp.Or(account.Name, "allocated outside Python code")
	}
	return Part{Name: name, Identity: name}
}

// libraryOf is the native library that an account's pages belong to or that allocated them, or "".
func (a *analysis) libraryOf(account *ledger.Account) string {
	switch account.Kind {
	case ledger.Libraries:
		return baseName(account.Path)
	case ledger.LibraryData:
		return baseName(account.Name)
	case ledger.Live, ledger.Imported:
		return baseName(a.LibraryOf(account.Stack))
	default:
		return ""
	}
}

func partsOf(bytes map[string]float64, describe func(key string) Part) []Part {
	parts := []Part{}
	var rest float64
	for _, key := range ranked(bytes) {
		if bytes[key] < smallestPart {
			rest += bytes[key]
			continue
		}
		part := describe(key)
		part.Bytes = int64(bytes[key])
		parts = append(parts, part)
	}
	if rest > 0 {
		parts = append(parts, Part{Name: otherParts, Identity: otherParts, Bytes: int64(rest)})
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return parts
}

func named(name string) Part { return Part{Name: name, Identity: name} }

// describeFootprint splits the job at its largest sample in three ways.
func (a *analysis) describeFootprint() {
	at := a.peakSample()
	byPart, byLibrary, byKind := map[string]float64{}, map[string]float64{}, map[string]float64{}
	parts, libraries := map[string]Part{}, map[string]map[string]float64{}
	loading := a.moduleLoading()
	pinned := a.pinnedAt(at)
	parts[pinnedPart] = named(pinnedPart)
	for _, account := range a.Accounts {
		bytes, library := account.Bytes[at], a.libraryOf(account)
		part, isCUDA := cudaPartOf(account, loading)
		if !isCUDA {
			part = a.partOf(account)
		}
		if _, known := parts[part.Identity]; !known {
			parts[part.Identity], libraries[part.Identity] = part, map[string]float64{}
		}
		byPart[part.Identity] += bytes - pinned[account]
		byPart[pinnedPart] += pinned[account]
		byKind[string(account.Kind)] += bytes
		if library != "" {
			byLibrary[library] += bytes
		}
		if account.Kind == ledger.Live && account.Import == "" && account.Site.Line > 0 && !isCUDA {
			libraries[part.Identity][library] += bytes
		}
	}
	a.report.Footprint = partsOf(byPart, func(key string) Part {
		part := parts[key]
		if names := ranked(libraries[key]); len(names) > 0 && names[0] != "" {
			part.Library, part.Name = names[0], part.Name+"  ("+names[0]+")"
		}
		return part
	})
	a.report.Libraries, a.report.Accounts = partsOf(byLibrary, named), partsOf(byKind, named)
}

// pinnedAt shares the pinned memory among the accounts that it lies in, those that CUDA mapped first.
func (a *analysis) pinnedAt(at int) map[*ledger.Account]float64 {
	shares := map[*ledger.Account]float64{}
	accounts := slices.DeleteFunc(a.Select(ledger.Shared), func(account *ledger.Account) bool { return !account.MayBePinned() })
	slices.SortStableFunc(accounts, func(a, b *ledger.Account) int { return cmp.Compare(b.CUDA, a.CUDA) })
	var placed float64
	for _, account := range accounts {
		shares[account] = min(account.Bytes[at], a.Pinned[at]-placed)
		placed += shares[account]
	}
	return shares
}

// noteWaste points out freed memory that stands unused for most of the run.
func (a *analysis) noteWaste() {
	level := trend.Median(a.Total[a.first:])
	keeper, cure := "malloc", "--remedy trim, or MALLOC_MMAP_THRESHOLD_=131072, would give it back"
	for _, account := range a.Select(ledger.HeapSlack) {
		if account.Name != "glibc" {
			keeper, cure = account.Name, "or it is live C++ objects, which whymem cannot see under that allocator"
		}
	}
	for _, waste := range []struct {
		kind         ledger.Kind
		keeper, cure string
	}{
		{ledger.HeapSlack, keeper, cure},
		{ledger.ArenaSlack, "pymalloc", "a few surviving objects pin its arenas"},
	} {
		// The lower quartile, so that a working set which is freed and used again does not count.
		values := slices.Sorted(slices.Values(a.Sum(a.unclaimed(waste.kind))[a.first:]))
		if standing := values[len(values)/4]; standing >= max(smallestSpike, wasteShare*level) {
			a.note("%s of the job's %s is freed memory that %s keeps; %s", size(standing), size(level), waste.keeper, waste.cure)
		}
	}
}
