package record

// Recording is a recording in memory: whole, unless that would pass its MemoryBudget.
type Recording struct {
	Header    Header
	Frames    Frames
	Processes map[int]Process
	Files     map[int]File
	Packages  map[string]string
	// Distributions has the name of the package that installed each file or folder of site-packages, where that is known.
	Distributions map[string]string
	Samples       []Sample
	Unwound       []Unwound
	Watches       []Watch
	Blames        []Blame
	Censuses      []Census
	GPU           GPU
	Actions       []Action
	Cells         []Cell
	Suite         []SuiteLine
	// Refusal is the last one.
	Refusal   *Refusal
	LastTick  Tick
	End       *End
	Departure *Departure
	Received  *Received
	Load      *Load
	// Damaged counts the bytes that could not be read. Truncated means that the file stops within a frame.
	Damaged   int64
	Truncated bool
	// MemoryBudget is what it was read within, and Downsampled what was dropped for that.
	Budget      MemoryBudget
	Downsampled Downsampled
}

func newRecording(budget MemoryBudget) *Recording {
	return &Recording{Budget: budget, Frames: Frames{}, Processes: map[int]Process{}, Files: map[int]File{}, Packages: map[string]string{}, Distributions: map[string]string{}}
}

// HasBegun reports whether a header or a sample has been read.
func (r *Recording) HasBegun() bool { return r.Header.Format != 0 || len(r.Samples) > 0 }

// Add takes in one line.
func (r *Recording) Add(line Line) {
	switch {
	case line.Tick != nil:
		r.LastTick = *line.Tick
	case line.Header != nil:
		r.Header = *line.Header
	case line.Frame != nil:
		r.Frames[line.Frame.ID] = *line.Frame
	case line.Process != nil:
		r.Processes[line.Process.ID] = *line.Process
	case line.File != nil:
		r.Files[line.File.ID] = *line.File
	case line.Package != nil:
		r.Packages[line.Package.Name] = line.Package.Version
		for _, folder := range line.Package.Folders {
			r.Distributions[folder] = line.Package.Name
		}
	case line.Sample != nil:
		if len(r.Samples) == 0 || line.Sample.Time >= r.Samples[len(r.Samples)-1].Time {
			r.Samples = append(r.Samples, *line.Sample)
		}
	case line.Blame != nil:
		r.Blames = append(r.Blames, *line.Blame)
	case line.Census != nil:
		r.Censuses = append(r.Censuses, *line.Census)
	case line.Unwound != nil:
		r.Unwound = append(r.Unwound, *line.Unwound)
	case line.Watch != nil:
		r.Watches = append(r.Watches, *line.Watch)
	case line.GPU != nil:
		r.GPU.add(*line.GPU)
	case line.Refusal != nil:
		r.Refusal = line.Refusal
	case line.Cell != nil:
		r.addCell(*line.Cell)
	case line.Suite != nil:
		r.Suite = append(r.Suite, *line.Suite)
	case line.Action != nil:
		r.Actions = append(r.Actions, *line.Action)
	case line.End != nil:
		r.End = line.End
	case line.Departure != nil:
		r.Departure = line.Departure
	case line.Received != nil:
		r.Received = line.Received
	case line.Load != nil:
		r.Load = line.Load
	}
}

// Duration is how long the recording covers, in seconds.
func (r *Recording) Duration() float64 {
	duration := r.LastTick.Time
	if len(r.Samples) > 0 {
		duration = max(duration, r.Samples[len(r.Samples)-1].Time)
	}
	if r.End != nil {
		duration = max(duration, r.End.Time)
	}
	if r.Departure != nil {
		duration = max(duration, r.Departure.Time)
	}
	return duration
}
