package remedy

import (
	"cmp"
	"regexp"
	"strings"
)

const expandableSegments = "expandable_segments:True"

var expandableSetting = regexp.MustCompile(`expandable_segments\s*:\s*\w+`)

// withExpandableSegments keeps the allocator's other options. torch reads only one of its two variables, so the option
// goes into both if the newer is set: torch 2.9.1 ignores it there.
func withExpandableSegments(environ []string) []string {
	const newer, older = "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"
	for _, name := range []string{newer, older} {
		options := strings.Trim(cmp.Or(valueOf(environ, name), valueOf(environ, newer)), ", ")
		switch {
		case expandableSetting.MatchString(options):
			options = expandableSetting.ReplaceAllString(options, expandableSegments)
		case options != "":
			options += "," + expandableSegments
		case name == newer:
			continue
		default:
			options = expandableSegments
		}
		environ = with(environ, name, options)
	}
	return environ
}
