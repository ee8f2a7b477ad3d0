package libraries

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/record"
)

// The remedies that are settings of CUDA's or torch's, and how to apply each by hand.
const (
	LazyLoadingID        = "cuda-lazy"
	LazyLoading          = "set CUDA_MODULE_LOADING=LAZY, so that only the kernels in use are loaded"
	ExpandableSegmentsID = "expandable-segments"
	ExpandableSegments   = "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
)

// PinnedAdvice is for page-locked memory that grows.
const PinnedAdvice = "keep no pinned batches, and pin few sizes: torch rounds each up to a power of two, and keeps it"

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
func runtimeVersion(r *record.Recording) (version, bool) {
	var paths []string
	for _, id := range slices.Sorted(maps.Keys(r.Files)) {
		paths = append(paths, r.Files[id].Path)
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
	if found, ok := first(slices.Sorted(maps.Values(r.Packages)), buildTag); ok {
		return found, true
	}
	return first(paths, runtimeSoname)
}

// ModuleLoading is what is known of how CUDA loads kernels in this job.
type ModuleLoading struct {
	IsEager, LazyWouldHelp bool
	Why                    string
}

// ModuleLoadingOf knows that lazy loading came with CUDA 11.7, is the default from driver 535 whatever the runtime, and
// is set by torch from 1.13.
func ModuleLoadingOf(r *record.Recording) ModuleLoading {
	runtime, isKnown := runtimeVersion(r)
	torch, hasTorch := parseVersion(r.Packages["torch"])
	driver, hasDriver := parseVersion(r.GPU.Driver.Version)
	setting, canBeLazy := strings.ToUpper(r.Header.Environment["CUDA_MODULE_LOADING"]), isKnown && runtime.isAtLeast(11, 7)
	switch {
	case isKnown && runtime.isBefore(11, 7):
		return ModuleLoading{IsEager: true}
	case setting == "LAZY" || slices.Contains(r.Header.Remedies, LazyLoadingID):
		return ModuleLoading{}
	case setting == "EAGER":
		return ModuleLoading{true, canBeLazy, "as CUDA_MODULE_LOADING=EAGER asks"}
	case canBeLazy && hasDriver && driver.isBefore(535, 0) && (!hasTorch || torch.isBefore(1, 13)):
		return ModuleLoading{true, true, "as it does by default before driver 535"}
	default:
		return ModuleLoading{}
	}
}

// CanExpandSegments is false where they are on already, or where torch would refuse or ignore the setting.
func CanExpandSegments(r *record.Recording) bool {
	environment := r.Header.Environment
	torch, isKnown := parseVersion(r.Packages["torch"])
	settings := environment["PYTORCH_CUDA_ALLOC_CONF"]
	if !isKnown || torch.isAtLeast(2, 10) { // 2.9 knows the newer name, but ignores this option in it
		settings += "," + environment["PYTORCH_ALLOC_CONF"]
	}
	settings = strings.ReplaceAll(settings, " ", "")
	return !strings.Contains(settings, "expandable_segments:True") && !strings.Contains(settings, "backend:cudaMallocAsync") &&
		!slices.Contains(r.Header.Remedies, ExpandableSegmentsID) && (!isKnown || torch.isAtLeast(2, 1))
}
