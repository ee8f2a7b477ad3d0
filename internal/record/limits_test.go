package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"whymem/internal/units"
)

const headerLine = `{"header":{"format":1}}` + "\n"

// endless gives a start, and then what next makes, for ever. It notes the most heap that was in use meanwhile.
type endless struct {
	unread  []byte
	next    func() []byte
	read    int64
	maxHeap uint64
}

func (e *endless) Read(into []byte) (int, error) {
	if len(e.unread) == 0 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		e.unread, e.maxHeap = e.next(), max(e.maxHeap, stats.HeapAlloc)
	}
	n := copy(into, e.unread)
	e.unread, e.read = e.unread[n:], e.read+int64(n)
	return n, nil
}

func repeated(part []byte) func() []byte { return func() []byte { return part } }

// numbered makes frames of lines that differ in a number.
func numbered(format string) func() []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	var id int
	return func() []byte {
		var text []byte
		for ; len(text) < units.MiB; id++ {
			text = fmt.Appendf(text, format+"\n", id)
		}
		return encoder.EncodeAll(text, nil)
	}
}

func TestAFileWithoutEndIsRefusedAtALimit(t *testing.T) {
	// A frame with a window of 128 KiB and no size, and blocks that go on: of one letter 128 Ki times, or of 128 Ki letters.
	openFrame := append(slices.Clone(frameMagic), 0, 7<<3)
	runs, letters := []byte{2, 0, 0x10, 'a'}, append([]byte{0, 0, 0x10}, bytes.Repeat([]byte{'a'}, 128<<10)...)
	wantRefused(t, map[string]refusal{
		"a packed line":     {openFrame, repeated(bytes.Repeat(runs, 100)), errLargeFrame},
		"a plain line":      {openFrame, repeated(letters), errLargeFrame},
		"frames of no size": {nil, repeated(slices.Concat(openFrame, bytes.Repeat(runs, 200), []byte{1, 0, 0})), errLargeFrame},
		"large frames":      {nil, repeated(framed(strings.Repeat("a", maxFrame+1))), errLargeFrame},
		"a bomb of ticks":   {nil, repeated(framed(strings.Repeat(`{"tick":{"t":1,"rss":1}}`+"\n", 100_000))), errBomb},
		"a bomb of samples": {nil, repeated(framed(strings.Repeat(`{"sample":{"t":1,"processes":[{"id":1}]}}`+"\n", 100_000))), errBomb},
		"a bomb that fails": {nil, repeated(withWrongChecksum(framed(strings.Repeat("a", maxFrame)))), errBomb},
		"a wide sample":     {nil, repeated(framed(`{"sample":{"processes":[` + strings.Repeat("{},", 1<<20) + "{}]}}\n")), errLargeLine},
		"processes":         {nil, numbered(`{"process":{"id":%d}}`), errAtOnce},
		"GPUs":              {nil, numbered(`{"gpu":{"device":{"id":%d}}}`), errAtOnce},
	})
}

type refusal struct {
	start []byte
	next  func() []byte
	want  error
}

func wantRefused(t *testing.T, cases map[string]refusal) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			runtime.GC()
			file := &endless{unread: slices.Concat(framed(headerLine), c.start), next: c.next}
			if _, err := Read(file); !errors.Is(err, c.want) || file.read > 2*maxFrame || file.maxHeap > 3*maxHeld {
				t.Errorf("got %v after %d bytes, with a heap of %d", err, file.read, file.maxHeap)
			}
		})
	}
}

func withWrongChecksum(frame []byte) []byte {
	frame[len(frame)-1]++
	return frame
}

func TestEveryOtherKindOfLineIsThinnedAndNotRefused(t *testing.T) {
	const lines = 20_000
	for _, format := range []string{
		`{"process":{"id":%[1]d}}` + "\n" + `{"sample":{"t":%[1]d,"oom_kills":%[1]d,"processes":[{"id":%[1]d,"heap":[{"stack":%[1]d}]}]}}`,
		`{"cell":{"id":%[1]d,"from":%[1]d}}` + "\n" + `{"sample":{"t":%[1]d}}`,
		`{"blame":{"t":%[1]d,"process":%[1]d}}`, `{"census":{"t":%[1]d,"process":%[1]d}}`, `{"action":{"t":%d}}`,
		`{"gpu":{"sample":{"t":%d}}}`, `{"gpu":{"torch":{"t":%[1]d,"process":%[1]d}}}`, `{"gpu":{"numbering":{"process":%d}}}`,
		`{"gpu":{"context":{"t":%d}}}`, `{"gpu":{"failure":{"t":%d}}}`, `{"gpu":{"survivors":{"t":%d}}}`,
	} {
		text := []byte(headerLine)
		for id := range lines {
			text = fmt.Appendf(text, format+"\n", id)
		}
		r, err := ReadWithin(bytes.NewReader(framed(string(text))), 256*units.KiB)
		if err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		g := r.GPU
		held := len(r.Processes) + len(r.Samples) + len(r.Cells) + len(r.Blames) + len(r.Censuses) + len(r.Actions) +
			len(g.Samples) + len(g.Torch) + len(g.Numberings) + len(g.Contexts) + len(g.Failures) + len(g.Survivors)
		if held == 0 || held > lines/8 || r.Damaged > 0 {
			t.Errorf("%s: %d lines are held, and %d bytes damaged", format, held, r.Damaged)
		}
	}
}

func written(t *testing.T, write func(*Writer)) *Recording {
	t.Helper()
	in, out := io.Pipe()
	defer in.Close()
	go func() {
		w := NewWriter(out)
		write(w)
		out.CloseWithError(w.Flush())
	}()
	r, err := Read(in)
	if err != nil || r.Damaged > 0 || r.Truncated {
		t.Fatalf("refused or damaged: %v", err)
	}
	return r
}

func TestTheWriterKeepsWithinTheLimits(t *testing.T) {
	header := Line{Header: &Header{Format: Format}}
	t.Run("a long command", func(t *testing.T) {
		command := slices.Repeat([]string{strings.Repeat("\x01", 128<<10)}, 24)
		r := written(t, func(w *Writer) { w.Add(Line{Header: &Header{Format: Format, Command: command}}) })
		if len(r.Header.Command) != len(command)/2 {
			t.Errorf("%d words", len(r.Header.Command))
		}
	})
	t.Run("a wide sample", func(t *testing.T) {
		heap := make([]Amount, maxItems)
		heap[7].Bytes = units.GiB
		r := written(t, func(w *Writer) { w.Add(Line{Sample: &Sample{Processes: []Usage{{ID: 1, Heap: heap}}}}) })
		if got := r.Samples[0].Processes[0].Heap; len(got) != maxItems/2 || got[0].Bytes != units.GiB {
			t.Errorf("%d amounts, the first %v", len(got), got[0])
		}
	})
	t.Run("lines that are alike", func(t *testing.T) {
		written(t, func(w *Writer) {
			for w.Add(header); w.names < 2*freeText; {
				w.Add(Line{Package: &Package{Name: strings.Repeat("a", 100_000)}})
			}
		})
	})
}

func TestDownsamplingKeepsFloorsAndPeaks(t *testing.T) {
	const points, most = 5000, 200
	random := rand.New(rand.NewPCG(1, 2))
	times, levels := make([]float64, points), make([]float64, points)
	for i := range points {
		times[i], levels[i] = float64(i), float64(i)+1000*random.Float64()
	}
	levels[1234], levels[3456] = 1e6, -1
	left := only(levels, choose(times, levels, most))
	if len(left) > most || slices.Max(left) != 1e6 || slices.Min(left) != -1 || left[0] != levels[0] ||
		!slices.Equal(left[len(left)-most/recentShare:], levels[points-most/recentShare:]) {
		t.Errorf("%d points, from %v to %v", len(left), slices.Min(left), slices.Max(left))
	}
}
