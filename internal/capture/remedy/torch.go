package remedy

import (
	"regexp"
	"strings"
)

const expandableSegments = "expandable_segments:True"

var expandableSetting = regexp.MustCompile(`expandable_segments\s*:\s*\w+`)

// withExpandableSegments keeps the allocator's other options. torch reads only one of its two variables, so the option
// goes into each that is set, or else into the one that every version knows.
func withExpandableSegments(environ []string) []string {
	isSet := false
	for _, name := range []string{"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"} {
		options := strings.Trim(valueOf(environ, name), ", ")
		switch {
		case expandableSetting.MatchString(options):
			options = expandableSetting.ReplaceAllString(options, expandableSegments)
		case options != "":
			options += "," + expandableSegments
		case isSet || name == "PYTORCH_ALLOC_CONF":
			continue
		default:
			options = expandableSegments
		}
		environ, isSet = with(environ, name, options), true
	}
	return environ
}
