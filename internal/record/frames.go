package record

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Frames is the tree of stacks.
type Frames map[StackID]Frame

// Unwound is the native stack of some blocks that stayed. Stack is theirs, which has only the caller of malloc, and
// Native has the same Python frames, followed by every native frame below the last of them.
type Unwound struct {
	Stack  StackID `json:"stack"`
	Native StackID `json:"native"`
	Blocks int     `json:"blocks"`
}

// deepestStack is above the 512 frames that the probe takes, with a phase and the native frames.
const deepestStack = 600

// Stack returns a stack's frames, outermost first. A frame that was lost ends it.
func (f Frames) Stack(id StackID) []Frame {
	var stack []Frame
	for frame, ok := f[id]; ok; frame, ok = f[frame.Parent] {
		stack = append(stack, frame)
		if frame.Parent >= frame.ID || len(stack) == deepestStack {
			break
		}
	}
	slices.Reverse(stack)
	return stack
}

// IsPython reports whether this is a frame of Python code.
func (f Frame) IsPython() bool { return f.File != "" && f.Library == "" }

// IsImport reports whether this is a frame of the import machinery.
func (f Frame) IsImport() bool { return strings.HasPrefix(f.File, "<frozen importlib") }

// SplitInstalled splits the path of a file in site-packages into that folder and the rest.
func SplitInstalled(file string) (folder, rest string, ok bool) {
	const marker = "-packages/"
	at := strings.LastIndex(file, marker)
	if at < 0 || (!strings.HasSuffix(file[:at], "/site") && !strings.HasSuffix(file[:at], "/dist")) {
		return "", "", false
	}
	return file[:at+len(marker)-1], file[at+len(marker):], true
}

// Installed is SplitInstalled of the frame's file.
func (f Frame) Installed() (folder, rest string, ok bool) { return SplitInstalled(f.File) }

// IsStandard reports whether this is a frame of Python's standard library.
func (f Frame) IsStandard() bool {
	_, _, isInstalled := f.Installed()
	return !isInstalled && f.Module() != ""
}

var standardLibrary = regexp.MustCompile(`/lib(64)?/python\d[\d.]*t?(\.zip)?/`)

// Module returns the file's path below site-packages or the standard library, or else "".
func (f Frame) Module() string {
	if _, rest, ok := f.Installed(); ok {
		return rest
	}
	if !strings.Contains(f.File, "/python") {
		return ""
	}
	if at := standardLibrary.FindStringIndex(f.File); at != nil {
		return f.File[at[1]:]
	}
	return ""
}

// torch.compile and TensorFlow's autograph write code to files, in a folder that the user may choose.
var generatedFile = regexp.MustCompile(`^(c[a-z2-7]{51}|__autograph_generated_file\w+)\.py$`)

// IsUser reports whether this is the user's own Python code: not the standard library, an installed package or its
// launcher script, nor code that a library generated.
func (f Frame) IsUser() bool {
	switch {
	case !f.IsPython() || f.Module() != "":
		return false
	case f.IsCell():
		return true
	case generatedFile.MatchString(path.Base(f.File)):
		return false
	case f.File[0] == '<':
		return strings.HasPrefix(f.File, "<stdin") || strings.HasPrefix(f.File, "<ipython")
	default:
		// Cython names its sources relative to a folder that is long gone.
		return path.IsAbs(f.File) && (path.Ext(f.File) != "" || path.Base(path.Dir(f.File)) != "bin")
	}
}
