package record

import (
	"slices"
	"strconv"
	"strings"
)

// Task is a process's place in a job of many ranks.
type Task struct {
	// Size is the number of ranks, or 0 if that is not known.
	Rank, Size int
	// Launcher is the variable that gave the rank.
	Launcher string
}

// launchers are in order from the innermost: srun may start torchrun, and never the other way round.
var launchers = []struct{ rank, size string }{
	{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"},
	{"SLURM_PROCID", "SLURM_NTASKS"}, {"JOB_COMPLETION_INDEX", ""},
}

// maxRanks is beyond any real job, and keeps a wrong variable from making a list of missing ranks without end.
const maxRanks = 1 << 20

// TaskOf reads a task's place from its environment.
func TaskOf(environment map[string]string) (Task, bool) {
	number := func(name string) (int, bool) {
		value, err := strconv.Atoi(environment[name])
		return value, err == nil && value >= 0 && value <= maxRanks
	}
	for _, launcher := range launchers {
		rank, isSet := number(launcher.rank)
		if !isSet {
			continue
		}
		size, isKnown := number(launcher.size)
		// A batch script has rank 0 and the count of tasks too, and is no task.
		isScript := launcher.rank == "SLURM_PROCID" && rank == 0 && environment["SLURM_STEP_ID"] == "" && environment["SLURM_STEPID"] == ""
		if !isKnown || size <= rank || isScript {
			size = 0
		}
		return Task{rank, size, launcher.rank}, true
	}
	return Task{}, false
}

// Attempt is the same for the tasks of one start of one job. Two starts by hand may share it too.
func (h Header) Attempt() string {
	var values []string
	for _, name := range []string{
		"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "PMIX_NAMESPACE",
	} {
		values = append(values, h.Environment[name])
	}
	return strings.Join(values, "\n")
}

// Only returns the part of a recording that some of its processes made. It has no files, which are the whole job's, and
// ends well where they were last seen, since how they ended is not recorded.
func (r *Recording) Only(keeps func(process int) bool) *Recording {
	part := &Recording{
		Budget: r.Budget, Header: r.Header, Frames: r.Frames, Processes: r.Processes, Packages: r.Packages, Distributions: r.Distributions, GPU: r.GPU.only(keeps),
		Unwound: r.Unwound, Watches: r.Watches,
		Blames:   kept(r.Blames, func(b Blame) bool { return keeps(b.Process) }),
		Censuses: kept(r.Censuses, func(c Census) bool { return keeps(c.Process) }),
	}
	for _, sample := range r.Samples {
		if usages := kept(sample.Processes, func(u Usage) bool { return keeps(u.ID) }); len(usages) > 0 {
			sample.OOMKills = 0
			part.Samples = append(part.Samples, Sample{Time: sample.Time, Processes: usages, Machine: sample.Machine})
		}
	}
	part.End = &End{Time: part.Duration()}
	return part
}

func kept[T any](list []T, keeps func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keeps(item) })
}

func (g GPU) only(keeps func(process int) bool) GPU {
	g.Torch = kept(g.Torch, func(s TorchSample) bool { return keeps(s.Process) })
	g.Contexts = kept(g.Contexts, func(c Context) bool { return keeps(c.Process) })
	g.Failures = kept(g.Failures, func(f GPUFailure) bool { return keeps(f.Process) })
	g.Survivors = kept(g.Survivors, func(s Survivors) bool { return keeps(s.Process) })
	g.Peaks = kept(g.Peaks, func(p DevicePeak) bool { return keeps(p.Process) })
	g.Samples = slices.Clone(g.Samples)
	for i := range g.Samples {
		devices := slices.Clone(g.Samples[i].Devices)
		for j := range devices {
			devices[j].Processes = kept(devices[j].Processes, func(t GPUProcessUsage) bool { return t.Process == 0 || keeps(t.Process) })
		}
		g.Samples[i].Devices = devices
	}
	return g
}
