// Package record is the recording's format, which docs/recording.md describes.
//
// A recording is append-only: JSON Lines in independent, checksummed zstd frames. A frame that fails its checksum
// never happened, and every other frame still counts. Times are seconds since the start, and sizes are bytes.
package record

import (
	"time"

	"whymem/internal/limit"
)

// Format is the version that this program writes. It rises only when an older reader would misread a recording;
// new kinds of line and new fields do not need that, since readers skip them.
const Format = 1

// Line is one line of a recording. Exactly one field is set.
type Line struct {
	Header  *Header  `json:"header,omitempty"`
	Frame   *Frame   `json:"frame,omitempty"`
	Process *Process `json:"process,omitempty"`
	File    *File    `json:"file,omitempty"`
	Package *Package `json:"package,omitempty"`
	Sample  *Sample  `json:"sample,omitempty"`
	Tick    *Tick    `json:"tick,omitempty"`
	Blame   *Blame   `json:"blame,omitempty"`
	Census  *Census  `json:"census,omitempty"`
	Unwound *Unwound `json:"unwound,omitempty"`
	Watch   *Watch   `json:"watch,omitempty"`
	GPU     *GPULine `json:"gpu,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`
	Action  *Action  `json:"action,omitempty"`
	Cell    *Cell    `json:"cell,omitempty"`
	End     *End     `json:"end,omitempty"`

	Departure *Departure `json:"departure,omitempty"`
	Received  *Received  `json:"received,omitempty"`
	Load      *Load      `json:"load,omitempty"`
	Suite     *SuiteLine `json:"suite,omitempty"`
}

// Header is the first line.
type Header struct {
	Format      int               `json:"format"`
	Whymem      string            `json:"whymem"`
	Started     time.Time         `json:"started"`
	Command     []string          `json:"command"`
	Folder      string            `json:"folder"`
	Host        string            `json:"host"`
	Kernel      string            `json:"kernel"`
	Environment map[string]string `json:"environment"`
	Limits      []limit.Limit     `json:"limits"`
	// Guarded is set if --limit kept the job under its limits, and Remedies lists those of --remedy.
	Guarded  bool     `json:"guarded,omitempty"`
	Remedies []string `json:"remedies,omitempty"`
	// NoProbe says why the job ran without the probe.
	NoProbe string `json:"no_probe,omitempty"`
	// Attached is nil unless the job was already running.
	Attached *Attachment `json:"attached,omitempty"`
	// NoPagemap is set where the kernel does not say which pages are resident.
	NoPagemap bool `json:"no_pagemap,omitempty"`
	// Boot, Recorder and Job let a reader on the same machine tell whether they still run.
	Boot     string   `json:"boot"`
	Recorder Identity `json:"recorder"`
	Job      Identity `json:"job"`
	// Locked is set if the recorder holds a lock on the file while it lives, which tells the same in another container.
	Locked bool `json:"locked,omitempty"`
}

// Identity tells a process from a later one with its PID.
type Identity struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
}

// StackID is the ID of a stack's innermost frame. 0 is the unknown stack.
type StackID int

// Frame is a node in the tree of stacks: a Python frame, a native caller, or a phase.
// A later line with the same ID replaces it.
type Frame struct {
	ID       StackID `json:"id"`
	Parent   StackID `json:"parent,omitempty"`
	File     string  `json:"file,omitempty"`
	Line     int     `json:"line,omitempty"`
	Function string  `json:"function,omitempty"`
	Source   string  `json:"source,omitempty"`
	Library  string  `json:"library,omitempty"`
	Offset   uint64  `json:"offset,omitempty,string"`
	Phase    string  `json:"phase,omitempty"`
	// IsSingle is set if the user's code can come here only once, and a library has not allocated here again and again.
	IsSingle bool `json:"is_single,omitempty"`
}

// Process is one program run by one process; an exec begins another. A later line with the same ID replaces it.
type Process struct {
	ID      int      `json:"id"`
	PID     int      `json:"pid"`
	Parent  int      `json:"parent,omitempty"`
	Command []string `json:"command"`
	Forked  bool     `json:"forked,omitempty"`
	// Rank is set below a launcher that is itself the job, such as torchrun.
	Rank *int `json:"rank,omitempty"`
	// Origin is the parent's stack when it started this process.
	Origin    StackID `json:"origin,omitempty"`
	Probed    bool    `json:"probed,omitempty"`
	Python    string  `json:"python,omitempty"`
	HasStacks bool    `json:"has_stacks,omitempty"`
	HasCensus bool    `json:"has_census,omitempty"`
	Allocator string  `json:"allocator,omitempty"`
	// Earlier is its own anonymous memory when the probe was injected. NoProbe says why that could not be done.
	Earlier int64  `json:"earlier,omitempty"`
	NoProbe string `json:"no_probe,omitempty"`
	// Interval is the mean number of bytes between samples, which doubles whenever the table fills.
	Interval int64 `json:"interval,omitempty"`
	// Overflowed is set once a stack or a mapping did not fit in the table.
	Overflowed bool `json:"overflowed,omitempty"`
}

// FileKind says what sort of memory a file's pages are.
type FileKind string

// The kinds of file.
const (
	LibraryFile FileKind = "library"
	DataFile    FileKind = "data"
	SharedFile  FileKind = "shared"
)

// File is a file, or a series of files with one Pattern, that one stack mapped, loaded or created.
type File struct {
	ID      int      `json:"id"`
	Kind    FileKind `json:"kind"`
	Path    string   `json:"path"`
	Pattern string   `json:"pattern"`
	Stack   StackID  `json:"stack,omitempty"`
	// Mappers are the first processes that were seen to map it, unless it is a library. A later line adds to them.
	Mappers []int `json:"mappers,omitempty"`
}

// Package is an installed Python package that the job used.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Folders, where they were looked up, are the distribution's own files and folders in site-packages.
	Folders []string `json:"folders,omitempty"`
}

// Sample is the state of the whole job. It lists every live process, but only the Files that have changed.
type Sample struct {
	Time      float64     `json:"t"`
	Processes []Usage     `json:"processes"`
	Files     []FileUsage `json:"files,omitempty"`
	Machine
}

// Machine is what the limits are compared with.
type Machine struct {
	Available   int64 `json:"available,omitempty"`
	ShmUsed     int64 `json:"shm_used,omitempty"`
	Charged     int64 `json:"charged,omitempty"` // to the cgroup
	Reclaimable int64 `json:"reclaimable,omitempty"`
	OOMKills    int64 `json:"oom_kills,omitempty"` // since the start, in the cgroup or else on the machine
}

// Usage is one process in a sample. Heap lists only the amounts that have changed.
type Usage struct {
	ID      int   `json:"id"`
	Anon    int64 `json:"anon"`
	File    int64 `json:"file"`
	Shmem   int64 `json:"shmem,omitempty"`
	Swap    int64 `json:"swap,omitempty"`
	Tables  int64 `json:"tables"`
	Faults  int64 `json:"faults"`
	Threads int   `json:"threads"`
	// CPU is the time that it has used, in CPUTicks a second.
	CPU   int64 `json:"cpu,omitempty"`
	Steps int64 `json:"steps,omitempty"`
	// Running is the main thread's stack, down to the user's last frame. Only the largest process has it.
	Running StackID `json:"running,omitempty"`
	// Burst is how far above this sample the process was at some moment since the last.
	Burst int64 `json:"burst,omitempty"`
	// Inherited is the part of Anon that came with a fork. Copied is how much of it had become a page of its own
	// when that was last measured, at CopiedAt faults.
	Inherited int64 `json:"inherited,omitempty"`
	Copied    int64 `json:"copied,omitempty"`
	CopiedAt  int64 `json:"copied_at,omitempty"`
	// Outside is anonymous memory that the probe did not see and that cannot be the allocator's.
	Outside int64 `json:"outside,omitempty"`
	// ArenaUse is the share of pymalloc's arenas that live objects fill, if it could be read.
	ArenaUse float64  `json:"arena_use,omitempty"`
	Heap     []Amount `json:"heap,omitempty"`
}

// CPUTicks is the kernel's unit of CPU time on every architecture that whymem runs on.
const CPUTicks = 100

// Kind says how a process came by some memory.
type Kind string

// The kinds of amount.
const (
	Malloc      Kind = "malloc" // live blocks of the C heap
	Small       Kind = "small"  // live Python objects in pymalloc's arenas, as far as they were sampled
	Mapped      Kind = "mapped" // anonymous mappings
	Arena       Kind = "arena"  // pymalloc's arenas, used or not
	ThreadStack Kind = "stack"  // the stacks of running threads, with their Count
	Static      Kind = "static" // the written data of libraries
)

// Source is where memory came from.
type Source struct {
	Kind  Kind    `json:"kind,omitempty"`
	Stack StackID `json:"stack,omitempty"`
	// Thread is the stack that started the thread which allocated it, while that thread runs.
	Thread StackID `json:"thread,omitempty"`
}

// Amount is the resident memory from one source.
type Amount struct {
	Source
	Bytes int64 `json:"bytes"`
	Count int   `json:"count,omitempty"`
}

// FileUsage is the memory of a File, with each page counted once; Summed counts it once for each process.
type FileUsage struct {
	ID     int   `json:"id"`
	Bytes  int64 `json:"bytes"`
	Summed int64 `json:"summed,omitempty"`
	Count  int   `json:"count,omitempty"`
}

// Tick stands in for a sample when samples have become rare, so that a recording is never seconds behind.
type Tick struct {
	Time float64 `json:"t"`
	RSS  int64   `json:"rss"`
}

// Topic says what a Blame explains.
type Topic string

// The topics.
const (
	FreedBlocks Topic = "freed"  // the blocks that last lay where the heap is now free
	CopiedPages Topic = "copied" // the parent's blocks that this process has copied
	BurstBlocks Topic = "burst"  // the blocks that made this sample's Burst
)

// Blame gives the sites of memory that is not live.
type Blame struct {
	Time    float64  `json:"t"`
	Process int      `json:"process"`
	Topic   Topic    `json:"topic"`
	Sites   []Amount `json:"sites"`
	// Last is the stack whose block completed a burst.
	Last StackID `json:"last,omitempty"`
	// ThreadArenas counts glibc's heaps besides the main one, and InThreadArenas is their share of the freed blocks.
	ThreadArenas   int     `json:"thread_arenas,omitempty"`
	InThreadArenas float64 `json:"in_thread_arenas,omitempty"`
	// Pins are the sites of the small blocks that survive between the freed ones.
	Pins []Pin `json:"pins,omitempty"`
}

// Pin is one stack's small blocks, which take Live bytes and have Bytes of free heap around them.
type Pin struct {
	Stack StackID `json:"stack"`
	Bytes int64   `json:"bytes"`
	Live  int64   `json:"live"`
}

// Refusal is a large allocation that malloc refused.
type Refusal struct {
	Time    float64 `json:"t"`
	Process int     `json:"process"`
	Bytes   int64   `json:"bytes"`
	Stack   StackID `json:"stack,omitempty"`
}

// End is the last line, unless whymem was killed.
type End struct {
	Time   float64 `json:"t"`
	Code   int     `json:"code"`
	Signal int     `json:"signal,omitempty"`
	// Left counts the processes that outlived the command.
	Left int `json:"left,omitempty"`
	// Steps is the most that any process had marked by its end.
	Steps int64 `json:"steps,omitempty"`
	// InProbe is the last process that ended while code of ours ran in it, if any did.
	InProbe *ProbeExit `json:"in_probe,omitempty"`
	// Edited lists the user's source files that changed during the run.
	Edited []string `json:"edited,omitempty"`
	Machine
}

// Activity is something that the probe does inside a process.
type Activity string

// The activities.
const (
	Sampling      Activity = "sampling"
	StartingAgent Activity = "agent"
	TakingCensus  Activity = "census"
	Collecting    Activity = "collecting"
	Trimming      Activity = "trimming"
	AskingCUDA    Activity = "cuda"
)

// ProbeExit is the end of a process in the middle of an activity.
type ProbeExit struct {
	Time     float64  `json:"t"`
	PID      int      `json:"pid"`
	Activity Activity `json:"activity"`
}
