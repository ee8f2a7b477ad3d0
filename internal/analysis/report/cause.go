package report

// Cause is one kind of finding.
type Cause struct {
	ID string
	// Aliases are other words that `explain` takes for it. Several causes may share one.
	Aliases []string
	// Brief is one line of help, and Means the rest. Bad is a small example of it, and Fixed the same without it.
	Brief, Means, Bad, Fixed string
	Traits                   Traits
}

// Traits are all that code outside a rule may ask of a cause. The zero value is a leak of anonymous memory.
type Traits struct {
	Memory Memory
	// IsLive is set for memory that is in use, and IsRelievable for what a collection or a trim gives back.
	IsLive, IsRelievable bool
	// IsNative is set if the native function that allocated it tells more than the Python line does.
	IsNative bool
	// IsTransient is set for a peak that passes, and IsCapacity for a job that is too large without growing.
	IsTransient, IsCapacity bool
	// IsOfPeaks is set if it is the peaks that grow, and not the floor.
	IsOfPeaks bool
	// SomeIsNormal is set if healthy code has a little of it.
	SomeIsNormal bool
	// AddsProcesses is set if it is the number of processes that grows.
	AddsProcesses bool
	IsUnexplained bool
	// Opening begins a headline that ends with the finding's size, where "memory grew by" would not fit.
	Opening string
}

// Memory is the kind of page that a cause takes, which decides the limits that count it.
type Memory int

// The kinds of page.
const (
	AnonymousPages Memory = iota
	FilePages             // clean, so the kernel can drop them
	CopiedPages           // after a fork
	SharedPages
)
