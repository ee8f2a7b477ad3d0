// Package pprof writes a report's stacks as a profile for pprof and the tools that read its format.
package pprof

import (
	"cmp"
	"io"
	"path"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"whymem/internal/analysis/report"
	"whymem/internal/record"
	"whymem/internal/scrub"
)

// The sample types. Device memory has its own, so that it is never added to the host's.
const (
	growth    = "growth"
	gpuGrowth = "gpu_growth"
	peak      = "peak"
)

type builder struct {
	*profile.Profile
	types     []string
	functions map[profile.Function]*profile.Function
	locations map[report.Frame]*profile.Location
}

// Write writes the profile, compressed. It opens on the findings, or on the peak if there are none.
func Write(out io.Writer, r *report.Report) error {
	timeline := r.Timeline()
	b := builder{
		Profile: &profile.Profile{
			DurationNanos: int64(r.Job.DurationSeconds * float64(time.Second)),
			PeriodType:    &profile.ValueType{Type: "space", Unit: "bytes"},
			Comments:      []string{scrub.Text(r.Headline), scrub.ShellLine(r.Job.Command)},
			// The names are all there, so a reader has no binary to look for.
			Mapping:           []*profile.Mapping{{ID: 1, File: "whymem job", HasFunctions: true, HasFilenames: true, HasLineNumbers: true}},
			DefaultSampleType: peak,
		},
		// Every profile has the same types, or pprof could not subtract one from another.
		types:     []string{growth, gpuGrowth, peak},
		functions: map[profile.Function]*profile.Function{}, locations: map[report.Frame]*profile.Location{},
	}
	if !timeline.Started.IsZero() {
		b.TimeNanos = timeline.Started.UnixNano()
	}
	for _, name := range b.types {
		b.SampleType = append(b.SampleType, &profile.ValueType{Type: name, Unit: "bytes"})
	}
	for i, share := range timeline.Growth() {
		sampleType := growth
		if share.OnGPU {
			sampleType = gpuGrowth
		}
		b.add(sampleType, "cause", share)
		if i == 0 {
			b.DefaultSampleType = sampleType
		}
	}
	for _, share := range timeline.AtPeak() {
		b.add(peak, "account", share)
	}
	return b.Compact().Write(out)
}

func (b *builder) add(sampleType, label string, share report.Share) {
	sample := &profile.Sample{Value: make([]int64, len(b.types)), Label: map[string][]string{label: {share.Key}}}
	sample.Value[slices.Index(b.types, sampleType)] = share.Bytes
	if share.Phase != "" {
		sample.Label["phase"] = []string{scrub.Text(share.Phase)}
	}
	for _, frame := range slices.Backward(share.Stack) {
		sample.Location = append(sample.Location, b.location(frame))
	}
	b.Sample = append(b.Sample, sample)
}

func (b *builder) location(frame report.Frame) *profile.Location {
	if b.locations[frame] == nil {
		b.locations[frame] = &profile.Location{
			ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0],
			Line: []profile.Line{{Function: b.function(frame), Line: int64(frame.Line)}},
		}
		b.Location = append(b.Location, b.locations[frame])
	}
	return b.locations[frame]
}

// function names the file too, since pprof merges functions by name and Python has many a forward and <module>.
// With no SystemName, pprof does not take the name for C++ and strip its brackets.
func (b *builder) function(frame report.Frame) *profile.Function {
	name := frame.Name()
	switch {
	case frame.IsOffset():
		name = "code in " + path.Base(frame.File) // a stripped library's offsets would be a box each, and say nothing
	case frame.Kind == report.UserFrame || frame.Kind == report.LibraryFrame:
		name = cmp.Or(frame.Function, "?") + " (" + cmp.Or(record.Frame{File: frame.File}.Module(), path.Base(frame.File)) + ")"
	}
	key := profile.Function{Name: scrub.Text(name), Filename: scrub.Text(frame.File)}
	if b.functions[key] == nil {
		b.functions[key] = &profile.Function{ID: uint64(len(b.Function) + 1), Name: key.Name, Filename: key.Filename}
		b.Function = append(b.Function, b.functions[key])
	}
	return b.functions[key]
}
