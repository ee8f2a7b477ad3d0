package limits

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"whymem/internal/units"
)

// allocation is the memory that Slurm's variables give on this node: 0 if it is the whole node, or unknown.
type allocation struct {
	// step is less than job for a step that has only some of the job's CPUs or GPUs. That is its default, and a --mem
	// of its own, which no variable shows, may give it up to the job's.
	job, step int64
	// isAmbiguous is set where this node's component of a heterogeneous job is not known. The sizes are the largest one's.
	isAmbiguous bool
}

func readAllocation(getenv func(string) string) (asked allocation, inSlurm bool) {
	suffixes := componentsHere(getenv)
	for _, suffix := range suffixes {
		if component := readComponent(getenv, suffix); component.job >= asked.job {
			asked = component
		}
	}
	asked.isAmbiguous = len(suffixes) > 1
	return asked, asked.job > 0 || getenv("SLURM_JOB_ID") != "" || getenv("SLURM_MEM_PER_NODE") != ""
}

func readComponent(getenv func(string) string, suffix string) allocation {
	each, ofStep, ofJob := getenv("SLURM_MEM_PER_NODE"+suffix), int64(1), int64(1)
	if perCPU := getenv("SLURM_MEM_PER_CPU" + suffix); each == "" && perCPU != "" {
		each, ofStep, ofJob = perCPU, parseCount(getenv("SLURM_CPUS_ON_NODE")), jobCPUs(getenv, suffix)
	} else if each == "" {
		each, ofStep = getenv("SLURM_MEM_PER_GPU"+suffix), parseCount(getenv("SLURM_GPUS_ON_NODE"))
		ofJob = int64(len(strings.FieldsFunc(getenv("SLURM_JOB_GPUS"), func(r rune) bool { return r == ',' })))
	}
	bytes := times(parseCount(each), units.MiB)
	return allocation{job: times(bytes, max(ofJob, ofStep)), step: times(bytes, cmp.Or(ofStep, ofJob))}
}

// jobCPUs reads this node's entry of a list such as "72(x2),36", or the largest if the node is not known.
func jobCPUs(getenv func(string) string, suffix string) (largest int64) {
	node := hostIndex(getenv("SLURM_JOB_NODELIST"+suffix), getenv("SLURMD_NODENAME"))
	for entry := range strings.SplitSeq(getenv("SLURM_JOB_CPUS_PER_NODE"+suffix), ",") {
		cpus, repeats, _ := strings.Cut(strings.TrimSuffix(entry, ")"), "(x")
		nodes := max(parseCount(repeats), 1)
		if node >= 0 && node < nodes {
			return parseCount(cpus)
		}
		largest, node = max(largest, parseCount(cpus)), node-nodes
	}
	return largest
}

// componentsHere returns the suffix of the variables of each component that may be this node's, which is "" in an
// ordinary job. In a heterogeneous one the plain variables are the first component's, on every node.
func componentsHere(getenv func(string) string) []string {
	var all []string
	// srun sets only the older names when it makes the allocation itself.
	for _, name := range []string{"_PACK_GROUP_", "_HET_GROUP_"} {
		var found []string
		for i := 0; getenv("SLURM_JOB_ID"+name+strconv.Itoa(i)) != ""; i++ {
			found = append(found, name+strconv.Itoa(i))
		}
		if len(found) > 0 {
			all = found
		}
	}
	here := slices.DeleteFunc(slices.Clone(all), func(suffix string) bool {
		return hostIndex(getenv("SLURM_JOB_NODELIST"+suffix), getenv("SLURMD_NODENAME")) < 0
	})
	switch {
	case len(here) > 0:
		return here
	case len(all) > 0:
		return all
	default:
		return []string{""}
	}
}

// SlurmJobID is the ID by which this node's daemons know the job. In a heterogeneous job that is the component's, while
// SLURM_JOB_ID is the first one's.
func SlurmJobID(getenv func(string) string) string {
	return getenv("SLURM_JOB_ID" + componentsHere(getenv)[0])
}

// times returns 0 for a product that is too large.
func times(a, b int64) int64 {
	if b == 0 || a > math.MaxInt64/b {
		return 0
	}
	return a * b
}

// parseCount returns 0 for anything but a whole number that is safe to multiply by 1024.
func parseCount(text string) int64 {
	count, err := strconv.ParseUint(text, 10, 48)
	if err != nil {
		return 0
	}
	return int64(count)
}
