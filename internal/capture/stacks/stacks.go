// Package stacks merges the stacks in the probes' tables into the recording's one tree of frames, and adds their
// symbols, source lines and package versions.
package stacks

import (
	"strings"

	"whymem/internal/capture/proctree"
	"whymem/internal/record"
	"whymem/internal/sys/elfsym"
	"whymem/internal/sys/procfs"
	"whymem/internal/sys/unwind"
)

// unknownLibrary marks a native frame until a reading of the mappings names it, and for good if none does.
const unknownLibrary = "?"

const (
	// Such a frame serves one process alone. Past this many the mappings are read at once, which costs time and no memory.
	maxUnresolved = 4096
	// Past this many frames, about 20 MiB, a new stack is known by the part of it that is there already.
	maxFrames = 1 << 16
)

// Tree holds the frames of all processes. A frame is written when it is first used.
type Tree struct {
	out       *record.Writer
	ids       map[record.Frame]record.StackID
	frames    []frame
	sources   *sources
	packages  *packages
	userFiles map[string]bool
	symbols   map[unwind.Frame]elfsym.Location
	// cellFiles has the cell behind each name that IPython compiled code under. No such file exists.
	cellFiles           map[string]cellFile
	unresolved, unwound int
}

type frame struct {
	record.Frame
	written, named            bool
	hasUser, hasPython        bool
	isImport, inLibraryImport bool
}

// New returns a tree with no frames.
func New(out *record.Writer) *Tree {
	return &Tree{
		out: out, ids: map[record.Frame]record.StackID{}, frames: make([]frame, 1),
		sources: newSources(), packages: newPackages(out), symbols: map[unwind.Frame]elfsym.Location{}, userFiles: map[string]bool{},
	}
}

// InLibraryImport reports whether a stack is importing something that is not the user's own code.
func (s *Tree) InLibraryImport(id record.StackID) bool { return s.frames[id].inLibraryImport }

// OutsideLazyImport cuts a stack where a library's call begins to import. Other stacks stay as they are.
func (s *Tree) OutsideLazyImport(id record.StackID) record.StackID {
	at := id
	for s.frames[at].inLibraryImport {
		at = s.frames[at].Parent
	}
	if f := s.frames[at]; f.hasUser && !f.IsUser() {
		return at
	}
	return id
}

// HasUser reports whether a stack passes through the user's own code.
func (s *Tree) HasUser(id record.StackID) bool { return s.frames[id].hasUser }

// Parent is a stack without its innermost frame.
func (s *Tree) Parent(id record.StackID) record.StackID { return s.frames[id].Parent }

// Passes reports whether a stack begins with another.
func (s *Tree) Passes(id, outer record.StackID) bool {
	for id > outer {
		id = s.frames[id].Parent
	}
	return id == outer
}

// HasPython reports whether a stack has a Python frame.
func (s *Tree) HasPython(id record.StackID) bool { return s.frames[id].hasPython }

// WithCaller returns a Python stack that ends in the native frame of another stack, if that has one.
func (s *Tree) WithCaller(python, other record.StackID) record.StackID {
	caller := s.frames[other]
	if caller.Library == "" || caller.Library == unknownLibrary {
		return python
	}
	id, _ := s.intern(record.Frame{Parent: python, Library: caller.Library, Offset: caller.Offset})
	return id
}

// Beneath returns one stack continued by another. It leaves alone one whose library is not known yet.
func (s *Tree) Beneath(outer, inner record.StackID) record.StackID {
	f := s.frames[inner]
	switch {
	case inner == 0:
		return outer
	case f.Library == unknownLibrary:
		return inner
	case f.Library != "":
		return s.WithCaller(s.Beneath(outer, f.Parent), inner)
	}
	id, _ := s.intern(record.Frame{Parent: s.Beneath(outer, f.Parent), File: f.File, Function: f.Function, Line: f.Line, Phase: f.Phase})
	return id
}

// isUser also notes the package of each file that it has not seen.
func (s *Tree) isUser(added record.Frame) bool {
	isUser, known := s.userFiles[added.File]
	if !known {
		isUser = added.IsUser()
		s.userFiles[added.File] = isUser
		s.packages.note(added)
		if isUser {
			s.sources.note(added.File)
		}
	}
	return isUser
}

func (s *Tree) intern(added record.Frame) (id record.StackID, isNew bool) {
	parent := s.frames[added.Parent]
	isImport := added.IsImport()
	// The import machinery is six frames deep for each module, and one says as much. Below a library's top module,
	// which names the import, no frame matters at all.
	isWithinImport := parent.inLibraryImport && !parent.isImport && added.IsPython() && !s.isUser(added)
	if isWithinImport || (isImport && parent.isImport) {
		return added.Parent, false
	}
	if isImport {
		added = record.Frame{Parent: added.Parent, File: "<frozen importlib>", Function: "import"}
	}
	if id, found := s.ids[added]; found {
		return id, false
	}
	if s.IsFull() {
		return added.Parent, false
	}
	id = record.StackID(len(s.frames))
	s.ids[added] = id
	added.ID = id
	isUser := s.isUser(added)
	added.IsSingle = s.isSingle(parent, added, isUser)
	s.frames = append(s.frames, frame{
		Frame: added, isImport: isImport, inLibraryImport: isImport || parent.inLibraryImport && !isUser,
		hasUser: parent.hasUser || isUser, hasPython: parent.hasPython || added.IsPython(),
	})
	return id, true
}

// Library returns the stack of a library's own data, under the stack that loaded it.
func (s *Tree) Library(loader record.StackID, path string) record.StackID {
	id, _ := s.intern(record.Frame{Parent: loader, Library: path})
	return id
}

// IsFull reports whether new frames are being left out.
func (s *Tree) IsFull() bool { return len(s.frames) == maxFrames }

// Resolver translates the stacks of one process's table.
type Resolver struct {
	// Unresolved holds the native frames whose library is not known yet.
	Unresolved []record.StackID

	tree     *Tree
	process  *proctree.Process
	stackIDs map[uint32]record.StackID
	texts    map[uint32]string
	namedAt  proctree.MapsVersion // when the mappings were last read only to name a frame
}

// NewResolver returns the resolver for a process.
func (s *Tree) NewResolver(p *proctree.Process) *Resolver {
	return &Resolver{tree: s, process: p, stackIDs: map[uint32]record.StackID{}, texts: map[uint32]string{}}
}

// Stack returns the recording's ID for a node of the table.
func (r *Resolver) Stack(node uint32) record.StackID {
	s, p := r.tree, r.process
	if id, found := r.stackIDs[node]; found || node == 0 || p.Table == nil {
		return id
	}
	entry, ok := p.Table.Node(node)
	if !ok {
		return 0
	}
	added := record.Frame{Parent: r.Stack(entry.Parent)}
	switch {
	case entry.Address != 0:
		added = r.caller(added, entry.Address)
	case entry.File == 0:
		added.Phase = r.text(entry.Function, false)
	default:
		added.File, added.Function, added.Line = r.text(entry.File, true), r.text(entry.Function, false), int(entry.Line)
		s.locate(&added)
	}
	id, isNew := s.intern(added)
	if isNew && added.Library == unknownLibrary && added.Offset != 0 {
		r.Unresolved, s.unresolved = append(r.Unresolved, id), s.unresolved+1
	}
	r.stackIDs[node] = id
	return id
}

// Running returns the ID of a stack that was read from outside.
func (r *Resolver) Running(stack []record.Frame) (id record.StackID) {
	for _, added := range stack {
		added.Parent, added.File = id, r.absolute(added.File)
		r.tree.locate(&added)
		id, _ = r.tree.intern(added)
	}
	return id
}

// UserFrames cuts a stack that was read from outside after the last frame of the user's.
func (r *Resolver) UserFrames(stack []record.Frame) []record.Frame {
	for len(stack) > 0 {
		last := stack[len(stack)-1]
		last.File = r.absolute(last.File)
		if r.tree.locate(&last); last.IsUser() {
			break
		}
		stack = stack[:len(stack)-1]
	}
	return stack
}

func (r *Resolver) text(offset uint32, isPath bool) string {
	text, found := r.texts[offset]
	if !found {
		text = strings.ToValidUTF8(r.process.Table.Text(offset), "\uFFFD")
		if isPath {
			text = r.absolute(text)
		}
		r.texts[offset] = text
	}
	return text
}

func (r *Resolver) caller(added record.Frame, address uint64) record.Frame {
	s, p := r.tree, r.process
	added = native(added, p.Maps, address)
	if added.Library != unknownLibrary || s.unresolved < maxUnresolved {
		return added
	}
	if r.namedAt != p.MapsVersion() {
		r.namedAt = p.MapsVersion()
		if maps, _ := p.Handle.Maps(); len(maps) > 0 {
			p.Maps = maps
		}
	}
	added = native(added, p.Maps, address)
	if added.Library == unknownLibrary {
		added.Offset = 0
	}
	return added
}

func native(added record.Frame, maps procfs.Maps, address uint64) record.Frame {
	added.Library, added.Offset = unknownLibrary, address
	if m := maps.Find(address); m != nil && m.Executable && m.Inode != 0 {
		added.Library, added.Offset = strings.TrimSuffix(m.Path, " (deleted)"), address-m.Start+m.Offset
	}
	return added
}

// ResolveLibraries names the libraries that were loaded after the mappings had last been read.
func (r *Resolver) ResolveLibraries() {
	s, p := r.tree, r.process
	for _, id := range r.Unresolved {
		f := &s.frames[id]
		f.Frame = native(f.Frame, p.Maps, f.Offset)
		if f.written && f.Library != unknownLibrary {
			s.out.Add(record.Line{Frame: &f.Frame})
		}
	}
	r.Unresolved = nil
}

// Write makes sure that the recording has a stack's frames.
func (s *Tree) Write(id record.StackID) {
	f := &s.frames[id]
	if id == 0 || f.written {
		return
	}
	s.Write(f.Parent)
	if f.IsUser() || (!f.IsPython() && f.File != "") {
		f.Source = s.sources.line(f.File, f.Line)
	}
	f.written = true
	s.out.Add(record.Line{Frame: &f.Frame})
}
