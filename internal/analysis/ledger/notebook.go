package ledger

import (
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

// The names at which a path begins when it is IPython that keeps something, and no variable of the user's.
const (
	Outputs       = "Out"
	LastTraceback = "the last traceback"
)

// outputAttributes are where IPython's own objects keep the results of cells.
var outputAttributes = []string{"output_hist", "user_ns_hidden", "result", "_", "__", "___"}

var numberedOutput = regexp.MustCompile(`^_(\d+)$`)

// Variable is the global of the main module, or of the notebook, that the path begins at, or "".
func (h Holding) Variable() string {
	if len(h.Path) < 2 || h.Path[0].Kind != record.ModuleLink || h.Path[0].Label != "__main__" {
		return ""
	}
	return h.Path[1].Edge
}

// inNotebook cuts IPython's own objects from the start of a path, and names what the user knows them as.
func inNotebook(path []record.Link) []record.Link {
	if len(path) < 2 {
		return path
	}
	from := func(at int, name string) []record.Link {
		cut := append([]record.Link{{Kind: record.ModuleLink, Label: "__main__"}}, path[at:]...)
		cut[1].Edge = name
		return cut
	}
	variable := Holding{Path: path}.Variable()
	shell := slices.IndexFunc(path, func(link record.Link) bool { return strings.HasSuffix(link.Type, "InteractiveShell") })
	isIPythons := shell >= 0 || strings.HasPrefix(path[0].Label, "IPython.") || path[0].Label == "sys" && strings.HasPrefix(path[1].Edge, "last_")
	frame, output := -1, -1
	for at, link := range path {
		if link.Type == "frame" {
			frame = at
		} else if at > shell && output < 0 && slices.Contains(outputAttributes, link.Edge) {
			output = at
		}
	}
	switch {
	case numberedOutput.MatchString(variable):
		return from(1, Outputs+"["+variable[1:]+"]")
	case variable == "_oh":
		return from(1, Outputs)
	case isIPythons && frame > 0:
		return from(frame, LastTraceback)
	case isIPythons && output > 0:
		return from(output, Outputs)
	default:
		return path
	}
}
