package record

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/units"
)

// windowSize keeps the encoder small; a frame is rarely longer.
const windowSize = 64 << 10

// fullFrame is the text at which a frame ends without being asked to.
const fullFrame = 4 * windowSize

// Writer appends to a recording, and keeps it within what a reader accepts.
// After a failure it drops everything, and Flush keeps returning that failure.
type Writer struct {
	out     io.Writer
	text    bytes.Buffer
	lines   *json.Encoder
	encoder *zstd.Encoder
	packed  []byte
	failure error
	names   int64
}

// NewWriter returns a writer that makes one call of out.Write for each frame.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out}
	w.lines = json.NewEncoder(&w.text)
	w.lines.SetEscapeHTML(false)
	w.encoder, w.failure = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowSize),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
	return w
}

// Add puts a line in the open frame.
func (w *Writer) Add(line Line) {
	weight := line.nameWeight()
	if w.failure != nil || w.names+weight > maxNames {
		return
	}
	w.names += weight
	start := w.text.Len()
	w.failure = w.lines.Encode(line)
	if !fits(w.text.Bytes()[start:]) {
		w.text.Truncate(start)
		if shorter, ok := line.shortened(); ok {
			w.Add(shorter)
		}
	}
	if w.text.Len() > fullFrame {
		_ = w.Flush() // the next call reports it
	}
}

// shortened halves a line that is too long, if the recording cannot do without it.
func (l Line) shortened() (shorter Line, ok bool) {
	switch {
	case l.Header != nil:
		header := *l.Header
		header.Command = header.Command[:len(header.Command)/2]
		return Line{Header: &header}, len(l.Header.Command) > 0
	case l.Sample != nil:
		sample := *l.Sample
		sample.Processes = slices.Clone(sample.Processes)
		for i, usage := range sample.Processes {
			largest := slices.SortedFunc(slices.Values(usage.Heap), func(a, b Amount) int { return cmp.Compare(b.Bytes, a.Bytes) })
			sample.Processes[i].Heap, ok = largest[:len(largest)/2], ok || len(largest) > 0
		}
		return Line{Sample: &sample}, ok
	default:
		return Line{}, false
	}
}

// Flush ends the open frame and writes it.
func (w *Writer) Flush() error {
	if w.failure == nil && w.text.Len() > 0 {
		w.pack()
		if _, err := w.out.Write(w.packed); err != nil {
			w.failure = fmt.Errorf("write the recording: %w", err)
		}
	}
	w.text.Reset()
	return w.failure
}

// pack adds noise to text that would otherwise pack as well as a bomb does. Readers skip a kind that they do not know.
func (w *Writer) pack() {
	w.packed = w.encoder.EncodeAll(w.text.Bytes(), w.packed[:0])
	for w.text.Len() > maxRatio*len(w.packed) {
		noise := make([]byte, w.text.Len()/maxRatio)
		_, _ = rand.Read(noise) // never fails
		_ = w.lines.Encode(map[string][]byte{"padding": noise})
		w.packed = w.encoder.EncodeAll(w.text.Bytes(), w.packed[:0])
	}
}

const (
	// SamplesPerRun sets the minimum gap between samples: the run's age divided by this. Every tick is written for the
	// first 30 s, and a week has about 3,300 samples.
	SamplesPerRun = 300
	// PeakStep is the factor by which a peak must exceed the last one written, to be written at once.
	PeakStep = 1.01
	// SmallestChange is the size below which changes wait until they add up.
	SmallestChange = 64 * units.KiB
)

// WorthWriting reports whether a size has changed enough since it was written.
func WorthWriting(now, written int64) bool {
	return max(now-written, written-now) >= SmallestChange || (now == 0 && written != 0)
}
