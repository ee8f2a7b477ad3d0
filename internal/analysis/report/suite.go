package report

// Suite is what the tests of one run did to memory.
type Suite struct {
	Schema int `json:"schema"`
	// Tests counts each case, and Processes those that ran any. Unseen tests ran in yet other processes.
	Tests     int `json:"tests"`
	Unseen    int `json:"unseen_tests"`
	Processes int `json:"processes"`
	// KeptBytes is the sum of the findings that were not freed. No finding is under SmallestBytes.
	KeptBytes     int64          `json:"kept_bytes"`
	SmallestBytes int64          `json:"smallest_bytes"`
	Findings      []SuiteFinding `json:"findings"`
	NotCounted    []NotCounted   `json:"not_counted"`
	Peaks         []TestPeak     `json:"peaks"`
	// Unfinished has the test in which each process died that did, and "" for one whose recording merely stops.
	Unfinished []string `json:"unfinished"`
}

// SuiteFinding is what tests have left with one holder.
type SuiteFinding struct {
	Finding
	// Tests are those that allocated it, largest part first.
	Tests []TestPart `json:"tests"`
	// IsFreed is set if it piled up from test to test, and was gone after the last.
	IsFreed bool `json:"is_freed"`
}

// Test is a test with all its cases, or a shared fixture, which has a Scope.
type Test struct {
	Name  string `json:"name"`
	Scope string `json:"scope,omitempty"`
	// Cases counts those that ran, and CasesSeen those that the bytes were seen in. Case is the one with the most.
	Cases     int    `json:"cases,omitempty"`
	CasesSeen int    `json:"cases_seen,omitempty"`
	Case      string `json:"case,omitempty"`
}

// TestPart is a test's part of a finding, with the line that allocated most of it.
type TestPart struct {
	Test
	Bytes int64 `json:"bytes"`
	Site  *Site `json:"site"`
	// MayMissCases is set if more may have added to it than CasesSeen, as when each keeps less than a sample.
	MayMissCases bool `json:"may_miss_cases,omitempty"`
}

// TestPeak is the most that any case of a test had allocated at once, above its start.
type TestPeak struct {
	TestPart
	// IsGuess is set if the kernel's counters do not show that most of it was touched.
	IsGuess bool `json:"is_guess"`
}

// NotCountedKind is a sort of memory that stays after a test, and is no leak of that test.
type NotCountedKind string

// The kinds.
const (
	LazyImports     NotCountedKind = "imports"
	Garbage         NotCountedKind = "garbage"
	KeptByPytest    NotCountedKind = "pytest"
	InBoundedCaches NotCountedKind = "bounded-caches"
	InPools         NotCountedKind = "pools"
	Unsampled       NotCountedKind = "unsampled"
	Scattered       NotCountedKind = "scattered" // over holders that each have too little for a finding
)

// NotCounted is the memory of one such kind. Largest names its largest part, where that has a name.
type NotCounted struct {
	Kind    NotCountedKind `json:"kind"`
	Bytes   int64          `json:"bytes"`
	Largest string         `json:"largest,omitempty"`
}
