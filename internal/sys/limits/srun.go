package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"whymem/internal/units"
)

// readStepMemory returns the memory that srun asked for this step, or 0. No variable shows it, so it is known only on
// the node where srun runs, as it does in a job of one node.
func readStepMemory(root string, getenv func(string) string) int64 {
	perNode, perCPU := parseSrun(findSrun(filepath.Join(root, "proc"), getenv))
	return max(perNode, times(perCPU, parseCount(getenv("SLURM_CPUS_ON_NODE"))))
}

// findSrun returns the arguments of the srun of this job that listens on the step's port, or nil.
func findSrun(proc string, getenv func(string) string) []string {
	sockets := socketsListeningOn(proc, parseCount(getenv("SLURM_SRUN_COMM_PORT")))
	if len(sockets) == 0 {
		return nil
	}
	entries, _ := os.ReadDir(proc)
	for _, entry := range entries {
		read := func(name string) []string {
			content, _ := os.ReadFile(filepath.Join(proc, entry.Name(), name))
			return strings.Split(strings.TrimSuffix(string(content), "\x00"), "\x00")
		}
		if read("comm")[0] != "srun\n" || !slices.Contains(read("environ"), "SLURM_JOB_ID="+getenv("SLURM_JOB_ID")) {
			continue
		}
		descriptors, _ := os.ReadDir(filepath.Join(proc, entry.Name(), "fd"))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(filepath.Join(proc, entry.Name(), "fd", descriptor.Name())); slices.Contains(sockets, target) {
				return read("cmdline")[1:]
			}
		}
	}
	return nil
}

// socketsListeningOn reads /proc/net/tcp and tcp6, and names the sockets as /proc/PID/fd does.
func socketsListeningOn(proc string, port int64) (sockets []string) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	if port == 0 {
		return nil
	}
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		content, _ := os.ReadFile(filepath.Join(proc, name))
		for line := range strings.Lines(string(content)) {
			fields := strings.Fields(line)
			if len(fields) > inode && fields[state] == listening && strings.HasSuffix(fields[address], fmt.Sprintf(":%04X", port)) {
				sockets = append(sockets, "socket:["+fields[inode]+"]")
			}
		}
	}
	return sockets
}

// takesValue matches the usual options of srun whose value is the next word.
var takesValue = regexp.MustCompile(`^(-[ncNGJoeptw]|--(mem|mem-per-cpu|ntasks|ntasks-per-node|cpus-per-task|nodes|gpus|gres|` +
	`job-name|output|error|partition|time|nodelist|het-group))$`)

// parseSrun returns --mem and --mem-per-cpu in bytes. It gives up at the first word that may be the command, whose own
// options must not be taken for srun's; and for a heterogeneous step, which has several sets of options.
func parseSrun(arguments []string) (perNode, perCPU int64) {
	if slices.Contains(arguments, ":") {
		return 0, 0
	}
	for ; len(arguments) > 0 && strings.HasPrefix(arguments[0], "-") && arguments[0] != "--"; arguments = arguments[1:] {
		name, value, _ := strings.Cut(arguments[0], "=")
		if takesValue.MatchString(arguments[0]) && len(arguments) > 1 {
			arguments = arguments[1:]
			value = arguments[0]
		}
		switch name {
		case "--mem":
			perNode = parseSlurmSize(value)
		case "--mem-per-cpu":
			perCPU = parseSlurmSize(value)
		}
	}
	// The options that were not reached may set another size.
	if slices.ContainsFunc(arguments, func(word string) bool { return strings.HasPrefix(word, "--mem") }) {
		return 0, 0
	}
	return perNode, perCPU
}

// parseSlurmSize reads "200", which is MiB, or "4G". It returns 0 for anything else.
func parseSlurmSize(text string) int64 {
	digits := strings.TrimRight(text, "KMGTBkmgtb")
	unit := map[string]int64{"": units.MiB, "K": units.KiB, "M": units.MiB, "G": units.GiB, "T": units.GiB << 10}
	return times(parseCount(digits), unit[strings.TrimSuffix(strings.ToUpper(text[len(digits):]), "B")])
}
