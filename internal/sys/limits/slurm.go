package limits

import (
	"regexp"

	"whymem/internal/limit"
	"whymem/internal/sys/cgroup"
)

// Slurm sets the cgroup to AllowedRAMSpace percent of the allocation. Sites keep that
// near 100, so a limit outside these shares is taken to be someone else's.
const (
	minEnforcedShare = 0.9
	maxEnforcedShare = 1.5
)

// slurmGroup matches the cgroups that slurmd makes: /slurm, /slurm_NODE, slurmstepd.scope.
var slurmGroup = regexp.MustCompile(`^/slurm(_[^/]+)?/|slurmstepd\.scope/`)

// slurmLimits returns the limits that Slurm's variables give, or says that the cgroup's hard limit is Slurm's. A limit
// is assumed unless slurm.conf shows that it is enforced: many clusters enforce none, or by a cgroup that is hidden.
func slurmLimits(root string, getenv func(string) string, group *cgroup.Group, hard int64) (limits []limit.Limit, isSlurmsGroup bool) {
	asked, inSlurm := readAllocation(getenv)
	if !inSlurm {
		return nil, false
	}
	conf := findSlurmConf(root, getenv)
	// Slurm refuses to start with both ways of enforcing.
	polls := conf.killsByPolling()
	if !polls && hard > 0 && (enforcesAllocation(group.Path, hard, asked.job) || enforcesAllocation(group.Path, hard, asked.step)) {
		return nil, true
	}
	add := func(applied limit.Limit) {
		// Under a lower cgroup, such as a step's, a guess adds nothing.
		if applied.Bytes > 0 && (!applied.IsAssumed || hard == 0 || applied.Bytes < hard) {
			applied.Kind, applied.Counts = limit.Slurm, conf.measure(group)
			limits = append(limits, applied)
		}
	}
	if own := readStepMemory(root, getenv); own > 0 {
		add(limit.Limit{Bytes: own, IsAssumed: !polls, IsOfStep: true})
		return limits, false
	}
	if polls || asked.step == asked.job {
		add(limit.Limit{Bytes: asked.job, IsAssumed: !polls || asked.isAmbiguous})
	}
	if asked.step < asked.job {
		add(limit.Limit{Bytes: asked.step, IsAssumed: true, IsOfStep: true})
	}
	return limits, false
}

// enforcesAllocation reports whether the cgroup's limit is Slurm's. A container can
// hide the group's path, and then the size must tell.
func enforcesAllocation(groupPath string, groupLimit, allocation int64) bool {
	if slurmGroup.MatchString(groupPath) {
		return true
	}
	return float64(groupLimit) >= minEnforcedShare*float64(allocation) &&
		float64(groupLimit) <= maxEnforcedShare*float64(allocation)
}
