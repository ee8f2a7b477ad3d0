package diagnose

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/analysis/ledger"
	"whymem/internal/record"
)

const cudaLazyID = "cuda-lazy"

var cudaLazy = remedy(cudaLazyID, "set CUDA_MODULE_LOADING=LAZY, so that only the kernels in use are loaded")

// version has a minor of record.Unknown where only the major is known.
type version struct{ major, minor int }

var leadingVersion = regexp.MustCompile(`^(\d+)(?:\.(\d+))?`)

func parseVersion(text string) (version, bool) { return versionIn(text, leadingVersion) }

func versionIn(text string, pattern *regexp.Regexp) (version, bool) {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return version{}, false
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(cmp.Or(match[2], strconv.Itoa(record.Unknown)))
	return version{major, minor}, true
}

func (v version) isAtLeast(major, minor int) bool {
	return v.major > major || v.major == major && v.minor >= minor
}

func (v version) isBefore(major, minor int) bool {
	return v.major < major || v.major == major && v.minor != record.Unknown && v.minor < minor
}

var (
	// runtimeFiles tell the runtime's version from a library's path, the surest first. The runtime's soname has only
	// the major, though for all of CUDA 11 it reads libcudart.so.11.0.
	runtimeFiles = []*regexp.Regexp{
		regexp.MustCompile(`/libcudart[^/]*\.so\.(\d+)\.(\d+)\.\d+$`),
		regexp.MustCompile(`/libnvrtc-builtins[^/]*\.so\.(\d+)\.(\d+)`),
		regexp.MustCompile(`(?i)/cuda[-/](\d+)\.(\d+)[^/]*/.*libcu(?:dart|blas)[^/]*$`),
	}
	runtimeSoname = regexp.MustCompile(`/libcudart[^/]*\.so\.(\d+)()`)
	// buildTag is how a wheel names its CUDA: 2.0.1+cu117.
	buildTag = regexp.MustCompile(`\+cu(\d\d)(\d)\b`)
)

// runtimeVersion is that of the CUDA runtime that the job loaded. The driver's says only what it could run.
func (a *analysis) runtimeVersion() (version, bool) {
	var paths []string
	for _, id := range slices.Sorted(maps.Keys(a.Files)) {
		paths = append(paths, a.Files[id].Path)
	}
	first := func(texts []string, patterns ...*regexp.Regexp) (version, bool) {
		for _, pattern := range patterns {
			for _, text := range texts {
				if found, ok := versionIn(text, pattern); ok {
					return found, true
				}
			}
		}
		return version{}, false
	}
	if found, ok := first(paths, runtimeFiles...); ok {
		return found, true
	}
	if found, ok := first(slices.Sorted(maps.Values(a.Packages)), buildTag); ok {
		return found, true
	}
	return first(paths, runtimeSoname)
}

// moduleLoading is what is known of how CUDA loads kernels in this job.
type moduleLoading struct {
	isEager, lazyWouldHelp bool
	why                    string
}

// moduleLoading knows that lazy loading came with CUDA 11.7, is the default from 12.2, and is set by torch from 1.13.
func (a *analysis) moduleLoading() moduleLoading {
	runtime, isKnown := a.runtimeVersion()
	torch, hasTorch := parseVersion(a.Packages["torch"])
	setting, canBeLazy := strings.ToUpper(a.Header.Environment["CUDA_MODULE_LOADING"]), isKnown && runtime.isAtLeast(11, 7)
	switch {
	case isKnown && runtime.isBefore(11, 7):
		return moduleLoading{isEager: true}
	case setting == "LAZY" || slices.Contains(a.Header.Remedies, cudaLazyID):
		return moduleLoading{}
	case setting == "EAGER":
		return moduleLoading{true, canBeLazy, "as CUDA_MODULE_LOADING=EAGER asks"}
	case canBeLazy && runtime.isBefore(12, 2) && (!hasTorch || torch.isBefore(1, 13)):
		return moduleLoading{true, true, "as it does by default before version 12.2"}
	default:
		return moduleLoading{}
	}
}

// loadsDriver reports whether any of the job's processes had CUDA's driver in it.
func (a *analysis) loadsDriver() bool {
	return slices.ContainsFunc(a.Accounts, func(account *ledger.Account) bool { return account.CUDA == ledger.CUDADriver })
}

func (g *gpuAnalysis) noteEagerLoading() {
	heaps := slices.DeleteFunc(g.Select(ledger.Live, ledger.Imported), func(a *ledger.Account) bool { return a.CUDA != ledger.CUDADriver })
	// Kernels are loaded into a context, which the driver's heap shows where NVML does not.
	if g.loading.lazyWouldHelp && (len(g.report.GPUs) > 0 || g.Sum(heaps).Peak() >= smallestFinding) {
		g.note("CUDA loads every kernel at the start, %s; --remedy %s may save host and GPU memory", g.loading.why, cudaLazyID)
		g.report.Suggestions = append(g.report.Suggestions, cudaLazy)
	}
}

const pinnedPart = "pinned memory, for copies to the GPU"

// cudaPartOf names the host memory that CUDA takes, wherever the job first called it.
func cudaPartOf(account *ledger.Account, loading moduleLoading) (part Part, isCUDA bool) {
	const driverHeap = "CUDA driver: heap"
	isHeap := account.Kind == ledger.Live || account.Kind == ledger.Imported
	isPages := account.Kind == ledger.Libraries || account.Kind == ledger.LibraryData
	switch {
	case account.CUDA == ledger.NotCUDA || !isHeap && !isPages:
		return Part{}, false
	case account.CUDA == ledger.CUDADriver && isHeap && loading.isEager:
		return Part{Name: driverHeap + ", with eagerly loaded kernels", Identity: driverHeap}, true
	case account.CUDA == ledger.CUDADriver && isHeap:
		return named(driverHeap), true
	case account.CUDA == ledger.CUDADriver:
		return named("CUDA driver: code and data"), true
	case isHeap:
		return named("CUDA libraries: heap"), true
	default:
		return named("CUDA libraries: code, data and kernels"), true
	}
}
