// Package limit names the memory limits that can apply to a job, and what each one counts.
package limit

import "whymem/internal/units"

// Kind says who sets a limit.
type Kind string

// The kinds of limit.
const (
	Cgroup       Kind = "cgroup"      // a container's or a service's
	Slurm        Kind = "slurm"       // the job's allocation on this node, or its step's
	High         Kind = "memory-high" // a cgroup's memory.high, which slows a job down and never kills it
	RAM          Kind = "ram"         // the machine's memory
	SharedMemory Kind = "shm"         // the size of /dev/shm
	Given        Kind = "given"       // the size given to --limit
)

// Measure says which bytes count against a limit.
type Measure string

// The measures that limits use.
const (
	Unreclaimable Measure = "unreclaimable"  // all but the page cache, which the kernel drops first
	SummedRSS     Measure = "summed-rss"     // resident pages, once for each process that maps them
	PSS           Measure = "pss"            // resident pages, each once
	Anonymous     Measure = "anonymous"      // anonymous pages only, summed over processes
	AnonymousOnce Measure = "anonymous-once" // anonymous pages only, each once
	Charged       Measure = "charged"        // all that the cgroup is charged, page cache included
	TmpfsFiles    Measure = "tmpfs"          // files in the file system
)

// CountsFiles is true of a measure that counts the pages of mapped files, although the kernel could drop them.
func (m Measure) CountsFiles() bool { return m == SummedRSS || m == PSS }

// CountsCopies is true of a measure that rises when a fork copies a page. A sum over processes has counted it already.
func (m Measure) CountsCopies() bool { return m != SummedRSS && m != Anonymous && m != TmpfsFiles }

// NearShare is the part of a limit that may be left when a job is killed for it: no recording has the last moment.
const NearShare = 0.05

// Limit is one bound on a job's memory.
type Limit struct {
	Kind   Kind    `json:"kind"`
	Bytes  int64   `json:"bytes"`
	Counts Measure `json:"counts"`
	// IsAssumed is set where Slurm was asked for this much, and nothing shows that it is enforced, or how it counts.
	IsAssumed bool `json:"is_assumed,omitempty"`
	// IsOfStep is set if Slurm's polling holds one step to it, and not all of the job's together.
	IsOfStep bool `json:"is_of_step,omitempty"`
}

// CanKill is false of a limit at which a job gets an error or is slowed down, and lives.
func (l Limit) CanKill() bool { return l.Kind != SharedMemory && l.Kind != High }

// IsPolled is true of a limit that Slurm, if it enforces it, checks now and then by adding up the tasks.
func (l Limit) IsPolled() bool { return l.Kind == Slurm && l.Counts != Unreclaimable }

// IsOfCgroup is true of a limit that the kernel enforces on a cgroup's charge.
func (l Limit) IsOfCgroup() bool {
	return l.Counts == Unreclaimable && (l.Kind == Cgroup || l.Kind == Slurm)
}

// Name labels the limit in a table or a chart: "Slurm limit".
func (l Limit) Name() string {
	switch l.Kind {
	case Slurm:
		if l.IsAssumed {
			return "assumed Slurm limit"
		}
		return "Slurm limit"
	case High:
		return "memory.high"
	case Cgroup:
		return "cgroup limit"
	case RAM:
		return "RAM of this machine"
	case SharedMemory:
		return "/dev/shm"
	default:
		return "limit"
	}
}

// Phrase names the limit and its size inside a sentence: "the 8 GiB Slurm limit".
func (l Limit) Phrase() string {
	size := units.Bytes(l.Bytes)
	switch {
	case l.IsAssumed:
		return "the assumed " + size + " " + Limit{Kind: l.Kind}.Name()
	case l.Kind == RAM:
		return "the machine's " + size + " of RAM"
	case l.Kind == High:
		return "the cgroup's memory.high of " + size
	case l.Kind == SharedMemory:
		return "the " + size + " of /dev/shm"
	default:
		return "the " + size + " " + l.Name()
	}
}
