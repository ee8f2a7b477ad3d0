// Package recordtest builds synthetic recordings for tests. Sizes are in MiB, and times in seconds.
package recordtest

import (
	"syscall"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

// RAM is a limit that every job has, and Container one that a test can add.
var (
	RAM       = limit.Limit{Kind: limit.RAM, Bytes: 64 * units.GiB, Counts: limit.Unreclaimable}
	Container = limit.Limit{Kind: limit.Cgroup, Bytes: units.GiB, Counts: limit.Unreclaimable}
)

// Job describes a recording.
type Job struct {
	// Times are those of the samples. The default is Every(0.25, 24).
	Times     []float64
	Processes []Process
	Files     []File
	Limits    []limit.Limit
	Cells     []record.Cell
	Refusal   *Refusal
	// End gets its time from the last sample. Without it, the recording is cut off.
	End *record.End

	Available, Charged, Reclaimable, ShmUsed Curve
}

// Process is a probed Python unless it says otherwise. The first has ID 1 and PID 100, and is the others' parent.
// Its curves take its age. Its anonymous memory is its blocks, Slack, Outside and Inherited, less Swap.
type Process struct {
	// It is in the samples from From until just before To, or to the end if To is 0.
	From, To float64
	// StartedBy is the parent's line.
	StartedBy int
	// Program is set for one that is not Python.
	Program, Allocator string
	IsUnprobed         bool
	// Interval is the size between two samples of its heap.
	Interval float64

	Blocks []Block
	// Slack is negative where the samples add up to more than the kernel counts.
	Slack, Outside, Swap, Tables, File, Shmem, Burst Curve
	// With Inherited it is a fork. Copied is measured at every sample.
	Inherited, Copied Curve
	ArenaUse          float64
	Blames            []Blame

	// It has one census, at its largest, if any block has a Held. The default status is record.Complete.
	CensusStatus record.CensusStatus
	// ArrowLive is what that census finds in use in Arrow's pool.
	ArrowLive float64
}

// Site is a line of /src/job.py, in main.
type Site struct {
	Line int
	// Cell, if set, is the number of the notebook's cell that has the line instead.
	Cell int
	// Import is an installed package that the line imports, and Library the native code that allocates.
	Import, Library string
}

// Block is the memory from one source. The default kind is record.Malloc.
type Block struct {
	Site
	Kind record.Kind
	// Thread is the line that started the threads which allocate it.
	Thread int
	// Count is the number of threads, for a record.ThreadStack.
	MiB, Count Curve
	Held       []Held
}

// Held is the share of a block that a census finds at the end of a path. Each link is the parent of the next.
type Held struct {
	Share float64
	Reach record.Reach
	Path  []record.Link
}

// Global is a share that a list in a global of the main module holds.
func Global(name string, share float64) Held {
	return Held{share, record.Rooted, []record.Link{{Kind: record.ModuleLink, Label: "__main__"}, {Edge: name, Type: "list"}}}
}

// Blame gives one line for memory that is not live.
type Blame struct {
	record.Blame
	Line int
	// Import, if set, is the library that the line imports.
	Import string
	// PinnedAt, if set, is the line whose small blocks pin all the free heap.
	PinnedAt int
}

// File is a file, or Count files with one pattern. Summed counts its pages once for each process that maps them.
type File struct {
	Site
	Kind          record.FileKind
	Path, Pattern string
	Count         int
	MiB, Summed   Curve
}

// Refusal is an allocation that malloc refused in the first process.
type Refusal struct {
	Time, MiB float64
	Line      int
}

// Every returns times from 0 to the end, one step apart.
func Every(step, end float64) (times []float64) {
	for i := 0.0; i*step <= end; i++ {
		times = append(times, i*step)
	}
	return times
}

// OneLine records one process whose line 7 holds some memory. As in a real run, samples become rarer with time.
func OneLine(seconds float64, mib Curve, limits ...limit.Limit) *record.Recording {
	job := Job{Times: []float64{}, Limits: limits, Processes: []Process{{Blocks: []Block{{Site: Site{Line: 7}, MiB: mib}}}}}
	for time := 0.1; time <= seconds; time += max(0.1, time/300) {
		job.Times = append(job.Times, time)
	}
	return job.Record()
}

// Ended ends a recording just after its last line.
func Ended(r *record.Recording, code int, signal syscall.Signal, oomKills int64) *record.Recording {
	r.End = &record.End{Time: r.Duration() + 0.05, Code: code, Signal: int(signal), Machine: record.Machine{OOMKills: oomKills}}
	return r
}
