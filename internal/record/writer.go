package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// windowSize keeps the encoder small; a frame is rarely longer.
const windowSize = 64 << 10

// maxFrame bounds a frame's text, so that a reader can refuse a larger one without decoding it.
const maxFrame = 16 << 20

// Writer appends to a recording. After a failure it drops everything, and Flush keeps returning that failure.
type Writer struct {
	out     io.Writer
	text    bytes.Buffer
	lines   *json.Encoder
	encoder *zstd.Encoder
	packed  []byte
	failure error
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
	if w.failure == nil {
		w.failure = w.lines.Encode(line)
	}
	if w.text.Len() > 4*windowSize {
		_ = w.Flush() // the next call reports it
	}
}

// Flush ends the open frame and writes it.
func (w *Writer) Flush() error {
	if w.failure == nil && w.text.Len() > 0 {
		w.packed = w.encoder.EncodeAll(w.text.Bytes(), w.packed[:0])
		if _, err := w.out.Write(w.packed); err != nil {
			w.failure = fmt.Errorf("write the recording: %w", err)
		}
	}
	w.text.Reset()
	return w.failure
}
