package sizing

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"whymem/internal/limit"
	"whymem/internal/units"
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

const (
	// Margin is what a request has above the top of the range, since no two runs of a job are alike.
	Margin = 0.1
	// recorderBytes and probeBytes are whymem's budget, for each recording and in each process.
	recorderBytes, probeBytes = 30 * units.MiB, 4 * units.MiB
	// The size of /dev/shm reserves nothing, and batches come and go between samples, so it can be generous.
	shmFactor = 2
	// usualShm is what a container has unless it asks.
	usualShm = 64 * units.MiB
	// A request is rounded up by no more than this fraction of itself, or else to the smallest step.
	stepsPerDoubling, smallestStep = 32, 8 * units.MiB
	// mostBytes keeps a wild extrapolation within an integer.
	mostBytes = 1 << 60
)

func roundedUp(bytes float64) int64 {
	step := max(math.Exp2(math.Floor(math.Log2(bytes)))/stepsPerDoubling, smallestStep)
	return whole(math.Ceil(bytes/step) * step)
}

func whole(bytes float64) int64 { return int64(math.Round(min(bytes, mostBytes))) }

// requestFor adds to a peak what a limit must hold besides.
func requestFor(peak Range, counts limit.Measure, run Run, workers int) int64 {
	if counts == limit.TmpfsFiles {
		return roundedUp(max(shmFactor*peak.High, usualShm))
	}
	processes := max(run.Processes+(workers-run.Workers)*run.Parents, 1)
	besides := float64(run.Ranks*recorderBytes + processes*probeBytes)
	if counts == limit.Unreclaimable {
		besides += run.Code // the kernel would evict it, and the job would crawl
	}
	return roundedUp(peak.High*(1+Margin) + besides)
}

// Quantity writes a request exactly, in the larger of the two units that can: "1280M" or "8G".
func Quantity(bytes int64, mebibytes, gibibytes string) string {
	if bytes%units.GiB == 0 {
		return fmt.Sprint(bytes/units.GiB, gibibytes)
	}
	return fmt.Sprint(bytes/units.MiB, mebibytes)
}
