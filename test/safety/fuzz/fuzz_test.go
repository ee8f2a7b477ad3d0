package fuzz_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/analysis/diagnose"
	"whymem/internal/analysis/report"
	"whymem/internal/app/load"
	"whymem/internal/record"
	"whymem/internal/units"
	"whymem/test/harness"
	"whymem/test/perf/long"
)

var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func linesOf(text []byte) [][]byte { return slices.Collect(bytes.Lines(text)) }

// everyKind is a small job with every kind of line.
func everyKind() [][]byte { return linesOf(must(os.ReadFile("testdata/every_kind.jsonl"))) }

// busy is a real recording, of testdata/busy.py.
func busy() []byte { return must(os.ReadFile("testdata/busy.wm")) }

// seeds differ in the rules that they reach: a notebook's, those of a job near its limits, the host's, and the GPUs'.
func seeds() [][][]byte {
	var training bytes.Buffer
	must(long.WriteWhole(&training, long.Training{Seconds: 12, Epoch: 3, Leak: 40 * units.MiB, HasGPU: true, GPULeak: 90 * units.MiB}))
	withoutCells := slices.DeleteFunc(everyKind(), func(line []byte) bool { return bytes.HasPrefix(line, []byte(`{"cell"`)) })
	return [][][]byte{everyKind(), withoutCells, linesOf(must(decoder.DecodeAll(busy(), nil))), linesOf(must(decoder.DecodeAll(training.Bytes(), nil)))}
}

func FuzzRecordingBytes(f *testing.F) {
	var frames []byte
	for lines := range slices.Chunk(everyKind()[:16], 4) {
		frames = encoder.EncodeAll(slices.Concat(lines...), frames)
	}
	f.Add(frames)
	f.Add(slices.Concat(frames[:len(frames)/2], frames))
	f.Fuzz(func(t *testing.T, file []byte) { render(t, file, record.Ample, diagnose.Liveness{}) })
}

// FuzzRecordingText frames its input, so that no checksum stops it.
func FuzzRecordingText(f *testing.F) {
	f.Add(slices.Concat(everyKind()...))
	for _, line := range everyKind()[1:] {
		f.Add(slices.Concat([]byte(`{"sample":{"t":1,"processes":[{"id":1}]}}`+"\n"), line))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		render(t, encoder.EncodeAll(text, nil), record.Ample, diagnose.Liveness{})
	})
}

var (
	value     = regexp.MustCompile(`:(-?[0-9][0-9.e]*|"[^"]*")`)
	oddValues = strings.Fields(`0 0 1 2 3 -1 7 40 0.5 1e-300 1e300 -1e300 1000000 999999999 99999999999
		9223372036854775807 -9223372036854775808 4611686018427387904 null ""`)
)

// editBytes is the size of one edit: what to do, to which line, and two bytes for where in it and how.
const editBytes = 5

func edited(lines [][]byte, edits []byte) []byte {
	lines = slices.Clone(lines)
	for ; len(edits) >= editBytes; edits = edits[editBytes:] {
		at, where, how := int(binary.LittleEndian.Uint16(edits[1:]))%len(lines), int(edits[3]), int(edits[4])
		values := value.FindAllIndex(lines[at], -1)
		switch choice := edits[0] % 32; {
		case choice == 0:
			clear(lines[at:])
		case choice < 4:
			lines[at] = lines[(where<<8+how)%len(lines)]
		case choice < 10 || len(values) == 0:
			clear(lines[at:min(at+1+how%4, len(lines))])
		default:
			span := values[where%len(values)]
			lines[at] = slices.Concat(lines[at][:span[0]+1], []byte(oddValues[how%len(oddValues)]), lines[at][span[1]:])
		}
	}
	return slices.Concat(lines...)
}

// FuzzRecordingLines loses and moves a seed's lines, and changes their values.
func FuzzRecordingLines(f *testing.F) {
	sound, random := seeds(), rand.NewChaCha8([32]byte{})
	for choices := range uint8(96) {
		edits := make([]byte, editBytes<<(choices%7))
		must(random.Read(edits))
		f.Add(choices, edits)
	}
	f.Fuzz(func(t *testing.T, choices uint8, edits []byte) {
		room, liveness := []record.MemoryBudget{record.Ample, cramped}[choices>>2&1], diagnose.Liveness{Recorder: choices>>3&3 == 3}
		render(t, encoder.EncodeAll(edited(sound[int(choices)%len(sound)], edits), nil), room, liveness)
	})
}

// The fuzzers reach only the rules that their seeds do.
func TestSeedsAreSoundAndHaveManyCauses(t *testing.T) {
	var all report.Report
	for i, lines := range seeds() {
		recording := must(record.Read(bytes.NewReader(encoder.EncodeAll(slices.Concat(lines...), nil))))
		if all.Findings = append(all.Findings, load.Report(recording, diagnose.Liveness{}).Findings...); recording.Damaged > 0 {
			t.Errorf("seed %d has %d damaged bytes", i, recording.Damaged)
		}
	}
	for _, cause := range strings.Fields("python-retained gc-cycles thread-leak process-leak shared-memory file-cache gpu-retained") {
		harness.Finding(t, &all, cause)
	}
}
