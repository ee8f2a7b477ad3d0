// Package limit finds the memory limits that apply to a job, and what each one counts.
package limit

import "whymem/internal/units"

// Kind says who sets a limit.
type Kind string

// The kinds of limit.
const (
	Cgroup       Kind = "cgroup" // a container's or a service's
	Slurm        Kind = "slurm"  // the job's allocation on this node
	RAM          Kind = "ram"    // the machine's memory
	SharedMemory Kind = "shm"    // the size of /dev/shm
	Given        Kind = "given"  // the size given to --limit
)

// Measure says which bytes count against a limit.
type Measure string

// The measures that limits use.
const (
	Unreclaimable Measure = "unreclaimable" // all but the page cache, which the kernel drops first
	SummedRSS     Measure = "summed-rss"    // resident pages, once for each process that maps them
	PSS           Measure = "pss"           // resident pages, each once
	Anonymous     Measure = "anonymous"     // anonymous pages only, summed over processes
	TmpfsFiles    Measure = "tmpfs"         // files in the file system
)

// CountsFiles is true of a measure that counts the pages of mapped files, although the kernel could drop them.
func (m Measure) CountsFiles() bool { return m == SummedRSS || m == PSS }

// CountsCopies is true of a measure that rises when a fork copies a page. A sum over processes has counted it already.
func (m Measure) CountsCopies() bool { return m == Unreclaimable || m == PSS }

// Limit is one bound on a job's memory.
type Limit struct {
	Kind   Kind    `json:"kind"`
	Bytes  int64   `json:"bytes"`
	Counts Measure `json:"counts"`
}

// Name labels the limit in a table or a chart: "Slurm limit".
func (l Limit) Name() string {
	switch l.Kind {
	case Slurm:
		return "Slurm limit"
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
	switch l.Kind {
	case RAM:
		return "the machine's " + size + " of RAM"
	case SharedMemory:
		return "the " + size + " of /dev/shm"
	default:
		return "the " + size + " " + l.Name()
	}
}
