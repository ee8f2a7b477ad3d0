package stacks

import (
	"maps"
	"slices"
	"strings"

	"whymem/internal/record"
	"whymem/internal/sys/elfsym"
	"whymem/internal/sys/unwind"
)

// maxUnwound bounds the native stacks of a recording, which downsampling never drops.
const maxUnwound = 1024

// lookUp finds the symbols of some frames. That takes milliseconds for each library.
func (s *Tree) lookUp(frames []unwind.Frame, withLines bool) {
	offsets := map[string][]uint64{}
	for _, f := range frames {
		if _, found := s.symbols[f]; !found && !slices.Contains(offsets[f.Library], f.Offset) {
			offsets[f.Library] = append(offsets[f.Library], f.Offset)
		}
	}
	for library, wanted := range offsets {
		for i, location := range elfsym.Lookup(library, wanted, withLines) {
			s.symbols[unwind.Frame{Library: library, Offset: wanted[i]}] = location
		}
	}
}

// FindSymbol finds the symbol of a stack's native frame. It is for large sites only.
func (s *Tree) FindSymbol(id record.StackID) {
	f := &s.frames[id]
	if f.named || f.Offset == 0 || f.Library == unknownLibrary || f.inLibraryImport {
		return
	}
	key := unwind.Frame{Library: f.Library, Offset: f.Offset}
	s.lookUp([]unwind.Frame{key}, !f.hasPython)
	location := s.symbols[key]
	f.Function, f.File, f.Line = location.Function, location.File, location.Line
	f.named, f.written = true, false
}

// WriteUnwound records the native stacks of some blocks, given by the stack that each block has in its table.
func (s *Tree) WriteUnwound(unwound map[record.StackID][][]unwind.Frame) {
	for _, id := range slices.Sorted(maps.Keys(unwound)) {
		if s.frames[id].inLibraryImport || s.unwound >= maxUnwound {
			continue
		}
		s.lookUp(slices.Concat(unwound[id]...), !s.frames[id].hasPython)
		blocks := map[record.StackID]int{}
		for _, frames := range unwound[id] {
			if frames = s.belowPython(frames); len(frames) > 0 {
				blocks[s.withNative(id, frames)]++
			}
		}
		for _, native := range slices.Sorted(maps.Keys(blocks)) {
			s.Write(id)
			s.Write(native)
			s.out.Add(record.Line{Unwound: &record.Unwound{Stack: id, Native: native, Blocks: blocks[native]}})
			s.unwound++
		}
	}
}

// belowPython drops the probe's frames, and those from the innermost Python frame outward.
func (s *Tree) belowPython(frames []unwind.Frame) []unwind.Frame {
	isPython := func(f unwind.Frame) bool { return strings.HasPrefix(s.symbols[f].Function, "_PyEval_EvalFrame") }
	if at := slices.IndexFunc(frames, isPython); at >= 0 {
		frames = frames[:at]
	}
	return slices.DeleteFunc(slices.Clone(frames), func(f unwind.Frame) bool { return f.Library == frames[0].Library })
}

// withNative puts frames, innermost first, in the place of a stack's native caller.
func (s *Tree) withNative(id record.StackID, frames []unwind.Frame) record.StackID {
	if s.frames[id].Library != "" {
		id = s.frames[id].Parent
	}
	for _, f := range slices.Backward(frames) {
		id, _ = s.intern(record.Frame{Parent: id, Library: strings.TrimSuffix(f.Library, " (deleted)"), Offset: f.Offset})
		s.FindSymbol(id)
	}
	return id
}
