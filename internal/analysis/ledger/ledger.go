// Package ledger turns a recording into accounts over time. Every resident byte of the job is in exactly one
// account, and the accounts add up to what the kernel said.
package ledger

import (
	"cmp"
	"math"
	"slices"

	"whymem/internal/analysis/libraries"
	"whymem/internal/record"
)

// Kind is the sort of memory in an account.
type Kind string

// The kinds of account.
const (
	Live        Kind = "live"     // heap blocks, small objects and anonymous mappings that are in use
	Imported    Kind = "imported" // the same, allocated while a library was imported
	HeapSlack   Kind = "heap-slack"
	ArenaSlack  Kind = "pymalloc-slack"
	Copied      Kind = "fork-copies"
	Stacks      Kind = "thread-stacks"
	PageTables  Kind = "page-tables"
	LibraryData Kind = "library-data"
	Shared      Kind = "shared"
	DataFiles   Kind = "data-files"
	Libraries   Kind = "libraries"
	Unexplained Kind = "unexplained"
	Earlier     Kind = "earlier" // was there when the probe was injected
)

// Reclaimable reports whether the kernel can drop this memory instead of killing the job.
func (k Kind) Reclaimable() bool { return k == DataFiles || k == Libraries }

// Series has one value for each sample.
type Series []float64

// Add adds other to s.
func (s Series) Add(other Series) { s.AddScaled(other, 1) }

// PeakIndex is the first sample at the peak, or 0 if there is none.
func (s Series) PeakIndex() int { return max(slices.Index(s, s.Peak()), 0) }

// DiffersFrom reports whether any sample is further from the other's than a share of the other's peak.
func (s Series) DiffersFrom(other Series, share float64) bool {
	tolerance := share * other.Peak()
	return !slices.EqualFunc(s, other, func(a, b float64) bool { return math.Abs(a-b) <= tolerance })
}

// AddScaled adds a multiple of other to s.
func (s Series) AddScaled(other Series, factor float64) {
	for i, value := range other {
		s[i] += factor * value
	}
}

// Ceiling is the most that a series has been since a sample.
func (s Series) Ceiling(from int) Series {
	ceiling := slices.Clone(s)
	for i := from + 1; i < len(s); i++ {
		ceiling[i] = max(ceiling[i], ceiling[i-1])
	}
	return ceiling
}

// Peak is the largest value, or 0.
func (s Series) Peak() float64 {
	if len(s) == 0 {
		return 0
	}
	return slices.Max(s)
}

// Key tells one account from another.
type Key struct {
	Kind Kind
	Origin
	// Group is the processes that hold it, and Thread the line that started the threads that do; both may be zero.
	Group  *SpawnGroup
	Thread Place
	// Name is the allocator of slack, or the pattern of files.
	Name string
	CUDA libraries.CUDAPart
	// IsSingle is set for live memory that one call allocated once. However slowly that rises, nothing piles up.
	IsSingle bool
}

// Account is the memory of one kind from one place.
type Account struct {
	Key
	Bytes Series
	// Stack is the largest of the stacks in it.
	Stack record.StackID
	// Path and Files are the first of a pattern's files and their maximum number; Summed counts them per process.
	Path   string
	Files  int
	Summed Series
	// Mappers are the processes that were seen to map it.
	Mappers []int
	// Censuses say what held it, oldest first.
	Censuses []Census

	stackBytes int64
}

// SpawnGroup is the processes that one line started, or all that were started from outside.
type SpawnGroup struct {
	Origin  Place
	Stack   record.StackID
	Command string
	// Target is the Python function that they run, if known.
	Target  string
	Forked  bool
	Count   Series
	Members []*Member
}

// StarterOf returns the stack that started the group, as the fallback site of a member's stack. It returns 0 for a
// stack without Python: a native program's own function says more than the line that ran it.
func (t *SpawnGroup) StarterOf(stack []record.Frame) record.StackID {
	if slices.ContainsFunc(stack, record.Frame.IsPython) {
		return t.Stack
	}
	return 0
}

// Member is one process of a group.
type Member struct {
	record.Process
	Group *SpawnGroup
	// First is its first sample; Own, from there on, is the memory that it added to the job.
	First int
	Own   Series
	// WarmUp is the most of Own that was imports, or the copies that any fork makes.
	WarmUp float64
	// PeakRSS is the highest of what top shows for it.
	PeakRSS int64
}

// Threads is the threads that one line started.
type Threads struct {
	Origin Place
	Stack  record.StackID
	Target string
	Count  Series
}

// Ledger is the accounts of one recording.
type Ledger struct {
	*record.Recording
	Times    []float64
	Accounts []*Account
	Groups   []*SpawnGroup
	Threads  []*Threads
	Members  map[int]*Member
	// Total is the sum of the accounts. Burst is how far above it the job was since the sample before.
	Total, Burst Series
	// SummedRSS and SummedAnon count shared pages once for each process, as top and Slurm do.
	SummedRSS, SummedAnon, Steps Series
	// Pinned is the part of the shared accounts that is page-locked for a GPU.
	Pinned Series
	GPUs   []*GPU
	Peak   Peak

	gpuUsages      map[int][]*GPUUsage // by process
	sourceAccounts map[sourceKey]*Account
	isInPool       map[record.StackID]bool
}

// IsInPool reports whether a stack's memory lies in a library's own mappings.
func (l *Ledger) IsInPool(stack record.StackID) bool { return l.isInPool[stack] }

// NewSeries returns zeros.
func (l *Ledger) NewSeries() Series { return make(Series, len(l.Times)) }

// Select returns the accounts of the given kinds.
func (l *Ledger) Select(kinds ...Kind) []*Account {
	return slices.DeleteFunc(slices.Clone(l.Accounts), func(a *Account) bool { return !slices.Contains(kinds, a.Kind) })
}

// Sum adds up accounts.
func (l *Ledger) Sum(accounts []*Account) Series {
	sum := l.NewSeries()
	for _, account := range accounts {
		sum.Add(account.Bytes)
	}
	return sum
}

// Unreclaimable is the total less the clean pages of files.
func (l *Ledger) Unreclaimable() Series {
	return l.Sum(slices.DeleteFunc(slices.Clone(l.Accounts), func(a *Account) bool { return a.Kind.Reclaimable() }))
}

// Index returns the last sample at or before a time, or the first.
func (l *Ledger) Index(time float64) int {
	at, found := slices.BinarySearchFunc(l.Times, time, cmp.Compare)
	if !found {
		at--
	}
	return max(at, 0)
}
