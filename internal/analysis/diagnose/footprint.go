package diagnose

import (
	"cmp"
	"path"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/libraries"
	"whymem/internal/analysis/report"
	"whymem/internal/units"
)

const (
	// Parts under this size are listed as one.
	smallestPart = 1 * units.MiB
	otherParts   = "smaller parts"
)

var kindNames = map[ledger.Kind]string{
	ledger.ArenaSlack: "freed, but kept by pymalloc", ledger.Copied: "pages copied after a fork",
	ledger.Stacks: "thread stacks", ledger.PageTables: "page tables", ledger.Earlier: "still there from before whymem came",
}

// partOf charges an account to what brought it in: an import, a call in the user's code, or else what it is.
func (d *diagnosis) partOf(account *ledger.Account) report.Part {
	isLibrary := account.Kind == ledger.Libraries || account.Kind == ledger.LibraryData
	var name string
	switch {
	case account.Kind == ledger.HeapSlack:
		name = "freed, but kept by " + account.Name
	case account.Kind == ledger.Unexplained:
		name = "unexplained, in " + account.Group.Command
	case account.Import != "":
		name = "import " + account.Import
	case kindNames[account.Kind] != "":
		name = kindNames[account.Kind]
	case account.Path != "" && !isLibrary:
		return report.Part{Name: account.Holder(), Identity: path.Base(account.Name)}
	case account.Site.Line > 0:
		part := report.Part{Name: account.Site.String() + "  " + cmp.Or(account.Site.Source, account.Site.Function)}
		part.Identity = path.Base(account.Site.File) + " " + account.Site.Function + " " + cmp.Or(account.Site.Source, part.Name)
		return part
	case isLibrary && account.Name != ledger.UnsurveyedFiles:
		name = "the program and its libraries"
	case account.Site.File != "":
		name = account.Site.String()
	default:
		name = cmp.Or(account.Name, "allocated outside Python code")
	}
	return report.Part{Name: name, Identity: name}
}

// libraryOf is the native library that an account's pages belong to or that allocated them, or "".
func (d *diagnosis) libraryOf(account *ledger.Account) string {
	switch account.Kind {
	case ledger.Libraries:
		return ledger.BaseName(account.Path)
	case ledger.LibraryData:
		return ledger.BaseName(account.Name)
	case ledger.Live, ledger.Imported:
		return ledger.BaseName(d.LibraryOf(account.Stack))
	default:
		return ""
	}
}

func partsOf(bytes map[string]float64, describe func(key string) report.Part) []report.Part {
	parts := []report.Part{}
	var rest float64
	for _, key := range ledger.Ranked(bytes) {
		if bytes[key] < smallestPart {
			rest += bytes[key]
			continue
		}
		part := describe(key)
		part.Bytes = int64(bytes[key])
		parts = append(parts, part)
	}
	if rest > 0 {
		parts = append(parts, report.Part{Name: otherParts, Identity: otherParts, Bytes: int64(rest)})
	}
	slices.SortStableFunc(parts, func(a, b report.Part) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return parts
}

func named(name string) report.Part { return report.Part{Name: name, Identity: name} }

// describeFootprint splits the job at its peak in three ways.
func (d *diagnosis) describeFootprint() {
	at := d.Peak.At
	byPart, byLibrary, byKind := map[string]float64{}, map[string]float64{}, map[string]float64{}
	parts, libraries := map[string]report.Part{}, map[string]map[string]float64{}
	loading := d.gpus.Loading
	pinned := d.pinnedAt(at)
	parts[report.PinnedPart] = named(report.PinnedPart)
	for _, account := range d.Peak.Accounts {
		bytes, library := account.Bytes[at], d.libraryOf(account)
		part, isCUDA := cudaPartOf(account, loading)
		if !isCUDA {
			part = d.partOf(account)
		}
		if _, known := parts[part.Identity]; !known {
			parts[part.Identity], libraries[part.Identity] = part, map[string]float64{}
		}
		byPart[part.Identity] += bytes - pinned[account]
		byPart[report.PinnedPart] += pinned[account]
		byKind[string(account.Kind)] += bytes
		if library != "" {
			byLibrary[library] += bytes
		}
		if account.Kind == ledger.Live && account.Import == "" && account.Site.Line > 0 && !isCUDA {
			libraries[part.Identity][library] += bytes
		}
	}
	d.report.Footprint = partsOf(byPart, func(key string) report.Part {
		part := parts[key]
		if names := ledger.Ranked(libraries[key]); len(names) > 0 && names[0] != "" {
			part.Library, part.Name = names[0], part.Name+"  ("+names[0]+")"
		}
		return part
	})
	d.report.Libraries, d.report.Accounts = partsOf(byLibrary, named), partsOf(byKind, named)
}

// pinnedAt shares the pinned memory among the accounts that it lies in, those that CUDA mapped first.
func (d *diagnosis) pinnedAt(at int) map[*ledger.Account]float64 {
	shares := map[*ledger.Account]float64{}
	accounts := slices.DeleteFunc(d.Select(ledger.Shared), func(account *ledger.Account) bool { return !account.MayBePinned() })
	slices.SortStableFunc(accounts, func(a, b *ledger.Account) int { return cmp.Compare(b.CUDA, a.CUDA) })
	var placed float64
	for _, account := range accounts {
		shares[account] = min(account.Bytes[at], d.Pinned[at]-placed)
		placed += shares[account]
	}
	return shares
}

// cudaPartOf names the host memory that CUDA takes, wherever the job first called it.
func cudaPartOf(account *ledger.Account, loading libraries.ModuleLoading) (part report.Part, isCUDA bool) {
	const driverHeap = "CUDA driver: heap"
	isHeap := account.Kind == ledger.Live || account.Kind == ledger.Imported
	isPages := account.Kind == ledger.Libraries || account.Kind == ledger.LibraryData
	switch {
	case account.CUDA == libraries.NotCUDA || !isHeap && !isPages:
		return report.Part{}, false
	case account.CUDA == libraries.CUDADriver && isHeap && loading.IsEager:
		return report.Part{Name: driverHeap + ", with eagerly loaded kernels", Identity: driverHeap}, true
	case account.CUDA == libraries.CUDADriver && isHeap:
		return named(driverHeap), true
	case account.CUDA == libraries.CUDADriver:
		return named("CUDA driver: code and data"), true
	case isHeap:
		return named("CUDA libraries: heap"), true
	default:
		return named("CUDA libraries: code, data and kernels"), true
	}
}
