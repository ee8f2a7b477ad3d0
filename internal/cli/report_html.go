package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"whymem/internal/analysis/report"
	"whymem/internal/app/output"
	"whymem/internal/view/html"
)

// checkPage refuses a path for --html that holds anything but an earlier report. It comes before the recording is
// read, since a common mistake is to give the recording in the page's place.
func checkPage(path string, isStdoutTaken bool) error {
	switch {
	case path == "":
		return errors.New("--html needs a file's name, or - for stdout")
	case path == "-" && isStdoutTaken:
		return errors.New("--html - takes stdout, so nothing else can be printed; give --html a file's name")
	case path == "-":
		return nil
	}
	if err := output.Check(path); err != nil {
		return failed(fmt.Errorf("%w, as in: whymem report --html report.html job.wm", err))
	}
	if output.WouldLoseData(path, html.Signature) {
		return failed(fmt.Errorf("%s exists and is not a report of whymem's; remove it, or name another file", path))
	}
	return nil
}

func writePage(path string, r *report.Report) error {
	if err := output.Write(path, os.Stdout, func(out io.Writer) error { return html.Write(out, r) }); err != nil {
		return err
	}
	if path != "-" && !output.IsDescriptor(path) {
		say("wrote %s", path)
	}
	return nil
}
