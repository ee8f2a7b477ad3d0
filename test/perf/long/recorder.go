// Package long makes up recordings of jobs that run for too long to be tested for real.
package long

import (
	"io"
	"math"
	"math/rand/v2"
	"time"

	"whymem/internal/limit"
	"whymem/internal/record"
	"whymem/internal/units"
)

// Lengths of runs, in seconds.
const (
	Hour = 3600
	Week = 7 * 24 * Hour
)

const page = 4096

// Job is a made-up job.
type Job interface {
	// Write writes the lines after the header, but no end, and returns what is true of them.
	Write(out io.Writer) (Truth, error)
}

// Truth is what a report should find.
type Truth struct {
	Seconds float64
	// PeakRSS is the largest summed RSS of a sample, and Processes counts those that are in one.
	PeakRSS            int64
	Samples, Processes int
}

// WriteWhole writes a recording of a job that ends well.
func WriteWhole(file io.Writer, job Job) (Truth, error) {
	out := record.NewWriter(file)
	out.Add(record.Line{Header: &record.Header{
		Format: record.Format, Command: []string{"python", "train.py"}, Started: time.Unix(1e9, 0), Host: "node",
		Limits: []limit.Limit{{Kind: limit.Slurm, Bytes: 200 * units.GiB, Counts: limit.Unreclaimable}},
	}})
	_ = out.Flush() // the last one reports it
	truth, err := job.Write(file)
	if err != nil {
		return truth, err
	}
	out.Add(record.Line{End: &record.End{Time: truth.Seconds}})
	return truth, out.Flush()
}

// recorder keeps the pace of internal/capture/collect: of its ticks, samples, heartbeats and frames.
type recorder struct {
	*record.Writer
	Truth
	random                          *rand.Rand
	now                             float64
	lastSample, lastLine, lastFlush float64
	peak                            int64
}

func newRecorder(out io.Writer, seed uint64) *recorder {
	return &recorder{Writer: record.NewWriter(out), random: rand.New(rand.NewPCG(seed, 1))}
}

// run calls read at each tick for the summed RSS, and sample when one is due.
func (r *recorder) run(seconds float64, read func() int64, sample func() []record.Usage, files func() []record.FileUsage) (Truth, error) {
	for r.now = 0.02; r.now < seconds; {
		rss := read()
		if r.now-r.lastSample >= r.now/300 || float64(rss) > 1.01*float64(r.peak) {
			r.peak, r.lastSample, r.lastLine = max(r.peak, rss), r.now, r.now
			r.writeSample(record.Sample{Time: r.now, Processes: sample(), Files: files()})
		} else if r.now-r.lastLine >= 0.9 {
			r.lastLine = r.now
			r.Add(record.Line{Tick: &record.Tick{Time: r.now, RSS: rss}})
		}
		wait := min(max(r.now/150, 0.1), 1)
		if r.now-r.lastFlush+wait >= 0.9 {
			r.lastFlush, _ = r.now, r.Flush() // the last one reports it
		}
		r.now = math.Round((r.now+wait)*1000+3*r.random.Float64()) / 1000
	}
	r.Seconds = r.now
	return r.Truth, r.Flush()
}

func (r *recorder) writeSample(sample record.Sample) {
	var rss, own int64
	for _, usage := range sample.Processes {
		rss, own = rss+usage.Anon+usage.File+usage.Shmem, own+usage.Anon-usage.Inherited+usage.Copied
	}
	cache := 20*units.GiB + r.upTo(units.GiB)
	sample.Machine = record.Machine{
		Available: 400*units.GiB - own - r.upTo(units.GiB), ShmUsed: r.upTo(200 * units.MiB), Charged: own + cache, Reclaimable: cache,
	}
	r.Samples, r.PeakRSS = r.Samples+1, max(r.PeakRSS, rss)
	r.Add(record.Line{Sample: &sample})
}

func (r *recorder) announce(process record.Process) {
	r.Processes++
	r.Add(record.Line{Process: &process})
}

// upTo is a random number of whole pages.
func (r *recorder) upTo(bytes int64) int64 { return r.random.Int64N(bytes/page+1) * page }

func pages(bytes float64) int64 { return int64(bytes) / page * page }
