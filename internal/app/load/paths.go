package load

import (
	"whymem/internal/analysis/compare"
	"whymem/internal/analysis/report"
)

// Paths diagnoses a recording, or as one job the ranks in some recordings or in a folder's latest attempt. The path
// that it returns gives the same report again.
func Paths(given ...string) (string, *report.Report, error) {
	job, err := Find(given...)
	if err != nil {
		return "", nil, err
	}
	snapshot, err := job.Read()
	return job.Path, snapshot.Report, err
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
