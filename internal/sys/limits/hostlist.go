package limits

import (
	"fmt"
	"regexp"
	"strings"
)

// maxHosts is beyond any cluster, and keeps a wrong variable from being expanded without end.
const maxHosts = 1 << 18

// hostPattern matches one entry of a list of hosts. Commas between brackets do not end it.
var hostPattern = regexp.MustCompile(`(?:[^,\[]|\[[^\]]*\])+`)

// hostIndex returns a host's place in one of Slurm's lists, such as "gpu[01-03,07],login", or -1.
func hostIndex(list, host string) int64 {
	var index int64
	for _, pattern := range hostPattern.FindAllString(list, -1) {
		found := false
		expandHosts(pattern, func(name string) bool {
			found = name == host
			if !found {
				index++
			}
			return !found && index < maxHosts
		})
		if found {
			return index
		}
	}
	return -1
}

// expandHosts visits each name of a pattern, and reports whether visit always asked for more.
func expandHosts(pattern string, visit func(name string) bool) bool {
	prefix, rest, hasRanges := strings.Cut(pattern, "[")
	if !hasRanges {
		return visit(pattern)
	}
	ranges, suffix, _ := strings.Cut(rest, "]")
	for numbers := range strings.SplitSeq(ranges, ",") {
		first, last, _ := strings.Cut(numbers, "-")
		for number := parseCount(first); number <= max(parseCount(first), parseCount(last)); number++ {
			if !expandHosts(fmt.Sprintf("%s%0*d%s", prefix, len(first), number, suffix), visit) {
				return false
			}
		}
	}
	return true
}
