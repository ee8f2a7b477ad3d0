package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"whymem/internal/analysis/wrapper"
	"whymem/internal/scrub"
)

// adviseInside says where whymem belongs if the command starts a container or tasks, and returns why the probe must then
// stay out: a loader that cannot find it complains at every exec.
func adviseInside(command []string, output string) (whyNoProbe error) {
	w := wrapper.Of(command)
	if w == nil {
		return nil
	}
	if !w.HasWhymem() {
		loss := "sees no lines and no holders"
		if w.HidesJob {
			loss = "cannot see the job at all"
		}
		inside := w.Inside(invocation(command, output))
		say("whymem belongs inside %s; from out here it %s. The job runs as given; next time use:", w.Program, loss)
		fmt.Fprintln(os.Stderr, "  "+scrub.ShellLine(scrub.Command(inside)))
		if slices.Contains(inside, wrapper.Placeholder) {
			say("%s stands for the image's own command", wrapper.Placeholder)
		}
	}
	return fmt.Errorf("whymem was outside %s", w.Program)
}

func invocation(command []string, output string) (called wrapper.Invocation) {
	called.Binary, _ = os.Executable()
	called.Folder, _ = filepath.Abs(output)
	if !isFolder(called.Folder) {
		called.Folder, called.File = filepath.Dir(called.Folder), filepath.Base(called.Folder)
	}
	words := os.Args[1:max(len(os.Args)-len(command), 1)]
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "-o" || word == "--output":
			i++
		case word == "-qo":
			called.Words = append(called.Words, "-q")
			i++
		case word != "--" && !strings.HasPrefix(word, "-o") && !strings.HasPrefix(word, "--output="):
			called.Words = append(called.Words, word)
		}
	}
	return called
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
