package collect

import (
	"path/filepath"
	"strings"

	"whymem/internal/record"
	"whymem/internal/sys/elfsym"
	"whymem/internal/sys/procfs"
)

// unknownLibrary marks a native frame until a reading of the mappings names it, and for good if none does.
const unknownLibrary = "?"

const (
	// Such a frame serves one process alone. Past this many the mappings are read at once, which costs time and no memory.
	mostUnresolved = 4096
	// Past this many frames, about 20 MiB, a new stack is known by the part of it that is there already.
	mostFrames = 1 << 16
)

// stacks merges the stacks of all processes into the recording's one tree, and writes a frame when first used.
type stacks struct {
	out        *record.Writer
	ids        map[record.Frame]record.StackID
	frames     []frame
	sources    *sources
	userFiles  map[string]bool
	symbols    map[symbolKey]elfsym.Location
	notebook   notebook
	unresolved int
}

type symbolKey struct {
	library string
	offset  uint64
}

type frame struct {
	record.Frame
	written, named            bool
	hasUser, hasPython        bool
	isImport, inLibraryImport bool
}

func newStacks(out *record.Writer) *stacks {
	return &stacks{
		out: out, ids: map[record.Frame]record.StackID{}, frames: make([]frame, 1),
		sources: newSources(out), symbols: map[symbolKey]elfsym.Location{}, userFiles: map[string]bool{},
	}
}

// inLibraryImport reports whether a stack is importing something that is not the user's own code.
func (s *stacks) inLibraryImport(id record.StackID) bool { return s.frames[id].inLibraryImport }

func (s *stacks) hasUser(id record.StackID) bool { return s.frames[id].hasUser }

// isUser also notes the package of each file that it has not seen.
func (s *stacks) isUser(added record.Frame) bool {
	isUser, known := s.userFiles[added.File]
	if !known {
		isUser = added.IsUser()
		s.userFiles[added.File] = isUser
		s.sources.notePackage(added)
	}
	return isUser
}

func (s *stacks) intern(added record.Frame) (id record.StackID, isNew bool) {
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
	if len(s.frames) == mostFrames {
		return added.Parent, false
	}
	id = record.StackID(len(s.frames))
	s.ids[added] = id
	added.ID = id
	isUser := s.isUser(added)
	s.frames = append(s.frames, frame{
		Frame: added, isImport: isImport, inLibraryImport: isImport || parent.inLibraryImport && !isUser,
		hasUser: parent.hasUser || isUser, hasPython: parent.hasPython || added.IsPython(),
	})
	return id, true
}

// library returns the stack of a library's own data, under the stack that loaded it.
func (s *stacks) library(loader record.StackID, path string) record.StackID {
	id, _ := s.intern(record.Frame{Parent: loader, Library: path})
	return id
}

// of translates a stack of one process's table.
func (s *stacks) of(p *process, node uint32) record.StackID {
	if id, found := p.stackIDs[node]; found || node == 0 || p.table == nil {
		return id
	}
	entry, ok := p.table.Node(node)
	if !ok {
		return 0
	}
	added := record.Frame{Parent: s.of(p, entry.Parent)}
	switch {
	case entry.Address != 0:
		added = s.caller(p, added, entry.Address)
	case entry.File == 0:
		added.Phase = p.text(entry.Function, false)
	default:
		added.File, added.Function, added.Line = p.text(entry.File, true), p.text(entry.Function, false), int(entry.Line)
		s.notebook.locate(&added)
	}
	id, isNew := s.intern(added)
	if isNew && added.Library == unknownLibrary && added.Offset != 0 {
		p.unresolved, s.unresolved = append(p.unresolved, id), s.unresolved+1
	}
	p.stackIDs[node] = id
	return id
}

func (p *process) text(offset uint32, isPath bool) string {
	text, found := p.texts[offset]
	if !found {
		text = strings.ToValidUTF8(p.table.Text(offset), "\uFFFD")
		// Until Python 3.9 the script's own path is as it was typed.
		if isPath && strings.HasSuffix(text, ".py") && !filepath.IsAbs(text) {
			text = p.absolute(text)
		}
		p.texts[offset] = text
	}
	return text
}

func (s *stacks) caller(p *process, added record.Frame, address uint64) record.Frame {
	if added = native(added, p.maps, address); added.Library != unknownLibrary || s.unresolved < mostUnresolved {
		return added
	}
	if p.namedAt != p.mapsVersion() {
		p.namedAt = p.mapsVersion()
		if maps, _ := p.handle.Maps(); len(maps) > 0 {
			p.maps = maps
		}
	}
	if added = native(added, p.maps, address); added.Library == unknownLibrary {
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

// resolve names the libraries that were loaded after the mappings had last been read.
func (s *stacks) resolve(p *process) {
	for _, id := range p.unresolved {
		f := &s.frames[id]
		if f.Frame = native(f.Frame, p.maps, f.Offset); f.written && f.Library != unknownLibrary {
			s.out.Add(record.Line{Frame: &f.Frame})
		}
	}
	p.unresolved = nil
}

// name finds the symbol of a stack's native frame. That takes milliseconds, so it is for large sites only.
func (s *stacks) name(id record.StackID) {
	f := &s.frames[id]
	if f.named || f.Offset == 0 || f.Library == unknownLibrary || f.inLibraryImport {
		return
	}
	key := symbolKey{f.Library, f.Offset}
	location, found := s.symbols[key]
	if !found {
		location = elfsym.Lookup(f.Library, f.Offset, !f.hasPython)
		s.symbols[key] = location
	}
	f.Function, f.File, f.Line = location.Function, location.File, location.Line
	f.named, f.written = true, false
}

// write makes sure that the recording has a stack's frames.
func (s *stacks) write(id record.StackID) {
	f := &s.frames[id]
	if id == 0 || f.written {
		return
	}
	s.write(f.Parent)
	if f.IsUser() || (!f.IsPython() && f.File != "") {
		f.Source = s.sources.line(f.File, f.Line)
	}
	f.written = true
	s.out.Add(record.Line{Frame: &f.Frame})
}
