// Package report is the diagnosis of a recording, as data. Fields without a JSON name are what view/wording makes
// the sentences from.
package report

import (
	"math"

	"whymem/internal/analysis/ledger"
	"whymem/internal/limit"
)

// Schema is the version of the JSON. Fields are added without changing it.
const Schema = 1

// Verdict is the answer in one word.
type Verdict string

// The verdicts.
const (
	Problem      Verdict = "problem"
	Healthy      Verdict = "healthy"
	Inconclusive Verdict = "inconclusive"
)

// Ending is how a job ended.
type Ending string

// The endings.
const (
	Exited         Ending = "exited"
	Signaled       Ending = "signaled"
	OOMKilled      Ending = "oom-killed"
	StoppedAtLimit Ending = "stopped-at-limit"
	Running        Ending = "running"
	Unknown        Ending = "unknown"
)

// Report is the diagnosis of one recording, which every view renders. docs/json.md describes each field.
type Report struct {
	Schema           int     `json:"schema"`
	Job              Job     `json:"job"`
	Verdict          Verdict `json:"verdict"`
	Headline         string  `json:"headline"`
	PeakBytes        int64   `json:"peak_bytes"`
	PeakRSSBytes     int64   `json:"peak_summed_rss_bytes"`
	PeakChargedBytes *int64  `json:"peak_cgroup_bytes"`
	Peak             Peak    `json:"peak"`
	GrowthBytes      int64   `json:"growth_bytes"`
	UnexplainedBytes int64   `json:"unexplained_bytes"`
	Limit            *Limit  `json:"limit"`
	// Forecast is nil unless what the limit counts grows. StayedBytes is a large rise of the floor, ended or not.
	Forecast    *Forecast `json:"forecast"`
	StayedBytes int64     `json:"stayed_bytes"`
	Findings    []Finding `json:"findings"`
	Notes       []string  `json:"notes"`
	Warnings    []string  `json:"warnings"`
	Footprint   []Part    `json:"footprint"`
	Libraries   []Part    `json:"footprint_by_library"`
	Accounts    []Part    `json:"accounts"`
	Steps       *Steps    `json:"steps"`
	Phases      []Part    `json:"phases"`
	Census      Census    `json:"census"`
	Totals      []Point   `json:"timeline"`
	Ranks       []Rank    `json:"ranks"`
	// The next four are empty for a job of one rank. In a merged report the sizes and series are those of LeadRanks.
	RankGroups   []RankGroup `json:"rank_groups"`
	Nodes        []Node      `json:"nodes"`
	MissingRanks []int       `json:"missing_ranks"`
	LeadRanks    []int       `json:"lead_ranks"`
	Loads        []Load      `json:"-"`
	GPUs         []GPU       `json:"gpus"`
	// GPUPeakBytes and GPUGrowthBytes are the job's device memory on all GPUs together, and nil where none is known.
	GPUPeakBytes   *int64 `json:"gpu_peak_bytes,omitempty"`
	GPUGrowthBytes *int64 `json:"gpu_growth_bytes,omitempty"`
	// Earlier is nil unless the probe was injected.
	Earlier *Earlier `json:"earlier,omitempty"`
	// Notebook is nil unless the job was a Jupyter kernel of whymem's.
	Notebook *Notebook `json:"notebook,omitempty"`
	// Suggestions are remedies that are worth a trial whatever the findings.
	Suggestions []Remedy `json:"suggestions"`

	Host HostOutcome `json:"-"`
	// LargestOnGPU is the largest finding of device memory in the same recording, or nil.
	LargestOnGPU *Finding   `json:"-"`
	Conditions   Conditions `json:"-"`
	RuleNotes    RuleNotes  `json:"-"`
	// InnerRanks is set if the job is a launcher of several ranks, and OuterRanks if several recordings were merged.
	InnerRanks, OuterRanks *RankOutcome `json:"-"`
	// BuildTimeline is nil once the report has let go of its recording.
	BuildTimeline func() *Timeline `json:"-"`
}

// Job is what was run, and how it ended.
type Job struct {
	Command         []string `json:"command"`
	DurationSeconds float64  `json:"duration_seconds"`
	End             Ending   `json:"end"`
	ExitCode        *int     `json:"exit_code"`
	Signal          string   `json:"signal,omitempty"`
	Death           Death    `json:"-"`
	// OutOfMemory is set if the job, or a process of it, was ended for its memory on the host.
	OutOfMemory bool `json:"out_of_memory"`
	// WasStopped is set if the job did not end by itself, nor for its memory.
	WasStopped bool `json:"was_stopped,omitempty"`
	// Load is nil unless the job was a service under fix --load.
	Load *JobLoad `json:"load,omitempty"`
	// CutShort is set if --for or fix --load ended the job. Remedies are those that it ran with.
	CutShort      bool              `json:"cut_short"`
	Remedies      []string          `json:"remedies"`
	Host          string            `json:"host"`
	MostProcesses int               `json:"most_processes"`
	Environment   map[string]string `json:"environment"`
	Versions      map[string]string `json:"versions"`
	// IsUnseen is set if the command only started the job elsewhere, as docker run does.
	IsUnseen bool `json:"is_unseen,omitempty"`
	// Attached is nil unless the job was already running when whymem came.
	Attached *Attachment `json:"attached,omitempty"`
}

// JobLoad is when the load ran. PauseSeconds is how much of that the heap censuses took.
type JobLoad struct {
	FromSeconds  float64 `json:"from_seconds"`
	ToSeconds    float64 `json:"to_seconds"`
	PauseSeconds float64 `json:"-"`
}

// Limit is the limit that the job would reach first, or did.
type Limit struct {
	limit.Limit
	// UsedBytes is the job's peak, as this limit counts it.
	UsedBytes int64 `json:"used_bytes"`
	// RoomBytes is what was left at that peak, beside other programs.
	RoomBytes int64 `json:"room_bytes"`
	// SecondsLeft is that room over the forecast's rate, or nil unless the growth is known to get there.
	SecondsLeft      *float64    `json:"seconds_left"`
	SecondsLeftRange *[2]float64 `json:"seconds_left_range,omitempty"`
	// Node is the host whose ranks reach it together, or "".
	Node string `json:"-"`
}

// Finding is one cause of a problem.
type Finding struct {
	Cause          string   `json:"cause"`
	Bytes          int64    `json:"bytes"`
	BytesPerSecond float64  `json:"bytes_per_second"`
	BytesPerStep   *float64 `json:"bytes_per_step,omitempty"`
	Summary        string   `json:"summary"`
	Evidence       []string `json:"evidence"`
	Sites          []Site   `json:"sites"`
	Holders        []string `json:"holders"`
	Remedies       []Remedy `json:"remedies"`
	// Holdings are the first of Holders with their figures, where a census gave those.
	Holdings []Holding `json:"holdings"`
	// Owner is the library whose code keeps or leaked the memory. It is nil for the user's own code, and if unknown.
	Owner *ledger.Owner `json:"owner"`
	// PinnedBy are the lines whose small blocks keep a fragmented heap from shrinking.
	PinnedBy []Pin `json:"pinned_by"`
	// KeptBy is the call that kept a reference to leaked objects. Its Symbol is the function that was called.
	KeptBy *Site `json:"kept_by,omitempty"`
	// SiteCount is the number of all its lines, of which Sites has the largest.
	SiteCount int `json:"site_count"`
	// IsGuess is set when no census could confirm the cause.
	IsGuess bool `json:"is_guess"`
	// IsBounded is set if the growth will stop by itself.
	IsBounded bool `json:"is_bounded,omitempty"`
	// GPUs names the devices of a finding whose bytes are device memory, largest part first.
	GPUs []string `json:"gpus,omitempty"`
	// Ranks are those that have it, in a merged report.
	Ranks []int `json:"ranks,omitempty"`
	// IsSizeUnknown is set when Bytes is 0 only because the driver gave no figure.
	IsSizeUnknown bool `json:"is_size_unknown,omitempty"`
	// IsPinnedByFinding is set for slack that the blocks of another finding keep from being used again.
	IsPinnedByFinding bool   `json:"-"`
	Traits            Traits `json:"-"`
}

// Site is where some of a finding's memory came from.
type Site struct {
	ledger.Place
	Bytes int64 `json:"bytes"`
	// Via is the library's frame that the site led to, and Library the native code that allocated.
	Via     *ledger.Place  `json:"via,omitempty"`
	Library string         `json:"library,omitempty"`
	Symbol  string         `json:"symbol,omitempty"`
	Stack   []ledger.Place `json:"stack"`
	// NativeStack leads from the allocator out to the last of Stack, where it was unwound.
	NativeStack []string `json:"native_stack,omitempty"`
}

// Holding is a holder with its part of a finding. Objects is an estimate, and 0 if there is none.
type Holding struct {
	Path    string `json:"path"`
	Bytes   int64  `json:"bytes"`
	Objects int64  `json:"objects"`
}

// Pin is a site whose small blocks take LiveBytes, and lie between Bytes of free heap.
type Pin struct {
	Site
	LiveBytes int64 `json:"live_bytes"`
}

// Remedy is a piece of advice. ID is nil when it needs a change to the code.
type Remedy struct {
	ID   *string `json:"id"`
	Text string  `json:"text"`
}

// Part is a named share of some memory.
type Part struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Library is the native library that allocated most of a call's bytes.
	Library string `json:"library,omitempty"`
	// Identity stays the same from run to run when a line moves.
	Identity string `json:"-"`
}

// Steps is the growth for each call of whymem.step().
type Steps struct {
	Count        int64   `json:"count"`
	BytesPerStep float64 `json:"bytes_per_step"`
}

// Census is what the heap censuses cost the job.
type Census struct {
	Count               int     `json:"count"`
	PauseSeconds        float64 `json:"pause_seconds"`
	LongestPauseSeconds float64 `json:"longest_pause_seconds"`
	// Unfinished counts those that gave no results.
	Unfinished int `json:"unfinished"`
}

// Point is the most that the job used in one slice of the run.
type Point struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
}

// HostOutcome is the verdict on one recording's host memory, before its GPUs and any other ranks.
type HostOutcome struct {
	Verdict Verdict
	// Largest is its largest finding, if it has any, and BytesPerSecond the rate of them all.
	Largest        *Finding
	BytesPerSecond float64
	// GrownBytes is the size of those that have a rate.
	GrownBytes int64
	// HasPaused is set if a running job has only lately stopped growing.
	HasPaused bool
	// IsSaved is set if only the relief of --limit kept the job under its limit.
	IsSaved    bool
	HasSamples bool
}

// RuleNotes are the rules' own remarks, which are no findings. Lead goes before all other notes.
type RuleNotes struct{ Lead, Host, Device []string }

// IsOnGPU reports whether the finding's bytes are device memory.
func (f Finding) IsOnGPU() bool { return len(f.GPUs) > 0 }

// IsRise reports whether the finding's bytes came on top of the job's level, and are not a standing size.
func (f Finding) IsRise() bool { return f.BytesPerSecond > 0 || f.Traits.IsTransient }

// CountsAgainst reports whether more of the finding's memory brings a job nearer to a limit on the host.
func (f Finding) CountsAgainst(counts limit.Measure) bool {
	switch f.Traits.Memory {
	case FilePages:
		return counts.CountsFiles() || counts == limit.Charged
	case CopiedPages:
		return counts.CountsCopies()
	case SharedPages:
		return counts != limit.Anonymous && counts != limit.AnonymousOnce
	default:
		return !f.IsOnGPU()
	}
}

// Bare returns the report without its timeline, so that keeping it does not keep the whole ledger.
func (r *Report) Bare() *Report {
	bare := *r
	bare.BuildTimeline = nil
	return &bare
}

// Brief is Bare without the series and the footprint, so that a thousand fit in memory.
func (r *Report) Brief() *Report {
	brief := r.Bare()
	brief.Totals, brief.Footprint, brief.Libraries = nil, nil, nil
	return brief
}

// WholeSecondsLeft rounds a forecast. Only a limit that has been reached is 0 s away.
func WholeSecondsLeft(seconds float64, isReached bool) float64 {
	if isReached {
		return 0
	}
	return max(math.Round(seconds), 1)
}

// OrEmpty keeps a list from being null in JSON.
func OrEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Attachment tells of a job that was already running when whymem came.
type Attachment struct {
	// AgeSeconds is how long it had run by then.
	AgeSeconds float64 `json:"age_seconds"`
	// IsComplete is set once whymem has left, because it was told to or the job had ended.
	IsComplete bool `json:"is_complete"`
	// IsInjected is set under --inject. NotEntered has the processes that it could not enter, each with the reason.
	IsInjected bool     `json:"is_injected"`
	NotEntered []string `json:"not_entered,omitempty"`
}

// Earlier is the anonymous memory that a job had when the probe was injected.
type Earlier struct {
	Bytes int64 `json:"bytes"`
	// Holdings are those of one of its largest processes, PID.
	PID           int       `json:"pid,omitempty"`
	Holdings      []Holding `json:"holdings"`
	WhyNoHoldings string    `json:"-"`
}
