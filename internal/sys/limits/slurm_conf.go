package limits

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"whymem/internal/limit"
	"whymem/internal/sys/cgroup"
)

// maxIncludeDepth stops a slurm.conf that includes itself.
const maxIncludeDepth = 4

// slurmConfPaths are tried after SLURM_CONF. The last is the cache of a configless node.
var slurmConfPaths = []string{"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"}

// slurmConf is the settings of slurm.conf in lower case. It is nil where none can be read.
type slurmConf map[string]string

func findSlurmConf(root string, getenv func(string) string) slurmConf {
	for _, path := range append([]string{getenv("SLURM_CONF")}, slurmConfPaths...) {
		if settings := readSlurmConf(root, path, maxIncludeDepth); settings != nil {
			return settings
		}
	}
	return nil
}

func (c slurmConf) gathersBy(plugin string) bool {
	return strings.HasSuffix(c["jobacctgathertype"], plugin)
}

func (c slurmConf) hasParam(name string) bool {
	return strings.Contains(c["jobacctgatherparams"], name)
}

// killsByPolling is false where the plugin that would measure is turned off.
func (c slurmConf) killsByPolling() bool {
	return c.hasParam("overmemorykill") && !c.gathersBy("none")
}

// measure is what Slurm's polling counts. The group may be nil.
func (c slurmConf) measure(group *cgroup.Group) limit.Measure {
	switch byCgroup := c.gathersBy("cgroup"); {
	case byCgroup && (group == nil || group.Version == 1):
		return limit.AnonymousOnce // version 1's total_rss, and the least that version 2 counts
	case byCgroup && c.hasParam("no_file_cache"):
		return limit.Unreclaimable
	case byCgroup:
		return limit.Charged // memory.current, from Slurm 23.11
	case c.hasParam("usepss"):
		return limit.PSS
	case c.hasParam("noshare"):
		return limit.Anonymous
	default:
		return limit.SummedRSS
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
