package diagnose

// Cause is the explanation of one kind of finding.
type Cause struct {
	Name, Brief, Means string
	// Bad is a small example of it, and Fixed the same without it.
	Bad, Fixed string
}

// The names of the causes that other packages treat apart.
const (
	CauseFileCache    = "file-cache"
	CauseForkCow      = "fork-cow"
	CauseSharedMemory = "shared-memory"
	CauseProcessLeak  = "process-leak"
	CauseOverCapacity = "over-capacity"
	CauseUnexplained  = "unexplained"
)

// Causes lists every cause that a report can name.
var Causes = []Cause{
	pythonRetained, gcCycles, nativeRetained, allocatorSlack, fileCache, forkCow, sharedMemory, threadLeak,
	processLeak, spike, overCapacity, unexplained, gpuStrayContext, gpuRetained, gpuSlack,
}
