package record

// SuiteLine is something that was learned of one process which runs tests. One of Peak and Kept is set, or neither
// when the process announces its first test.
type SuiteLine struct {
	Time    float64   `json:"t"`
	Process int       `json:"process"`
	Peak    *TestPeak `json:"peak,omitempty"`
	Kept    *Kept     `json:"kept,omitempty"`
}

// Span is one case of a test with its own fixtures, or the setup or teardown of a fixture that tests share.
type Span struct {
	// Name is a test's node ID without its Case, such as "[1-a]", or the name of a fixture, which has a Scope.
	Name  string `json:"name"`
	Case  string `json:"case,omitempty"`
	Scope string `json:"scope,omitempty"`
	// Cases counts those of this test that had begun, in any process, when the line was written.
	Cases int `json:"cases,omitempty"`
	// HasCutStacks is set if the probe had no room for new stacks by then.
	HasCutStacks bool `json:"has_cut_stacks,omitempty"`
}

// IsFixture is false of a test.
func (s Span) IsFixture() bool { return s.Scope != "" }

// TestPeak is the most that a span had allocated at once, above its start.
type TestPeak struct {
	Span  Span  `json:"span"`
	Bytes int64 `json:"bytes"`
	// Stack had the largest part.
	Stack StackID `json:"stack,omitempty"`
	// A block need not be touched. By the kernel's high-water mark at most MaxResident was. Risen is what its counters
	// show was touched anew, and Free the heap that could be used again without a trace in them.
	MaxResident int64 `json:"max_resident"`
	Risen       int64 `json:"risen"`
	Free        int64 `json:"free"`
}

// Moment says when a Kept was read.
type Moment string

// The moments.
const (
	BetweenTests Moment = "between"
	AfterTests   Moment = "after" // and after the teardown of every fixture
	AtDeath      Moment = "death" // the process ended before its tests did
)

// Kept is the live memory of a process that was allocated in its spans so far.
type Kept struct {
	Moment Moment `json:"moment"`
	// Tests counts those that it had begun, and Elsewhere those of them whose body ran in another process.
	Tests     int `json:"tests"`
	Elsewhere int `json:"elsewhere,omitempty"`
	// Running is the span in which it died.
	Running *Span `json:"running,omitempty"`
	// Fixtures are the shared ones that were set up at this moment.
	Fixtures []Fixture `json:"fixtures,omitempty"`
	// Status is "" without a census, and no Held has a reach then.
	Status CensusStatus `json:"status,omitempty"`
	Spans  []Span       `json:"spans,omitempty"`
	Links  []Link       `json:"links,omitempty"`
	Held   []SpanHeld   `json:"held,omitempty"`
	// Unsampled is in none of Held.
	Unsampled []Unsampled `json:"unsampled,omitempty"`
}

// Unsampled is an estimate of the small Python objects that a span left while the probe sampled none.
type Unsampled struct {
	Span  Span  `json:"span"`
	Bytes int64 `json:"bytes"`
}

// Fixture is one that tests share, with the type of its value.
type Fixture struct {
	Name  string `json:"name"`
	Scope string `json:"scope"`
	Type  string `json:"type,omitempty"`
}

// SpanHeld is a Held of one span. Spans are numbered from 1. A buffer in a library's pool has 0, since its age is unknown.
type SpanHeld struct {
	Held
	Span int `json:"span,omitempty"`
}

func (s Span) weight() int64 { return smallWeight + textWeight(s.Name, s.Case, s.Scope) }

func (l SuiteLine) weight() int64 {
	weight := int64(mediumWeight)
	if l.Peak != nil {
		weight += l.Peak.Span.weight()
	}
	if k := l.Kept; k != nil {
		weight += sumOf(k.Spans, Span.weight) + sumOf(k.Links, Link.weight) + int64(mediumWeight*(len(k.Held)+len(k.Fixtures)))
		weight += sumOf(k.Unsampled, func(u Unsampled) int64 { return u.Span.weight() })
	}
	return weight
}
