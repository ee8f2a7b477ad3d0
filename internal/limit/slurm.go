package limit

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"whymem/internal/units"
)

// Slurm sets the cgroup to AllowedRAMSpace percent of the allocation. Sites keep that
// near 100, so a limit outside these shares is taken to be someone else's.
const (
	leastEnforcedShare = 0.9
	mostEnforcedShare  = 1.5
)

// maxIncludeDepth stops a slurm.conf that includes itself.
const maxIncludeDepth = 4

// slurmConfPaths are tried after SLURM_CONF. The last is the cache of a configless node.
var slurmConfPaths = []string{"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"}

// slurmGroup matches the cgroups that slurmd makes: /slurm, /slurm_NODE, slurmstepd.scope.
var slurmGroup = regexp.MustCompile(`^/slurm(_[^/]+)?/|slurmstepd\.scope/`)

// slurmAllocation returns the job's memory on this node: 0 if it is the whole node, or unknown.
func slurmAllocation(getenv func(string) string) (bytes int64, inSlurm bool) {
	for _, request := range []struct{ mebibytes, times string }{
		{"SLURM_MEM_PER_NODE", ""},
		{"SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"},
		{"SLURM_MEM_PER_GPU", "SLURM_GPUS_ON_NODE"},
	} {
		if getenv(request.mebibytes) == "" {
			continue
		}
		mebibytes := parseCount(getenv(request.mebibytes))
		if request.times != "" {
			mebibytes *= parseCount(getenv(request.times))
		}
		if mebibytes < 0 || mebibytes > math.MaxInt64/units.MiB {
			return 0, true
		}
		return mebibytes * units.MiB, true
	}
	return 0, getenv("SLURM_JOB_ID") != ""
}

// enforcesAllocation reports whether the cgroup's limit is Slurm's. A container can
// hide the group's path, and then the size must tell.
func enforcesAllocation(groupPath string, groupLimit, allocation int64) bool {
	if slurmGroup.MatchString(groupPath) {
		return true
	}
	return float64(groupLimit) >= leastEnforcedShare*float64(allocation) &&
		float64(groupLimit) <= mostEnforcedShare*float64(allocation)
}

// slurmMeasure returns what Slurm's polling counts, from slurm.conf where it is readable.
func slurmMeasure(root string, getenv func(string) string) Measure {
	var settings map[string]string
	for _, path := range append([]string{getenv("SLURM_CONF")}, slurmConfPaths...) {
		if settings = readSlurmConf(root, path, maxIncludeDepth); settings != nil {
			break
		}
	}
	switch params := settings["jobacctgatherparams"]; {
	case strings.HasSuffix(settings["jobacctgathertype"], "cgroup"):
		return Unreclaimable // this plugin polls the cgroup's charge and sums nothing
	case strings.Contains(params, "usepss"):
		return PSS
	case strings.Contains(params, "noshare"):
		return Anonymous
	default:
		return SummedRSS
	}
}

// readSlurmConf returns the settings in lower case, or nil if the file is unreadable.
func readSlurmConf(root, path string, includesLeft int) map[string]string {
	content, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		return nil
	}
	settings := map[string]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", "")) {
		line, _, _ = strings.Cut(line, "#")
		if key, value, ok := strings.Cut(strings.ToLower(line), "="); ok {
			settings[strings.TrimSpace(key)] = strings.TrimSpace(value)
		} else if fields := strings.Fields(line); len(fields) == 2 && strings.EqualFold(fields[0], "include") && includesLeft > 0 {
			included := fields[1]
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(path), included)
			}
			maps.Copy(settings, readSlurmConf(root, included, includesLeft-1))
		}
	}
	return settings
}

// parseCount returns 0 for anything but a whole number that is safe to multiply by 1024.
func parseCount(text string) int64 {
	count, err := strconv.ParseUint(text, 10, 48)
	if err != nil {
		return 0
	}
	return int64(count)
}
