package sizing

import (
	"fmt"
	"slices"
	"strings"

	"whymem/internal/limit"
)

// Enforcer is whoever counts the job's memory.
type Enforcer string

// The enforcers. Slurm stands for whichever of the others the recordings' Slurm was, and else for its default, RSS.
const (
	Real      Enforcer = "real"
	Cgroup    Enforcer = "cgroup"
	RSS       Enforcer = "rss"
	PSS       Enforcer = "pss"
	Anonymous Enforcer = "anonymous"
	Slurm     Enforcer = "slurm"
)

var counting = map[Enforcer]limit.Measure{
	Real: limit.PSS, Cgroup: limit.Unreclaimable, RSS: limit.SummedRSS, PSS: limit.PSS, Anonymous: limit.Anonymous,
}

// ParseEnforcer reads an enforcer's name.
func ParseEnforcer(name string) (Enforcer, error) {
	switch enforcer := Enforcer(strings.ToLower(strings.TrimSpace(name))); {
	case counting[enforcer] != "" || enforcer == Slurm:
		return enforcer, nil
	case slices.Contains([]Enforcer{"kubernetes", "k8s", "docker"}, enforcer):
		return Cgroup, nil
	default:
		return "", fmt.Errorf("choose %s, kubernetes, %s, %s, %s, %s or %s", Slurm, Cgroup, RSS, PSS, Anonymous, Real)
	}
}

func enforcerOf(counts limit.Measure) Enforcer {
	for _, enforcer := range []Enforcer{RSS, PSS, Anonymous} {
		if counting[enforcer] == counts {
			return enforcer
		}
	}
	return Cgroup
}

// recordedLimit is the first limit of the first of some kinds that a run was under, or nil.
func recordedLimit(runs []Run, kinds ...limit.Kind) *limit.Limit {
	for _, kind := range kinds {
		for _, run := range runs {
			if at := slices.IndexFunc(run.Limits, func(applied limit.Limit) bool { return applied.Kind == kind }); at >= 0 {
				return &run.Limits[at]
			}
		}
	}
	return nil
}
