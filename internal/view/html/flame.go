package html

import (
	"cmp"
	"path"
	"slices"

	"whymem/internal/analysis/ledger"
	"whymem/internal/analysis/report"
)

// maxFrames bounds a flame graph's size. The smallest frames are left out, and their callers keep the bytes.
const maxFrames = 1200

// flame is a tree of frames. Each comes after its parent, and after its larger siblings.
type flame struct {
	Index  int      `json:"-"`
	Title  string   `json:"-"`
	Frames []*frame `json:"frames"`
}

type frame struct {
	Name   string           `json:"name"`
	Place  string           `json:"place,omitempty"`
	Source string           `json:"source,omitempty"`
	Kind   report.FrameKind `json:"kind"`
	Bytes  int64            `json:"bytes"`
	Parent int              `json:"parent"`

	parent   *frame
	children map[report.Frame]*frame
	index    int
}

func label(text string) report.Frame {
	return report.Frame{Kind: report.LabelFrame, Place: ledger.Place{Function: text}}
}

func newFrame(from report.Frame, parent *frame) *frame {
	title, place := titleOf(from)
	return &frame{
		Name: name(title), Place: name(place), Source: name(from.Source), Kind: from.Kind,
		parent: parent, children: map[report.Frame]*frame{},
	}
}

// titleOf puts first what tells a frame from its neighbours, since a narrow one shows no more.
func titleOf(f report.Frame) (title, place string) {
	switch isNative := f.Kind == report.NativeFrame; {
	case f.Kind == report.LabelFrame && path.IsAbs(f.Function):
		return path.Base(f.Function), path.Dir(f.Function)
	case f.Kind == report.LabelFrame:
		return f.Function, ""
	case isNative && f.Function == "" || f.IsOffset():
		return path.Base(f.File), f.Function
	case isNative:
		return f.Function, path.Base(f.File)
	case f.Function == "<module>":
		return f.String(), f.Function
	default:
		return f.Function, f.String()
	}
}

// flameOf merges stacks under their layers or causes, and then under their phases. It is nil without bytes.
func flameOf(title string, shares []report.Share, layers []report.Layer) *flame {
	names := map[string]string{}
	for _, layer := range layers {
		names[layer.Key] = layer.Name
	}
	root := newFrame(label(title), nil)
	frames := []*frame{root}
	for _, share := range shares {
		stack := []report.Frame{label(cmp.Or(names[share.Key], share.Key))}
		if share.Phase != "" {
			stack = append(stack, label("phase "+share.Phase))
		}
		at := root
		at.Bytes += share.Bytes
		for _, next := range append(stack, share.Stack...) {
			if at.children[next] == nil {
				at.children[next] = newFrame(next, at)
				frames = append(frames, at.children[next])
			}
			at = at.children[next]
			at.Bytes += share.Bytes
		}
	}
	if root.Bytes <= 0 {
		return nil
	}
	// A parent is no smaller than its child and was made before it, so it stays before it.
	slices.SortStableFunc(frames, func(a, b *frame) int { return cmp.Compare(b.Bytes, a.Bytes) })
	frames = first(frames, maxFrames)
	for i, f := range frames {
		f.index, f.Parent = i, -1
		if f.parent != nil {
			f.Parent = f.parent.index
		}
	}
	return &flame{Title: title, Frames: frames}
}
