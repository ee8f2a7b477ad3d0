package stacks

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/record"
)

type cellFile struct {
	name string
	// offset is the number of the cell's lines before this code, as under %%time.
	offset int
}

// numberedFile is how ipykernel named a cell before version 6.
var numberedFile = regexp.MustCompile(`^<ipython-input-(\d+)-`)

// locate gives a frame of a cell the cell's name and line.
func (s *Tree) locate(frame *record.Frame) {
	if file, found := s.cellFiles[frame.File]; found {
		frame.File, frame.Line = file.name, frame.Line+file.offset
	} else if s.cellFiles != nil && numberedFile.MatchString(frame.File) {
		frame.File = "In[" + numberedFile.FindStringSubmatch(frame.File)[1] + "]"
	}
}

// AddCell keeps the source of a notebook's cell, and returns its first line of code.
func (s *Tree) AddCell(name, source string) (title string) {
	s.sources.cells[name] = strings.Split(source, "\n")
	isCode := func(line string) bool {
		line = strings.TrimSpace(line)
		return line != "" && !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "%%")
	}
	return s.sources.line(name, slices.IndexFunc(s.sources.cells[name], isCode)+1)
}

// NameCode says that the code compiled under the name file belongs to a cell, after offset lines of it.
func (s *Tree) NameCode(file, cell string, offset int) {
	if s.cellFiles == nil {
		s.cellFiles = map[string]cellFile{}
	}
	s.cellFiles[file] = cellFile{cell, offset}
}

// EndCell forgets the names of timed code, which are the same in every cell.
func (s *Tree) EndCell() {
	maps.DeleteFunc(s.cellFiles, func(file string, _ cellFile) bool { return strings.HasPrefix(file, "<timed") })
}
