package wrapper

import (
	"path"
	"slices"
	"strings"
)

// Placeholder stands for the command of an image, which its command line does not show.
const Placeholder = "COMMAND"

// Where whymem and its output are mounted in a container.
const (
	mountedBinary = "/whymem"
	mountedOutput = "/recordings"
)

// Invocation is how whymem was called.
type Invocation struct {
	// Binary and Folder are absolute. File is the recording's name in Folder, if one was chosen.
	Binary, Folder, File string
	// Words are the subcommand and its flags, without -o.
	Words []string
}

func (i Invocation) line(binary, folder string, job []string) []string {
	return slices.Concat([]string{binary}, i.Words, []string{"-o", path.Join(folder, i.File), "--"}, job)
}

// HasWhymem reports whether there is a whymem inside already.
func (w *Wrapper) HasWhymem() bool {
	return slices.ContainsFunc(w.words[w.job:], func(word string) bool { return path.Base(word) == "whymem" })
}

// Inside returns the command line with whymem in its right place.
func (w *Wrapper) Inside(whymem Invocation) []string {
	head, options, job := slices.Clone(w.words[:w.verb+1]), slices.Clone(w.words[w.verb+1:w.job]), w.words[w.job:]
	binary, output := whymem.Binary+":"+mountedBinary+":ro", whymem.Folder+":"+mountedOutput
	switch verb := w.words[w.verb]; {
	case w.syntax == srun:
		whymem.File = "" // each task needs its own
		if inner := Of(job); inner != nil {
			return slices.Concat(head, options, inner.Inside(whymem))
		}
		return slices.Concat(head, options, whymem.line(whymem.Binary, whymem.Folder, job))
	case w.syntax == apptainer:
		if verb == "run" {
			head[w.verb], job = "exec", slices.Concat([]string{"/.singularity.d/runscript"}, job)
		}
		if slices.ContainsFunc(options, func(word string) bool { return strings.HasPrefix(word, "instance://") }) {
			return slices.Concat(head, options, whymem.line(whymem.Binary, whymem.Folder, job)) // it has its mounts
		}
		// At the same paths, so that the commands which the verdict offers work outside too.
		mounts := []string{"--bind", whymem.Binary + "," + whymem.Folder}
		return slices.Concat(head, mounts, options, whymem.line(whymem.Binary, whymem.Folder, job))
	case verb == "exec": // nothing can be mounted into a container that runs
		return slices.Concat(head, options, []string{"whymem"}, whymem.Words, []string{"--"}, job)
	}
	options, entrypoint := withoutEntrypoint(options)
	job = slices.Concat(entrypoint, job)
	if len(job) == 0 || strings.HasPrefix(job[0], "-") {
		job = slices.Concat([]string{Placeholder}, job)
		entrypoint = job[:1]
	}
	mounts, line := []string{"-v", binary, "-v", output}, whymem.line(mountedBinary, mountedOutput, job)
	if len(entrypoint) > 0 {
		mounts, line = append(mounts, "--entrypoint", line[0]), line[1:]
	}
	return slices.Concat(head, mounts, options, line)
}

func withoutEntrypoint(options []string) (rest, entrypoint []string) {
	for i, word := range options {
		if value, found := strings.CutPrefix(word, "--entrypoint="); found {
			return slices.Delete(options, i, i+1), strings.Fields(value)
		}
		if word == "--entrypoint" && i+1 < len(options) {
			entrypoint = strings.Fields(options[i+1])
			return slices.Delete(options, i, i+2), entrypoint
		}
	}
	return options, nil
}
