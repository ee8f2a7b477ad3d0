package scrub

import (
	"path"
	"slices"
	"strings"
)

// relevantVariables change how a job uses memory, or say which rank of which job it is.
var relevantVariables = []string{
	"MALLOC_*", "GLIBC_TUNABLES", "LD_PRELOAD", "PYTHONMALLOC", "*_NUM_THREADS",
	"ARROW_DEFAULT_MEMORY_POOL", "PYTORCH_*ALLOC_CONF",
	"CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING", "CUDA_DEVICE_ORDER",

	"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE",
	"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_ID", "SLURM_STEPID", "SLURM_RESTART_COUNT",
	"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_NTASKS",

	"RANK", "LOCAL_RANK", "GROUP_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_RUN_ID",
	"PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE", "JOB_COMPLETION_INDEX",
	"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
}

// Environment returns the few variables of environ that a recording may hold. Of
// duplicates it keeps the first, as getenv does. The map is never nil.
func Environment(environ []string) map[string]string {
	kept := map[string]string{}
	for _, entry := range slices.Backward(environ) {
		if name, value, ok := strings.Cut(entry, "="); ok && isRelevant(name) && !isSecret(name, value) {
			kept[name] = value
		}
	}
	return kept
}

func isRelevant(name string) bool {
	return slices.ContainsFunc(relevantVariables, func(pattern string) bool {
		// This runs for each variable of each new process, and the first letter settles most.
		if pattern[0] != '*' && !strings.HasPrefix(name, pattern[:1]) {
			return false
		}
		matched, _ := path.Match(pattern, name) // fails only on a malformed pattern
		return matched
	})
}
