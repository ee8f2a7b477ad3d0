package stacks

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"whymem/internal/scrub"
	"whymem/internal/sys/pysource"
	"whymem/internal/units"
)

const (
	// A larger file is generated code or data.
	largestSource = 1 * units.MiB
	longestLine   = 160
	cachedSources = 16
)

// sources reads the lines of code that go into the recording, so that it can be read on another machine, or after the
// code has changed.
type sources struct {
	lines  map[string][]string
	cells  map[string][]string // a notebook's, which are in no file
	parsed map[string]pysource.File
	// modified has each of the user's files, with its time of change when it was first seen to run.
	modified map[string]time.Time
}

func newSources() *sources {
	return &sources{lines: map[string][]string{}, cells: map[string][]string{}, parsed: map[string]pysource.File{}, modified: map[string]time.Time{}}
}

func (s *sources) note(path string) {
	if info, err := os.Stat(path); err == nil {
		s.modified[path] = info.ModTime()
	}
}

// Edited lists the user's files that have changed since they were first seen to run.
func (s *Tree) Edited() (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(s.sources.modified)) {
		if s.sources.isEdited(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (s *sources) isEdited(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.ModTime().Equal(s.modified[path])
}

// code has no statements for a notebook's cell, which can be run again.
func (s *sources) code(path string) pysource.File {
	if _, found := s.parsed[path]; !found && s.cells[path] == nil {
		if len(s.parsed) >= cachedSources {
			clear(s.parsed)
		}
		s.parsed[path] = pysource.Parse(strings.Join(s.linesOf(path), "\n"))
	}
	return s.parsed[path]
}

func (s *sources) linesOf(path string) []string {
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
	return lines
}

func (s *sources) line(path string, number int) string {
	lines := s.linesOf(path)
	if number < 1 || number > len(lines) {
		return ""
	}
	line := scrub.Source(strings.TrimSpace(lines[number-1]))
	return strings.ToValidUTF8(line[:min(len(line), longestLine)], "")
}

// absolute finds a relative path from where the process is now, or else from where the job was started. Until Python
// 3.9 the script's own path is as it was typed.
func (r *Resolver) absolute(path string) string {
	if !strings.HasSuffix(path, ".py") || filepath.IsAbs(path) {
		return path
	}
	started, _ := os.Getwd()
	for _, folder := range []string{r.process.Handle.Folder(), started} {
		if _, err := os.Stat(filepath.Join(folder, path)); err == nil && folder != "" {
			return filepath.Join(folder, path)
		}
	}
	return path
}
