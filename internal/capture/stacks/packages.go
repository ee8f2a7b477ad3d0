package stacks

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"whymem/internal/record"
)

// packages records the installed distributions that the job's code came from.
type packages struct {
	out   *record.Writer
	sites map[string]*site // by the path of a site-packages folder
}

type site struct {
	// byName has its distributions by their names in lower case.
	byName map[string]*distribution
	// used has the top-level names that frames have come from.
	used   map[string]bool
	isRead bool
}

type distribution struct {
	record.Package
	metadata  string
	isWritten bool
}

func newPackages(out *record.Writer) *packages { return &packages{out: out, sites: map[string]*site{}} }

// topName is "h5py" for h5py/_hl/files.py, for h5py.libs/libhdf5.so and for h5py.py.
func topName(path string) string { return path[:strings.IndexAny(path+"/", "./")] }

func listSite(folder string) *site {
	s := &site{byName: map[string]*distribution{}, used: map[string]bool{}}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if kind := filepath.Ext(entry.Name()); kind == ".dist-info" || kind == ".egg-info" {
			if parts := strings.Split(strings.TrimSuffix(entry.Name(), kind), "-"); len(parts) > 1 {
				s.byName[strings.ToLower(parts[0])] = &distribution{
					Package: record.Package{Name: parts[0], Version: parts[1]}, metadata: filepath.Join(folder, entry.Name()),
				}
			}
		}
	}
	return s
}

// note records the version of the package that a frame is in, if its folder has the package's name.
func (p *packages) note(frame record.Frame) {
	folder, rest, ok := record.SplitInstalled(cmp.Or(frame.Library, frame.File))
	if !ok {
		return
	}
	if p.sites[folder] == nil {
		p.sites[folder] = listSite(folder)
	}
	s, name := p.sites[folder], topName(rest)
	if found := s.byName[strings.ToLower(name)]; found != nil && !s.used[name] {
		p.out.Add(record.Line{Package: &record.Package{Name: name, Version: found.Version}})
	}
	s.used[name] = true
}

// readFolders lists what each distribution installed. A namespace such as google is split by its subfolders.
func (s *site) readFolders() {
	owners := map[string]map[*distribution]map[string]bool{}
	for _, d := range s.byName {
		files, _ := os.ReadFile(filepath.Join(d.metadata, "RECORD"))
		for line := range strings.Lines(string(files)) {
			path, _, _ := strings.Cut(line, ",")
			parts := strings.SplitN(path, "/", 3)
			if top := parts[0]; top != ".." && top != "__pycache__" && top != filepath.Base(d.metadata) {
				if owners[top] == nil {
					owners[top] = map[*distribution]map[string]bool{}
				}
				if owners[top][d] == nil {
					owners[top][d] = map[string]bool{}
				}
				owners[top][d][strings.Join(parts[:min(len(parts), 2)], "/")] = true
			}
		}
	}
	for _, top := range slices.Sorted(maps.Keys(owners)) {
		for d, below := range owners[top] {
			if len(owners[top]) == 1 {
				below = map[string]bool{top: true}
			}
			d.Folders = append(d.Folders, slices.Sorted(maps.Keys(below))...)
		}
	}
	s.isRead = true
}

// WritePackages records which files belong to each distribution that the job has used. That means reading every
// distribution's list of files, so it is done only for a job that may have a finding.
func (s *Tree) WritePackages() {
	for _, f := range s.frames {
		if f.Library != "" {
			s.packages.note(f.Frame)
		}
	}
	for _, site := range s.packages.sites {
		if !site.isRead {
			site.readFolders()
		}
		for _, d := range site.byName {
			if !d.isWritten && slices.ContainsFunc(d.Folders, func(folder string) bool { return site.used[topName(folder)] }) {
				d.isWritten = true
				s.out.Add(record.Line{Package: &d.Package})
			}
		}
	}
}
