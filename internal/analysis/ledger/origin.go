package ledger

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

// Place is a line of code, or a place in a native library that has no line.
type Place struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
	Source   string `json:"source,omitempty"`
}

// String is short: "serve.py:46", or "grow in libcache.so".
func (p Place) String() string {
	switch {
	case p.File == "":
		return "an unknown line"
	case p.Line > 0:
		return fmt.Sprintf("%s:%d", cmp.Or(record.Frame{File: p.File}.Module(), path.Base(p.File)), p.Line)
	case p.Function != "":
		return p.Function + " in " + path.Base(p.File)
	default:
		return path.Base(p.File)
	}
}

// Origin is what brought some memory in.
type Origin struct {
	// Site is the deepest frame in the user's own code, or the nearest thing to it.
	Site Place
	// Import is the top-level module that was being imported, if any.
	Import string
	Phase  string
}

// PlaceOf returns a frame's place.
func PlaceOf(frame record.Frame) Place {
	place := Place{File: frame.File, Line: frame.Line, Function: frame.Function, Source: frame.Source}
	if frame.File == "" && frame.Library != "?" {
		place.File = frame.Library
	}
	return place
}

func lastIndex(stack []record.Frame, matches func(record.Frame) bool) int {
	for i, frame := range slices.Backward(stack) {
		if matches(frame) {
			return i
		}
	}
	return -1
}

// withoutUserCode lists, best first, the frames to use as the site of a stack that has none of the user's.
var withoutUserCode = []func(record.Frame) bool{
	func(f record.Frame) bool { _, _, installed := f.Installed(); return installed && f.IsPython() },
	func(f record.Frame) bool { return f.File == "<string>" },
	func(f record.Frame) bool { return f.IsPython() && !f.IsImport() },
	func(f record.Frame) bool { return f.Library != "" },
}

// OriginOf describes a stack. Code that runs in a library's thread or worker has no frame of the user's, and takes
// the site of the first of starters that has one.
func OriginOf(frames record.Frames, id record.StackID, starters ...record.StackID) (origin Origin, inLibraryImport bool) {
	stack := frames.Stack(id)
	if len(stack) > 0 {
		origin.Phase = stack[0].Phase
	}
	user := lastIndex(stack, record.Frame.IsUser)
	if below := slices.IndexFunc(stack[user+1:], record.Frame.IsImport); below >= 0 {
		origin.Import, inLibraryImport = importedAt(stack, user+1+below), true
	} else if above := lastIndex(stack, record.Frame.IsImport); above >= 0 {
		origin.Import = importedAt(stack, above)
	}
	if user >= 0 {
		origin.Site = PlaceOf(stack[user])
		return origin, inLibraryImport
	}
	for _, starter := range starters {
		started := frames.Stack(starter)
		if user := lastIndex(started, record.Frame.IsUser); user >= 0 {
			origin.Site = PlaceOf(started[user])
			return origin, inLibraryImport
		}
	}
	for _, matches := range withoutUserCode {
		if at := lastIndex(stack, matches); at >= 0 {
			origin.Site = PlaceOf(stack[at])
			break
		}
	}
	return origin, inLibraryImport
}

var importStatement = regexp.MustCompile(`^(?:from|import)\s+(\w+)`)

// importedAt names the module that the import frame at an index is loading.
func importedAt(stack []record.Frame, at int) string {
	if at > 0 {
		if statement := importStatement.FindStringSubmatch(stack[at-1].Source); statement != nil && !strings.Contains(stack[at-1].Source, ",") {
			return statement[1]
		}
	}
	if at+1 == len(stack) || !stack[at+1].IsPython() {
		return otherModules
	}
	body := stack[at+1]
	name := strings.TrimSuffix(strings.TrimPrefix(body.File, "<frozen "), ">")
	if module := body.Module(); module != "" {
		name, _, _ = strings.Cut(module, "/")
	} else if name = path.Base(name); name == "__init__.py" {
		name = path.Base(path.Dir(body.File))
	}
	return strings.TrimSuffix(name, ".py")
}

// targetOf finds the function that a thread or a worker was given to run: the first one outside the module that
// starts it.
func targetOf(stack []record.Frame, starter string) string {
	isStarter := func(f record.Frame) bool { return f.Module() == starter && strings.HasSuffix(f.Function, "_bootstrap") }
	start := lastIndex(stack, isStarter)
	if start < 0 {
		return ""
	}
	var target string
	for _, frame := range stack[start:] {
		if frame.IsUser() {
			return frame.Function
		}
		if target == "" && frame.IsPython() && frame.Module() != starter {
			target = frame.Function
		}
	}
	return target
}

// pythonABI is the part of an extension's name that differs with every interpreter, and says nothing.
var pythonABI = regexp.MustCompile(`\.cpython-[^.]*`)

// BaseName is the short name of a library's file.
func BaseName(file string) string {
	if file == "" {
		return ""
	}
	return pythonABI.ReplaceAllString(path.Base(file), "")
}
