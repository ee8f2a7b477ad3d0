package load

import (
	"errors"
	"io/fs"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/record"
)

// Suite judges the tests in a recording. It needs few samples, so the recorder and a later reader can both read lean,
// and agree.
func Suite(path string) (*report.Suite, error) {
	recording, err := record.OpenWithin(path, record.Lean)
	if errors.Is(err, fs.ErrPermission) {
		err = errPrivate(path)
	}
	if err != nil {
		return nil, err
	}
	return diagnose.Suite(recording), nil
}
