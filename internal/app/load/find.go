package load

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"whymem/internal/analysis/ranks"
	"whymem/internal/app/folder"
	"whymem/internal/fault"
	"whymem/internal/record"
)

// List takes a file as it is, and for a folder its recordings, the one that was last written first.
func List(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; name a recording that whymem run made", path, fault.WithoutPath(err))
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w; name the recording itself", path, fault.WithoutPath(err))
	}
	var paths []string
	written, isListed := map[string]time.Time{}, map[string]bool{}
	for _, entry := range entries {
		// A copy beside its original, as gzip -k leaves, is no second run. The original sorts first.
		original, isRecording := folder.OriginalName(entry.Name())
		if !isRecording || isListed[original] {
			continue
		}
		// To open a FIFO, or a link to one, waits for a writer that may never come.
		name := filepath.Join(path, entry.Name())
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			paths, written[name] = append(paths, name), info.ModTime()
			isListed[original] = true
		}
	}
	if len(paths) == 0 {
		where, _ := filepath.Abs(path)
		return nil, fmt.Errorf("no recording (*%[1]s, *%[1]s.gz or *%[1]s.jsonl) in %s; name one, or make one with: whymem run -- COMMAND",
			folder.Extension, where)
	}
	slices.SortStableFunc(paths, func(a, b string) int { return written[b].Compare(written[a]) })
	return paths, nil
}

// Newest takes a file as it is, and for a folder its newest recording.
func Newest(path string) (string, error) {
	paths, err := List(path)
	if err != nil {
		return "", err
	}
	return paths[0], nil
}

// listSources reads the headers of some recordings, and of those in some folders. It fails only if none can be read.
func listSources(given []string) (sources []ranks.Source, unread []error, err error) {
	var paths []string
	for _, name := range given {
		found, err := List(name)
		if err != nil {
			return nil, nil, err
		}
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if header, err := record.OpenHeader(path); err == nil {
			sources = append(sources, ranks.Source{Path: path, Header: header})
		} else {
			unread = append(unread, err)
		}
	}
	if len(sources) == 0 {
		return nil, nil, unread[0]
	}
	return sources, unread, nil
}

// AttemptOf returns the recordings beside one that its attempt made, itself included.
func AttemptOf(path string) []ranks.Source {
	sources, _, _ := listSources([]string{filepath.Dir(path)})
	for _, attempt := range ranks.Attempts(sources) {
		if slices.ContainsFunc(attempt, func(source ranks.Source) bool { return source.Path == filepath.Clean(path) }) {
			return attempt
		}
	}
	return nil
}
