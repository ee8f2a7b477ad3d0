package stacks

import (
	"os"
	"path/filepath"
	"strings"

	"whymem/internal/record"
	"whymem/internal/scrub"
	"whymem/internal/units"
)

const (
	// A larger file is generated code or data.
	largestSource = 1 * units.MiB
	longestLine   = 160
	cachedSources = 16
)

// sources reads the lines of code and the package versions that go into the recording, so that it can be read on
// another machine, or after the code has changed.
type sources struct {
	out      *record.Writer
	lines    map[string][]string
	cells    map[string][]string          // a notebook's, which are in no file
	versions map[string]map[string]string // by folder and name
	noted    map[string]bool
}

func newSources(out *record.Writer) *sources {
	return &sources{
		out: out, lines: map[string][]string{}, cells: map[string][]string{},
		versions: map[string]map[string]string{}, noted: map[string]bool{},
	}
}

func (s *sources) line(path string, number int) string {
	lines, found := s.cells[path]
	if !found {
		lines, found = s.lines[path]
	}
	if !found {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= largestSource {
			text, _ := os.ReadFile(path)
			lines = strings.Split(string(text), "\n")
		}
		if len(s.lines) >= cachedSources {
			clear(s.lines)
		}
		s.lines[path] = lines
	}
	if number < 1 || number > len(lines) {
		return ""
	}
	line := scrub.Source(strings.TrimSpace(lines[number-1]))
	return strings.ToValidUTF8(line[:min(len(line), longestLine)], "")
}

// notePackage records the version of the package that a frame is in, if its folder has the package's name.
func (s *sources) notePackage(frame record.Frame) {
	folder, rest, ok := frame.Installed()
	name, _, _ := strings.Cut(strings.TrimSuffix(rest, ".py"), "/")
	if !ok || s.noted[name] {
		return
	}
	s.noted[name] = true
	if s.versions[folder] == nil {
		s.versions[folder] = map[string]string{}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if kind := filepath.Ext(entry.Name()); kind == ".dist-info" || kind == ".egg-info" {
				if parts := strings.Split(strings.TrimSuffix(entry.Name(), kind), "-"); len(parts) > 1 {
					s.versions[folder][strings.ToLower(parts[0])] = parts[1]
				}
			}
		}
	}
	if version := s.versions[folder][strings.ToLower(name)]; version != "" {
		s.out.Add(record.Line{Package: &record.Package{Name: name, Version: version}})
	}
}

// absolute finds a relative path from where the process is now, or else from where the job was started.
func (r *Resolver) absolute(path string) string {
	started, _ := os.Getwd()
	for _, folder := range []string{r.process.Handle.Folder(), started} {
		if _, err := os.Stat(filepath.Join(folder, path)); err == nil && folder != "" {
			return filepath.Join(folder, path)
		}
	}
	return path
}
