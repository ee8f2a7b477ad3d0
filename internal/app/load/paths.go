package load

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/ranks"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/units"
)

// Paths diagnoses a recording, or as one job the ranks in some recordings or in a folder's latest attempt. The path
// that it returns gives the same report again.
func Paths(given ...string) (string, *report.Report, error) {
	if info, err := os.Stat(given[0]); len(given) == 1 && (err != nil || !info.IsDir()) {
		path, err := Newest(given[0])
		if err != nil {
			return "", nil, err
		}
		r, err := File(path)
		return path, r, err
	}
	sources, unread, err := listSources(given)
	if err != nil {
		return "", nil, err
	}
	attempts := ranks.Attempts(sources)
	latest, path := attempts[0], attempts[0][0].Path
	task, hasRank := record.TaskOf(latest[0].Header.Environment)
	// Of jobs without ranks, the newest is the one that was last written: it may be a long one that still runs.
	if newest, err := Newest(given[0]); len(given) == 1 && !hasRank && err == nil {
		if at := slices.IndexFunc(attempts, func(attempt []ranks.Source) bool { return len(attempt) == 1 && attempt[0].Path == newest }); at >= 0 {
			latest, path = attempts[at], newest
		}
	}
	if len(given) > 1 && len(attempts) > 1 && len(latest) == 1 {
		return "", nil, errors.New("these recordings are not the ranks of one job; to compare runs, use whymem diff")
	}
	var r *report.Report
	if len(latest) == 1 && task.Size <= 1 {
		r, err = File(path)
	} else {
		if path = filepath.Dir(path); len(given) == 1 {
			path = given[0]
		}
		r, err = mergeRanks(latest, &unread)
	}
	if err != nil {
		return "", nil, err
	}
	if len(unread) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("left out %s: %v", units.Plural(len(unread), "file", "files"), unread[0]))
	}
	if hasRank && len(attempts) > 1 && (len(latest) > 1 || len(attempts[1]) > 1) {
		r.Notes = append(r.Notes, fmt.Sprintf("this is the latest of %d attempts; the one before began %s, and has %s",
			len(attempts), attempts[1][0].Header.Started.Local().Format(time.DateTime), filepath.Base(attempts[1][0].Path)))
	}
	return path, r, nil
}

// Runs takes each path for a run of its own, and passes its warnings to say.
func Runs(paths []string, say func(string, ...any)) (runs []compare.Input, err error) {
	for _, given := range paths {
		path, report, err := Paths(given)
		if err != nil {
			return nil, err
		}
		for _, warning := range report.Warnings {
			say("warning: %s: %s", path, warning)
		}
		runs = append(runs, compare.Input{Recording: path, Report: report})
	}
	return runs, nil
}
