package session

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"whymem/internal/analysis/wrapper"
	"whymem/internal/app/folder"
	"whymem/internal/scrub"
)

// adviseInside says where whymem belongs if the command starts a container or tasks, and returns why the probe must then
// stay out: a loader that cannot find it complains at every exec.
func adviseInside(command []string, options Options) (whyNoProbe error) {
	w := wrapper.Of(command)
	if w == nil {
		return nil
	}
	if !w.HasWhymem() {
		loss := "sees no lines and no holders"
		if w.HidesJob {
			loss = "cannot see the job at all"
		}
		inside := w.Inside(invocation(options))
		options.Say("whymem belongs inside %s; from out here it %s. The job runs as given; next time use:", w.Program, loss)
		fmt.Fprintln(options.Stderr, "  "+scrub.ShellLine(scrub.Command(inside)))
		if slices.Contains(inside, wrapper.Placeholder) {
			options.Say("%s stands for the image's own command", wrapper.Placeholder)
		}
	}
	return fmt.Errorf("whymem was outside %s", w.Program)
}

func invocation(options Options) wrapper.Invocation {
	called := wrapper.Invocation{Words: options.Words}
	called.Binary, _ = os.Executable()
	called.Folder, _ = filepath.Abs(options.Output)
	if !folder.Exists(called.Folder) {
		called.Folder, called.File = filepath.Dir(called.Folder), filepath.Base(called.Folder)
	}
	return called
}
