package html

import (
	"cmp"
	"path"
	"slices"

	"whymem/internal/diagnose"
)

// mostFrames bounds a flame graph's size. The smallest frames are left out, and their callers keep the bytes.
const mostFrames = 1200

// flame is a tree of frames. Each comes after its parent, and after its larger siblings.
type flame struct {
	Index  int      `json:"-"`
	Title  string   `json:"-"`
	Frames []*frame `json:"frames"`
}

type frame struct {
	Name   string             `json:"name"`
	Place  string             `json:"place,omitempty"`
	Source string             `json:"source,omitempty"`
	Kind   diagnose.FrameKind `json:"kind"`
	Bytes  int64              `json:"bytes"`
	Parent int                `json:"parent"`

	parent   *frame
	children map[diagnose.Frame]*frame
	index    int
}

func label(text string) diagnose.Frame {
	frame := diagnose.Frame{Kind: diagnose.LabelFrame}
	frame.Function = text
	return frame
}

func causeOf(share diagnose.Share) string { return share.Key }

func layerNames(course *diagnose.Course) func(diagnose.Share) string {
	names := map[string]string{}
	for _, layer := range course.Layers {
		names[layer.Key] = layer.Name
	}
	return func(share diagnose.Share) string { return names[share.Key] }
}

func newFrame(from diagnose.Frame, parent *frame) *frame {
	f := &frame{Name: from.Function, Kind: from.Kind, parent: parent, children: map[diagnose.Frame]*frame{}}
	switch {
	case from.Kind == diagnose.LabelFrame:
	case from.Kind != diagnose.NativeFrame:
		f.Place = from.Place.String()
	case from.Function == "":
		f.Name = path.Base(from.File)
	default:
		f.Place = path.Base(from.File)
	}
	f.Name, f.Place, f.Source = name(f.Name), name(f.Place), name(from.Source)
	return f
}

// flameOf merges stacks under their headings, and under their phases where they have any. It is nil without bytes.
func flameOf(title string, shares []diagnose.Share, headingOf func(diagnose.Share) string) *flame {
	root := newFrame(label(title), nil)
	frames := []*frame{root}
	for _, share := range shares {
		stack := []diagnose.Frame{label(headingOf(share))}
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
	frames = first(frames, mostFrames)
	for i, f := range frames {
		if f.index, f.Parent = i, -1; f.parent != nil {
			f.Parent = f.parent.index
		}
	}
	return &flame{Title: title, Frames: frames}
}
